//! Names a sample, and puts what it shows where that belongs: a tick and its waits into their
//! seconds, and a signal into its process's fate.

use super::{
    namer::Namer,
    open_second::{Entry, Timeline},
    target::Target,
    task_source::TaskRun,
    wait_account::{Sighting, Wait},
};
use crate::{
    clock::MonotonicNs,
    event::{Occasion, RawSample},
    names::heap::PageClue,
    process::{Cgroups, LastLook, Life, LifeId},
};
use renderprof_core::profile::{FrameKind, SampleKind, Task};
use std::sync::Arc;

/// V8's handlers of a full heap lie within so many frames of the leaf.
const FRAMES_NEAR_A_FAULT: usize = 12;

pub struct Filing<'a> {
    pub namer: &'a mut Namer,
    pub timeline: &'a mut Timeline,
    pub cgroups: &'a mut Cgroups,
    /// Each with its process, and whether it is of the main thread.
    pub last_looks: &'a mut Vec<(LifeId, LastLook, bool)>,
    pub now: MonotonicNs,
}

impl Filing<'_> {
    pub fn file(
        &mut self,
        (id, life): (LifeId, &Life),
        target: &mut Target,
        sample: &RawSample,
        page: PageClue,
    ) {
        let (header, time) = (&sample.header, MonotonicNs(sample.header.time_ns));
        self.namer.name_stack(sample, life, target);
        let task = self.task_of(sample, target);
        let is_main = match header.tid == life.pid || life.is_single_process() {
            true => target.main_thread(life).is_some_and(|main| main.tid == header.tid),
            false => false,
        };
        let thread = |page| (id, header.tid, header.thread_name, page);
        match sample.occasion {
            Occasion::Tick => {
                let entry = Entry {
                    time,
                    kind: SampleKind::Running,
                    duration_ns: header.period_ns,
                    task: task.clone(),
                };
                let stack = self.namer.stack();
                self.timeline.second_at(time).push(
                    thread(page.clone()),
                    entry,
                    &stack.frames,
                    &stack.waiting,
                );
                target.vitals.cpu_ns += header.period_ns;
            }
            Occasion::Signal(signal) => {
                self.last_looks.push((id, self.last_look(sample, signal, life, target), is_main))
            }
            Occasion::Asleep { .. } | Occasion::Absent => {}
        }
        if !is_main {
            return;
        }

        let Target { waits, throttling, .. } = target;
        let sink = &mut |Wait { time, kind, duration_ns, charge }: Wait<'_>| {
            let parts = match kind {
                SampleKind::Waiting => throttling.split(duration_ns, life, self.cgroups, self.now),
                _ => [(kind, duration_ns), (kind, 0)],
            };
            for (kind, duration_ns) in parts {
                let entry = Entry { time, kind, duration_ns, task: charge.task.clone() };
                self.timeline.push_wait(thread(charge.page.clone()), entry, &charge.frames);
            }
        };
        let counters = sample.trailer.counters;
        if counters.cpu_ns > 0 {
            let asleep_for_ns = sample.occasion.asleep_for_ns();
            let place = (&page, &self.namer.stack().frames[..]);
            waits.observe(Sighting { time, counters, asleep_for_ns }, task, place, sink);
        }
        if counters.cpu_ns == 0 && sample.occasion == Occasion::Absent
            || sample.occasion == Occasion::Signal(libc::SIGKILL as u32)
        {
            waits.leave_task(sink);
        }
    }

    fn task_of(&self, sample: &RawSample, target: &Target) -> TaskRun {
        let is_asleep = matches!(sample.occasion, Occasion::Asleep { .. });
        let runs_script = || {
            is_asleep
                || self.namer.last_frames().any(|it| it.kind.is_v8() || it.kind.is_guest_code())
        };
        let task = target.tasks.task(target.build.as_ref()?, &sample.trailer.task, runs_script);
        // One sleep is one piece of work, even if its task can't be read. Its CPU time tells it from the next.
        let of_sleep =
            || (Arc::new(Task::of_kind(Task::UNKNOWN)), sample.trailer.counters.cpu_ns | 1 << 32);
        task.or_else(|| is_asleep.then(of_sleep))
    }

    fn last_look(&self, sample: &RawSample, signal: u32, life: &Life, target: &Target) -> LastLook {
        let function = self
            .namer
            .last_frames()
            .find(|it| it.kind.is_guest_code() && it.kind != FrameKind::Regexp);
        let gives_up = |address: &u64| {
            let (build, mapping) = (target.build.as_ref()?, life.mappings.find(*address)?);
            Some(
                mapping.file_id() == Some(build.file)
                    && build.gives_up_on_the_heap(mapping.file_offset(address - 1)),
            )
        };
        let (signal, addresses) = (signal as i32, sample.user_addresses());
        let is_trap = [libc::SIGTRAP, libc::SIGILL, libc::SIGABRT].contains(&signal);
        LastLook {
            time: MonotonicNs(sample.header.time_ns),
            signal,
            function: function.map(|frame| frame.function()),
            is_out_of_heap: is_trap
                && addresses.iter().take(FRAMES_NEAR_A_FAULT).any(|it| gives_up(it) == Some(true)),
            is_in_generated_code: addresses
                .first()
                .is_some_and(|leaf| life.mappings.find_anonymous(*leaf).is_some()),
        }
    }
}
