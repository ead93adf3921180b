//! The labels that a user has put on one process, each since some time.

use crate::clock::MonotonicNs;
use std::{collections::BTreeMap, time::Duration};

/// What one process may be given, and what it may have with its ancestors'.
pub const MAX_LABELS: usize = 32;
pub const MAX_LABEL_BYTES: usize = 4096;
/// A value that was replaced is kept until the samples that it holds for are surely sealed.
const MEMORY: Duration = Duration::from_secs(60);
const MAX_ASSIGNMENTS: usize = 1024;

/// An empty value hides that of an ancestor.
pub type Labels = BTreeMap<String, String>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LabelError {
    #[error("no process has that pid")]
    NoSuchProcess,
    #[error("a process may be given {MAX_LABELS} labels, of {MAX_LABEL_BYTES} bytes together")]
    TooLarge,
    #[error("a process's labels may change {MAX_ASSIGNMENTS} times a minute")]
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

#[derive(Default)]
pub(super) struct OwnLabels {
    /// `None` until the command line has been read.
    pub from_switches: Option<Labels>,
    /// The later wins.
    assignments: Vec<Assignment>,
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
        self.assignments.iter().map(|assignment| assignment.since)
    }

    pub fn assign(&mut self, labels: &Labels, since: MonotonicNs) -> Result<(), LabelError> {
        let mut all = self.assigned_at(MonotonicNs::MAX);
        all.extend(labels.clone());
        if !fit(&all) {
            return Err(LabelError::TooLarge);
        }
        let long_ago = MonotonicNs::now().minus(MEMORY);
        let settled = self.assigned_at(long_ago).into_iter();
        let settled = settled.map(|(key, value)| Assignment { since: MonotonicNs(0), key, value });
        // One that holds from the start outdates the recent ones that came before it.
        let recent = self.assignments.iter().filter(|earlier| earlier.since > long_ago).cloned();
        let kept = settled.chain(recent);
        let mut kept: Vec<_> =
            kept.filter(|old| old.since < since || !labels.contains_key(&old.key)).collect();
        if kept.len() >= MAX_ASSIGNMENTS {
            return Err(LabelError::TooOften);
        }
        let new = labels.clone().into_iter().map(|(key, value)| Assignment { since, key, value });
        kept.extend(new);
        self.assignments = kept;
        Ok(())
    }
}
