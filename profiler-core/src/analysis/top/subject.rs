//! What a row of a ranking is about, and what it has counted.

use super::Grouping;
use crate::{
    analysis::Count,
    profile::{Frame, Nameless, Thread, Tier},
};
use std::{collections::BTreeMap, sync::Arc};

/// What a row is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Code(Arc<Frame>),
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
    /// One for each of two keys.
    Pair(Box<[Subject; 2]>),
}

impl Subject {
    /// Itself, or the two of a pair.
    pub fn keys(&self) -> &[Self] {
        if let Self::Pair(keys) = self { &**keys } else { std::slice::from_ref(self) }
    }

    /// Its code, or that of one of its keys.
    pub fn frame(&self) -> Option<&Frame> {
        self.keys()
            .iter()
            .find_map(|key| if let Self::Code(frame) = key { Some(&**frame) } else { None })
    }

    /// Its name comes from [`Tally::thread`].
    pub(super) fn is_of_one_process(&self) -> bool {
        self.keys().iter().any(|key| !matches!(key, Self::Code(_) | Self::Group(_)))
    }

    /// Makes it equal to the same row from another host.
    pub fn on_any_host(self) -> Self {
        match self {
            Self::Code(frame) => Self::Code(frame.on_any_host().into()),
            Self::Pair(keys) => Self::Pair(keys.map(Self::on_any_host).into()),
            _ => self,
        }
    }

    pub fn name(&self, tally: &Tally) -> String {
        match (self, &tally.thread) {
            (Self::Group(name) | Self::NamelessPage { name, .. }, _) => name.clone(),
            (Self::Pair(keys), _) => keys.each_ref().map(|key| key.name(tally)).join(", "),
            // Unnamed leaves differ only in their offsets.
            (Self::Code(frame), _) if frame.file_offset > 0 => frame.location().into_owned(),
            (Self::Code(frame), _) => frame.row_name().to_owned(),
            (Self::Thread { tid, .. }, Some(thread)) => format!("{} {tid}", thread.name),
            (_, thread) => thread.as_ref().map(|thread| thread.process.title()).unwrap_or_default(),
        }
    }

    /// `None` unless it has two keys.
    pub fn pair_of_names(&self, tally: &Tally) -> Option<[String; 2]> {
        let Self::Pair(keys) = self else { return None };
        Some(keys.each_ref().map(|key| key.name(tally)))
    }

    /// The samples with it on their stack. Nearly all have some code with no name, so the row of
    /// such code counts only its own.
    pub fn total(&self, tally: &Tally) -> Count {
        if self.frame().is_some_and(Frame::is_catch_all) { tally.own } else { tally.total }
    }

    /// `None` if the grouping is not by some fact of the thread.
    pub fn of_thread(grouping: &Grouping, thread: &Thread) -> Option<Self> {
        let Thread { process, tid, page, .. } = thread;
        let (identity, group) = (process.identity(), |name: &str| Self::Group(name.to_owned()));
        Some(match grouping {
            Grouping::Process => Self::Process { identity },
            Grouping::Thread => Self::Thread { identity, tid: *tid },
            Grouping::Label(key) => group(process.label_or_its_lack(key)),
            Grouping::Page if Nameless::is_name_of_one(page) => {
                Self::NamelessPage { name: page.clone(), identity }
            }
            Grouping::Page => group(thread.page_or_its_lack()),
            _ => return None,
        })
    }

    pub(super) fn text_bytes(&self) -> usize {
        match self {
            Self::Code(frame) => frame.name.len() + frame.url.len(),
            Self::Group(name) | Self::NamelessPage { name, .. } => name.len(),
            Self::Process { .. } | Self::Thread { .. } => 0,
            Self::Pair(keys) => keys.iter().map(Self::text_bytes).sum(),
        }
    }

    pub(super) fn of_frame(grouping: &Grouping, frame: &Frame) -> Self {
        Self::Code(Arc::new(match (grouping, &frame.position) {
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

impl Tally {
    pub(super) fn add_to_tier(&mut self, tier: Tier, samples: u64) {
        let sum = self.tiers.entry(tier).or_default();
        *sum = sum.saturating_add(samples);
    }
}
