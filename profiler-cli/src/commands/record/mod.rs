//! `renderprof record`

mod caller;
mod deopts;
mod launcher;
mod processes;
mod progress;
mod recording;
mod v8_flags;
mod v8_folder;

use crate::{
    arguments, failure,
    output::{self, note, ranking::Ranking},
    privileges::RunningHelper,
    sampling,
    signals::StopSignals,
};
use anyhow::Context;
use deopts::DeoptReader;
use indicatif::HumanBytes;
use launcher::Launcher;
use progress::Progress;
use renderprof_core::analysis::{
    Selection, Totals,
    top::{Grouping, Top},
};
use renderprof_core::{
    profile::{Annotations, Extent},
    store::Writer,
    text::counted,
};
use renderprof_daemon::{
    capture, clock::Clock, names::v8_files::PROFILING_FLAGS, pipeline::Report, process::Scope,
    profiler, seconds::Seconds,
};
use renderprof_proto::FailedCheck;
use renderprof_query::Summary;
use rustix::io::Errno;
use std::{
    ffi::OsString,
    io::{self, PipeReader, Read},
    os::fd::OwnedFd,
    path::PathBuf,
    pin::pin,
    process::ExitCode,
    time::Duration,
};
use tokio::task::spawn_blocking;

const DEFAULT_FREQUENCY: u32 = 999;
const TOP_ROWS: usize = 15;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true).args(["pid", "command"]))]
pub struct Arguments {
    /// Profile this running process and its descendants, whatever they are
    #[arg(long, short)]
    pid: Option<u32>,
    /// Stop after this long, and end COMMAND
    #[arg(long, short, value_name = "D", value_parser = arguments::duration)]
    duration: Option<Duration>,
    /// Where to write the recording [default: renderprof-DATE-TIME.rprof]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add V8's profiling flags and --no-sandbox to COMMAND, which must be a browser
    #[arg(long, conflicts_with = "pid")]
    jitdump: bool,
    /// Read why V8 deoptimizes functions from its log; COMMAND must be a browser
    #[arg(long, conflicts_with = "pid")]
    deopts: bool,
    /// Profile all of COMMAND's processes, and not only Chrome's
    #[arg(long)]
    all_processes: bool,
    #[command(flatten)]
    sampling: sampling::Options,
    /// The command to run; under sudo it runs as the user who called sudo
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// What a recording has come to.
struct Outcome {
    top: Top,
    totals: Totals,
    report: Report,
    /// The target's, if it ended by itself.
    status: Option<u8>,
}

fn check_the_command(arguments: &Arguments) -> anyhow::Result<()> {
    let program = arguments.command.first().cloned().unwrap_or_default();
    if arguments.jitdump {
        let advice = format!(
            "Leave it out, and have your launcher start the browser with:\n  \
             --no-sandbox --js-flags=\"{PROFILING_FLAGS}\"\n\
             To profile Node itself, give it the quoted flags."
        );
        v8_flags::check_is_browser(&program, "--jitdump", &advice)?;
    } else if arguments.deopts {
        let advice =
            "It reads the browser's standard output, so give the browser's own command line.";
        v8_flags::check_is_browser(&program, "--deopts", advice)?;
    }
    Ok(())
}

/// Waits for the end of the process that was given by pid, or else of the command, and gives the status to pass on.
fn wait_for_the_target(
    attached: Option<OwnedFd>,
    mut status_of_command: PipeReader,
) -> io::Result<u8> {
    let mut status = [0];
    match attached {
        Some(process) => _ = processes::wait(&process, None)?,
        None => status_of_command
            .read_exact(&mut status)
            .map_err(|_| io::Error::other("the process that ran the command has died"))?,
    }
    Ok(status[0])
}

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    check_the_command(&arguments)?;
    profiler::share_one_heap();
    let mut settings = arguments.sampling.settings(Scope::Host)?;
    let redactor = settings.redactor;
    let frequency = arguments.sampling.frequency_or(DEFAULT_FREQUENCY);
    let default_path =
        || jiff::ZonedDateTime::now().strftime("renderprof-%Y%m%d-%H%M%S.rprof").to_string().into();
    let path = arguments.output.clone().unwrap_or_else(default_path);
    let cannot_write = || format!("cannot write {}", path.display());
    let attached = arguments.pid.map(processes::attach).transpose()?;

    let prepared = async {
        capture::require_a_fit_host(arguments.sampling.kernel.trust())?;
        let (log, deopt_log) = arguments.deopts.then(io::pipe).transpose()?.unzip();
        let (output, command) = (path.clone(), arguments.command.clone());
        let plan =
            launcher::Plan { output, command, adds_jitdump_flags: arguments.jitdump, deopt_log };
        let (launcher, status) = Launcher::start(plan)?;
        settings.policy.scope = match arguments.pid {
            Some(root) => Scope::Tree { root },
            None => {
                Scope::Descendants { parent: launcher.process.pid, all: arguments.all_processes }
            }
        };
        let helper = RunningHelper::start(&settings, false)?;
        let signals = StopSignals::new()?;
        let writer =
            recording::writer(&launcher.partial_file, frequency).with_context(cannot_write)?;
        let capture = helper.confine(frequency, &mut settings, None)?;
        let seconds = profiler::start(capture, settings).await?;
        let deopts = log.map(|log| DeoptReader::start(log, redactor)).transpose()?;
        anyhow::Ok((launcher, status, helper, signals, writer, seconds, deopts))
    };
    let (launcher, status, _helper, mut signals, mut writer, seconds, deopts) =
        prepared.await.map_err(|error| failure::with_status(failure::CANNOT_SAMPLE, error))?;
    note(format!("recording at {frequency} Hz to {}; Ctrl-C stops", path.display()));
    launcher.start_command()?;

