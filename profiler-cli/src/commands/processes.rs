//! `renderprof processes`

use crate::{
    output::{
        self, note,
        table::{self, Column},
    },
    source::SourceOptions,
};
use renderprof_core::{
    analysis::processes::ProcessSummary,
    profile::{Exit, ExitReason, UnixNs},
    text::counted,
};
use renderprof_query::{Summary, at_most, time_text};
use serde_json::{Value, json};
use std::io;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const TREND_WIDTH: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only those that did not exit with status 0, and that their browser did not close
    #[arg(long)]
    died: bool,
    /// Only browsers that still run though their launcher has ended
    #[arg(long)]
    left_behind: bool,
    /// How many of the newest to show; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 0)]
    limit: usize,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceOptions,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let (mut processes, Summary { coverage, .. }) =
        renderprof_query::processes::list(&arguments.source.source()?).await?;
    processes.retain(|it| {
        (!arguments.died || it.has_died()) && (!arguments.left_behind || it.is_leftover())
    });
    processes.drain(..processes.len().saturating_sub(at_most(arguments.limit)));
    if arguments.json {
        output::print_list_json("processes", processes.iter().map(to_json).collect(), &coverage)?;
    } else {
        print_table(&processes)?;
    }
    output::note_coverage(&coverage);
    match processes.iter().filter(|it| it.is_leftover()).count() as u64 {
        _ if processes.is_empty() => note("in what is held and selected, there is no such process"),
        0 => {}
        count => {
            note(format!("left behind by a launcher that has ended: {}", counted(count, "browser")))
        }
    }
    Ok(())
}

fn memory_bytes(process: &ProcessSummary) -> Option<u64> {
    process.memory.last().filter(|_| process.exit.is_none()).map(|(_, bytes)| *bytes)
}

/// The highest point of each part of its time, from zero to the highest of all.
fn trend(points: &[(UnixNs, u64)]) -> String {
    let highest =
        |some: &[(UnixNs, u64)]| some.iter().map(|(_, bytes)| *bytes).max().unwrap_or(0) as f64;
    let parts =
        points.chunks(points.len().div_ceil(TREND_WIDTH).max(1)).filter(|_| points.len() > 1);
    parts
        .map(|part| {
            BARS[(highest(part) / highest(points) * (BARS.len() - 1) as f64).round() as usize]
        })
        .collect()
}

pub fn ending(exit: &Exit) -> String {
    let (reason, signal) = (exit.reason.word(), exit.signal_name().unwrap_or_default());
    match (exit.reason, exit.status, &exit.sender) {
        (ExitReason::Unknown, ..) => "not seen".to_owned(),
        (_, Some(status @ 1..), _) => format!("{reason} {status}"),
        _ if exit.is_closed_by_browser() => "closed".to_owned(),
        (ExitReason::Signal, _, Some(sender)) => {
            format!("{signal} from {} {}", sender.name, sender.pid)
        }
        (ExitReason::Signal | ExitReason::Crashed, ..) => format!("{reason} {signal}"),
        _ => reason.to_owned(),
    }
}

fn print_table(processes: &[ProcessSummary]) -> io::Result<()> {
    use Column::{Location, Number, Phrase, Text};
    let columns = [
        Number("START"),
        Number("RAN"),
        Text("HOST"),
        Number("PID"),
        Text("TYPE"),
        Number("CPU"),
        Number("WAITING"),
        Number("THROTTLED"),
        Number("MEMORY"),
        Number("PEAK"),
        Number("TREND"),
        Phrase("END"),
        Text("IN"),
        Text("LABELS"),
        Location("PAGES"),
    ];
    let host = output::hosts_if_several(processes.iter().map(|it| it.process.host()));
    let time =
        |nanoseconds| if nanoseconds > 0 { output::cpu_time(nanoseconds) } else { String::new() };
    let size = |bytes: u64| {
        if bytes > 0 { format!("{:.0} MB", bytes as f64 / 1e6) } else { String::new() }
    };
    let rows = processes.iter().map(|summary| {
        let ProcessSummary { process, waits, exit, .. } = summary;
        let start = Some(UnixNs(process.started_ns)).filter(|start| start.0 != 0);
        let running = if summary.is_left_behind { "LEFT BEHIND" } else { "" };
        let function = exit.as_ref().and_then(|exit| exit.function.as_ref());
        [
            start.map(time_text::local_second).unwrap_or_default(),
            start
                .filter(|_| exit.is_some())
                .map(|it| time_text::length(summary.last_seen.since(it)))
                .unwrap_or_default(),
            host(process.host()),
            process.pid.to_string(),
            process.kind().to_owned(),
            output::cpu_time(summary.count.cpu_ns),
            time(waits.ready_ns()),
            time(waits.throttled_ns),
            size(memory_bytes(summary).unwrap_or(0)),
            size(summary.peak_memory_bytes),
            trend(&summary.memory),
            exit.as_ref().map_or(running.to_owned(), ending),
            function.map(|function| function.row_name().to_owned()).unwrap_or_default(),
            output::own_labels(process),
            Vec::from_iter(summary.pages.iter().map(String::as_str)).join(" "),
        ]
    });
    table::print(columns, rows)
}

/// The field names are a stable interface.
fn to_json(summary: &ProcessSummary) -> Value {
    let ProcessSummary { process, waits, exit, .. } = summary;
    let has_vitals = summary.peak_memory_bytes > 0;
    let if_known = |nanoseconds| has_vitals.then(|| output::seconds(nanoseconds));
    let point =
        |(time, bytes): &(UnixNs, u64)| json!({"time": time_text::rfc3339(*time), "bytes": bytes});
    json!({
        "pid": process.pid,
        "process_type": process.process_type,
        "name": process.name,
        "start_time": (process.started_ns != 0).then(|| time_text::rfc3339(UnixNs(process.started_ns))),
        "end_time": exit.as_ref().map(|_| time_text::rfc3339(summary.last_seen)),
        "pages": summary.pages,
        "labels": process.labels,
        "cpu_seconds": summary.count.seconds(),
        "waiting_seconds": if_known(waits.ready_ns()),
        "throttled_seconds": if_known(waits.throttled_ns),
        "blocked_seconds": if_known(waits.blocked_ns),
        "memory_bytes": memory_bytes(summary),
        "peak_memory_bytes": has_vitals.then_some(summary.peak_memory_bytes),
        "memory": Vec::from_iter(summary.memory.iter().map(point)),
        "left_behind": summary.is_left_behind,
        "exit": exit.as_ref().map(|exit| json!({
            "reason": exit.reason.word(),
            "status": exit.status,
            "signal": exit.signal_name(),
            "sender": exit.sender.as_ref().map(|it| json!({"pid": it.pid, "name": it.name, "is_chrome": it.is_chrome})),
            "function": exit.function.as_ref().map(output::function_json),
        })),
    })
}
