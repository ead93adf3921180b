//! Ranks functions, or whatever else a [`Grouping`] names, by their samples.

mod grouping;

mod meaning;

pub use grouping::Grouping;

use super::{
    Count, Selection,
    memo::FrameMemo,
    rollup::{Group, Rollup},
};
use crate::profile::{Chunk, Frame, Nameless, Process, Sample, Task, Thread, Tier};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

const SMALL_ROWS: &str = "[small rows]";
/// Without its text.
const ROW_BYTES: usize = 512;

/// What a row is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Code(Box<Frame>),
    Process {
        identity: (u32, i64),
    },
    Thread {
        identity: (u32, i64),
        tid: u32,
    },
    /// A page with no origin, which has nothing in common with another process's.
    NamelessPage {
        name: String,
        identity: (u32, i64),
    },
    /// A tier, a category, a handler, an origin, a label's value, or a bucket in brackets.
    Group(String),
}

impl Subject {
    pub fn name(&self, tally: &Tally) -> String {
        match (self, &tally.thread) {
            (Self::Group(name) | Self::NamelessPage { name, .. }, _) => name.clone(),
            // Unnamed leaves differ only in their offsets.
            (Self::Code(frame), _) if frame.file_offset > 0 => frame.location().into_owned(),
            (Self::Code(frame), _) => frame.row_name().to_owned(),
            (Self::Thread { tid, .. }, Some(thread)) => format!("{} {tid}", thread.name),
            (_, thread) => thread.as_ref().map(|thread| thread.process.title()).unwrap_or_default(),
        }
    }

    /// The samples with it on their stack. Nearly all have some code with no name, so the row of
    /// such code counts only its own.
    pub fn total(&self, tally: &Tally) -> Count {
        if matches!(self, Self::Code(frame) if frame.is_catch_all()) {
            tally.own
        } else {
            tally.total
        }
    }

    /// `None` if the grouping is not by some fact of the thread.
    pub fn of_thread(grouping: &Grouping, thread: &Thread) -> Option<Self> {
        let Thread { process, tid, page, .. } = thread;
        let (identity, group) = (process.identity(), |name: &str| Self::Group(name.to_owned()));
        Some(match grouping {
            Grouping::Process => Self::Process { identity },
            Grouping::Thread => Self::Thread { identity, tid: *tid },
            Grouping::Label(key) => group(process.label(key).unwrap_or("[no label]")),
            Grouping::Page if page.is_empty() => group("[no page]"),
            Grouping::Page if Nameless::is_name_of_one(page) => {
                Self::NamelessPage { name: page.clone(), identity }
            }
            Grouping::Page => group(page),
            _ => return None,
        })
    }

    fn text_bytes(&self) -> usize {
        match self {
            Self::Code(frame) => frame.name.len() + frame.url.len(),
            Self::Group(name) | Self::NamelessPage { name, .. } => name.len(),
            Self::Process { .. } | Self::Thread { .. } => 0,
        }
    }

    fn of_frame(grouping: &Grouping, frame: &Frame) -> Self {
        Self::Code(Box::new(match (grouping, &frame.position) {
            (Grouping::Frame, _) => {
                Frame { position: None, inlined: false, ..frame.in_any_build() }
            }
            (Grouping::Line, Some(position)) => Frame {
                url: position.url.clone(),
                line: position.line,
                column: 0,
                character_offset: None,
                ..frame.function()
            },
            // The function's first line would pass for the one that was running.
            (Grouping::Line, None) => {
                Frame { line: 0, column: 0, character_offset: None, ..frame.function() }
            }
            _ => frame.function(),
        }))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Samples charged to the row itself.
    pub own: Count,
    /// Samples with the row anywhere on their stack, each counted once.
    pub total: Count,
    /// The row's own samples, by the tier that its code ran in.
    pub tiers: BTreeMap<Tier, u64>,
    /// For rows of one thread or process: as last seen, since both get their names late.
    pub thread: Option<Box<Thread>>,
}

/// Each tally has the number of the last sample that counted toward its total.
type Rows = IndexMap<Subject, (Tally, u64)>;

pub struct Top {
    grouping: Grouping,
    rows: Rows,
    rows_of_frames: FrameMemo<usize>,
    sample_number: u64,
    /// How many of the first rows have been measured, and the bytes of their text.
    measured: (usize, usize),
    /// By pid, the process that was met last.
    processes: FxHashMap<u32, Arc<Process>>,
}

fn row(rows: &mut Rows, subject: Subject) -> usize {
    let entry = rows.entry(subject);
    let index = entry.index();
    entry.or_default();
    index
}

impl Top {
    pub fn new(grouping: Grouping) -> Self {
        let (rows, rows_of_frames, sample_number, measured, processes) = Default::default();
        Self { grouping, rows, rows_of_frames, sample_number, measured, processes }
    }

