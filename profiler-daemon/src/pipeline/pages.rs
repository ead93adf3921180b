//! Which page a renderer's sample is for, when its own stack does not say.

use crate::{
    clock::MonotonicNs,
    names::heap::{OpenPage, PageClue},
};
use renderprof_core::profile::Nameless;
use std::{sync::Arc, time::Duration};

/// Where the renderer's list of pages is not read, one is taken to be open for so long after it
/// last ran a script.
const PRESUMED_LIFE: Duration = Duration::from_secs(10);
/// While only the scripts of a renderer's one page run, its list is read this often.
const BETWEEN_LISTINGS: Duration = Duration::from_secs(5);
const MAX_PAGES: usize = 64;

struct KnownPage {
    /// `None` for all pages that have none.
    origin: Option<Arc<str>>,
    open_until: MonotonicNs,
    has_scripts_without_origin: bool,
}

#[derive(Default)]
pub struct Pages {
    known: Vec<KnownPage>,
    /// When the renderer last listed any.
    listed_at: Option<MonotonicNs>,
    /// The page that it listed last, if there was no other, with the time of that reading.
    only_page: Option<(OpenPage, MonotonicNs)>,
    /// A context was met that is not understood, and none since has had an origin.
    pub are_unreadable: bool,
    /// A script without an origin ran, though no listed page has such scripts.
    pub met_script_of_no_page: bool,
}

impl Pages {
    fn are_listed(&self) -> bool {
        self.listed_at.is_some()
    }

    pub fn note_listed(&mut self, listed: Vec<OpenPage>, now: MonotonicNs) {
        let only_page = listed.first().filter(|first| listed.iter().all(|page| page == *first));
        self.only_page = only_page.map(|page| (page.clone(), now));
        self.note_open(listed, now);
    }

    /// Takes the origins of the main thread's new samples, and says whether they stand in for a reading of the
    /// list. Opening a page takes that thread's time outside the scripts of the old one.
    pub fn note_unchanged(&mut self, origins: &[Option<&str>], now: MonotonicNs) -> bool {
        let is_confirmed = |(page, read): &(OpenPage, MonotonicNs)| {
            now.since(*read) < BETWEEN_LISTINGS
                && page.origin.is_some()
                && !origins.is_empty()
                && origins.iter().all(|origin| *origin == page.origin.as_deref())
        };
        // The next reading may have to wait, and the doubt must last until it comes.
        self.only_page = self.only_page.take().filter(is_confirmed);
        self.only_page.clone().map(|(page, _)| self.note_open(vec![page], now)).is_some()
    }

    fn note_open(&mut self, listed: Vec<OpenPage>, now: MonotonicNs) {
        // A new tab is blank at first, and what it did then was for the page that followed.
        if !listed.is_empty() && listed.iter().all(|page| page.origin.is_some()) {
            self.known.retain(|page| page.origin.is_some());
        }
        if !listed.is_empty() && self.listed_at.replace(now).is_none() {
            self.known
                .iter_mut()
                .for_each(|page| page.open_until = page.open_until.minus(PRESUMED_LIFE));
        }
        for OpenPage { origin, has_scripts_without_origin } in listed {
            self.note(KnownPage {
                origin: origin.map(Arc::from),
                open_until: now,
                has_scripts_without_origin,
            });
        }
    }

    pub fn note_clue(&mut self, clue: &PageClue, time: MonotonicNs) {
        if let (PageClue::NoOrigin, Some(listed_at)) = (clue, self.listed_at) {
            let mut open = self.known.iter().filter(|page| page.open_until >= listed_at);
            self.met_script_of_no_page |= !open.any(|page| page.has_scripts_without_origin);
        }
        if let PageClue::Origin(origin) = clue {
            let open_until = if self.are_listed() { time } else { time.plus(PRESUMED_LIFE) };
            self.note(KnownPage {
                origin: Some(Arc::clone(origin)),
                open_until,
                has_scripts_without_origin: false,
            });
        }
    }

    fn note(&mut self, page: KnownPage) {
        if let Some(known) = self.known.iter_mut().find(|known| known.origin == page.origin) {
            known.open_until = page.open_until.max(known.open_until);
            known.has_scripts_without_origin |= page.has_scripts_without_origin;
            return;
        }
        self.known.sort_by_key(|page| std::cmp::Reverse(page.open_until));
        self.known.truncate(MAX_PAGES - 1);
        self.known.push(page);
    }

    /// The page of a sample from `time` or soon after.
    pub fn name(&self, clue: &PageClue, time: MonotonicNs, pid: u32) -> String {
        let latest = self.listed_at.or_else(|| self.known.iter().map(|page| page.open_until).max());
        let latest = latest.unwrap_or_default();
        let mut open =
            Vec::from_iter(self.known.iter().filter(|it| it.open_until >= time.min(latest)));
        if *clue == PageClue::NoOrigin && open.iter().any(|page| page.has_scripts_without_origin) {
            open.retain(|page| page.has_scripts_without_origin);
        }
        let origin = match (clue, &open[..]) {
            (PageClue::Origin(origin) | PageClue::Worker(origin), _) => Some(&**origin),
            (PageClue::NoOrigin, _) if !self.are_listed() => None,
            (_, []) if self.are_unreadable => return Nameless::Unknown.page(pid),
            (_, []) => None,
            (_, [only]) => only.origin.as_deref(),
            (_, _) => return Nameless::SeveralPages.page(pid),
        };
        origin.map_or_else(|| Nameless::NoOrigin.page(pid), str::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_recent_scripts_of_a_lone_page_stand_in_for_its_list() {
        let (first, second) = (Some("https://a.test"), Some("https://b.test"));
        let time = |seconds| MonotonicNs(0).plus(Duration::from_secs(seconds));
        for (listed, sampled, seconds, is_unchanged) in [
            (&[first, first][..], &[first, first][..], 101, true),
            (&[first], &[first], 105, false),
            (&[first], &[], 101, false),
            (&[first], &[first, None], 101, false),
            (&[first], &[first, second], 101, false),
            (&[first, second], &[first], 101, false),
            (&[None], &[None], 101, false),
        ] {
            let open = |origin: &Option<&str>| OpenPage {
                origin: origin.map(Into::into),
                has_scripts_without_origin: false,
            };
            let mut pages = Pages::default();
            pages.note_listed(listed.iter().map(open).collect(), time(100));
            assert_eq!(pages.note_unchanged(sampled, time(seconds)), is_unchanged, "{sampled:?}");
            assert_eq!(pages.note_unchanged(&[first], time(seconds)), is_unchanged, "{sampled:?}");
        }
    }
}
