//! What history holds and lacks, as messages.

use crate::history::{Coverage, Holdings, Limits};
use renderprof_core::profile::UnixNs;
use renderprof_proto::{
    self as proto,
    wire::{encode_range, timestamp},
};
use std::ops::Range;

const MAX_GAPS: usize = 1000;
const MAX_REFUSED_FILES: usize = 100;

fn encode_gaps(gaps: &[Range<UnixNs>]) -> Vec<proto::TimeRange> {
    gaps[gaps.len().saturating_sub(MAX_GAPS)..].iter().map(encode_range).collect()
}

pub fn encode_coverage(coverage: &Coverage) -> proto::Coverage {
    let Coverage { held, gaps, widened, incomplete, starts_early } = coverage;
    proto::Coverage {
        held: held.as_ref().map(encode_range),
        gaps: encode_gaps(gaps),
        widened: *widened,
        incomplete: *incomplete,
        starts_early: *starts_early,
    }
}

pub fn encode_holdings(holdings: Holdings, limits: Limits) -> proto::HistoryStatus {
    proto::HistoryStatus {
        folder: holdings.folder.display().to_string(),
        stacks_since: holdings.stacks_since.map(timestamp),
        rollups_since: holdings.rollups_since.map(timestamp),
        stalls_since: holdings.stalls_since.map(timestamp),
        end_time: holdings.end.map(timestamp),
        gaps: encode_gaps(&holdings.gaps),
        bytes: holdings.bytes,
        max_bytes: limits.max_bytes,
        max_age: limits.max_age.try_into().ok(),
        write_error: holdings.write_error.unwrap_or_default(),
        relabellings: holdings.relabellings,
        unwritten_samples: holdings.unwritten_samples,
        set_aside_files: holdings.set_aside,
        refused_files: holdings.refused.into_iter().take(MAX_REFUSED_FILES).collect(),
    }
}
