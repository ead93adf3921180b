//! Where history's files lie.

use super::Error;
use crate::{capabilities::without_capabilities, clock::Clock};
use renderprof_core::store::{self, Format};
use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

const DAMAGED: &str = "damaged";
const MAX_LISTED: usize = 100;

/// The two files of a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Stacks,
    Rollups,
}

impl Kind {
    pub const BOTH: [Self; 2] = [Self::Stacks, Self::Rollups];

    fn extension(self) -> &'static str {
        match self {
            Self::Stacks => "rprof",
            Self::Rollups => "rollups",
        }
    }

    pub fn format(self) -> Format {
        match self {
            Self::Stacks => store::RECORDING,
            Self::Rollups => store::ROLLUPS,
        }
    }
}

pub struct Folder {
    path: PathBuf,
    pub clock: Clock,
    _lock: File,
}

fn names(folder: &Path) -> io::Result<impl Iterator<Item = String>> {
    Ok(fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok()))
}

impl Folder {
    /// No other daemon can claim it until this is dropped.
    pub fn claim(path: &Path, clock: Clock) -> Result<Self, Error> {
        let failed = |cause| Error::Folder(path.to_owned(), cause);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed)?;
        let lock = File::open(path).map_err(failed)?;
        // The daemon is about to give up its capabilities, and with them other users' folders.
        let (access, flags) = (rustix::fs::Access::WRITE_OK, rustix::fs::AtFlags::EACCESS);
        without_capabilities(|| rustix::fs::accessat(&lock, ".", access, flags))
            .map_err(|cause| failed(cause.into()))?;
        lock.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => Error::InUse(path.to_owned()),
            TryLockError::Error(cause) => failed(cause),
        })?;
        for name in names(path).map_err(failed)?.filter(|name| name.ends_with(store::UNFINISHED)) {
            store::remove(&path.join(name)).map_err(failed)?;
        }
        Ok(Self { path: fs::canonicalize(path).map_err(failed)?, clock, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self, number: u64, kind: Kind) -> PathBuf {
        self.path.join(format!("{number:08}.{}", kind.extension()))
    }

    pub fn ledger(&self) -> PathBuf {
        self.path.join("ledger.db")
    }

    pub fn ledger_bytes(&self) -> u64 {
        store::bytes_on_disk(&self.ledger())
    }

    /// Other files are left alone.
    pub fn slice_numbers(&self) -> io::Result<BTreeSet<u64>> {
        let numbers = names(&self.path)?.filter_map(|name| {
            let number = name.split('.').next()?.parse::<u32>().ok()?.into();
            let is_it = |kind: &Kind| self.file(number, *kind) == self.path.join(&name);
            Kind::BOTH.iter().any(is_it).then_some(number)
        });
        Ok(numbers.collect())
    }

    pub fn next_slice_number(&self) -> u64 {
        self.slice_numbers().unwrap_or_default().last().map_or(1, |last| last + 1)
    }

    /// Moves a file and its sidecars to where they are neither read nor deleted.
    pub fn set_aside(&self, file: &Path, cause: &str) -> io::Result<()> {
        let name = file.file_name().unwrap_or_default().display();
        let folder = self.path.join(DAMAGED);
        // On a full disk there may be no room for the folder.
        let folder = if fs::create_dir_all(&folder).is_ok() { folder } else { self.path.clone() };
        let place = folder.join(format!("{DAMAGED}-{}-{name}", self.clock.wall_time().0));
        fs::rename(file, &place)?;
        for ending in store::SIDECARS {
            // Most are not there.
            let _ =
                fs::rename(store::with_ending(file, ending), store::with_ending(&place, ending));
        }
        tracing::error!("{name} is damaged ({cause}), and is set aside as {}", place.display());
        Ok(())
    }

    /// The newest few.
    pub fn set_aside_files(&self) -> Vec<String> {
        let is_one = |name: &String| {
            name.starts_with(&format!("{DAMAGED}-"))
                && !store::SIDECARS.iter().any(|ending| name.ends_with(ending))
        };
        let mut files = Vec::new();
        for folder in [self.path.join(DAMAGED), self.path.clone()] {
            let found = names(&folder).into_iter().flatten().filter(is_one);
            files.extend(found.map(|name| folder.join(name).display().to_string()));
        }
        files.sort_unstable();
        files.split_off(files.len().saturating_sub(MAX_LISTED))
    }
}
