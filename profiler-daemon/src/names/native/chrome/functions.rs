//! Where a C++ function starts and ends, and the strings that it refers to, without symbols.

use super::pointers;
use crate::{arch::Facts, names::native::elf::Elf};
use renderprof_core::profile::Category;
use std::ops::Range;

/// Most functions are found within the first, and the longest within the last.
const REACHES: [u64; 3] = [1 << 10, 16 << 10, 256 << 10];
const MAX_STRINGS: usize = 256;
const MAX_BYTES_TO_A_CALL: u64 = 256;

/// Its address, its name and what it does.
pub type NamedFunction = (u64, Box<str>, Category);

/// The function that holds `address`. A profile-guided build packs its cold functions with no
/// alignment, so every prologue counts as a start. That splits a function whose prologue comes
/// late, which costs its name but never gives it a neighbour's.
pub fn extent(elf: &Elf, text: &Range<u64>, address: u64) -> Option<Range<u64>> {
    let Facts { function_alignment: alignment, function_margin_bytes: margin, .. } =
        *elf.arch.facts();
    let aligned = address - address % alignment;
    REACHES.iter().find_map(|reach| {
        let first = aligned.saturating_sub(*reach).max(text.start.next_multiple_of(alignment));
        let end = (aligned + reach).min(text.end);
        let (lead_in, length) = (margin.min(first - text.start), end.checked_sub(first)?);
        let code = elf.read(first - lead_in, lead_in + length + margin)?;
        let starts = elf.arch.function_starts(&code, lead_in as usize..(lead_in + length) as usize);
        let starts = starts.into_iter().map(|offset| first - lead_in + offset as u64);
        let (before, after): (Vec<_>, Vec<_>) = starts.partition(|start| *start <= address);
        let next = after.into_iter().min().or((end == text.end).then_some(end));
        Some(before.into_iter().max()?..next?)
    })
}

/// The first function that is called, or jumped to, from this instruction on.
pub fn next_callee(elf: &Elf, address: u64) -> Option<u64> {
    elf.arch.first_callee(address, &elf.read(address, MAX_BYTES_TO_A_CALL)?)
}

pub fn strings(elf: &Elf, function: &Range<u64>, constants: &Range<u64>) -> Vec<String> {
    let code = elf.read(function.start, function.end - function.start).unwrap_or_default();
    let targets = elf.arch.references(function.start, &code).into_iter().map(|(_, target)| target);
    let constants = targets.filter(|target| constants.contains(target)).take(MAX_STRINGS);
    constants.filter_map(|target| pointers::string(elf, target)).collect()
}
