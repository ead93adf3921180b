//! Under the Helm chart, a missing privilege stops the daemon, and the message names the value to set.
//! Nobody reads the warnings of a pod that runs.

use anyhow::{anyhow, ensure};
use renderprof_daemon::capture::Error;
use rustix::thread::{CapabilitySet, capabilities};
use std::io::ErrorKind;

/// Each with its key under `capabilities`, and what it is for.
const NEEDED: [(CapabilitySet, &str, &str); 5] = [
    (CapabilitySet::BPF, "BPF", "load the sampler"),
    (CapabilitySet::PERFMON, "PERFMON", "open perf events"),
    (CapabilitySet::SYS_PTRACE, "SYS_PTRACE", "read a browser's memory"),
    (CapabilitySet::DAC_READ_SEARCH, "DAC_READ_SEARCH", "read the files of other users' browsers"),
    (
        CapabilitySet::CHECKPOINT_RESTORE,
        "CHECKPOINT_RESTORE",
        "open the libraries of other containers",
    ),
];

pub fn require_capabilities() -> anyhow::Result<()> {
    let mut held = capabilities(None)?.effective;
    if held.contains(CapabilitySet::SYS_ADMIN) {
        held |= CapabilitySet::BPF | CapabilitySet::PERFMON | CapabilitySet::CHECKPOINT_RESTORE;
    }
    let missing = NEEDED.iter().filter(|(capability, ..)| !held.contains(*capability));
    let causes = Vec::from_iter(missing.map(|(_, key, purpose)| {
        format!("cannot {purpose} without CAP_{key}; set the chart's value capabilities.{key}=true")
    }));
    ensure!(causes.is_empty(), "{}", causes.join("; "));
    Ok(())
}

/// Adds the value to an error that one would mend.
pub fn with_value(error: anyhow::Error) -> anyhow::Error {
    let value = match error.downcast_ref() {
        Some(Error::PidNamespace) => "hostPID=true",
        Some(Error::Paranoid(_)) => "capabilities.SYS_ADMIN=true",
        Some(Error::DeadlockingKernel(_)) => "kernelIsPatched=true, if the kernel has the fix",
        // The capabilities are there, so what refuses is most likely an older runtime's profile.
        Some(Error::PerfEvent { cause, .. }) if cause.kind() == ErrorKind::PermissionDenied => {
            "seccompProfile=Unconfined"
        }
        Some(Error::Load(cause)) if cause.contains("os error 1)") => "seccompProfile=Unconfined",
        _ => return error,
    };
    anyhow!("{error:#}; in the chart, set {value}")
}
