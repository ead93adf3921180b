//! Keeps the CPUs' clocks from falling into step with any timer.
//!
//! A clock that ticks evenly meets periodic work at the same point each time, and so always sees it
//! or never. Each clock is therefore restarted at random times. A restart loses the period that had
//! begun, so each stretch gets a slightly shorter one, which makes up for that on average.

use super::cpu_event::set_period;
use crate::clock::{Clock, MonotonicNs};
use std::{collections::BTreeMap, fs::File, io, time::Duration};

/// If a restart comes late, the rate is off by at most one part in this many meanwhile.
const FEWEST_TICKS_IN_A_STRETCH: u32 = 64;

pub struct Clocks {
    /// The mean time between ticks, which is what each sample stands for.
    pub period: Duration,
    pub next_restart: MonotonicNs,
    /// The perf event of each CPU.
    events: BTreeMap<u32, File>,
}

/// Returns the length of a stretch, and a period that ticks `length / mean_period` times in it on
/// average. That holds because a number plus a random fraction, rounded down, averages that number.
fn plan(mean_period: Duration, mean_length: Duration, random: &mut fastrand::Rng) -> [Duration; 2] {
    let length =
        mean_length.max(FEWEST_TICKS_IN_A_STRETCH * mean_period).mul_f64(0.5 + random.f64());
    [length, length.div_f64(length.div_duration_f64(mean_period) + random.f64())]
}

impl Clocks {
    pub fn new(period: Duration) -> Self {
        Self { period, next_restart: MonotonicNs::default(), events: BTreeMap::new() }
    }

    pub fn add(&mut self, cpu: u32, event: File) -> io::Result<()> {
        set_period(&event, self.period).map(|()| _ = self.events.insert(cpu, event))
    }

    /// Begins a stretch of about this length.
    pub fn restart(&mut self, mean_length: Duration) {
        let [length, period] = plan(self.period, mean_length, &mut fastrand::Rng::new());
        self.next_restart = Clock::SYSTEM.now().plus(length);
        for (cpu, event) in &self.events {
            if let Err(cause) = set_period(event, period) {
                tracing::error!("cannot set the rate of CPU {cpu}, so its times are off: {cause}");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_on_any_period_and_at_any_phase_is_charged_what_it_uses() {
        let (period, mut random) = (Duration::from_secs(1) / 99, fastrand::Rng::with_seed(1));
        let (mut ticks, mut start) = (Vec::new(), Duration::ZERO);
        while start < Duration::from_secs(3000) {
            let [length, step] = plan(period, Duration::from_secs(1), &mut random);
            let offsets = (1..).map(|tick| step * tick).take_while(|offset| *offset <= length);
            ticks.extend(offsets.map(|offset| (start + offset).as_nanos()));
            start += length;
        }
        assert!((ticks.len() as f64 / start.div_duration_f64(period) - 1.0).abs() < 0.0005);
        for timer in [period, 2 * period, Duration::from_millis(100), Duration::from_secs(1)] {
            let (timer, busy) = (timer.as_nanos(), 2_000_000);
            for phase in (0..5).map(|step| step * busy) {
                let hits = ticks.iter().filter(|tick| (*tick + phase) % timer < busy).count();
                let charged = (hits as u128 * timer) as f64 / (ticks.len() as u128 * busy) as f64;
                assert!((charged - 1.0).abs() < 0.15, "{timer} {phase}: {charged}");
            }
        }
    }
}
