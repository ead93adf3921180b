//! Why sampling can't start, each cause with its fix.

use rustix::thread::{CapabilitySet, capabilities};
use std::{fs, io, os::unix::fs::MetadataExt, path::Path, str::FromStr};

/// The kernel gives the first pid namespace this fixed inode number.
const HOST_PID_NAMESPACE: u64 = 0xefff_fffc;
/// The first kernel with `bpf_loop`.
const OLDEST_KERNEL: (u8, u8) = (5, 17);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot sample: Linux {0}.{1} is too old; upgrade to 5.17 or later")]
    OldKernel(u8, u8),
    #[error(
        "cannot sample from inside a pid namespace, where the kernel's pids are not those in \
         /proc; run renderprof on the host, or start its container with --pid=host"
    )]
    PidNamespace,
    #[error("cannot sample without CAP_BPF and CAP_PERFMON; run as root, or grant them")]
    NoCapabilities,
    #[error(
        "cannot open perf events: kernel.perf_event_paranoid is {0}; set it to 2 or grant \
         CAP_SYS_ADMIN"
    )]
    Paranoid(i32),
    #[error(
        "cannot sample: the kernel is locked down in confidentiality mode; boot it with \
         lockdown=integrity"
    )]
    Lockdown,
    #[error("cannot sample: the kernel has no BTF; use one built with CONFIG_DEBUG_INFO_BTF")]
    NoBtf,
    #[error("cannot load the BPF sampler: {0}")]
    Load(String),
    #[error("cannot open a perf event on CPU {cpu}: {cause}{}", denied_hint(cause))]
    PerfEvent { cpu: u32, cause: io::Error },
    #[error("cannot read /sys/devices/system/cpu/online: {0}; mount sysfs")]
    CpuList(io::Error),
}

impl Error {
    /// Keeps the whole chain of causes, which ends in the verifier's log.
    pub(super) fn load(error: impl std::error::Error) -> Self {
        if !Path::new("/sys/kernel/btf/vmlinux").exists() {
            return Self::NoBtf;
        }
        let chain =
            std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::Load(chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }

    pub(super) fn perf_event(cpu: u32, cause: io::Error) -> Self {
        if cause.kind() == io::ErrorKind::PermissionDenied {
            let lockdown = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
            if lockdown.contains("[confidentiality]") {
                return Self::Lockdown;
            }
            // Debian's level 3 shuts out CAP_PERFMON too.
            if let Some(level @ 3..) = kernel_setting("perf_event_paranoid")
                && !effective_capabilities().contains(CapabilitySet::SYS_ADMIN)
            {
                return Self::Paranoid(level);
            }
        }
        Self::PerfEvent { cpu, cause }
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

/// Finds the causes that would otherwise show as a puzzling error, or not at all.
pub(super) fn check_host() -> Result<(), Error> {
    if let Ok(kernel) = procfs::KernelVersion::current()
        && (kernel.major, kernel.minor) < OLDEST_KERNEL
    {
        return Err(Error::OldKernel(kernel.major, kernel.minor));
    }
    if fs::metadata("/proc/self/ns/pid")
        .is_ok_and(|namespace| namespace.ino() != HOST_PID_NAMESPACE)
    {
        return Err(Error::PidNamespace);
    }
    let held = effective_capabilities();
    if !held.contains(CapabilitySet::SYS_ADMIN)
        && !held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON)
    {
        return Err(Error::NoCapabilities);
    }
    if !held.contains(CapabilitySet::SYS_PTRACE | CapabilitySet::DAC_READ_SEARCH) {
        tracing::warn!(
            "without CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, other users' browsers are missed \
             or not named"
        );
    }
    Ok(())
}

fn effective_capabilities() -> CapabilitySet {
    capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective)
}

pub(super) fn kernel_setting<Number: FromStr>(name: &str) -> Option<Number> {
    fs::read_to_string(Path::new("/proc/sys/kernel").join(name)).ok()?.trim().parse().ok()
}
