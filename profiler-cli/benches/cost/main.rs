//! What the daemon costs while the TypeScript compiler keeps a renderer busy. Run it through
//! `scripts/bench`. It fails on a loss against the figures in `docs/performance.md`.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a benchmark stops at the first surprise"
)]

mod beside;
mod growth;
mod labelling;
mod replay;
#[path = "../../tests/support/mod.rs"]
mod support;

use renderprof_core::profile::Tier;
use renderprof_daemon::clock::Clock;
use std::{
    env,
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};
use support::{
    browser,
    build::Build,
    daemon::Daemon,
    process::{Running, bpf_seconds, cpu_seconds, proportional_megabytes, with_children},
    self_samples,
    stock::Stock,
    wait_for, web,
};
use tempfile::TempDir;

const WARM_UP: Duration = Duration::from_secs(15);
const MEASURED: Duration = Duration::from_secs(45);
/// The first sample of any other program keeps the daemon awake for some seconds. In a short
/// stretch, the chance number of those would decide the figure.
const MEASURED_IDLE: Duration = Duration::from_secs(180);
const MAX_SECONDS_TO_NAMES: f64 = 2.0;
const MAX_CPU_SECONDS_PER_BUILD: f64 = 1.0;
const MAX_SECONDS_TO_SAMPLES: f64 = 0.2;
const MAX_IDLE_PERCENT: f64 = 0.02;
const MAX_MEGABYTES: f64 = 50.0;

/// CPU seconds. The daemon's include its helper's.
#[derive(Clone, Copy)]
struct Reading {
    daemon: f64,
    bpf: f64,
    profiled: f64,
}

fn read(daemon: &Daemon) -> Reading {
    let both = with_children(daemon.process.pid());
    Reading {
        daemon: both.iter().copied().map(cpu_seconds).sum(),
        bpf: both.iter().copied().map(bpf_seconds).sum(),
        profiled: daemon.ask(&["status"])["cpu_seconds"].as_f64().unwrap(),
    }
}

/// The reading after the warm-up, and from then on the daemon's and BPF's percent of the profiled time.
fn shares(daemon: &Daemon) -> (Reading, [f64; 2]) {
    let [start, end] = [WARM_UP, MEASURED].map(|time| {
        thread::sleep(time);
        read(daemon)
    });
    assert!(end.bpf > start.bpf, "the kernel keeps no BPF statistics");
    let percent = |seconds: f64| 100.0 * seconds / (end.profiled - start.profiled);
    (start, [end.daemon - start.daemon, end.bpf - start.bpf].map(percent))
}

/// Prints one row, and says whether it is within its bound. With no flags the browser is a stock one.
fn measure(frequency: u32, names_from: &str, v8_flags: &str, max_percent: f64) -> bool {
    let (folder, url) = (TempDir::new().unwrap(), web::url("typescript.html"));
    let options =
        [format!("--frequency={frequency}"), format!("--cache-dir={}", folder.path().display())];
    let mut options = Vec::from_iter(options.iter().map(String::as_str));
    let reads_heap = names_from.contains("heap");
    options.extend((!reads_heap).then_some("--no-heap"));
    let daemon = Daemon::start(&options);
    let _stock = v8_flags.is_empty().then(|| {
        let mut browser = Stock::start(&Build::installed(), &[]);
        browser.open(&url);
        browser
    });
    let _flagged = (!v8_flags.is_empty()).then(|| {
        let line = browser::with_flags(browser::FULL, v8_flags, folder.path(), &url);
        Running::start(&mut browser::command(&line))
    });
    let (start, [user, bpf]) = shares(&daemon);

    let megabytes = proportional_megabytes(daemon.process.pid());
    let status = daemon.ask(&["status"]);
    let count = |field: &str| status[field].as_f64().unwrap();
    let top = daemon.ask(&["top", "--limit", "0"]);
    assert!(support::rows(&top, "checkSourceFile").next().is_some(), "the compiler did not run");

    println!(
        "| {frequency} Hz | {names_from} | {user:.2}% | {bpf:.2}% | {:.2}% | {:.2} s | {megabytes:.0} MB | {} | {} | {:.2}% |",
        user + bpf,
        start.daemon + start.bpf,
        count("stored"),
        count("lost"),
        100.0 * count("unnamed_samples") / count("stored"),
    );
    count("lost") == 0.0
        && user + bpf <= max_percent
        && (frequency > 99 || megabytes <= MAX_MEGABYTES)
}

