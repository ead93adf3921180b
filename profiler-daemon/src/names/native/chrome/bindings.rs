//! The functions behind the DOM's methods and attributes. Each interface has tables of names and
//! functions, which its installer passes to one of a few functions of Blink's.

use super::{
    TableFailure, functions,
    functions::NamedFunction,
    interfaces::Interfaces,
    pointers::{Pointers, is_identifier},
};
use crate::clock;
use renderprof_core::profile::Category;
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::Duration;

/// Chromium has a fifth of either.
const MAX_ENTRIES: usize = 1 << 18;
const MAX_TABLES: usize = 1 << 15;
const MAX_REFERENCES: usize = 1 << 21;
const MAX_ROW_BYTES: u64 = 64;
/// Each of Blink's functions takes at least one in so many of the tables.
const RAREST_RECEIVER: usize = 256;
/// Chromium takes a tenth of a second on a server, and over three under an emulator.
const MAX_CPU_TIME: Duration = Duration::from_secs(6);

struct Table {
    interface: Option<String>,
    /// The function that the installer passes it to.
    receiver: u64,
}

pub fn functions(pointers: &Pointers<'_>) -> Result<Vec<NamedFunction>, TableFailure> {
    let Pointers { elf, text, constants, .. } = pointers;
    let (data, interfaces) = (elf.section(".data.rel.ro"), Interfaces::find(pointers));
    let references =
        elf.blocks(text.clone(), elf.arch.facts().reference_bytes).flat_map(|(start, code)| {
            let all = elf.arch.references(start, &code).into_iter();
            all.filter(|(_, target)| data.contains(target)).map(|(site, target)| (target, site))
        });
    let mut references: Vec<_> = references.take(MAX_REFERENCES).collect();
    references.sort_unstable();

    let deadline = clock::thread_cpu_time() + MAX_CPU_TIME;
    let table_used_at = |site: u64| {
        let interface = interfaces.of_installer(site);
        Some(Table { interface, receiver: functions::next_callee(elf, site)? })
    };
    let mut tables: FxHashMap<u64, Option<Table>> = FxHashMap::default();
    let mut tables_of_receivers = FxHashMap::<u64, FxHashSet<u64>>::default();
    let (mut functions, mut last_row) = (Vec::new(), 0);
    let entries = pointers.iter().filter(|(place, target)| {
        constants.contains(target)
            && data.contains(place)
            && pointers.at(place + 8).is_some_and(|function| text.contains(&function))
    });
    for (entry, name) in entries.take(MAX_ENTRIES) {
        let after = references.partition_point(|(table, _)| *table <= entry);
        let Some((table, site)) = references.get(after.wrapping_sub(1)) else { continue };
        if tables.len() >= MAX_TABLES {
            break;
        }
        // After a gap comes a table that no code refers to directly.
        if entry - last_row.max(*table) > MAX_ROW_BYTES {
            continue;
        }
        last_row = entry;
        // A part of the names must not pass for all, nor stay in the cache.
        if !tables.contains_key(table) && clock::thread_cpu_time() > deadline {
            return Err(TableFailure::SlowBindings { tables: tables.len(), allowed: MAX_CPU_TIME });
        }
        let Some(Table { interface, receiver }) =
            tables.entry(*table).or_insert_with(|| table_used_at(*site))
        else {
            continue;
        };
        // In some versions a row has the interface's name between the member's and the function.
        let before = entry.checked_sub(8).filter(|before| before >= table);
        let (interface, member) = match before.and_then(|before| pointers.string_at(before)) {
            Some(member) => (interfaces.named_at(name), Some(member)),
            None => (interface.clone(), pointers.string_at(entry)),
        };
        let Some((interface, member)) = interface.zip(member.filter(|it| is_identifier(it))) else {
            continue;
        };
        tables_of_receivers.entry(*receiver).or_default().insert(*table);
        for (place, prefix) in [(entry + 8, ""), (entry + 16, "set ")] {
            let name = format!("{prefix}{interface}.{member}").into();
            let function = pointers.function_at(place).map(|start| (start, name, Category::Dom));
            functions.extend(function.map(|function| (*receiver, function)));
        }
    }

    // Other code can use a table of names and functions, and a word such as "GPU" too.
    let fewest = tables_of_receivers.values().map(FxHashSet::len).sum::<usize>() / RAREST_RECEIVER;
    functions.retain(|(receiver, _)| {
        tables_of_receivers.get(receiver).is_some_and(|it| it.len() > fewest)
    });
    let functions = Vec::from_iter(functions.into_iter().map(|(_, function)| function));
    let (type_names, references) = (interfaces.likely_names(), references.len());
    (!functions.is_empty())
        .then_some(functions)
        .ok_or(TableFailure::Bindings { type_names, references })
}
