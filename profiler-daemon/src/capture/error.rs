//! Why sampling can't start, each cause with its fix.

use super::kernel_facts::{Version, has_btf};
use rustix::io::Errno;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot sample: Linux {release} lacks the BPF helper {helper}; upgrade to 5.17 or later, or \
         to a kernel that backports it"
    )]
    OldKernel { release: String, helper: &'static str },
    #[error(
        "cannot sample safely: Linux {0} can deadlock the whole host when a BPF program reads a \
         process's memory; upgrade to 6.1.36 or a later 6.1, or to 6.3.10 or later. If this kernel \
         has the fix \"mm: Fix copy_from_user_nofault()\", pass --kernel-is-patched, or set \
         kernel_is_patched = true in the config"
    )]
    DeadlockingKernel(Version),
    #[error(
        "cannot sample from inside a pid namespace, where the kernel's pids are not those in \
         /proc; run renderprof on the host, or start its container with --pid=host"
    )]
    PidNamespace,
    #[error("cannot sample without CAP_BPF and CAP_PERFMON; run as root, or grant them")]
    NoCapabilities,
    #[error(
        "cannot open perf events: kernel.perf_event_paranoid is {0}; grant CAP_SYS_ADMIN, which only \
         the helper keeps, or set it to 2"
    )]
    Paranoid(i32),
    #[error(
        "cannot sample: the kernel is locked down in confidentiality mode; boot it with \
         lockdown=integrity"
    )]
    Lockdown,
    #[error("cannot sample: the kernel has no BTF; use one built with CONFIG_DEBUG_INFO_BTF")]
    NoBtf,
    #[error("cannot sample: the kernel has no perf events; use one built with CONFIG_PERF_EVENTS")]
    NoPerfEvents,
    #[error(
        "cannot see other users' processes: /proc is mounted with hidepid; mount it with gid=GROUP \
         and put renderprof in that group, under systemd with SupplementaryGroups="
    )]
    HiddenProcesses,
    #[error("cannot load the BPF sampler: {0}")]
    Load(String),
    #[error("cannot open a perf event on CPU {cpu}: {cause}{}", denied_hint(cause))]
    PerfEvent { cpu: u32, cause: io::Error },
    #[error("cannot read /sys/devices/system/cpu/online: {0}{hint}", hint = hint_on_reading(.0))]
    CpuList(io::Error),
    #[error(
        "cannot sample: the limit on open files is {limit}, and at least {needed} are needed; raise \
         it with `ulimit -n`, or LimitNOFILE= in the unit"
    )]
    FewDescriptors { limit: u64, needed: u64 },
}

impl Error {
    /// Keeps the whole chain of causes, which ends in the verifier's log.
    pub(super) fn load(error: impl std::error::Error) -> Self {
        if !has_btf() {
            return Self::NoBtf;
        }
        let chain =
            std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::Load(chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

fn hint_on_reading(cause: &io::Error) -> &'static str {
    match Errno::from_io_error(cause) {
        Some(Errno::NOENT) => "; mount sysfs",
        Some(Errno::MFILE) => "; raise the limit on open files",
        _ => "",
    }
}

fn denied_hint(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::PermissionDenied => {
            "; a seccomp or SELinux policy may forbid perf_event_open"
        }
        _ => "",
    }
}
