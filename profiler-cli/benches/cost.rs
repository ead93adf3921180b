//! What the daemon costs while the TypeScript compiler keeps a renderer busy. Run it through
//! `scripts/bench`. It fails if a target is missed.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark stops at the first surprise")]

#[path = "../tests/support/mod.rs"]
mod support;

use std::{fs, process::ExitCode, thread, time::Duration};
use support::{
    browser,
    daemon::Daemon,
    process::{Running, cpu_seconds},
    web,
};
use tempfile::TempDir;

const WARM_UP: Duration = Duration::from_secs(15);
const MEASURED: Duration = Duration::from_secs(45);
const MAX_COST_PERCENT: f64 = 0.5;
const MAX_MEGABYTES: f64 = 60.0;

/// CPU seconds.
#[derive(Clone, Copy)]
struct Reading {
    daemon: f64,
    bpf: f64,
    profiled: f64,
}

/// The sum of a field over the files in `/proc` that have it.
fn sum_field(files: impl Iterator<Item = std::path::PathBuf>, field: &str) -> f64 {
    let value =
        |text: String| text.split_once(field)?.1.split_whitespace().next()?.parse::<f64>().ok();
    files.filter_map(|file| value(fs::read_to_string(file).ok()?)).sum()
}

fn read(daemon: &Daemon) -> Reading {
    let pid = daemon.process.pid();
    let descriptors =
        fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap().map(|entry| entry.unwrap().path());
    Reading {
        daemon: cpu_seconds(pid),
        bpf: sum_field(descriptors, "run_time_ns:") / 1e9,
        profiled: daemon.ask(&["status"])["cpu_seconds"].as_f64().unwrap(),
    }
}

/// Prints one row, and says whether its targets are met.
fn measure(frequency: u32, files: &str, v8_flags: &str) -> bool {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(&["--frequency", &frequency.to_string()]);
    let page =
        browser::with_flags(browser::FULL, v8_flags, folder.path(), &web::url("typescript.html"));
    let _browser = Running::start(&mut browser::command(&page));
    thread::sleep(WARM_UP);
    let start = read(&daemon);
    thread::sleep(MEASURED);
    let end = read(&daemon);

    let status_file = format!("/proc/{}/status", daemon.process.pid()).into();
    let megabytes = sum_field([status_file].into_iter(), "VmRSS:") * 1024.0 / 1e6;
    let status = daemon.ask(&["status"]);
    let count = |field: &str| status[field].as_f64().unwrap();
    let top = daemon.ask(&["top", "--limit", "0"]);
    assert!(support::rows(&top, "checkSourceFile").next().is_some(), "the compiler did not run");
    assert!(end.bpf > start.bpf, "the kernel keeps no BPF statistics");

    let percent = |seconds: f64| 100.0 * seconds / (end.profiled - start.profiled);
    let (user, bpf) = (percent(end.daemon - start.daemon), percent(end.bpf - start.bpf));
    println!(
        "| {frequency} Hz | {files} | {user:.2}% | {bpf:.2}% | {:.2}% | {:.2} s | {megabytes:.0} MB | {} | {} | {:.2}% |",
        user + bpf,
        start.daemon + start.bpf,
        count("stored"),
        count("lost"),
        100.0 * count("unnamed_samples") / count("stored"),
    );
    count("lost") == 0.0
        && (frequency > 99 || user + bpf <= MAX_COST_PERCENT && megabytes <= MAX_MEGABYTES)
}

fn main() -> ExitCode {
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime).unwrap();
    println!(
        "| Rate | V8's files | Daemon | BPF | Both | First 15 s | Memory | Samples | Lost | Unnamed |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|");
    let runs = [
        (99, "map", browser::MAP),
        (99, "jitdump", browser::DUMP),
        (99, "both", browser::BOTH),
        (999, "both", browser::BOTH),
    ];
    let missed = runs
        .into_iter()
        .filter(|(frequency, files, flags)| !measure(*frequency, files, flags))
        .count();
    if missed > 0 {
        eprintln!(
            "{missed} runs missed a target: nothing lost, and at 99 Hz {MAX_COST_PERCENT}% in {MAX_MEGABYTES} MB"
        );
    }
    ExitCode::from(u8::from(missed > 0))
}
