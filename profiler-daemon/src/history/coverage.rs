//! What history lacks of the range that a query asks for.

use super::{History, slice};
use renderprof_core::{analysis::Selection, profile::UnixNs};
use std::ops::Range;

/// How far an answer can be trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// All that is held in the detail that was needed, whatever range was asked for.
    pub held: Option<Range<UnixNs>>,
    /// The range begins before that.
    pub starts_early: bool,
    /// The parts of the range that were not recorded, or can't be read. They are in order.
    pub gaps: Vec<Range<UnixNs>>,
    /// Stacks have expired, so the range or the steps were rounded outward to minutes.
    pub widened: bool,
    /// A file could not be read.
    pub incomplete: bool,
}

impl Coverage {
    /// Adds as much of the gap as lies in the selection's range.
    pub fn add_gap(&mut self, gap: Range<UnixNs>, selection: &Selection) {
        let times = selection.times();
        let mut gap = gap.start.max(times.start)..gap.end.min(times.end);
        if !gap.is_empty() {
            let first = self.gaps.partition_point(|known| known.end < gap.start);
            let after = self.gaps.partition_point(|known| known.start <= gap.end);
            for touching in &self.gaps[first..after] {
                gap = gap.start.min(touching.start)..gap.end.max(touching.end);
            }
            self.gaps.splice(first..after, [gap]);
        }
    }

    /// Says that nothing of the kind is held before `start`. A range with no start of its own begins
    /// with `oldest`, the oldest time that history holds in any form.
    pub fn begin_at(&mut self, start: UnixNs, oldest: UnixNs, selection: &Selection) {
        let ends_early = selection.until.is_some_and(|until| until <= oldest);
        let since = selection.since.unwrap_or(if ends_early { UnixNs(0) } else { oldest });
        self.starts_early |= since < start;
        self.add_gap(since..start, selection);
        self.held.iter_mut().for_each(|held| held.start = start);
    }
}

impl History {
    pub fn coverage(&self, selection: &Selection, needs_stacks: bool) -> Coverage {
        let slices = &self.state().slices;
        let [held, all] =
            [needs_stacks, false].map(|needs_stacks| slice::span(slices, needs_stacks));
        let mut coverage = Coverage { held: held.clone(), ..Coverage::default() };
        if let Some(all) = all {
            let held = held.unwrap_or(all.end..all.end);
            coverage.begin_at(held.start, all.start, selection);
            let gaps = slice::gaps(slices, needs_stacks).into_iter().chain([held.end..all.end]);
            gaps.for_each(|gap| coverage.add_gap(gap, selection));
        }
        coverage
    }
}
