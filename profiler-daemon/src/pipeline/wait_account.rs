//! Works out the time that a main thread spent off the CPU, from the scheduler's counters at each
//! look at it. So it takes no hook on context switches.

use super::task_source::TaskRun;
use crate::{clock::MonotonicNs, names::heap::PageClue};
use renderprof_core::profile::{FrameId, SampleKind};
use renderprof_ebpf::ThreadCounters;
use std::time::Duration;

/// Less is kept until it adds up, so that a crowded host makes few more samples.
const SMALLEST_WAIT_NS: i64 = 30_000_000;
/// The counters lag by up to a tick of the scheduler, so less than this may be nothing.
const NOISE_NS: i64 = 1_000_000;
/// Sleep waits so long for a look that finds the thread asleep, and so gives it a stack.
const LONGEST_SLEEP_WITH_NO_STACK_NS: i64 = 1_500_000_000;
/// A shorter task is no stall, so its last waits need not be told from those around it.
const LONG_TASK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Sighting {
    pub time: MonotonicNs,
    pub counters: ThreadCounters,
    /// Present if it sleeps: the longest that it can have done so.
    pub asleep_for_ns: Option<u64>,
}

/// What a wait is charged to.
#[derive(Clone, Default)]
pub struct Charge {
    pub task: TaskRun,
    pub page: PageClue,
    pub frames: Vec<FrameId>,
}

impl Charge {
    fn task_id(&self) -> u64 {
        self.task.as_ref().map_or(0, |(_, id)| *id)
    }
}

/// It ends at `time`. [`SampleKind::Waiting`] stands for any wait for a CPU.
pub struct Wait<'a> {
    pub time: MonotonicNs,
    pub kind: SampleKind,
    pub duration_ns: u64,
    pub charge: &'a Charge,
}

