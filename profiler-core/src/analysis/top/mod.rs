//! Ranks functions, or whatever else a [`Grouping`] names, by their samples.

mod grouping;
mod key;
mod meaning;
mod subject;

pub use grouping::Grouping;
pub use subject::{Subject, Tally};

use super::{Count, Selection, rollup::Rollup};
use crate::profile::{Chunk, Sample, Thread, Tier};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use key::Key;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

const SMALL_ROWS: &str = "[small rows]";
/// Without its text.
const ROW_BYTES: usize = 512;

/// For each key, the number of a subject. The second is zero if there is one key.
type Numbers = [usize; 2];

pub struct Top {
    grouping: Grouping,
    keys: Vec<Key>,
    /// Each tally has the number of the last sample that counted toward its total.
    rows: IndexMap<Subject, (Tally, u64), RandomState>,
    rows_of_numbers: FxHashMap<Numbers, usize>,
    sample_number: u64,
    /// How many of the first rows have been measured, and the bytes of their text.
    measured: (usize, usize),
}

impl Top {
    pub fn new(grouping: Grouping) -> Self {
        let keys = grouping.keys().iter().map(Key::new).collect();
        let (rows, rows_of_numbers, sample_number, measured) = Default::default();
        Self { grouping, keys, rows, rows_of_numbers, sample_number, measured }
    }

    pub fn add(&mut self, chunk: &Chunk, selection: &Selection) {
        let of_code = self.keys.iter().position(|key| key.grouping.is_of_code());
        // For each frame, the row that it last counted toward. With one key that never changes.
        let mut frame_rows: Vec<Option<(Numbers, usize)>> = vec![None; chunk.frames().len()];
        for sample in selection.samples(chunk) {
            self.sample_number += 1;
            let (mut context, own_row) = self.charge(chunk, &sample);
            self.add_to_total(own_row, &sample);
            let Some(key) = of_code else { continue };
            context[key] = 0;
            let merges_nameless = self.keys[key].grouping != Grouping::Frame;
            // Most of a stripped browser's callers have no name, and their row shows no total.
            let has_total =
                |id: &usize| !merges_nameless || !chunk.frames()[*id].is_unnamed_native();
            for id in sample.stack.iter().map(|id| id.index()).filter(has_total) {
                let known = frame_rows[id].filter(|(known, _)| *known == context);
                let (_, row) = known.unwrap_or_else(|| {
                    let mut numbers = context;
                    numbers[key] = self.keys[key].of_frame(&chunk.frames()[id]);
                    *frame_rows[id].insert((context, self.row_of(numbers, sample.thread)))
                });
                self.add_to_total(row, &sample);
            }
        }
    }

    fn add_to_total(&mut self, row: usize, sample: &Sample<'_>) {
        let (tally, last_sample) = &mut self.rows[row];
        if std::mem::replace(last_sample, self.sample_number) != self.sample_number {
            tally.total.add(sample);
        }
    }

    /// Counts the sample for its own row alone, and returns that row's index.
    pub fn add_own(&mut self, chunk: &Chunk, sample: &Sample<'_>) -> usize {
        self.charge(chunk, sample).1
    }

    fn charge(&mut self, chunk: &Chunk, sample: &Sample<'_>) -> (Numbers, usize) {
        let (mut numbers, mut tier) = (Numbers::default(), None);
        for (key, number) in self.keys.iter_mut().zip(&mut numbers) {
            let found = key.of_sample(chunk, sample);
            (*number, tier) = (found.0, tier.or(found.1));
        }
        let row = self.row_of(numbers, sample.thread);
        let (tally, _) = &mut self.rows[row];
        tally.own.add(sample);
        tier.into_iter().for_each(|tier| tally.add_to_tier(tier, sample.count));
        (numbers, row)
    }

    /// It adds nothing to a grouping that needs stacks.
    pub fn add_rollup(&mut self, rollup: &Rollup, selection: &Selection) {
        let divided = self.keys.iter().position(|key| !key.grouping.is_of_threads()).unwrap_or(0);
        let mut parts = Vec::new();
        for group in rollup.selected(selection) {
            let mut numbers = Numbers::default();
            if let Some(other) = self.keys.get_mut(1 - divided) {
                let Some(number) = other.of_thread(&group.thread) else { return };
                numbers[1 - divided] = number;
            }
            self.keys[divided].divide(group, &mut parts);
            for (number, counts) in parts.drain(..) {
                numbers[divided] = number;
                let row = self.row_of(numbers, &group.thread);
                let (tally, _) = &mut self.rows[row];
                tally.own += group.count(counts.own);
                tally.total += group.count(counts.total);
                let tiers = Tier::ALL.into_iter().zip(counts.tiers).filter(|(_, it)| *it > 0);
                tiers.for_each(|(tier, samples)| tally.add_to_tier(tier, samples.into()));
            }
        }
    }

