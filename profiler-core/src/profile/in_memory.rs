//! A profile that is held in memory, as other tools' files need it: stacks are nodes of one tree.

use super::Count;
use super::{
    Annotations, Chunk, ChunkBuilder, Frame, FrameId, FrameTable, MAX_DEPTH, Measurement, Sample,
    SampleKind, Thread, ThreadId, UnixNs, Vitals,
};
use indexmap::{IndexMap, IndexSet};
use std::{ops::Range, sync::Arc, time::Duration};

const MAX_SAMPLES: usize = 50_000_000;
const MAX_STACKS: usize = 50_000_000;
const MAX_TEXT_BYTES: usize = 1 << 30;
/// With it a sum of counts can't overflow, nor lose a digit as JSON.
const MAX_COUNT: u64 = 1 << 50;
/// A small file can hold many samples of one very deep stack, and each is read whole.
const MAX_MEAN_DEPTH: u64 = 2048;
const ALWAYS_ALLOWED_FRAMES: u64 = 1 << 28;
const FRAMES_PER_CHUNK: usize = 1 << 20;
/// An entry of the map of stacks, with its place in the index.
const STACK_BYTES: usize = 36;
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("a stack is deeper than the limit of {MAX_DEPTH} frames")]
    TooDeep,
    #[error("its stacks are over the limit of {MAX_MEAN_DEPTH} frames on average")]
    TooDeepOnAverage,
    #[error(
        "it is over the limit of 50 million samples, 50 million distinct stacks or 1 GiB of names"
    )]
    TooLarge,
    #[error("its counts add up to over 2^50")]
    CountsTooLarge,
}

/// A node of the tree. Each comes after its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(u32);

impl StackId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A sample's kind, task and category. The default is plain CPU time, which is all that other tools' files hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DetailId(u32);

/// A [`Sample`] with a node of the tree for its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProfileSample {
    pub time: UnixNs,
    pub count: u64,
    pub duration_ns: u64,
    pub thread: ThreadId,
    pub stack: Option<StackId>,
    pub detail: DetailId,
}

impl ProfileSample {
    pub fn total(&self) -> Count {
        Count { samples: self.count, cpu_ns: self.count.saturating_mul(self.duration_ns) }
    }
}

#[derive(Default)]
pub struct Profile {
    pub annotations: Annotations,
    pub lost: u64,
    /// What it lacks, in sentences, for the formats that have room for them.
    pub notes: Vec<String>,
    /// The time that was asked for, which may have samples in only a part of it.
    pub window: Option<Range<UnixNs>>,
    frames: FrameTable,
    threads: IndexSet<Thread>,
    /// The depth of each.
    stacks: IndexMap<(Option<StackId>, FrameId), u32, foldhash::fast::RandomState>,
    samples: Vec<ProfileSample>,
    /// Only [`Self::chunks`] gives these two back.
    waits: Vec<ProfileSample>,
    vitals: Vec<(ThreadId, Vitals)>,
    /// By their ids less one. Their times, counts and durations are zero.
    details: IndexSet<Measurement>,
    count: u64,
    frames_in_samples: u64,
    /// Besides those of the frames.
    text_bytes: usize,
}

impl Profile {
    pub fn frame(&mut self, frame: Frame) -> FrameId {
        self.frames.intern(frame)
    }

    pub fn thread(&mut self, thread: Thread) -> ThreadId {
        let bytes = thread.bytes();
        let (index, is_new) = self.threads.insert_full(thread);
        self.text_bytes += if is_new { bytes } else { 0 };
        ThreadId(index as u32)
    }

    /// Counts text that is held for the profile. A small file can use one long string many times.
    pub fn charge(&mut self, bytes: usize) -> Result<(), ProfileError> {
        self.text_bytes += bytes;
        let is_too_large = self.frames.bytes() + self.text_bytes > MAX_TEXT_BYTES;
        if is_too_large { Err(ProfileError::TooLarge) } else { Ok(()) }
    }

    pub fn stack(
        &mut self,
        caller: Option<StackId>,
        frame: FrameId,
    ) -> Result<StackId, ProfileError> {
        let depth = self.depth(caller) + 1;
        if depth as usize > MAX_DEPTH {
            return Err(ProfileError::TooDeep);
        } else if self.stacks.len() >= MAX_STACKS {
            return Err(ProfileError::TooLarge);
        }
        self.charge(0)?;
        Ok(StackId(self.stacks.insert_full((caller, frame), depth).0 as u32))
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.frames.bytes()
            + self.text_bytes
            + STACK_BYTES * self.stacks.capacity()
            + size_of::<ProfileSample>() * (self.samples.capacity() + self.waits.capacity())
            + size_of::<Measurement>() * self.details.capacity()
    }

