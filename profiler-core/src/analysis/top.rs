//! Ranks functions, frames, lines, tiers, categories, pages, threads, processes or labels by their samples.

use super::{Count, Selection};
use crate::profile::{Category, Chunk, Frame, FrameKind, Nameless, Sample, Thread, Tier};
use indexmap::IndexMap;
use std::{cmp::Reverse, collections::BTreeMap, str::FromStr};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grouping {
    Function,
    Frame,
    Line,
    Tier,
    Category,
    Page,
    Process,
    Thread,
    Label(String),
}

impl FromStr for Grouping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "function" => Self::Function,
            "frame" => Self::Frame,
            "line" => Self::Line,
            "tier" => Self::Tier,
            "category" => Self::Category,
            "page" => Self::Page,
            "process" => Self::Process,
            "thread" => Self::Thread,
            _ => match text.strip_prefix("label:") {
                Some(key) if !key.is_empty() => Self::Label(key.to_owned()),
                _ => {
                    return Err(
                        "use function, frame, line, tier, category, page, process, thread or label:KEY",
                    );
                }
            },
        })
    }
}

/// What a row is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Code(Frame),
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
    /// A tier, a category, an origin, a label's value, or a bucket in brackets.
    Group(String),
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Samples charged to the row itself.
    pub own: Count,
    /// Samples with the row anywhere on their stack, each counted once.
    pub total: Count,
    /// The row's own samples, by the tier that its code ran in.
    pub tiers: BTreeMap<Tier, u64>,
    /// For rows of a thread or a process: as last seen, since both get their names late.
    pub thread: Option<Thread>,
    last_sample: u64,
}

pub struct Top {
    grouping: Grouping,
    rows: IndexMap<Subject, Tally>,
    sample_number: u64,
}

/// Who answers for a sample.
enum Owner {
    /// The frame at this depth.
    Frame(usize),
    Bucket(&'static str),
    /// No function is on the stack.
    Category(Category),
}

impl Top {
    pub fn new(grouping: Grouping) -> Self {
        Self { grouping, rows: IndexMap::new(), sample_number: 0 }
    }

    pub fn add(&mut self, chunk: &Chunk, selection: &Selection) {
        let mut frame_rows = vec![None; chunk.frames().len()];
        let mut stack_rows = Vec::new();
        for sample in selection.samples(chunk) {
            self.sample_number += 1;
            stack_rows.clear();
            if matches!(self.grouping, Grouping::Function | Grouping::Frame | Grouping::Line) {
                for (id, frame) in sample.stack.iter().zip(chunk.stack(&sample)) {
                    let row = &mut frame_rows[id.index()];
                    stack_rows.push(*row.get_or_insert_with(|| self.row(self.subject_of(frame))));
                }
            }
            let own_row = self.charge(chunk, &sample, &stack_rows);
            for &row in stack_rows.iter().chain([&own_row]) {
                let tally = &mut self.rows[row];
                if tally.last_sample != self.sample_number {
                    tally.last_sample = self.sample_number;
                    tally.total.add(&sample);
                }
            }
        }
    }

    /// Adds the sample to the own count of one row, and returns that row.
    fn charge(&mut self, chunk: &Chunk, sample: &Sample<'_>, stack_rows: &[usize]) -> usize {
        let owner = match self.grouping {
            Grouping::Frame if !sample.stack.is_empty() => Owner::Frame(0),
            _ => owner(chunk, sample),
        };
        let frame = match owner {
            Owner::Frame(depth) => chunk.stack(sample).nth(depth),
            Owner::Bucket(_) | Owner::Category(_) => None,
        };
        let Thread { process, tid, page, .. } = sample.thread;
        let identity = process.identity();
        let row = match (&self.grouping, owner) {
            (Grouping::Process, _) => self.row(Subject::Process { identity }),
            (Grouping::Thread, _) => self.row(Subject::Thread { identity, tid: *tid }),
            (Grouping::Label(key), _) => self.group(process.label(key).unwrap_or("[no label]")),
            (Grouping::Category, _) => self.group(chunk.category(sample).word()),
            (Grouping::Page, _) if page.is_empty() => self.group("[no page]"),
            (Grouping::Page, _) if Nameless::is_name_of_one(page) => {
                self.row(Subject::NamelessPage { name: page.clone(), identity })
            }
            (Grouping::Page, _) => self.group(page),
            (Grouping::Tier, Owner::Bucket(INTERPRETED)) => self.group(Tier::Interpreted.word()),
            (Grouping::Tier, Owner::Category(_)) => self.group(NO_SCRIPT),
            (_, Owner::Bucket(name)) => self.group(name),
            (_, Owner::Category(category)) => self.group(category.bracketed()),
            (Grouping::Tier, Owner::Frame(_)) => self.group(frame.map_or(NO_SCRIPT, tier_name)),
            (_, Owner::Frame(depth)) => stack_rows[depth],
        };
        let tally = &mut self.rows[row];
        tally.own.add(sample);
        if let Some(tier) = frame.and_then(|frame| frame.tier) {
            *tally.tiers.entry(tier).or_default() += 1;
        }
        let names_a_thread = matches!(self.grouping, Grouping::Process | Grouping::Thread);
        if names_a_thread && tally.thread.as_ref() != Some(sample.thread) {
            tally.thread = Some(sample.thread.clone());
        }
        row
    }

    fn subject_of(&self, frame: &Frame) -> Subject {
        Subject::Code(match (&self.grouping, &frame.position) {
            (Grouping::Frame, _) => Frame { position: None, inlined: false, ..frame.clone() },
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
        })
    }

    fn group(&mut self, name: &str) -> usize {
        self.row(Subject::Group(name.to_owned()))
    }

    fn row(&mut self, subject: Subject) -> usize {
        let entry = self.rows.entry(subject);
        let index = entry.index();
        entry.or_default();
        index
    }

    /// The most own samples first.
    pub fn rows(&self) -> Vec<(&Subject, &Tally)> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        if self.grouping != Grouping::Frame {
            // Engine code that only ever worked for a function is part of that function's row.
            rows.retain(|(subject, tally)| {
                tally.own.samples > 0
                    || matches!(subject, Subject::Code(frame) if frame.kind.is_guest_code())
            });
        }
        rows.sort_by_key(|(_, tally)| Reverse((tally.own, tally.total)));
        rows
    }
}

const INTERPRETED: &str = "[interpreted function]";
const NO_SCRIPT: &str = "[no JavaScript]";

/// The nearest function above the leaf, unless garbage collection comes first. A function
/// with no name still counts: passing it over would blame its caller.
fn owner(chunk: &Chunk, sample: &Sample<'_>) -> Owner {
    for (depth, frame) in chunk.stack(sample).enumerate() {
        if frame.kind.is_guest_code() {
            return Owner::Frame(depth);
        } else if frame.is_shared_trampoline() {
            return Owner::Bucket(INTERPRETED);
        } else if frame.activity() == Some(Category::Gc) {
            return Owner::Bucket(Category::Gc.bracketed());
        }
    }
    match chunk.category(sample) {
        _ if sample.stack.is_empty() => Owner::Bucket("[no stack]"),
        Category::Other => Owner::Frame(0),
        category => Owner::Category(category),
    }
}

fn tier_name(frame: &Frame) -> &str {
    match (frame.tier, frame.kind) {
        (Some(tier), _) => tier.word(),
        (None, FrameKind::Regexp) => "[regexp]",
        (None, FrameKind::UnnamedJit) => frame.display_name(),
        (None, _) => NO_SCRIPT,
    }
}