type Sink<'a> = &'a mut dyn FnMut(Wait<'_>);

/// The sums have a sign, so that the errors of the counters cancel out.
#[derive(Default)]
pub struct WaitAccount {
    last: Option<Sighting>,
    /// As of the last sighting, and of the last one in this task that found it asleep.
    charge: Charge,
    sleep_charge: Option<Charge>,
    task_start: MonotonicNs,
    ready_ns: i64,
    blocked_ns: i64,
    off_cpu_ns: i64,
    /// Waits for a CPU that may have been in any task.
    loose_ns: i64,
}

fn pay(
    sum: &mut i64,
    least: i64,
    (time, kind, charge): (MonotonicNs, SampleKind, &Charge),
    sink: Sink<'_>,
) {
    if *sum >= least {
        sink(Wait { time, kind, duration_ns: std::mem::take(sum) as u64, charge });
    }
}

impl WaitAccount {
    /// For a thread whose counters were zero at this time.
    pub fn from_its_start(time: MonotonicNs) -> Self {
        let last =
            Some(Sighting { time, counters: ThreadCounters::default(), asleep_for_ns: None });
        Self { last, ..Self::default() }
    }

    pub fn is_in_a_task(&self) -> bool {
        self.charge.task_id() != 0
    }

    pub fn has_sleep_with_no_stack(&self) -> bool {
        self.sleep_charge.is_none() && self.blocked_ns >= SMALLEST_WAIT_NS
    }

    pub fn forget_frames(&mut self) {
        self.charge.frames.clear();
        self.sleep_charge = None;
    }

    /// A sighting with no frames is charged like the one before it.
    pub fn observe(
        &mut self,
        seen: Sighting,
        task: TaskRun,
        (page, frames): (&PageClue, &[FrameId]),
        sink: Sink<'_>,
    ) {
        if self.last.is_some_and(|last| seen.time <= last.time) {
            return;
        }
        let is_same_task =
            self.is_in_a_task() && task.as_ref().map(|(_, id)| *id) == Some(self.charge.task_id());
        if !is_same_task {
            self.leave_task(sink);
            self.task_start = seen.time;
        }
        self.add_interval(seen, is_same_task);
        self.last = Some(seen);
        if !is_same_task || !frames.is_empty() {
            (self.charge.task, self.charge.page) = (task, page.clone());
            frames.clone_into(&mut self.charge.frames);
        }
        let loose = Charge { page: page.clone(), ..Charge::default() };
        pay(&mut self.loose_ns, SMALLEST_WAIT_NS, (seen.time, SampleKind::Waiting, &loose), sink);
        if seen.asleep_for_ns.is_some() {
            self.sleep_charge = Some(self.charge.clone());
        }
        let is_tick = seen.asleep_for_ns.is_none() && !frames.is_empty();
        let least = if is_tick { SMALLEST_WAIT_NS } else { NOISE_NS };
        let least_sleep =
            if self.sleep_charge.is_some() { least } else { LONGEST_SLEEP_WITH_NO_STACK_NS };
        self.pay_all(seen.time, [least, least_sleep], sink);
    }

    fn add_interval(&mut self, seen: Sighting, is_same_task: bool) {
        let Some(last) = self.last else {
            return self.blocked_ns = seen.asleep_for_ns.unwrap_or(0) as i64;
        };
        let (now, before) = (seen.counters, last.counters);
        let (elapsed, cpu) = (
            seen.time.since(last.time).as_nanos() as i64,
            now.cpu_ns.wrapping_sub(before.cpu_ns) as i64,
        );
        let has_statistics = now.waiting_ns != ThreadCounters::UNKNOWN;
        let waited =
            if has_statistics { now.waiting_ns.wrapping_sub(before.waiting_ns) as i64 } else { 0 };
        if !is_same_task {
            self.loose_ns = self.loose_ns.saturating_add(waited);
            return self.blocked_ns =
                seen.asleep_for_ns.map_or(0, |asleep| elapsed.min(asleep as i64));
        }
        let was_asleep = last.asleep_for_ns.is_some();
        let sum = match () {
            () if was_asleep && seen.asleep_for_ns.is_some() && cpu == 0 => &mut self.blocked_ns,
            () if !has_statistics => &mut self.off_cpu_ns,
            () if was_asleep || now.sleeps != before.sleeps => &mut self.blocked_ns,
            // It is still in the queue, or a hypervisor has given its CPU to another machine.
            () => &mut self.ready_ns,
        };
        *sum = sum.saturating_add(elapsed.saturating_sub(cpu).saturating_sub(waited));
        self.ready_ns = self.ready_ns.saturating_add(waited);
    }

    fn pay_all(&mut self, time: MonotonicNs, [least, least_sleep]: [i64; 2], sink: Sink<'_>) {
        pay(&mut self.ready_ns, least, (time, SampleKind::Waiting, &self.charge), sink);
        pay(&mut self.off_cpu_ns, least, (time, SampleKind::OffCpu, &self.charge), sink);
        if self.blocked_ns >= least_sleep {
            // Where it ran does not tell where it slept.
            let no_stack = Charge { frames: Vec::new(), ..self.charge.clone() };
            let charge = self.sleep_charge.as_ref().unwrap_or(&no_stack);
            pay(&mut self.blocked_ns, least_sleep, (time, SampleKind::Blocked, charge), sink);
        }
    }

    /// Its task has ended, some time after the last sighting.
    pub fn leave_task(&mut self, sink: Sink<'_>) {
        if let Some(last) = self.last.filter(|last| last.time.since(self.task_start) >= LONG_TASK) {
            self.pay_all(last.time, [NOISE_NS; 2], sink);
        }
        self.loose_ns = self.loose_ns.saturating_add(std::mem::take(&mut self.ready_ns));
        (self.blocked_ns, self.off_cpu_ns, self.sleep_charge, self.charge.task) =
            Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use renderprof_core::profile::Task;
    use std::{collections::BTreeMap, sync::Arc};

    /// A step is a task's id, and its milliseconds on the CPU, in the queue and asleep. Each ends in a
    /// sighting. Returns the milliseconds by task and kind.
    fn waits_of(
        steps: &[(u64, [u64; 3])],
        has_statistics: bool,
    ) -> BTreeMap<(u64, &'static str), u64> {
        let (mut account, mut sums) =
            (WaitAccount::from_its_start(MonotonicNs(0)), BTreeMap::new());
        let (mut time, mut counters) = (MonotonicNs(0), ThreadCounters::default());
        let sink = &mut |wait: Wait<'_>| {
            *sums.entry((wait.charge.task_id(), wait.kind.word())).or_default() +=
                wait.duration_ns / 1_000_000;
        };
        for &(id, milliseconds) in steps {
            let [cpu, queued, asleep] = milliseconds.map(|it| it * 1_000_000);
            time.0 += cpu + queued + asleep;
            counters.cpu_ns += cpu;
            counters.waiting_ns =
                if has_statistics { counters.waiting_ns + queued } else { ThreadCounters::UNKNOWN };
            counters.sleeps += u64::from(asleep > 0);
            let seen = Sighting { time, counters, asleep_for_ns: (cpu == 0).then_some(asleep) };
            account.observe(
                seen,
                Some((Arc::new(Task::default()), id)),
                (&PageClue::None, &[FrameId(0)]),
                sink,
            );
        }
        account.leave_task(sink);
        sums
    }

    #[test]
    fn a_tasks_waits_are_its_own_and_the_idle_time_before_it_is_none() {
        let mut steps = vec![(1, [10, 0, 0]), (2, [10, 40, 5000])];
        steps.extend([(2, [10, 7, 0]); 100]);
        steps.extend([(2, [0, 0, 900]), (2, [10, 0, 300]), (3, [10, 0, 4000])]);
        let expected = [((0, "waiting"), 40), ((2, "waiting"), 700), ((2, "blocked"), 1200)];
        assert_eq!(waits_of(&steps, true), expected.into());
    }

    #[test]
    fn without_statistics_only_a_sleep_that_was_seen_at_both_ends_has_a_kind() {
        let steps = [(1, [10, 0, 0]), (1, [10, 500, 0]), (1, [0, 0, 200]), (1, [0, 0, 1000])];
        assert_eq!(waits_of(&steps, false), [((1, "off-cpu"), 700), ((1, "blocked"), 1000)].into());
    }
}
