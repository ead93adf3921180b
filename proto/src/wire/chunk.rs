//! Chunks, in messages of a bounded size.

use super::{
    CATEGORIES, FIELD_BYTES, MAX_LIST_BYTES, decode, decode_frame, decode_task, decode_thread,
    encode, encode_frame, encode_task, encode_thread, processes::decode_vitals, time, timestamp,
};
use crate::{self as proto, Timestamp};
use prost::Message;
use renderprof_core::{
    analysis::Selection,
    profile::{
        Chunk, ChunkBuilder, ChunkError, Frame, FrameId, FrameKind, Measurement, Sample,
        SampleKind, Task, ThreadId, ends_to_keep,
    },
};
use rustc_hash::FxHashMap;
use std::{borrow::Borrow, sync::Arc};

/// A client that stops reading leaves a few messages waiting, so they are small. One sample alone
/// may take more.
const USUAL_BYTES: usize = 256 << 10;
/// With at most so many frames, any stack fits in a message.
const SHALLOWEST_CUT: usize = 16;

const KINDS: [(SampleKind, proto::SampleKind); 6] = [
    (SampleKind::Running, proto::SampleKind::Running),
    (SampleKind::Waiting, proto::SampleKind::Waiting),
    (SampleKind::Blocked, proto::SampleKind::Blocked),
    (SampleKind::Starved, proto::SampleKind::Starved),
    (SampleKind::Throttled, proto::SampleKind::Throttled),
    (SampleKind::OffCpu, proto::SampleKind::OffCpu),
];

/// One message being filled.
#[derive(Default)]
struct MessageBuilder {
    message: proto::ProfileChunk,
    bytes: usize,
    frames: FxHashMap<FrameId, u32>,
    threads: FxHashMap<ThreadId, u32>,
    tasks: FxHashMap<Arc<Task>, u32>,
    /// Of samples and waits.
    count: usize,
}

impl MessageBuilder {
    /// Returns false if the sample does not fit with at most `depth` frames. Nothing more may then
    /// be added.
    fn push(&mut self, chunk: &Chunk, sample: &Sample<'_>, depth: usize) -> bool {
        let message = &mut self.message;
        let room = if self.count == 0 { MAX_LIST_BYTES } else { USUAL_BYTES };
        let (frames_before, threads_before) = (message.frames.len(), message.threads.len());
        let thread = *self.threads.entry(sample.thread_id).or_insert_with(|| {
            let thread = encode_thread(sample.thread);
            self.bytes += FIELD_BYTES + thread.encoded_len();
            message.threads.push(thread);
            threads_before as u32
        });
        let task = sample.task.as_ref().map(|task| {
            *self.tasks.entry(Arc::clone(task)).or_insert_with(|| {
                let task = encode_task(task);
                self.bytes += FIELD_BYTES + task.encoded_len();
                message.tasks.push(task);
                message.tasks.len() as u32 - 1
            })
        });
        let is_running = sample.kind == SampleKind::Running;
        let cpu_ns = if is_running { sample.duration_ns } else { 0 };
        let mut encoded = proto::Sample {
            time: Some(timestamp(sample.time)),
            thread,
            frames: Vec::new(),
            cpu_nanoseconds: cpu_ns.try_into().unwrap_or(u32::MAX),
            category: encode(&CATEGORIES, Some(chunk.category(sample))),
            kind: encode(&KINDS, Some(sample.kind)),
            duration_nanoseconds: sample.duration_ns,
            task,
            task_id: sample.task_id,
        };
        self.bytes += 2 * FIELD_BYTES + encoded.encoded_len();

        let (stack, cut) = (sample.stack, FrameId(u32::MAX));
        let ends = ends_to_keep(stack.len(), depth);
        let (leaf, root) = ends.unwrap_or((stack.len(), 0));
        let kept =
            stack[..leaf].iter().chain(ends.map(|_| &cut)).chain(&stack[stack.len() - root..]);
        for id in kept {
            let index = *self.frames.entry(*id).or_insert_with(|| {
                let frame = match chunk.frames().get(id.index()) {
                    Some(frame) => encode_frame(frame),
                    None => encode_frame(&Frame::unnamed(FrameKind::Cut)),
                };
                self.bytes += FIELD_BYTES + frame.encoded_len();
                message.frames.push(frame);
                message.frames.len() as u32 - 1
            });
            self.bytes += prost::length_delimiter_len(index as usize);
            if self.bytes > room && depth > SHALLOWEST_CUT {
                message.frames.truncate(frames_before);
                message.threads.truncate(threads_before);
                return false;
            }
            encoded.frames.push(index);
        }
        if is_running { &mut message.samples } else { &mut message.waits }.push(encoded);
        self.count += 1;
        true
    }
}

