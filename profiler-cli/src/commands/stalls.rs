//! `renderprof stalls`

use crate::{
    arguments,
    output::{
        self, note,
        table::{self, Column},
    },
    source::SourceOptions,
};
use renderprof_core::{
    analysis::stalls::{self, Stall},
    profile::FrameKind,
};
use renderprof_query::Summary;
use renderprof_query::time_text;
use serde_json::{Value, json};
use std::{io, time::Duration};

#[derive(clap::Args)]
pub struct Arguments {
    /// List the stretches that lasted longer than this
    #[arg(long, value_name = "D", value_parser = arguments::duration, default_value = "1s")]
    longer_than: Duration,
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
    let Arguments { longer_than, limit, source, .. } = &arguments;
    let source = source.source()?;
    let (stalls, Summary { coverage, .. }) =
        renderprof_query::stalls::list(&source, *longer_than, *limit).await?;
    let end = coverage.held.as_ref().filter(|_| source.file().is_none()).map(|held| held.end);
    let is_ongoing =
        |stall: &Stall| end.is_some_and(|end| stall.span.end.plus(stalls::PAUSE) > end);
    if arguments.json {
        let stalls: Value = stalls.iter().map(|stall| to_json(stall, is_ongoing(stall))).collect();
        let mut answer = output::partial_json(&coverage);
        answer.insert("stalls".into(), stalls);
        answer.insert("gaps".into(), output::gaps_json(&coverage.gaps).into());
        output::print_json(&answer)?;
    } else {
        print_table(&stalls, is_ongoing)?;
    }
    output::note_coverage(&coverage);
    if stalls.is_empty() {
        note(format!(
            "in what is held and selected, no renderer's main thread stayed on the CPU for over \
             {longer_than:?}; one that is blocked, and so uses no CPU, leaves no samples and is not listed"
        ));
    }
    Ok(())
}

fn print_table(stalls: &[Stall], is_ongoing: impl Fn(&Stall) -> bool) -> io::Result<()> {
    use Column::{Location, Number, Text};
    let columns = [
        Number("START"),
        Number("LENGTH"),
        Text("HOST"),
        Number("PID"),
        Text("PAGE"),
        Number("SHARE"),
        Text("HOT FUNCTION"),
        Location("WHERE"),
    ];
    let host = output::hosts_if_several(stalls.iter().map(|stall| stall.thread.process.host()));
    let rows = stalls.iter().map(|stall| {
        let so_far = if is_ongoing(stall) { " so far" } else { "" };
        [
            time_text::local_second(stall.span.start),
            format!("{:.2} s{so_far}", stall.length().as_secs_f64()),
            host(stall.thread.process.host()),
            stall.thread.process.pid.to_string(),
            stall.thread.page.clone(),
            format!("{:.1}%", 100.0 * stall.function_share()),
            stall.function.row_name().to_owned(),
            output::ranking::place(&stall.function),
        ]
    });
    table::print(columns, rows)
}

/// The field names are a stable interface.
fn to_json(stall: &Stall, is_ongoing: bool) -> Value {
    let Stall { span, thread, count, function, function_samples, .. } = stall;
    let known = |number: u32| Some(number).filter(|number| *number > 0);
    json!({
        "start_time": time_text::rfc3339(span.start),
        "end_time": time_text::rfc3339(span.end),
        "seconds": stall.length().as_secs_f64(),
        "ongoing": is_ongoing,
        "pid": thread.process.pid,
        "page": thread.page,
        "labels": thread.process.labels,
        "samples": count.samples,
        "cpu_seconds": count.seconds(),
        "function": {
            "name": function.row_name(),
            "url": function.url,
            "line": known(function.line),
            "column": known(function.column),
            "kind": Some(function.kind).filter(|kind| *kind != FrameKind::Unknown),
            "self": function_samples,
            "self_seconds": count.seconds() * stall.function_share(),
        },
    })
}
