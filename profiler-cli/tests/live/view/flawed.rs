//! Two hosts whose history has every flaw, at known times. `tests/view/flawed.mjs` has the same table.

use super::check;
use crate::support::{daemon::Daemon, succeed};
use renderprof_core::profile::{
    Category, Chunk, ChunkBuilder, Frame, FrameKind, FrameTable, Measurement, Process, Task,
    Thread, UnixNs, Vitals,
};
use renderprof_daemon::{
    clock::Clock,
    history::{History, Limits, Recorder},
};
use std::{fs, ops::Range, path::Path, process::Command, sync::Arc, time::Duration};
use tempfile::TempDir;

/// These are seconds from the start. The daemon ran three times, and the stacks of the first run have expired.
const RUNS: [Range<u64>; 3] = [0..120, 120..300, 320..420];
/// The first two overlap, in two renderers.
const STALLS: [(u32, Range<u64>); 4] = [(10, 70..73), (11, 71..74), (10, 130..133), (11, 400..403)];
const LOSSES: Range<u64> = 240..245;
const UNKNOWN_CODE: Range<u64> = 380..390;
const PERIOD: Duration = Duration::from_millis(10);

fn thread(host: &str, pid: u32, start: UnixNs) -> Thread {
    let is_browser = pid == 9;
    let process_type = if is_browser { "browser" } else { Process::RENDERER }.into();
    let labels = [("host".into(), host.into())].into();
    // No two hosts start a process in the same nanosecond.
    let started_ns = start.0 - host.len() as i64;
    let process = Process { pid, started_ns, name: "chromium".into(), process_type, labels };
    let page = if is_browser { String::new() } else { format!("https://site-{pid}.test") };
    Thread { process: Arc::new(process), tid: pid, name: "chromium".into(), page }
}

/// One renderer keeps a core busy all the time, in short tasks. The other runs only in its stall.
fn second(host: &str, start: UnixNs, number: u64) -> Chunk {
    let (mut table, now) = (FrameTable::default(), start.plus(Duration::from_secs(number)));
    let script = |name| Frame {
        url: "https://a.test/app.js".into(),
        line: 1,
        column: 1,
        ..Frame::named(FrameKind::Javascript, name)
    };
    let unknown = Frame {
        category: Some(Category::Unknown),
        module: "chromium".into(),
        ..Frame::unnamed(FrameKind::Native)
    };
    let [root, steady, guilty, unknown] =
        [script("root"), script("steady"), script("guilty"), unknown].map(|it| table.intern(it));
    let (mut builder, task) = (ChunkBuilder::new(table.frames()), Arc::new(Task::of_kind("timer")));
    let [browser, threads @ ..] = [9, 10, 11].map(|pid| builder.thread(thread(host, pid, start)));
    for tick in 0..100 {
        for (pid, thread) in (10..).zip(threads) {
            let stall =
                STALLS.iter().find(|(own, seconds)| *own == pid && seconds.contains(&number));
            let (task_id, stack) = match stall {
                Some((_, seconds)) => (seconds.start, vec![guilty, root]),
                None if pid == 11 => continue,
                None if UNKNOWN_CODE.contains(&number) => {
                    (1000 + 100 * number + tick, vec![unknown])
                }
                None => (1000 + 100 * number + tick, vec![steady, root]),
            };
            let plain =
                Measurement::running(now.plus(PERIOD * tick as u32), PERIOD.as_nanos() as u64);
            let measurement = Measurement { task: Some(Arc::clone(&task)), task_id, ..plain };
            builder.push_measured(measurement, thread, &stack).unwrap();
        }
    }
    for thread in [browser, threads[0], threads[1]] {
        let vitals = Vitals {
            time: now,
            memory_bytes: 50_000_000,
            peak_memory_bytes: 60_000_000,
            is_left_behind: thread == browser,
            exit: None,
        };
        builder.push_vitals(thread, vitals).unwrap();
    }
    let mut chunk = builder
        .finish(now..now.plus(Duration::from_secs(1)), 30 * u64::from(LOSSES.contains(&number)));
    chunk.classify();
    chunk
}

fn fill(folder: &Path, host: &str, start: UnixNs) {
    for run in RUNS {
        let history = Arc::new(History::open(folder, Limits::default(), Clock::SYSTEM).unwrap());
        let mut recorder = Recorder::new(history, start.plus(Duration::from_secs(run.start)));
        let is_first = run.start == 0;
        run.for_each(|number| recorder.add(&second(host, start, number)));
        recorder.close(None);
        let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
        let stacks =
            files.filter(|file| is_first && file.extension().is_some_and(|it| it == "rprof"));
        stacks.for_each(|file| fs::remove_file(file).unwrap());
    }
}

#[test]
fn every_flaw_is_stated_on_one_host_and_on_a_fleet_over_tls() {
    let start =
        Clock::SYSTEM.wall_time().floor(Duration::from_mins(1)).minus(Duration::from_mins(30));
    let [north, west] = ["north", "west"].map(|host| {
        let folder = TempDir::new().unwrap();
        fill(&folder.path().join("data/history"), host, start);
        folder
    });
    let script = "key='-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc'
        openssl req $key -subj /CN=ca -keyout ca.key -out ca.crt &&
        openssl req $key -subj /CN=west -keyout west.key -out west.crt -CA ca.crt -CAkey ca.key \
          -addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1 &&
        openssl rand -hex 16 >token";
    succeed(Command::new("sh").args(["-c", script]).current_dir(&west));
    let config =
        "[access]\ntls_certificate = 'west.crt'\ntls_key = 'west.key'\ntoken_file = 'token'";
    let (north, west) = (
        Daemon::start_in(north, "", &[]),
        Daemon::start_in(west, config, &["--listen", "127.0.0.1:0"]),
    );
    let log = west.process.log();
    let tcp =
        log.lines().find(|line| line.contains("listening on")).and_then(|it| it.rsplit(' ').next());
    let variables = [
        ("SERVER", &*north.address),
        ("TLS_SERVER", tcp.unwrap()),
        ("KEYS", west.folder.path().to_str().unwrap()),
        ("START", &start.microseconds().to_string()),
    ];
    check("flawed.mjs", &variables);
}
