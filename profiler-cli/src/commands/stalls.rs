//! `renderprof stalls`

use crate::{
    arguments,
    output::{
        self, note,
        table::{self, Column},
    },
    source::SourceOptions,
};
use renderprof_core::analysis::stalls::Stall;
use renderprof_query::{Summary, time_text};
use serde_json::{Value, json};
use std::{io, time::Duration};

#[derive(clap::Args)]
pub struct Arguments {
    /// List the tasks that lasted longer than this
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
    let is_ongoing =
        |stall: &Stall| renderprof_query::stalls::is_ongoing(stall, &source, &coverage);
    if arguments.json {
        let stalls: Value = stalls.iter().map(|stall| to_json(stall, is_ongoing(stall))).collect();
        output::print_list_json("stalls", stalls, &coverage)?;
    } else {
        print_table(&stalls, is_ongoing)?;
    }
    output::note_coverage(&coverage);
    if stalls.is_empty() {
        note(format!(
            "in what is held and selected, no task of a renderer's main thread took over {longer_than:?}"
        ));
    }
    Ok(())
}

fn print_table(stalls: &[Stall], is_ongoing: impl Fn(&Stall) -> bool) -> io::Result<()> {
    use Column::{Location, Number, Text};
    let columns = [
        Number("START"),
        Number("LENGTH"),
        Number("CAUSE"),
        Number("CPU"),
        Number("WAITING"),
        Number("BLOCKED"),
        Text("TASK"),
        Text("HOST"),
        Number("PID"),
        Text("LABELS"),
        Location("PAGE"),
        Number("SHARE"),
        Text("FUNCTION"),
        Location("WHERE"),
    ];
    let host = output::hosts_if_several(stalls.iter().map(|stall| stall.thread.process.host()));
    let if_any =
        |nanoseconds| if nanoseconds > 0 { output::cpu_time(nanoseconds) } else { String::new() };
    let rows = stalls.iter().map(|stall| {
        let so_far = if is_ongoing(stall) { " so far" } else { "" };
        [
            time_text::local_second(stall.span.start),
            format!("{:.2} s{so_far}", stall.length().as_secs_f64()),
            stall.cause().unwrap_or("open").to_owned(),
            output::cpu_time(stall.count.cpu_ns),
            if_any(stall.waits.ready_ns()),
            if_any(stall.waits.blocked_ns),
            stall.task.as_ref().map(|task| task.kind.clone()).unwrap_or_default(),
            host(stall.thread.process.host()),
            stall.thread.process.pid.to_string(),
            output::own_labels(&stall.thread.process),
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
    let Stall { span, thread, count, task, waits, .. } = stall;
    let mut function = output::function_json(&stall.function);
    let own_seconds =
        stall.function_share() * output::seconds(count.cpu_ns.saturating_add(waits.all_ns()));
    function["self"] = stall.function_samples.into();
    function["self_seconds"] =
        (own_seconds - output::seconds(stall.function_waits_ns)).max(0.0).into();
    function["seconds"] = own_seconds.into();
    let if_known = |nanoseconds| task.as_ref().map(|_| output::seconds(nanoseconds));
    json!({
        "start_time": time_text::rfc3339(span.start),
        "end_time": time_text::rfc3339(span.end),
        "seconds": stall.length().as_secs_f64(),
        "ongoing": is_ongoing,
        "pid": thread.process.pid,
        "page": thread.page,
        "labels": thread.process.labels,
        "samples": count.samples,
        "cause": stall.cause().ok(),
        "cause_note": stall.cause().err(),
        "by_cpu_alone": task.is_none(),
        "cpu_seconds": count.seconds(),
        "waiting_seconds": if_known(waits.ready_ns()),
        "throttled_seconds": if_known(waits.throttled_ns),
        "blocked_seconds": if_known(waits.blocked_ns),
        "task": task.as_ref().map(|task| &task.kind),
        "task_posted_from": task.as_ref().map(|task| &task.posted_from),
        "task_interface": task.as_ref().map(|task| &task.interface),
        "function": function,
    })
}
