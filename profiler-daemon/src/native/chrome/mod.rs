//! What a stripped build of Chrome still tells about its code. The file is read and never run.

mod activity;
mod bindings;
mod builtins;
mod functions;
mod pointers;
mod runtime;
mod tables;

use super::elf::Elf;
use crate::{
    build_cache::{BuildCache, BuildKey},
    process::{FileId, Mapping},
};
use renderprof_core::profile::{Category, Frame, FrameKind};
use serde::{Deserialize, Serialize};
use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fs::File,
    ops::Range,
    rc::Rc,
};
use tables::Tables;

const MAX_KNOWN_FUNCTIONS: usize = 1 << 14;

#[derive(Serialize, Deserialize)]
struct Function {
    end: u64,
    hint: Box<str>,
    category: Option<Category>,
}

pub struct Build {
    pub file: FileId,
    pub key: BuildKey,
    pub tables: Tables,
    elf: Rc<Elf>,
    text: Range<u64>,
    constants: Range<u64>,
    /// Those that were sampled, by their start.
    functions: RefCell<BTreeMap<u64, Function>>,
    met_new_function: Cell<bool>,
}

impl Build {
    pub fn read(elf: Rc<Elf>, file: &File, id: FileId, cache: &BuildCache) -> Option<Self> {
        let key = BuildKey::new(&elf.build_id().unwrap_or_default(), &file.metadata().ok()?);
        let tables = cache.load(&key, "tables").unwrap_or_else(|| {
            let tables = Tables::read(&elf);
            cache.store(&key, "tables", &tables);
            tables
        });
        let (text, constants) = (elf.section(".text"), elf.section(".rodata"));
        let functions = cache.load(&key, "functions").unwrap_or_default();
        let met_new_function = Cell::new(false);
        Some(Self { file: id, key, tables, elf, text, constants, functions, met_new_function })
    }

    /// The next run will meet mostly the same ones.
    pub fn store_functions(&self, cache: &BuildCache) {
        if self.met_new_function.take() {
            cache.store(&self.key, "functions", &self.functions);
        }
    }

    /// Where the process that has this mapping of the build keeps its crash keys of origins.
    pub fn origin_keys(&self, mapping: &Mapping) -> Vec<u64> {
        let Some(bias) = self.elf.load_bias(mapping) else { return Vec::new() };
        self.tables.origin_keys.iter().map(|key| bias.wrapping_add(*key)).collect()
    }

    pub fn is_builtin(&self, file_offset: u64) -> bool {
        let address = self.elf.address_of(file_offset);
        address.is_some_and(|address| self.tables.builtins.name_at(address).is_some())
    }

    /// V8's builtin or handler at this place in the file.
    pub fn builtin(&self, file_offset: u64) -> Option<Frame> {
        Some(Frame::from_builtin(self.tables.builtins.name_at(self.elf.address_of(file_offset)?)?))
    }

    /// The C++ function at this place in the file, with no module.
    pub fn function(&self, file_offset: u64) -> Option<Frame> {
        let address =
            self.elf.address_of(file_offset).filter(|address| self.text.contains(address))?;
        let mut functions = self.functions.borrow_mut();
        if functions.range(..=address).next_back().is_none_or(|(_, known)| known.end <= address) {
            if functions.len() >= MAX_KNOWN_FUNCTIONS {
                functions.clear();
            }
            let range = functions::extent(&self.elf, &self.text, address)?;
            let strings = functions::strings(&self.elf, &range, &self.constants);
            let hint = strings.iter().find(|string| activity::is_trace_label(string));
            let hint = hint.map_or("", String::as_str).into();
            let category = activity::of_strings(&strings);
            functions.insert(range.start, Function { end: range.end, hint, category });
            self.met_new_function.set(true);
        }
        let (&start, function) = functions.range(..=address).next_back()?;
        Some(match self.tables.function_at(start) {
            Some((name, category)) => {
                Frame { category: Some(category), ..Frame::named(FrameKind::Native, name) }
            }
            None => Frame {
                file_offset: file_offset.saturating_sub(address - start),
                hint: function.hint.to_string(),
                category: function.category,
                ..Frame::unnamed(FrameKind::Native)
            },
        })
    }
}
