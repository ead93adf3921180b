//! Several symbols can name one address: a function's aliases, and functions that the linker has merged
//! because their code is the same. Such code must get the same name in every build, or it shows up in `diff`.

use object::{
    LittleEndian as LE,
    elf::{STT_FUNC, Sym64},
    pod,
};
use std::{fs::File, ops::Range, os::unix::fs::FileExt};

const SYMBOL_BYTES: u64 = size_of::<Sym64<LE>>() as u64;
/// Names are told apart by so much of them.
const COMPARED_BYTES: usize = 512;

/// Places in a file.
pub struct SymbolTable {
    pub symbols: Range<u64>,
    pub names: Range<u64>,
}

/// Of each address's symbols, erases all from `file` but that with the shortest name.
/// Returns the addresses at which different C++ functions were merged.
pub fn keep_one_each(file: &File, table: &SymbolTable) -> Option<Vec<u64>> {
    let count = (table.symbols.end - table.symbols.start) / SYMBOL_BYTES;
    let mut bytes = vec![0; (count * SYMBOL_BYTES) as usize];
    file.read_exact_at(&mut bytes, table.symbols.start).ok()?;
    let symbols: &mut [Sym64<LE>] = pod::slice_from_all_bytes_mut(&mut bytes).ok()?;
    let mut functions: Vec<_> = symbols
        .iter_mut()
        .filter(|symbol| symbol.st_type() == STT_FUNC && symbol.st_size.get(LE) > 0)
        .collect();
    functions.sort_unstable_by_key(|symbol| symbol.st_value.get(LE));

    let mut merged = Vec::new();
    let groups = functions.chunk_by_mut(|one, other| one.st_value == other.st_value);
    for group in groups.filter(|group| group.len() > 1) {
        // Most groups are a C library's aliases, whose names need no second reading.
        let mut has_cpp = false;
        let name = |index: usize| name_of(file, table, group[index]);
        let (_, shortest, kept) = (0..group.len())
            .map(|it| (name(it), it))
            .inspect(|(name, _)| has_cpp |= is_in_a_scope(name))
            .map(|(name, it)| (name.len(), name, it))
            .min()?;
        if has_cpp && (0..group.len()).any(|it| are_different_functions(&shortest, &name(it))) {
            merged.push(group[kept].st_value.get(LE));
        }
        group.swap(0, kept);
        group[1..].iter_mut().for_each(|symbol| **symbol = Sym64::default());
    }
    file.write_all_at(&bytes, table.symbols.start).ok()?;
    Some(merged)
}

fn name_of(file: &File, table: &SymbolTable, symbol: &Sym64<LE>) -> Vec<u8> {
    let mut bytes = [0; COMPARED_BYTES];
    // A name that lies outside the file is empty.
    let _ =
        file.read_at(&mut bytes, table.names.start.saturating_add(symbol.st_name.get(LE).into()));
    bytes.iter().copied().take_while(|byte| *byte != 0).collect()
}

fn is_in_a_scope(name: &[u8]) -> bool {
    name.starts_with(b"_ZN")
}

/// A name in a class or namespace is no alias, except that the variants of a constructor or
/// destructor differ in one letter.
fn are_different_functions(one: &[u8], other: &[u8]) -> bool {
    let differences = one.iter().zip(other).filter(|(one, other)| one != other).count();
    (is_in_a_scope(one) || is_in_a_scope(other)) && (one.len() != other.len() || differences > 1)
}
