//! A run of samples with all that they refer to: a second of live data, or a part of a file.

use super::{Category, Frame, FrameId, FrameKind, Process, UnixNs};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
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

/// A thread as it was for some samples: one that serves two pages is listed twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Thread {
    pub process: Arc<Process>,
    pub tid: u32,
    pub name: String,
    /// An origin, or one of the [`super::Nameless`] pages. Empty outside renderers.
    pub page: String,
}

impl Thread {
    /// Files from other systems and browsers tell it only by its name.
    pub fn is_main(&self) -> bool {
        match self.process.process_type.as_str() {
            Process::SINGLE_PROCESS => self.name.starts_with("Chrome_InProcRe"),
            _ => {
                self.tid == self.process.pid
                    || ["CrRendererMain", "GeckoMain"].contains(&&*self.name)
            }
        }
    }

    /// Roughly the memory that it takes, with its process.
    pub fn bytes(&self) -> usize {
        let Process { name, process_type, labels, .. } = &*self.process;
        let labels = labels.iter().flat_map(|(key, value)| [key, value]);
        let texts = [&self.name, &self.page, name, process_type].into_iter().chain(labels);
        texts.map(|text| size_of::<String>() + text.len()).sum()
    }

    /// A file from another tool may not say which processes are renderers.
    pub fn may_run_a_page(&self) -> bool {
        self.is_main() && (self.process.runs_pages() || self.process.process_type.is_empty())
    }
}

/// An index into [`Chunk::threads`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(pub u32);

#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub time: UnixNs,
    /// How many like samples this is: 1, but for a file that has added them up.
    pub count: u64,
    /// The CPU time that each stands for. Zero if its source does not say.
    pub weight_ns: u32,
    pub thread_id: ThreadId,
    pub thread: &'a Thread,
    /// Leaf first, as indices into [`Chunk::frames`].
    pub stack: &'a [FrameId],
}

#[derive(Clone, Debug)]
struct StoredSample {
    time: UnixNs,
    count: u64,
    weight_ns: u32,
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
    stacks: Vec<FrameId>,
}

impl Chunk {
    /// It has no sample, and tells of none that was lost.
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty() && self.lost == 0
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

    /// Makes its frames equal to the same ones from another host.
    pub fn for_any_host(mut self) -> Self {
        for frame in self.frames.iter_mut().filter(|frame| frame.redacted_hash != 0) {
            *frame = Arc::new(frame.on_any_host());
        }
        self
    }

    /// Roughly the memory that it takes, without its frames, which it shares.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.stacks) + size_of_val(&*self.samples)
    }

    /// Cuts the middle out of each stack that is deeper.
    pub fn with_depth_at_most(mut self, depth: usize) -> Self {
        let cut = FrameId(self.frames.len() as u32);
        for sample in &mut self.samples {
            let stack = &mut self.stacks[sample.stack.clone()];
            let Some((leaf, root)) = ends_to_keep(stack.len(), depth) else { continue };
            stack[leaf] = cut;
            stack.copy_within(stack.len() - root.., leaf + 1);
            sample.stack.end = sample.stack.start + leaf + 1 + root;
            self.frames.resize_with(cut.index() + 1, || Arc::new(Frame::unnamed(FrameKind::Cut)));
        }
        self
    }

    pub fn samples(&self) -> impl ExactSizeIterator<Item = Sample<'_>> {
        self.samples.iter().map(|sample| Sample {
            time: sample.time,
            count: sample.count,
            weight_ns: sample.weight_ns,
            thread_id: sample.thread,
            thread: &self.threads[sample.thread.0 as usize],
            stack: &self.stacks[sample.stack.clone()],
        })
    }

    /// The frames of one of this chunk's samples, leaf first.
    pub fn stack<'a>(
        &'a self,
        sample: &Sample<'a>,
    ) -> impl DoubleEndedIterator<Item = &'a Frame> + ExactSizeIterator + Clone + use<'a> {
        sample.stack.iter().map(|id| &*self.frames[id.index()])
    }

    pub fn category(&self, sample: &Sample<'_>) -> Category {
        Category::of(self.stack(sample), &sample.thread.name)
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
    threads: IndexSet<Thread>,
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
            threads: IndexSet::new(),
            previous: Vec::new(),
            chunk: Chunk::default(),
        }
    }

    pub fn thread(&mut self, thread: Thread) -> ThreadId {
        let (index, _) = self.threads.insert_full(thread);
        self.previous.resize_with(self.threads.len(), Default::default);
        ThreadId(index as u32)
    }

    /// `stack` is leaf first, and indexes the table given to [`Self::new`].
    pub fn push(
        &mut self,
        time: UnixNs,
        weight_ns: u32,
        thread: ThreadId,
        stack: &[FrameId],
    ) -> Result<(), ChunkError> {
        let chunk = &mut self.chunk;
        let start = chunk.stacks.len();
        if stack.len() > MAX_DEPTH {
            return Err(ChunkError::TooDeep);
        }
        if start + stack.len() > MAX_STACK_ENTRIES || chunk.samples.len() >= MAX_SAMPLES {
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
        chunk.samples.push(StoredSample { time, count: 1, weight_ns, thread, stack });
        Ok(())
    }

    /// The sample that was pushed last stands for this many.
    pub fn set_count(&mut self, count: u64) {
        self.chunk.samples.last_mut().into_iter().for_each(|sample| sample.count = count);
    }

    pub fn finish(self, span: Range<UnixNs>, lost: u64) -> Chunk {
        Chunk { span, lost, threads: self.threads.into_iter().collect(), ..self.chunk }
    }
}
