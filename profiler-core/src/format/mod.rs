//! Other tools' file formats, one module each.

pub mod folded;
pub mod perf_script;