    fn row_of(&mut self, numbers: Numbers, thread: &Thread) -> usize {
        let row = *self.rows_of_numbers.entry(numbers).or_insert_with(|| {
            let subject = |key: usize| self.keys[key].subjects[numbers[key]].clone();
            let entry = self.rows.entry(match self.keys.len() {
                1 => subject(0),
                _ => Subject::Pair([0, 1].map(subject).into()),
            });
            let index = entry.index();
            entry.or_default();
            index
        });
        if let Some((subject, (tally, _))) = self.rows.get_index_mut(row)
            && subject.is_of_one_process()
            && tally.thread.as_deref() != Some(thread)
        {
            tally.thread = Some(Box::new(thread.clone()));
        }
        row
    }

    /// Takes a row that was added up elsewhere, and returns its index here.
    pub fn add_row(&mut self, subject: Subject, other: Tally) -> usize {
        let entry = self.rows.entry(subject);
        let row = entry.index();
        let (tally, _) = entry.or_default();
        tally.own += other.own;
        tally.total += other.total;
        other.tiers.into_iter().for_each(|(tier, samples)| tally.add_to_tier(tier, samples));
        tally.thread = other.thread.or(tally.thread.take());
        row
    }

    /// The most own time first.
    pub fn first_rows(&self, limit: usize) -> Vec<(Subject, Tally)> {
        let rows = self.rows().into_iter().take(limit);
        rows.map(|(subject, tally)| (subject.clone(), tally.clone())).collect()
    }

    /// By their indices.
    pub fn all_rows(&self) -> impl Iterator<Item = (&Subject, &Tally)> {
        self.rows.iter().map(|(subject, (tally, _))| (subject, tally))
    }

    /// Past `most` rows, or as many KiB of their text, folds the smaller half into one, and says so. A subject that comes
    /// back starts from zero.
    pub fn keep_at_most(&mut self, most: usize) -> bool {
        let new_bytes: usize =
            self.rows.keys().skip(self.measured.0).map(Subject::text_bytes).sum();
        self.measured = (self.rows.len(), self.measured.1 + new_bytes);
        if self.rows.len() <= most && self.measured.1 >> 10 <= most {
            return false;
        }
        let most = most.min(std::mem::take(&mut self.measured).0);
        self.rows.sort_unstable_by_key(|_, (tally, _)| Reverse(tally.total));
        let mut small = Count::default();
        self.rows.drain(most / 2..).for_each(|(_, (tally, _))| small += tally.own);
        Self { keys: self.keys, rows_of_numbers: self.rows_of_numbers, .. } =
            Self::new(self.grouping.clone());
        let tally = Tally { own: small, total: small, ..Tally::default() };
        self.add_row(Subject::Group(SMALL_ROWS.to_owned()), tally);
        true
    }

    /// Roughly the memory that it took at the last [`Self::keep_at_most`]. Its keys hold each text too.
    pub fn bytes(&self) -> usize {
        let memos: usize = self.keys.iter().map(Key::memo_bytes).sum();
        ROW_BYTES * self.rows.len() + 2 * self.measured.1 + memos
    }

    /// The most own time first.
    pub fn rows(&self) -> Vec<(&Subject, &Tally)> {
        // Engine code that only ever worked for a function is part of that function's row.
        self.ranked(|subject, tally| {
            self.grouping.keys().contains(&Grouping::Frame)
                || tally.own.samples > 0
                || subject.frame().is_some_and(|frame| frame.kind.is_guest_code())
        })
    }

    pub fn ranked(&self, keeps: impl Fn(&Subject, &Tally) -> bool) -> Vec<(&Subject, &Tally)> {
        let mut rows =
            Vec::from_iter(self.all_rows().filter(|(subject, tally)| keeps(subject, tally)));
        rows.sort_by_key(|(_, tally)| Reverse((tally.own, tally.total)));
        rows
    }
}
