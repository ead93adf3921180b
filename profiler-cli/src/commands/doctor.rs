//! `renderprof doctor`

use crate::{
    arguments,
    output::{self, print},
    privileges::RunningHelper,
    sampling,
};
use anyhow::Context;
use renderprof_core::text::{counted, percent};
use renderprof_daemon::{
    capture::{self, CheckOutcome},
    pipeline::{ProcessReport, Report, Settings},
    process::Scope,
    profiler,
    seconds::Seconds,
};
use renderprof_proto::{Build, FailedCheck};
use serde::Serialize;
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    pin::pin,
    process::ExitCode,
    time::Duration,
};

const FREQUENCY: u32 = 499;

#[derive(clap::Args)]
pub struct Arguments {
    /// Look only at this process and its descendants [default: every Chrome process]
    #[arg(long, short)]
    pid: Option<u32>,
    /// How long to sample
    #[arg(long, short, value_name = "D", value_parser = arguments::duration, default_value = "3s")]
    duration: Duration,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    kernel: sampling::Kernel,
    #[command(flatten)]
    naming: sampling::Naming,
}

/// The field names are a stable interface.
#[derive(Serialize)]
struct Findings {
    can_sample: bool,
    checks: Vec<Check>,
    processes: Vec<Examined>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Examined {
    pid: u32,
    process_type: String,
    pages: BTreeSet<String>,
    names_from: Vec<String>,
    layers: Vec<&'static str>,
    samples: u64,
    unnamed_samples: u64,
    diagnoses: Value,
    build: Value,
    failed_checks: Value,
    #[serde(skip)]
    report: ProcessReport,
}

type PagesByPid = BTreeMap<u32, BTreeSet<String>>;

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let scope = match arguments.pid {
        Some(root) => {
            let process = procfs::process::Process::new(root.try_into().unwrap_or(-1));
            process.ok().with_context(|| format!("no process has pid {root}"))?;
            Scope::Tree { root }
        }
        None => Scope::Host,
    };
    let settings = arguments.naming.settings(scope)?;
    let trust = arguments.kernel.trust();
    let mut checks: Vec<_> = capture::checks(trust).into_iter().map(Check::of).collect();
    let can_sample = |checks: &[Check]| checks.iter().all(|check| check.status != Status::Failed);
    let mut processes = Vec::new();
    if can_sample(&checks) {
        let (status, message) = match start_sampling(settings).await {
            Ok((seconds, _helper)) => {
                let (report, pages) = watch(seconds, arguments.duration).await?;
                let message = format!(
                    "{}, {} lost",
                    counted(report.samples.stored, "sample"),
                    report.samples.lost
                );
                processes = examine(report, pages);
                (Status::Ok, message)
            }
            Err(error) => (Status::Failed, format!("{error:#}")),
        };
        checks.push(Check { name: "sampling", status, message });
    }

    let findings = Findings { can_sample: can_sample(&checks), checks, processes };
    if arguments.json {
        output::print_json(&findings)?
    } else {
        findings.print()?
    }
    Ok(if findings.can_sample { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn start_sampling(mut settings: Settings) -> anyhow::Result<(Seconds, RunningHelper)> {
    let helper = RunningHelper::start(&settings, false)?;
    let capture = helper.confine(FREQUENCY.min(capture::max_frequency()), &mut settings, None)?;
    Ok((profiler::start(capture, settings).await?, helper))
}

async fn watch(mut seconds: Seconds, duration: Duration) -> anyhow::Result<(Report, PagesByPid)> {
    let (mut end, mut stopping) = (pin!(tokio::time::sleep(duration)), false);
    let mut pages = PagesByPid::new();
    loop {
        tokio::select! {
            () = &mut end, if !stopping => {
                stopping = true;
                seconds.controls.stop();
            }
            update = seconds.next() => {
                let update = update?;
                let threads = update.chunks.iter().flat_map(|chunk| chunk.threads());
                for thread in threads.filter(|thread| !thread.page.is_empty()) {
                    pages.entry(thread.process.pid).or_default().insert(thread.page.clone());
                }
                if update.is_last {
                    return Ok((update.report, pages));
                }
            }
        }
    }
}

/// The renderers, and any other process that has V8's files or a fault.
fn examine(report: Report, mut pages: PagesByPid) -> Vec<Examined> {
    let is_of_interest = |report: &ProcessReport| {
        report.process.runs_pages()
            || !report.name_sources.is_empty()
            || !report.diagnoses.is_empty()
    };
    let examined = report.processes.into_iter().filter(is_of_interest).map(|report| Examined {
        pid: report.process.pid,
        process_type: report.process.process_type.clone(),
        pages: pages.remove(&report.process.pid).unwrap_or_default(),
        names_from: output::name_sources(&report.name_sources, &report.layers),
        layers: report.layers.clone(),
        samples: report.samples,
        unnamed_samples: report.unnamed_samples,
        diagnoses: output::diagnoses_json(&report.diagnoses),
        build: output::build_json(report.build.as_ref()),
        failed_checks: output::failed_checks_json(&report.failed_checks),
        report,
    });
    examined.collect()
}

impl Check {
    fn of((name, verdict): (&'static str, CheckOutcome)) -> Self {
        let (status, message) = match verdict {
            CheckOutcome::Good(found) => (Status::Ok, found),
            CheckOutcome::Limited(cause) => (Status::Warning, cause),
            CheckOutcome::Bad(error) => (Status::Failed, error.to_string()),
        };
        Self { name, status, message }
    }
}

impl Findings {
    fn print(&self) -> io::Result<()> {
        for Check { name, status, message } in &self.checks {
            let status = match status {
                Status::Ok => "ok",
                Status::Warning => "WARNING",
                Status::Failed => "FAILED",
            };
            print(format!("{status:8}{name:17}{message}"))?;
        }
        if self.can_sample
            && !self.processes.iter().any(|process| process.report.process.runs_pages())
        {
            print("")?;
            print(
                "no renderer is running, or none under --pid: start a browser, and run this again",
            )?;
        }
        self.processes.iter().try_for_each(Examined::print)
    }
}

impl Examined {
    fn print(&self) -> io::Result<()> {
        let line = |label: &str, text: &str| match text {
            "" => Ok(()),
            _ => print(format!("  {label:12}{text}")),
        };
        print("")?;
        print(self.report.process.title())?;
        if let Some(Build { version, id, file_name }) = &self.report.build {
            let [version, id] =
                [version, id].map(|text| if text.is_empty() { "unknown" } else { text });
            line("build", &format!("Chromium {version} in {file_name}, build id {id}"))?;
        }
        line("pages", &Vec::from_iter(self.pages.iter().cloned()).join(", "))?;
        line("names from", &self.names_from.join(", "))?;
        line("has", &self.layers.join(", "))?;
        let named = match self.samples {
            0 => "nothing: it used no CPU, so it is idle or blocked".to_owned(),
            samples => {
                format!(
                    "{} of {}",
                    percent(samples - self.unnamed_samples, samples),
                    counted(samples, "sample")
                )
            }
        };
        line("named", &named)?;
        for FailedCheck { layer, check, message } in &self.report.failed_checks {
            line("failed", &format!("{layer}, at the check {check}: {message}"))?;
        }
        let mut diagnoses = self.report.diagnoses.iter();
        diagnoses
            .try_for_each(|diagnosis| line("to fix", &output::diagnosis(diagnosis, self.samples)))
    }
}
