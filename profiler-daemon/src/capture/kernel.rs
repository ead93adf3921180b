//! Whether this kernel can run the sampler, and can do so safely.

use super::{
    Error,
    kernel_facts::{Version, kernel_setting},
};
use aya::{
    programs::ProgramType::{PerfEvent, RawTracePoint},
    sys::{BpfHelper, is_helper_supported},
};
use std::fs;

/// What the operator says of a kernel whose version can deadlock.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelTrust {
    pub is_patched: bool,
}

/// Returns its release.
pub fn check(trust: KernelTrust) -> Result<String, Error> {
    let release: String = kernel_setting("osrelease").unwrap_or_default();
    let signature = fs::read_to_string("/proc/version_signature").unwrap_or_default();
    let other_texts =
        format!("{} {signature}", kernel_setting::<String>("version").unwrap_or_default());
    let unsafe_version = Version::upstream(&release, &other_texts).filter(|it| it.can_deadlock());
    if let Some(version) = unsafe_version.filter(|_| !trust.is_patched) {
        return Err(Error::DeadlockingKernel(version));
    }
    match missing_helper() {
        Some(helper) => Err(Error::OldKernel { release, helper }),
        None => Ok(release),
    }
}

/// Distributions backport these, so a version does not tell. Probing takes privileges, whose lack
/// has a check of its own.
fn missing_helper() -> Option<&'static str> {
    let helpers = [
        ("bpf_loop", PerfEvent, BpfHelper::BPF_FUNC_loop),
        ("bpf_task_pt_regs", PerfEvent, BpfHelper::BPF_FUNC_task_pt_regs),
        ("bpf_ringbuf_output", PerfEvent, BpfHelper::BPF_FUNC_ringbuf_output),
        ("bpf_snprintf", RawTracePoint, BpfHelper::BPF_FUNC_snprintf),
    ];
    let mut missing = helpers.into_iter().filter(|(_, program, helper)| {
        is_helper_supported(*program, *helper).is_ok_and(|is_supported| !is_supported)
    });
    missing.next().map(|(name, ..)| name)
}