    let mut outcome = Outcome {
        top: Top::new(Grouping::Function),
        totals: Totals::default(),
        report: Report::default(),
        status: None,
    };
    let end = async {
        tokio::select! {
            // Ctrl-C reaches the command too, and its death by that is no failure.
            biased;
            () = signals.received() => Ok(None),
            status = spawn_blocking(|| wait_for_the_target(attached, status)) => status?.map(Some),
            () = tokio::time::sleep(arguments.duration.unwrap_or(Duration::MAX)) => Ok(None),
        }
    };
    let started = seconds.started;
    let collected = collect(seconds, end, &mut writer, &mut outcome).await;
    // Whatever went wrong, what was written so far is kept and the command is ended.
    let annotations = Annotations {
        deopts: deopts.map(DeoptReader::finish).unwrap_or_default(),
        markers: Vec::new(),
        extent: Extent { span: Some(started..Clock::SYSTEM.wall_time()), ..Extent::default() },
    };
    let annotated = writer.finish(&annotations);
    let bytes = launcher.finish_file().and_then(|bytes| Ok(annotated.map(|()| bytes)?));
    let bytes = bytes.with_context(cannot_write);
    if outcome.status.is_some() {
        launcher.spare_descendants()?;
    }
    drop(launcher);
    collected.with_context(|| format!("{} ends early", path.display()))?;
    let bytes = bytes?;

    let printed = print_top(&outcome, annotations);
    explain(&outcome, &arguments);
    note(format!("wrote {} ({})", path.display(), HumanBytes(bytes)));
    // A closed pipe or terminal must not hide the command's status.
    printed.or_else(|error| {
        if error.kind() == io::ErrorKind::BrokenPipe
            || Errno::from_io_error(&error) == Some(Errno::IO)
        {
            Ok(())
        } else {
            Err(error)
        }
    })?;
    Ok(ExitCode::from(outcome.status.unwrap_or(0)))
}

/// Records until `end` completes, with the target's status if that is what ended.
async fn collect(
    mut seconds: Seconds,
    end: impl Future<Output = io::Result<Option<u8>>>,
    writer: &mut Writer,
    outcome: &mut Outcome,
) -> anyhow::Result<()> {
    let (mut end, mut stopping) = (pin!(end), false);
    let (mut progress, everything) = (Progress::new(), Selection::default());
    loop {
        tokio::select! {
            status = &mut end, if !stopping => {
                (outcome.status, stopping) = (status?, true);
                seconds.controls.stop();
            }
            update = seconds.next() => {
                let update = update?;
                outcome.report = update.report;
                for chunk in update.chunks.iter().filter(|chunk| !chunk.is_empty()) {
                    writer.append(chunk)?;
                    outcome.top.add(chunk, &everything);
                    outcome.totals.add(chunk, &everything);
                }
                if update.is_last {
                    return Ok(());
                }
                progress.show(&outcome.report);
            }
        }
    }
}

fn print_top(outcome: &Outcome, annotations: Annotations) -> io::Result<()> {
    let summary = Summary { totals: outcome.totals, annotations, ..Summary::default() };
    output::print(output::summary(&summary))?;
    Ranking::new(&summary, outcome.top.rows().into_iter().take(TOP_ROWS))
        .print_top(&Grouping::Function)?;
    output::deopts::print(&summary.annotations.deopts, TOP_ROWS)
}

fn explain(Outcome { report, totals, .. }: &Outcome, arguments: &Arguments) {
    let mut summary = Summary { totals: *totals, ..Summary::default() };
    summary.note_missing_names();
    output::note_coverage(&summary.coverage);
    for diagnosis in &report.diagnoses {
        note(format!(
            "a detail is missing in {}",
            output::diagnosis(diagnosis, totals.all.samples)
        ));
    }
    for FailedCheck { layer, check, .. } in &report.failed_checks {
        if !report.diagnoses.iter().any(|told| told.message.contains(check)) {
            note(format!(
                "the layer {layer} failed (check {check}): `renderprof doctor` says more"
            ));
        }
    }
    if report.damaged_records > 0 {
        note(format!(
            "skipped {} in V8's files",
            counted(report.damaged_records, "damaged record")
        ));
    }
    if report.lost_process_events > 0 {
        note(format!(
            "lost {}, so brief processes may be missing",
            counted(report.lost_process_events, "process event")
        ));
    }
    if !report.met_renderer && totals.in_v8 == 0 {
        note(match arguments.pid {
            Some(_) => "met no renderer: neither the process nor a descendant is one",
            None => {
                "met no renderer: the command may start no Chrome, or use one that was already running \
                 (use --pid, or a fresh --user-data-dir), or its renderers may have crashed; \
                 as root, Chrome starts only with --no-sandbox; \
                 --all-processes profiles other programs, such as Node"
            }
        });
    }
}
