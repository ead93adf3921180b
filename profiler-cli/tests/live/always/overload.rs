//! Pages, queries and clients that ask for too much cost nobody else anything.

use super::{idle_browser, spin};
use crate::support::{
    browser,
    build::Build,
    daemon::Daemon,
    engines::{agent, free_port},
    process::peak_megabytes,
    rows,
    stock::Stock,
    text, wait_for, web,
};
use jiff::Timestamp;
use renderprof_proto::{
    GetCallTreeRequest, GetProfileRequest, WatchProfileRequest,
    profiler_service_client::ProfilerServiceClient,
};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use std::{fs, path::Path, thread, time::Duration};
use tempfile::{NamedTempFile, TempDir};
use tokio::task::{JoinSet, spawn_blocking};
use tonic::{Code, transport::Endpoint};

const TOO_MANY_NAMES: &str = "[too many names]";

/// By the pages of its databases, since a write-ahead log grows and shrinks.
fn mebibytes_of_history(folder: &Path) -> f64 {
    let files = fs::read_dir(folder.join("data/history")).unwrap().map(|it| it.unwrap().path());
    let is_database = |file: &_| {
        Path::extension(file)
            .is_some_and(|it| ["rprof", "rollups", "db"].contains(&it.to_str().unwrap()))
    };
    let bytes = files.filter(|file| is_database(file)).map(|file| {
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        rusqlite::Connection::open(file)
            .unwrap()
            .query_row(size, [], |row| row.get::<_, f64>(0))
            .unwrap()
    });
    bytes.sum::<f64>() / f64::from(1 << 20)
}

#[test]
fn a_page_that_invents_names_grows_history_by_at_most_half_a_mebibyte_a_minute() {
    let daemon = Daemon::start(&[]);
    let (mut browser, tab) = idle_browser(&browser::NO_BACKGROUND);
    browser.open(&format!("{}/flood.html", web::site(2)));
    wait_for("the allowance to run out", || {
        let top = daemon.ask(&["top", "--since", "3s", "--limit", "0"]);
        rows(&top, TOO_MANY_NAMES).next().map(drop)
    });
    // The minute of the first allowance is rolled up, with its names, once it is over.
    let past_the_minute = Timestamp::now().as_second().rem_euclid(60).unsigned_abs();
    thread::sleep(Duration::from_secs(68 - past_the_minute));
    let before = mebibytes_of_history(daemon.folder.path());
    thread::sleep(Duration::from_secs(60));
    let growth = mebibytes_of_history(daemon.folder.path()) - before;
    println!("history had {before:.1} MiB, and grew by {growth:.2} MiB in a minute");
    assert!(before > 4.0 && growth <= 0.5);

    let top = daemon.ask(&["top", "--since", "30s", "--limit", "0"]);
    let excess = rows(&top, TOO_MANY_NAMES).next().unwrap();
    assert!(excess["total"].as_u64() > Some(500) && excess["stands_for"].is_string(), "{excess}");
    browser.evaluate(&tab, &spin("ofAnotherPage", 1000));
    daemon.wait_for_function("ofAnotherPage", 20);
    assert!(daemon.ask(&["status"])["diagnoses"].to_string().contains("too-many-names"));
}

/// The number after the key in the shipped unit.
fn limit_of_the_unit(key: &str) -> f64 {
    let unit = include_str!("../../../../deploy/renderprof.service");
    let value = unit.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    value.unwrap().trim_end_matches('G').parse().unwrap()
}

/// Each call has a connection of its own, which takes little before its client must read.
async fn connect(address: String) -> ProfilerServiceClient<tonic::transport::Channel> {
    let endpoint = Endpoint::from_shared(address).unwrap().initial_stream_window_size(1 << 16);
    ProfilerServiceClient::new(endpoint.connect().await.unwrap())
}

