//! Turns frames, threads and stacks into the compressed blobs of the format, and back.

use crate::profile::{
    Category, Chunk, ChunkBuilder, Frame, FrameId, Measurement, Process, Redactor, SampleKind,
    Task, Thread, ThreadId, UnixNs, Vitals,
};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use std::{
    io::{self, Read},
    sync::Arc,
};

const MAX_BLOB_BYTES: u64 = 128 << 20;
const MAX_THREADS_BYTES: u64 = 32 << 20;
/// Threads share their processes' text, but each is hashed with all of it.
const MAX_THREAD_TEXT_BYTES: usize = 1 << 30;
/// Keeps the sum of a chunk's counts far from overflowing.
const MAX_COUNT_IN_CHUNK: u64 = 1 << 50;
/// Keeps a blob of the longest names within its limit.
pub const FRAMES_PER_BLOB: usize = 1024;
/// Higher ones gain nothing on the stacks of one second. Level 1 saves 2% of the CPU time, and takes
/// 3% more disk.
const COMPRESSION_LEVEL: i32 = 5;

#[derive(Serialize, Deserialize)]
pub struct Threads<Reading = (u32, Vitals)> {
    processes: Vec<Arc<Process>>,
    /// The index of the process, the thread id and the name.
    threads: Vec<(usize, u32, String)>,
    /// Each thread's.
    #[serde(default)]
    pages: Vec<String>,
    /// Those that the chunk's samples refer to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tasks: Vec<Arc<Task>>,
    /// Each with the index of its thread.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub vitals: Vec<Reading>,
}

/// [`Threads`], as they are read.
pub struct UnpackedThreads<Reading = (u32, Vitals)> {
    pub threads: Vec<Thread>,
    tasks: Vec<Arc<Task>>,
    pub vitals: Vec<Reading>,
}

/// One value per sample in each column, but for `fresh_frames`. Most stacks are distinct, yet
/// share most of their root with the thread's previous one, so that is what is left out.
#[derive(Message)]
pub struct Stacks {
    /// Microseconds after the previous sample, or after the start of the chunk.
    #[prost(sint64, repeated, tag = "1")]
    time_deltas: Vec<i64>,
    #[prost(uint64, repeated, tag = "2")]
    durations_ns: Vec<u64>,
    #[prost(uint32, repeated, tag = "3")]
    threads: Vec<u32>,
    #[prost(uint32, repeated, tag = "4")]
    shared_depths: Vec<u32>,
    #[prost(uint32, repeated, tag = "5")]
    fresh_depths: Vec<u32>,
    /// The frames that are not shared, each sample's leaf first.
    #[prost(uint32, repeated, tag = "6")]
    fresh_frames: Vec<u32>,
    /// Empty if all are 1.
    #[prost(uint64, repeated, tag = "7")]
    counts: Vec<u64>,
    /// This and the following are empty if all are 0. It is an index into [`SampleKind::ALL`].
    #[prost(uint32, repeated, tag = "8")]
    kinds: Vec<u32>,
    /// One more than an index into [`Category::ALL`].
    #[prost(uint32, repeated, tag = "9")]
    categories: Vec<u32>,
    /// One more than an index into [`Threads::tasks`].
    #[prost(uint32, repeated, tag = "10")]
    tasks: Vec<u32>,
    #[prost(uint64, repeated, tag = "11")]
    task_ids: Vec<u64>,
}

fn clear_if_all<Number: PartialEq>(usual: Number, column: &mut Vec<Number>) {
    if column.iter().all(|number| *number == usual) {
        column.clear();
    }
}

impl<Reading: DeserializeOwned> Threads<Reading> {
    fn parse(blob: &[u8]) -> Option<UnpackedThreads<Reading>> {
        let Self { processes, threads, pages, tasks, vitals } =
            serde_json::from_slice(&decompress(blob, MAX_THREADS_BYTES)?).ok()?;
        let mut pages = pages.into_iter();
        let mut room = MAX_THREAD_TEXT_BYTES;
        let threads = threads.into_iter().map(|(process, tid, name)| {
            let (process, page) = (processes.get(process)?, pages.next().unwrap_or_default());
            let thread = Thread { process: Arc::clone(process), tid, name, page };
            room = room.checked_sub(thread.bytes())?;
            Some(thread)
        });
        Some(UnpackedThreads { threads: threads.collect::<Option<_>>()?, tasks, vitals })
    }
}

