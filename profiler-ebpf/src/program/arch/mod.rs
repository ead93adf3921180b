//! All that the sampler knows of a processor. Each file here exports the same names.

#[cfg_attr(bpf_target_arch = "aarch64", path = "arm64.rs")]
#[cfg_attr(bpf_target_arch = "x86_64", path = "x86_64.rs")]
mod own;

pub use own::*;
