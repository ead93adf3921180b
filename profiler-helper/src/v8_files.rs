//! Finds a process's perf map and jitdump, and frees their disk space.

use crate::{
    Refusal, V8File, V8FileKind,
    process::{Process, look_up, own_link, reopen},
};
use rustix::fs::{
    AtFlags, CWD, FallocateFlags, OFlags, fallocate, fstat, readlinkat, statat, unlinkat,
};
use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::MetadataExt,
    },
    path::Path,
    time::SystemTime,
};

/// A jitdump's header is never freed, so that the next daemon can go on with the file.
pub const KEPT_BYTES: u64 = 4096;
/// V8 opens its files as it starts, so they have low descriptors.
const MAX_DESCRIPTORS: usize = 4096;

/// `None` if there is none. Going by the process's descriptors finds it in any folder or container.
pub fn find(
    process: &Process,
    kind: V8FileKind,
    started: SystemTime,
    start_is_exact: bool,
) -> Result<Option<(V8File, Option<File>)>, Refusal> {
    let status = process.status()?;
    let own_pid = status.nspid.as_ref().and_then(|pids| pids.last()).unwrap_or(&status.tgid);
    let name = match kind {
        V8FileKind::PerfMap => format!("perf-{own_pid}.map"),
        V8FileKind::Jitdump => format!("jit-{own_pid}.dump"),
    };
    let descriptor = descriptor_of(process, &name);
    let (handle, owners, written_since) = match descriptor {
        // A process that dropped root still holds the files that it made before.
        Some(held) => {
            let handle = look_up(&process.path(format!("fd/{held}")));
            (handle, &[status.ruid, status.euid, 0][..], start_is_exact.then_some(started))
        }
        None if kind == V8FileKind::Jitdump => return Ok(None),
        // Some runtimes close their map between writes.
        None => {
            let handle = process.look_up_in_root(&Path::new("/tmp").join(&name));
            (handle, &[status.ruid, status.euid][..], Some(started))
        }
    };
    let file = match handle {
        Ok(handle) => vet(&handle, owners, written_since).and_then(|()| {
            // The process may have put another file behind its descriptor since the search.
            let is_held = |held| {
                leads_to(CWD, &own_link(&handle), &name) && access(process, held, &handle).is_some()
            };
            descriptor.is_none_or(is_held).then_some(()).ok_or(Refusal::NotHeld)?;
            Ok(reopen(&handle, OFlags::RDONLY)?)
        }),
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Err(cause.into()),
        // There is none, or the process is gone, or its sandbox has no root folder.
        Err(_) => return Ok(None),
    };
    let refusal = file.as_ref().err().cloned();
    Ok(Some((V8File { name, descriptor, refusal, ticket: None }, file.ok())))
}

fn descriptor_of(process: &Process, name: &str) -> Option<u32> {
    // Following the whole path anew for each link would take most of the time.
    let folder = look_up(&process.path("fd")).ok()?;
    let links = fs::read_dir(own_link(&folder)).ok()?.flatten().map(|entry| entry.file_name());
    let held = links.take(MAX_DESCRIPTORS).filter(|link| leads_to(&folder, link.as_ref(), name));
    held.last()?.to_str()?.parse().ok()
}

fn leads_to(folder: impl AsFd, link: &Path, name: &str) -> bool {
    let target = readlinkat(folder, link, Vec::new()).unwrap_or_default();
    target.to_string_lossy().trim_end_matches(" (deleted)").rsplit('/').next() == Some(name)
}

fn vet(handle: &File, owners: &[u32], written_since: Option<SystemTime>) -> Result<(), Refusal> {
    let found = handle.metadata()?;
    if found.is_symlink() {
        Err(Refusal::Symlink)
    } else if !found.is_file() {
        Err(Refusal::NotRegular)
    } else if !owners.contains(&found.uid()) {
        Err(Refusal::ForeignOwner(found.uid()))
    } else if found.len() > 0 && Some(found.modified()?) < written_since {
        Err(Refusal::Stale)
    } else {
        Ok(())
    }
}

/// One of V8's files, open for writing, and where it is listed. The daemon never gets either.
pub struct Disposable {
    file: File,
    folder: File,
    name: String,
    /// Freeing counts as a write. These are the file's times of change before and after it was last freed.
    last_freeing: Option<[SystemTime; 2]>,
}

