//! Blink has variables that point to hash tables of all frames and of all pages. A frame refers to
//! itself and to its page, whose main frame refers to that page again.

use crate::names::heap::{
    failure::LayoutFailure,
    layout::{FrameListLayout, WindowLayout},
    memory::MemoryReader,
    oilpan::{BlinkObject, SHIFTS, SecurityOrigin},
    page_list::{FRAME_ENTRY, Lists, PAGE_ENTRY},
    text::is_pointer,
};

const MAX_STATIC_BYTES: u64 = 16 << 20;
/// The part of a frame or a page that has its links to the others.
const LINKS_BYTES: u32 = 128;
/// In a frame: the link to itself.
const ITSELF: u32 = 8;
const WINDOW_BYTES: u32 = 640;
const MAX_WITNESSES: usize = 16;

fn links() -> impl Iterator<Item = u32> {
    (ITSELF + 4..LINKS_BYTES).step_by(4)
}

fn is_frame(object: &BlinkObject<'_>) -> bool {
    object.is_in_field(*object, ITSELF)
}

/// The fields of its page and of that page's main frame. Its window comes later, and leads back too.
fn way_to_main_frame(frame: BlinkObject<'_>) -> Option<(u32, u32)> {
    links().find_map(|field| {
        let page = frame.member(field).filter(|page| !is_frame(page))?;
        let is_main = |main: BlinkObject<'_>| is_frame(&main) && page.is_in_field(main, field);
        Some((field, links().find(|main| page.member(*main).is_some_and(is_main))?))
    })
}

pub fn find(
    reader: &MemoryReader,
    statics: &std::ops::Range<u64>,
) -> Result<FrameListLayout, LayoutFailure> {
    let words = ((statics.end - statics.start).min(MAX_STATIC_BYTES) / 8) as u32;
    let variables = (0..).step_by(8).zip(reader.u64s(statics.start, words).unwrap_or_default());
    // Most variables that point anywhere point into the executable.
    let is_far = |address: &u64| is_pointer(address) && address.abs_diff(statics.start) >= 1 << 32;
    let object = |address, shift| BlinkObject { reader, address, shift };
    let widest = SHIFTS[SHIFTS.len() - 1];
    let tables = Vec::from_iter(variables.filter(|(_, address)| {
        is_far(address) && object(*address, widest).table_members(PAGE_ENTRY).is_some()
    }));
    let members = |shift, entry| {
        tables.iter().filter_map(move |(variable, address)| {
            Some((*variable, object(*address, shift).table_members(entry)?))
        })
    };
    let first_four = |mut found: std::vec::IntoIter<u32>| [(); 4].map(|()| found.next());
    let with_shift = |shift| {
        let of_frames =
            members(shift, FRAME_ENTRY).filter(|(_, all)| all.first().is_some_and(is_frame));
        let (frame_tables, frames): (Vec<_>, Vec<_>) = of_frames.unzip();
        let mut frames = frames.into_iter().flatten().take(MAX_WITNESSES);
        let (page, main_frame) = frames.find_map(way_to_main_frame)?;
        let is_page = |it: &BlinkObject<'_>| {
            it.member(main_frame).is_some_and(|main| is_frame(&main) && it.is_in_field(main, page))
        };
        let of_pages = members(shift, PAGE_ENTRY).filter(|(_, all)| all.iter().any(is_page));
        let page_tables = Vec::from_iter(of_pages.map(|(variable, _)| variable));
        (!page_tables.is_empty()).then(|| FrameListLayout {
            shift,
            frame_tables: first_four(frame_tables.into_iter()),
            page_tables: first_four(page_tables.into_iter()),
            page,
            main_frame,
        })
    };
    SHIFTS.into_iter().find_map(with_shift).ok_or(LayoutFailure::FrameList { tables: tables.len() })
}

/// It changes when a frame comes, goes or navigates.
pub fn fingerprint(lists: Lists<'_>) -> Vec<u32> {
    let frames = lists.frames().into_iter().take(MAX_WITNESSES);
    frames
        .filter_map(|(frame, _)| lists.reader.u32s(frame.address, LINKS_BYTES / 4))
        .flatten()
        .collect()
}

/// `told` are the origins that scripts have had. `None` if no frame is known to have an origin.
pub fn find_windows(
    lists: Lists<'_>,
    told: &[&str],
) -> Result<Option<WindowLayout>, LayoutFailure> {
    let frames = lists.frames();
    let found = frames.iter().take(MAX_WITNESSES).filter_map(|(frame, page)| {
        let leads_back =
            |window: &BlinkObject<'_>| links().any(|it| frame.is_in_field(*window, it));
        links().filter(|field| *field > lists.layout.page).find_map(|window| {
            let object = frame.member(window).filter(|it| !is_frame(it) && leads_back(it))?;
            let (origin, SecurityOrigin { name, .. }) =
                SecurityOrigin::first_in(object, WINDOW_BYTES)?;
            // The window of a frame with no origin may still point to its main frame's.
            let is_own = frame.is_in_field(*page, lists.layout.main_frame)
                || name.is_some_and(|name| told.contains(&&*name));
            is_own.then_some(WindowLayout {
                window,
                origin,
                local_frame_type: lists.type_of(*frame)?,
            })
        })
    });
    match found.min() {
        None if !told.is_empty() && !frames.is_empty() => {
            Err(LayoutFailure::FrameOrigin { frames: frames.len() })
        }
        found => Ok(found),
    }
}
