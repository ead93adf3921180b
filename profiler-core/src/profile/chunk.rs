//! A run of samples with all that they refer to: a second of live data, or a part of a file.

use super::{
    Category, Frame, FrameId, FrameKind, Measurement, Owner, Sample, SampleKind, Thread, ThreadId,
    UnixNs, Vitals, handlers, sample::Charges,
};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use std::{ops::Range, sync::Arc};

/// The deepest stack that any source may bring.
pub const MAX_DEPTH: usize = 65_536;
/// In all the stacks of one chunk.
pub const MAX_STACK_ENTRIES: usize = 1 << 25;
const MAX_SAMPLES: usize = 1 << 22;

#[derive(Debug, thiserror::Error)]
pub enum ChunkError {
    #[error("a sample refers to a frame or thread that does not exist")]
    Dangling,
    #[error("a stack is deeper than the limit of {MAX_DEPTH} frames")]
    TooDeep,
    #[error("a chunk is over the limit of {MAX_SAMPLES} samples or {MAX_STACK_ENTRIES} frames")]
    Full,
}

#[derive(Clone, Debug)]
struct StoredSample {
    measurement: Measurement,
    thread: ThreadId,
    stack: Range<usize>,
}

/// Only [`ChunkBuilder`] makes one, so every index in it is valid.
#[derive(Clone, Debug, Default)]
pub struct Chunk {
    pub span: Range<UnixNs>,
    /// `CLOCK_MONOTONIC` at the start of the span, which V8's logs and traces use. Zero if unknown.
    pub monotonic_start_ns: u64,
    /// Samples that were taken but are not here.
    pub lost: u64,
    frames: Vec<Arc<Frame>>,
    threads: Vec<Thread>,
    samples: Vec<StoredSample>,
    /// The samples that are no CPU time. They lie apart, so that no sum of CPU time can take them in.
    waits: Vec<StoredSample>,
    /// One for each of `samples`, once the chunk is classified.
    charges: Vec<Charges>,
    stacks: Vec<FrameId>,
    /// Each with its process's main thread, which has the page and the labels.
    vitals: Vec<(ThreadId, Vitals)>,
}

impl Chunk {
    /// It has no sample and no vitals, and tells of no sample that was lost.
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty() && self.waits.is_empty() && self.vitals.is_empty() && self.lost == 0
    }

    pub fn frames(&self) -> &[Arc<Frame>] {
        &self.frames
    }

    pub fn threads(&self) -> &[Thread] {
        &self.threads
    }

    pub fn threads_mut(&mut self) -> &mut [Thread] {
        &mut self.threads
    }

    pub fn vitals(&self) -> impl Iterator<Item = (&Thread, &Vitals)> {
        self.vitals.iter().map(|(thread, vitals)| (&self.threads[thread.0 as usize], vitals))
    }

    /// Each with the index of its thread.
    pub fn indexed_vitals(&self) -> &[(ThreadId, Vitals)] {
        &self.vitals
    }

    /// Makes its frames equal to the same ones from another host.
    pub fn for_any_host(mut self) -> Self {
        for frame in self.frames.iter_mut().filter(|frame| frame.redacted_hash != 0) {
            *frame = Arc::new(frame.on_any_host());
        }
        self
    }

    /// Roughly the memory that it takes, without its frames, which it shares.
    pub fn bytes(&self) -> usize {
        let samples = size_of_val(&*self.samples) + size_of_val(&*self.waits);
        size_of_val(&*self.stacks) + samples + size_of_val(&*self.charges)
    }

    /// Cuts the middle out of each stack that is deeper.
    pub fn with_depth_at_most(mut self, depth: usize) -> Self {
        let cut = FrameId(self.frames.len() as u32);
        self.charges.clear();
        for sample in self.samples.iter_mut().chain(&mut self.waits) {
            let stack = &mut self.stacks[sample.stack.clone()];
            let Some((leaf, root)) = ends_to_keep(stack.len(), depth) else { continue };
            stack[leaf] = cut;
            stack.copy_within(stack.len() - root.., leaf + 1);
            sample.stack.end = sample.stack.start + leaf + 1 + root;
            self.frames.resize_with(cut.index() + 1, || Arc::new(Frame::unnamed(FrameKind::Cut)));
        }
        self
    }

    fn lend<'a>(&'a self, sample: &'a StoredSample, charges: Option<&'a Charges>) -> Sample<'a> {
        Sample {
            measurement: &sample.measurement,
            thread_id: sample.thread,
            thread: &self.threads[sample.thread.0 as usize],
            stack: &self.stacks[sample.stack.clone()],
            charges,
        }
    }

    /// Those of CPU time.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = Sample<'_>> {
        self.samples.iter().enumerate().map(|(index, it)| self.lend(it, self.charges.get(index)))
    }

    /// Those in which a thread was waiting or blocked.
    pub fn waits(&self) -> impl ExactSizeIterator<Item = Sample<'_>> {
        self.waits.iter().map(|sample| self.lend(sample, None))
    }

    /// Those of CPU time, and then the others.
    pub fn samples_and_waits(&self) -> impl Iterator<Item = Sample<'_>> {
        self.samples().chain(self.waits())
    }

    /// The frames of one of this chunk's samples, leaf first.
    pub fn stack<'a>(
        &'a self,
        sample: &Sample<'a>,
    ) -> impl DoubleEndedIterator<Item = &'a Frame> + ExactSizeIterator + Clone + use<'a> {
        sample.stack.iter().map(|id| &*self.frames[id.index()])
    }

    /// Works out each sample's category, owner and handler, for all who will ask.
    pub fn classify(&mut self) {
        for index in self.charges.len()..self.samples.len() {
            let category = self.category(&self.lend(&self.samples[index], None));
            self.samples[index].measurement.category = Some(category);
            let sample = self.lend(&self.samples[index], None);
            let (bucket, depth) = handlers::classify(self.stack(&sample));
            let handler = bucket.fixed_name().map_or(Ok(depth), Err);
            self.charges.push(Charges { owner: self.owner(&sample).place(), handler });
        }
    }

    pub fn category(&self, sample: &Sample<'_>) -> Category {
        sample.category.unwrap_or_else(|| Category::of(self.stack(sample), &sample.thread.name))
    }

    pub fn owner<'a>(&'a self, sample: &Sample<'a>) -> Owner<'a> {
        match sample.charges {
            Some(charges) => charges.owner.in_stack(|depth| self.frame_at(sample, depth)),
            None => Owner::of_stack(self.stack(sample), || self.category(sample)),
        }
    }

    /// The name of its bytecode handler, or of a bucket that says why there is none.
    pub fn handler<'a>(&'a self, sample: &Sample<'a>) -> &'a str {
        match sample.charges.map(|charges| charges.handler) {
            Some(Ok(depth)) => &self.frame_at(sample, depth).name,
            Some(Err(bucket)) => bucket,
            None => handlers::classify(self.stack(sample)).0.name(),
        }
    }

    fn frame_at(&self, sample: &Sample<'_>, depth: usize) -> &Frame {
        &self.frames[sample.stack[depth].index()]
    }
}

