//! All that the pipeline reads of the machine, besides the kernel's events.

use super::Mapping;
use crate::{arch::Arch, clock::Clock};
use renderprof_ebpf::{Inspection, ProcessLayout};
use renderprof_helper::{PodNames, ProcessId, Refusal, V8File, V8FileKind};
use std::{
    fs::File,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::SystemTime,
};

/// A process's address space.
pub trait Memory {
    /// Says whether all of it could be read.
    fn read_into(&self, address: u64, bytes: &mut [u8]) -> bool;

    /// The caller bounds the count.
    fn words(&self, address: u64, count: usize) -> Option<Vec<u64>> {
        let mut words = vec![0; count];
        self.read_into(address, zerocopy::IntoBytes::as_mut_bytes(&mut *words)).then_some(words)
    }
}

impl Memory for Rc<dyn Memory> {
    fn read_into(&self, address: u64, bytes: &mut [u8]) -> bool {
        (**self).read_into(address, bytes)
    }
}

/// `/proc/PID/mem`
impl Memory for File {
    fn read_into(&self, address: u64, bytes: &mut [u8]) -> bool {
        // A short read has met a page that is not there, so a second one would fail.
        rustix::io::pread(self, &mut *bytes, address) == Ok(bytes.len())
    }
}

/// What a process runs.
pub struct Image {
    /// The executable's file name.
    pub name: Option<String>,
    pub mappings: Vec<Mapping>,
}

/// Each call gives the file as it is then, or `None` once its process is gone.
pub type PublicFile = Box<dyn FnMut() -> Option<Vec<u8>> + Send>;

pub type SharedHost = Arc<dyn Host>;

/// In production that is [`super::LiveHost`]. Tests put a capture of a real browser in its place.
/// The methods that take a [`ProcessId`] need privileges, and may be refused.
pub trait Host: Send + Sync {
    fn arch(&self) -> Arch;

    fn clock(&self) -> &Clock;

    fn pids(&self) -> Vec<u32>;

    /// A file under `/proc/PID` that any user may read, such as `stat`.
    fn open_public_file(&self, pid: u32, name: &str) -> Option<PublicFile>;

    fn public_file(&self, pid: u32, name: &str) -> Option<Vec<u8>> {
        self.open_public_file(pid, name)?()
    }

    fn thread_names(&self, pid: u32) -> Vec<String>;

    /// The id of its first thread with this name.
    fn thread_named(&self, pid: u32, name: &str) -> Option<u32>;

    fn cgroup_file(&self, path: &Path) -> Option<String>;

    /// The cgroup that holds this process, as a path of so many parts below a hierarchy's mount.
    fn own_cgroup(&self, mount: &Path, depth: usize) -> Option<PathBuf>;

    fn user_name(&self, uid: u32) -> Option<String>;

    /// It is the same for two processes that see the same pids.
    fn pid_namespace(&self, pid: u32) -> Option<u64>;

    /// One for each address, as the kernel prints it: `name+0xOFFSET/0xSIZE`.
    fn kernel_symbols(&self, addresses: &[u64]) -> Vec<String>;

    fn pod_names(&self, process: ProcessId) -> Option<PodNames>;

    fn image(&self, process: ProcessId) -> Result<Image, Refusal>;

    fn memory(&self, process: ProcessId) -> Result<Box<dyn Memory>, Refusal>;

    fn set_process_layout(&self, process: ProcessId, layout: ProcessLayout) -> Result<(), Refusal>;

    /// `None` if the thread is gone.
    fn inspect(&self, process: ProcessId, tid: u32) -> Option<Inspection>;

    /// The very file that is mapped, even if it was replaced on disk.
    fn mapped_file(&self, process: ProcessId, mapping: &Mapping) -> Option<File>;

    /// `start_is_exact` says that the process has not called exec since `started`.
    fn v8_file(
        &self,
        process: ProcessId,
        kind: V8FileKind,
        started: SystemTime,
        start_is_exact: bool,
    ) -> Option<(V8File, Option<File>)>;

    /// Frees the disk space of the file with this ticket, up to an offset.
    fn free_v8_file(&self, ticket: u64, until: u64) -> Result<(), Refusal>;

    fn release_v8_file(
        &self,
        ticket: u64,
        delete_unless_written_after: Option<SystemTime>,
    ) -> Result<(), Refusal>;
}
