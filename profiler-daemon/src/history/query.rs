//! Reads a range of history: rollups where they will do, and stacks for the rest.

use super::{Coverage, History, folder::Kind, slice::Slice};
use renderprof_core::{
    analysis::{
        Selection, Totals,
        rollup::{Group, Rollup},
        top::{Grouping, Top},
    },
    profile::{Chunk, Frame, Process, Thread, UnixNs},
    store::{self, Damage, Key, Reader, RollupEntry, RollupExtra, RollupReader, ledger::Ledger},
};
use rustc_hash::FxHashMap;
use std::{
    collections::hash_map::Entry,
    ops::{ControlFlow, Range, RangeInclusive},
    sync::Arc,
    time::Duration,
};

/// A label that more processes have, or got late, is searched for in every minute.
pub(super) const MAX_SOUGHT_PIDS: u32 = 256;

/// What a query needs to know of its samples.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Stacks,
    Functions,
    /// The totals of threads.
    Threads,
    /// The same, with the labels that each sample had.
    Labels,
    /// The same, with the memory and the ends of processes.
    Vitals,
    /// Each thread's counts of handlers, categories, tiers and tasks: in all, or for each step of time.
    Counts {
        step: Option<Duration>,
    },
    /// Those in all, with the labels that each sample had.
    CountsByLabel,
    /// Those of handlers, categories, tiers and tasks, for all the selected threads together.
    Sums,
}

impl Detail {
    /// What a ranking needs.
    pub fn of(grouping: &Grouping) -> Self {
        let keys = grouping.keys();
        let is_by_label = keys.iter().any(|key| matches!(key, Grouping::Label(_)));
        let is_only_of_threads = keys.iter().all(Grouping::is_of_threads);
        match grouping {
            _ if grouping.needs_stacks() => Self::Stacks,
            _ if grouping.is_of_code() => Self::Functions,
            _ if is_only_of_threads && is_by_label => Self::Labels,
            _ if is_only_of_threads => Self::Threads,
            _ if is_by_label => Self::CountsByLabel,
            _ if keys.iter().any(Grouping::is_of_threads) => Self::Counts { step: None },
            _ => Self::Sums,
        }
    }
}

/// Whoever gets one must still apply the selection.
pub enum ChunkOrRollup {
    Chunk(Chunk),
    Rollup(Rollup),
}

impl ChunkOrRollup {
    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Chunk(chunk) => chunk.bytes(),
            Self::Rollup(rollup) => {
                rollup.groups.iter().map(|it| size_of_val(&*it.functions)).sum()
            }
        }
    }

    pub fn add_to(&self, top: &mut Top, totals: &mut Totals, selection: &Selection) {
        match self {
            Self::Chunk(chunk) => {
                totals.add(chunk, selection);
                top.add(chunk, selection);
            }
            Self::Rollup(rollup) => {
                totals.add_rollup(rollup, selection);
                top.add_rollup(rollup, selection);
            }
        }
    }
}

type Sink<'a> = dyn FnMut(ChunkOrRollup) -> ControlFlow<()> + 'a;

struct Query<'a> {
    history: &'a History,
    selection: &'a Selection,
    detail: Detail,
    /// A minute that matches has one key of each list.
    wanted_keys: Vec<Vec<Key>>,
    coverage: Coverage,
    sink: &'a mut Sink<'a>,
    /// The current slice's, once they have been needed.
    stacks: Option<Option<(Reader, Vec<Arc<Frame>>)>>,
}

impl History {
    /// Passes on the parts, in the order in which they were stored, until the sink breaks off.
    pub fn read(
        &self,
        selection: &Selection,
        detail: Detail,
        mut sink: impl FnMut(ChunkOrRollup) -> ControlFlow<()>,
    ) -> Coverage {
        let coverage = self.coverage(selection, detail == Detail::Stacks);
        let mut slices = self.state().slices.clone();
        slices.retain(|slice| selection.overlaps(&slice.span) && slice.has_files());
        let (wanted_keys, sink) = (self.wanted_keys(selection), &mut sink);
        let mut query =
            Query { history: self, selection, detail, wanted_keys, coverage, sink, stacks: None };
        _ = slices.iter().try_for_each(|slice| query.read_slice(slice));
        query.coverage
    }

