//! Which page a renderer's sample is for, when its own stack does not say.

use crate::{clock::MonotonicNs, names::heap::PageClue};
use renderprof_core::profile::Nameless;
use std::{sync::Arc, time::Duration};

/// Where the renderer does not list its pages, one is taken to be open for so long after it
/// last ran a script.
const PRESUMED_LIFE: Duration = Duration::from_secs(10);
const MAX_PAGES: usize = 64;

#[derive(Default)]
pub struct Pages {
    /// Each origin, or `None` for pages that have none, and until when it is known to be open.
    known: Vec<(Option<Arc<str>>, MonotonicNs)>,
    are_listed: bool,
    /// A context was met that is not understood, and none since has had an origin.
    pub are_unreadable: bool,
}

impl Pages {
    pub fn are_listed(&self) -> bool {
        self.are_listed
    }

    pub fn note_listed(&mut self, listed: Vec<Option<String>>, now: MonotonicNs) {
        // A new tab is blank at first, and what it did then was for the page that followed.
        if !listed.is_empty() && !listed.contains(&None) {
            self.known.retain(|(origin, _)| origin.is_some());
        }
        for origin in listed {
            self.are_listed = true;
            self.note(origin.map(Arc::from), now);
        }
    }

    pub fn note_clue(&mut self, clue: &PageClue, time: MonotonicNs) {
        if let PageClue::Origin(origin) = clue {
            let until = if self.are_listed { time } else { time.plus(PRESUMED_LIFE) };
            self.note(Some(Arc::clone(origin)), until);
        }
    }

    fn note(&mut self, origin: Option<Arc<str>>, until: MonotonicNs) {
        if let Some((_, known)) = self.known.iter_mut().find(|(known, _)| *known == origin) {
            *known = until.max(*known);
            return;
        }
        self.known.sort_by_key(|(_, until)| std::cmp::Reverse(*until));
        self.known.truncate(MAX_PAGES - 1);
        self.known.push((origin, until));
    }

    /// The page of a sample from `time` or soon after.
    pub fn name(&self, clue: &PageClue, time: MonotonicNs, pid: u32) -> String {
        let latest = self.known.iter().map(|(_, until)| *until).max().unwrap_or_default();
        let open = self.known.iter().filter(|(_, until)| *until >= time.min(latest));
        let open: Vec<_> = open.map(|(origin, _)| origin.as_deref()).collect();
        let origin = match (clue, &open[..]) {
            (PageClue::Origin(origin) | PageClue::Worker(origin), _) => Some(&**origin),
            // A page that sets `document.domain` loses its security token.
            (PageClue::NoOrigin, [only]) if self.are_listed => *only,
            (PageClue::NoOrigin, _) if !self.are_listed || open.contains(&None) => None,
            (_, []) if self.are_unreadable => return Nameless::Unknown.page(pid),
            (_, []) => None,
            (_, [only]) => *only,
            (_, _) => return Nameless::SeveralPages.page(pid),
        };
        origin.map_or_else(|| Nameless::NoOrigin.page(pid), str::to_owned)
    }
}
