//! Other tools' file formats, one module each.

pub mod columns;
pub mod cpuprofile;
pub mod deopt_log;
mod error;
pub mod firefox;
pub mod flame;
pub mod folded;
mod gzip;
pub mod import;
mod json;
mod json_mending;
mod json_output;
mod lines;
pub mod otlp;
pub mod perf_script;
pub mod pprof;
mod strings;
mod trace;

use crate::profile::label;
pub use error::Error;
pub use label::label;
