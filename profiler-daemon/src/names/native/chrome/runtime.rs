//! The C++ functions that V8's generated code calls, from the two tables that name them.

use super::{
    TableFailure, activity,
    functions::NamedFunction,
    pointers::{Pointers, is_identifier},
};

const MAX_ROWS: usize = 8192;

/// The rows on both sides of `known`, for as long as they have the shape.
fn table(known: u64, row_bytes: usize, is_row: impl Fn(u64) -> bool) -> impl Iterator<Item = u64> {
    let before = (0..=known).rev().step_by(row_bytes).take(MAX_ROWS);
    let first = before.take_while(|row| is_row(*row)).last();
    let rows = first.into_iter().flat_map(move |first| (first..).step_by(row_bytes));
    rows.take(MAX_ROWS).take_while(move |row| is_row(*row))
}

/// A row has its index, its name and its function.
pub fn functions(pointers: &Pointers<'_>) -> Result<Vec<NamedFunction>, TableFailure> {
    let known = "LoadIC_Miss";
    let entry = |row: u64| {
        let name = pointers.string_at(row).filter(|name| is_identifier(name))?;
        Some((pointers.function_at(row + 8)?, name))
    };
    let has_index = |index: u32, row: u64| {
        pointers.elf.read(row.wrapping_sub(8), 4).is_some_and(|bytes| bytes == index.to_le_bytes())
    };
    let tables = pointers.to_string(known).into_iter();
    let rows = tables.flat_map(|known| (0..).zip(table(known, 32, |row| entry(row).is_some())));
    let functions: Vec<_> = rows
        .filter(|(index, row)| has_index(*index, *row))
        .filter_map(|(_, row)| entry(row))
        // These repeat other rows.
        .filter(|(_, name)| !name.starts_with('_'))
        .map(|(address, name)| {
            (address, format!("Runtime_{name}").into(), activity::of_runtime(&name))
        })
        .collect();
    (!functions.is_empty()).then_some(functions).ok_or(TableFailure::RuntimeFunctions { known })
}

/// A row has a name, a kind and, if the builtin is written in C++, its function.
pub fn cpp_builtins(pointers: &Pointers<'_>) -> Result<Vec<NamedFunction>, TableFailure> {
    let known = "JsonParse";
    let is_row = |row: u64| pointers.at(row + 8).is_none() && pointers.string_at(row).is_some();
    let tables = pointers.to_string(known).into_iter();
    let tables = tables.filter(|known| pointers.function_at(known + 16).is_some());
    let functions: Vec<_> = tables
        .flat_map(|known| table(known, 24, is_row))
        .filter_map(|row| Some((pointers.function_at(row + 16)?, pointers.string_at(row)?)))
        .map(|(address, name)| {
            (address, format!("Builtin_{name}").into(), activity::of_runtime(&name))
        })
        .collect();
    (!functions.is_empty()).then_some(functions).ok_or(TableFailure::CppBuiltins { known })
}
