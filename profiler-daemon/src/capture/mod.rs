//! The kernel's edge: loads the BPF sampler, opens perf events, and drains both into batches.

mod bpf;
mod error;
mod inbox;
mod perf;

pub use bpf::Filter;
pub use error::Error;
pub use inbox::Inbox;

use crate::{
    clock::{MonotonicNs, WallOffset},
    event::Batch,
};
use renderprof_ebpf::MAX_RECORD_BYTES;
use std::time::Duration;

/// Beyond this, walking deep stacks would take a large share of each CPU.
const FREQUENCY_LIMIT: u32 = 10_000;
/// The kernel stamps an event a little before it shows in a buffer.
const DELIVERY_SLACK: Duration = Duration::from_millis(2);
const CPU_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// The highest frequency that can be asked for on this host.
pub fn max_frequency() -> u32 {
    error::kernel_setting("perf_event_max_sample_rate").unwrap_or(u32::MAX).min(FREQUENCY_LIMIT)
}

pub struct Capture {
    sampler: bpf::Sampler,
    cpus: perf::CpuEvents,
    cpus_checked: MonotonicNs,
    ring_bytes: usize,
    interval: Duration,
}

impl Capture {
    /// Sampling has begun when this returns.
    pub fn start(frequency: u32) -> Result<(Self, Filter), Error> {
        error::check_host()?;
        // Short enough to meet a short-lived renderer, long enough to cost next to nothing.
        let interval = Duration::from_millis(if frequency > 500 { 50 } else { 100 });
        // Room for 200 ms of the deepest stacks, or well over a second of usual ones.
        let per_second = perf::online_cpus()?.len() * frequency as usize * MAX_RECORD_BYTES;
        let ring_bytes = (per_second / 5).next_power_of_two().clamp(1 << 19, 1 << 25);
        let (sampler, filter) = bpf::Sampler::load(ring_bytes as u32)?;
        let mut cpus = perf::CpuEvents::new(frequency);
        cpus.cover_online_cpus(sampler.program()?)?;
        Ok((Self { sampler, cpus, cpus_checked: MonotonicNs::now(), ring_bytes, interval }, filter))
    }

    /// An inbox that holds several seconds of samples.
    pub fn inbox(&self) -> Inbox {
        Inbox::new((4 * self.ring_bytes).max(16 << 20))
    }

    /// Drains into the inbox until that is closed. It reads no file of a profiled process, so
    /// nothing that one does can hold it up.
    pub fn run(mut self, inbox: &Inbox) {
        while inbox.stays_open_for(self.interval) {
            inbox.put(self.drain());
            self.follow_hotplug();
        }
        self.cpus.disable();
        let last = self.drain();
        inbox.put(Batch { horizon: MonotonicNs::now(), is_last: true, ..last });
    }

    fn drain(&mut self) -> Batch {
        let mut batch = Batch {
            horizon: MonotonicNs::now().minus(DELIVERY_SLACK),
            wall_offset: WallOffset::now(),
            ..Batch::default()
        };
        self.cpus.drain(&mut batch);
        self.sampler.drain(&mut batch, self.ring_bytes);
        batch
    }

    fn follow_hotplug(&mut self) {
        let now = MonotonicNs::now();
        if now.since(self.cpus_checked) >= CPU_CHECK_INTERVAL {
            self.cpus_checked = now;
            let covered = self.sampler.program().and_then(|fd| self.cpus.cover_online_cpus(fd));
            if let Err(error) = covered {
                tracing::warn!("a CPU that came online is not sampled: {error}");
            }
        }
    }
}
