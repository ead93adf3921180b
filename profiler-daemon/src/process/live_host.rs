//! The machine that the daemon runs on: `/proc` for what is public, and the helper for the rest.

use super::{
    Backing, Mapping,
    host::{Host, Image, Memory, PublicFile},
};
use crate::{
    arch::{self, Arch},
    clock::Clock,
};
use nix::unistd::{Uid, User};
use renderprof_ebpf::{Inspection, ProcessLayout};
use renderprof_helper::{
    Helper, MAX_KERNEL_ADDRESSES, MappedCode, PodNames, ProcessId, Refusal, Request, V8File,
    V8FileKind, own_link,
};
use rustix::fs::{Mode, OFlags};
use std::{
    fs::{self, File},
    io::{Read, Seek},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};
use walkdir::{DirEntry, WalkDir};

/// Only a command line can be longer.
const MAX_PUBLIC_FILE_BYTES: u64 = 256 << 10;
/// Those that tell a process's type are among its first.
const MAX_THREADS: usize = 256;

pub struct LiveHost {
    pub helper: Arc<Helper>,
    /// `/proc`, or a folder made to look like it.
    pub proc_root: PathBuf,
}

impl LiveHost {
    pub fn new(helper: Arc<Helper>) -> Self {
        Self { helper, proc_root: "/proc".into() }
    }
}

/// Each with its id.
fn threads_in(proc_root: &Path, pid: u32) -> impl Iterator<Item = (u32, String)> {
    let threads =
        fs::read_dir(proc_root.join(format!("{pid}/task"))).into_iter().flatten().flatten();
    threads.take(MAX_THREADS).filter_map(|thread| {
        let (tid, name) = (
            thread.file_name().to_str()?.parse().ok()?,
            fs::read(thread.path().join("comm")).ok()?,
        );
        Some((tid, String::from_utf8_lossy(name.trim_ascii_end()).into_owned()))
    })
}

pub fn thread_names_in(proc_root: &Path, pid: u32) -> Vec<String> {
    threads_in(proc_root, pid).map(|(_, name)| name).collect()
}

/// For a process that is gone already. It works for a file of the host that any user may read.
fn open_by_path(mapping: &Mapping) -> Option<File> {
    let Backing::File { id, path } = &mapping.backing else { return None };
    let open = |path: &Path, flags| rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty());
    // It is examined before it is opened, so that no FIFO or device reacts.
    let handle = File::from(open(path, OFlags::PATH).ok()?);
    let found = handle.metadata().ok().filter(|found| found.is_file())?;
    let is_same = (found.dev(), found.ino()) == (id.device, id.inode);
    is_same.then(|| open(&own_link(&handle), OFlags::NONBLOCK).ok().map(File::from))?
}

impl Host for LiveHost {
    fn arch(&self) -> Arch {
        arch::HOST
    }

    fn clock(&self) -> &Clock {
        static CLOCK: Clock = Clock::SYSTEM;
        &CLOCK
    }

