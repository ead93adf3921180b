//! The symbols of one file.

use super::{
    aliases,
    elf::{self, Elf},
};
use blazesym::{
    inspect::{self, Inspector},
    symbolize::{
        Input, Symbolizer,
        source::{self, Breakpad, Source},
    },
};
use renderprof_core::profile::Frame;
use renderprof_helper::own_link;
use std::{
    collections::BTreeSet,
    fs::File,
    io::{BufRead, BufReader, BufWriter, Read, Seek, Write},
};

/// A symbol with no size claims all code up to the next one, which may be far off.
const UNSIZED_SYMBOL_REACH: usize = 4096;
const MAX_NAME_BYTES: usize = 4096;
const MAX_BREAKPAD_BYTES: u64 = 8 << 30;

pub struct Symbols {
    symbolizer: Symbolizer,
    source: Source<'static>,
    tables: File,
    /// What a Breakpad file's addresses count from.
    base: u64,
    /// The addresses of code that several functions share.
    merged: BTreeSet<u64>,
}

impl Symbols {
    pub fn of_elf(elf: &Elf) -> Option<Self> {
        let tables = elf.copy_symbol_tables()?;
        let merged = elf.symbol_tables().filter_map(|it| aliases::keep_one_each(&tables, &it));
        let merged = merged.flatten().collect();
        let source =
            source::Elf { debug_syms: false, ..source::Elf::new(own_link(&tables)) }.into();
        Some(Self { symbolizer: names_only_symbolizer(), source, tables, base: 0, merged })
    }

    /// Leaves out the line tables, which are most of the file and would all be held in memory.
    pub fn of_breakpad(mut file: &File, base: u64) -> Option<Self> {
        let tables = elf::private_file()?;
        let mut copy = BufWriter::new(&tables);
        file.rewind().ok()?;
        for line in BufReader::new(file.take(MAX_BREAKPAD_BYTES)).split(b'\n') {
            let line = line.ok()?;
            if line.starts_with(b"FUNC ") {
                copy.write_all(line.trim_ascii_end()).and_then(|()| writeln!(copy)).ok()?;
            }
        }
        copy.into_inner().ok()?;
        let (symbolizer, source) =
            (names_only_symbolizer(), Breakpad::new(own_link(&tables)).into());
        symbolizer.symbolize_single(&source, Input::FileOffset(0)).ok()?;
        Some(Self { symbolizer, source, tables, base, merged: BTreeSet::new() })
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        let source = inspect::source::Elf::new(own_link(&self.tables));
        let source = inspect::source::Elf { debug_syms: false, ..source };
        Some(Inspector::new().lookup(&source.into(), &[name]).ok()?.first()?.first()?.addr)
    }

    /// The demangled name of the function at this address of the file, and where it starts.
    pub fn function_at(&self, address: u64) -> Option<(String, u64)> {
        let input = match self.source {
            // blazesym passes this on as it is.
            Source::Breakpad(_) => Input::FileOffset(address.checked_sub(self.base)?),
            _ => Input::VirtOffset(address),
        };
        let symbol = self.symbolizer.symbolize_single(&self.source, input).ok()?.into_sym()?;
        // Older versions of V8 give builtins no size, but lay them out with no gaps.
        let certain = symbol.size.is_some()
            || symbol.offset < UNSIZED_SYMBOL_REACH
            || symbol.name.starts_with("Builtins_");
        let name = &symbol.name[..symbol.name.floor_char_boundary(MAX_NAME_BYTES)];
        certain.then(|| (name.to_owned(), address.saturating_sub(symbol.offset as u64)))
    }

    /// The frame for this address of the file, which is called `module`.
    pub fn frame_at(&self, address: u64, module: &str) -> Option<Frame> {
        let (name, address) = self.function_at(address)?;
        let mut frame = Frame { address, ..Frame::from_symbol(&name, module) };
        if self.merged.contains(&address) {
            frame.name += " [or identical code]";
        }
        Some(frame)
    }
}

fn names_only_symbolizer() -> Symbolizer {
    Symbolizer::builder()
        .enable_auto_reload(false)
        .enable_code_info(false)
        .enable_inlined_fns(false)
        .build()
}