/// As many messages as the selected samples need, each made as it is asked for. There is none if
/// there is nothing to tell.
pub fn encode_chunk<Held: Borrow<Chunk>>(
    held: Held,
    selection: &Selection,
    mut lost_samples: u64,
) -> impl Iterator<Item = proto::ProfileChunk> + use<Held> {
    let (selection, mut sent) = (selection.clone(), 0);
    std::iter::from_fn(move || {
        let (chunk, mut part) = (held.borrow(), MessageBuilder::default());
        for sample in selection.samples_and_waits(chunk).skip(sent) {
            let (is_first, mut depth) = (part.count == 0, usize::MAX);
            while is_first && !part.push(chunk, &sample, depth) {
                (part, depth) = (MessageBuilder::default(), depth.min(sample.stack.len()) * 3 / 4);
            }
            if !is_first && (part.bytes > USUAL_BYTES || !part.push(chunk, &sample, depth)) {
                break;
            }
        }
        sent += part.count;
        let message = proto::ProfileChunk {
            start_time: Some(timestamp(chunk.span.start)),
            end_time: Some(timestamp(chunk.span.end)),
            lost_samples: std::mem::take(&mut lost_samples),
            ..part.message
        };
        (part.count > 0 || message.lost_samples > 0).then_some(message)
    })
}

pub fn decode_chunk(message: proto::ProfileChunk) -> Result<Chunk, ChunkError> {
    let frames: Vec<_> =
        message.frames.into_iter().map(|frame| Arc::new(decode_frame(frame))).collect();
    let mut builder = ChunkBuilder::new(&frames);
    let threads: Vec<_> =
        message.threads.into_iter().map(|thread| builder.thread(decode_thread(thread))).collect();
    let time = |timestamp: Option<Timestamp>| time(timestamp.unwrap_or_default());
    let tasks = Vec::from_iter(message.tasks.into_iter().map(decode_task).map(Arc::new));
    for vitals in message.vitals {
        let thread = *threads.get(vitals.thread as usize).ok_or(ChunkError::Dangling)?;
        builder.push_vitals(thread, decode_vitals(vitals))?;
    }
    for sample in message.samples.into_iter().chain(message.waits) {
        let thread = *threads.get(sample.thread as usize).ok_or(ChunkError::Dangling)?;
        let stack: Vec<_> = sample.frames.into_iter().map(FrameId).collect();
        let task = sample.task.map(|task| tasks.get(task as usize).ok_or(ChunkError::Dangling));
        let measurement = Measurement {
            time: time(sample.time),
            count: 1,
            // A daemon that is not upgraded yet sends neither a kind nor a duration.
            kind: decode(&KINDS, sample.kind).unwrap_or_default(),
            duration_ns: sample.duration_nanoseconds.max(sample.cpu_nanoseconds.into()),
            task: task.transpose()?.cloned(),
            task_id: sample.task_id,
            category: decode(&CATEGORIES, sample.category),
        };
        builder.push_measured(measurement, thread, &stack)?;
    }
    Ok(builder.finish(time(message.start_time)..time(message.end_time), message.lost_samples))
}
