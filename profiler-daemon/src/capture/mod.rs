//! The kernel's edge: drains the sampler's ring and the CPUs' perf events into batches. The helper
//! has opened both.

mod alarms;
mod backlog;
mod clocks;
pub(crate) mod cpu_event;
mod error;
mod host;
mod kernel;
mod kernel_facts;
mod perf;
mod ring;

pub use backlog::Backlog;
pub use error::Error;
pub use host::{CheckOutcome, checks, require_a_fit_host};
pub use kernel::KernelTrust;
pub use ring::parse_record;

use crate::{
    clock::{Clock, MonotonicNs},
    event::{Batch, Event, Pace},
};
use alarms::Alarms;
use clocks::Clocks;
use renderprof_helper::{FilterChange, Helper, Request};
use ring::Ring;
use std::{
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

/// Beyond this, walking deep stacks would take a large share of each CPU.
const FREQUENCY_LIMIT: u32 = 10_000;
/// The kernel stamps an event a little before it shows in a buffer.
const DELIVERY_SLACK: Duration = Duration::from_millis(2);
/// Short enough to meet a renderer that lives a fraction of a second.
const PROMPT_INTERVAL: Duration = Duration::from_millis(100);
/// A wake-up finds the processor's caches cold and costs as much as dozens of samples, so unless
/// something happens there is only one, as each second ends.
const SECOND: Duration = Duration::from_secs(1);
const QUIET: Duration = Duration::from_nanos(renderprof_ebpf::QUIET_NS);
/// Between wake-ups on a quiet host.
pub const DOZE: Duration = Duration::from_secs(10);
/// Twice the size of a real page's samples.
const USUAL_RECORD_BYTES: usize = 4 << 10;
/// That of the deepest stack with no JavaScript, or of 400 functions.
const LARGE_RECORD_BYTES: usize = 10 << 10;
/// They fit in one message.
const CHANGES_PER_REQUEST: usize = 200;
const CPU_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// The highest frequency that can be asked for on this host.
pub fn max_frequency() -> u32 {
    kernel_facts::kernel_setting("perf_event_max_sample_rate")
        .unwrap_or(u32::MAX)
        .min(FREQUENCY_LIMIT)
}

struct Buffers {
    ring: Ring,
    cpus: perf::CpuEvents,
    cpus_checked: MonotonicNs,
    drained: MonotonicNs,
    last_sample: MonotonicNs,
    backlog: Backlog,
}

impl Buffers {
    /// It never waits for the helper.
    fn drain(&mut self, clocks: &Mutex<Clocks>) {
        let period = lock(clocks).period;
        self.drained = Clock::SYSTEM.now();
        let horizon = self.drained.minus(DELIVERY_SLACK);
        let mut batch =
            Batch { horizon, wall_offset: Clock::SYSTEM.wall_offset(), ..Batch::default() };
        self.cpus.drain(&mut batch);
        self.ring.drain(&mut batch, period.as_nanos() as u64);
        if matches!(batch.events.last(), Some(Event::Sample(_))) {
            self.last_sample = self.drained;
        }
        self.backlog.add(batch);
    }
}

pub struct Capture {
    pub helper: Arc<Helper>,
    /// Held by whoever drains or waits to. Neither reads any file of a profiled process.
    buffers: Mutex<Buffers>,
    /// Never held while waiting.
    clocks: Mutex<Clocks>,
    alarms: Alarms,
    /// How many nanoseconds of samples fill the ring, if all CPUs are busy.
    usual_fill_ns: AtomicU64,
    last_nudge_ns: AtomicU64,
    /// When the last doze ended, or the end of time during one.
    doze_end_ns: AtomicU64,
    /// It goes with `clocks`. To wait for `buffers` would be to wake at each glance.
    doze_ends: Condvar,
}

fn lock<Value>(mutex: &Mutex<Value>) -> MutexGuard<'_, Value> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn usual_fill_ns(ring_bytes: usize, period: Duration) -> u64 {
    let cpus = perf::online_cpus().map_or(1, |cpus| cpus.len().max(1));
    period.mul_f64(ring_bytes as f64 / (cpus * USUAL_RECORD_BYTES) as f64).as_nanos() as u64
}

