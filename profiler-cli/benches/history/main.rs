//! How large history is, and how quickly it answers. Run it through `scripts/bench size`,
//! `history`, `history growth`, `history overview` or `fleet`. It fails past its bounds.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a benchmark stops at the first surprise"
)]

mod day;
mod fleet;
#[path = "../../tests/support/mod.rs"]
mod support;

use day::{Load, Recordings};
use renderprof_daemon::clock::Clock;
use rustix::process::Signal;
use std::{
    env, fs,
    process::{Command, ExitCode},
    thread,
    time::{Duration, Instant},
};
use support::{build::Build, daemon::Daemon, process::peak_megabytes, stock::Stock, web};
use tempfile::TempDir;

const MAX_BYTES_PER_SAMPLE: f64 = 32.0;
const MAX_SECONDS: f64 = 0.25;
const MAX_SECONDS_WITH_A_MILLION_JOBS: f64 = 1.25;

fn busy_browser() -> Stock {
    let mut browser = Stock::start(&Build::installed(), &[]);
    browser.open(&web::url("typescript.html"));
    browser
}

/// A slice names its frames once an hour, so a shorter run costs more for each sample.
fn measure_size() -> bool {
    let (mut daemon, _browser) = (Daemon::start(&[]), busy_browser());
    thread::sleep(Duration::from_mins(10));
    let samples = daemon.ask(&["status"])["stored"].as_f64().unwrap();
    daemon.stop(Signal::TERM);
    let files = fs::read_dir(daemon.folder.path().join("data/history")).unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    println!(
        "10 minutes of the TypeScript page: {:.1} bytes for each of {samples} samples",
        bytes as f64 / samples
    );
    bytes as f64 / samples <= MAX_BYTES_PER_SAMPLE
}

/// The median of five runs of the whole command.
fn time(what: &str, mut command: impl FnMut() -> Command) -> f64 {
    let mut samples = 0;
    let ask = || samples = support::json(&mut command())["samples"].as_u64().unwrap();
    let seconds = support::median_seconds(5, ask);
    assert!(samples > 0);
    println!("  {what}: {seconds:.2} s for {samples} samples");
    seconds
}

/// Eight clients read all stacks of ten minutes, again and again, beside a busy page.
fn loses_nothing_to_queries(daemon: &Daemon) -> bool {
    let (_browser, started) = (busy_browser(), Instant::now());
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while started.elapsed() < Duration::from_secs(20) {
                    daemon.ask(&["top", "--by", "frame", "--since", "20m", "--until", "10m"]);
                }
            });
        }
    });
    let status = daemon.ask(&["status"]);
    let (lost, unwritten) = (&status["lost"], &status["history"]["unwritten_samples"]);
    println!("  beside 8 queries: {} taken, {lost} lost, {unwritten} not written", status["taken"]);
    status["taken"].as_u64() > Some(200) && *lost == 0 && *unwritten == 0
}

/// A daemon on a history of four busy cores that ends now.
fn daemon_after(recordings: &Recordings, seconds: u64, jobs: u64) -> Daemon {
    let folder = TempDir::new().unwrap();
    let start =
        Clock::SYSTEM.wall_time().floor(Duration::from_secs(1)).minus(Duration::from_secs(seconds));
    let load =
        Load { start, seconds, cores: 0..4, jobs_of_a_core: jobs / 4, are_side_by_side: false };
    recordings.fill(&folder.path().join("data/history"), &load);
    let (started, daemon) = (Instant::now(), Daemon::start_in(folder, "", &[]));
    let bytes = daemon.ask(&["status"])["history"]["bytes"].as_f64().unwrap();
    println!(
        "{} hours and {jobs} jobs: {:.0} MB; the daemon answers after {:.2?}, in {:.0} MB",
        seconds / 3600,
        bytes / 1e6,
        started.elapsed(),
        peak_megabytes(daemon.process.pid())
    );
    daemon
}

/// A question about one hour must not get slower as history grows.
fn measure_growth(recordings: &Recordings) -> bool {
    let [short, long] = [2, 20].map(|hours| {
        let daemon = daemon_after(recordings, hours * 3600, hours * 40);
        time("all handlers", || daemon.client(&["handlers"]));
        time("all functions", || daemon.client(&["top"]));
        time("an hour's functions", || daemon.client(&["top", "--since", "90m", "--until", "30m"]))
    });
    long < 2.0 * short
}

fn measure_day(recordings: &Recordings, jobs: u64) -> bool {
    let daemon = daemon_after(recordings, day::SECONDS, jobs);
    let hour = ["--since", "90m", "--until", "30m"];
    let time = |what, arguments: &[&str]| time(what, || daemon.client(arguments));
    let handlers = time("the day's handlers", &["handlers"]);
    let functions = time("an hour's functions", &[&["top"][..], &hour].concat());
    time("an hour's jobs", &[&["top", "--by", "label:job"][..], &hour].concat());
    let label = format!("job={}", day::job_name(jobs / 2));
    time("one job's functions, sought in the whole day", &["top", "--label", &label]);
    let loses_nothing = loses_nothing_to_queries(&daemon);
    println!("  peak memory: {:.0} MB", peak_megabytes(daemon.process.pid()));
    let most = if jobs < 1_000_000 { MAX_SECONDS } else { MAX_SECONDS_WITH_A_MILLION_JOBS };
    loses_nothing && handlers.max(functions) <= most
}

/// Fifty renderers share two busy cores for a day.
fn measure_overview(recordings: &Recordings) -> bool {
    let (folder, seconds) = (TempDir::new().unwrap(), day::SECONDS);
    let start =
        Clock::SYSTEM.wall_time().floor(Duration::from_secs(1)).minus(Duration::from_secs(seconds));
    let load = Load { start, seconds, cores: 1..3, jobs_of_a_core: 25, are_side_by_side: true };
    recordings.fill(&folder.path().join("data/history"), &load);
    let (daemon, mut node) = (Daemon::start_in(folder, "", &[]), Command::new("node"));
    println!("A day of 50 renderers:");
    node.arg("benches/overview.mjs").env("RENDERPROF", support::renderprof().get_program());
    node.env("SERVER", &daemon.address).status().unwrap().success()
}

fn main() -> ExitCode {
    if env::args().any(|word| word == "size") {
        return ExitCode::from(u8::from(!measure_size()));
    }
    if env::args().any(|word| word == "pushing") {
        return ExitCode::from(u8::from(
            !(fleet::measure_pushing("http") & fleet::measure_pushing("grpc")),
        ));
    }
    let recordings = Recordings::make();
    if env::args().any(|word| word == "fleet") {
        return ExitCode::from(u8::from(!fleet::measure_store(&recordings)));
    }
    if env::args().any(|word| word == "overview") {
        return ExitCode::from(u8::from(!measure_overview(&recordings)));
    }
    if env::args().any(|word| word == "growth") {
        return ExitCode::from(u8::from(!measure_growth(&recordings)));
    }
    let [is_quick, copes] = [1000, 1_000_000].map(|jobs| measure_day(&recordings, jobs));
    ExitCode::from(u8::from(!(is_quick && copes)))
}
