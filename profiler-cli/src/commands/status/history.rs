//! What `status` says of history.

use crate::output::{self, print};
use indicatif::HumanBytes;
use renderprof_core::profile::UnixNs;
use renderprof_core::text::counted;
use renderprof_proto::wire;
use renderprof_proto::{HistoryStatus, Timestamp};
use renderprof_query::time_text;
use serde_json::{Value, json};
use std::{io, ops::Range, time::Duration};

fn gaps(history: &HistoryStatus) -> Vec<Range<UnixNs>> {
    history.gaps.iter().copied().map(wire::decode_range).collect()
}

fn max_age(history: &HistoryStatus) -> Duration {
    history.max_age.and_then(|age| age.try_into().ok()).unwrap_or_default()
}

pub fn print_lines(history: &HistoryStatus) -> io::Result<()> {
    let (bytes, max_bytes) = (HumanBytes(history.bytes), HumanBytes(history.max_bytes));
    let age = match max_age(history).as_secs() {
        seconds @ 172_800.. if seconds % 86_400 == 0 => format!("{} days", seconds / 86_400),
        _ => time_text::length(max_age(history)),
    };
    print(format!("history   {bytes} of {max_bytes}, for up to {age}, in {}", history.folder))?;
    let end = wire::time(history.end_time.unwrap_or_default());
    for (kind, since) in [
        ("stacks", history.stacks_since),
        ("rollups", history.rollups_since),
        ("stalls", history.stalls_since),
    ] {
        let held = since.map(wire::time).map_or("nothing yet".to_owned(), |since| {
            let start = time_text::local_second(since);
            format!("since {start} ({})", time_text::length(end.since(since)))
        });
        print(format!("  {kind:8}{held}"))?;
    }
    time_text::gaps(&gaps(history))
        .iter()
        .try_for_each(|gaps| print(format!("  {:8}{gaps}", "gaps")))?;
    if !history.write_error.is_empty() {
        print(format!("ERROR     nothing is being stored: {}", history.write_error))?;
    }
    if history.unwritten_samples > 0 {
        print(format!(
            "note      {} could not be put into history",
            counted(history.unwritten_samples, "sample")
        ))?;
    }
    for file in &history.set_aside_files {
        print(format!("damaged   {file} is set aside"))?;
    }
    let mut refused = history.refused_files.iter();
    refused.try_for_each(|file| print(format!("refused   {file} is from a newer renderprof")))
}

/// The field names are a stable interface.
pub fn to_json(history: &HistoryStatus) -> Value {
    let time = |time: Option<Timestamp>| time.map(wire::time).map(time_text::rfc3339);
    json!({
        "folder": history.folder,
        "stacks_since": time(history.stacks_since),
        "rollups_since": time(history.rollups_since),
        "stalls_since": time(history.stalls_since),
        "end_time": time(history.end_time),
        "gaps": output::gaps_json(&gaps(history)),
        "bytes": history.bytes,
        "max_bytes": history.max_bytes,
        "max_age_seconds": max_age(history).as_secs_f64(),
        "write_error": Some(&history.write_error).filter(|error| !error.is_empty()),
        "unwritten_samples": history.unwritten_samples,
        "set_aside_files": history.set_aside_files,
        "refused_files": history.refused_files,
    })
}
