//! The seconds that are not yet sealed, in which a frame can still get its name.

use super::{
    diagnosis::Evidence, duty::Post, report::Counters, target::Target, task_source::TaskRun,
};
use crate::{
    capture::DOZE,
    clock::{MonotonicNs, WallOffset},
    event::{Losses, thread_name},
    names::heap::PageClue,
    process::{Life, LifeId, ProcessTable, Served},
};
use indexmap::IndexSet;
use renderprof_core::analysis::stalls;
use renderprof_core::profile::{
    Category, Chunk, ChunkBuilder, Frame, FrameId, MAX_STACK_ENTRIES, Measurement, Nameless,
    Process, SampleKind, Thread, UnixNs, Vitals,
};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::{collections::VecDeque, ops::Range, sync::Arc, time::Duration};

const SECOND: Duration = Duration::from_secs(1);
/// By which a wake-up may be late.
const HOLD_UP: Duration = Duration::from_secs(4);
/// Two readings of the wall clock's offset never agree exactly; less than this is no step.
const CLOCK_STEP_NS: u64 = 1_000_000;

#[derive(Default)]
pub struct Timeline {
    seconds: VecDeque<OpenSecond>,
    wall_offset: WallOffset,
    sealed_until: MonotonicNs,
}

impl Timeline {
    pub fn set_wall_offset(&mut self, offset: WallOffset) {
        if offset.0.abs_diff(self.wall_offset.0) > CLOCK_STEP_NS {
            self.wall_offset = offset;
        }
    }

    pub fn sealed_until(&self) -> MonotonicNs {
        self.sealed_until
    }

    pub fn wall_time(&self, time: MonotonicNs) -> UnixNs {
        self.wall_offset.wall(time)
    }

    /// The second that holds `time`, or the oldest open one if that is already sealed.
    pub fn second_at(&mut self, time: MonotonicNs) -> &mut OpenSecond {
        let index = self.index_at(time);
        &mut self.seconds[index]
    }

    fn index_at(&mut self, time: MonotonicNs) -> usize {
        let time = time.max(self.sealed_until);
        while self.seconds.back().is_none_or(|last| last.end <= time) {
            let next = self.seconds.back().map_or(self.sealed_until, |last| last.end);
            // The seconds that were slept through are no gap in history.
            let follows_on = next.0 > 0 && time.since(next) <= DOZE + HOLD_UP;
            let wall_start = self.wall_time(if follows_on { next } else { time }).floor(SECOND);
            let start = self.wall_offset.monotonic(wall_start);
            let end = self.wall_offset.monotonic(wall_start.plus(SECOND));
            self.seconds.push_back(OpenSecond { wall_start, start, end, ..OpenSecond::default() });
        }
        self.seconds.partition_point(|second| second.end <= time)
    }

    /// Each open second gets its part of the wait, so that one which goes on shows at each second's end.
    pub fn push_wait(&mut self, thread: ThreadKey, mut wait: Entry, frames: &[FrameId]) {
        // A wait that is too late for its second moves to the next, and its task's end with it. That
        // must not lengthen the task by more than the wait explains.
        let moved_by = self.sealed_until.since(wait.time);
        if moved_by > stalls::PAUSE.min(Duration::from_nanos(wait.duration_ns)) {
            wait.task = None;
        }
        let last = self.index_at(wait.time);
        for (index, second) in self.seconds.range_mut(..=last).enumerate().rev() {
            let inside = wait.time.since(second.start).as_nanos() as u64;
            let duration_ns =
                if index == 0 { wait.duration_ns } else { wait.duration_ns.min(inside) };
            if duration_ns > 0 {
                second.push(thread.clone(), Entry { duration_ns, ..wait.clone() }, frames, &[]);
            }
            (wait.time, wait.duration_ns) =
                (MonotonicNs(second.start.0.saturating_sub(1)), wait.duration_ns - duration_ns);
        }
    }

    /// Spreads them evenly over the open seconds of that time.
    pub fn add_losses(&mut self, mut losses: Losses, during: Range<MonotonicNs>) {
        let [first, last] = [during.start, during.end].map(|time| self.index_at(time));
        let mut seconds = self.seconds.range_mut(first..=last);
        while let Some(second) = seconds.next() {
            second.losses += losses.take_part(1 + seconds.len() as u64);
        }
    }

    pub fn seconds_mut(&mut self) -> impl Iterator<Item = &mut OpenSecond> {
        self.seconds.iter_mut()
    }

    pub fn take_first_if(&mut self, ready: impl FnOnce(&OpenSecond) -> bool) -> Option<OpenSecond> {
        let second = self.seconds.pop_front_if(|second| ready(second))?;
        self.sealed_until = second.end;
        Some(second)
    }
}