/// How many frames to keep at a stack's leaf and at its root, so that with a cut between them it
/// has `depth` frames. `None` if it has no more than that.
pub fn ends_to_keep(length: usize, depth: usize) -> Option<(usize, usize)> {
    let (kept, root) = (depth.saturating_sub(1), depth / 8);
    (length > depth.max(1)).then_some((kept - root, root))
}

/// Copies samples into a chunk, and with them the frames that they use from a larger table.
pub struct ChunkBuilder<'table> {
    table: &'table [Arc<Frame>],
    local_ids: FxHashMap<FrameId, FrameId>,
    threads: IndexSet<Thread, RandomState>,
    /// Each thread's previous stack as it was given, and where its copy ends. The next one likely
    /// shares most of its root, which then needs no look-up.
    previous: Vec<(Vec<FrameId>, usize)>,
    chunk: Chunk,
}

impl<'table> ChunkBuilder<'table> {
    pub fn new(table: &'table [Arc<Frame>]) -> Self {
        Self {
            table,
            local_ids: FxHashMap::default(),
            threads: IndexSet::default(),
            previous: Vec::new(),
            chunk: Chunk::default(),
        }
    }

    pub fn thread(&mut self, thread: Thread) -> ThreadId {
        let (index, _) = self.threads.insert_full(thread);
        self.previous.resize_with(self.threads.len(), Default::default);
        ThreadId(index as u32)
    }

    /// Adds one sample of CPU time.
    pub fn push(
        &mut self,
        time: UnixNs,
        duration_ns: u64,
        thread: ThreadId,
        stack: &[FrameId],
    ) -> Result<(), ChunkError> {
        self.push_measured(Measurement::running(time, duration_ns), thread, stack)
    }

    /// `stack` is leaf first, and indexes the table given to [`Self::new`].
    pub fn push_measured(
        &mut self,
        measurement: Measurement,
        thread: ThreadId,
        stack: &[FrameId],
    ) -> Result<(), ChunkError> {
        let chunk = &mut self.chunk;
        let start = chunk.stacks.len();
        if stack.len() > MAX_DEPTH {
            return Err(ChunkError::TooDeep);
        }
        if start + stack.len() > MAX_STACK_ENTRIES
            || chunk.samples.len() + chunk.waits.len() >= MAX_SAMPLES
        {
            return Err(ChunkError::Full);
        }
        let (previous, end) =
            self.previous.get_mut(thread.0 as usize).ok_or(ChunkError::Dangling)?;
        let from_root = stack.iter().rev().zip(previous.iter().rev());
        let shared = from_root.take_while(|(frame, earlier)| frame == earlier).count();
        let fresh = &stack[..stack.len() - shared];
        if fresh.iter().any(|id| id.index() >= self.table.len()) {
            return Err(ChunkError::Dangling);
        }
        chunk.stacks.extend(fresh.iter().map(|id| {
            *self.local_ids.entry(*id).or_insert_with(|| {
                chunk.frames.push(Arc::clone(&self.table[id.index()]));
                FrameId(chunk.frames.len() as u32 - 1)
            })
        }));
        chunk.stacks.extend_from_within(*end - shared..*end);
        stack.clone_into(previous);
        *end = chunk.stacks.len();
        let stack = start..chunk.stacks.len();
        let is_running = measurement.kind == SampleKind::Running;
        let samples = if is_running { &mut chunk.samples } else { &mut chunk.waits };
        samples.push(StoredSample { measurement, thread, stack });
        Ok(())
    }

    pub fn push_vitals(&mut self, thread: ThreadId, vitals: Vitals) -> Result<(), ChunkError> {
        self.threads.get_index(thread.0 as usize).ok_or(ChunkError::Dangling)?;
        self.chunk.vitals.push((thread, vitals));
        Ok(())
    }

    pub fn finish(self, span: Range<UnixNs>, lost: u64) -> Chunk {
        Chunk { span, lost, threads: self.threads.into_iter().collect(), ..self.chunk }
    }
}