    fn pids(&self) -> Vec<u32> {
        let entries = fs::read_dir(&self.proc_root).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    fn open_public_file(&self, pid: u32, name: &str) -> Option<PublicFile> {
        let mut file = File::open(self.proc_root.join(format!("{pid}/{name}"))).ok()?;
        Some(Box::new(move || {
            let mut bytes = Vec::with_capacity(4096);
            file.rewind().ok()?;
            (&file).take(MAX_PUBLIC_FILE_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
        }))
    }

    fn thread_names(&self, pid: u32) -> Vec<String> {
        thread_names_in(&self.proc_root, pid)
    }

    fn thread_named(&self, pid: u32, name: &str) -> Option<u32> {
        threads_in(&self.proc_root, pid).find(|(_, own)| own == name).map(|(tid, _)| tid)
    }

    fn cgroup_file(&self, path: &Path) -> Option<String> {
        fs::read_to_string(path).ok()
    }

    fn own_cgroup(&self, mount: &Path, depth: usize) -> Option<PathBuf> {
        let own = std::process::id().to_string();
        let holds_it = |group: &DirEntry| {
            fs::read_to_string(group.path().join("cgroup.procs"))
                .is_ok_and(|pids| pids.lines().any(|pid| pid == own))
        };
        let found = WalkDir::new(mount)
            .min_depth(depth)
            .max_depth(depth)
            .into_iter()
            .flatten()
            .find(holds_it)?;
        Some(found.path().strip_prefix(mount).ok()?.into())
    }

    fn user_name(&self, uid: u32) -> Option<String> {
        Some(User::from_uid(Uid::from_raw(uid)).ok()??.name)
    }

    fn pid_namespace(&self, pid: u32) -> Option<u64> {
        Some(self.helper.ask(&Request::IdentifyPidNamespace { pid }).ok()?.0)
    }

    fn kernel_symbols(&self, addresses: &[u64]) -> Vec<String> {
        let ask = |some: &[u64]| {
            let answer = self.helper.ask(&Request::NameKernelAddresses(some.to_vec()));
            answer.map_or_else(|_| vec![String::new(); some.len()], |(symbols, _)| symbols)
        };
        addresses.chunks(MAX_KERNEL_ADDRESSES).flat_map(ask).collect()
    }

    fn pod_names(&self, process: ProcessId) -> Option<PodNames> {
        self.helper.ask(&Request::NamePod(process)).ok()?.0
    }

    fn image(&self, process: ProcessId) -> Result<Image, Refusal> {
        let (name, maps) = self.helper.open(&Request::OpenMaps(process))?;
        Ok(Image { name, mappings: MappedCode::all_in(maps).map(Mapping::from).collect() })
    }

    fn memory(&self, process: ProcessId) -> Result<Box<dyn Memory>, Refusal> {
        let ((), memory) = self.helper.open(&Request::OpenMemory(process))?;
        Ok(Box::new(memory))
    }

    fn set_process_layout(&self, process: ProcessId, layout: ProcessLayout) -> Result<(), Refusal> {
        let request = Request::SetProcessLayout { process, layout: zerocopy::transmute!(layout) };
        self.helper.ask(&request).map(|((), _)| ())
    }

    fn inspect(&self, process: ProcessId, tid: u32) -> Option<Inspection> {
        let (words, _): ([u64; size_of::<Inspection>() / 8], _) =
            self.helper.ask(&Request::InspectThread { process, tid }).ok()?;
        Some(zerocopy::transmute!(words)).filter(|found: &Inspection| found.tid == tid)
    }

    fn mapped_file(&self, process: ProcessId, mapping: &Mapping) -> Option<File> {
        let (id, address) = (mapping.file_id()?, mapping.range.start);
        let request =
            Request::OpenMappedFile { process, address, device: id.device, inode: id.inode };
        self.helper.open(&request).ok().map(|((), file)| file).or_else(|| open_by_path(mapping))
    }

    fn v8_file(
        &self,
        process: ProcessId,
        kind: V8FileKind,
        started: SystemTime,
        start_is_exact: bool,
    ) -> Option<(V8File, Option<File>)> {
        let request = Request::OpenV8File { process, kind, started, start_is_exact };
        let (found, file) = self.helper.ask::<Option<V8File>>(&request).ok()?;
        Some((found?, file))
    }

    fn free_v8_file(&self, ticket: u64, until: u64) -> Result<(), Refusal> {
        self.helper.ask(&Request::FreeV8File { ticket, until }).map(|((), _)| ())
    }

    fn release_v8_file(
        &self,
        ticket: u64,
        delete_unless_written_after: Option<SystemTime>,
    ) -> Result<(), Refusal> {
        let request = Request::ReleaseV8File { ticket, delete_unless_written_after };
        self.helper.ask(&request).map(|((), _)| ())
    }
}
