//! The functions behind the DOM's methods and attributes. Each interface has tables of names and
//! functions, and an installer whose code refers to both those tables and the interface's name.

use super::{
    TableFailure, functions,
    pointers::{Pointers, is_identifier},
    tables::NamedFunction,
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
const MAX_NAMES_IN_AN_INSTALLER: usize = 256;
/// Chromium takes a tenth of a second.
const MAX_CPU_TIME: Duration = Duration::from_secs(3);

pub fn functions(pointers: &Pointers<'_>) -> Result<Vec<NamedFunction>, TableFailure> {
    let Pointers { elf, text, constants, .. } = pointers;
    let data = elf.section(".data.rel.ro");
    let strings = || pointers.iter().filter(|(_, target)| constants.contains(target));
    let is_function = |place: u64| pointers.at(place).is_some_and(|target| text.contains(&target));

    // A type's description has the function that installs it two words before its name.
    let type_names = strings().filter(|(place, _)| is_function(place.wrapping_sub(16)));
    let type_names: FxHashSet<u64> = type_names.map(|(_, name)| name).collect();
    let references =
        elf.blocks(text.clone(), functions::LEA_BYTES as u64 - 1).flat_map(|(start, code)| {
            let to_data =
                functions::references(start, &code).filter(|(_, target)| data.contains(target));
            to_data.map(|(site, target)| (target, site)).collect::<Vec<_>>()
        });
    let mut references: Vec<_> = references.take(MAX_REFERENCES).collect();
    references.sort_unstable();

    let deadline = clock::thread_cpu_time() + MAX_CPU_TIME;
    let interface_at = |site: u64| {
        (clock::thread_cpu_time() < deadline).then_some(())?;
        let installer = functions::extent(elf, text, site)?;
        let code = elf.read(installer.start, installer.end - installer.start)?;
        let targets = functions::references(installer.start, &code).map(|(_, target)| target);
        let is_interface =
            |name: &String| is_identifier(name) && name.starts_with(char::is_uppercase);
        let mut names =
            targets.filter(|target| type_names.contains(target)).take(MAX_NAMES_IN_AN_INSTALLER);
        names.find_map(|name| super::pointers::string(elf, name).filter(is_interface))
    };
    let mut interfaces: FxHashMap<u64, Option<String>> = FxHashMap::default();
    let (mut functions, mut last_row) = (Vec::new(), 0);
    let entries = strings().filter(|(place, _)| data.contains(place) && is_function(place + 8));
    for (entry, _) in entries.take(MAX_ENTRIES) {
        let after = references.partition_point(|(table, _)| *table <= entry);
        let Some((table, site)) = references.get(after.wrapping_sub(1)) else { continue };
        if interfaces.len() >= MAX_TABLES {
            break;
        }
        // After a gap comes a table that no code refers to directly.
        if entry - last_row.max(*table) > MAX_ROW_BYTES {
            continue;
        }
        last_row = entry;
        let Some(interface) = interfaces.entry(*table).or_insert_with(|| interface_at(*site))
        else {
            continue;
        };
        let Some(member) = pointers.string_at(entry).filter(|name| is_identifier(name)) else {
            continue;
        };
        for (place, prefix) in [(entry + 8, ""), (entry + 16, "set ")] {
            let name = format!("{prefix}{interface}.{member}").into();
            functions.extend(pointers.function_at(place).map(|start| (start, name, Category::Dom)));
        }
    }
    let failure =
        TableFailure::Bindings { type_names: type_names.len(), references: references.len() };
    (!functions.is_empty()).then_some(functions).ok_or(failure)
}
