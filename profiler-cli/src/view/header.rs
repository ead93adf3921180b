//! All but the columns, as JSON. `profiler-cli/web/src/data.ts` has its types.

use super::{
    contents::{Contents, Detail},
    sums::Sums,
};
use crate::output::ranking;
use renderprof_core::{
    analysis::{
        Count,
        series::{HandlerCounts, Interval},
        stalls::Stall,
        top::{Subject, Tally},
    },
    format::columns::Columns,
    profile::{Marker, Process, Thread, Tier, UnixNs},
};
use serde_json::{Value, json};
use std::{
    cmp::Reverse,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::Range,
};

const MAX_MARKERS: usize = 2000;

fn span(span: &Range<UnixNs>) -> [i64; 2] {
    [span.start.microseconds(), span.end.microseconds()]
}

fn count(count: Count) -> Value {
    json!({"samples": count.samples, "cpu": count.cpu_ns})
}

fn function(subject: &Subject) -> Value {
    // The page's URL names a function by it, in any range.
    let key =
        format!("{:012x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(subject) >> 16);
    match subject {
        Subject::Code(frame) => json!({
            "key": key,
            "name": frame.row_name(),
            "place": ranking::place(frame),
            "isScript": frame.kind.is_guest_code(),
            "isNameless": frame.is_unnamed_native(),
            "isCatchAll": frame.is_catch_all(),
        }),
        _ => {
            json!({"key": key, "name": subject.name(&Tally::default()), "place": subject.meaning().unwrap_or_default()})
        }
    }
}

fn thread(Thread { process, tid, name, page }: &Thread) -> Value {
    let mut labels = process.labels.clone();
    labels.extend(
        process
            .label(Process::TYPE_LABEL)
            .map(|value| (Process::TYPE_LABEL.to_owned(), value.to_owned())),
    );
    json!({"pid": process.pid, "process": process.title(), "tid": tid, "name": name, "page": page, "labels": Vec::from_iter(labels)})
}

fn stall(stall: &Stall) -> Value {
    json!({
        "span": span(&stall.span),
        "thread": thread(&stall.thread),
        "function": stall.function.row_name(),
        "cause": stall.cause().unwrap_or("cause left open"),
        "share": stall.function_share(),
    })
}

fn of_samples(columns: &Columns) -> Value {
    let losses = columns
        .losses
        .iter()
        .map(|(times, samples)| json!({"span": span(times), "samples": samples}));
    json!({
        "functions": columns.functions().map(function).collect::<Value>(),
        "threads": columns.threads.iter().map(thread).collect::<Value>(),
        "handlers": Vec::from_iter(&columns.handlers),
        "lines": Vec::from_iter(&columns.lines),
        "losses": losses.collect::<Value>(),
    })
}

fn of_sums(Sums { functions, threads, pages, intervals }: &Sums, contents: &Contents) -> Value {
    let row = |(subject, tally): &(Subject, Tally)| {
        let tiers = Tier::ALL.map(|tier| tally.tiers.get(&tier).copied().unwrap_or(0));
        json!({"function": function(subject), "own": count(tally.own), "total": count(subject.total(tally)), "tiers": tiers})
    };
    let counts = |counts: &HandlerCounts| {
        counts
            .rows()
            .into_iter()
            .map(|(name, count)| json!([name, count.samples, count.cpu_ns]))
            .collect::<Value>()
    };
    let step = |step: &Interval| json!({"span": span(&step.span), "handler": counts(&step.counts), "category": counts(&step.categories)});
    let pages =
        pages.iter().map(|(page, tally)| page.name(tally)).filter(|page| !page.starts_with('['));
    json!({
        "functions": [],
        "threads": threads.iter().filter_map(|(_, tally)| tally.thread.as_deref().map(thread)).collect::<Value>(),
        "handlers": [],
        "lines": [],
        "losses": [],
        "sums": {
            "all": count(contents.summary.totals.all),
            "lost": contents.summary.totals.lost,
            "rows": functions.iter().map(row).collect::<Value>(),
            "pages": pages.collect::<Value>(),
            "steps": intervals.iter().map(step).collect::<Value>(),
        },
    })
}

pub fn of(contents: &mut Contents, max_stalls: usize) -> Value {
    let (times, markers) = (&contents.span, &mut contents.summary.annotations.markers);
    markers.retain(|marker| marker.span.start < times.end && times.start <= marker.span.end);
    markers.sort_by_key(|marker| Reverse(marker.span.end.since(marker.span.start)));
    contents.stalls.sort_by_key(|stall| Reverse(stall.span.start));
    if markers.len() > MAX_MARKERS {
        contents
            .summary
            .coverage
            .note(format!("only the longest {MAX_MARKERS} of {} markers are shown", markers.len()));
    }
    renderprof_query::stalls::note_limits(&contents.stalls, &mut contents.summary.coverage);
    if contents.stalls.len() >= max_stalls {
        contents.summary.coverage.note(format!("only the newest {max_stalls} stalls are shown"));
    }
    let Contents { detail, stalls, summary, .. } = &*contents;
    let mut header = match detail {
        Detail::Samples(columns) => of_samples(columns),
        Detail::Sums(sums) => of_sums(sums, contents),
    };
    let marker = |marker: &Marker| json!({"name": marker.name, "span": span(&marker.span), "pid": marker.thread.map(|(pid, _)| pid), "tid": marker.thread.map(|(_, tid)| tid)});
    header["span"] = json!(span(&contents.span));
    header["stalls"] = stalls.iter().take(max_stalls).map(stall).collect();
    header["markers"] = summary.annotations.markers.iter().take(MAX_MARKERS).map(marker).collect();
    header["gaps"] = summary.coverage.gaps.iter().map(|gap| json!(span(gap))).collect();
    header["absent"] = json!(summary.coverage.missing_hosts.as_deref().unwrap_or_default());
    header
}