/// With the thread's id and name.
pub type ThreadKey = (LifeId, u32, [u8; 16], PageClue);

/// All of a sample but its thread and its stack.
#[derive(Clone)]
pub struct Entry {
    pub time: MonotonicNs,
    pub kind: SampleKind,
    pub duration_ns: u64,
    pub task: TaskRun,
}

struct OpenSample {
    entry: Entry,
    thread: usize,
    stack: Range<usize>,
}

struct WaitingFrame {
    life: LifeId,
    address: u64,
    time: MonotonicNs,
    /// Its index in `stacks`.
    slot: usize,
}

#[derive(Default)]
pub struct OpenSecond {
    wall_start: UnixNs,
    start: MonotonicNs,
    end: MonotonicNs,
    threads: IndexSet<ThreadKey, FxBuildHasher>,
    samples: Vec<OpenSample>,
    stacks: Vec<FrameId>,
    waiting: Vec<WaitingFrame>,
    /// Each with its thread, and the time that it is to get.
    vitals: Vec<(usize, MonotonicNs, Vitals)>,
    losses: Losses,
}

impl OpenSecond {
    /// `waiting` has the depth and the address of each frame that may yet get a name.
    pub fn push(
        &mut self,
        thread: ThreadKey,
        entry: Entry,
        frames: &[FrameId],
        waiting: &[(usize, u64)],
    ) {
        let (life, time, start) = (thread.0, entry.time, self.stacks.len());
        if start + frames.len() > MAX_STACK_ENTRIES {
            return self.losses.backlog += u64::from(entry.kind == SampleKind::Running);
        }
        self.stacks.extend(frames);
        let frame = |&(depth, address)| WaitingFrame { life, address, time, slot: start + depth };
        self.waiting.extend(waiting.iter().map(frame));
        let (thread, stack) = (self.threads.insert_full(thread).0, start..self.stacks.len());
        self.samples.push(OpenSample { entry, thread, stack });
    }

    pub fn push_vitals(&mut self, thread: ThreadKey, time: MonotonicNs, vitals: Vitals) {
        self.vitals.push((self.threads.insert_full(thread).0, time, vitals));
    }

    /// Asks again for each waiting frame, and gives up on those sampled before `deadline`.
    pub fn retry(
        &mut self,
        deadline: MonotonicNs,
        mut name: impl FnMut(LifeId, u64, MonotonicNs) -> Option<FrameId>,
    ) {
        self.waiting.retain(|frame| match name(frame.life, frame.address, frame.time) {
            Some(id) => {
                self.stacks[frame.slot] = id;
                false
            }
            None => frame.time >= deadline,
        });
    }

    pub fn is_over(&self, now: MonotonicNs) -> bool {
        self.end <= now
    }

