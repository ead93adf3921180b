//! What the daemon may ask of the helper, and why it may be refused.

use serde::{Deserialize, Serialize};
use std::{
    io,
    time::{Duration, SystemTime},
};

/// So many of the kernel's longest names fit in one message.
pub const MAX_KERNEL_ADDRESSES: usize = 32;

/// A process, told apart from any later one that gets its pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// A time since boot at which it had that pid.
    pub seen: Duration,
}

/// Each comment says what the answer is. A request with a [`ProcessId`] is for admitted processes only.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// The descriptor of the sampler's ring buffer. It works once.
    LoadSampler {
        ring_bytes: u32,
        reads_heap: bool,
    },
    /// The descriptor of a perf event that runs the sampler on one CPU. It is not enabled yet.
    OpenClock {
        cpu: u32,
    },
    UpdateFilter(Vec<FilterChange>),
    /// How many samples have found the ring full.
    CountOverflows,
    /// For each, such as `do_exit+0x12/0x80`. It takes at most [`MAX_KERNEL_ADDRESSES`].
    NameKernelAddresses(Vec<u64>),
    /// The inode number of any process's pid namespace, so that a container can label its own pids.
    IdentifyPidNamespace {
        pid: u32,
    },
    /// Tells the sampler the fields of its [`renderprof_ebpf::ProcessLayout`].
    SetProcessLayout {
        process: ProcessId,
        layout: [u64; 4],
    },
    /// The fields of a [`renderprof_ebpf::Inspection`] of one of its threads.
    InspectThread {
        process: ProcessId,
        tid: u32,
    },
    /// Its [`crate::PodNames`], or none if it is in no pod that the kubelet has logs of.
    NamePod(ProcessId),
    /// The file name of its executable, and the descriptor of its `maps`.
    OpenMaps(ProcessId),
    /// The descriptor of its memory, for reading only.
    OpenMemory(ProcessId),
    /// The descriptor of a file that it has mapped as code, at that address or from that device.
    OpenMappedFile {
        process: ProcessId,
        address: u64,
        device: u64,
        inode: u64,
    },
    /// A [`V8File`], or none if it has no such file, and the descriptor for reading it.
    /// `start_is_exact` says that the process has not called exec since `started`.
    OpenV8File {
        process: ProcessId,
        kind: V8FileKind,
        started: SystemTime,
        start_is_exact: bool,
    },
    /// Frees the disk space of one of V8's files, up to this offset.
    FreeV8File {
        ticket: u64,
        until: u64,
    },
    /// Gives the ticket back, and deletes the file if its last write was no later than this.
    ReleaseV8File {
        ticket: u64,
        delete_unless_written_after: Option<SystemTime>,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum FilterChange {
    /// Stops sampling a process, which a sample from this monotonic time showed to be of no interest.
    Ignore {
        pid: u32,
        sample_ns: u64,
    },
    Allow {
        pid: u32,
    },
    /// The fields of a [`renderprof_ebpf::IdentityLayout`].
    SetLayout {
        pid: u32,
        layout: [u32; 6],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum V8FileKind {
    PerfMap,
    Jitdump,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct V8File {
    pub name: String,
    /// The process's own, if it holds the file open.
    pub descriptor: Option<u32>,
    /// Why the file is not handed out.
    pub refusal: Option<Refusal>,
    /// What it takes to free the file, if the policy frees V8's files.
    pub ticket: Option<Result<u64, Refusal>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("the helper's policy does not admit the process")]
    NotAdmitted,
    #[error("its user has had too many holes and touched files searched of late")]
    TooOften,
    #[error("the process is gone, and another has its pid")]
    PidReused,
    #[error("the process has not mapped that file as code")]
    NotMapped,
    #[error("it is a symbolic link")]
    Symlink,
    #[error("it is not a regular file")]
    NotRegular,
    #[error("it belongs to user {0}, who does not run the process")]
    ForeignOwner(u32),
    #[error("its process no longer holds it open")]
    NotHeld,
    #[error("it was left by an earlier process with this pid")]
    Stale,
    #[error(
        "its process does not hold it open for writing, or it has another owner or another name"
    )]
    NotDisposable,
    #[error("the helper gave out no such ticket")]
    UnknownTicket,
    #[error("the message is malformed: {0}")]
    Malformed(String),
    #[error("the request is over a limit of the helper's")]
    TooLarge,
    /// With the whole chain of causes, which may end in the verifier's log.
    #[error("{0}")]
    Sampler(String),
    /// With the kernel's number for the error.
    #[error("{}", io::Error::from_raw_os_error(*.0))]
    System(i32),
    #[error("renderprof's other process has ended, or has not answered in time")]
    Disconnected,
}

impl Refusal {
    /// That of the kernel's error, if it is one.
    pub fn kind(&self) -> io::ErrorKind {
        match self {
            Self::System(number) => io::Error::from_raw_os_error(*number).kind(),
            _ => io::ErrorKind::Other,
        }
    }

    pub fn is_for_lack_of_descriptors(&self) -> bool {
        *self == Self::System(libc::EMFILE)
    }
}

impl From<io::Error> for Refusal {
    fn from(cause: io::Error) -> Self {
        Self::System(cause.raw_os_error().unwrap_or(libc::EIO))
    }
}

impl From<rustix::io::Errno> for Refusal {
    fn from(cause: rustix::io::Errno) -> Self {
        Self::System(cause.raw_os_error())
    }
}