pub fn period_of(frequency: u32) -> Duration {
    SECOND / frequency.max(1)
}

pub fn frequency_of(period: Duration) -> u32 {
    SECOND.div_duration_f64(period).round() as u32
}

impl Capture {
    /// It comes before the daemon's confinement, since mapping the buffers may take privileges.
    pub fn open(helper: Arc<Helper>, frequency: u32, reads_heap: bool) -> Result<Self, Error> {
        let samples_per_second = perf::online_cpus()?.len() * frequency.max(1) as usize;
        // Room for 200 ms of very deep stacks. It counts twice toward resident memory.
        let ring_bytes = (samples_per_second * LARGE_RECORD_BYTES / 5)
            .next_power_of_two()
            .clamp(2 << 20, 16 << 20);
        let usual_fill_ns = usual_fill_ns(ring_bytes, period_of(frequency)).into();

        let ring = Ring::open(&helper, ring_bytes, reads_heap)?;
        let alarms = Alarms::new().map_err(Error::load)?;
        alarms.add(&ring).and_then(|()| alarms.add_hang_up(&helper)).map_err(Error::load)?;
        let (mut cpus, mut clocks) = (perf::CpuEvents::new(), Clocks::new(period_of(frequency)));
        cpus.cover_online_cpus(&helper, &alarms, &mut clocks)?;
        let (now, backlog) = (Clock::SYSTEM.now(), Backlog::new((4 * ring_bytes).max(16 << 20)));
        let buffers = Mutex::new(Buffers {
            ring,
            cpus,
            cpus_checked: now,
            drained: now,
            last_sample: now,
            backlog,
        });
        let (last_nudge_ns, doze_end_ns, doze_ends) = Default::default();
        let clocks = Mutex::new(clocks);
        Ok(Self {
            helper,
            buffers,
            clocks,
            alarms,
            usual_fill_ns,
            last_nudge_ns,
            doze_end_ns,
            doze_ends,
        })
    }

    /// Sampling has begun when this returns.
    pub fn begin(&self) -> Result<(), Error> {
        lock(&self.buffers).cpus.enable()
    }

    /// Tells the sampler which processes to leave out, and how to read the heaps of the others.
    pub fn change_filter(&self, changes: &[FilterChange]) {
        for some in changes.chunks(CHANGES_PER_REQUEST) {
            // If the helper has ended, the next batch is the last.
            let _ = self.helper.ask::<()>(&Request::UpdateFilter(some.to_vec()));
        }
    }

    /// Returns how many CPUs have come online, on which events were missed until now.
    fn cover_new_cpus(&self, buffers: &mut Buffers) -> u64 {
        if buffers.drained.since(buffers.cpus_checked) < CPU_CHECK_INTERVAL {
            return 0;
        }
        buffers.cpus_checked = buffers.drained;
        let opened =
            buffers.cpus.cover_online_cpus(&self.helper, &self.alarms, &mut lock(&self.clocks));
        let enabled = if matches!(opened, Ok(0)) { Ok(()) } else { buffers.cpus.enable() };
        enabled.and(opened).unwrap_or_else(|error| {
            tracing::warn!("a CPU that comes online may be missed: {error}");
            0
        })
    }

    fn usual_fill(&self) -> Duration {
        Duration::from_nanos(self.usual_fill_ns.load(Relaxed))
    }

    fn shortest_interval(&self) -> Duration {
        (self.usual_fill() / 10).clamp(PROMPT_INTERVAL / 10, PROMPT_INTERVAL)
    }

    /// Only for the caller of [`Self::next_batch`], as another would wait for that.
    pub fn set_period(&self, period: Duration) {
        let mut buffers = lock(&self.buffers);
        // What is in the ring has the old weight.
        buffers.drain(&self.clocks);
        let mut clocks = lock(&self.clocks);
        clocks.period = period;
        clocks.restart(SECOND);
        self.usual_fill_ns.store(usual_fill_ns(buffers.ring.bytes, period), Relaxed);
    }

    /// Makes the next batch come early, and the following ones each second.
    pub fn nudge(&self) {
        self.last_nudge_ns.store(Clock::SYSTEM.now().0, Relaxed);
        self.alarms.nudge();
    }

