//! What an answer lacks of what was asked for.

use crate::time_text;
use indexmap::IndexSet;
use renderprof_core::{
    analysis::Selection,
    profile::{Extent, UnixNs},
};
use renderprof_proto::{self as proto, wire};
use serde::Serialize;
use std::ops::Range;

/// A host whose samples are missing from an answer, or some of them. The field names are a stable
/// interface.
#[derive(Clone, Serialize)]
pub struct MissingHost {
    pub server: String,
    pub error: String,
}

#[derive(Clone, Default)]
pub struct Coverage {
    /// All that the source holds in the detail that was needed, whatever range was asked for.
    pub held: Option<Range<UnixNs>>,
    /// The range begins before that.
    pub starts_early: bool,
    /// The parts of the range that were not recorded, in order of their starts.
    pub gaps: Vec<Range<UnixNs>>,
    /// The parts of the range of which only sums are left. Only [`crate::Remote::note_expiry`] fills it.
    pub expired: Vec<Range<UnixNs>>,
    /// Stacks have expired, so the range was rounded outward to minutes.
    pub is_widened: bool,
    /// Some of a file could not be read, or stacks that were needed have expired.
    pub is_damaged: bool,
    /// `None` unless several daemons were asked.
    pub missing_hosts: Option<Vec<MissingHost>>,
    /// All of the above in sentences, and whatever else limits the trust in the answer. Every front
    /// end shows them.
    pub notes: IndexSet<String>,
}

impl Coverage {
    /// It has no notes yet.
    pub(crate) fn decode(message: proto::Coverage) -> Self {
        Self {
            held: message.held.map(wire::decode_range),
            starts_early: message.starts_early,
            gaps: message.gaps.into_iter().map(wire::decode_range).collect(),
            is_widened: message.widened,
            is_damaged: message.incomplete,
            ..Self::default()
        }
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.notes.insert(text.into());
    }

    pub(crate) fn note_gaps(&mut self) {
        self.notes.extend(time_text::gaps(&self.gaps).map(|gaps| format!("not recorded: {gaps}")));
    }

    /// Takes in what a file says that it covers.
    pub(crate) fn add_extent(&mut self, extent: &Extent, selection: &Selection) {
        (self.held, self.is_damaged) = (extent.span.clone(), self.is_damaged || extent.is_partial);
        self.gaps = extent.gaps_between(selection.since, selection.until);
        self.note_gaps();
        if extent.is_partial {
            self.note("the file was exported from a source that was damaged, or lacked a host");
        } else if extent.may_be_cut_short {
            self.note("the trace has no closing bracket, so its end may be missing");
        }
    }

    /// Takes in the coverage of another host, run or side.
    pub fn merge(&mut self, more: Self) {
        let spans = self.held.take().into_iter().chain(more.held);
        self.held = spans.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end));
        self.gaps.extend(more.gaps);
        self.gaps.sort_by_key(|gap| gap.start);
        self.expired.extend(more.expired);
        self.starts_early |= more.starts_early;
        self.is_widened |= more.is_widened;
        self.is_damaged |= more.is_damaged;
        self.notes.extend(more.notes);
        if let Some(hosts) = more.missing_hosts {
            let known = self.missing_hosts.get_or_insert_default();
            known.extend(hosts);
            known.sort_by(|one, other| one.server.cmp(&other.server));
            known.dedup_by(|one, other| one.server == other.server);
        }
    }

    /// Takes in what another answer for the same range has to say, and the hosts that it lacked.
    pub fn add_remarks(&mut self, Self { notes, missing_hosts, .. }: Self) {
        self.merge(Self { notes, missing_hosts, ..Self::default() });
    }

    pub fn lacks_a_host(&self) -> bool {
        self.missing_hosts.as_ref().is_some_and(|hosts| !hosts.is_empty())
    }

    /// For a question that fails because its answer is empty, which the notes may explain.
    pub fn explain(&self, failure: impl Into<String>) -> anyhow::Error {
        let lines = [failure.into()].into_iter().chain(self.notes.iter().cloned());
        anyhow::Error::msg(Vec::from_iter(lines).join("\n"))
    }
}
