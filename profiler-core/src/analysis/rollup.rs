//! A run of chunks added up by thread. It gives the same totals and rankings as its stacks, but
//! for those of frames and lines, and is far quicker to read.

use super::{Count, Selection, Totals, memo::FrameMemo, totals::Marks};
use crate::profile::{Chunk, Frame, FrameId, FrameTable, Thread, Tier, UnixNs, Vitals, Waits};
use indexmap::{IndexMap, map::Entry};
use prost::Message;
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

/// A rollup ends with the minute, or sooner if it is full.
pub const MINUTE: Duration = Duration::from_secs(60);
const BETWEEN_VITALS: Duration = Duration::from_secs(5);
const MAX_GROUPS: usize = 4096;
/// JSON may take six bytes for each, and a reader takes 32 MiB.
const MAX_TEXT_BYTES: usize = 2 << 20;
const MAX_FUNCTION_COUNTS: usize = 1 << 17;

#[derive(Debug, Default)]
pub struct Rollup {
    pub span: Range<UnixNs>,
    pub lost: u64,
    pub groups: Vec<Group>,
}

/// One thread's samples of CPU time that have one duration, which changes only with the rate. Its
/// waits have any duration, so they are summed, in a group of their own that has no samples. That
/// group has the vitals too.
#[derive(Debug)]
pub struct Group {
    pub thread: Thread,
    pub counts: Counts,
    /// Empty unless they were asked for.
    pub functions: Vec<(Arc<Frame>, FunctionCounts)>,
    /// Some seconds apart, and always the last ones before an exit.
    pub vitals: Vec<Vitals>,
}

/// The tags are part of the format of rollups. A count with no name is also in `GroupTotals`.
#[derive(Clone, Message)]
pub struct Counts {
    /// Of each sample.
    #[prost(uint64, tag = "1")]
    pub duration_ns: u64,
    #[prost(uint32, tag = "2")]
    pub samples: u32,
    /// These three are as in [`super::Totals`].
    #[prost(uint32, tag = "3")]
    pub in_v8: u32,
    #[prost(uint32, tag = "4")]
    pub unnamed: u32,
    #[prost(uint32, tag = "5")]
    pub cut: u32,
    #[prost(btree_map = "string, uint32", tag = "6")]
    pub handlers: BTreeMap<String, u32>,
    #[prost(btree_map = "string, uint32", tag = "7")]
    pub categories: BTreeMap<String, u32>,
    #[prost(btree_map = "string, uint32", tag = "8")]
    pub tiers: BTreeMap<String, u32>,
    /// The rows among functions that are not code, such as `[gc]`.
    #[prost(btree_map = "string, uint32", tag = "9")]
    pub buckets: BTreeMap<String, u32>,
    /// By their kind, for the samples that have one.
    #[prost(btree_map = "string, uint32", tag = "10")]
    pub tasks: BTreeMap<String, u32>,
    /// These five are as in [`Waits`].
    #[prost(uint64, tag = "11")]
    pub waiting_ns: u64,
    #[prost(uint64, tag = "12")]
    pub blocked_ns: u64,
    #[prost(uint64, tag = "13")]
    pub starved_ns: u64,
    #[prost(uint64, tag = "14")]
    pub throttled_ns: u64,
    #[prost(uint64, tag = "15")]
    pub off_cpu_ns: u64,
}

impl Counts {
    pub fn waits(&self) -> Waits {
        let Self { waiting_ns, blocked_ns, starved_ns, throttled_ns, off_cpu_ns, .. } = *self;
        Waits { waiting_ns, blocked_ns, starved_ns, throttled_ns, off_cpu_ns }
    }

