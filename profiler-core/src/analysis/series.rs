//! Samples by handler and by category, over steps of time.

use super::{Count, Selection, rollup::Rollup};
use crate::profile::{Chunk, Process, UnixNs, handlers::Bucket};
use std::{cmp::Reverse, collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

/// Far beyond V8's own. A renderer can forge handlers in its files.
const MAX_HANDLERS: usize = 2048;
const MAX_NAME_BYTES: usize = 256;

/// Samples by bucket name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HandlerCounts(BTreeMap<String, Count>);

impl HandlerCounts {
    pub fn add(&mut self, name: &str, count: Count) {
        let (is_full, other) = (self.0.len() >= MAX_HANDLERS, Bucket::Other.name());
        match self.0.get_mut(name) {
            Some(known) => *known += count,
            None if name != other && (is_full || name.len() > MAX_NAME_BYTES) => {
                self.add(other, count)
            }
            None => _ = self.0.insert(name.to_owned(), count),
        }
    }

    /// The largest first.
    pub fn rows(&self) -> Vec<(&str, Count)> {
        let mut rows: Vec<_> = self.0.iter().map(|(name, count)| (name.as_str(), *count)).collect();
        rows.sort_by_key(|(_, count)| Reverse(*count));
        rows
    }
}

/// The counts of one process over one step of time.
#[derive(Debug)]
pub struct Interval {
    pub span: Range<UnixNs>,
    pub process: Arc<Process>,
    pub counts: HandlerCounts,
    /// Empty unless they were asked for.
    pub categories: HandlerCounts,
}

impl Interval {
    pub fn new(span: Range<UnixNs>, process: Arc<Process>) -> Self {
        Self {
            span,
            process,
            counts: HandlerCounts::default(),
            categories: HandlerCounts::default(),
        }
    }
}

/// Handler counts per process and step. Steps begin at multiples of their length.
pub struct HandlerSeries {
    step: Duration,
    /// Stands for every process, if they are counted together.
    merged: Option<Arc<Process>>,
    pub counts_categories: bool,
    intervals: BTreeMap<(UnixNs, (u32, i64)), Interval>,
}

impl HandlerSeries {
    pub fn new(step: Duration) -> Self {
        Self { step, merged: None, counts_categories: false, intervals: BTreeMap::new() }
    }

    pub fn of_all_processes(step: Duration) -> Self {
        Self { merged: Some(Arc::default()), ..Self::new(step) }
    }

    pub fn add(&mut self, chunk: &Chunk, selection: &Selection) {
        for sample in selection.samples(chunk) {
            let count = Count::of(&sample);
            let name = chunk.handler(&sample);
            let category = self.counts_categories.then(|| chunk.category(&sample));
            let interval = self.interval(sample.time, &sample.thread.process);
            interval.counts.add(name, count);
            category.iter().for_each(|category| interval.categories.add(category.word(), count));
        }
    }

    /// If the rollup is longer than a step, so is its interval.
    pub fn add_rollup(&mut self, rollup: &Rollup, selection: &Selection) {
        let counts_categories = self.counts_categories;
        for group in rollup.selected(selection) {
            let interval = self.interval(rollup.span.start, &group.thread.process);
            interval.span.end = interval.span.end.max(rollup.span.end);
            for (name, samples) in &group.counts.handlers {
                interval.counts.add(name, group.count(*samples));
            }
            for (name, samples) in group.counts.categories.iter().filter(|_| counts_categories) {
                interval.categories.add(name, group.count(*samples));
            }
        }
    }

    fn interval(&mut self, time: UnixNs, process: &Arc<Process>) -> &mut Interval {
        let (start, process) = (time.floor(self.step), self.merged.as_ref().unwrap_or(process));
        let new = || Interval::new(start..start.plus(self.step), Arc::clone(process));
        self.intervals.entry((start, process.identity())).or_insert_with(new)
    }

    pub fn open_intervals(&self) -> usize {
        self.intervals.len()
    }

    /// Takes out the steps that end by `time`, in order of time and then pid.
    pub fn take_until(&mut self, time: UnixNs) -> Vec<Interval> {
        let take_first = || {
            let first = self.intervals.first_entry()?;
            (first.get().span.end <= time).then(|| first.remove())
        };
        std::iter::from_fn(take_first).collect()
    }
}
