//! A process's executable memory. The kernel does not report unmapping, which is harmless:
//! no sample can land there until something else is mapped.

use renderprof_helper::MappedCode;
use rustc_hash::FxHashMap;
use std::{
    cell::OnceCell, collections::BTreeMap, ffi::OsStr, ops::Range, os::unix::ffi::OsStrExt,
    path::Path, sync::Arc,
};

/// The kernel's own default limit, `vm.max_map_count`.
const MAX_MAPPINGS: usize = 65_530;
/// Node maps its builtins once more for each worker.
const MAX_TWINS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backing {
    /// Memory for generated code.
    Anonymous,
    Vdso,
    /// The path is in the process's own view, and may name another file by now.
    File {
        id: FileId,
        path: Arc<Path>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    /// Where in the file the range starts.
    pub offset: u64,
    pub backing: Backing,
}

impl Mapping {
    /// Takes the path as the kernel spells it, in perf records and in `/proc/PID/maps`.
    pub fn new(range: Range<u64>, offset: u64, id: FileId, path: &[u8]) -> Self {
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        let is_shared_memory = path.starts_with(b"/memfd:") || path == b"/dev/zero";
        let backing = match path {
            b"[vdso]" => Backing::Vdso,
            _ if id.inode == 0 || is_shared_memory => Backing::Anonymous,
            _ => Backing::File { id, path: Path::new(OsStr::from_bytes(path)).into() },
        };
        Self { range, offset, backing }
    }

    pub fn file_id(&self) -> Option<FileId> {
        if let Backing::File { id, .. } = self.backing { Some(id) } else { None }
    }

    pub fn file_offset(&self, address: u64) -> u64 {
        self.offset.wrapping_add(address.wrapping_sub(self.range.start))
    }

    pub fn file_name(&self) -> String {
        match &self.backing {
            Backing::Anonymous => String::new(),
            Backing::Vdso => "[vdso]".to_owned(),
            Backing::File { path, .. } => {
                path.file_name().unwrap_or_default().display().to_string()
            }
        }
    }
}

impl From<MappedCode> for Mapping {
    fn from(MappedCode { range, offset, device, inode, path }: MappedCode) -> Self {
        Self::new(range, offset, FileId { device, inode }, &path)
    }
}

/// It is no `rangemap`, which can't move a mapping's offset when it cuts off its start.
#[derive(Clone, Debug, Default)]
pub struct Mappings {
    by_start: BTreeMap<u64, Mapping>,
    /// Those whose file is mapped more than once, worked out when first needed.
    twins: OnceCell<Vec<Mapping>>,
}

impl Mappings {
    /// Replaces whatever lay in its range.
    pub fn insert(&mut self, new: Mapping) {
        let Range { start, end } = new.range;
        // Older versions of V8 change their code pages' protection all the time.
        let known = self.find(start).is_some_and(|old| {
            old.backing == Backing::Anonymous && new.backing == old.backing && end <= old.range.end
        });
        if known || start >= end {
            return;
        }
        self.twins.take();
        let first = self.find(start).map_or(start, |old| old.range.start);
        let overlapped: Vec<_> = self.by_start.extract_if(first..end, |_, _| true).collect();
        for (_, old) in overlapped {
            if old.range.end > end && self.by_start.len() < MAX_MAPPINGS {
                let (range, offset) = (end..old.range.end, old.file_offset(end));
                self.by_start.insert(end, Mapping { range, offset, backing: old.backing.clone() });
            }
            if old.range.start < start {
                self.by_start
                    .insert(old.range.start, Mapping { range: old.range.start..start, ..old });
            }
        }
        if self.by_start.len() < MAX_MAPPINGS {
            self.by_start.insert(start, new);
        }
    }

    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.by_start.range(..=address).next_back()?;
        mapping.range.contains(&address).then_some(mapping)
    }

    pub fn find_anonymous(&self, address: u64) -> Option<&Range<u64>> {
        self.find(address)
            .filter(|found| found.backing == Backing::Anonymous)
            .map(|found| &found.range)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mapping> {
        self.by_start.values()
    }

    /// The other addresses at which the same byte of the same file is mapped.
    pub fn aliases(&self, of: &Mapping, address: u64) -> impl Iterator<Item = u64> {
        let twins = self.twins.get_or_init(|| {
            let mut by_file: FxHashMap<FileId, Vec<Mapping>> = FxHashMap::default();
            for mapping in self.iter() {
                if let Some(id) = mapping.file_id() {
                    by_file.entry(id).or_default().push(mapping.clone());
                }
            }
            by_file.into_values().filter(|same| same.len() > 1).flatten().take(MAX_TWINS).collect()
        });
        let offset = of.file_offset(address);
        let others =
            twins.iter().filter(|other| other.file_id() == of.file_id() && other.range != of.range);
        others.filter_map(move |other| {
            let alias = other.range.start.checked_add(offset.checked_sub(other.offset)?)?;
            other.range.contains(&alias).then_some(alias)
        })
    }
}
