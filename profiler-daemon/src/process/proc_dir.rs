//! The one place that opens other processes' files. Their owner chooses what lies at each
//! path, so a file is looked at before it is opened, and is never followed out of its root.

use super::{Backing, CommandLine, Mapping, Mappings};
use crate::clock;
use procfs::{
    FromRead,
    process::{Stat, Status},
};
use renderprof_core::profile::UnixNs;
use rustix::fs::{Mode, OFlags, ResolveFlags};
use std::{
    fs::{self, File, Metadata},
    io::{self, BufRead, BufReader, Read},
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

const MAX_COMMAND_LINE_BYTES: u64 = 256 << 10;
/// V8 opens its files as it starts, so they have low descriptors.
const MAX_DESCRIPTORS: usize = 4096;
/// Those that tell a process's type are among its first.
const MAX_THREADS: usize = 256;

/// Why a perf map or jitdump is not read.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("is a symbolic link")]
    Symlink,
    #[error("is not a regular file")]
    NotRegular,
    #[error("belongs to user {0}, who does not run the process")]
    ForeignOwner(u32),
    #[error("was left by an earlier process with this pid")]
    Stale,
    #[error("cannot be read ({0})")]
    Unreadable(#[from] io::Error),
}

impl Refusal {
    pub fn fix(&self) -> &'static str {
        match self {
            Self::Symlink => "remove the link, and choose a folder with --perf-basic-prof-path",
            Self::NotRegular => "remove it and restart the process",
            Self::ForeignOwner(_) => {
                "remove it, or give each user a folder of their own for V8's files"
            }
            Self::Stale => "delete old maps before a process starts",
            Self::Unreadable(_) => "renderprof needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
        }
    }
}

pub struct CodeFile {
    pub is_jitdump: bool,
    pub name: String,
    /// The process's own, if it holds the file open.
    pub descriptor: Option<u32>,
    pub file: Result<File, Refusal>,
}

/// One of V8's files, open for writing, and where it is listed.
pub struct Disposable {
    pub file: File,
    pub folder: File,
    pub name: String,
}

/// `/proc/PID`.
#[derive(Clone, Debug)]
pub struct ProcDir(PathBuf);

impl ProcDir {
    pub fn new(proc_root: &Path, pid: u32) -> Self {
        Self(proc_root.join(pid.to_string()))
    }

