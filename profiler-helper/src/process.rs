//! One process's folder of `/proc`. Its owner chooses what lies at each path that the folder leads
//! to, so a file is looked at before it is opened, and is never followed out of the process's root.

use crate::{ProcessId, Refusal};
use procfs::{
    FromRead,
    process::{Stat, Status},
};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    ops::Range,
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

/// Room for the kernel's usual limit of 65,530 mappings, with long paths.
const MAX_MAPS_BYTES: u64 = 32 << 20;

/// An executable mapping, as a line of `/proc/PID/maps` gives it.
pub struct MappedCode {
    pub range: Range<u64>,
    pub offset: u64,
    pub device: u64,
    /// Zero for memory that is no file's.
    pub inode: u64,
    pub path: Vec<u8>,
}

impl MappedCode {
    /// Not through procfs, which gives up on the whole file at a path that is not UTF-8.
    pub fn all_in(maps: impl Read) -> impl Iterator<Item = Self> {
        let lines = BufReader::new(maps.take(MAX_MAPS_BYTES)).split(b'\n').map_while(Result::ok);
        lines.filter_map(|line| Self::parse(&line))
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = field()?.split_once('-')?;
        field().filter(|permissions| permissions.contains('x'))?;
        let offset = hex(field()?)?;
        let (major, minor) = field()?.split_once(':')?;
        let device = rustix::fs::makedev(hex(major)? as u32, hex(minor)? as u32);
        let inode = field()?.parse().ok()?;
        let path = fields.next().unwrap_or_default().trim_ascii_start().to_vec();
        Some(Self { range: hex(start)?..hex(end)?, offset, device, inode, path })
    }

    /// `None` unless the handle is of this very file.
    fn open_through(&self, handle: io::Result<File>, any_device: bool) -> Option<File> {
        let handle = handle.ok()?;
        let found = handle.metadata().ok()?;
        let is_same = found.ino() == self.inode && (any_device || found.dev() == self.device);
        (is_same && found.is_file()).then(|| reopen(&handle, OFlags::RDONLY).ok())?
    }
}

pub struct Process {
    /// An open folder stays with its process. Once that is gone it is empty, whoever gets the pid.
    folder: File,
    pub pid: u32,
    pub parent: u32,
    /// Since boot, rounded down to the kernel's tick.
    pub started: Duration,
}

impl Process {
    pub fn open(proc_root: &Path, ProcessId { pid, seen }: ProcessId) -> Result<Self, Refusal> {
        let folder = look_up(&proc_root.join(pid.to_string()))?;
        let stat = fs::read(own_link(&folder).join("stat"))?;
        let stat = Stat::from_read(&*stat).map_err(|_| Refusal::System(libc::ESRCH))?;
        let milliseconds = stat.starttime.saturating_mul(1000) / procfs::ticks_per_second();
        match Duration::from_millis(milliseconds) {
            started if started > seen => Err(Refusal::PidReused),
            started => Ok(Self { folder, pid, parent: stat.ppid as u32, started }),
        }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        own_link(&self.folder).join(name)
    }

    pub fn status(&self) -> Result<Status, Refusal> {
        // A process's name need not be UTF-8.
        let text = String::from_utf8_lossy(&fs::read(self.path("status"))?).into_owned();
        Status::from_read(text.as_bytes()).map_err(|_| Refusal::System(libc::ESRCH))
    }

    pub fn executable_name(&self) -> Option<String> {
        let path = fs::read_link(self.path("exe")).ok()?;
        Some(path.file_name()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
    }

    pub fn mapped_files(&self) -> io::Result<impl Iterator<Item = MappedCode> + use<>> {
        Ok(MappedCode::all_in(File::open(self.path("maps"))?).filter(|code| code.inode != 0))
    }

    fn look_up_mapping(&self, code: &MappedCode) -> io::Result<File> {
        look_up(&self.path(format!("map_files/{:x}-{:x}", code.range.start, code.range.end)))
    }

    /// The very file that is mapped, even if it was replaced on disk.
    pub fn open_mapped(&self, code: &MappedCode) -> Option<File> {
        // Overlay and Btrfs mounts show another device in `stat` than in a mapping. So where the
        // kernel itself leads to a file of the process, the inode has to do.
        let in_root = || self.look_up_in_root(OsStr::from_bytes(&code.path).as_ref());
        (code.open_through(self.look_up_mapping(code), true))
            .or_else(|| code.open_through(look_up(&self.path("exe")), true))
            .or_else(|| code.open_through(in_root(), false))
    }

    /// For another process's mapping. This process must have the same file at the same place.
    pub fn open_if_in_place(&self, code: &MappedCode) -> Option<File> {
        code.open_through(self.look_up_mapping(code), false)
    }

    pub fn look_up_in_root(&self, path: &Path) -> io::Result<File> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let root = look_up(&self.path("root"))?;
        Ok(rustix::fs::openat2(root, path, flags, Mode::empty(), resolve)?.into())
    }
}

/// A handle that can be examined but has opened nothing, so that no FIFO or device reacts.
pub fn look_up(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// The path under which this process finds a file that it has open.
pub fn own_link(handle: &File) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}

/// Does not wait if the file's owner holds a lease on it.
pub fn reopen(handle: &File, access: OFlags) -> io::Result<File> {
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(own_link(handle), flags, Mode::empty())?.into())
}