impl Disposable {
    /// Only a file that the process holds open for writing, that its user owns and that has no other
    /// name, so that a process can't have anything destroyed that it could not destroy itself.
    pub fn of(process: &Process, found: &V8File, file: &File) -> Result<Self, Refusal> {
        let access = found.descriptor.and_then(|held| access(process, held, file));
        let (metadata, status) = (file.metadata()?, process.status()?);
        if !access.is_some_and(|flags| flags.intersects(OFlags::WRONLY | OFlags::RDWR))
            || metadata.nlink() > 1
            || [status.ruid, status.euid] != [metadata.uid(); 2]
        {
            return Err(Refusal::NotDisposable);
        }
        let path = fs::read_link(own_link(file))?;
        let folder = process.look_up_in_root(path.parent().unwrap_or(&path))?;
        let (file, name) = (reopen(file, OFlags::WRONLY)?, found.name.clone());
        Ok(Self { file, folder, name, last_freeing: None })
    }

    fn last_write(&self) -> io::Result<SystemTime> {
        let changed = self.file.metadata()?.modified()?;
        let own = self.last_freeing.filter(|[_, after]| *after == changed);
        Ok(own.map_or(changed, |[before, _]| before))
    }

    /// The file keeps its length, since V8 goes on writing at its end.
    pub fn free_until(&mut self, end: u64) -> io::Result<()> {
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let before = self.last_write()?;
        fallocate(&self.file, punch, KEPT_BYTES, end.saturating_sub(KEPT_BYTES))?;
        self.last_freeing = Some([before, self.file.metadata()?.modified()?]);
        Ok(())
    }

    /// A later write is by the next process with that pid.
    pub fn delete_unless_written_after(self, time: SystemTime) -> io::Result<()> {
        let Self { file, folder, name, .. } = &self;
        let Ok(listed) = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) else { return Ok(()) };
        let ours = fstat(file)?;
        if (listed.st_dev, listed.st_ino) == (ours.st_dev, ours.st_ino)
            && self.last_write()? <= time
        {
            unlinkat(folder, name, AtFlags::empty())?;
        }
        Ok(())
    }
}

/// How the process has opened the file, if it holds that very file with this descriptor. `O_PATH` does not
/// count, since it takes no right to the file.
fn access(process: &Process, descriptor: u32, file: &File) -> Option<OFlags> {
    // One reading gives both the file and the flags, so the descriptor can't be swapped in between.
    let (theirs, flags) = describe(&process.path(format!("fdinfo/{descriptor}")))?;
    let (ours, _) = describe(format!("/proc/self/fdinfo/{}", file.as_raw_fd()).as_ref())?;
    (theirs == ours && !flags.contains(OFlags::PATH)).then_some(flags)
}

/// The ids of a descriptor's mount and inode, and its flags.
fn describe(fdinfo: &Path) -> Option<([u64; 2], OFlags)> {
    let text = fs::read_to_string(fdinfo).ok()?;
    let field = |name, radix| {
        u64::from_str_radix(text.lines().find_map(|line| line.strip_prefix(name))?.trim(), radix)
            .ok()
    };
    let flags = OFlags::from_bits_retain(field("flags:", 8)? as u32);
    Some(([field("mnt_id:", 10)?, field("ino:", 10)?], flags))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn freeing_a_file_after_its_process_has_ended_is_no_write_by_the_next() {
        let (folder, name) = (tempfile::TempDir::new().unwrap(), "perf-1.map");
        let (path, ended) = (folder.path().join(name), SystemTime::now() - Duration::from_secs(60));
        for (written, is_kept) in [(ended, false), (ended + Duration::from_secs(1), true)] {
            fs::write(&path, vec![1; 4 * KEPT_BYTES as usize]).unwrap();
            let file = File::options().write(true).open(&path).unwrap();
            file.set_modified(written).unwrap();
            let folder = File::open(&folder).unwrap();
            let mut file = Disposable { file, folder, name: name.into(), last_freeing: None };
            [2, 3].iter().for_each(|parts| file.free_until(parts * KEPT_BYTES).unwrap());
            file.delete_unless_written_after(ended).unwrap();
            assert_eq!(path.exists(), is_kept);
        }
    }
}