    pub fn all_pids(proc_root: &Path) -> Vec<u32> {
        let entries = fs::read_dir(proc_root).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    /// `None` if the process is gone, or only waits to be reaped.
    pub fn stat(&self) -> Option<Stat> {
        let stat = Stat::from_file(self.0.join("stat")).ok()?;
        (stat.state != 'Z' || stat.num_threads > 1).then_some(stat)
    }

    pub fn status(&self) -> Option<Status> {
        // A process's name need not be UTF-8.
        let text = String::from_utf8_lossy(&fs::read(self.0.join("status")).ok()?).into_owned();
        Status::from_read(text.as_bytes()).ok()
    }

    pub fn thread_names(&self) -> Vec<String> {
        let threads = fs::read_dir(self.0.join("task")).into_iter().flatten().flatten();
        let names =
            threads.take(MAX_THREADS).filter_map(|it| fs::read(it.path().join("comm")).ok());
        names.map(|name| String::from_utf8_lossy(name.trim_ascii_end()).into_owned()).collect()
    }

    /// A line for each hierarchy.
    pub fn control_groups(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.0.join("cgroup")).unwrap_or_default()).into_owned()
    }

    pub fn pid_namespace(&self) -> Option<PathBuf> {
        fs::read_link(self.0.join("ns/pid")).ok()
    }

    /// Rounded down to the kernel's tick.
    pub fn start_time(stat: &Stat) -> UnixNs {
        let milliseconds = stat.starttime.saturating_mul(1000) / procfs::ticks_per_second();
        clock::boot_time().plus(Duration::from_millis(milliseconds))
    }

    pub fn executable(&self) -> Option<PathBuf> {
        fs::read_link(self.0.join("exe")).ok()
    }

    pub fn executable_bytes(&self) -> u64 {
        fs::metadata(self.0.join("exe")).map_or(0, |metadata| metadata.len())
    }

    /// `None` if the process is gone, is in the middle of exec, or has wiped the line, as Chrome
    /// does just before it writes its title there.
    pub fn command_line(&self) -> Option<CommandLine> {
        let mut bytes = Vec::with_capacity(4096);
        let file = File::open(self.0.join("cmdline")).ok()?;
        file.take(MAX_COMMAND_LINE_BYTES).read_to_end(&mut bytes).ok()?;
        (*bytes.first()? != 0).then(|| CommandLine::parse(&bytes))
    }

    /// Not through procfs, which gives up on the whole file at a path that is not UTF-8.
    pub fn mappings(&self) -> Mappings {
        let mut mappings = Mappings::default();
        let Ok(file) = File::open(self.0.join("maps")) else { return mappings };
        for line in BufReader::new(file).split(b'\n').map_while(Result::ok) {
            if let Some(mapping) = Mapping::from_maps_line(&line) {
                mappings.insert(mapping);
            }
        }
        mappings
    }

    /// For reading only.
    pub fn memory(&self) -> io::Result<File> {
        File::open(self.0.join("mem"))
    }

    /// The very file that is mapped, even if it was replaced on disk or the process is gone.
    pub fn open_mapped(&self, mapping: &Mapping) -> Option<File> {
        let Backing::File { id, path } = &mapping.backing else { return None };
        let range = format!("map_files/{:x}-{:x}", mapping.range.start, mapping.range.end);
        // Overlay and Btrfs mounts show another device in `stat` than in a mapping, so within
        // the process's own view the inode has to do.
        let accept = |handle: io::Result<File>, any_device: bool| {
            let handle = handle.ok()?;
            let found = handle.metadata().ok()?;
            let same = found.ino() == id.inode && (any_device || found.dev() == id.device);
            (same && found.is_file()).then(|| reopen(&handle).ok())?
        };
        accept(look_up(&self.0.join(range)), true)
            .or_else(|| accept(look_up(&self.0.join("exe")), true))
            .or_else(|| accept(self.look_up_in_root(path), true))
            .or_else(|| accept(look_up(path), false))
    }

    /// The process's perf map and jitdump. Going by its descriptors finds them in any folder or
    /// container. `started` is when the process began; if `exact`, an exec counts as a beginning.
    pub fn code_files(&self, started: UnixNs, exact: bool) -> Vec<CodeFile> {
        let Some(status) = self.status() else { return Vec::new() };
        let own_pid = status.nspid.as_ref().and_then(|pids| pids.last()).unwrap_or(&status.tgid);
        let names = [format!("perf-{own_pid}.map"), format!("jit-{own_pid}.dump")];
        let owners = [status.ruid, status.euid];

        let mut held: [Option<PathBuf>; 2] = [None, None];
        let descriptors = fs::read_dir(self.0.join("fd")).into_iter().flatten().flatten();
        for link in descriptors.take(MAX_DESCRIPTORS).map(|entry| entry.path()) {
            let target = fs::read_link(&link).unwrap_or_default();
            let name = target.file_name().unwrap_or_default().to_string_lossy();
            let name = name.trim_end_matches(" (deleted)");
            if let Some(index) = names.iter().position(|wanted| wanted == name) {
                held[index] = Some(link);
            }
        }

        let mut files = Vec::new();
        for (index, (name, link)) in names.into_iter().zip(held).enumerate() {
            let is_jitdump = index == 1;
            let descriptor =
                link.as_ref().and_then(|link| link.file_name()?.to_str()?.parse().ok());
            let file = match link {
                // A process that dropped root still holds the files that it made before.
                Some(link) => look_up(&link).map(|handle| {
                    vet(&handle, &[owners[0], owners[1], 0], exact.then_some(started))
                }),
                None if is_jitdump => continue,
                // Some runtimes close their map between writes.
                None => self
                    .look_up_in_root(&Path::new("/tmp").join(&name))
                    .map(|handle| vet(&handle, &owners, Some(started))),
            };
            match file {
                Ok(file) => files.push(CodeFile { is_jitdump, name, descriptor, file }),
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                    files.push(CodeFile { is_jitdump, name, descriptor, file: Err(cause.into()) });
                }
                // There is none, or the process is gone, or its sandbox has no root folder.
                Err(_) => {}
            }
        }
        files
    }

    /// Only a file that the process holds open for writing, that its user owns and that has no other
    /// name, so that a process can't have anything destroyed that it could not destroy itself.
    pub fn disposable(
        &self,
        found: &File,
        name: &str,
        descriptor: Option<u32>,
    ) -> io::Result<Disposable> {
        // One reading gives both the file and the mode, so the descriptor can't be swapped in between.
        let theirs = descriptor.and_then(|held| open_file(&self.0.join(format!("fdinfo/{held}"))));
        let ours = open_file(Path::new(&format!("/proc/self/fdinfo/{}", found.as_raw_fd())));
        if ours.is_none_or(|(file, _)| theirs != Some((file, true))) {
            return Err(io::Error::other("its process does not hold it open for writing"));
        }
        let (metadata, status) = (found.metadata()?, self.status().ok_or(io::ErrorKind::NotFound)?);
        if metadata.nlink() > 1 || [status.ruid, status.euid] != [metadata.uid(); 2] {
            return Err(io::Error::other("it has another owner or another name"));
        }
        let path = fs::read_link(own_link(found))?;
        let folder = self.look_up_in_root(path.parent().unwrap_or(&path))?;
        Ok(Disposable { file: reopen_as(found, OFlags::WRONLY)?, folder, name: name.to_owned() })
    }

    fn look_up_in_root(&self, path: &Path) -> io::Result<File> {
        let root = look_up(&self.0.join("root"))?;
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        Ok(rustix::fs::openat2(root, path, flags, Mode::empty(), resolve)?.into())
    }
}

