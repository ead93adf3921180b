//! `renderprof status`

mod history;

use crate::{
    output::{
        self, print,
        table::{self, Column},
    },
    server::Server,
};
use anyhow::ensure;
use indicatif::HumanBytes;
use renderprof_core::text::{counted, percent};
use renderprof_proto::wire;
use renderprof_proto::{GetStatusRequest, GetStatusResponse, ListProcessesRequest, ProcessStatus};
use renderprof_query::client;
use renderprof_query::time_text;
use serde_json::{Value, json};
use std::{io, time::Duration};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// For probes: print nothing, and exit with 1 unless the daemon is in this state
    #[arg(long, value_name = "STATE", conflicts_with = "json")]
    check: Option<Health>,
    #[command(flatten)]
    server: Server,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Health {
    /// It samples. If it does not, a restart may help
    Alive,
    /// It samples, and stores its history
    Ready,
}

impl Health {
    fn check(self, status: GetStatusResponse) -> anyhow::Result<()> {
        let write_error = status.history.unwrap_or_default().write_error;
        ensure!(status.stuck_reason.is_empty(), "{}", status.stuck_reason);
        ensure!(
            self == Self::Alive || write_error.is_empty(),
            "history can't be written: {write_error}"
        );
        Ok(())
    }
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut client = arguments.server.connect().await?;
    let status =
        client.get_status(GetStatusRequest {}).await.map_err(client::call_failed)?.into_inner();
    if let Some(health) = arguments.check {
        return health.check(status);
    }
    let listing = client
        .list_processes(ListProcessesRequest::default())
        .await
        .map_err(client::call_failed)?;
    let processes = listing.into_inner().processes;
    if arguments.json {
        output::print_json(&to_json(&status, &processes))?;
    } else {
        print_summary(&status)?;
        print_processes(&processes)?;
    }
    Ok(())
}

fn duration(sent: Option<renderprof_proto::Duration>) -> Duration {
    sent.and_then(|sent| sent.try_into().ok()).unwrap_or_default()
}

fn print_summary(status: &GetStatusResponse) -> io::Result<()> {
    let time = |time| time_text::local_second(wire::time(time));
    let samples = status.samples.clone().unwrap_or_default();
    let reasons = samples.lost_by_reason.iter().filter(|(_, count)| **count > 0);
    let reasons: String = reasons.map(|(reason, count)| format!(", {count} by {reason}")).collect();
    let started = status.start_time.map(time).unwrap_or_default();
    let own_ns = duration(status.cpu_time).as_nanos() as u64;

    print(format!(
        "renderprof {}, up since {started}, sampling at {} Hz",
        status.version, status.frequency_hz
    ))?;
    print(format!(
        "samples   {} taken = {} stored + {} lost{reasons}",
        samples.taken, samples.stored, samples.lost
    ))?;
    if status.frequency_hz < status.wanted_frequency_hz {
        print(format!(
            "rate      lowered from {} Hz, to keep within {}% of a CPU (cpu_budget_percent)",
            status.wanted_frequency_hz, status.cpu_budget_percent
        ))?;
    }
    status.history.iter().try_for_each(history::print_lines)?;
    for push in &status.pushes {
        let causes = [&push.skip_reason, &push.error].into_iter().filter(|cause| !cause.is_empty());
        let error: String = causes.map(|cause| format!("; {cause}")).collect();
        print(format!(
            "push      {}: {} behind, {} sent, {} skipped{error}",
            push.url,
            time_text::length(duration(push.lag)),
            counted(push.pushed_samples, "sample"),
            push.skipped_samples
        ))?;
    }
    print(format!(
        "cost      {} of CPU for {:.1} s profiled, {} of memory",
        output::cpu_time(own_ns),
        samples.cpu_nanoseconds as f64 / 1e9,
        HumanBytes(status.resident_bytes)
    ))?;
    for (count, noun, what) in [
        (samples.cut, "stack", "cut for being too deep"),
        (status.damaged_records, "damaged record", "in V8's files skipped"),
        (status.lost_process_events, "process event", "lost, and made up for from /proc"),
    ] {
        if count > 0 {
            print(format!("note      {} {what}", counted(count, noun)))?;
        }
    }
    for diagnosis in &status.diagnoses {
        print(format!("names     {}", output::diagnosis(diagnosis, samples.stored)))?;
    }
    print("")
}

