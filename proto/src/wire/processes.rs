//! The memory of processes, and their ends.

use super::{
    decode_frame, decode_process, decode_waits, encode_frame, encode_process, encode_thread,
    encode_waits, time, timestamp,
};
use crate as proto;
use renderprof_core::{
    analysis::{Count, Selection, processes::ProcessSummary},
    profile::{Chunk, Exit, ExitReason, Sender, Vitals},
};

/// Even with the longest labels and names, so many fit in a message.
const VITALS_PER_MESSAGE: usize = 32;

fn encode_exit(exit: &Exit) -> proto::Exit {
    let Sender { pid: sender_pid, name: sender_name, is_chrome: sender_is_chrome } =
        exit.sender.clone().unwrap_or_default();
    proto::Exit {
        reason: exit.reason.word().to_owned(),
        status: exit.status,
        signal: exit.signal,
        sender_pid,
        sender_name,
        sender_is_chrome,
        function: exit.function.as_ref().map(encode_frame),
    }
}

fn decode_exit(exit: proto::Exit) -> Exit {
    Exit {
        reason: ExitReason::of_word(&exit.reason),
        status: exit.status,
        signal: exit.signal,
        sender: (exit.sender_pid > 0).then_some(Sender {
            pid: exit.sender_pid,
            name: exit.sender_name,
            is_chrome: exit.sender_is_chrome,
        }),
        function: exit.function.map(decode_frame),
    }
}

/// Messages that have no samples.
pub fn encode_vitals(chunk: &Chunk, selection: &Selection) -> Vec<proto::ProfileChunk> {
    let selected = Vec::from_iter(selection.vitals(chunk));
    let messages = selected.chunks(VITALS_PER_MESSAGE).map(|some| proto::ProfileChunk {
        start_time: Some(timestamp(chunk.span.start)),
        end_time: Some(timestamp(chunk.span.end)),
        threads: some.iter().map(|(thread, _)| encode_thread(thread)).collect(),
        vitals: Vec::from_iter((0..).zip(some).map(|(thread, (_, vitals))| proto::Vitals {
            time: Some(timestamp(vitals.time)),
            thread,
            memory_bytes: vitals.memory_bytes,
            peak_memory_bytes: vitals.peak_memory_bytes,
            left_behind: vitals.is_left_behind,
            exit: vitals.exit.as_deref().map(encode_exit),
        })),
        ..Default::default()
    });
    messages.collect()
}

pub(super) fn decode_vitals(vitals: proto::Vitals) -> Vitals {
    Vitals {
        time: time(vitals.time.unwrap_or_default()),
        memory_bytes: vitals.memory_bytes,
        peak_memory_bytes: vitals.peak_memory_bytes,
        is_left_behind: vitals.left_behind,
        exit: vitals.exit.map(decode_exit).map(Box::new),
    }
}

pub fn encode_summary(summary: &ProcessSummary) -> proto::ProcessSummary {
    let point = |&(time, bytes)| proto::MemoryPoint { time: Some(timestamp(time)), bytes };
    proto::ProcessSummary {
        process: Some(encode_process(&summary.process)),
        pages: summary.pages.iter().cloned().collect(),
        samples: summary.count.samples,
        cpu_nanoseconds: summary.count.cpu_ns,
        waits: Some(encode_waits(summary.waits)),
        memory: summary.memory.iter().map(point).collect(),
        peak_memory_bytes: summary.peak_memory_bytes,
        left_behind: summary.is_left_behind,
        last_seen: Some(timestamp(summary.last_seen)),
        exit: summary.exit.as_ref().map(encode_exit),
    }
}

pub fn decode_summary(summary: proto::ProcessSummary) -> ProcessSummary {
    let point = |point: proto::MemoryPoint| (time(point.time.unwrap_or_default()), point.bytes);
    ProcessSummary {
        process: decode_process(summary.process.unwrap_or_default()).into(),
        pages: summary.pages.into_iter().collect(),
        count: Count { samples: summary.samples, cpu_ns: summary.cpu_nanoseconds },
        waits: decode_waits(summary.waits.unwrap_or_default()),
        memory: summary.memory.into_iter().map(point).collect(),
        peak_memory_bytes: summary.peak_memory_bytes,
        is_left_behind: summary.left_behind,
        last_seen: time(summary.last_seen.unwrap_or_default()),
        exit: summary.exit.map(decode_exit),
    }
}
