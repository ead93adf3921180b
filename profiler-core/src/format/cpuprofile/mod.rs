//! V8's `.cpuprofile`: a tree of nodes, and each sample's node and time in microseconds.

mod convert;
mod read;
mod tasks;
mod write;

pub(super) use read::CpuProfile;
pub(super) use tasks::Tasks;
pub use write::write;

use serde::{Deserialize, Serialize};

const ROOT: &str = "(root)";
const IDLE: &str = "(idle)";

/// Its line counts from 1.
#[derive(Serialize, Deserialize)]
struct LineTicks {
    line: u32,
    ticks: u64,
}

/// Our own addition to a node, since V8's `deoptReason` says only why it was never optimized.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeoptDetails {
    reasons: std::collections::BTreeMap<String, u32>,
    most_in_one_isolate: u32,
    disabled: String,
}