impl Threads {
    pub fn unpack(blob: &[u8], redactor: &Redactor) -> Option<UnpackedThreads> {
        let mut unpacked = Self::parse(blob)?;
        let vitals = &mut unpacked.vitals;
        let functions = vitals.iter_mut().filter_map(|(_, it)| it.exit.as_mut()?.function.as_mut());
        functions.for_each(|function| redactor.stored_frame(function));
        Some(unpacked)
    }

    /// In a minute of many processes, the vitals take longer to decode than the rest.
    pub fn unpack_without_vitals(blob: &[u8]) -> Option<Vec<Thread>> {
        Some(Threads::<IgnoredAny>::parse(blob)?.threads)
    }

    pub fn of<'a>(all: impl Iterator<Item = &'a Thread>) -> Self {
        let mut processes = IndexSet::<_, RandomState>::default();
        let (threads, pages) = all
            .map(|Thread { process, tid, name, page }| {
                ((processes.insert_full(Arc::clone(process)).0, *tid, name.clone()), page.clone())
            })
            .collect();
        let (tasks, vitals) = Default::default();
        Self { threads, processes: processes.into_iter().collect(), pages, tasks, vitals }
    }
}

impl Stacks {
    /// `file_ids` has the id in the file of each of the chunk's frames.
    pub fn of(chunk: &Chunk, file_ids: &[FrameId]) -> (Self, Threads) {
        let (mut columns, mut tasks) = (Self::default(), IndexSet::<_, RandomState>::default());
        let mut previous: Vec<&[FrameId]> = vec![&[]; chunk.threads().len()];
        let mut previous_time = 0;
        for sample in chunk.samples_and_waits() {
            let previous = &mut previous[sample.thread_id.0 as usize];
            let from_root = sample.stack.iter().rev().zip(previous.iter().rev());
            let shared = from_root.take_while(|(frame, earlier)| frame == earlier).count();
            let fresh = &sample.stack[..sample.stack.len() - shared];
            let time = sample.time.0.saturating_sub(chunk.span.start.0) / 1000;
            columns.time_deltas.push(time - previous_time);
            columns.durations_ns.push(sample.duration_ns);
            columns.threads.push(sample.thread_id.0);
            columns.shared_depths.push(shared as u32);
            columns.fresh_depths.push(fresh.len() as u32);
            columns.fresh_frames.extend(fresh.iter().map(|id| file_ids[id.index()].0));
            columns.counts.push(sample.count);
            columns.kinds.push(sample.kind as u32);
            columns.categories.push(sample.category.map_or(0, |category| category as u32 + 1));
            let task = sample.measurement.task.as_ref();
            columns.tasks.push(task.map_or(0, |task| tasks.insert_full(task).0 as u32 + 1));
            columns.task_ids.push(sample.task_id);
            (*previous, previous_time) = (sample.stack, time);
        }
        clear_if_all(1, &mut columns.counts);
        clear_if_all(0, &mut columns.task_ids);
        for column in [&mut columns.kinds, &mut columns.categories, &mut columns.tasks] {
            clear_if_all(0, column);
        }
        let tasks = tasks.into_iter().cloned().collect();
        let vitals = chunk.indexed_vitals().iter().map(|(thread, it)| (thread.0, it.clone()));
        (
            columns,
            Threads { tasks, vitals: vitals.collect(), ..Threads::of(chunk.threads().iter()) },
        )
    }

