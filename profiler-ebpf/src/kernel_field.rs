//! The fields of the kernel's structures that the sampler reads. The helper finds their offsets in
//! the kernel's BTF, and gives zero for one that this kernel lacks.

#[derive(Clone, Copy)]
pub enum KernelField {
    Tid,
    Pid,
    Name,
    State,
    KernelStack,
    ThreadPointer,
    CpuTime,
    WaitingTime,
    LastArrival,
    Sleeps,
    ExitCode,
    Leader,
    NextProcess,
    NextThread,
    Parent,
    OwnExecs,
    ParentsExecs,
    Memory,
    CodeStart,
    CodeEnd,
    Group,
    FirstThread,
    LiveThreads,
    PeakPages,
    OomMemory,
}

impl KernelField {
    /// In the order of the variants.
    pub const PATHS: [&str; Self::OomMemory as usize + 1] = [
        "task_struct.pid",
        "task_struct.tgid",
        "task_struct.comm",
        "task_struct.__state",
        "task_struct.stack",
        #[cfg(target_arch = "aarch64")]
        "task_struct.thread.uw.tp_value",
        #[cfg(not(target_arch = "aarch64"))]
        "task_struct.thread.fsbase",
        "task_struct.se.sum_exec_runtime",
        "task_struct.sched_info.run_delay",
        "task_struct.sched_info.last_arrival",
        "task_struct.nvcsw",
        "task_struct.exit_code",
        "task_struct.group_leader",
        "task_struct.tasks",
        "task_struct.thread_node",
        "task_struct.real_parent",
        "task_struct.self_exec_id",
        "task_struct.parent_exec_id",
        "task_struct.mm",
        "mm_struct.start_code",
        "mm_struct.end_code",
        "task_struct.signal",
        "signal_struct.thread_head",
        "signal_struct.live",
        "signal_struct.maxrss",
        "signal_struct.oom_mm",
    ];
}
