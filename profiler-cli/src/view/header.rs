//! All but the columns, as JSON. `profiler-cli/web/src/data.ts` has its types.

use super::{
    contents::{Contents, Detail, MAX_STALLS},
    incidents, json, start, sums,
};
use renderprof_core::{
    analysis::{rollup::MINUTE, stalls::Stall},
    profile::{Marker, UnixNs},
};
use renderprof_query::{Backend, Coverage, Source, stalls};
use serde_json::{Value, json};
use std::{cmp::Reverse, ops::Range, time::Duration};

const MAX_MARKERS: usize = 2000;

/// The time that the sums are of: an end that lies where only sums are left takes its whole minute along.
fn summed_span(source: &Source, span: &Range<UnixNs>, coverage: &Coverage) -> Range<UnixNs> {
    let last = span.end.minus(Duration::from_nanos(1));
    let is_rounded = |time| {
        let is_expired = coverage.expired.iter().any(|expired| expired.contains(&time));
        coverage.is_widened && (is_expired || matches!(source.backend, Backend::ClickHouse(_)))
    };
    let start = if is_rounded(span.start) { span.start.floor(MINUTE) } else { span.start };
    start..if is_rounded(last) { last.floor(MINUTE).plus(MINUTE) } else { span.end }
}

fn of_detail(source: &Source, Contents { detail, span, summary, .. }: &Contents) -> Value {
    match detail {
        Detail::Samples(columns) => json!({
            "functions": columns.functions().map(json::function).collect::<Value>(),
            "threads": columns.threads.iter().map(json::thread).collect::<Value>(),
            "handlers": Vec::from_iter(&columns.handlers),
            "tasks": Vec::from_iter(&columns.tasks),
            "lines": Vec::from_iter(&columns.lines),
            "usualSplit": start::usual_split(columns.threads.iter()).to_string(),
        }),
        Detail::Sums { threads, overview } => json!({
            "threads": threads.iter().map(json::thread).collect::<Value>(),
            "usualSplit": start::usual_split(threads.iter()).to_string(),
            "sums": {
                "all": json::count(summary.totals.all),
                "span": json::span(&summed_span(source, span, &summary.coverage)),
                "steps": sums::steps(&overview.intervals),
                "rankings": {overview.by.to_string(): overview.to_json()},
            },
        }),
    }
}

pub fn of(source: &Source, contents: &mut Contents) -> Value {
    let mut header = of_detail(source, contents);
    let Contents { detail, span, stalls, flaws, summary } = contents;
    let (markers, coverage) = (&mut summary.annotations.markers, &mut summary.coverage);
    markers.retain(|marker| marker.span.start < span.end && span.start <= marker.span.end);
    markers.sort_by_key(|marker| Reverse(marker.span.end.since(marker.span.start)));
    if markers.len() > MAX_MARKERS {
        coverage
            .note(format!("only the longest {MAX_MARKERS} of {} markers are shown", markers.len()));
    }
    let marker = |marker: &Marker| json!({"name": marker.name, "span": json::span(&marker.span), "pid": marker.thread.map(|(pid, _)| pid), "tid": marker.thread.map(|(_, tid)| tid)});
    header["markers"] = markers.iter().take(MAX_MARKERS).map(marker).collect();

    header["lacksStalls"] = stalls.is_none().into();
    let stalls = stalls.get_or_insert_default();
    stalls.sort_by_key(|stall| Reverse(stall.span.start));
    stalls::note_limits(stalls, coverage);
    if stalls.len() >= MAX_STALLS {
        coverage.note(format!("only the newest {MAX_STALLS} stalls are shown"));
    }
    let stall = |stall: &Stall| {
        let stack =
            if let Detail::Samples(columns) = detail { columns.stack_of(stall) } else { None };
        incidents::stall(stall, stalls::is_ongoing(stall, source, coverage), stack)
    };
    header["stalls"] = stalls.iter().take(MAX_STALLS).map(stall).collect();
    header["span"] = json!(json::span(span));
    header["flaws"] =
        std::mem::take(flaws).finish(source, span, summary).iter().map(json::flaw).collect();
    header["formatLacksHandlers"] = summary.format_lacks_handlers.into();
    header["notes"] = summary.coverage.notes.iter().cloned().collect();
    header
}
