//! Looks at a renderer's main thread as each second ends, if it has had no sample of late. It may be
//! idle, waiting for a CPU, or blocked inside a task.

use super::{heap_source::HeapSource, layouts::Layouts, task_source::TaskSource};
use crate::{
    clock::MonotonicNs,
    event::{Occasion, RawSample, SampleHeader, SampleTrailer},
    names::native::Binaries,
    process::Life,
    unwind::{IdleStack, Unwinder, walk_sleeper},
};
use renderprof_ebpf::{RawTask, ThreadCounters};
use std::time::Duration;
use zerocopy::FromZeros;

/// A thread with a sample this new needs no look.
const JUST_NOW: Duration = Duration::from_millis(100);
/// For so long a blocked thread is watched closely, which tells the end of its sleep to a tenth of a second.
const CLOSE_WATCH: Duration = Duration::from_secs(20);
/// After a sleep this long the thread is looked at again at once, since it may only have stirred.
const LONG_SLEEP: Duration = Duration::from_millis(300);
/// A message loop waits with a timeout or without one, and a thread starts in other waits.
const MAX_IDLE_STACKS: usize = 4;

struct Sleep {
    sample: RawSample,
    began: MonotonicNs,
    /// When the first of a run of sleeps was found.
    found: MonotonicNs,
    /// When it was last known to go on, if no sample has said so yet.
    unreported: Option<MonotonicNs>,
}

#[derive(Default)]
pub struct MainThread {
    pub tid: u32,
    pub name: [u8; 16],
    pub last_tick: MonotonicNs,
    stack_pointer: u64,
    /// That of its last tick.
    trailer: SampleTrailer,
    /// The latest first.
    idle_stacks: Vec<IdleStack>,
    sleep: Option<Sleep>,
}

/// What a look needs of the process and of the pipeline.
pub struct Surroundings<'a> {
    pub life: &'a Life,
    pub source: &'a HeapSource,
    pub tasks: &'a mut TaskSource,
    pub layouts: &'a mut Layouts,
    pub binaries: &'a mut Binaries,
}

impl Surroundings<'_> {
    fn learn_tasks(&mut self, pointers: [u64; 2], now: MonotonicNs) {
        let process = (self.life, &*self.source.memory, &*self.source.build);
        self.tasks.learn(process, pointers, self.layouts, now);
    }

    fn task(&self, thread_pointer: u64, last_task: u64) -> Option<RawTask> {
        let reader = self.tasks.reader(&*self.source.memory, &self.source.build);
        reader.read(self.tasks.layout.as_ref()?, thread_pointer, last_task)
    }

    fn is_v8s(&self, address: u64) -> bool {
        let (mappings, build) = (&self.life.mappings, &self.source.build);
        let own = mappings.find(address).filter(|mapping| mapping.file_id() == Some(build.file));
        mappings.find_anonymous(address).is_some()
            || own.is_some_and(|mapping| build.builtin(mapping.file_offset(address)).is_some())
    }
}

impl MainThread {
    pub fn new(tid: u32, own_name: &[u8]) -> Self {
        let mut name = [0; 16];
        name.iter_mut().zip(own_name).take(15).for_each(|(byte, own)| *byte = *own);
        Self { tid, name, ..Self::default() }
    }

    pub fn note_tick(&mut self, sample: &RawSample) {
        (self.last_tick, self.name) =
            (MonotonicNs(sample.header.time_ns), sample.header.thread_name);
        (self.stack_pointer, self.trailer) = (sample.header.leaf.sp, sample.trailer);
    }

    /// For a round in which it had ticks.
    pub fn teach_tasks(&self, around: &mut Surroundings<'_>, now: MonotonicNs) {
        around.learn_tasks([self.trailer.thread_pointer, self.stack_pointer], now);
    }

    pub fn is_idle(&mut self, source: &HeapSource) -> bool {
        let found = self.idle_stacks.iter().position(|stack| stack.is_in_place(&*source.memory));
        found.map(|index| self.idle_stacks.swap(0, index)).is_some()
    }

    pub fn is_blocked(&self) -> bool {
        self.sleep.is_some()
    }

    pub fn needs_close_watch(&self, now: MonotonicNs) -> bool {
        self.sleep.as_ref().is_some_and(|sleep| now.since(sleep.found) < CLOSE_WATCH)
    }

    /// Says whether its sleep goes on. A thread that has not run has the same stack.
    pub fn check_sleep(&mut self, life: &Life, now: MonotonicNs) -> bool {
        let Some(sleep) = &mut self.sleep else { return false };
        let cpu_ns = life.dir.thread_schedstat(self.tid).map(|now| now.sum_exec_runtime);
        let goes_on = cpu_ns == Some(sleep.sample.trailer.counters.cpu_ns);
        sleep.unreported = if goes_on { Some(now) } else { sleep.unreported };
        goes_on
    }

