//! Where a C++ function starts and ends, and the strings that it refers to, without symbols.

use super::pointers::{self, PADDING};
use crate::native::elf::Elf;
use std::ops::Range;

const ALIGNMENT: u64 = 16;
/// Most functions are found within the first, and the longest within the last.
const REACHES: [u64; 3] = [1 << 10, 16 << 10, 256 << 10];
const MAX_STRINGS: usize = 256;
/// `lea register, [rip + distance]`
pub const LEA_BYTES: usize = 7;
const LEA: u8 = 0x8d;

/// Takes the two bytes before an aligned address and the four after it. A function either
/// pushes a frame, or follows padding and is neither padding nor a trap.
fn is_start(bytes: &[u8]) -> bool {
    match bytes {
        [_, _, 0x55, 0x48, 0x89, 0xe5, ..] => true,
        [_, _, PADDING, ..] | [_, _, 0x0f, 0x0b, ..] => false,
        [PADDING | 0xc3, PADDING, _, ..] => true,
        _ => false,
    }
}

/// The function that holds `address`.
pub fn extent(elf: &Elf, text: &Range<u64>, address: u64) -> Option<Range<u64>> {
    let aligned = address - address % ALIGNMENT;
    REACHES.iter().find_map(|reach| {
        let first = aligned.saturating_sub(*reach).max(text.start.next_multiple_of(ALIGNMENT));
        let end = (aligned + reach).min(text.end);
        let code = elf.read(first.checked_sub(2)?, end.checked_sub(first)? + 6)?;
        let starts_at = |place: &u64| code.get((place - first) as usize..).is_some_and(is_start);
        let start = (first..=aligned).rev().step_by(ALIGNMENT as usize).find(starts_at)?;
        let next = (aligned + ALIGNMENT..end).step_by(ALIGNMENT as usize).find(starts_at);
        Some(start..next.or((end == text.end).then_some(end))?)
    })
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