#[tokio::test]
async fn a_flood_with_heavy_queries_and_stalled_clients_stays_within_the_units_limits() {
    let (tokens, http) = (NamedTempFile::new().unwrap(), format!("127.0.0.1:{}", free_port()));
    fs::write(&tokens, "0123456789abcdef").unwrap();
    let config = format!(
        "http = '{http}'\ncpu_budget_percent = 100\naccess.token_file = {:?}",
        tokens.path()
    );
    let daemon = Daemon::start_in(TempDir::new().unwrap(), &config, &["--frequency=999"]);
    let (mut browser, _) = idle_browser(&browser::NO_BACKGROUND);
    browser.open(&format!("{}/flood.html", web::site(2)));
    browser.open(&format!("{}/maze.html", web::site(3)));
    let pull = spawn_blocking(move || {
        let request = agent().get(format!("http://{http}/debug/pprof/profile?seconds=60"));
        request.header("authorization", "Bearer 0123456789abcdef").call().unwrap().status()
    });
    tokio::time::sleep(Duration::from_secs(35)).await;

    let (mut watchers, mut readers, mut trees) = (Vec::new(), Vec::new(), JoinSet::new());
    for _ in 0..32 {
        let mut client = connect(daemon.address.clone()).await;
        watchers.push(client.watch_profile(WatchProfileRequest::default()).await.unwrap());
        readers.push(client.get_profile(GetProfileRequest::default()).await.unwrap());
        let mut client = connect(daemon.address.clone()).await;
        trees.spawn(async move {
            let mut tree = client.get_call_tree(GetCallTreeRequest::default()).await?.into_inner();
            while tree.message().await?.is_some() {}
            Ok::<_, tonic::Status>(())
        });
    }
    let (pid, mut most_threads, mut answers) = (daemon.process.pid(), 0, 0);
    while !trees.is_empty() {
        let mut top = daemon.client(&["top", "--since", "10s"]);
        let output = spawn_blocking(move || top.output().unwrap()).await.unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
        most_threads = most_threads.max(fs::read_dir(format!("/proc/{pid}/task")).unwrap().count());
        answers += 1;
        while let Some(outcome) = trees.try_join_next() {
            let code = outcome.unwrap().map_or_else(|refusal| refusal.code(), |()| Code::Ok);
            assert!([Code::Ok, Code::ResourceExhausted].contains(&code), "{code}");
        }
    }
    let pulled = pull.await.unwrap().as_u16();

    drop(browser);
    daemon.drain();
    let status = wait_for("the last samples", || {
        Some(daemon.ask(&["status"])).filter(|it| it["processes"].as_array().unwrap().is_empty())
    });
    let [taken, stored, lost] = ["taken", "stored", "lost"].map(|it| status[it].as_u64().unwrap());
    let peak = peak_megabytes(pid);
    println!(
        "{peak:.0} MB and {most_threads} threads at the most, {answers} answers of top, HTTP {pulled}; \
         {taken} samples taken and {lost} lost"
    );
    assert!(peak < 1000.0 * limit_of_the_unit("MemoryMax"));
    assert!((most_threads as f64) < limit_of_the_unit("TasksMax"));
    assert!([200, 503].contains(&pulled));
    assert!(stored > 30_000 && taken == stored + lost, "{status}");
}

#[tokio::test]
async fn live_clients_that_stop_reading_are_evicted_and_top_answers_meanwhile() {
    let daemon = Daemon::start(&["--frequency=999"]);
    let (mut browser, tab) = idle_browser(&[]);
    browser.navigate(&tab, &web::url("maze.html"));
    let mut stalled = Vec::new();
    for _ in 0..64 {
        let mut client = connect(daemon.address.clone()).await;
        stalled.push(client.watch_profile(WatchProfileRequest::default()).await.unwrap());
    }
    daemon.wait_for_function("spin", 100);
    let mut client = daemon.connect().await;
    let place = async {
        while client.watch_profile(WatchProfileRequest::default()).await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(90), place).await.expect("no client was evicted");
}

fn limit_open_files(daemon: &Daemon, current: Option<u64>) {
    let limit = Rlimit { current, ..getrlimit(Resource::Nofile) };
    prlimit(Pid::from_raw(daemon.process.pid() as i32), Resource::Nofile, limit).unwrap();
}

#[test]
fn a_renderer_that_met_the_limit_on_open_files_says_so_and_is_named_later() {
    let daemon = Daemon::start(&[]);
    let mut browser = Stock::start(&Build::installed(), &[]);
    daemon.drain();
    limit_open_files(&daemon, Some(8));
    // The first site gets the renderer that was kept ready.
    let [_, tab] = [1, 2].map(|site| browser.open(&format!("{}/incidents.html", web::site(site))));
    browser.evaluate(&tab, "loop(3000)");
    limit_open_files(&daemon, Some(1000));
    daemon.drain();
    let status = daemon.ask(&["status"]);
    assert_eq!(status["diagnoses"][0]["code"], "open-file-limit", "{status}");

    let is_named = |_| {
        browser.evaluate(&tab, "loop(3000)");
        daemon.drain();
        rows(&daemon.ask(&["top", "--since", "10s"]), "loop").count() > 0
    };
    assert!((0..30).any(is_named), "{}", daemon.ask(&["status"]));
}

#[test]
fn at_its_limit_on_open_files_the_daemon_turns_clients_away_and_says_why() {
    let daemon = Daemon::start(&[]);
    let (pid, set_limit) = (daemon.process.pid(), |limit| limit_open_files(&daemon, limit));
    let is_open = |number: &u64| fs::read_link(format!("/proc/{pid}/fd/{number}")).is_ok();
    daemon.drain();
    wait_for("a refusal", || {
        // The last client's connection may still be open, and leave a free place once it closes.
        set_limit((0..).find(|number| !is_open(number)));
        let output = daemon.client(&["top"]).output().unwrap();
        (output.status.code() == Some(1)).then_some(())
    });
    let log = daemon.process.log();
    assert!(log.contains("limit on open files") && !log.contains("sysfs"), "{log}");
    set_limit(Some(1000));
    daemon.drain();
}
