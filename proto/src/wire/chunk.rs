//! Chunks, in messages of a bounded size.

use super::{
    CATEGORIES, FIELD_BYTES, MAX_LIST_BYTES, decode_frame, decode_thread, encode, encode_frame,
    encode_thread, time, timestamp,
};
use crate::{self as proto, Timestamp};
use prost::Message;
use renderprof_core::{
    analysis::Selection,
    profile::{
        Chunk, ChunkBuilder, ChunkError, Frame, FrameId, FrameKind, Sample, ThreadId, ends_to_keep,
    },
};
use rustc_hash::FxHashMap;
use std::{borrow::Borrow, sync::Arc};

/// A client that stops reading leaves a few messages waiting, so they are small. One sample alone
/// may take more.
const USUAL_BYTES: usize = 256 << 10;
/// With at most so many frames, any stack fits in a message.
const SHALLOWEST_CUT: usize = 16;

/// One message being filled.
#[derive(Default)]
struct MessageBuilder {
    message: proto::ProfileChunk,
    bytes: usize,
    frames: FxHashMap<FrameId, u32>,
    threads: FxHashMap<ThreadId, u32>,
}

impl MessageBuilder {
    /// Returns false if the sample does not fit with at most `depth` frames. Nothing more may then
    /// be added.
    fn push(&mut self, chunk: &Chunk, sample: &Sample<'_>, depth: usize) -> bool {
        let message = &mut self.message;
        let room = if message.samples.is_empty() { MAX_LIST_BYTES } else { USUAL_BYTES };
        let (frames_before, threads_before) = (message.frames.len(), message.threads.len());
        let thread = *self.threads.entry(sample.thread_id).or_insert_with(|| {
            let thread = encode_thread(sample.thread);
            self.bytes += FIELD_BYTES + thread.encoded_len();
            message.threads.push(thread);
            threads_before as u32
        });
        let time = Some(timestamp(sample.time));
        let (cpu_nanoseconds, frames) = (sample.weight_ns, Vec::new());
        let category = encode(&CATEGORIES, Some(chunk.category(sample)));
        let mut encoded = proto::Sample { time, thread, frames, cpu_nanoseconds, category };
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
        message.samples.push(encoded);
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
        for sample in selection.samples(chunk).skip(sent) {
            let (is_first, mut depth) = (part.message.samples.is_empty(), usize::MAX);
            while is_first && !part.push(chunk, &sample, depth) {
                (part, depth) = (MessageBuilder::default(), depth.min(sample.stack.len()) * 3 / 4);
            }
            if !is_first && (part.bytes > USUAL_BYTES || !part.push(chunk, &sample, depth)) {
                break;
            }
        }
        sent += part.message.samples.len();
        let message = proto::ProfileChunk {
            start_time: Some(timestamp(chunk.span.start)),
            end_time: Some(timestamp(chunk.span.end)),
            lost_samples: std::mem::take(&mut lost_samples),
            ..part.message
        };
        (!message.samples.is_empty() || message.lost_samples > 0).then_some(message)
    })
}

pub fn decode_chunk(message: proto::ProfileChunk) -> Result<Chunk, ChunkError> {
    let frames: Vec<_> =
        message.frames.into_iter().map(|frame| Arc::new(decode_frame(frame))).collect();
    let mut builder = ChunkBuilder::new(&frames);
    let threads: Vec<_> =
        message.threads.into_iter().map(|thread| builder.thread(decode_thread(thread))).collect();
    let time = |timestamp: Option<Timestamp>| time(timestamp.unwrap_or_default());
    for sample in message.samples {
        let thread = *threads.get(sample.thread as usize).ok_or(ChunkError::Dangling)?;
        let stack: Vec<_> = sample.frames.into_iter().map(FrameId).collect();
        builder.push(time(sample.time), sample.cpu_nanoseconds, thread, &stack)?;
    }
    Ok(builder.finish(time(message.start_time)..time(message.end_time), message.lost_samples))
}
