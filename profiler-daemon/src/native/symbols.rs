//! The symbol tables of one ELF file.

use super::elf;
use blazesym::symbolize::{
    Input, Symbolizer,
    source::{Elf, Source},
};
use std::{fs::File, os::fd::AsRawFd};

/// A symbol with no size claims all code up to the next one, which may be far off.
const UNSIZED_SYMBOL_REACH: usize = 4096;
const MAX_NAME_BYTES: usize = 4096;

pub struct Symbols {
    symbolizer: Symbolizer,
    source: Source<'static>,
    /// `source` refers to this by its descriptor.
    _tables: File,
}

impl Symbols {
    pub fn load(file: &File) -> Option<Self> {
        let tables = elf::copy_symbol_tables(file)?;
        let path = format!("/proc/self/fd/{}", tables.as_raw_fd());
        let source = Source::Elf(Elf { debug_syms: false, ..Elf::new(path) });
        Some(Self { symbolizer: names_only_symbolizer(), source, _tables: tables })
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
