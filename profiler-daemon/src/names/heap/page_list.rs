//! The pages that a renderer shows, from Blink's own lists of its pages and their frames.

use super::{
    Heap, PageClue, discover,
    layout::{FrameListLayout, WindowLayout},
    memory::MemoryReader,
    oilpan::{BlinkObject, SecurityOrigin},
    text::is_pointer,
};
use crate::clock::MonotonicNs;
use std::{collections::BTreeSet, ops::Range, time::Duration};

/// In 32-bit words. A frame is listed under a hash of 64 bits.
pub const FRAME_ENTRY: u32 = 4;
pub const PAGE_ENTRY: u32 = 1;
const REMOTE_FRAME_BYTES: u32 = 512;
const PAGE_BYTES: u32 = 1536;
/// The lists are read again once their last reading has been paid off at this rate: about 0.05% of a CPU.
const ALLOWANCE_PER_SECOND: f64 = (1 << 20) as f64;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OpenPage {
    pub origin: Option<String>,
    /// Scripts that tell no origin can be its own, or those of a sandboxed frame that it holds.
    pub has_scripts_without_origin: bool,
}

#[derive(Default)]
pub struct PageList {
    next_reading: MonotonicNs,
    /// From when on a pause may be cut short again.
    next_haste: MonotonicNs,
    /// The frames and windows in which no origin was found.
    searched: Vec<u32>,
}

impl PageList {
    pub fn forget_failures(&mut self) {
        self.searched.clear();
    }
}

/// One process's lists.
#[derive(Clone, Copy)]
pub struct Lists<'a> {
    pub reader: &'a MemoryReader,
    /// Where the executable's variables start.
    pub statics: u64,
    pub layout: FrameListLayout,
}

impl<'a> Lists<'a> {
    fn table(self, variable: u32, entry: u32) -> Vec<BlinkObject<'a>> {
        let address = self.reader.u64(self.statics + u64::from(variable)).filter(is_pointer);
        let table = address.map(|address| BlinkObject {
            reader: self.reader,
            address,
            shift: self.layout.shift,
        });
        table.and_then(|table| table.table_members(entry)).unwrap_or_default()
    }

    /// Each with its page. An SVG image has a page too, but that one is not in all the lists of pages.
    pub fn frames(self) -> Vec<(BlinkObject<'a>, BlinkObject<'a>)> {
        let tables = |variables: [Option<u32>; 4], entry| {
            variables.into_iter().flatten().map(move |variable| self.table(variable, entry))
        };
        let mut frames = Vec::from_iter(tables(self.layout.frame_tables, FRAME_ENTRY).flatten());
        frames.sort_by_key(|frame| frame.address);
        frames.dedup_by_key(|frame| frame.address);
        let addresses =
            |table: Vec<BlinkObject<'_>>| BTreeSet::from_iter(table.iter().map(|it| it.address));
        let pages = Vec::from_iter(tables(self.layout.page_tables, PAGE_ENTRY).map(addresses));
        let with_page = |frame: BlinkObject<'a>| {
            let page = frame.member(self.layout.page)?;
            pages.iter().all(|list| list.contains(&page.address)).then_some((frame, page))
        };
        frames.into_iter().filter_map(with_page).collect()
    }

    /// What tells a frame of this process from one that stands for a frame of another.
    pub fn type_of(self, frame: BlinkObject<'_>) -> Option<u64> {
        Some(self.statics.wrapping_sub(self.reader.u64(frame.address)?))
    }

    fn open_pages(self, windows: WindowLayout) -> Vec<OpenPage> {
        let is_local =
            |frame: BlinkObject<'_>| self.type_of(frame) == Some(windows.local_frame_type);
        let own_origin = |frame: BlinkObject<'_>| match is_local(frame) {
            true => Some(SecurityOrigin::at(
                self.reader,
                frame.member(windows.window)?.pointer(windows.origin)?,
            )),
            false => {
                Some(SecurityOrigin::first_in(frame, REMOTE_FRAME_BYTES).map(|(_, origin)| origin))
            }
        };
        let open_page = |frame, page: BlinkObject<'_>| {
            let (origin, has_scripts_without_origin) = match own_origin(frame)? {
                Some(own) => (own.name.clone(), own.name.is_none() || own.has_other_domain),
                None => {
                    (own_origin(page.member(self.layout.main_frame)?)?.and_then(|it| it.name), true)
                }
            };
            Some(OpenPage { origin, has_scripts_without_origin })
        };
        let local = self.frames().into_iter().filter(|(frame, _)| is_local(*frame));
        let mut open =
            Vec::from_iter(local.filter_map(|(frame, page)| Some((open_page(frame, page)?, page))));
        if !open
            .array_windows()
            .all(|[one, next]| one.1.address == next.1.address || one.0 == next.0)
        {
            open.sort_by_key(|(_, page)| page.address);
            let by_page = open.chunk_by(|one, next| one.1.address == next.1.address);
            open = by_page
                .filter(|frames| !is_left_for_going_back(frames[0].1))
                .flatten()
                .cloned()
                .collect();
        }
        open.into_iter().map(|(page, _)| page).collect()
    }
}

