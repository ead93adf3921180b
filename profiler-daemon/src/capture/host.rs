//! What sampling needs of the kernel, of this process's privileges and of its namespaces.

use super::{
    Error, KernelTrust, kernel,
    kernel_facts::{has_btf, kernel_setting},
};
use crate::capabilities::without_capabilities;
use rustix::{
    fs::{CWD, Mode, OFlags, ResolveFlags, openat2},
    io::Errno,
    process::{Resource, getrlimit},
    thread::{CapabilitySet, capabilities},
};
use std::{fs, os::unix::fs::MetadataExt};

/// The kernel gives the first pid namespace this fixed inode number.
const HOST_PID_NAMESPACE: u64 = 0xefff_fffc;

/// For history, clients and a browser or two. Each CPU takes two more.
const FEWEST_DESCRIPTORS: u64 = 192;

pub enum CheckOutcome {
    /// With what was found.
    Good(String),
    /// Sampling can start, but something will be missing. With the cause and its fix.
    Limited(String),
    Bad(Error),
}

/// Each has a name that programs can match.
pub fn checks(trust: KernelTrust) -> [(&'static str, CheckOutcome); 7] {
    let held = held_capabilities();
    [
        ("kernel", kernel(trust)),
        ("pid-namespace", pid_namespace()),
        ("capabilities", sampling_capabilities(held)),
        ("perf-events", perf_events(held)),
        ("lockdown", lockdown()),
        ("open-files", open_files()),
        ("other-processes", other_processes(held)),
    ]
}

/// Finds the causes that would otherwise show as a puzzling error, or not at all. It also warns of
/// what will be missed.
pub fn require_a_fit_host(trust: KernelTrust) -> Result<(), Error> {
    let mut limits = Vec::new();
    for (_, outcome) in checks(trust) {
        match outcome {
            CheckOutcome::Good(_) => {}
            CheckOutcome::Limited(cause) => limits.push(cause),
            CheckOutcome::Bad(error) => return Err(error),
        }
    }
    limits.iter().for_each(|cause| tracing::warn!("{cause}"));
    Ok(())
}

fn held_capabilities() -> CapabilitySet {
    capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective)
}

fn kernel(trust: KernelTrust) -> CheckOutcome {
    match kernel::check(trust) {
        Err(error) => CheckOutcome::Bad(error),
        Ok(_) if !has_btf() => CheckOutcome::Limited(Error::NoBtf.to_string()),
        Ok(release) => CheckOutcome::Good(format!("Linux {release}, with BTF")),
    }
}

fn pid_namespace() -> CheckOutcome {
    match fs::metadata("/proc/self/ns/pid") {
        Ok(namespace) if namespace.ino() != HOST_PID_NAMESPACE => {
            CheckOutcome::Bad(Error::PidNamespace)
        }
        _ => CheckOutcome::Good("the host's".into()),
    }
}

fn sampling_capabilities(held: CapabilitySet) -> CheckOutcome {
    if held.contains(CapabilitySet::SYS_ADMIN)
        || held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON)
    {
        CheckOutcome::Good("may load BPF programs and open perf events".into())
    } else {
        CheckOutcome::Bad(Error::NoCapabilities)
    }
}

/// Debian's level 3 shuts out CAP_PERFMON too. Other kernels treat it as 2, so only a refusal tells.
fn perf_events(held: CapabilitySet) -> CheckOutcome {
    match kernel_setting::<i32>("perf_event_paranoid") {
        Some(level @ 3..)
            if !held.contains(CapabilitySet::SYS_ADMIN) && super::perf::is_refused() =>
        {
            CheckOutcome::Bad(Error::Paranoid(level))
        }
        Some(level) => CheckOutcome::Good(format!("kernel.perf_event_paranoid is {level}")),
        None => CheckOutcome::Bad(Error::NoPerfEvents),
    }
}

fn lockdown() -> CheckOutcome {
    let modes = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    match modes.contains("[confidentiality]") {
        true => CheckOutcome::Bad(Error::Lockdown),
        false => CheckOutcome::Good("not in confidentiality mode".into()),
    }
}

/// The commands raise their limit as far as they may.
fn open_files() -> CheckOutcome {
    let cpus = super::perf::online_cpus().map_or(1, |cpus| cpus.len() as u64);
    let needed = FEWEST_DESCRIPTORS + 2 * cpus;
    match getrlimit(Resource::Nofile).maximum {
        Some(limit) if limit < needed => CheckOutcome::Bad(Error::FewDescriptors { limit, needed }),
        Some(limit) => CheckOutcome::Good(format!("may open {limit}")),
        None => CheckOutcome::Good("has no limit".into()),
    }
}

fn other_processes(held: CapabilitySet) -> CheckOutcome {
    if without_capabilities(|| fs::File::open("/proc/1/stat").is_err()) {
        CheckOutcome::Bad(Error::HiddenProcesses)
    } else if !held.contains(CapabilitySet::SYS_PTRACE | CapabilitySet::DAC_READ_SEARCH) {
        CheckOutcome::Limited(
            "other users' browsers and sandboxed renderers are missed or not named; grant \
             CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
                .into(),
        )
    } else if kernel_setting("yama/ptrace_scope") == Some(3) {
        CheckOutcome::Limited(
            "kernel.yama.ptrace_scope is 3, so no heap can be read; set it to 2 or less, which \
             takes a reboot"
                .into(),
        )
    } else if let Err(Errno::NOSYS | Errno::PERM) =
        openat2(CWD, "/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::empty())
    {
        CheckOutcome::Limited(
            "the system call openat2 is blocked, so some perf maps are missed and V8's files are \
             never freed; allow it in the seccomp profile, and under systemd set RestrictSUIDSGID=no"
                .into(),
        )
    } else {
        CheckOutcome::Good("may read their files and memory".into())
    }
}
