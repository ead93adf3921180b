//! The executables and libraries that profiled processes map, each opened once for all of them.

use super::{
    SymbolFolder,
    chrome::Build,
    elf::{self, Elf},
    frame_rules::{self, FrameRule},
    symbols::Symbols,
};
use crate::{
    names::build_cache::{BuildCache, BuildKey},
    process::{Backing, Executables, FileId, Life, Mapping, ProcDir},
};
use renderprof_core::profile::{Frame, FrameKind};
use renderprof_ebpf::MIN_CHROME_CODE_BYTES;
use rustc_hash::{FxHashMap, FxHashSet};
use std::{
    cell::{OnceCell, RefCell},
    fs::File,
    hash::{BuildHasher, RandomState},
    rc::Rc,
    sync::Arc,
    time::SystemTime,
};

/// Each takes up to three descriptors.
const MAX_OPEN: usize = 256;
/// For the symbols in all of the open files, which are copied into memory. Any user can map a file.
const MAX_SYMBOL_BYTES: u64 = 384 << 20;
const MAX_FRAME_RULES: usize = 4096;

struct Binary {
    id: FileId,
    /// Holding it open keeps its inode from going to another file.
    file: File,
    version: Option<(u64, SystemTime)>,
    /// It was mapped again since its version was checked.
    may_have_changed: bool,
    is_chrome: OnceCell<bool>,
    browser_version: OnceCell<Option<Rc<str>>>,
    elf: Option<Rc<Elf>>,
    build_id: Arc<str>,
    symbols: OnceCell<Option<Symbols>>,
    /// What its own symbols take of the limit: nothing if they are past it.
    symbol_bytes: u64,
    build: OnceCell<Option<Rc<Build>>>,
    /// By offset in the file.
    frame_rules: RefCell<FxHashMap<u64, Option<FrameRule>>>,
    /// No other binary has the same.
    first_use: u64,
    last_use: u64,
}

/// Two addresses with the same place have the same frame, whichever processes they are of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PlaceInFile {
    /// It stands for the file as it was opened, the name that it is mapped by, and whether its tables are used.
    file: u64,
    offset: u64,
}

impl Binary {
    fn symbols(&self, folder: &SymbolFolder) -> Option<&Symbols> {
        let elf = self.elf.as_ref()?;
        let own = || (self.symbol_bytes > 0).then(|| Symbols::of_elf(elf))?;
        self.symbols.get_or_init(|| folder.symbols_for(elf).or_else(own)).as_ref()
    }

    fn store_findings(&self, cache: &BuildCache) {
        self.build.get().into_iter().flatten().for_each(|build| build.store_functions(cache));
    }

    fn browser_version(&self, cache: &BuildCache) -> Option<Rc<str>> {
        let read = || {
            let key = BuildKey::new(&self.build_id, &self.file.metadata().ok()?);
            let search = || {
                let found = super::version::find(self.elf.as_ref()?);
                found.inspect(|version| cache.store(&key, "version", version))
            };
            cache.load(&key, "version").or_else(search).map(Rc::from)
        };
        self.browser_version.get_or_init(read).clone()
    }

    fn build(&self, cache: &BuildCache) -> Option<&Rc<Build>> {
        let elf = self.elf.as_ref().filter(|_| self.is_chrome.get() == Some(&true))?;
        self.build
            .get_or_init(|| {
                Some(Rc::new(Build::read(
                    Rc::clone(elf),
                    &self.file.metadata().ok()?,
                    self.id,
                    cache,
                )))
            })
            .as_ref()
    }
}

fn version(file: &File) -> Option<(u64, SystemTime)> {
    file.metadata().and_then(|metadata| Ok((metadata.len(), metadata.modified()?))).ok()
}

pub struct Binaries {
    open: OpenFiles,
    symbol_folder: SymbolFolder,
    cache: BuildCache,
    /// Its key is secret, since any user can name a file.
    hasher: RandomState,
}

#[derive(Default)]
struct OpenFiles {
    by_id: FxHashMap<FileId, Binary>,
    uses: u64,
}

impl Executables for Binaries {
    fn examine(&mut self, process: &ProcDir, mapping: &Mapping) -> bool {
        if let Some(binary) = mapping.file_id().and_then(|id| self.open.by_id.get_mut(&id)) {
            binary.may_have_changed = true;
        }
        self.open.chrome(process, mapping).is_some()
    }

    fn browser_version(&mut self, process: &ProcDir, mapping: &Mapping) -> Option<Rc<str>> {
        let binary = self.open.chrome(process, mapping)?;
        binary.browser_version(&self.cache)
    }
}

impl Binaries {
    pub fn new(symbol_folder: SymbolFolder, cache: BuildCache) -> Self {
        Self { open: OpenFiles::default(), symbol_folder, cache, hasher: RandomState::new() }
    }

    /// The process's build of Chrome, whose tables are read if this is the first process to have it.
    pub fn build(&mut self, life: &Life) -> Option<Rc<Build>> {
        let mut mappings = life.is_chrome.then(|| life.mappings.iter())?;
        mappings
            .find_map(|mapping| self.open.chrome(&life.dir, mapping)?.build(&self.cache).cloned())
    }

    pub fn place(
        &mut self,
        process: &ProcDir,
        mapping: &Mapping,
        address: u64,
    ) -> Option<PlaceInFile> {
        let Backing::File { path, .. } = &mapping.backing else { return None };
        // Opening it is left to `frame`, or else a file that can't be opened is asked for twice.
        self.open.by_id.contains_key(&mapping.file_id()?).then_some(())?;
        let binary = self.open.get(process, mapping)?;
        let file =
            self.hasher.hash_one((binary.first_use, path.file_name(), binary.is_chrome.get()));
        Some(PlaceInFile { file, offset: mapping.file_offset(address) })
    }