    pub fn deepest(&self) -> usize {
        self.stacks.values().max().map_or(0, |depth| *depth as usize)
    }

    pub fn expect_stacks(&mut self, count: usize) {
        self.stacks.reserve(count.min(MAX_STACKS));
    }

    pub fn stack_of(
        &mut self,
        root_first: impl IntoIterator<Item = FrameId>,
    ) -> Result<Option<StackId>, ProfileError> {
        root_first.into_iter().try_fold(None, |caller, frame| self.stack(caller, frame).map(Some))
    }

    fn depth(&self, stack: Option<StackId>) -> u32 {
        stack.map_or(0, |stack| self.stacks[stack.index()])
    }

    /// One that counts no sample is left out.
    pub fn push(&mut self, sample: ProfileSample) -> Result<(), ProfileError> {
        self.charge(0)?;
        self.count = self.count.saturating_add(sample.count);
        self.frames_in_samples += u64::from(self.depth(sample.stack));
        let allowed_frames = ALWAYS_ALLOWED_FRAMES.max(MAX_MEAN_DEPTH * self.samples.len() as u64);
        match () {
            () if self.samples.len() >= MAX_SAMPLES => return Err(ProfileError::TooLarge),
            () if self.count > MAX_COUNT => return Err(ProfileError::CountsTooLarge),
            () if self.frames_in_samples > allowed_frames => {
                return Err(ProfileError::TooDeepOnAverage);
            }
            () => self.samples.extend(Some(sample).filter(|sample| sample.count > 0)),
        }
        Ok(())
    }

