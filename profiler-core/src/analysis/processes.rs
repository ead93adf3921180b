//! What ran in a range: each process with its CPU time, its waits, its memory and its end.

use super::{Count, Selection, rollup::Rollup};
use crate::profile::{
    Chunk, Exit, ExitReason, Nameless, Process, SampleKind, Thread, UnixNs, Vitals, Waits,
};
use foldhash::HashMap;
use std::{collections::BTreeSet, sync::Arc, time::Duration};

const MAX_PAGES: usize = 64;
/// Past so many, every other one goes.
const MAX_MEMORY_POINTS: usize = 64;
/// With its labels and its points.
const SUMMARY_BYTES: usize = 2 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProcessSummary {
    /// With the type and the labels that it had last, of those that are selected.
    pub process: Arc<Process>,
    /// Origins.
    pub pages: BTreeSet<String>,
    pub count: Count,
    /// Of its main thread.
    pub waits: Waits,
    /// Resident bytes over time. The last one may be from before the range.
    pub memory: Vec<(UnixNs, u64)>,
    /// Zero if the source has no vitals.
    pub peak_memory_bytes: u64,
    pub is_left_behind: bool,
    /// If it has an exit, this is when it ended.
    pub last_seen: UnixNs,
    pub exit: Option<Exit>,
}

impl ProcessSummary {
    /// It is a browser that still runs, though its launcher has ended.
    pub fn is_leftover(&self) -> bool {
        self.is_left_behind && self.exit.is_none()
    }

    pub fn has_died(&self) -> bool {
        self.exit.as_ref().is_some_and(Exit::is_death)
    }
}

#[derive(Default)]
struct Entry {
    summary: ProcessSummary,
    is_selected: bool,
    /// When its process was as the summary has it.
    described: UnixNs,
    /// The least time between two points of memory.
    memory_step: Duration,
}

impl Entry {
    fn note_thread(&mut self, thread: &Thread, time: UnixNs, is_selected: bool) {
        let summary = &mut self.summary;
        if summary.exit.is_none() {
            summary.last_seen = summary.last_seen.max(time);
        }
        if (is_selected, time) >= (self.is_selected, self.described) {
            (summary.process, self.described) = (Arc::clone(&thread.process), time);
        }
        self.is_selected |= is_selected;
        let is_origin = !thread.page.is_empty() && !Nameless::is_name_of_one(&thread.page);
        if is_selected
            && is_origin
            && summary.pages.len() < MAX_PAGES
            && !summary.pages.contains(&thread.page)
        {
            summary.pages.insert(thread.page.clone());
        }
    }

    fn add_memory(&mut self, time: UnixNs, bytes: u64, since: UnixNs) {
        let points = &mut self.summary.memory;
        match points[..] {
            [.., (last, _)] if time <= last => return,
            [(only, _)] if only < since && time <= since => points.clear(),
            [.., (before, _), (last, _)] if last.since(before) < self.memory_step => {
                _ = points.pop()
            }
            _ => {}
        }
        if points.len() >= MAX_MEMORY_POINTS {
            *points = points.iter().copied().step_by(2).collect();
            self.memory_step = time.since(points[0].0) / points.len() as u32;
        }
        points.push((time, bytes));
    }
}

/// It takes all that its source has from [`Self::look_back`] on, whatever the selection's pages and
/// labels. So it lists a process that was idle all through the range, and one's end under another label.
pub struct ProcessList {
    selection: Selection,
    /// By host and pid, the oldest first.
    entries: HashMap<(String, u32), Vec<Entry>>,
    count: usize,
}

impl ProcessList {
    pub fn new(selection: &Selection) -> Self {
        let selection = Selection { tid: None, ..selection.clone() };
        Self { selection, entries: HashMap::default(), count: 0 }
    }

    /// From when on it needs vitals.
    pub fn look_back(&self) -> Option<UnixNs> {
        Some(self.selection.since?.minus(Vitals::LONGEST_INTERVAL))
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.count * SUMMARY_BYTES
    }

    fn entry(&mut self, process: &Process) -> Option<&mut Entry> {
        let pids = &self.selection.pids;
        (pids.is_empty() || pids.contains(&process.pid)).then_some(())?;
        let lives = self.entries.entry((process.host().to_owned(), process.pid)).or_default();
        let is_same = |Entry { summary, .. }: &Entry| {
            let has_ended =
                summary.exit.as_ref().is_some_and(|exit| exit.reason != ExitReason::Unknown);
            summary.process.identity() == process.identity()
                || !has_ended && summary.process.may_be(process)
        };
        let index = lives.iter().rposition(is_same).unwrap_or_else(|| {
            self.count += 1;
            lives.push(Entry { described: UnixNs(i64::MIN), ..Entry::default() });
            lives.len() - 1
        });
        lives.get_mut(index)
    }

