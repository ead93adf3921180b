//! The labels that a user has put on one process, each since some time.

use crate::clock::MonotonicNs;
use std::{collections::BTreeMap, ops::Range, time::Duration};

/// What one process may be given, and what it may have with its ancestors'.
pub const MAX_LABELS: usize = 32;
pub const MAX_LABEL_BYTES: usize = 4096;
/// A value that was replaced is kept until the samples that it holds for are surely sealed.
const MEMORY: Duration = Duration::from_secs(60);
/// For a process whose labels change very often. Samples are seldom sealed later than this.
const SHORT_MEMORY: Duration = Duration::from_secs(10);
const MAX_ASSIGNMENTS: usize = 1024;

/// An empty value hides that of an ancestor.
pub type Labels = BTreeMap<String, String>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LabelError {
    #[error("no process has that pid")]
    NoSuchProcess,
    #[error("a process may be given {MAX_LABELS} labels, of {MAX_LABEL_BYTES} bytes together")]
    TooLarge,
    #[error("a process's labels may change {MAX_ASSIGNMENTS} times in 10 s")]
    TooOften,
}

pub fn fit(labels: &Labels) -> bool {
    let bytes: usize = labels.iter().map(|(key, value)| key.len() + value.len()).sum();
    labels.len() <= MAX_LABELS && bytes <= MAX_LABEL_BYTES
}

/// Adds those whose keys are new, as far as they fit.
pub(super) fn fill_in(labels: &mut Labels, more: Labels) {
    for (key, value) in more {
        if !labels.contains_key(&key) {
            labels.insert(key.clone(), value);
            if !fit(labels) {
                labels.remove(&key);
            }
        }
    }
}

#[derive(Clone)]
struct Assignment {
    since: MonotonicNs,
    key: String,
    value: String,
}

/// A value for the earlier samples that have none.
#[derive(Clone)]
pub struct Backfill {
    pub span: Range<MonotonicNs>,
    pub key: String,
    pub value: String,
}

#[derive(Default)]
pub(super) struct OwnLabels {
    /// `None` until the command line has been read.
    pub from_switches: Option<Labels>,
    /// The later wins.
    assignments: Vec<Assignment>,
    pub backfills: Vec<Backfill>,
    /// For each key, when another value last ended. No backfill reaches past that.
    pub handed_over: BTreeMap<String, MonotonicNs>,
}

impl OwnLabels {
    pub fn assigned_at(&self, time: MonotonicNs) -> Labels {
        let begun = self.assignments.iter().filter(|assignment| assignment.since <= time);
        begun.map(|assignment| (assignment.key.clone(), assignment.value.clone())).collect()
    }

    pub fn at(&self, time: MonotonicNs) -> Labels {
        let mut labels = self.from_switches.clone().unwrap_or_default();
        labels.extend(self.assigned_at(time));
        labels
    }

    pub fn changes(&self) -> impl Iterator<Item = MonotonicNs> {
        let starts = self.backfills.iter().map(|backfill| backfill.span.start);
        self.assignments.iter().map(|assignment| assignment.since).chain(starts)
    }

    pub fn assign(&mut self, labels: &Labels, since: MonotonicNs) -> Result<(), LabelError> {
        let mut all = self.assigned_at(MonotonicNs::MAX);
        all.extend(labels.clone());
        if !fit(&all) {
            return Err(LabelError::TooLarge);
        }
        let is_crowded = self.assignments.len() >= MAX_ASSIGNMENTS;
        let long_ago = since.minus(if is_crowded { SHORT_MEMORY } else { MEMORY });
        let settled = self.assigned_at(long_ago).into_iter();
        let settled = settled.map(|(key, value)| Assignment { since: MonotonicNs(0), key, value });
        let recent = self.assignments.iter().filter(|earlier| earlier.since > long_ago).cloned();
        let mut kept: Vec<_> = settled.chain(recent).collect();
        if kept.len() >= MAX_ASSIGNMENTS {
            return Err(LabelError::TooOften);
        }
        let new = labels.clone().into_iter().map(|(key, value)| Assignment { since, key, value });
        kept.extend(new);
        self.assignments = kept;
        self.backfills.retain(|backfill| backfill.span.end > long_ago);
        Ok(())
    }
}
