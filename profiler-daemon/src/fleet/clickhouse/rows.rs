//! Frames, samples and rollups as rows, in the order of [`super::schema`].

use super::row_binary::put;
use crate::history::Cursor;
use renderprof_core::{
    analysis::{
        FrameMemo,
        rollup::{Group, MINUTE},
    },
    profile::{Chunk, Exit, Frame, FrameKind, SampleKind, Task, Thread, UnixNs, Vitals},
};
use rustc_hash::FxHashSet;
use serde::Serialize;
use siphasher::sip::SipHasher13;
use std::{collections::BTreeMap, sync::Arc};

const MAX_KNOWN_FRAMES: usize = 1 << 17;

fn json(value: &impl Serialize) -> String {
    // Neither a frame nor a thread has anything that JSON can't hold.
    serde_json::to_string(value).unwrap_or_default()
}

/// With a key of zeros, so that it is the same on every host.
fn hash(text: &str) -> u64 {
    SipHasher13::new().hash(text.as_bytes())
}

fn seconds(time: UnixNs) -> u32 {
    (time.0 / 1_000_000_000).clamp(0, u32::MAX.into()) as u32
}

/// The daemon's samples of CPU time stand for a second at the most.
fn weight(cpu_ns: u64) -> u32 {
    cpu_ns.try_into().unwrap_or(u32::MAX)
}

fn put_named(row: &mut Vec<u8>, samples: &BTreeMap<String, u32>) {
    let (names, samples): (Vec<_>, Vec<_>) =
        samples.iter().map(|(name, it)| (&**name, *it)).unzip();
    put(row, &[&names, &samples]);
}

/// Gives frames their ids, and makes a row of each that it has not met.
#[derive(Default)]
pub struct Frames {
    /// A frame's, and its function's.
    ids: FrameMemo<[u64; 2]>,
    known: FxHashSet<u64>,
    pub rows: Vec<u8>,
    /// It dates the new rows.
    pub now: UnixNs,
}

impl Frames {
    /// Frames that are met again get a row again.
    pub fn forget(&mut self) {
        (self.ids, self.known) = Default::default();
    }

    fn ids(&mut self, frame: &Arc<Frame>) -> [u64; 2] {
        if self.known.len() >= MAX_KNOWN_FRAMES {
            self.forget();
        }
        self.ids.get_or(frame, || {
            let frames = [frame.on_any_host(), frame.on_any_host().function()];
            let texts = frames.each_ref().map(json);
            let ids = texts.each_ref().map(|text| hash(text));
            let today = (seconds(self.now) / 86_400) as u16;
            for ((frame, json), id) in frames.iter().zip(&texts).zip(ids) {
                if self.known.insert(id) {
                    let (name, url) = (frame.display_name(), frame.url.as_str());
                    put(
                        &mut self.rows,
                        &[
                            &id,
                            &ids[1],
                            &today,
                            &name,
                            &url,
                            &frame.line,
                            &frame.column,
                            &json.as_str(),
                        ],
                    );
                }
            }
            ids
        })
    }

    /// For a row among functions that is not code, such as `[gc]`.
    fn bucket(&mut self, name: &str) -> u64 {
        self.ids(&Arc::new(Frame::named(FrameKind::Unknown, name)))[0]
    }
}

/// The columns that samples and rollups both begin with.
pub fn origin(host: &str, slice: u64, time: UnixNs, thread: &Thread) -> Vec<u8> {
    let (Thread { process, tid, name, page }, mut row) = (thread, Vec::new());
    let (keys, values): (Vec<_>, Vec<_>) =
        process.labels.iter().map(|(key, value)| (&**key, &**value)).unzip();
    put(
        &mut row,
        &[&seconds(time.floor(MINUTE)), &host, &slice, &process.pid, tid, &process.started_ns],
    );
    put(&mut row, &[&&*process.name, &&*process.process_type, &&**name, &&**page, &keys, &values]);
    row
}