fn print_processes(processes: &[ProcessStatus]) -> io::Result<()> {
    if processes.is_empty() {
        return print(
            "no Chrome process is running, or the config's [processes] leaves them all out",
        );
    }
    use Column::{Number, Text};
    let columns = [
        Number("PID"),
        Text("TYPE"),
        Number("SAMPLES"),
        Number("UNNAMED"),
        Text("NAMES FROM"),
        Number("SIZE"),
        Text("PROBLEM"),
    ];
    let rows = processes.iter().map(|status| {
        let process = status.process.clone().unwrap_or_default();
        let bytes =
            status.name_sources.iter().map(|source| source.bytes).reduce(u64::saturating_add);
        [
            process.pid.to_string(),
            process.process_type,
            status.samples.to_string(),
            percent(status.unnamed_samples, status.samples),
            output::name_sources(&status.name_sources, &status.layers).join("+"),
            bytes.map(|bytes| format!("{:.1} MB", bytes as f64 / 1e6)).unwrap_or_default(),
            status.diagnoses.first().map(|diagnosis| diagnosis.code.clone()).unwrap_or_default(),
        ]
    });
    table::print(columns, rows)
}

/// The field names are a stable interface.
fn to_json(status: &GetStatusResponse, processes: &[ProcessStatus]) -> Value {
    let time = |time| time_text::rfc3339(wire::time(time));
    let processes = processes.iter().map(|status| {
        let process = status.process.clone().unwrap_or_default();
        let sources = (status.name_sources.iter())
            .map(|source| json!({"format": source.format, "bytes": source.bytes, "damaged_records": source.damaged_records}));
        json!({
            "pid": process.pid,
            "start_time": process.start_time.map(time),
            "name": process.name,
            "process_type": process.process_type,
            "labels": process.labels,
            "samples": status.samples,
            "unnamed_samples": status.unnamed_samples,
            "layers": status.layers,
            "build": output::build_json(status.build.as_ref()),
            "failed_checks": output::failed_checks_json(&status.failed_checks),
            "name_sources": sources.collect::<Value>(),
            "diagnoses": output::diagnoses_json(&status.diagnoses),
        })
    });
    let pushes = status.pushes.iter().map(|push| {
        json!({
            "engine": push.engine,
            "url": push.url,
            "lag_seconds": duration(push.lag).as_secs_f64(),
            "pushed_samples": push.pushed_samples,
            "skipped_samples": push.skipped_samples,
            "rejected_profiles": push.rejected_profiles,
            "skip_reason": Some(&push.skip_reason).filter(|reason| !reason.is_empty()),
            "error": Some(&push.error).filter(|error| !error.is_empty()),
        })
    });
    let samples = status.samples.clone().unwrap_or_default();
    json!({
        "version": status.version,
        "start_time": status.start_time.map(time),
        "frequency_hz": status.frequency_hz,
        "wanted_frequency_hz": status.wanted_frequency_hz,
        "cpu_budget_percent": status.cpu_budget_percent,
        "taken": samples.taken,
        "stored": samples.stored,
        "lost": samples.lost,
        "lost_by_reason": samples.lost_by_reason,
        "unnamed_samples": samples.unnamed,
        "cut_samples": samples.cut,
        "cpu_seconds": samples.cpu_nanoseconds as f64 / 1e9,
        "held_since": status.held_since.map(time),
        "history": status.history.as_ref().map(history::to_json),
        "pushes": pushes.collect::<Value>(),
        "daemon_cpu_seconds": duration(status.cpu_time).as_secs_f64(),
        "daemon_resident_bytes": status.resident_bytes,
        "damaged_records": status.damaged_records,
        "lost_process_events": status.lost_process_events,
        "diagnoses": output::diagnoses_json(&status.diagnoses),
        "processes": processes.collect::<Value>(),
    })
}
