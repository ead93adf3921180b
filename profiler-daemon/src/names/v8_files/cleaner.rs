//! Frees the disk space of one of V8's files, as far as it has been read.

use crate::process::{Disposable, modified};
use renderprof_core::profile::UnixNs;
use rustix::fs::{AtFlags, FallocateFlags, fallocate, fstat, statat, unlinkat};
use std::io;

/// A jitdump's header stays, so that the next daemon can go on with the file.
const KEPT_BYTES: u64 = 4096;
const STEP_BYTES: u64 = 1 << 20;

pub struct Cleaner {
    target: Disposable,
    freed_until: u64,
}

impl Cleaner {
    pub fn new(target: Disposable) -> Self {
        Self { target, freed_until: KEPT_BYTES }
    }

    /// The file keeps its length, since V8 goes on writing at its end.
    pub fn free_until(&mut self, position: u64) -> io::Result<()> {
        let end = position - position % KEPT_BYTES;
        // The file was truncated.
        self.freed_until = self.freed_until.min(end.max(KEPT_BYTES));
        if end >= self.freed_until + STEP_BYTES {
            let start = std::mem::replace(&mut self.freed_until, end);
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            fallocate(&self.target.file, punch, start, end - start)?;
        }
        Ok(())
    }

    /// Unless it was written since, by the next process with that pid.
    pub fn delete(self, process_ended: UnixNs) -> io::Result<()> {
        let Disposable { file, folder, name } = &self.target;
        let Ok(listed) = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) else { return Ok(()) };
        let ours = fstat(file)?;
        if (listed.st_dev, listed.st_ino) == (ours.st_dev, ours.st_ino)
            && modified(&file.metadata()?) <= process_ended
        {
            unlinkat(folder, name, AtFlags::empty())?;
        }
        Ok(())
    }
}