    /// For a sleep that is over. Says whether the thread needs a look now, and not as the second ends.
    pub fn wake(&mut self, now: MonotonicNs) -> bool {
        self.sleep.take_if(|sleep| now.since(sleep.began) < LONG_SLEEP);
        self.sleep.is_some()
    }

    /// A sample for the last time at which it was known to sleep on.
    pub fn take_sleep(&mut self, not_after: MonotonicNs) -> Option<RawSample> {
        let sleep = self.sleep.as_mut()?;
        sleep.sample.header.time_ns = sleep.unreported.take()?.min(not_after).0;
        Some(sleep.sample.clone())
    }

    /// A sample with no stack, and with no counters unless the caller adds them.
    pub fn absence(&self, pid: u32, time: MonotonicNs) -> RawSample {
        let header = SampleHeader {
            time_ns: time.0,
            pid,
            tid: self.tid,
            thread_name: self.name,
            ..SampleHeader::new_zeroed()
        };
        RawSample { occasion: Occasion::Absent, ..RawSample::new(header, Vec::new()) }
    }

    /// The error says whether it is known to be between tasks. A task that `naps` between its samples
    /// gets a look however busy it seems.
    pub fn look(
        &mut self,
        around: &mut Surroundings<'_>,
        naps: bool,
        now: MonotonicNs,
    ) -> Result<RawSample, bool> {
        if self.check_sleep(around.life, now) {
            return self.take_sleep(now).ok_or(false);
        }
        let earlier_sleep = self.sleep.take();
        let has_just_run = now.since(self.last_tick) < JUST_NOW;
        if has_just_run && !naps {
            return Err(false);
        } else if self.is_idle(around.source) {
            return Err(true);
        }
        let state = around.life.dir.thread_state(self.tid).ok_or(false)?;
        if state.is_runnable {
            let waiting = || self.waiting_for_a_cpu(around, state.sleeps, now);
            return (!has_just_run).then(waiting).flatten().ok_or(false);
        }
        let sample = self.asleep(around, now)?;
        let found = earlier_sleep.map_or(now, |sleep| sleep.found);
        let began = now.minus(Duration::from_nanos(sample.occasion.asleep_for_ns().unwrap_or(0)));
        self.sleep = Some(Sleep { sample: sample.clone(), began, found, unreported: None });
        Ok(sample)
    }

    fn waiting_for_a_cpu(
        &self,
        around: &Surroundings<'_>,
        sleeps: u64,
        now: MonotonicNs,
    ) -> Option<RawSample> {
        let (mut sample, last) = (self.absence(around.life.pid, now), &self.trailer);
        let (task, schedstat) = (
            around.task(last.thread_pointer, last.task.address)?,
            around.life.dir.thread_schedstat(self.tid)?,
        );
        let counters = ThreadCounters {
            cpu_ns: schedstat.sum_exec_runtime,
            waiting_ns: schedstat.run_delay,
            sleeps,
        };
        // With no sleep since its last tick, it has not left that task's microtasks.
        (task.phase == RawTask::RUNNING || counters.sleeps == last.counters.sleeps).then_some(())?;
        (sample.trailer.task, sample.trailer.counters) =
            (RawTask { phase: RawTask::RUNNING, ..task }, counters);
        Some(sample)
    }

    fn asleep(
        &mut self,
        around: &mut Surroundings<'_>,
        now: MonotonicNs,
    ) -> Result<RawSample, bool> {
        let (life, mut sample) = (around.life, self.absence(around.life.pid, now));
        let inspect =
            || life.dir.host.inspect(life.dir.id, self.tid).filter(|it| it.is_asleep != 0);
        let thread = inspect().ok_or(false)?;
        let mut unwinder = Unwinder::new(life, around.tasks.own_file(life), around.binaries);
        let stack = walk_sleeper(&mut sample, &thread, &*around.source.memory, &mut unwinder);
        let reader = around.tasks.reader(&*around.source.memory, &around.source.build);
        let is_marked = reader.is_in_a_task(thread.sp);
        if is_marked {
            around.learn_tasks([thread.thread_pointer, thread.sp], now);
        }
        let task =
            around.task(thread.thread_pointer, self.trailer.task.address).unwrap_or_default();
        // What was read holds only if it has not run meanwhile.
        let cpu_ns = life.dir.thread_schedstat(self.tid).map(|it| it.sum_exec_runtime);
        let cpu_ns = cpu_ns.or_else(|| Some(inspect()?.counters.cpu_ns));
        if cpu_ns != Some(thread.counters.cpu_ns) {
            return Err(false);
        }
        self.trailer.thread_pointer = thread.thread_pointer;
        if !is_marked && !sample.addresses.iter().any(|address| around.is_v8s(*address)) {
            self.idle_stacks.truncate(MAX_IDLE_STACKS - 1);
            self.idle_stacks.insert(0, stack);
            return Err(true);
        }
        (sample.trailer.task, sample.trailer.counters) = (task, thread.counters);
        Ok(RawSample { occasion: Occasion::Asleep { off_cpu_ns: thread.off_cpu_ns }, ..sample })
    }
}