/// A handle that can be examined but has opened nothing, so that no FIFO or device reacts.
fn look_up(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// The ids of a descriptor's mount and inode, and whether it may write.
fn open_file(fdinfo: &Path) -> Option<([u64; 2], bool)> {
    let text = fs::read_to_string(fdinfo).ok()?;
    let field = |name, radix| {
        u64::from_str_radix(text.lines().find_map(|line| line.strip_prefix(name))?.trim(), radix)
            .ok()
    };
    let writes = OFlags::from_bits_retain(field("flags:", 8)? as u32)
        .intersects(OFlags::WRONLY | OFlags::RDWR);
    Some(([field("mnt_id:", 10)?, field("ino:", 10)?], writes))
}

pub fn own_link(handle: &File) -> String {
    format!("/proc/self/fd/{}", handle.as_raw_fd())
}

fn reopen(handle: &File) -> io::Result<File> {
    reopen_as(handle, OFlags::RDONLY)
}

/// Does not wait if the file's owner holds a lease on it.
fn reopen_as(handle: &File, access: OFlags) -> io::Result<File> {
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(own_link(handle), flags, Mode::empty())?.into())
}

fn vet(handle: &File, owners: &[u32], written_since: Option<UnixNs>) -> Result<File, Refusal> {
    let metadata = handle.metadata()?;
    if metadata.is_symlink() {
        Err(Refusal::Symlink)
    } else if !metadata.is_file() {
        Err(Refusal::NotRegular)
    } else if !owners.contains(&metadata.uid()) {
        Err(Refusal::ForeignOwner(metadata.uid()))
    } else if metadata.len() > 0 && written_since.is_some_and(|since| modified(&metadata) < since) {
        Err(Refusal::Stale)
    } else {
        Ok(reopen(handle)?)
    }
}

pub fn modified(metadata: &Metadata) -> UnixNs {
    UnixNs(metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec()))
}