    fn wanted_keys(&self, selection: &Selection) -> Vec<Vec<Key>> {
        // No key says that a label or a page is lacking.
        let labels = selection.labels.iter().filter(|(_, value)| value != Process::NO_LABEL);
        let labels = labels.filter_map(|(key, value)| {
            let label = Key::label(key, value);
            let late =
                self.ledger(|ledger| ledger.pids_labelled_late(label, MAX_SOUGHT_PIDS)).ok()?;
            let is_all = late.len() < MAX_SOUGHT_PIDS as usize;
            is_all.then(|| late.into_iter().map(Key::pid).chain([label]).collect())
        });
        let pids = selection.pids.iter().copied().map(Key::pid).collect();
        let page = |page: &String| (page != Thread::NO_PAGE).then(|| Key::page(page));
        let pages = selection.pages.iter().map(page).collect::<Option<_>>().unwrap_or_default();
        labels.chain([pids, pages]).filter(|keys: &Vec<Key>| !keys.is_empty()).collect()
    }

    /// Gives threads from before `end` the labels that were set after they were stored.
    pub(crate) fn relabel<'a>(
        &self,
        threads: impl Iterator<Item = &'a mut Thread>,
        end: UnixNs,
    ) -> Result<(), store::Error> {
        if !self.ledger(|ledger| ledger.has_late_labels())? {
            return Ok(());
        }
        // A process's threads share it.
        let mut known: FxHashMap<*const Process, [Arc<Process>; 2]> = FxHashMap::default();
        for Thread { process, .. } in threads {
            if let Entry::Vacant(unknown) = known.entry(Arc::as_ptr(process)) {
                let new = self.ledger(|ledger| ledger.relabel(process, end))?;
                let new = new.map_or_else(|| Arc::clone(process), Arc::new);
                unknown.insert([Arc::clone(process), new]);
            }
            *process = Arc::clone(&known[&Arc::as_ptr(process)][1]);
        }
        Ok(())
    }
}

