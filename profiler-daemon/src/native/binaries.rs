//! The executables and libraries that profiled processes map, each opened once for all of them.

use super::{elf, symbols::Symbols};
use crate::process::{FileId, Mapping, Mappings, ProcDir, modified};
use renderprof_core::profile::{Frame, FrameKind, UnixNs};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{cell::OnceCell, fs::File};

/// No build of Chromium has less code than this, so smaller files are not searched.
pub const MIN_CHROME_CODE_BYTES: u64 = 32 << 20;
/// Each takes two descriptors.
const MAX_OPEN: usize = 256;

struct Binary {
    /// Holding it open keeps its inode from going to another file.
    file: File,
    version: Option<(u64, UnixNs)>,
    /// It was mapped again since its version was checked.
    may_have_changed: bool,
    is_chrome: OnceCell<bool>,
    symbols: OnceCell<Option<Symbols>>,
    last_use: u64,
}

fn version(file: &File) -> Option<(u64, UnixNs)> {
    file.metadata().ok().map(|metadata| (metadata.len(), modified(&metadata)))
}

#[derive(Default)]
pub struct Binaries {
    open: FxHashMap<FileId, Binary>,
    uses: u64,
}

impl Binaries {
    /// Takes note of a new mapping, and says whether it is of Chrome's code.
    pub fn examine(&mut self, process: &ProcDir, mapping: &Mapping) -> bool {
        if let Some(binary) = mapping.file_id().and_then(|id| self.open.get_mut(&id)) {
            binary.may_have_changed = true;
        }
        mapping.range.end.saturating_sub(mapping.range.start) >= MIN_CHROME_CODE_BYTES
            && self.get(process, mapping).is_some_and(|binary| {
                *binary.is_chrome.get_or_init(|| elf::holds_chrome(&binary.file))
            })
    }

    /// Whether any is of Chrome's code.
    pub fn examine_all(&mut self, process: &ProcDir, mappings: &Mappings) -> bool {
        mappings.iter().filter(|mapping| self.examine(process, mapping)).count() > 0
    }

    pub fn frame(&mut self, process: &ProcDir, mapping: &Mapping, address: u64) -> Frame {
        let (file_offset, module) = (mapping.file_offset(address), mapping.file_name());
        let name = self.symbols(process, mapping).and_then(|symbols| symbols.name(file_offset));
        match name {
            Some(name) => Frame::from_symbol(&name, &module),
            None => Frame { module, file_offset, ..Frame::unnamed(FrameKind::Native) },
        }
    }

    /// Where a variable of the mapped library lies in the process.
    pub fn variable_address(
        &mut self,
        process: &ProcDir,
        mapping: &Mapping,
        name: &str,
    ) -> Option<u64> {
        let distance = self.symbols(process, mapping)?.distance(mapping.offset, name)?;
        Some(mapping.range.start.wrapping_add(distance))
    }

    fn symbols(&mut self, process: &ProcDir, mapping: &Mapping) -> Option<&Symbols> {
        let binary = self.get(process, mapping)?;
        binary.symbols.get_or_init(|| Symbols::load(&binary.file)).as_ref()
    }

    /// Closes the files that are not in `mapped` and were not used since the previous call, so
    /// that a deleted build's disk space comes free.
    pub fn close_unused(&mut self, mapped: &FxHashSet<FileId>) {
        self.open
            .retain(|id, binary| std::mem::take(&mut binary.last_use) > 0 || mapped.contains(id));
    }

    fn get(&mut self, process: &ProcDir, mapping: &Mapping) -> Option<&Binary> {
        let id = mapping.file_id()?;
        // A file that was overwritten in place keeps its inode.
        let has_changed = |binary: &mut Binary| {
            std::mem::take(&mut binary.may_have_changed) && binary.version != version(&binary.file)
        };
        if self.open.get_mut(&id).is_none_or(has_changed) {
            let file = process.open_mapped(mapping)?;
            if self.open.len() >= MAX_OPEN {
                let stalest = *self.open.iter().min_by_key(|(_, binary)| binary.last_use)?.0;
                self.open.remove(&stalest);
            }
            let (is_chrome, symbols) = Default::default();
            self.open.insert(
                id,
                Binary {
                    version: version(&file),
                    file,
                    may_have_changed: false,
                    is_chrome,
                    symbols,
                    last_use: 0,
                },
            );
        }
        self.uses += 1;
        let binary = self.open.get_mut(&id)?;
        binary.last_use = self.uses;
        Some(binary)
    }
}