    /// Copies some of the chunk's samples.
    pub fn add<'a>(
        &mut self,
        chunk: &'a Chunk,
        samples: impl Iterator<Item = Sample<'a>>,
    ) -> Result<(), ProfileError> {
        self.add_as(chunk, samples, Thread::clone)
    }

    pub fn add_vitals<'a>(&mut self, all: impl Iterator<Item = (&'a Thread, &'a Vitals)>) {
        for (thread, vitals) in all {
            self.text_bytes += size_of::<Vitals>();
            let thread = self.thread(thread.clone());
            self.vitals.push((thread, vitals.clone()));
        }
    }

    /// Those that were running when a process ended.
    pub fn last_functions_mut(&mut self) -> impl Iterator<Item = &mut Frame> {
        self.vitals.iter_mut().filter_map(|(_, vitals)| vitals.exit.as_mut()?.function.as_mut())
    }

    fn detail(&mut self, sample: &Measurement) -> DetailId {
        let detail = Measurement { time: UnixNs(0), count: 0, duration_ns: 0, ..sample.clone() };
        DetailId(self.details.insert_full(detail).0 as u32 + 1)
    }

    /// Like [`Self::add`], with another thread in place of each.
    pub fn add_as<'a>(
        &mut self,
        chunk: &'a Chunk,
        samples: impl Iterator<Item = Sample<'a>>,
        mut convert: impl FnMut(&Thread) -> Thread,
    ) -> Result<(), ProfileError> {
        let mut frames = vec![None; chunk.frames().len()];
        // For each thread, its id here and its previous stack, whose root the next one likely shares.
        let mut threads = vec![(None, Vec::<(FrameId, StackId)>::new()); chunk.threads().len()];
        for sample in samples {
            let (thread, path) = &mut threads[sample.thread_id.0 as usize];
            let thread = *thread.get_or_insert_with(|| self.thread(convert(sample.thread)));
            let from_root = || sample.stack.iter().rev();
            path.truncate(
                path.iter().zip(from_root()).take_while(|((known, _), id)| known == *id).count(),
            );
            for id in from_root().skip(path.len()) {
                let frame = *frames[id.index()]
                    .get_or_insert_with(|| self.frames.intern_shared(&chunk.frames()[id.index()]));
                path.push((*id, self.stack(path.last().map(|(_, stack)| *stack), frame)?));
            }
            let Measurement { time, count, duration_ns, .. } = *sample;
            let (stack, detail) = (path.last().map(|(_, stack)| *stack), self.detail(&sample));
            let copy = ProfileSample { time, count, duration_ns, thread, stack, detail };
            match sample.kind {
                SampleKind::Running => self.push(copy)?,
                _ if self.waits.len() >= MAX_SAMPLES => return Err(ProfileError::TooLarge),
                _ => self.waits.push(copy),
            }
        }
        Ok(())
    }

    /// Puts the samples in order of time.
    pub fn sort(&mut self) {
        self.samples.sort_by_key(|sample| sample.time);
        self.waits.sort_by_key(|wait| wait.time);
        self.vitals.sort_by_key(|(_, vitals)| vitals.time);
    }

    pub fn frames(&self) -> &[Arc<Frame>] {
        self.frames.frames()
    }

    pub fn threads(&self) -> &IndexSet<Thread> {
        &self.threads
    }

    pub fn samples(&self) -> &[ProfileSample] {
        &self.samples
    }

    /// Each with its caller and its frame, by its index.
    pub fn stacks(
        &self,
    ) -> impl ExactSizeIterator<Item = (Option<StackId>, FrameId)> + DoubleEndedIterator + Clone
    {
        self.stacks.keys().copied()
    }

    /// Leaf first.
    pub fn frames_of(&self, stack: Option<StackId>) -> impl Iterator<Item = FrameId> + Clone {
        let node = |stack: Option<StackId>| Some(*self.stacks.get_index(stack?.index())?.0);
        std::iter::successors(node(stack), move |(caller, _)| node(*caller)).map(|(_, frame)| frame)
    }

    /// The samples whose stack ends at each node.
    fn own_counts(&self) -> Vec<Count> {
        let mut counts = vec![Count::default(); self.stacks.len()];
        for sample in &self.samples {
            sample.stack.iter().for_each(|stack| counts[stack.index()] += sample.total());
        }
        counts
    }

    /// The samples whose stack passes through each node.
    pub fn total_counts(&self) -> Vec<Count> {
        let mut counts = self.own_counts();
        for (index, (caller, _)) in self.stacks().enumerate().rev() {
            let count = counts[index];
            caller.iter().for_each(|caller| counts[caller.index()] += count);
        }
        counts
    }

    /// Adds the stacks of another profile, with each frame as `convert` makes it, and returns what
    /// each of them is here.
    pub fn add_stacks(
        &mut self,
        other: &Self,
        convert: impl Fn(&Frame) -> Frame,
    ) -> Result<Vec<StackId>, ProfileError> {
        let frames: Vec<_> =
            other.frames().iter().map(|frame| self.frame(convert(frame))).collect();
        let mut stacks: Vec<StackId> = Vec::with_capacity(other.stacks.len());
        for (caller, frame) in other.stacks() {
            stacks.push(
                self.stack(caller.map(|caller| stacks[caller.index()]), frames[frame.index()])?,
            );
        }
        Ok(stacks)
    }

    /// From the first sample to the last, which is included.
    pub fn span(&self) -> Range<UnixNs> {
        let times = || self.samples.iter().map(|sample| sample.time);
        times().min().unwrap_or_default()..times().max().unwrap_or_default()
    }

    /// Passes it on a second at a time, with `frames` in place of its own, one for one.
    pub fn chunks(&self, frames: &[Arc<Frame>], sink: &mut dyn FnMut(Chunk)) {
        let mut lists = [&self.samples, &self.waits].map(|list| list.iter().peekable());
        let (mut all_vitals, mut lost, mut stack) =
            (self.vitals.iter().peekable(), self.lost, Vec::new());
        loop {
            let next = lists.iter_mut().filter_map(|list| Some(list.peek()?.time));
            let Some(first) = next.chain(all_vitals.peek().map(|(_, it)| it.time)).min() else {
                return;
            };
            let start = first.floor(SECOND);
            let (mut builder, mut threads) =
                (ChunkBuilder::new(frames), rustc_hash::FxHashMap::default());
            let mut thread = |builder: &mut ChunkBuilder<'_>, id: ThreadId| {
                *threads
                    .entry(id)
                    .or_insert_with(|| builder.thread(self.threads[id.0 as usize].clone()))
            };
            let mut size = 0;
            for list in &mut lists {
                while let Some(sample) =
                    list.next_if(|it| it.time.floor(SECOND) == start && size < FRAMES_PER_CHUNK)
                {
                    stack.clear();
                    stack.extend(self.frames_of(sample.stack));
                    size += 1 + stack.len();
                    let thread = thread(&mut builder, sample.thread);
                    if builder.push_measured(self.measurement(sample), thread, &stack).is_err() {
                        lost += sample.count;
                    }
                }
            }
            while let Some((id, vitals)) =
                all_vitals.next_if(|(_, it)| it.time.floor(SECOND) == start)
            {
                let thread = thread(&mut builder, *id);
                // The builder has just given out that thread.
                let _ = builder.push_vitals(thread, vitals.clone());
            }
            sink(builder.finish(start..start.plus(SECOND), std::mem::take(&mut lost)));
        }
    }

    fn measurement(&self, sample: &ProfileSample) -> Measurement {
        let ProfileSample { time, count, duration_ns, detail, .. } = *sample;
        let detail = self.details.get_index((detail.0 as usize).wrapping_sub(1)).cloned();
        Measurement { time, count, duration_ns, ..detail.unwrap_or(Measurement::running(time, 0)) }
    }
}