impl Query<'_> {
    fn read_slice(&mut self, slice: &Slice) -> ControlFlow<()> {
        self.stacks = None;
        let (mut unrolled, mut rolled_until) = (1, slice.span.start);
        let open = |path| {
            let reader = RollupReader::open(path)?.redacting(self.history.redactor);
            Ok((reader.entries()?, reader))
        };
        let path = self.history.folder.file(slice.number, Kind::Rollups);
        let opened = slice.rollups_bytes.map(|_| open(&path));
        let rollups = opened.and_then(|opened| self.check(slice, Kind::Rollups, opened));
        if rollups.is_none() && slice.stacks_bytes.is_none() {
            self.coverage.add_gap(slice.span.clone(), self.selection);
        }
        if let Some((entries, mut reader)) = rollups {
            for entry in entries {
                (unrolled, rolled_until) =
                    (entry.sequences.end().saturating_add(1), entry.span.end);
                if self.selection.overlaps(&entry.span) {
                    self.read_minute(slice, &mut reader, &entry)?;
                }
            }
        }
        if unrolled <= slice.last_sequence {
            self.read_stacks(slice, unrolled..=slice.last_sequence, rolled_until..slice.span.end)?;
        }
        ControlFlow::Continue(())
    }

    fn read_minute(
        &mut self,
        slice: &Slice,
        reader: &mut RollupReader,
        entry: &RollupEntry,
    ) -> ControlFlow<()> {
        let RollupEntry { sequences, span, lost } = entry;
        if *lost == 0 && !self.wanted_keys.is_empty() {
            let keys = self.check(slice, Kind::Rollups, reader.keys(entry));
            if keys.is_some_and(|keys| !self.wanted_keys.iter().all(|any| keys.has_any(any))) {
                return ControlFlow::Continue(());
            }
        }
        let times = self.selection.times();
        let fits = times.start <= span.start
            && span.end <= times.end
            && match self.detail {
                Detail::Counts { step: Some(step) } => {
                    span.end <= span.start.floor(step).plus(step)
                }
                _ => true,
            };
        if self.detail != Detail::Stacks && (fits || !self.open_stacks(slice)) {
            let rollup = match self.detail {
                Detail::Sums if self.selection.includes_every_thread() => reader.read_sums(entry),
                Detail::Functions => reader.read(entry, Some(RollupExtra::Functions)),
                Detail::Vitals => reader.read(entry, Some(RollupExtra::Vitals)),
                Detail::Threads | Detail::Labels => reader.read(entry, None),
                _ => reader.read(entry, Some(RollupExtra::NamedCounts)),
            };
            let rollup = self.check(slice, Kind::Rollups, rollup);
            let is_split =
                rollup.as_ref().is_some_and(|rollup| self.is_split_by_a_label(rollup, span));
            if let Some(mut rollup) = rollup.filter(|_| !is_split || !self.open_stacks(slice)) {
                let threads = rollup.groups.iter_mut().map(|group| &mut group.thread);
                self.coverage.incomplete |= self.history.relabel(threads, span.end).is_err();
                self.coverage.widened |= !fits || is_split;
                return (self.sink)(ChunkOrRollup::Rollup(rollup));
            }
        }
        self.read_stacks(slice, sequences.clone(), span.clone())
    }

    /// Whether the answer depends on a late label that holds for only some of a group's samples.
    fn is_split_by_a_label(&self, rollup: &Rollup, span: &Range<UnixNs>) -> bool {
        let is_split = |ledger: &mut Ledger| {
            let mut groups = rollup.groups.iter();
            let is_in_part = |group: &Group| {
                ledger.is_labelled_in_part(&group.thread.process, span).unwrap_or(true)
            };
            Ok(ledger.has_late_labels()? && groups.any(is_in_part))
        };
        (matches!(self.detail, Detail::Labels | Detail::Vitals | Detail::CountsByLabel)
            || !self.selection.labels.is_empty())
            && self.history.ledger(is_split).unwrap_or(false)
    }

    /// Says whether they can be read.
    fn open_stacks(&mut self, slice: &Slice) -> bool {
        if self.stacks.is_none() {
            let open = || {
                let reader = self.history.open_stacks(slice.number)?;
                let mut damage = Damage::default();
                let frames = reader.frames(&mut damage)?;
                damage.as_error().map(|()| (reader, frames))
            };
            let opened = slice.stacks_bytes.map(|_| open());
            self.stacks = Some(opened.and_then(|opened| self.check(slice, Kind::Stacks, opened)));
        }
        matches!(self.stacks, Some(Some(_)))
    }

    /// `span` is the time of those chunks. What can't be read of it is a gap.
    fn read_stacks(
        &mut self,
        slice: &Slice,
        sequences: RangeInclusive<i64>,
        mut span: Range<UnixNs>,
    ) -> ControlFlow<()> {
        self.open_stacks(slice);
        let Some(Some((reader, frames))) = &self.stacks else {
            self.coverage.add_gap(span, self.selection);
            return ControlFlow::Continue(());
        };
        let (mut damage, mut wholly_lost) = (Damage::default(), Vec::new());
        let read = reader.read_part(
            frames,
            sequences,
            self.selection,
            &mut damage,
            &mut |_, mut chunk| {
                span.start = chunk.span.end;
                wholly_lost.extend(
                    (chunk.samples().len() == 0 && chunk.lost > 0).then(|| chunk.span.clone()),
                );
                self.coverage.incomplete |=
                    self.history.relabel(chunk.threads_mut().iter_mut(), span.start).is_err();
                (self.sink)(ChunkOrRollup::Chunk(chunk))
            },
        );
        let unread = (read.is_err() || damage.rest_unreadable).then_some(span);
        for gap in wholly_lost.into_iter().filter(|_| damage.chunks > 0).chain(unread) {
            self.coverage.add_gap(gap, self.selection);
        }
        self.check(slice, Kind::Stacks, damage.as_error());
        self.check(slice, Kind::Stacks, read).unwrap_or(ControlFlow::Continue(()))
    }

    /// The rest of history still answers when one file fails.
    fn check<Value>(
        &mut self,
        slice: &Slice,
        kind: Kind,
        outcome: Result<Value, store::Error>,
    ) -> Option<Value> {
        let note = |cause| {
            self.history.suspect(slice.number, kind, cause);
            // Stacks make up for rollups.
            self.coverage.incomplete |= kind == Kind::Stacks || slice.stacks_bytes.is_none();
        };
        outcome.map_err(note).ok()
    }
}
