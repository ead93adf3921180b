//! Where a C++ function starts and ends, and the strings that it refers to, without symbols.

use super::pointers::{self, JUMP, PADDING};
use crate::names::native::elf::Elf;
use iced_x86::{Code, Decoder, DecoderOptions};
use renderprof_core::profile::Category;
use std::ops::Range;

const ALIGNMENT: u64 = 16;
/// Most functions are found within the first, and the longest within the last.
const REACHES: [u64; 3] = [1 << 10, 16 << 10, 256 << 10];
const MAX_STRINGS: usize = 256;
/// `lea register, [rip + distance]`
pub const LEA_BYTES: usize = 7;
const LEA: u8 = 0x8d;

/// Its address, its name and what it does.
pub type NamedFunction = (u64, Box<str>, Category);

/// A prologue is `push rbp` and `mov rbp, rsp`.
const PUSH_FRAME_POINTER: u8 = 0x55;
const SET_FRAME_POINTER: [u8; 3] = [0x48, 0x89, 0xe5];
const LONGEST_PROLOGUE: usize = 96;
const CALL: u8 = 0xe8;
const MAX_BYTES_TO_A_CALL: u64 = 256;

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
    let aligned = second - second % ALIGNMENT as usize;
    let earlier =
        (second.saturating_sub(LONGEST_PROLOGUE)..=aligned).rev().step_by(ALIGNMENT as usize);
    let mut likely = second.checked_sub(1).into_iter().chain(earlier);
    likely.find(|offset| code.get(*offset) == Some(&PUSH_FRAME_POINTER)).unwrap_or(aligned)
}

/// The function that holds `address`. A profile-guided build packs its cold functions with no
/// alignment, so every prologue counts as a start. That splits a function whose prologue comes
/// late, which costs its name but never gives it a neighbour's.
pub fn extent(elf: &Elf, text: &Range<u64>, address: u64) -> Option<Range<u64>> {
    let aligned = address - address % ALIGNMENT;
    REACHES.iter().find_map(|reach| {
        let first = aligned.saturating_sub(*reach).max(text.start.next_multiple_of(ALIGNMENT));
        let end = (aligned + reach).min(text.end);
        let code = elf.read(first.checked_sub(2)?, end.checked_sub(first)? + 6)?;
        let from_first = code.get(2..)?;
        let prologues = memchr::memmem::find_iter(from_first, &SET_FRAME_POINTER)
            .map(|second| start_of_prologue(from_first, second));
        let is_padded = |offset: &usize| code.get(*offset..).is_some_and(follows_padding);
        let padded = (0..(end - first) as usize).step_by(ALIGNMENT as usize).filter(is_padded);
        let starts = prologues.chain(padded).map(|offset| first + offset as u64);
        let (before, after): (Vec<_>, Vec<_>) = starts.partition(|start| *start <= address);
        let next = after.into_iter().min().or((end == text.end).then_some(end));
        Some(before.into_iter().max()?..next?)
    })
}

/// Where the code calls or jumps to. A few are bytes of other instructions.
pub fn callees(start: u64, code: &[u8]) -> impl Iterator<Item = u64> {
    memchr::memchr2_iter(CALL, JUMP, code).filter_map(move |offset| {
        let [_, distance @ ..] = *code[offset..].first_chunk::<5>()?;
        Some((start + offset as u64 + 5).wrapping_add_signed(i32::from_le_bytes(distance).into()))
    })
}

/// The first function that is called, or jumped to, from this instruction on.
pub fn next_callee(elf: &Elf, address: u64) -> Option<u64> {
    let code = elf.read(address, MAX_BYTES_TO_A_CALL)?;
    let mut instructions = Decoder::with_ip(64, &code, address, DecoderOptions::NONE).into_iter();
    let call =
        instructions.find(|it| matches!(it.code(), Code::Call_rel32_64 | Code::Jmp_rel32_64));
    Some(call?.near_branch_target())
}

/// Each instruction that loads an address, with that address. A few are bytes of other instructions.
pub fn references(start: u64, code: &[u8]) -> impl Iterator<Item = (u64, u64)> {
    memchr::memchr_iter(LEA, code).filter_map(move |opcode| {
        let offset = opcode.checked_sub(1)?;
        let [prefix, _, operands, distance @ ..] = *code[offset..].first_chunk::<LEA_BYTES>()?;
        let site = start + offset as u64;
        let target =
            (site + LEA_BYTES as u64).wrapping_add_signed(i32::from_le_bytes(distance).into());
        (matches!(prefix, 0x48 | 0x4c) && operands & 0xc7 == 5).then_some((site, target))
    })
}

pub fn strings(elf: &Elf, function: &Range<u64>, constants: &Range<u64>) -> Vec<String> {
    let code = elf.read(function.start, function.end - function.start).unwrap_or_default();
    let targets = references(function.start, &code).map(|(_, target)| target);
    let constants = targets.filter(|target| constants.contains(target)).take(MAX_STRINGS);
    constants.filter_map(|target| pointers::string(elf, target)).collect()
}
