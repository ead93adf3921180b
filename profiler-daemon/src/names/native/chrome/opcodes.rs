//! How many operands each opcode of V8's deoptimization data has.

use super::TableFailure;
use crate::names::native::elf::Elf;

/// Those of the arguments' length, of the two opcodes that begin a translation, and of a value.
const AROUND_BEGIN: [u32; 4] = [0, 3, 3, 1];
/// The table ends with the opcodes that update feedback and that copy from another translation.
const LAST_TWO: [u8; 2] = [2, 1];
/// On each side of those that begin a translation.
const MAX_OPCODES: usize = 64;
const MAX_OPERANDS: u32 = 8;
const MAX_CANDIDATES: usize = 256;

/// Nothing marks the table's end, so this may run on past it. The heap then tells where it ends.
pub fn operand_counts(elf: &Elf) -> Result<Vec<u8>, TableFailure> {
    let wanted = AROUND_BEGIN.map(u32::to_le_bytes);
    let places = elf.find(elf.section(".rodata"), wanted.as_flattened()).take(MAX_CANDIDATES);
    let mut candidates = 0;
    let found = places.inspect(|_| candidates += 1).find_map(|place| table_around(elf, place));
    found.ok_or(TableFailure::OperandCounts { candidates })
}

fn table_around(elf: &Elf, place: u64) -> Option<Vec<u8>> {
    let reach = 4 * MAX_OPCODES as u64;
    let bytes = elf.read(place.checked_sub(reach)?, 2 * reach)?;
    let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));
    // It starts with an interpreted frame that returns a value, one that does not, and two of builtins.
    let is_start = |counts: &[u32; 4]| matches!(*counts, [with, without, 3, 3] if without >= 3 && with.checked_sub(without) == Some(2));
    let start = words.get(..MAX_OPCODES)?.array_windows().rposition(is_start)?;
    let small = words[start..].iter().take_while(|count| **count <= MAX_OPERANDS);
    let mut counts = Vec::from_iter(small.map(|count| *count as u8));
    let last_two = counts.array_windows().rposition(|counts| *counts == LAST_TWO)?;
    counts.truncate(last_two + LAST_TWO.len());
    (start + last_two > MAX_OPCODES).then_some(counts)
}
