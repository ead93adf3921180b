//! What the sampler is told of a profiled process, and what it reports of its threads and its end.

/// No build of Chromium has less code than this.
pub const MIN_CHROME_CODE_BYTES: u64 = 32 << 20;
/// The fields of a [`TaskLayout`] lie within this many bytes of the task's start.
pub const TASK_HEAD_BYTES: usize = 160;

/// Where the sampler finds the task that a thread runs. The last four are byte offsets in Chrome's
/// `PendingTask`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    not(target_arch = "bpf"),
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct TaskLayout {
    /// How far from the thread pointer the pointer to the task lies. Zero if that is not known.
    pub thread_local: u32,
    pub source_file: u8,
    pub posted_at: u8,
    pub interface: u8,
    pub sequence: u8,
}

/// The helper sets it only for a process that it admits, since it makes the sampler copy memory. A
/// forked child inherits it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    not(target_arch = "bpf"),
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct ProcessLayout {
    /// Code from here on may lack frame pointers, unless it lies in `own_code`.
    pub libraries_start: u64,
    /// The start and the end.
    pub own_code: [u64; 2],
    pub tasks: TaskLayout,
}

/// What the scheduler has counted since the thread began.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    not(target_arch = "bpf"),
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct ThreadCounters {
    pub cpu_ns: u64,
    /// Ready to run, but with no CPU. It is [`Self::UNKNOWN`] if the kernel keeps no such statistics.
    pub waiting_ns: u64,
    /// How often it has gone to sleep.
    pub sleeps: u64,
}

impl ThreadCounters {
    pub const UNKNOWN: u64 = u64::MAX;
}

/// The words of a `PendingTask`. Its process controls them all.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    not(target_arch = "bpf"),
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct RawTask {
    /// Zero if the thread has no task.
    pub address: u64,
    pub source_file: u64,
    pub posted_at: u64,
    pub interface: u64,
    pub sequence: u32,
    /// One of the constants below, or zero if the process has no [`TaskLayout`].
    pub phase: u32,
}

impl RawTask {
    pub const RUNNING: u32 = 1;
    /// The other fields are those of the thread's last task, whose microtasks may still run.
    pub const FINISHED: u32 = 2;
}

/// A copy of the stack may follow it, to the end of the record.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    not(target_arch = "bpf"),
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct SampleTrailer {
    pub thread_pointer: u64,
    pub counters: ThreadCounters,
    pub task: RawTask,
    /// The frame pointer that the walk began with. Under a library it may not be the register's.
    pub first_frame: u64,
    /// The address of the copy's first byte.
    pub copy_start: u64,
    /// If this is not zero, the record is no tick: the thread was given this signal.
    pub signal: u64,
}

/// A record that is no sample. Its size tells it from one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    not(target_arch = "bpf"),
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct Notice {
    pub time_ns: u64,
    pub pid: u32,
    /// One of the constants below.
    pub kind: u32,
    /// The most memory that the pid has held, in this program or in one before it.
    pub peak_pages: u64,
    /// As `wait` gives it, or the number of the signal that was sent.
    pub status: u32,
    pub sender_pid: u32,
    pub sender_name: [u8; 16],
}

impl Notice {
    pub const EXECUTED: u32 = 1;
    /// By another process.
    pub const SIGNAL_SENT: u32 = 2;
    /// Its last thread has ended.
    pub const ENDED: u32 = 3;
    pub const KILLED_FOR_MEMORY: u32 = 4;
    /// To another cgroup.
    pub const MOVED: u32 = 5;
}

/// A thread as the kernel has it, whether it runs or not.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    not(target_arch = "bpf"),
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct Inspection {
    /// Zero if the thread was not found.
    pub tid: u32,
    pub is_asleep: u16,
    /// A bit for its process, its parent and so on: whether that has lost the parent that started it.
    pub orphans: u16,
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
    /// The register in which a call leaves its return address. Zero if there is none.
    pub link: u64,
    pub thread_pointer: u64,
    pub counters: ThreadCounters,
    /// Since it last got a CPU. Zero if the kernel does not say.
    pub off_cpu_ns: u64,
}
