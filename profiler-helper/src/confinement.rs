//! Seccomp filters, for the helper and for the daemon, and the helper's capabilities.

use libc::c_long;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, SeccompRule};
use std::{collections::BTreeMap, fs, io};

/// A call with no rules may have any arguments.
pub type AllowedCalls = BTreeMap<c_long, Vec<SeccompRule>>;

/// What both processes need: memory, descriptors, time, reading files, and ending.
const BASIC_CALLS: &[c_long] = &[
    libc::SYS_brk,
    libc::SYS_clock_getres,
    libc::SYS_clock_gettime,
    libc::SYS_close,
    libc::SYS_exit,
    libc::SYS_exit_group,
    libc::SYS_fcntl,
    libc::SYS_fstat,
    libc::SYS_futex,
    libc::SYS_getdents64,
    libc::SYS_getpid,
    libc::SYS_getrandom,
    libc::SYS_gettid,
    libc::SYS_lseek,
    libc::SYS_madvise,
    libc::SYS_mmap,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_newfstatat,
    libc::SYS_openat,
    libc::SYS_ppoll,
    libc::SYS_pread64,
    libc::SYS_read,
    libc::SYS_readlinkat,
    libc::SYS_recvmsg,
    libc::SYS_restart_syscall,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_sendmsg,
    libc::SYS_sigaltstack,
    libc::SYS_statx,
    libc::SYS_uname,
    libc::SYS_unlinkat,
    libc::SYS_write,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_open,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_poll,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_readlink,
];

/// With no `socket` it has no network, and with no `clone` or `execve` it stays the one small program.
const HELPERS_CALLS: &[c_long] = &[
    libc::SYS_bpf,
    libc::SYS_fallocate,
    libc::SYS_ioctl,
    libc::SYS_openat2,
    libc::SYS_perf_event_open,
];

/// The basic calls, and these.
pub fn calls_with(more: &[c_long]) -> AllowedCalls {
    BASIC_CALLS.iter().chain(more).map(|call| (*call, Vec::new())).collect()
}

pub(crate) fn helpers_calls() -> AllowedCalls {
    calls_with(HELPERS_CALLS)
}

/// Started by root, the helper would otherwise have all of them.
pub(crate) fn keep_only_helpers_capabilities(frees_v8_files: bool) -> io::Result<()> {
    let mut needed = CapabilitySet::BPF
        | CapabilitySet::PERFMON
        | CapabilitySet::SYS_PTRACE
        | CapabilitySet::DAC_READ_SEARCH
        | CapabilitySet::SYS_ADMIN
        | CapabilitySet::CHECKPOINT_RESTORE;
    needed.set(CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER, frees_v8_files);
    let held = capabilities(None)?;
    let (effective, permitted) = (held.effective & needed, held.permitted & needed);
    let inheritable = CapabilitySet::empty();
    Ok(set_capabilities(None, CapabilitySets { effective, permitted, inheritable })?)
}

/// Capabilities and filters belong to a thread, and to those that it starts later.
pub fn require_one_thread() -> io::Result<()> {
    match fs::read_dir("/proc/self/task")?.count() {
        1 => Ok(()),
        count => Err(io::Error::other(format!("it has {count} threads already"))),
    }
}

/// For good, in this thread. Any other call fails with `ENOSYS`, on which libraries fall back to older calls.
pub fn allow_only(calls: AllowedCalls) -> io::Result<()> {
    let (refuse, allow) = (SeccompAction::Errno(libc::ENOSYS as u32), SeccompAction::Allow);
    let architecture = std::env::consts::ARCH.try_into().map_err(io::Error::other)?;
    let program =
        SeccompFilter::new(calls, refuse, allow, architecture).and_then(BpfProgram::try_from);
    seccompiler::apply_filter(&program.map_err(io::Error::other)?).map_err(|cause| match cause {
        seccompiler::Error::Prctl(cause) | seccompiler::Error::Seccomp(cause) => cause,
        cause => io::Error::other(cause),
    })
}
