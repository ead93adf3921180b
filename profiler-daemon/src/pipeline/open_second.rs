//! The seconds that are not yet sealed, in which a frame can still get its name.

use super::{diagnosis::Evidence, namer::NamedStack, report::Counters, target::Target};
use crate::{
    capture::DOZE,
    clock::{MonotonicNs, WallOffset},
    event::{Losses, SampleHeader, thread_name},
    names::heap::PageClue,
    process::{Life, LifeId, ProcessTable},
};
use indexmap::IndexSet;
use renderprof_core::profile::{
    Chunk, ChunkBuilder, Frame, FrameId, MAX_STACK_ENTRIES, Nameless, Thread, UnixNs,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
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
type ThreadKey = (LifeId, u32, [u8; 16], PageClue);

struct OpenSample {
    time: MonotonicNs,
    duration_ns: u64,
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
    losses: Losses,
}

impl OpenSecond {
    pub fn push(
        &mut self,
        life: LifeId,
        header: &SampleHeader,
        page: PageClue,
        stack: &NamedStack,
    ) {
        let (time, start) = (MonotonicNs(header.time_ns), self.stacks.len());
        if start + stack.frames.len() > MAX_STACK_ENTRIES {
            return self.losses.backlog += 1;
        }
        self.stacks.extend(&stack.frames);
        let waiting = stack.waiting.iter();
        self.waiting.extend(waiting.map(|&(depth, address)| WaitingFrame {
            life,
            address,
            time,
            slot: start + depth,
        }));
        self.samples.push(OpenSample {
            time,
            duration_ns: header.period_ns,
            thread: self.threads.insert_full((life, header.tid, header.thread_name, page)).0,
            stack: start..self.stacks.len(),
        });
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
        // A thread is listed once for each set of labels that it had.
        let label_changes = |(id, ..): &ThreadKey| {
            let life = processes.get(*id)?;
            Some(life.member.label_changes(&(self.start..self.end)))
        };
        let label_changes: Vec<_> = self.threads.iter().map(label_changes).collect();
        let (mut thread_ids, mut stored_evidence) = (FxHashMap::default(), Vec::new());
        self.samples.sort_by_key(|sample| sample.time);
        counters.taken += self.losses.total();
        for sample in self.samples {
            let key @ (id, ..) = &self.threads[sample.thread];
            let life = processes.get(*id);
            if life.is_some_and(|life| life.description.is_none()) {
                continue;
            }
            counters.taken += 1;
            // Files keep microseconds, and a stream should give the same times as a file.
            let offset = Duration::from_micros(sample.time.since(self.start).as_micros() as u64);
            let stack = &self.stacks[sample.stack];
            let stored = life.zip(targets.get_mut(id)).and_then(|(life, target)| {
                let changes = label_changes[sample.thread].as_ref()?;
                let changes = changes.partition_point(|change| *change <= sample.time);
                let thread = (*thread_ids.entry((sample.thread, changes)).or_insert_with(|| {
                    let thread = describe(key, life, target, self.start, sample.time)?;
                    Some(builder.thread(thread))
                }))?;
                builder
                    .push(self.wall_start.plus(offset), sample.duration_ns, thread, stack)
                    .ok()?;
                let evidence = stack
                    .iter()
                    .map(|id| evidence[id.index()])
                    .fold(Evidence::default(), Evidence::with);
                stored_evidence.push((*id, evidence));
                Some(())
            });
            self.losses.backlog += u64::from(stored.is_none());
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

fn describe(
    (_, tid, name, clue): &ThreadKey,
    life: &Life,
    target: &Target,
    second: MonotonicNs,
    time: MonotonicNs,
) -> Option<Thread> {
    let name = thread_name(name).into_owned();
    let page = match &target.heap {
        _ if !life.runs_pages() => String::new(),
        Some(source) => source.pages.name(clue, second, life.pid),
        None => Nameless::Unknown.page(life.pid),
    };
    Some(Thread { process: life.described_at(time)?, tid: *tid, name, page })
}
