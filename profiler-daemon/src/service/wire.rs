//! Converts between the profile model and the API's messages.

use prost::Message;
use renderprof_core::{
    analysis::{Selection, handlers::Interval},
    profile::{
        Category, Chunk, ChunkBuilder, ChunkError, Frame, FrameId, FrameKind, Position, Process,
        Sample, Thread, ThreadId, Tier, UnixNs,
    },
};
use renderprof_proto::{self as proto, Timestamp};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Leaves room within 1 MiB for the message's other fields.
const MAX_CHUNK_BYTES: usize = (1 << 20) - 1024;
/// The most that a field's tag and length take.
const FIELD_BYTES: usize = 4;
const NANOSECONDS: i64 = 1_000_000_000;

const KINDS: [(FrameKind, proto::FrameKind); 11] = [
    (FrameKind::Javascript, proto::FrameKind::Javascript),
    (FrameKind::Wasm, proto::FrameKind::Wasm),
    (FrameKind::Regexp, proto::FrameKind::Regexp),
    (FrameKind::Handler, proto::FrameKind::Handler),
    (FrameKind::Builtin, proto::FrameKind::Builtin),
    (FrameKind::Stub, proto::FrameKind::Stub),
    (FrameKind::Jit, proto::FrameKind::Jit),
    (FrameKind::UnnamedJit, proto::FrameKind::UnnamedJit),
    (FrameKind::Native, proto::FrameKind::Native),
    (FrameKind::Kernel, proto::FrameKind::Kernel),
    (FrameKind::Cut, proto::FrameKind::Cut),
];
const TIERS: [(Tier, proto::Tier); 5] = [
    (Tier::Interpreted, proto::Tier::Interpreted),
    (Tier::Sparkplug, proto::Tier::Sparkplug),
    (Tier::Liftoff, proto::Tier::Liftoff),
    (Tier::Maglev, proto::Tier::Maglev),
    (Tier::Turbofan, proto::Tier::Turbofan),
];

const CATEGORIES: [(Category, proto::Category); 11] = [
    (Category::Javascript, proto::Category::Javascript),
    (Category::Wasm, proto::Category::Wasm),
    (Category::Regexp, proto::Category::Regexp),
    (Category::Gc, proto::Category::Gc),
    (Category::Compile, proto::Category::Compile),
    (Category::Runtime, proto::Category::Runtime),
    (Category::Dom, proto::Category::Dom),
    (Category::Style, proto::Category::Style),
    (Category::Layout, proto::Category::Layout),
    (Category::Paint, proto::Category::Paint),
    (Category::Other, proto::Category::Other),
];

/// The API's number for a value. Zero stands for none.
fn encode<Ours: PartialEq, Theirs: Copy + Into<i32>>(
    table: &[(Ours, Theirs)],
    value: Option<Ours>,
) -> i32 {
    let pair = table.iter().find(|(ours, _)| Some(ours) == value.as_ref());
    pair.map_or(0, |(_, theirs)| (*theirs).into())
}

fn decode<Ours: Copy, Theirs: Copy + Into<i32>>(
    table: &[(Ours, Theirs)],
    number: i32,
) -> Option<Ours> {
    table.iter().find(|(_, theirs)| (*theirs).into() == number).map(|(ours, _)| *ours)
}

pub fn timestamp(time: UnixNs) -> Timestamp {
    Timestamp {
        seconds: time.0.div_euclid(NANOSECONDS),
        nanos: time.0.rem_euclid(NANOSECONDS) as i32,
    }
}

pub fn time(timestamp: Timestamp) -> UnixNs {
    UnixNs(timestamp.seconds.saturating_mul(NANOSECONDS).saturating_add(timestamp.nanos.into()))
}

pub(super) fn encode_process(process: &Process) -> proto::Process {
    proto::Process {
        pid: process.pid,
        start_time: Some(timestamp(UnixNs(process.started_ns))),
        name: process.name.clone(),
        process_type: process.process_type.clone(),
        labels: process.labels.clone(),
    }
}

pub fn decode_process(process: proto::Process) -> Process {
    let proto::Process { pid, start_time, name, process_type, labels } = process;
    Process {
        pid,
        started_ns: start_time.map_or(0, |start| time(start).0),
        name,
        process_type,
        labels,
    }
}

pub(super) fn encode_counts(
    interval: &Interval,
    lost_samples: u64,
) -> proto::WatchHandlerCountsResponse {
    let counts = interval.counts.rows().into_iter().map(|(handler, count)| proto::HandlerCount {
        handler: handler.to_owned(),
        samples: count.samples,
        cpu_nanoseconds: count.cpu_ns,
    });
    proto::WatchHandlerCountsResponse {
        start_time: Some(timestamp(interval.span.start)),
        end_time: Some(timestamp(interval.span.end)),
        counts: counts.collect(),
        process: Some(encode_process(&interval.process)),
        lost_samples,
    }
}

fn encode_frame(frame: &Frame) -> proto::Frame {
    let frame = frame.clone();
    proto::Frame {
        kind: encode(&KINDS, Some(frame.kind)),
        name: frame.name,
        url: frame.url,
        redacted_hash: frame.redacted_hash,
        line: frame.line,
        column: frame.column,
        character_offset: frame.character_offset,
        tier: encode(&TIERS, frame.tier),
        inlined: frame.inlined,
        position: (frame.position).map(|Position { url, line, column }| proto::Position {
            url,
            line,
            column,
        }),
        module: frame.module,
        file_offset: frame.file_offset,
        hint: frame.hint,
        category: encode(&CATEGORIES, frame.category),
    }
}

fn decode_frame(frame: proto::Frame) -> Frame {
    Frame {
        kind: decode(&KINDS, frame.kind).unwrap_or_default(),
        name: frame.name,
        url: frame.url,
        redacted_hash: frame.redacted_hash,
        line: frame.line,
        column: frame.column,
        character_offset: frame.character_offset,
        tier: decode(&TIERS, frame.tier),
        inlined: frame.inlined,
        position: (frame.position).map(|proto::Position { url, line, column }| Position {
            url,
            line,
            column,
        }),
        module: frame.module,
        file_offset: frame.file_offset,
        hint: frame.hint,
        category: decode(&CATEGORIES, frame.category),
    }
}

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
            let Thread { process, tid, name, page } = sample.thread;
            let thread = proto::Thread {
                process: Some(encode_process(process)),
                tid: *tid,
                name: name.clone(),
                page: page.clone(),
            };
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
            if self.bytes > MAX_CHUNK_BYTES && !message.samples.is_empty() {
                message.frames.truncate(frames_before);
                message.threads.truncate(threads_before);
                return false;
            }
            if self.bytes > MAX_CHUNK_BYTES {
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
        while part.bytes > MAX_CHUNK_BYTES || !part.push(chunk, &sample) {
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
    let threads: Vec<_> = (message.threads.into_iter())
        .map(|proto::Thread { process, tid, name, page }| {
            builder.thread(Thread {
                process: Arc::new(decode_process(process.unwrap_or_default())),
                tid,
                name,
                page,
            })
        })
        .collect();
    let time = |timestamp: Option<Timestamp>| time(timestamp.unwrap_or_default());
    for sample in message.samples {
        let thread = *threads.get(sample.thread as usize).ok_or(ChunkError::Dangling)?;
        let stack: Vec<_> = sample.frames.into_iter().map(FrameId).collect();
        builder.push(time(sample.time), sample.cpu_nanoseconds, thread, &stack)?;
    }
    Ok(builder.finish(time(message.start_time)..time(message.end_time), message.lost_samples))
}
