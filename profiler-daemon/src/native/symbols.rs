//! The symbol tables of one ELF file.

use super::elf;
use blazesym::{
    helper::ElfResolver,
    inspect::{self, Inspector},
    symbolize::{
        Input, Symbolizer, TranslateFileOffset,
        source::{Elf, Source},
    },
};
use std::{fs::File, os::fd::AsRawFd};

/// A symbol with no size claims all code up to the next one, which may be far off.
const UNSIZED_SYMBOL_REACH: usize = 4096;
const MAX_NAME_BYTES: usize = 4096;

pub struct Symbols {
    symbolizer: Symbolizer,
    source: Source<'static>,
    tables: File,
}

fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

impl Symbols {
    pub fn load(file: &File) -> Option<Self> {
        let tables = elf::copy_symbol_tables(file)?;
        let source = Source::Elf(Elf { debug_syms: false, ..Elf::new(path_of(&tables)) });
        Some(Self { symbolizer: names_only_symbolizer(), source, tables })
    }

    /// How far, once loaded, the named symbol lies beyond this place in the file.
    pub fn distance(&self, file_offset: u64, name: &str) -> Option<u64> {
        let path = path_of(&self.tables);
        let from =
            ElfResolver::open(&path).ok()?.file_offset_to_virt_offset(file_offset).ok()??;
        let source = inspect::source::Elf { debug_syms: false, ..inspect::source::Elf::new(path) };
        let inspector = Inspector::new();
        let found = inspector.lookup(&source.into(), &[name]).ok()?;
        Some(found.first()?.first()?.addr.wrapping_sub(from))
    }

    /// The demangled name of the function at this place in the file.
    pub fn name(&self, file_offset: u64) -> Option<String> {
        let found = self.symbolizer.symbolize_single(&self.source, Input::FileOffset(file_offset));
        let symbol = found.ok()?.into_sym()?;
        // Older versions of V8 give builtins no size, but lay them out with no gaps.
        let certain = symbol.size.is_some()
            || symbol.offset < UNSIZED_SYMBOL_REACH
            || symbol.name.starts_with("Builtins_");
        certain.then(|| symbol.name[..symbol.name.floor_char_boundary(MAX_NAME_BYTES)].to_owned())
    }
}

pub fn names_only_symbolizer() -> Symbolizer {
    Symbolizer::builder()
        .enable_auto_reload(false)
        .enable_code_info(false)
        .enable_inlined_fns(false)
        .build()
}
