//! Lowers the sampling rate while naming and storing take more CPU than they may.

use crate::clock::MonotonicNs;
use std::time::Duration;

/// Long enough that meeting a new build is no cause for alarm.
const WINDOW: Duration = Duration::from_secs(5);
const LONGEST_INTERVAL: Duration = Duration::from_millis(200);
/// The share of the budget that a change aims at.
const AIM: f64 = 0.8;
/// Below this share the rate goes up again.
const ROOMY: f64 = 0.5;

pub struct Budget {
    /// A share of one CPU.
    pub allowed: f64,
    pub wanted: Duration,
    /// Between samples. Longer than the wanted one while the budget demands it.
    pub interval: Duration,
    /// When the window began, and the CPU time by then.
    window: Option<(MonotonicNs, Duration)>,
}

impl Budget {
    pub fn new(allowed: f64, wanted: Duration) -> Self {
        Self { allowed, wanted, interval: wanted, window: None }
    }

    /// Takes the CPU time so far. If the interval changes, returns the share that was used.
    pub fn observe(&mut self, now: MonotonicNs, cpu: Duration) -> Option<f64> {
        let (start, cpu_before) = *self.window.get_or_insert((now, cpu));
        let elapsed = Some(now.since(start)).filter(|elapsed| *elapsed >= WINDOW)?;
        self.window = Some((now, cpu));
        let used = cpu.saturating_sub(cpu_before).div_duration_f64(elapsed);
        let load = Some(used / self.allowed).filter(|load| !(ROOMY..=1.0).contains(load))?;
        let fitting = self.interval.mul_f64((load / AIM).clamp(0.25, 100.0));
        let interval = fitting.min(LONGEST_INTERVAL).max(self.wanted);
        (std::mem::replace(&mut self.interval, interval) != interval).then_some(used)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_settles_within_the_budget_and_returns_when_the_load_goes() {
        let wanted = Duration::from_millis(1);
        let (mut budget, mut now, mut cpu) =
            (Budget::new(0.1, wanted), MonotonicNs(0), Duration::ZERO);
        let mut run = |seconds, cpu_per_sample: Duration| {
            let changes = (0..seconds).filter(|_| {
                now = now.plus(Duration::from_secs(1));
                cpu += cpu_per_sample.div_f64(budget.interval.as_secs_f64());
                budget.observe(now, cpu).is_some()
            });
            (changes.count(), budget.interval.as_micros())
        };
        assert_eq!(run(60, Duration::from_micros(90)), (0, 1000));
        let (changes, interval) = run(60, Duration::from_micros(400));
        assert!(changes <= 2 && (4000..=8000).contains(&interval), "{changes} {interval}");
        assert_eq!(run(60, Duration::from_millis(100)).1, 200_000);
        assert_eq!(run(30, Duration::from_micros(10)).1, 1000);
    }
}
