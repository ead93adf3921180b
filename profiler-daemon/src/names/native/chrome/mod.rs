//! What a stripped build of Chrome still tells about its code. The file is read and never run.

mod activity;
mod bindings;
mod builtins;
mod failure;
mod functions;
mod interfaces;
mod opcodes;
mod pointers;
mod runtime;
mod tables;

pub use failure::TableFailure;

use super::elf::Elf;
use crate::{
    arch::{Arch, PADDING, USER_ADDRESSES},
    names::build_cache::{BuildCache, BuildKey},
    process::{FileId, Mapping, Mappings},
};
use renderprof_core::profile::{Category, Frame, FrameKind, Task};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fs::Metadata,
    ops::Range,
    rc::Rc,
    sync::Arc,
};
use tables::Tables;

/// The sizes of V8's pages, and those that a kernel's may have.
const COPY_ALIGNMENTS: [u64; 4] = [256 << 10, 64 << 10, 16 << 10, 4 << 10];
const MAX_KNOWN_FUNCTIONS: usize = 1 << 14;
/// Chromium posts tasks from a few thousand files.
const MAX_KNOWN_TASKS: usize = 1 << 13;
const MAX_PATH_BYTES: u64 = 256;
/// Only the functions with which V8 and Blink give up on a full heap have one of these.
const OUT_OF_HEAP_MESSAGES: [&str; 2] = ["JavaScript heap out of memory", " OOM ("];

#[derive(Serialize, Deserialize)]
struct Function {
    end: u64,
    hint: Box<str>,
    category: Option<Category>,
}

pub struct Build {
    pub file: FileId,
    /// The file's GNU build id, in hexadecimal. Empty if it has none.
    pub id: String,
    pub key: BuildKey,
    pub tables: Tables,
    elf: Rc<Elf>,
    text: Range<u64>,
    constants: Range<u64>,
    /// Those that were sampled, by their start.
    functions: RefCell<BTreeMap<u64, Function>>,
    met_new_function: Cell<bool>,
    /// By the addresses of their source file and their interface.
    tasks: RefCell<FxHashMap<[u64; 2], Option<Arc<Task>>>>,
}

impl Build {
    pub fn read(elf: Rc<Elf>, metadata: &Metadata, file: FileId, cache: &BuildCache) -> Self {
        let id = elf.build_id_text();
        let _build = tracing::debug_span!("build", %id).entered();
        let key = BuildKey::new(&id, metadata);
        let cached = cache.load(&key, "tables");
        let tables = cached.inspect(|_| tracing::debug!("its tables are in the cache"));
        let tables = tables.unwrap_or_else(|| {
            let tables = Tables::read(&elf);
            if tables.failures.is_empty() {
                cache.store(&key, "tables", &tables);
            }
            tables
        });
        let (text, constants) = (elf.section(".text"), elf.section(".rodata"));
        let functions = cache.load(&key, "functions").unwrap_or_default();
        let (met_new_function, tasks) = Default::default();
        Self { file, id, key, tables, elf, text, constants, functions, met_new_function, tasks }
    }

    pub fn arch(&self) -> Arch {
        self.elf.arch
    }

    /// The next run will meet mostly the same ones.
    pub fn store_functions(&self, cache: &BuildCache) {
        if self.met_new_function.take() {
            cache.store(&self.key, "functions", &self.functions);
        }
    }