/// Chrome keeps a page that was left, frozen, in its back-forward cache. Its `PageLifecycleState` then says
/// that it is frozen, hidden, in that cache, and has had its `pagehide` event.
fn is_left_for_going_back(page: BlinkObject<'_>) -> bool {
    let mut states =
        (8..PAGE_BYTES).step_by(8).filter_map(|it| page.reader.u32s(page.pointer(it)?, 4));
    states.any(|state| matches!(state[..], [frozen, 1, cached, 2] if [frozen, cached].map(|it| it as u8) == [1, 1]))
}

impl Heap {
    /// Ends the pause of [`Self::open_pages`], unless that was done a moment ago.
    pub fn hasten_open_pages(&mut self, now: MonotonicNs) -> bool {
        let list = &mut self.page_list;
        let may_hasten = list.next_haste <= now;
        if may_hasten {
            (list.next_reading, list.next_haste) = (now, now.plus(LONGEST_PAUSE));
        }
        may_hasten
    }

    /// `None` if they are not known, or were read a moment ago. `statics` are the executable's variables.
    pub fn open_pages(&mut self, statics: Range<u64>, now: MonotonicNs) -> Option<Vec<OpenPage>> {
        (self.page_list.next_reading <= now).then_some(())?;
        self.learn_frame_list(&statics, now);
        let before = self.reader.allowance();
        let lists =
            Lists { reader: &self.reader, statics: statics.start, layout: self.layout.frame_list? };
        if self.layout.windows.is_none() {
            let told = self.contexts.values().filter_map(|(clue, _)| match clue {
                PageClue::Origin(origin) => Some(&**origin),
                _ => None,
            });
            let known = self
                .of_build
                .windows
                .filter(|it| lists.open_pages(*it).iter().any(|page| page.origin.is_some()));
            let told = Vec::from_iter(told);
            // Only a frame with an origin can teach where that lies, so each new one is tried.
            let witnesses = discover::frame_list::fingerprint(lists);
            if known.is_some()
                || std::mem::replace(&mut self.page_list.searched, witnesses)
                    != self.page_list.searched
            {
                let found = known.map_or_else(
                    || discover::frame_list::find_windows(lists, &told),
                    |it| Ok(Some(it)),
                );
                if let Some(found) = found.transpose() {
                    self.layout.windows = self.trials.windows.run(now, known, |_| true, || found);
                }
            }
        }
        let open = self.layout.windows.map(|windows| lists.open_pages(windows));
        let cost = before.saturating_sub(self.reader.allowance()) as f64;
        let pause = Duration::from_secs_f64(cost / ALLOWANCE_PER_SECOND).min(LONGEST_PAUSE);
        self.page_list.next_reading = now.plus(pause);
        open.filter(|_| !self.reader.ran_out())
    }

    fn learn_frame_list(&mut self, statics: &Range<u64>, now: MonotonicNs) {
        let (reader, known, trial) =
            (&self.reader, self.of_build.frame_list, &mut self.trials.frame_list);
        let holds = |layout: &_| {
            !Lists { reader, statics: statics.start, layout: *layout }.frames().is_empty()
        };
        // A renderer has no frame at first, and one that serves a worker alone never has one.
        let must_pass = self.contexts.values().any(|(clue, _)| *clue != PageClue::None);
        let known = known.filter(|known| !trial.passed && holds(known));
        let may_search = trial.is_due(now) && (self.of_build.frame_list.is_none() || must_pass);
        if known.is_some() || may_search && reader.u64(statics.start).is_some() {
            let find = || discover::frame_list::find(reader, statics);
            self.layout.frame_list = trial.run(now, known, |_| true, find);
            trial.failure.take_if(|_| !must_pass || reader.ran_out());
        }
    }
}
