//! The kernel's edge: loads the BPF sampler, opens perf events, and drains both into batches.

mod backlog;
mod bpf;
mod error;
mod perf;

pub use backlog::Backlog;
pub use bpf::Filter;
pub use error::Error;

use crate::{
    clock::{MonotonicNs, WallOffset},
    event::{Batch, Pace},
};
use renderprof_ebpf::MAX_RECORD_BYTES;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use std::{
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::{Mutex, PoisonError},
    time::Duration,
};

/// Beyond this, walking deep stacks would take a large share of each CPU.
const FREQUENCY_LIMIT: u32 = 10_000;
/// The kernel stamps an event a little before it shows in a buffer.
const DELIVERY_SLACK: Duration = Duration::from_millis(2);
/// Short enough to meet a renderer that lives a fraction of a second.
const PROMPT_INTERVAL: Duration = Duration::from_millis(100);
/// A wake-up finds the processor's caches cold, and costs as much as dozens of samples.
const SAMPLES_PER_WAKE_UP: u32 = 50;
const CPU_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// The highest frequency that can be asked for on this host.
pub fn max_frequency() -> u32 {
    error::kernel_setting("perf_event_max_sample_rate").unwrap_or(u32::MAX).min(FREQUENCY_LIMIT)
}

struct Buffers {
    sampler: bpf::Sampler,
    cpus: perf::CpuEvents,
    ring_bytes: usize,
    cpus_checked: MonotonicNs,
    drained: MonotonicNs,
    backlog: Backlog,
}

impl Buffers {
    fn drain(&mut self) {
        self.drained = MonotonicNs::now();
        let horizon = self.drained.minus(DELIVERY_SLACK);
        let mut batch = Batch { horizon, wall_offset: WallOffset::now(), ..Batch::default() };
        self.cpus.drain(&mut batch);
        self.sampler.drain(&mut batch, self.ring_bytes);
        if self.drained.since(self.cpus_checked) >= CPU_CHECK_INTERVAL {
            self.cpus_checked = self.drained;
            match self.sampler.program().and_then(|program| self.cpus.cover_online_cpus(program)) {
                // Whatever happened on those CPUs until now was missed.
                Ok(opened) => batch.lost_process_events += opened,
                Err(error) => tracing::warn!("a CPU that came online is not sampled: {error}"),
            }
        }
        self.backlog.add(batch);
    }
}

pub struct Capture {
    /// Held by whoever drains or waits to. Neither reads any file of a profiled process.
    buffers: Mutex<Buffers>,
    /// Becomes readable when capture is to stop.
    stop: OwnedFd,
    longest_interval: Duration,
}

impl Capture {
    /// Sampling has begun when this returns.
    pub fn start(frequency: u32) -> Result<(Self, Filter), Error> {
        error::check_host()?;
        let period = Duration::from_secs(1) / frequency.max(1);
        let longest_interval = (SAMPLES_PER_WAKE_UP * period)
            .clamp(Duration::from_millis(50), Duration::from_millis(500));
        // Room for the deepest stacks over one long wait, or several short ones. Usual stacks
        // are a tenth of that size.
        let room =
            longest_interval.max(Duration::from_millis(200)).div_duration_f64(period) as usize;
        let ring_bytes = room * perf::online_cpus()?.len() * MAX_RECORD_BYTES;
        let ring_bytes = ring_bytes.next_power_of_two().clamp(1 << 19, 1 << 25);

        let (sampler, filter) = bpf::Sampler::load(ring_bytes as u32)?;
        let mut cpus = perf::CpuEvents::new(period);
        cpus.cover_online_cpus(sampler.program()?)?;
        let (now, backlog) = (MonotonicNs::now(), Backlog::new((4 * ring_bytes).max(16 << 20)));
        let buffers = Mutex::new(Buffers {
            sampler,
            cpus,
            ring_bytes,
            cpus_checked: now,
            drained: now,
            backlog,
        });
        let stop = eventfd(0, EventfdFlags::CLOEXEC).map_err(Error::load)?;
        Ok((Self { buffers, stop, longest_interval }, filter))
    }

    /// Waits for the next batch, which comes early when a process forks, execs or exits. At a
    /// glancing pace it returns `None` now and then in between.
    pub fn next_batch(&self, pace: Pace) -> Option<Batch> {
        let mut buffers = self.buffers.lock().unwrap_or_else(PoisonError::into_inner);
        let left = |interval| buffers.drained.plus(interval).since(MonotonicNs::now());
        let alarms = buffers.cpus.descriptors().chain([self.stop.as_fd()]);
        match (pace, left(self.longest_interval)) {
            (Pace::Prompt, _) => drop(alarms),
            (Pace::Glancing, left) if left > PROMPT_INTERVAL * 3 / 2 => {
                wait(alarms, PROMPT_INTERVAL).then_some(())?
            }
            (_, left) => _ = wait(alarms, left),
        }
        let is_last = wait([self.stop.as_fd()], left(PROMPT_INTERVAL.min(self.longest_interval)));
        if is_last {
            buffers.cpus.disable();
        }
        buffers.drain();
        let batch = buffers.backlog.take();
        Some(if is_last { Batch { horizon: MonotonicNs::now(), is_last, ..batch } } else { batch })
    }

    /// Drains in its place whenever the caller of [`Self::next_batch`] is held up, until stopped.
    pub fn stand_by(&self) {
        while !wait([self.stop.as_fd()], 2 * self.longest_interval) {
            if let Ok(mut buffers) = self.buffers.try_lock()
                && MonotonicNs::now().since(buffers.drained) > self.longest_interval
            {
                buffers.drain();
            }
        }
    }

    /// Makes the next batch the last.
    pub fn stop(&self) {
        // It fails only if the counter is full, and then it is readable already.
        let _ = rustix::io::write(&self.stop, &1_u64.to_ne_bytes());
    }
}

/// Says whether any became readable in time. A signal merely cuts the wait short.
fn wait<'a>(descriptors: impl IntoIterator<Item = BorrowedFd<'a>>, timeout: Duration) -> bool {
    let mut watched: Vec<_> =
        descriptors.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    poll(&mut watched, Some(&Timespec::try_from(timeout).unwrap_or_default()))
        .is_ok_and(|ready| ready > 0)
}
