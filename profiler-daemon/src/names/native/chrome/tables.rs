//! All that takes a pass over the whole file, and so is cached. A table that is not found is empty.

use super::{
    TableFailure, activity, bindings, builtins::Builtins, functions::NamedFunction, opcodes,
    pointers::Pointers, runtime,
};
use crate::names::{layer::Failure, native::elf::Elf};
use renderprof_core::profile::Category;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Tables {
    pub builtins: Builtins,
    /// In order of address.
    functions: Vec<NamedFunction>,
    /// For each opcode of deoptimization data.
    pub operand_counts: Vec<u8>,
    /// Tables that have any are not cached.
    #[serde(skip)]
    pub failures: Vec<TableFailure>,
}

impl Tables {
    pub(super) fn read(elf: &Elf) -> Self {
        let (pointers, mut tables) = (Pointers::read(elf), Self::default());
        tables.builtins = tables.step("builtins", Builtins::read(&pointers));
        let mut functions = tables.step("runtime functions", runtime::functions(&pointers));
        functions.extend(tables.step("C++ builtins", runtime::cpp_builtins(&pointers)));
        functions.extend(tables.step("DOM bindings", bindings::functions(&pointers)));
        tables.step("trace labels", activity::check_labels(elf));
        // The linker folds equal functions into one, which then has no one name.
        functions.sort();
        functions.dedup();
        let sole = functions.chunk_by(|one, next| one.0 == next.0).filter(|same| same.len() == 1);
        Self {
            functions: sole.flatten().cloned().collect(),
            operand_counts: tables.step("operand counts", opcodes::operand_counts(elf)),
            ..tables
        }
    }

    fn step<Table: Default>(&mut self, name: &str, read: Result<Table, TableFailure>) -> Table {
        match &read {
            Ok(_) => tracing::debug!("found the {name}"),
            Err(failure) => tracing::debug!("check {} failed: {failure}", failure.check()),
        }
        read.map_err(|failure| self.failures.push(failure)).unwrap_or_default()
    }

    pub(super) fn lacks_trace_labels(&self) -> bool {
        self.failures.iter().any(|failure| matches!(failure, TableFailure::TraceLabels { .. }))
    }

    pub(super) fn function_at(&self, start: u64) -> Option<(&str, Category)> {
        let index = self.functions.binary_search_by_key(&start, |function| function.0).ok()?;
        self.functions.get(index).map(|(_, name, category)| (&**name, *category))
    }
}
