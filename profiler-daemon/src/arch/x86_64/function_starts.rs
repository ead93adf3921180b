//! Where C++ functions begin, in code without symbols.

use super::instructions::PADDING;
use std::ops::Range;

pub const ALIGNMENT: usize = 16;

/// A prologue is `push rbp` and `mov rbp, rsp`.
const PUSH_FRAME_POINTER: u8 = 0x55;
const SET_FRAME_POINTER: [u8; 3] = [0x48, 0x89, 0xe5];
const LONGEST_PROLOGUE: usize = 96;

/// Takes the two bytes before an aligned address, and those from it on. A function that does not
/// begin with the prologue follows padding, and is neither padding nor a trap.
fn follows_padding(bytes: &[u8]) -> bool {
    match bytes {
        [_, _, PADDING, ..] | [_, _, 0x0f, 0x0b, ..] => false,
        [PADDING | 0xc3, PADDING, _, ..] => true,
        _ => false,
    }
}

/// Takes code that starts at an aligned address, and where in it the frame pointer is set. GCC
/// moves other instructions between the two of a prologue.
fn start_of_prologue(code: &[u8], second: usize) -> usize {
    let aligned = second - second % ALIGNMENT;
    let earlier = (second.saturating_sub(LONGEST_PROLOGUE)..=aligned).rev().step_by(ALIGNMENT);
    let mut likely = second.checked_sub(1).into_iter().chain(earlier);
    likely.find(|offset| code.get(*offset) == Some(&PUSH_FRAME_POINTER)).unwrap_or(aligned)
}

pub fn find(code: &[u8], inner: Range<usize>) -> Vec<usize> {
    let from_first = code.get(inner.start..).unwrap_or_default();
    let prologues = memchr::memmem::find_iter(from_first, &SET_FRAME_POINTER)
        .map(|second| inner.start + start_of_prologue(from_first, second));
    let is_padded = |offset: &usize| {
        offset.checked_sub(2).and_then(|it| code.get(it..)).is_some_and(follows_padding)
    };
    prologues.chain(inner.clone().step_by(ALIGNMENT).filter(is_padded)).collect()
}
