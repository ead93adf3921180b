//! What pushing costs a host, and how one ClickHouse copes with a thousand of them.

use crate::{
    busy_browser,
    day::{Load, Recordings},
    support::{
        daemon::Daemon,
        engines::{ClickHouse, free_port, serve},
        process::{Running, cpu_seconds_of_threads},
        repository, wait_for,
    },
    time,
};
use renderprof_daemon::{
    clock::Clock,
    fleet::{Destinations, ExportedLabels},
    history::{History, Limits},
};
use std::{fs, process::Command, sync::Arc, thread, time::Duration};
use tempfile::TempDir;

const HOSTS: usize = 1000;
/// These push all that they have. The others' rollups are copies of theirs.
const PUSHING_HOSTS: usize = 20;
const MINUTES: u64 = 10;
const MAX_SECONDS: f64 = 1.2;
const MAX_COST_PERCENT: f64 = 0.1;
const ENGINES: [&str; 3] = ["clickhouse", "otlp", "pyroscope"];

fn push_a_host(recordings: &Recordings, number: usize, server: &ClickHouse) {
    let (folder, length) = (TempDir::new().unwrap(), Duration::from_mins(MINUTES));
    let start = Clock::SYSTEM.wall_time().floor(length).minus(length);
    let cores = number..number + 1;
    recordings.fill(
        folder.path(),
        &Load {
            start,
            seconds: length.as_secs(),
            cores,
            jobs_of_a_core: 1,
            are_side_by_side: false,
        },
    );
    fs::write(folder.path().join("clickhouse.cursor"), r#"{"slice":0,"sequence":0}"#).unwrap();
    let history = Arc::new(History::open(folder.path(), Limits::default(), Clock::SYSTEM).unwrap());
    let mut destinations = Destinations::default();
    destinations.clickhouse.url = Some(server.url.clone());
    let (host, labels) = (format!("host{number}"), ExportedLabels::new(&[]).unwrap());
    let pusher = destinations.check(&host, &labels).unwrap().remove(0).start(history).unwrap();
    // Told to stop, it sends all that it has without a pause.
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(pusher.finish());
    assert_eq!(pusher.status().pushed_samples, 99 * length.as_secs());
}

pub fn measure_store(recordings: &Recordings) -> bool {
    let [server] = ClickHouse::servers();
    (0..PUSHING_HOSTS).for_each(|number| push_a_host(recordings, number, &server));
    println!("Each minute of a busy core adds:");
    for table in ["samples", "rollups", "frames"] {
        server.sql(&format!("OPTIMIZE TABLE renderprof.{table} FINAL"));
        let [rows, bytes] = ["rows", "bytes_on_disk"].map(|column| {
            let query = format!(
                "SELECT sum({column}) FROM system.parts WHERE active AND table = '{table}'"
            );
            server.number(&query) as f64 / (MINUTES as f64 * PUSHING_HOSTS as f64)
        });
        println!("  {table}: {rows:.1} rows, {:.1} kB", bytes / 1e3);
    }

    let columns = server
        .sql("SELECT name FROM system.columns WHERE database = 'renderprof' AND table = 'rollups'");
    for copy in 1..HOSTS / PUSHING_HOSTS {
        let renamed = format!("concat(host, '-{copy}')");
        let columns = Vec::from_iter(
            columns.lines().map(|name| if name == "host" { &renamed } else { name }),
        );
        server.sql(&format!(
            "INSERT INTO renderprof.rollups SELECT {} FROM renderprof.rollups FINAL WHERE host NOT LIKE '%-%'",
            columns.join(", ")
        ));
    }
    assert_eq!(server.number("SELECT uniqExact(host) FROM renderprof.rollups"), HOSTS as u64);
    wait_for("the merges", || {
        (server.number("SELECT count() FROM system.merges") == 0).then_some(())
    });
    println!("{HOSTS} hosts with {MINUTES} minutes each:");
    let seconds = ["handlers", "top"].map(|command| time(command, || server.client(&[command])));
    seconds.iter().all(|seconds| *seconds <= MAX_SECONDS)
}

/// Each engine has a thread that does all of its work. `otlp` is `http` or `grpc`.
pub fn measure_pushing(otlp: &str) -> bool {
    println!("With OTLP over {otlp}:");
    let [server] = ClickHouse::servers();
    let stand_in = serve(axum::Router::new().fallback(async |_: axum::body::Bytes| ()));
    let (port, mut receiver) = (free_port(), Command::new("python3"));
    receiver
        .arg(repository().join("profiler-cli/tests/peers/otlp_receiver.py"))
        .args(["grpc", &port.to_string()]);
    let _receiver = (otlp == "grpc").then(|| Running::start(&mut receiver));
    let otlp_url =
        if otlp == "grpc" { format!("grpc://127.0.0.1:{port}") } else { stand_in.clone() };
    let pushes = [("clickhouse", &server.url), ("otlp", &otlp_url), ("pyroscope", &stand_in)];
    let pushes = pushes.map(|(engine, url)| format!("--push={engine}={url}"));
    let (daemon, _browser) =
        (Daemon::start(&pushes.each_ref().map(String::as_str)), busy_browser());
    let [(own, profiled), (later_own, later_profiled)] = [60, 120].map(|seconds| {
        thread::sleep(Duration::from_secs(seconds));
        let own = ENGINES.map(|engine| cpu_seconds_of_threads(daemon.process.pid(), engine));
        (own, daemon.ask(&["status"])["cpu_seconds"].as_f64().unwrap())
    });
    let costs = [0, 1, 2].map(|at| 100.0 * (later_own[at] - own[at]) / (later_profiled - profiled));
    for (at, push) in daemon.ask(&["status"])["pushes"].as_array().unwrap().iter().enumerate() {
        assert!(push["pushed_samples"].as_u64() > Some(10_000), "{push}");
        println!("Pushing to {} takes {:.3}% of the profiled CPU time", ENGINES[at], costs[at]);
    }
    costs.iter().all(|cost| *cost <= MAX_COST_PERCENT)
}