    pub fn has_waiting_frames(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn lives(&self) -> impl Iterator<Item = LifeId> {
        self.threads.iter().map(|(life, ..)| *life)
    }

    pub fn frames_mut(&mut self) -> impl Iterator<Item = &mut FrameId> {
        self.stacks.iter_mut()
    }

    pub fn seal(
        mut self,
        (frames, evidence): (&[Arc<Frame>], &[Evidence]),
        processes: &ProcessTable,
        targets: &mut FxHashMap<LifeId, Target>,
        counters: &mut Counters,
    ) -> Chunk {
        let mut builder = ChunkBuilder::new(frames);
        let span = self.start..self.end;
        let ticks = self.samples.iter().filter(|sample| sample.entry.kind == SampleKind::Running);
        let busy_threads = FxHashSet::from_iter(ticks.map(|sample| sample.thread));
        let busy_pages = busy_threads.into_iter().filter_map(|index| {
            let (id, _, _, clue) = &self.threads[index];
            Some(processes.get(*id)?.pid).filter(|_| {
                // The browser's own interface is made of pages too.
                matches!(clue, PageClue::Origin(origin) if !origin.starts_with("chrome"))
            })
        });
        let busy_pages = FxHashSet::from_iter(busy_pages);
        let served = Served::during(&span, processes, |life| busy_pages.contains(&life.pid));
        // A thread is listed once for each set of labels that it had.
        let label_changes =
            |(id, ..): &ThreadKey| Some(served.label_changes(processes.get(*id)?, &span));
        let label_changes: Vec<_> = self.threads.iter().map(label_changes).collect();
        let (mut thread_ids, mut stored_evidence) = (FxHashMap::default(), Vec::new());
        let mut thread_at = |builder: &mut ChunkBuilder<'_>, index: usize, time: MonotonicNs| {
            let key @ (id, ..) = &self.threads[index];
            let changes = label_changes[index].as_ref()?.partition_point(|change| *change <= time);
            // What came too late for its own second may be of an earlier job, so it speaks for no other.
            let straggler = (!span.contains(&time)).then_some(time.0);
            *thread_ids.entry((index, changes, straggler)).or_insert_with(|| {
                let life = processes.get(*id)?;
                let thread =
                    describe(key, life, targets.get(id)?, self.start, served.describe(life, time)?);
                Some(builder.thread(thread))
            })
        };
        // Files keep microseconds, and a stream should give the same times as a file.
        let wall_time = |time: MonotonicNs| {
            self.wall_start.plus(Duration::from_micros(time.since(self.start).as_micros() as u64))
        };
        self.samples.sort_by_key(|sample| sample.entry.time);
        counters.taken += self.losses.total();
        for OpenSample { entry: Entry { time, kind, duration_ns, task }, thread, stack } in
            self.samples
        {
            let (id, stack) = (self.threads[thread].0, &self.stacks[stack]);
            let life = processes.get(id);
            if life.is_some_and(|life| life.description.is_none()) {
                continue;
            }
            let (task, task_id) = task.map_or((None, 0), |(task, id)| (Some(task), id));
            let mut measurement = Measurement {
                kind,
                task,
                task_id,
                ..Measurement::running(wall_time(time), duration_ns)
            };
            measurement.category = life.filter(|_| kind == SampleKind::Running).and_then(|life| {
                let stack = stack.iter().map(|id| &*frames[id.index()]);
                category(&measurement, stack, &self.threads[thread], life)
            });
            let thread = thread_at(&mut builder, thread, time);
            let is_stored =
                thread.is_some_and(|it| builder.push_measured(measurement, it, stack).is_ok());
            if kind == SampleKind::Running {
                counters.taken += 1;
                self.losses.backlog += u64::from(!is_stored);
                let evidence = stack.iter().map(|id| evidence[id.index()]);
                stored_evidence.extend(
                    is_stored.then(|| (id, evidence.fold(Evidence::default(), Evidence::with))),
                );
            }
        }
        for (thread, time, vitals) in self.vitals {
            let thread = thread_at(&mut builder, thread, time);
            _ = thread
                .map(|it| builder.push_vitals(it, Vitals { time: wall_time(time), ..vitals }));
        }
        counters.losses += self.losses;
        let mut chunk =
            builder.finish(self.wall_start..self.wall_start.plus(SECOND), self.losses.total());
        chunk.monotonic_start_ns = self.start.0;
        chunk.classify();
        for (sample, (id, evidence)) in chunk.samples().zip(stored_evidence) {
            if let Some((life, target)) = processes.get(id).zip(targets.get_mut(&id)) {
                let is_unnamed = chunk.owner(&sample).is_unnamed();
                counters.add_sample(evidence, is_unnamed, sample.duration_ns, life, target);
            }
        }
        chunk
    }
}

fn category<'a>(
    sample: &Measurement,
    stack: impl Iterator<Item = &'a Frame>,
    (_, tid, name, _): &ThreadKey,
    life: &Life,
) -> Option<Category> {
    let post = Post {
        process_type: &life.description.as_ref()?.process_type,
        service: &life.command_line.service,
        thread_name: &thread_name(name),
        is_main_thread: *tid == life.pid,
        process_age: sample.time.since(life.started),
        task: sample.task.as_deref(),
    };
    Some(post.category(Category::of(stack, post.thread_name)))
}

fn describe(
    (_, tid, name, clue): &ThreadKey,
    life: &Life,
    target: &Target,
    second: MonotonicNs,
    process: Arc<Process>,
) -> Thread {
    let name = thread_name(name).into_owned();
    let page = match &target.heap {
        _ if !life.runs_pages() => String::new(),
        Some(source) => source.pages.name(clue, second, life.pid),
        None => Nameless::Unknown.page(life.pid),
    };
    Thread { process, tid: *tid, name, page }
}

#[cfg(test)]
mod tests {
    use super::*;
    use renderprof_core::profile::Task;

    #[test]
    fn a_late_wait_stays_with_its_task_only_if_it_moves_by_less_than_its_length() {
        let keeps_task = |late_ms: u64, length_ms: u64| {
            let sealed_until = MonotonicNs(10_000_000_000);
            let mut timeline = Timeline { sealed_until, ..Timeline::default() };
            let wait = Entry {
                time: sealed_until.minus(Duration::from_millis(late_ms)),
                kind: SampleKind::Waiting,
                duration_ns: length_ms * 1_000_000,
                task: Some((Arc::new(Task::default()), 1)),
            };
            timeline.push_wait((LifeId::default(), 1, [0; 16], PageClue::None), wait, &[]);
            timeline.seconds[0].samples[0].entry.task.is_some()
        };
        assert!(keeps_task(0, 5) && keeps_task(100, 400));
        assert!(!keeps_task(100, 5) && !keeps_task(200, 400));
    }
}