    /// Takes a thread's samples of the range, the last of which is from `time`.
    pub fn add_samples(&mut self, thread: &Thread, time: UnixNs, count: Count, waits: Waits) {
        let is_selected = self.selection.includes_thread(thread);
        let Some(entry) = self.entry(&thread.process) else { return };
        entry.note_thread(thread, time, is_selected);
        if is_selected {
            entry.summary.count += count;
            entry.summary.waits += waits;
        }
    }

    pub fn add_vitals(&mut self, thread: &Thread, vitals: &Vitals) {
        let (is_selected, since) =
            (self.selection.includes_thread(thread), self.selection.times().start);
        let Some(entry) = self.entry(&thread.process) else { return };
        // What it was before the range counts only until the range says otherwise.
        if entry.described < since && entry.described < vitals.time && vitals.time <= since {
            entry.is_selected = false;
            entry.summary.pages.clear();
        }
        entry.note_thread(thread, vitals.time, is_selected);
        if vitals.memory_bytes > 0 {
            entry.add_memory(vitals.time, vitals.memory_bytes, since);
        }
        let summary = &mut entry.summary;
        summary.peak_memory_bytes = summary.peak_memory_bytes.max(vitals.peak_memory_bytes);
        summary.is_left_behind |= vitals.is_left_behind;
        if let Some(exit) = &vitals.exit {
            (summary.exit, summary.last_seen) = (Some(Exit::clone(exit)), vitals.time);
        }
    }

    /// Samples count only `with_samples`, since a second or a minute at the range's start may come twice.
    pub fn add(&mut self, chunk: &Chunk, with_samples: bool) {
        let (times, first) = (self.selection.times(), self.look_back().unwrap_or(UnixNs(i64::MIN)));
        let mut sums = vec![(None, Count::default(), Waits::default()); chunk.threads().len()];
        for sample in
            chunk.samples_and_waits().filter(|sample| with_samples && times.contains(&sample.time))
        {
            let (last, count, waits) = &mut sums[sample.thread_id.0 as usize];
            *last = Some(sample.time).max(*last);
            match sample.kind {
                SampleKind::Running => count.add(&sample),
                _ => *waits += Waits::of(&sample),
            }
        }
        for (thread, vitals) in
            chunk.vitals().filter(|(_, it)| (first..times.end).contains(&it.time))
        {
            self.add_vitals(thread, vitals);
        }
        for (thread, (last, count, waits)) in chunk.threads().iter().zip(sums) {
            last.into_iter().for_each(|last| self.add_samples(thread, last, count, waits));
        }
    }

    pub fn add_rollup(&mut self, rollup: &Rollup, with_samples: bool) {
        let mut vitals = Vec::from_iter(
            rollup.groups.iter().flat_map(|it| it.vitals.iter().map(|one| (&it.thread, one))),
        );
        vitals.sort_by_key(|(_, vitals)| vitals.time);
        vitals.into_iter().for_each(|(thread, vitals)| self.add_vitals(thread, vitals));
        for group in rollup.groups.iter().filter(|_| with_samples) {
            let (count, waits) = (group.count(group.counts.samples), group.counts.waits());
            if count.samples > 0 || waits.all_ns() > 0 {
                self.add_samples(&group.thread, rollup.span.start, count, waits);
            }
        }
    }

    /// In order of their starts. `end` is that of the source. One that has been silent for too long by
    /// then, or of which `is_gone` says so, has ended unseen.
    pub fn finish(
        self,
        end: UnixNs,
        is_gone: impl Fn(&ProcessSummary) -> bool,
    ) -> Vec<ProcessSummary> {
        let times = self.selection.times();
        let selected = self.entries.into_values().flatten().filter(|entry| entry.is_selected);
        let summaries = selected.filter_map(|Entry { mut summary, .. }| {
            let is_silent = end.min(times.end).since(summary.last_seen) > Vitals::LONGEST_INTERVAL;
            if summary.exit.is_none() && (is_silent || is_gone(&summary)) {
                summary.exit = Some(Exit::default());
            }
            let is_left_out = summary.exit.as_ref().is_some_and(|exit| {
                exit.reason == ExitReason::Replaced
                    || summary.last_seen < times.start && summary.count.samples == 0
            });
            (!is_left_out).then_some(summary)
        });
        let mut summaries = Vec::from_iter(summaries);
        sort(&mut summaries);
        summaries
    }
}

pub fn sort(summaries: &mut [ProcessSummary]) {
    summaries.sort_by_key(|summary| (summary.process.started_ns, summary.process.pid));
}
