//! Real symbols, from a folder of ELF debug files and Breakpad files. Each is known by the
//! build id inside it, whatever its name. The crate wholesym would map these files into memory, and
//! brings a client for symbol servers, which the daemon must not call.

use super::{elf::Elf, symbols::Symbols};
use crate::capabilities::without_capabilities;
use debugid::DebugId;
use rustc_hash::FxHashMap;
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};
use walkdir::WalkDir;

const MAX_ENTRIES: usize = 100_000;
const MAX_KEPT_OPEN: usize = 512;
const MAX_DEPTH: usize = 8;
const MAX_HEADER_BYTES: u64 = 4096;

#[derive(Default)]
pub struct SymbolFolder {
    /// ELF files come first.
    files: FxHashMap<DebugId, Vec<PathBuf>>,
    /// Those that can't be opened once this process has given up its capabilities.
    kept_open: FxHashMap<PathBuf, File>,
}

impl SymbolFolder {
    /// Fails if it holds no symbol file, since that is surely a mistake.
    pub fn index(folder: &Path) -> io::Result<Self> {
        folder.read_dir()?;
        let mut files: FxHashMap<DebugId, Vec<PathBuf>> = FxHashMap::default();
        let mut kept_open = FxHashMap::default();
        let entries = WalkDir::new(folder).follow_links(true).max_depth(MAX_DEPTH).into_iter();
        for (count, entry) in entries.flatten().enumerate() {
            if count == MAX_ENTRIES {
                return Err(io::Error::other(format!("it has over {MAX_ENTRIES} entries")));
            }
            let file = entry.file_type().is_file().then(|| File::open(entry.path()).ok());
            let Some(file) = file.flatten() else { continue };
            let elf = Elf::open(&file).filter(Elf::has_symbol_table);
            if let Some(id) = elf.and_then(|elf| elf.build_id()) {
                files.entry(breakpad_id(&id)).or_default().insert(0, entry.path().into());
            } else if let Some(id) = module_id(&file) {
                files.entry(id).or_default().push(entry.path().into());
            } else {
                continue;
            }
            if without_capabilities(|| File::open(entry.path()).is_err()) {
                if kept_open.len() == MAX_KEPT_OPEN {
                    return Err(io::Error::other(format!(
                        "over {MAX_KEPT_OPEN} of its symbol files are private to another user, such as {}; \
                         make them and the folders above them readable to all",
                        entry.path().display()
                    )));
                }
                kept_open.insert(entry.into_path(), file);
            }
        }
        if files.is_empty() {
            let cause = "it holds no ELF file with symbols and a build id, and no Breakpad file; \
                unpack any archive first";
            return Err(io::Error::other(cause));
        }
        Ok(Self { files, kept_open })
    }

    pub(super) fn symbols_for(&self, binary: &Elf) -> Option<Symbols> {
        self.symbols_of_build(&binary.build_id()?, Some(binary.base()))
    }

    /// A Breakpad file is of use only with `base`, which its addresses count from.
    pub fn symbols_of_build(&self, build_id: &[u8], base: Option<u64>) -> Option<Symbols> {
        let paths = self.files.get(&breakpad_id(build_id))?;
        paths.iter().find_map(|path| {
            let cannot_read = |cause: &_| tracing::warn!("cannot read {}: {cause}", path.display());
            let file = self.kept_open.get(path).map_or_else(|| File::open(path), File::try_clone);
            let file = file.inspect_err(cannot_read).ok()?;
            let symbols = match Elf::open(&file) {
                Some(elf) => Symbols::of_elf(&elf),
                None => Symbols::of_breakpad(&file, base?),
            };
            match symbols {
                Some(_) => tracing::info!("using the symbols in {}", path.display()),
                None => {
                    tracing::warn!("the symbols in {} are damaged or too large", path.display())
                }
            }
            symbols
        })
    }
}

/// It has the first 16 bytes of the build id, with zeros after a shorter one.
pub fn breakpad_id(build_id: &[u8]) -> DebugId {
    let guid: [u8; 16] = std::array::from_fn(|index| build_id.get(index).copied().unwrap_or(0));
    DebugId::from_guid_age(&guid, 0).unwrap_or_default()
}

/// From `MODULE Linux x86_64 ID NAME`. The id ends in an age, which is 0 on Linux.
fn module_id(file: &File) -> Option<DebugId> {
    let mut lines = BufReader::new(file.take(MAX_HEADER_BYTES)).lines().map_while(Result::ok);
    let header = lines.find(|line| !line.trim().is_empty())?;
    let mut words =
        header.trim_start_matches('\u{feff}').strip_prefix("MODULE ")?.split_whitespace();
    Some(DebugId::from_uuid(words.nth(2)?.get(..32)?.parse().ok()?))
}
