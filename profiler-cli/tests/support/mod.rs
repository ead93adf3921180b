//! Runs the real `renderprof` beside a real Chromium, for the tests and the benchmark.
#![allow(dead_code, reason = "each user takes a part")]

pub mod browser;
pub mod build;
pub mod cgroup;
pub mod daemon;
pub mod engines;
pub mod guest;
pub mod jobs;
pub mod process;
pub mod stock;
pub mod stored;
pub mod web;

use renderprof_core::{
    analysis::Selection,
    profile::{Chunk, Frame, Redactor},
    store::Reader,
};
use renderprof_daemon::{
    clock::Clock,
    names::build_cache::BuildCache,
    pipeline::Settings,
    process::{Policy, Scope},
};
use renderprof_helper::Helper;
use serde_json::Value;
use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

const USUAL_PATIENCE: Duration = Duration::from_secs(90);

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

/// `RENDERPROF` names another build to run.
pub fn renderprof() -> Command {
    let program = std::env::var_os("RENDERPROF").unwrap_or(env!("CARGO_BIN_EXE_renderprof").into());
    let mut command = Command::new(program);
    // The tests may run under sudo, but their browsers stay root's.
    command.env_remove("SUDO_UID").env_remove("COLUMNS").env_remove("RENDERPROF_SERVER");
    command.env("RENDERPROF_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
    command
}

/// For a pipeline that runs in the test's own process.
pub fn settings(scope: Scope, cache: &Path) -> Settings {
    Settings {
        policy: Policy::of(scope),
        running_labels: Vec::new(),
        redactor: Redactor::with_key([7; 16]),
        reads_heap: true,
        symbols: Default::default(),
        cache: BuildCache { folder: Some(cache.to_owned()) },
    }
}

/// On a thread of the test's own process.
pub fn helper(scope: Scope) -> Arc<Helper> {
    let admits = Policy::of(scope).admission(&Clock::SYSTEM);
    let policy = renderprof_helper::Policy { admits, frees_v8_files: false };
    Arc::new(Helper::on_a_thread(policy, "/proc".into()).unwrap())
}

#[track_caller]
pub fn time(value: &Value) -> jiff::Timestamp {
    value.as_str().unwrap_or_else(|| panic!("{value} is no time")).parse().unwrap()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, text(&output.stderr));
    output
}

#[track_caller]
pub fn json(command: &mut Command) -> Value {
    serde_json::from_slice(&succeed(command.arg("--json")).stdout).unwrap()
}

/// The rows of `top` with this name.
pub fn rows<'a>(answer: &'a Value, name: &'a str) -> impl Iterator<Item = &'a Value> {
    answer["rows"].as_array().unwrap().iter().filter(move |row| row["name"] == name)
}

pub fn self_samples(answer: &Value, name: &str) -> u64 {
    rows(answer, name).map(|row| row["self"].as_u64().unwrap()).sum()
}

/// Polls until the condition gives a value.
#[track_caller]
pub fn wait_for<Found>(what: &str, condition: impl FnMut() -> Option<Found>) -> Found {
    wait_within(USUAL_PATIENCE, what, condition)
}

#[track_caller]
pub fn wait_within<Found>(
    patience: Duration,
    what: &str,
    mut condition: impl FnMut() -> Option<Found>,
) -> Found {
    let deadline = Instant::now() + patience;
    loop {
        if let Some(found) = condition() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(100));
    }
}

pub fn median_seconds(runs: usize, mut run: impl FnMut()) -> f64 {
    let mut times = Vec::from_iter((0..runs).map(|_| {
        let started = Instant::now();
        run();
        started.elapsed()
    }));
    times.select_nth_unstable(runs / 2).1.as_secs_f64()
}

pub fn chunks(recording: &Path) -> Vec<Chunk> {
    let mut chunks = Vec::new();
    let mut keep = |chunk| {
        chunks.push(chunk);
        ControlFlow::Continue(())
    };
    let damage = Reader::open(recording).unwrap().read(&Selection::default(), &mut keep).unwrap();
    assert_eq!(damage, Default::default());
    chunks
}

/// Each leaf first.
pub fn stacks(chunks: &[Chunk]) -> impl Iterator<Item = Vec<&Frame>> {
    chunks.iter().flat_map(|chunk| chunk.samples().map(|sample| chunk.stack(&sample).collect()))
}

/// How often to repeat a check: a few times in CI, in full under `scripts/release-check`.
pub fn count(in_ci: usize, in_full: usize) -> usize {
    if std::env::var_os("RENDERPROF_FULL_COUNTS").is_some() { in_full } else { in_ci }
}
