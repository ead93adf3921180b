//! All that the daemon knows of machine code. The sampler's part is `profiler-ebpf/src/program/arch.rs`.
//!
//! A second architecture is another folder beside `x86_64`, which exports the same names.

mod x86_64;

pub use x86_64::*;