/// `origins` has one for each of the chunk's threads.
pub fn samples(chunk: &Chunk, origins: &[Vec<u8>], frames: &mut Frames, rows: &mut Vec<u8>) {
    let ids = Vec::from_iter(chunk.frames().iter().map(|frame| frames.ids(frame)));
    let (mut buckets, mut stack) = (BTreeMap::new(), Vec::new());
    let (no_task, mut taken) = (Task::default(), FxHashSet::default());
    for sample in chunk.samples_and_waits() {
        // A thread's rows of one time would replace each other, and a wait ends at a tick. Times are
        // whole microseconds, so the nanoseconds are free.
        let mut time_ns = sample.time.0;
        while !taken.insert((sample.thread.tid, time_ns)) {
            time_ns = time_ns.wrapping_add(1);
        }
        let function = match chunk.owner(&sample).function() {
            Ok((depth, _)) => ids[sample.stack[depth].index()][1],
            Err(name) => *buckets.entry(name).or_insert_with(|| frames.bucket(name)),
        };
        let (category, handler) = (chunk.category(&sample).word(), chunk.handler(&sample));
        stack.clear();
        stack.extend(sample.stack.iter().map(|id| ids[id.index()][0]));
        rows.extend(&origins[sample.thread_id.0 as usize]);
        let cpu_ns = if sample.kind == SampleKind::Running { sample.duration_ns } else { 0 };
        put(rows, &[&time_ns, &weight(cpu_ns), &category, &handler, &function, &stack]);
        let Task { kind, posted_from, interface } = sample.task.as_deref().unwrap_or(&no_task);
        put(rows, &[&sample.kind.word(), &sample.duration_ns]);
        put(rows, &[&sample.task_id, &&**kind, &&**posted_from, &&**interface]);
    }
}

pub fn vitals(chunk: &Chunk, origins: &[Vec<u8>], frames: &mut Frames, rows: &mut Vec<u8>) {
    for (thread, vitals) in chunk.indexed_vitals() {
        let Vitals { time, memory_bytes, peak_memory_bytes, is_left_behind, exit } = vitals;
        let reason = exit.as_ref().map_or("", |exit| exit.reason.word());
        let Exit { status, signal, sender, function, .. } =
            exit.as_deref().cloned().unwrap_or_default();
        let sender = sender.unwrap_or_default();
        let function = function.map_or(0, |function| frames.ids(&Arc::new(function))[1]);
        rows.extend(&origins[thread.0 as usize]);
        put(rows, &[&time.0, memory_bytes, peak_memory_bytes, &u8::from(*is_left_behind)]);
        put(rows, &[&reason, &status.map_or(-1, i64::from), &signal.unwrap_or(0)]);
        put(rows, &[&sender.pid, &&*sender.name, &u8::from(sender.is_chrome), &function]);
    }
}

/// What tells a rollup's row from all others of its host and slice, and from its own earlier forms.
pub struct Revision {
    pub first: Cursor,
    pub last_sequence: i64,
}

/// The columns after the origin. The group's thread must be as it was stored, as labels may change.
pub fn rollup(
    revision: &Revision,
    group: &Group,
    lost: u64,
    frames: &mut Frames,
    row: &mut Vec<u8>,
) {
    let Group { thread, counts, functions, .. } = group;
    let id = hash(&json(&(revision.first.sequence, thread, counts.duration_ns)));
    put(row, &[&id, &revision.last_sequence, &lost, &weight(counts.duration_ns), &counts.samples]);
    put(row, &[&counts.in_v8, &counts.unnamed, &counts.cut]);
    [&counts.handlers, &counts.categories, &counts.tiers].iter().for_each(|it| put_named(row, it));
    let mut own: (Vec<u64>, Vec<u8>, Vec<u32>) = Default::default();
    let mut total: (Vec<u64>, Vec<u32>) = Default::default();
    for (function, counts) in functions {
        let [id, _] = frames.ids(function);
        let with_no_tier = counts.own - counts.tiers.iter().sum::<u32>();
        let tiers = (0..).zip([with_no_tier].into_iter().chain(counts.tiers));
        own.extend(
            tiers.filter(|(_, samples)| *samples > 0).map(|(tier, samples)| (id, tier, samples)),
        );
        total.extend([(id, counts.total)]);
    }
    for (name, samples) in &counts.buckets {
        let id = frames.bucket(name);
        own.extend([(id, 0, *samples)]);
        total.extend([(id, *samples)]);
    }
    put(row, &[&own.0, &own.1, &own.2, &total.0, &total.1]);
    put_named(row, &counts.tasks);
    put(
        row,
        &[
            &counts.waiting_ns,
            &counts.blocked_ns,
            &counts.starved_ns,
            &counts.throttled_ns,
            &counts.off_cpu_ns,
        ],
    );
}