    fn measurement(&self, index: usize, time: UnixNs, tasks: &[Arc<Task>]) -> Option<Measurement> {
        let number = |column: &[u32]| column.get(index).map_or(0, |number| *number as usize);
        let task = match number(&self.tasks).checked_sub(1) {
            Some(task) => Some(Arc::clone(tasks.get(task)?)),
            None => None,
        };
        Some(Measurement {
            time,
            count: self.counts.get(index).copied().unwrap_or(1),
            kind: *SampleKind::ALL.get(number(&self.kinds))?,
            duration_ns: *self.durations_ns.get(index)?,
            task,
            task_id: self.task_ids.get(index).copied().unwrap_or(0),
            // For one that a later release has added, the stack decides.
            category: Category::ALL.get(number(&self.categories).wrapping_sub(1)).copied(),
        })
    }

    /// `None` if the columns contradict each other.
    pub fn fill(
        &self,
        builder: &mut ChunkBuilder<'_>,
        UnpackedThreads { threads, tasks, vitals }: UnpackedThreads,
        start: UnixNs,
    ) -> Option<()> {
        let mut states: Vec<(ThreadId, Vec<FrameId>)> =
            threads.into_iter().map(|thread| (builder.thread(thread), Vec::new())).collect();
        for (thread, vitals) in vitals {
            builder.push_vitals(states.get(thread as usize)?.0, vitals).ok()?;
        }
        let mut fresh_frames = self.fresh_frames.as_slice();
        let (mut time, mut counted) = (start.0, 0_u64);
        for (index, delta) in self.time_deltas.iter().enumerate() {
            time = time.checked_add(delta.checked_mul(1000)?)?;
            let (thread, stack) = states.get_mut(*self.threads.get(index)? as usize)?;
            let fresh = fresh_frames.split_off(..*self.fresh_depths.get(index)? as usize)?;
            let stale = stack.len().checked_sub(*self.shared_depths.get(index)? as usize)?;
            stack.splice(..stale, fresh.iter().copied().map(FrameId));
            let measurement = self.measurement(index, UnixNs(time), &tasks)?;
            counted =
                counted.checked_add(measurement.count).filter(|it| *it <= MAX_COUNT_IN_CHUNK)?;
            builder.push_measured(measurement, *thread, stack).ok()?;
        }
        Some(())
    }
}

pub fn unpack_message<Value: Message + Default>(blob: &[u8]) -> Option<Value> {
    Value::decode(decompress(blob, MAX_BLOB_BYTES)?.as_slice()).ok()
}

/// Keeps its compression context, which is costly to set up.
pub struct Packer(zstd::bulk::Compressor<'static>);

impl Packer {
    pub fn new() -> io::Result<Self> {
        let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
        // SQLite has no checksums, and a flipped bit must not become a wrong name.
        compressor.include_checksum(true)?;
        Ok(Self(compressor))
    }

    /// What the reader would take for damage is not written.
    pub fn threads(&mut self, threads: &Threads) -> io::Result<Vec<u8>> {
        let json = serde_json::to_vec(threads)?;
        if json.len() as u64 > MAX_THREADS_BYTES {
            return Err(io::Error::other("the labels and pages of one second take over 32 MiB"));
        }
        self.0.compress(&json)
    }

    pub fn json(&mut self, value: &(impl Serialize + ?Sized)) -> io::Result<Vec<u8>> {
        self.0.compress(&serde_json::to_vec(value)?)
    }

    pub fn message(&mut self, message: &impl Message) -> io::Result<Vec<u8>> {
        self.0.compress(&message.encode_to_vec())
    }
}

/// Also returns the length of their text.
pub fn unpack_frames(blob: &[u8]) -> Option<(Vec<Arc<Frame>>, usize)> {
    let json = decompress(blob, MAX_BLOB_BYTES)?;
    // They are counted first, since a frame takes far more memory than the `{}` that can spell it.
    serde_json::from_slice::<Vec<IgnoredAny>>(&json)
        .ok()
        .filter(|frames| frames.len() <= FRAMES_PER_BLOB)?;
    Some((serde_json::from_slice(&json).ok()?, json.len()))
}

fn decompress(blob: &[u8], max_bytes: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let decoder = zstd::Decoder::with_buffer(blob).ok()?;
    let length = decoder.take(max_bytes + 1).read_to_end(&mut bytes).ok()?;
    (length as u64 <= max_bytes).then_some(bytes)
}