    pub fn add(&mut self, chunk: &Chunk, selection: &Selection) {
        let mut frame_rows = vec![None; chunk.frames().len()];
        let mut stack_rows = Vec::new();
        for sample in selection.samples(chunk) {
            self.sample_number += 1;
            stack_rows.clear();
            if self.grouping.is_of_code() {
                stack_rows.extend(sample.stack.iter().map(|id| {
                    let frame = &chunk.frames()[id.index()];
                    *frame_rows[id.index()].get_or_insert_with(|| self.frame_row(frame))
                }));
            }
            let own_row = self.add_own(chunk, &sample);
            for &row in stack_rows.iter().chain([&own_row]) {
                let (tally, last_sample) = &mut self.rows[row];
                if std::mem::replace(last_sample, self.sample_number) != self.sample_number {
                    tally.total.add(&sample);
                }
            }
        }
    }

    /// Counts the sample for its own row alone, and returns that row's index.
    pub fn add_own(&mut self, chunk: &Chunk, sample: &Sample<'_>) -> usize {
        let row = self.own_row(chunk, sample);
        self.rows[row].0.own.add(sample);
        row
    }

    /// Takes a row that was added up elsewhere, and returns its index here.
    pub fn add_row(&mut self, subject: Subject, other: Tally) -> usize {
        let row = row(&mut self.rows, subject);
        let (tally, _) = &mut self.rows[row];
        tally.own += other.own;
        tally.total += other.total;
        for (tier, samples) in other.tiers {
            let sum = tally.tiers.entry(tier).or_default();
            *sum = sum.saturating_add(samples);
        }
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

    fn own_row(&mut self, chunk: &Chunk, sample: &Sample<'_>) -> usize {
        if let Some(row) = self.thread_row(sample.thread) {
            return row;
        }
        let owner = match (&self.grouping, chunk.stack(sample).next()) {
            (Grouping::Category, _) => Err(chunk.category(sample).word()),
            (Grouping::Handler, _) => Err(chunk.handler(sample)),
            (Grouping::Task, _) => Err(sample.task.as_ref().map_or(Task::UNKNOWN, |it| &it.kind)),
            (Grouping::Tier, _) => Err(chunk.owner(sample).tier_name()),
            (Grouping::Frame, Some(leaf)) => Ok((0, leaf)),
            _ => chunk.owner(sample).function(),
        };
        match owner {
            Ok((depth, frame)) => {
                let row = self.frame_row(&chunk.frames()[sample.stack[depth].index()]);
                if let Some(tier) = frame.tier {
                    let samples = self.rows[row].0.tiers.entry(tier).or_default();
                    *samples = samples.saturating_add(sample.count);
                }
                row
            }
            Err(name) => self.named_row(name),
        }
    }

    /// It adds nothing to a grouping that needs stacks.
    pub fn add_rollup(&mut self, rollup: &Rollup, selection: &Selection) {
        for group in rollup.selected(selection) {
            if let Some(row) = self.thread_row(&group.thread) {
                self.add_flat(row, group.count(group.counts.samples));
                continue;
            }
            let named = match self.grouping {
                Grouping::Category => &group.counts.categories,
                Grouping::Handler => &group.counts.handlers,
                Grouping::Tier => &group.counts.tiers,
                Grouping::Task => {
                    let known =
                        group.counts.tasks.values().fold(0, |sum: u32, it| sum.saturating_add(*it));
                    if let unknown @ 1.. = group.counts.samples.saturating_sub(known) {
                        let row = self.named_row(Task::UNKNOWN);
                        self.add_flat(row, group.count(unknown));
                    }
                    &group.counts.tasks
                }
                Grouping::Function => {
                    self.add_functions(group);
                    &group.counts.buckets
                }
                _ => return,
            };
            for (name, samples) in named {
                let row = self.named_row(name);
                self.add_flat(row, group.count(*samples));
            }
        }
    }

    fn add_functions(&mut self, group: &Group) {
        for (function, counts) in &group.functions {
            let row = self.frame_row(function);
            let (tally, _) = &mut self.rows[row];
            tally.own += group.count(counts.own);
            tally.total += group.count(counts.total);
            for (tier, samples) in Tier::ALL.into_iter().zip(counts.tiers) {
                if samples > 0 {
                    *tally.tiers.entry(tier).or_default() += u64::from(samples);
                }
            }
        }
    }

    fn add_flat(&mut self, row: usize, count: Count) {
        self.rows[row].0.own += count;
        self.rows[row].0.total += count;
    }

    fn frame_row(&mut self, frame: &Arc<Frame>) -> usize {
        let new = || row(&mut self.rows, Subject::of_frame(&self.grouping, frame));
        self.rows_of_frames.get_or(frame, new)
    }

    fn named_row(&mut self, name: &str) -> usize {
        row(&mut self.rows, Subject::Group(name.to_owned()))
    }

    fn thread_row(&mut self, thread: &Thread) -> Option<usize> {
        let mut subject = Subject::of_thread(&self.grouping, thread)?;
        if let Subject::Process { identity }
        | Subject::Thread { identity, .. }
        | Subject::NamelessPage { identity, .. } = &mut subject
        {
            let known =
                self.processes.entry(identity.0).or_insert_with(|| Arc::clone(&thread.process));
            if !known.may_be(&thread.process) {
                *known = Arc::clone(&thread.process);
            }
            *identity = known.identity();
        }
        let is_of_one_process = !matches!(subject, Subject::Group(_));
        let row = row(&mut self.rows, subject);
        let known = &mut self.rows[row].0.thread;
        if is_of_one_process && known.as_deref() != Some(thread) {
            *known = Some(Box::new(thread.clone()));
        }
        Some(row)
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
        (self.rows_of_frames, self.processes) = Default::default();
        let row = self.named_row(SMALL_ROWS);
        self.add_flat(row, small);
        true
    }

    /// Roughly the memory that it took at the last [`Self::keep_at_most`].
    pub fn bytes(&self) -> usize {
        ROW_BYTES * self.rows.len() + self.measured.1 + self.rows_of_frames.bytes()
    }

    /// The most own time first.
    pub fn rows(&self) -> Vec<(&Subject, &Tally)> {
        // Engine code that only ever worked for a function is part of that function's row.
        self.ranked(|subject, tally| {
            self.grouping == Grouping::Frame
                || tally.own.samples > 0
                || matches!(subject, Subject::Code(frame) if frame.kind.is_guest_code())
        })
    }

    pub fn ranked(&self, keeps: impl Fn(&Subject, &Tally) -> bool) -> Vec<(&Subject, &Tally)> {
        let mut rows =
            Vec::from_iter(self.all_rows().filter(|(subject, tally)| keeps(subject, tally)));
        rows.sort_by_key(|(_, tally)| Reverse((tally.own, tally.total)));
        rows
    }
}