fn measure_first_meetings() -> bool {
    Build::under_test().iter().filter(|build| !measure_first_meeting(build)).count() == 0
}

/// A daemon with an empty cache meets a browser that is already busy.
fn measure_first_meeting(build: &Build) -> bool {
    let (cache, mut browser) = (TempDir::new().unwrap(), Stock::start(build, &[]));
    browser.open(&web::url("typescript.html"));
    thread::sleep(Duration::from_secs(3));
    let started = Instant::now();
    let daemon = Daemon::start(&["--cache-dir", cache.path().to_str().unwrap()]);
    let seconds = wait_for("a function's name", || {
        let top = daemon.ask(&["top", "--by", "tier"]);
        // Only a function that was read from the heap has a tier.
        let tiers = Tier::ALL.iter().map(|tier| self_samples(&top, tier.word()));
        (tiers.sum::<u64>() > 0).then(|| started.elapsed().as_secs_f64())
    });
    let cpu = read(&daemon).daemon;
    println!("Its functions show {seconds:.2} s after the start, for {cpu:.2} s of CPU");
    seconds <= MAX_SECONDS_TO_NAMES && cpu < MAX_CPU_SECONDS_PER_BUILD
}

/// No browser runs, and nobody asks.
fn measure_idling() -> bool {
    let (started, daemon) = (Clock::SYSTEM.wall_time(), Daemon::start(&[]));
    let sampling: jiff::Timestamp =
        daemon.ask(&["status"])["start_time"].as_str().unwrap().parse().unwrap();
    let delay = (sampling.as_nanosecond() as f64 - started.0 as f64) / 1e9;
    let [before, after] = [WARM_UP, MEASURED_IDLE].map(|time| {
        thread::sleep(time);
        with_children(daemon.process.pid())
            .into_iter()
            .map(|it| cpu_seconds(it) + bpf_seconds(it))
            .sum::<f64>()
    });
    let percent = 100.0 * (after - before) / MEASURED_IDLE.as_secs_f64();
    println!(
        "Sampling begins {delay:.2} s after the start. On an idle host it takes {percent:.3}% of a core"
    );
    delay <= MAX_SECONDS_TO_SAMPLES && percent <= MAX_IDLE_PERCENT
}

fn main() -> ExitCode {
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime).unwrap();
    println!(
        "| Rate | Names from | Daemon | BPF | Both | First 15 s | Memory | Samples | Lost | Unnamed |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|");
    let runs = [
        (99, "heap", "", 0.9),
        (999, "heap", "", 4.0),
        (99, "heap, map, jitdump", browser::BOTH, 1.1),
        (99, "map", browser::MAP, 0.5),
        (99, "jitdump", browser::DUMP, 0.55),
    ];
    // Cargo passes `--bench`.
    let wanted = env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let is_wanted = |name: &str| wanted.as_ref().is_none_or(|wanted| name == wanted);
    let others: [(_, fn() -> bool); 6] = [
        ("beside", beside::measure),
        ("start", measure_first_meetings),
        ("idle", measure_idling),
        ("label", labelling::measure),
        ("replay", replay::measure),
        ("growth", growth::measure),
    ];
    let mut names = runs.iter().map(|run| run.1).chain(others.map(|(name, _)| name));
    assert!(names.any(is_wanted), "no benchmark is named {wanted:?}");
    let missed = runs
        .into_iter()
        .filter(|run| is_wanted(run.1) && !measure(run.0, run.1, run.2, run.3))
        .count()
        + others.into_iter().filter(|(name, measure)| is_wanted(name) && !measure()).count();
    if missed > 0 {
        eprintln!("{missed} runs are past their bounds; docs/performance.md has the figures");
    }
    ExitCode::from(u8::from(missed > 0))
}
