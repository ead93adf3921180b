//! Samples by handler, by category and by page or label, over steps of time.

use super::{Count, Selection, rollup::Rollup, top::Grouping};
use crate::profile::{Chunk, Process, Thread, UnixNs, handlers::Bucket};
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

/// Some pages, or some values of one label, that a series counts apart.
#[derive(Clone, Debug, Default)]
pub struct Shares {
    /// `None` stands for pages.
    pub label: Option<String>,
    pub names: Vec<String>,
}

impl Shares {
    pub const MAX_NAMES: usize = 32;

    /// `None` unless the grouping is by page or by a label.
    pub fn of(grouping: &Grouping, names: Vec<String>) -> Option<Self> {
        match grouping {
            Grouping::Page => Some(Self { label: None, names }),
            Grouping::Label(key) => Some(Self { label: Some(key.clone()), names }),
            _ => None,
        }
    }

    fn index_of(&self, thread: &Thread) -> Option<usize> {
        self.names.iter().position(|name| match &self.label {
            Some(key) => name == thread.process.label_or_its_lack(key),
            None => name == thread.page_or_its_lack(),
        })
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
    /// For each name of the [`Shares`] that were asked for. Zeros at the end may be missing.
    pub shares: Vec<Count>,
    /// Of any process. Only a series that a daemon or ClickHouse has added up has them.
    pub lost: u64,
}

impl Interval {
    pub fn new(span: Range<UnixNs>, process: Arc<Process>) -> Self {
        Self {
            span,
            process,
            counts: HandlerCounts::default(),
            categories: HandlerCounts::default(),
            shares: Vec::new(),
            lost: 0,
        }
    }

    pub fn add_share(&mut self, index: usize, count: Count) {
        self.shares.resize(self.shares.len().max(index + 1), Count::default());
        self.shares[index] += count;
    }
}

/// Handler counts per process and step. Steps begin at multiples of their length.
pub struct HandlerSeries {
    step: Duration,
    /// Stands for every process, if they are counted together.
    merged: Option<Arc<Process>>,
    pub counts_categories: bool,
    pub shares: Shares,
    intervals: BTreeMap<(UnixNs, (u32, i64)), Interval>,
}

impl HandlerSeries {
    pub fn new(step: Duration) -> Self {
        Self {
            step,
            merged: None,
            counts_categories: false,
            shares: Shares::default(),
            intervals: BTreeMap::new(),
        }
    }

    pub fn of_all_processes(step: Duration) -> Self {
        Self { merged: Some(Arc::default()), ..Self::new(step) }
    }

    pub fn add(&mut self, chunk: &Chunk, selection: &Selection) {
        let shares = Vec::from_iter(chunk.threads().iter().map(|it| self.shares.index_of(it)));
        for sample in selection.samples(chunk) {
            let count = Count::of(&sample);
            let name = chunk.handler(&sample);
            let category = self.counts_categories.then(|| chunk.category(&sample));
            let interval = self.interval(sample.time, &sample.thread.process);
            interval.counts.add(name, count);
            shares[sample.thread_id.0 as usize]
                .iter()
                .for_each(|it| interval.add_share(*it, count));
            category.iter().for_each(|category| interval.categories.add(category.word(), count));
        }
    }

    /// If the rollup is longer than a step, so is its interval.
    pub fn add_rollup(&mut self, rollup: &Rollup, selection: &Selection) {
        let counts_categories = self.counts_categories;
        for group in rollup.selected(selection) {
            let share = self.shares.index_of(&group.thread);
            let interval = self.interval(rollup.span.start, &group.thread.process);
            share.iter().for_each(|it| interval.add_share(*it, group.count(group.counts.samples)));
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