    fn is_dozing(&self) -> bool {
        self.doze_end_ns.load(Relaxed) == u64::MAX
    }

    pub fn dozed_after(&self, time: MonotonicNs) -> bool {
        self.doze_end_ns.load(Relaxed) > time.0
    }

    /// Waits for the next batch. It comes early when a process forks, execs, exits or runs a new
    /// script, or the ring fills up. It returns `None` in between when the caller is to take a glance:
    /// ten times a second while it watches something, and as each second of a doze ends if it has any
    /// process to look at.
    pub fn next_batch(&self, pace: Pace) -> Option<Batch> {
        let mut buffers = lock(&self.buffers);
        let (offset, horizon) =
            (Clock::SYSTEM.wall_offset(), buffers.drained.minus(DELIVERY_SLACK));
        let left_after = |time| {
            let second_ends = offset.monotonic(offset.wall(time).floor(SECOND).plus(SECOND));
            second_ends.plus(2 * DELIVERY_SLACK).since(Clock::SYSTEM.now())
        };
        let last_stir = buffers.last_sample.max(MonotonicNs(self.last_nudge_ns.load(Relaxed)));
        match (pace, left_after(horizon)) {
            (Pace::Prompt, _) => {}
            (Pace::Watching, left) if left > PROMPT_INTERVAL * 3 / 2 => {
                self.alarms.wait(PROMPT_INTERVAL).then_some(())?
            }
            (Pace::Vacant | Pace::Drowsy, _) if horizon.since(last_stir) >= QUIET => {
                self.doze_end_ns.store(u64::MAX, Relaxed);
                let last_second = horizon.plus(DOZE - SECOND / 2);
                let second = if pace == Pace::Vacant { last_second } else { Clock::SYSTEM.now() };
                let has_rung = self.alarms.wait(left_after(second));
                (has_rung || Clock::SYSTEM.now() > last_second).then_some(())?
            }
            (_, left) => _ = self.alarms.wait(left),
        }
        if self.is_dozing() {
            // Without the lock, the thread that stands by could miss this.
            let _clocks = lock(&self.clocks);
            self.doze_end_ns.store(Clock::SYSTEM.now().0, Relaxed);
            self.doze_ends.notify_all();
        }
        if self.helper.has_ended() {
            self.stop();
        }
        let is_last = self.alarms.wait_for_stop(
            buffers.drained.plus(self.shortest_interval()).since(Clock::SYSTEM.now()),
        );
        if is_last {
            buffers.cpus.disable();
        }
        buffers.drain(&self.clocks);
        let mut batch = buffers.backlog.take();
        batch.losses.ring_full += buffers.ring.take_overflows(&self.helper);
        batch.lost_process_events += if is_last { 0 } else { self.cover_new_cpus(&mut buffers) };
        Some(if is_last { Batch { horizon: Clock::SYSTEM.now(), is_last, ..batch } } else { batch })
    }

    /// Until stopped, restarts the clocks, and drains whenever the caller of [`Self::next_batch`] is
    /// busy or held up.
    pub fn stand_by(&self) {
        let wait = || {
            let interval = (self.usual_fill() / 2).clamp(self.shortest_interval(), 2 * SECOND);
            interval.min(lock(&self.clocks).next_restart.since(Clock::SYSTEM.now()))
        };
        while !self.alarms.wait_for_stop(wait()) {
            let mut clocks = lock(&self.clocks);
            if self.is_dozing() {
                // The first sample ends the doze, and with it this stretch.
                clocks.restart(DOZE);
                drop(self.doze_ends.wait_timeout_while(clocks, DOZE, |_| self.is_dozing()));
                lock(&self.clocks).restart(SECOND);
                continue;
            }
            if clocks.next_restart <= Clock::SYSTEM.now() {
                clocks.restart(SECOND);
            }
            drop(clocks);
            if let Ok(mut buffers) = self.buffers.try_lock() {
                buffers.drain(&self.clocks);
            }
        }
    }

    /// Makes the next batch the last, as the helper's end does too.
    pub fn stop(&self) {
        self.alarms.stop();
    }
}