    /// The CPU time of all the groups together, in one for each duration.
    pub fn sums<'a>(groups: impl Iterator<Item = &'a Self>) -> Vec<Self> {
        let mut sums = BTreeMap::<u64, Self>::new();
        for group in groups.filter(|group| group.samples > 0) {
            let sum = sums.entry(group.duration_ns).or_default();
            sum.duration_ns = group.duration_ns;
            sum.samples += group.samples;
            sum.in_v8 += group.in_v8;
            sum.unnamed += group.unnamed;
            sum.cut += group.cut;
            for (into, from) in [
                (&mut sum.handlers, &group.handlers),
                (&mut sum.categories, &group.categories),
                (&mut sum.tiers, &group.tiers),
                (&mut sum.buckets, &group.buckets),
                (&mut sum.tasks, &group.tasks),
            ] {
                from.iter().for_each(|(name, samples)| add(into, name, *samples));
            }
        }
        sums.into_values().collect()
    }

    fn add_waits(&mut self, mut waits: Waits) {
        waits += self.waits();
        Waits {
            waiting_ns: self.waiting_ns,
            blocked_ns: self.blocked_ns,
            starved_ns: self.starved_ns,
            throttled_ns: self.throttled_ns,
            off_cpu_ns: self.off_cpu_ns,
        } = waits;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FunctionCounts {
    pub own: u32,
    pub total: u32,
    /// Its own samples in each of [`Tier::ALL`].
    pub tiers: [u32; Tier::ALL.len()],
}

impl Rollup {
    /// The groups that have CPU time. It takes no notice of the selection's times.
    pub fn selected<'a>(&'a self, selection: &'a Selection) -> impl Iterator<Item = &'a Group> {
        self.groups
            .iter()
            .filter(|it| it.counts.samples > 0 && selection.includes_thread(&it.thread))
    }
}

impl Group {
    pub fn new(thread: Thread, counts: Counts) -> Self {
        Self { thread, counts, functions: Vec::new(), vitals: Vec::new() }
    }

    pub fn count(&self, samples: u32) -> Count {
        let samples = u64::from(samples);
        Count { samples, cpu_ns: samples.saturating_mul(self.counts.duration_ns) }
    }
}

#[derive(Default)]
pub struct RollupBuilder {
    span: Option<Range<UnixNs>>,
    lost: u64,
    /// By thread and duration.
    groups: IndexMap<(Thread, u64), (Counts, FxHashMap<FrameId, FunctionCounts>)>,
    /// By the index of their group.
    vitals: FxHashMap<usize, Vec<Vitals>>,
    /// Of the groups' labels and pages.
    text_bytes: usize,
    functions: FrameTable,
    functions_of_frames: FrameMemo<FrameId>,
    /// For each function, the last sample that counted toward its total.
    last_samples: Vec<u64>,
    sample_number: u64,
}

fn add(counts: &mut BTreeMap<String, u32>, name: &str, samples: u32) {
    match counts.get_mut(name) {
        Some(sum) => *sum += samples,
        None => _ = counts.insert(name.to_owned(), samples),
    }
}

impl RollupBuilder {
    pub fn span(&self) -> Option<&Range<UnixNs>> {
        self.span.as_ref()
    }

    /// Whether the chunk must begin another rollup.
    pub fn ends_before(&self, chunk: &Chunk) -> bool {
        let minute = chunk.span.start.floor(MINUTE);
        self.span().is_some_and(|span| span.start.floor(MINUTE) != minute) || self.is_full()
    }

    fn is_full(&self) -> bool {
        let function_counts = self.groups.values().map(|(_, functions)| functions.len());
        self.groups.len() >= MAX_GROUPS
            || self.text_bytes >= MAX_TEXT_BYTES
            || function_counts.sum::<usize>() >= MAX_FUNCTION_COUNTS
    }

    pub fn add(&mut self, chunk: &Chunk) {
        let span = self.span.get_or_insert(chunk.span.clone());
        *span = span.start.min(chunk.span.start)..span.end.max(chunk.span.end);
        self.lost = self.lost.saturating_add(chunk.lost);
        let function_of = |frame: &Arc<Frame>| {
            self.functions_of_frames.get_or(frame, || self.functions.intern(frame.function()))
        };
        let function_ids: Vec<_> = chunk.frames().iter().map(function_of).collect();
        self.last_samples.resize(self.functions.frames().len(), 0);

        let (mut group_indices, marks) = (FxHashMap::default(), Marks::of(chunk));
        for sample in chunk.samples() {
            let new = || self.group_of(sample.thread, sample.duration_ns);
            let index =
                *group_indices.entry((sample.thread_id, sample.duration_ns)).or_insert_with(new);
            let (counts, functions) = &mut self.groups[index];
            let totals = marks.totals(&sample);
            counts.samples += 1;
            counts.in_v8 += totals.in_v8 as u32;
            counts.unnamed += totals.unnamed as u32;
            counts.cut += totals.cut as u32;

            let owner = chunk.owner(&sample);
            add(&mut counts.handlers, chunk.handler(&sample), 1);
            add(&mut counts.categories, chunk.category(&sample).word(), 1);
            add(&mut counts.tiers, owner.tier_name(), 1);
            sample.task.iter().for_each(|task| add(&mut counts.tasks, &task.kind, 1));
            match owner.function() {
                Ok((depth, frame)) => {
                    let id = function_ids[sample.stack[depth].index()];
                    let function = functions.entry(id).or_default();
                    function.own += 1;
                    frame.tier.iter().for_each(|tier| function.tiers[*tier as usize] += 1);
                }
                Err(name) => add(&mut counts.buckets, name, 1),
            }
            self.sample_number += 1;
            for id in sample.stack.iter().map(|id| function_ids[id.index()]) {
                let last_sample = &mut self.last_samples[id.index()];
                if std::mem::replace(last_sample, self.sample_number) != self.sample_number {
                    functions.entry(id).or_default().total += 1;
                }
            }
        }
        for wait in chunk.waits() {
            let index = self.group_of(wait.thread, 0);
            self.groups[index].0.add_waits(Waits::of(&wait));
        }
        for (thread, vitals) in chunk.vitals() {
            let index = self.group_of(thread, 0);
            let function = vitals.exit.as_ref().and_then(|exit| exit.function.as_ref());
            self.text_bytes += function.map_or(0, |it| it.name.len() + it.url.len());
            let kept = self.vitals.entry(index).or_default();
            if let [.., before, last] = &kept[..]
                && last.time.since(before.time) < BETWEEN_VITALS
                && vitals.exit.is_none()
            {
                kept.pop();
            }
            kept.push(vitals.clone());
        }
    }

    fn group_of(&mut self, thread: &Thread, duration_ns: u64) -> usize {
        let entry = self.groups.entry((thread.clone(), duration_ns));
        let index = entry.index();
        if matches!(entry, Entry::Vacant(_)) {
            let labels = thread.process.labels.iter().map(|(key, value)| key.len() + value.len());
            self.text_bytes += thread.page.len() + labels.sum::<usize>();
        }
        entry.or_default().0.duration_ns = duration_ns;
        index
    }

    /// Of all that was added so far.
    pub fn rollup(&self) -> Rollup {
        let frame = |id: FrameId| Arc::clone(&self.functions.frames()[id.index()]);
        let groups =
            self.groups.iter().enumerate().map(|(index, ((thread, _), (counts, functions)))| {
                Group {
                    vitals: self.vitals.get(&index).cloned().unwrap_or_default(),
                    thread: thread.clone(),
                    counts: counts.clone(),
                    functions: functions.iter().map(|(id, counts)| (frame(*id), *counts)).collect(),
                }
            });
        let span = self.span.clone().unwrap_or_default();
        Rollup { span, lost: self.lost, groups: groups.collect() }
    }
}

impl Totals {
    pub fn add_rollup(&mut self, rollup: &Rollup, selection: &Selection) {
        self.lost = self.lost.saturating_add(rollup.lost);
        for group in rollup.selected(selection) {
            self.all += group.count(group.counts.samples);
            self.in_v8 += u64::from(group.counts.in_v8);
            self.unnamed += u64::from(group.counts.unnamed);
            self.cut += u64::from(group.counts.cut);
        }
    }
}
