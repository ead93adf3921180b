//! Gets past a leaf in a library that keeps no frame pointers. This finds a chain of frames that
//! leads to the thread's root, and copies the stack below it. With that copy and the library's own
//! tables, the daemon works out the callers, and where the chain truly begins.

use crate::{
    Scratch,
    process::Thread,
    walk::{CONTINUE, STOP, opaque, read_user, repeat},
};
use core::ops::Range;

/// It never crosses a page, as its address is a multiple of its size.
type Piece = [u64; PIECE_WORDS];
const PIECE_WORDS: usize = 64;
const PIECE_BYTES: u64 = 8 * PIECE_WORDS as u64;
/// FreeType's rasterizer has a frame of 17 KiB.
const MAX_COPIED_BYTES: u64 = 24 << 10;
/// A function may keep values this far below the stack pointer.
const RED_ZONE_BYTES: u64 = 128;
/// A chain may begin with leftovers of earlier calls, so the copy reaches past its start.
const MARGIN_BYTES: u64 = 1 << 10;
/// Leftovers are never this long.
const CONVINCING_LINKS: u64 = 96;
/// Until a thread's root is known, this has to do.
const LIKELY_LINKS: u64 = 8;
/// It is the highest bit that is set in an address of code or of a stack.
const ADDRESS_BIT: u32 = 46;
const MAX_STACK_BYTES: u64 = 8 << 20;
const MAX_STEPS: u32 = 4096;

#[repr(C)]
pub struct State {
    /// The lowest frame that is known to lead to the root.
    goal: u64,
    candidate: u64,
    /// How far the candidate has been followed. Zero while the stack is searched for the next.
    link: u64,
    links: u64,
    enough_links: u64,
    /// The next word to look at or to copy, and where that ends.
    place: u64,
    end: u64,
    only_addresses: u64,
    piece: Piece,
}

/// Takes where a walk from Chrome's own code has ended. A broken chain ends lower, and seldom twice
/// at one place.
#[inline(always)]
pub fn note_end(thread: &mut Thread, end: u64) {
    if end == thread.last_end && end > thread.root {
        thread.root = end;
    }
    thread.last_end = end;
}

/// Returns the frame pointer to walk from, and how far the stack is to be copied.
#[inline(always)]
pub fn find_chain(scratch: &mut Scratch, thread: &Thread, sp: u64, bp: u64) -> (u64, u64) {
    let root = if thread.root == 0 { thread.last_end } else { thread.root };
    // The thread may have switched to another stack.
    let (state, knows_root) = (&mut scratch.library, root >= sp);
    (state.goal, state.enough_links) =
        if knows_root { (root, CONVINCING_LINKS) } else { (sp + MAX_STACK_BYTES, LIKELY_LINKS) };
    (state.candidate, state.links) = (bp, 0);
    (state.link, state.place, state.end) =
        (if bp < sp { 0 } else { bp }, sp & !7, sp + MAX_COPIED_BYTES);
    read_user(&mut state.piece, sp & !(PIECE_BYTES - 1));
    repeat(scratch, MAX_STEPS, search);
    // A thread's stack ends below its thread pointer, unless it is the main one.
    let thread_pointer = scratch.trailer.thread_pointer;
    let top = if thread_pointer > sp { thread_pointer } else { u64::MAX };
    match opaque(scratch.library.goal) {
        first if first == sp + MAX_STACK_BYTES => (bp, top),
        first if !knows_root => (first, top),
        first if first == bp => (bp, bp + RED_ZONE_BYTES),
        first => (first, first + MARGIN_BYTES),
    }
}

extern "C" fn search(_index: u64, argument: &mut &mut Scratch) -> u64 {
    let (bp, state) = (argument.record.header.leaf.bp, &mut argument.library);
    let link = state.link;
    if link == 0 {
        return state.find_candidate();
    } else if link == state.goal || state.links >= state.enough_links {
        (state.goal, state.link) = (state.candidate, 0);
        return if state.candidate == bp { STOP } else { CONTINUE };
    }
    read_user(&mut state.link, link);
    state.links += 1;
    if state.link <= link || state.link > state.goal {
        state.link = 0;
    }
    CONTINUE
}

impl State {
    /// A library that uses the register saves its value, which points higher up the stack.
    #[inline(always)]
    fn find_candidate(&mut self) -> u64 {
        let place = self.place;
        if place >= self.goal.min(self.end)
            || place.is_multiple_of(PIECE_BYTES) && !read_user(&mut self.piece, place)
        {
            return STOP;
        }
        let word = self.piece[opaque(place as usize / 8) % PIECE_WORDS];
        if word > place && word < self.goal && word.is_multiple_of(8) {
            (self.candidate, self.link, self.links) = (word, word, 0);
        }
        self.place += 8;
        CONTINUE
    }
}

/// Appends that part of the stack to the record, as far as there is room. Returns the address of its
/// start. A process that is not admitted gives away only the words that look like addresses.
#[inline(always)]
pub fn copy_stack(scratch: &mut Scratch, part: Range<u64>, only_addresses: bool) -> u64 {
    let (state, start) =
        (&mut scratch.library, part.start.wrapping_sub(RED_ZONE_BYTES) & !(PIECE_BYTES - 1));
    (state.place, state.end, state.only_addresses) = (start, part.end, only_addresses.into());
    repeat(scratch, (MAX_COPIED_BYTES / PIECE_BYTES) as u32, copy_piece);
    start
}

extern "C" fn copy_piece(_index: u64, argument: &mut &mut Scratch) -> u64 {
    let Scratch { record, words_used, library: state, .. } = &mut **argument;
    let Some(room) = record.room::<Piece>(*words_used) else { return STOP };
    if state.place >= state.end || !read_user(room, state.place) {
        return STOP;
    }
    if state.only_addresses != 0 {
        // With no branch, the verifier has one path to follow.
        room.iter_mut().for_each(|word| {
            *word &= (opaque(*word >> ADDRESS_BIT ^ 1).wrapping_sub(1) as i64 >> 63) as u64
        });
    }
    *words_used += PIECE_WORDS as u64;
    state.place += PIECE_BYTES;
    CONTINUE
}
