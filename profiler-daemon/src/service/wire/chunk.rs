//! Chunks, in messages of a bounded size.

use super::{
    CATEGORIES, FIELD_BYTES, MAX_LIST_BYTES, decode_frame, decode_thread, encode, encode_frame,
    encode_thread, time, timestamp,
};
use prost::Message;
use renderprof_core::{
    analysis::Selection,
    profile::{Chunk, ChunkBuilder, ChunkError, Frame, FrameId, FrameKind, Sample, ThreadId},
};
use renderprof_proto::{self as proto, Timestamp};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// One message being filled.
#[derive(Default)]
struct Part {
    message: proto::ProfileChunk,
    bytes: usize,
    frames: FxHashMap<FrameId, u32>,
    threads: FxHashMap<ThreadId, u32>,
}

impl Part {
    /// Returns false if the sample does not fit. In an empty part it is made to, by cutting its root.
    fn push(&mut self, chunk: &Chunk, sample: &Sample<'_>) -> bool {
        let message = &mut self.message;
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

        for (id, frame) in sample.stack.iter().zip(chunk.stack(sample)) {
            let index = *self.frames.entry(*id).or_insert_with(|| {
                let frame = encode_frame(frame);
                self.bytes += FIELD_BYTES + frame.encoded_len();
                message.frames.push(frame);
                message.frames.len() as u32 - 1
            });
            self.bytes += prost::length_delimiter_len(index as usize);
            if self.bytes > MAX_LIST_BYTES && !message.samples.is_empty() {
                message.frames.truncate(frames_before);
                message.threads.truncate(threads_before);
                return false;
            }
            if self.bytes > MAX_LIST_BYTES {
                message
                    .frames
                    .truncate(encoded.frames.iter().max().map_or(0, |last| *last as usize + 1));
                encoded.frames.push(message.frames.len() as u32);
                message.frames.push(encode_frame(&Frame::unnamed(FrameKind::Cut)));
                break;
            }
            encoded.frames.push(index);
        }
        message.samples.push(encoded);
        true
    }
}

/// As many messages as the selected samples need: none if there is nothing to tell.
pub fn encode_chunk(
    chunk: &Chunk,
    selection: &Selection,
    lost_samples: u64,
) -> Vec<proto::ProfileChunk> {
    let mut messages = Vec::new();
    let mut part = Part::default();
    part.message.lost_samples = lost_samples;
    for sample in selection.samples(chunk) {
        while part.bytes > MAX_LIST_BYTES || !part.push(chunk, &sample) {
            messages.push(std::mem::take(&mut part).message);
        }
    }
    if !part.message.samples.is_empty() || part.message.lost_samples > 0 {
        messages.push(part.message);
    }
    for message in &mut messages {
        message.start_time = Some(timestamp(chunk.span.start));
        message.end_time = Some(timestamp(chunk.span.end));
    }
    messages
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
