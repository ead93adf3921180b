//! All that takes a pass over the whole file, and so is cached. A table that is not found is empty.

use super::{bindings, builtins::Builtins, pointers::Pointers, runtime};
use crate::native::elf::Elf;
use renderprof_core::profile::Category;
use serde::{Deserialize, Serialize};

/// The crash keys in which Chrome, though not the headless shell, lists a renderer's origins.
const ORIGIN_KEYS: [&str; 3] = ["loaded-origin-0", "loaded-origin-1", "loaded-origin-2"];
/// The operand counts of the translation opcodes start with those of the four JavaScript frames.
const FIRST_OPERAND_COUNTS: [u32; 4] = [6, 4, 3, 3];
const MAX_OPCODES: u64 = 96;

/// Its address, its name and what it does.
pub type NamedFunction = (u64, Box<str>, Category);

#[derive(Default, Serialize, Deserialize)]
pub struct Tables {
    pub builtins: Builtins,
    /// In order of address.
    functions: Vec<NamedFunction>,
    /// For each opcode of deoptimization data.
    pub operand_counts: Vec<u8>,
    /// The address of each key's pointer to its name.
    pub(super) origin_keys: Vec<u64>,
}

impl Tables {
    pub(super) fn read(elf: &Elf) -> Self {
        let pointers = Pointers::read(elf);
        let mut functions = runtime::functions(&pointers);
        functions.extend(runtime::cpp_builtins(&pointers));
        functions.extend(bindings::functions(&pointers));
        // The linker folds equal functions into one, which then has no one name.
        functions.sort();
        functions.dedup();
        let sole = functions.chunk_by(|one, next| one.0 == next.0).filter(|same| same.len() == 1);
        Self {
            functions: sole.flatten().cloned().collect(),
            builtins: Builtins::read(&pointers).unwrap_or_default(),
            operand_counts: operand_counts(elf).unwrap_or_default(),
            origin_keys: ORIGIN_KEYS.iter().flat_map(|key| pointers.to_string(key).pop()).collect(),
        }
    }

    pub fn has_functions(&self) -> bool {
        !self.functions.is_empty()
    }

    pub(super) fn function_at(&self, start: u64) -> Option<(&str, Category)> {
        let index = self.functions.binary_search_by_key(&start, |function| function.0).ok()?;
        self.functions.get(index).map(|(_, name, category)| (&**name, *category))
    }
}

/// After the two opcodes that begin a translation, with three operands each, only the last but
/// one has two.
fn operand_counts(elf: &Elf) -> Option<Vec<u8>> {
    let start = FIRST_OPERAND_COUNTS.map(u32::to_le_bytes);
    elf.find(elf.section(".rodata"), start.as_flattened()).take(64).find_map(|address| {
        let bytes = elf.read(address, 4 * MAX_OPCODES)?;
        let words = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
        let mut counts: Vec<u8> =
            words.map_while(|count| (count <= 6).then_some(count as u8)).collect();
        let begin = counts.array_windows().position(|counts| *counts == [0, 3, 3, 1])?;
        let last_two = counts[begin..].array_windows().position(|counts| *counts == [2, 1])?;
        counts.truncate(begin + last_two + 2);
        Some(counts)
    })
}