    /// That of its code, as opposed to a second one of its builtins alone.
    fn mapping_in<'a>(&self, mappings: &'a Mappings) -> Option<&'a Mapping> {
        let own = mappings.iter().filter(|mapping| mapping.file_id() == Some(self.file));
        own.max_by_key(|mapping| mapping.range.end - mapping.range.start)
    }

    /// What turns an address of the file into one of the process.
    pub fn load_bias(&self, mappings: &Mappings) -> Option<u64> {
        self.elf.load_bias(self.mapping_in(mappings)?)
    }

    /// The string at this address of the file, if it is a short word or path among its constants.
    pub fn constant(&self, address: u64) -> Option<String> {
        let mut bytes =
            self.constants.contains(&address).then(|| self.elf.read(address, MAX_PATH_BYTES))??;
        bytes.truncate(memchr::memchr(0, &bytes).filter(|length| *length > 0)?);
        bytes.iter().all(u8::is_ascii_graphic).then(|| String::from_utf8(bytes).ok())?
    }

    pub fn source_file(&self, address: u64) -> Option<String> {
        self.constant(address)
            .filter(|path| [".cc", ".h", ".cpp"].iter().any(|it| path.ends_with(it)))
    }

    /// A process chooses the addresses, but the strings are read from the file.
    pub fn task(&self, source_file: u64, interface: u64) -> Option<Arc<Task>> {
        let mut tasks = self.tasks.borrow_mut();
        if tasks.len() >= MAX_KNOWN_TASKS {
            tasks.clear();
        }
        let read = || {
            let interface = self.constant(interface).unwrap_or_default();
            Some(Arc::new(Task::posted_from(&self.source_file(source_file)?, &interface)))
        };
        tasks.entry([source_file, interface]).or_insert_with(read).clone()
    }

    /// Whether the function at this place in the file is one that gives up on V8's full heap.
    pub fn gives_up_on_the_heap(&self, file_offset: u64) -> bool {
        let address =
            self.elf.address_of(file_offset).filter(|address| self.text.contains(address));
        let range = address.and_then(|address| functions::extent(&self.elf, &self.text, address));
        let strings = range.map(|range| functions::strings(&self.elf, &range, &self.constants));
        strings
            .iter()
            .flatten()
            .any(|string| OUT_OF_HEAP_MESSAGES.iter().any(|it| string.contains(it)))
    }

    /// Where a process has the file's variables that start as zeros.
    pub fn statics(&self, mappings: &Mappings) -> Option<Range<u64>> {
        let (bias, Range { start, end }) = (self.load_bias(mappings)?, self.elf.section(".bss"));
        let start_in_process = bias.checked_add(start.next_multiple_of(8))?;
        Some(start_in_process..bias.checked_add(end)?)
            .filter(|range| !range.is_empty() && range.end < USER_ADDRESSES.end)
    }

    /// Where V8's generated code lies too far from the builtins for a short call, V8 copies them to
    /// the end of that code's range, or as far into it as a call reaches. If `code`, which a process has at `address`, shows such a
    /// copy, this returns it as a mapping of the file.
    pub fn copy_of_builtins(
        &self,
        mappings: &Mappings,
        address: u64,
        code: &[u8],
    ) -> Option<Mapping> {
        let (range, builtins) = (mappings.find_anonymous(address)?, self.tables.builtins.extent()?);
        // Padding, and memory that could not be read, prove nothing.
        let is_telling = || code.iter().any(|byte| ![0, PADDING].contains(byte));
        let bytes = builtins.end - builtins.start;
        let end = range.end.min(range.start.saturating_add(self.arch().facts().short_call_reach));
        let starts = COPY_ALIGNMENTS
            .map(|alignment| end.wrapping_sub((bytes + 1).next_multiple_of(alignment)));
        let start = starts.into_iter().find(|start| {
            (range.start..=address).contains(start)
                && is_telling()
                && self.elf.read(builtins.start + (address - start), code.len() as u64).as_deref()
                    == Some(code)
        })?;
        let (offset, backing) =
            (self.elf.file_offset_of(builtins.start)?, self.mapping_in(mappings)?.backing.clone());
        Some(Mapping { range: start..start + bytes, offset, backing })
    }

    /// Without the table of builtins, any code may be one.
    pub fn may_be_builtin(&self, file_offset: u64) -> bool {
        let (address, builtins) = (self.elf.address_of(file_offset), &self.tables.builtins);
        builtins.is_empty() || address.is_some_and(|address| builtins.name_at(address).is_some())
    }

    /// V8's builtin or handler at this place in the file.
    pub fn builtin(&self, file_offset: u64) -> Option<Frame> {
        Some(Frame::from_builtin(self.tables.builtins.name_at(self.elf.address_of(file_offset)?)?))
    }

    /// The code at this place in the file, where there is no builtin. It has no module.
    pub fn function(&self, file_offset: u64) -> Frame {
        let mut frame = self
            .cpp_function(file_offset)
            .unwrap_or_else(|| Frame { file_offset, ..Frame::unnamed(FrameKind::Native) });
        // Collecting garbage, say, must not pass for the work of whatever called for it.
        frame.category =
            frame.category.or(self.tables.lacks_trace_labels().then_some(Category::Unknown));
        frame
    }

    fn cpp_function(&self, file_offset: u64) -> Option<Frame> {
        let address =
            self.elf.address_of(file_offset).filter(|address| self.text.contains(address))?;
        let mut functions = self.functions.borrow_mut();
        if functions.range(..=address).next_back().is_none_or(|(_, known)| known.end <= address) {
            if functions.len() >= MAX_KNOWN_FUNCTIONS {
                // Most are met again, in this run or the next, so only every fourth goes.
                let mut turns = [true, true, true, false].into_iter().cycle();
                functions.retain(|_, _| turns.next() == Some(true));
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
                let (category, address) = (Some(category), start);
                Frame { category, address, ..Frame::named(FrameKind::Native, name) }
            }
            None => Frame {
                file_offset: file_offset.saturating_sub(address - start),
                address: start,
                hint: function.hint.to_string(),
                category: function.category,
                ..Frame::unnamed(FrameKind::Native)
            },
        })
    }
}
