//! Converts between the profile model and the API's messages.

mod answers;
mod chunk;
mod processes;

pub use answers::*;
pub use chunk::{decode_chunk, encode_chunk};
pub use processes::{decode_summary, encode_summary, encode_vitals};

use crate::{self as proto, Timestamp};
use renderprof_core::{
    analysis::{
        Count,
        series::{HandlerCounts, Interval},
    },
    profile::{Category, Frame, FrameKind, Position, Process, Task, Thread, Tier, UnixNs, Waits},
};
use std::{ops::Range, sync::Arc};

/// Leaves room within 1 MiB for the message's other fields.
pub const MAX_LIST_BYTES: usize = (1 << 20) - (32 << 10);
/// The most that a field's tag and length take.
pub const FIELD_BYTES: usize = 4;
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

const CATEGORIES: [(Category, proto::Category); Category::ALL.len()] = [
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
    (Category::Unknown, proto::Category::Unknown),
    (Category::Print, proto::Category::Print),
    (Category::Network, proto::Category::Network),
    (Category::Gpu, proto::Category::Gpu),
    (Category::Ipc, proto::Category::Ipc),
    (Category::Startup, proto::Category::Startup),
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

pub fn encode_range(range: &Range<UnixNs>) -> proto::TimeRange {
    proto::TimeRange {
        start_time: Some(timestamp(range.start)),
        end_time: Some(timestamp(range.end)),
    }
}

pub fn decode_range(range: proto::TimeRange) -> Range<UnixNs> {
    time(range.start_time.unwrap_or_default())..time(range.end_time.unwrap_or_default())
}

fn encode_thread(Thread { process, tid, name, page }: &Thread) -> proto::Thread {
    let process = Some(encode_process(process));
    proto::Thread { process, tid: *tid, name: name.clone(), page: page.clone() }
}

fn decode_thread(proto::Thread { process, tid, name, page }: proto::Thread) -> Thread {
    Thread { process: Arc::new(decode_process(process.unwrap_or_default())), tid, name, page }
}

fn encode_task(task: &Task) -> proto::Task {
    let Task { kind, posted_from, interface } = task.clone();
    proto::Task { kind, posted_from, interface }
}

fn decode_task(proto::Task { kind, posted_from, interface }: proto::Task) -> Task {
    Task { kind, posted_from, interface }
}

fn encode_waits(waits: Waits) -> proto::Waits {
    proto::Waits {
        waiting_nanoseconds: waits.waiting_ns,
        blocked_nanoseconds: waits.blocked_ns,
        starved_nanoseconds: waits.starved_ns,
        throttled_nanoseconds: waits.throttled_ns,
        off_cpu_nanoseconds: waits.off_cpu_ns,
    }
}

fn decode_waits(waits: proto::Waits) -> Waits {
    Waits {
        waiting_ns: waits.waiting_nanoseconds,
        blocked_ns: waits.blocked_nanoseconds,
        starved_ns: waits.starved_nanoseconds,
        throttled_ns: waits.throttled_nanoseconds,
        off_cpu_ns: waits.off_cpu_nanoseconds,
    }
}

pub fn encode_process(process: &Process) -> proto::Process {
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

pub fn encode_counts(interval: &Interval, lost_samples: u64) -> proto::WatchHandlerCountsResponse {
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

pub fn encode_categories(categories: &HandlerCounts) -> Vec<proto::CategoryCount> {
    let encode = |(category, count): (&str, Count)| proto::CategoryCount {
        category: category.to_owned(),
        samples: count.samples,
        cpu_nanoseconds: count.cpu_ns,
    };
    categories.rows().into_iter().map(encode).collect()
}

pub fn decode_interval(message: proto::GetHandlerCountsResponse) -> Interval {
    let (mut counts, mut categories) = <(HandlerCounts, HandlerCounts)>::default();
    for proto::HandlerCount { handler, samples, cpu_nanoseconds: cpu_ns } in message.counts {
        counts.add(&handler, Count { samples, cpu_ns });
    }
    for proto::CategoryCount { category, samples, cpu_nanoseconds: cpu_ns } in message.categories {
        categories.add(&category, Count { samples, cpu_ns });
    }
    let [start, end] =
        [message.start_time, message.end_time].map(|at| time(at.unwrap_or_default()));
    let process = Arc::new(decode_process(message.process.unwrap_or_default()));
    let count = |it: proto::Share| Count { samples: it.samples, cpu_ns: it.cpu_nanoseconds };
    let shares = message.shares.into_iter().map(count).collect();
    Interval { span: start..end, process, counts, categories, shares, lost: message.lost_samples }
}

pub fn encode_frame(frame: &Frame) -> proto::Frame {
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
        build_id: frame.build_id.to_string(),
        address: frame.address,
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
        build_id: frame.build_id.into(),
        address: frame.address,
        hint: frame.hint,
        category: decode(&CATEGORIES, frame.category),
    }
}