    /// A real symbol's name goes before one from Chrome's tables.
    pub fn frame(&mut self, process: &ProcDir, mapping: &Mapping, address: u64) -> Frame {
        let (file_offset, module) = (mapping.file_offset(address), mapping.file_name());
        let binary = self.open.get(process, mapping);
        let build = binary.and_then(|binary| binary.build(&self.cache));
        if let Some(builtin) = build.and_then(|build| build.builtin(file_offset)) {
            return builtin;
        }
        let function = build.map(|build| build.function(file_offset));
        let function =
            function.unwrap_or_else(|| Frame { file_offset, ..Frame::unnamed(FrameKind::Native) });
        let address = binary.and_then(|binary| binary.elf.as_ref()?.address_of(file_offset));
        let symbol =
            binary.and_then(|it| it.symbols(&self.symbol_folder)?.frame_at(address?, &module));
        let frame = match symbol {
            Some(named) => Frame { category: function.category, ..named },
            None if function.address > 0 => Frame { module, ..function },
            None => Frame { module, address: address.unwrap_or(0), ..function },
        };
        match binary.filter(|_| frame.kind == FrameKind::Native) {
            Some(binary) => Frame { build_id: Arc::clone(&binary.build_id), ..frame },
            None => Frame { address: 0, ..frame },
        }
    }

    pub fn frame_rule(
        &mut self,
        process: &ProcDir,
        mapping: &Mapping,
        address: u64,
    ) -> Option<FrameRule> {
        let binary = self.open.get(process, mapping)?;
        let (elf, mut rules) = (binary.elf.as_ref()?, binary.frame_rules.borrow_mut());
        if rules.len() >= MAX_FRAME_RULES {
            rules.clear();
        }
        let read = |offset: &u64| frame_rules::rule_at(elf, elf.address_of(*offset)?);
        *rules.entry(mapping.file_offset(address)).or_insert_with_key(read)
    }

    /// Where a variable of the mapped library lies in the process.
    pub fn variable_address(
        &mut self,
        process: &ProcDir,
        mapping: &Mapping,
        name: &str,
    ) -> Option<u64> {
        let elf =
            self.open.get(process, mapping).filter(|open| open.symbol_bytes > 0)?.elf.as_ref()?;
        Some(elf.load_bias(mapping)?.wrapping_add(Symbols::of_elf(elf)?.address_of(name)?))
    }

    /// Adds what was learned of each build to the cache.
    pub fn store_findings(&self) {
        self.open.by_id.values().for_each(|binary| binary.store_findings(&self.cache));
    }

    /// Closes the files that are not in `mapped` and were not used since the previous call, so
    /// that a deleted build's disk space comes free.
    pub fn close_unused(&mut self, mapped: &FxHashSet<FileId>) {
        let is_unused = |id: &FileId, binary: &mut Binary| {
            std::mem::take(&mut binary.last_use) == 0 && !mapped.contains(id)
        };
        self.open
            .by_id
            .extract_if(is_unused)
            .for_each(|(_, binary)| binary.store_findings(&self.cache));
    }
}

impl OpenFiles {
    fn chrome(&mut self, process: &ProcDir, mapping: &Mapping) -> Option<&Binary> {
        let is_large =
            mapping.range.end.saturating_sub(mapping.range.start) >= MIN_CHROME_CODE_BYTES;
        let binary = is_large.then(|| self.get(process, mapping))??;
        binary.is_chrome.get_or_init(|| elf::holds_chrome(&binary.file)).then_some(binary)
    }

    fn get(&mut self, process: &ProcDir, mapping: &Mapping) -> Option<&Binary> {
        let id = mapping.file_id()?;
        // A file that was overwritten in place keeps its inode.
        let has_changed = |binary: &mut Binary| {
            std::mem::take(&mut binary.may_have_changed) && binary.version != version(&binary.file)
        };
        if self.by_id.get_mut(&id).is_none_or(has_changed) {
            self.by_id.remove(&id);
            let file = process.open_mapped(mapping)?;
            if self.by_id.len() >= MAX_OPEN {
                let stalest = *self.by_id.iter().min_by_key(|(_, binary)| binary.last_use)?.0;
                self.by_id.remove(&stalest);
            }
            let (is_chrome, symbols, build, may_have_changed, last_use) = Default::default();
            let (version, elf) = (version(&file), Elf::open(&file).map(Rc::new));
            let room =
                MAX_SYMBOL_BYTES - self.by_id.values().map(|open| open.symbol_bytes).sum::<u64>();
            let symbol_bytes =
                elf.as_ref().map(|elf| elf.symbol_bytes()).filter(|bytes| *bytes <= room);
            let binary = Binary {
                id,
                file,
                version,
                may_have_changed,
                is_chrome,
                browser_version: OnceCell::new(),
                build_id: elf.as_deref().map(Elf::build_id_text).unwrap_or_default().into(),
                elf,
                symbols,
                symbol_bytes: symbol_bytes.unwrap_or(0),
                build,
                frame_rules: RefCell::default(),
                first_use: self.uses,
                last_use,
            };
            self.by_id.insert(id, binary);
        }
        self.uses += 1;
        let binary = self.by_id.get_mut(&id)?;
        binary.last_use = self.uses;
        Some(binary)
    }
}
