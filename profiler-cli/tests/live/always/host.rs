//! How the daemon spares its host.

use super::{idle_browser, spin};
use crate::{
    open_folder,
    support::{
        browser, daemon::Daemon, helper, process::Running, settings, succeed, text, wait_for, web,
    },
};
use jiff::Timestamp;
use renderprof_daemon::{
    capture::{Capture, DOZE},
    clock::Clock,
    process::Scope,
    profiler,
};
use renderprof_proto::GetStatusRequest;
use std::{fs, os::unix::fs::MetadataExt, time::Duration};
use tempfile::TempDir;
use tokio::{task::JoinSet, time::sleep};

#[test]
fn past_its_cpu_budget_it_lowers_its_rate_and_says_so() {
    let config = "cpu_budget_percent = 0.5\nfrequency = 5000";
    let daemon = Daemon::start_in(TempDir::new().unwrap(), config, &[]);
    let (mut browser, tab) = idle_browser(&[]);
    browser.navigate(&tab, &web::url("graph.html"));
    let rate = || daemon.ask(&["status"])["frequency_hz"].as_u64().unwrap();
    wait_for("a lower rate", || (rate() < 1000).then_some(()));
    assert!(daemon.process.log().contains("lowering the rate"));
    assert!(
        text(&succeed(&mut daemon.client(&["status"])).stdout).contains("lowered from 5000 Hz")
    );
    daemon.drain();
    wait_for("fewer samples", || {
        let top = daemon.ask(&["top", "--since", "3s"]);
        (top["samples"].as_u64() < Some(3000) && top["cpu_seconds"].as_f64() > Some(0.5))
            .then_some(())
    });
}

#[tokio::test]
async fn with_nothing_to_sample_it_dozes() {
    let cache = TempDir::new().unwrap();
    let started = Clock::SYSTEM.now();
    let capture = Capture::open(helper(Scope::Host), 99, true).unwrap();
    let mut seconds = profiler::start(capture, settings(Scope::Host, cache.path())).await.unwrap();
    let controls = seconds.controls.clone();
    assert!(!controls.dozed_after(started));
    let mut dozing = tokio::task::spawn_blocking(move || {
        wait_for("a doze", || controls.dozed_after(started).then_some(()))
    });
    loop {
        tokio::select! {
            outcome = &mut dozing => break outcome.unwrap(),
            update = seconds.next() => assert!(update.is_ok()),
        }
    }
}

#[tokio::test]
async fn the_time_that_it_sleeps_through_on_a_quiet_host_is_no_gap() {
    let daemon = Daemon::start(&[]);
    let client = daemon.connect().await;
    sleep(DOZE * 14 / 10).await;
    // The first call wakes it, and others come while it catches up.
    let asked = Timestamp::now().as_second();
    let calls = JoinSet::from_iter((0..30).map(|milliseconds| {
        let mut client = client.clone();
        async move {
            sleep(Duration::from_millis(milliseconds)).await;
            client.get_status(GetStatusRequest::default()).await.unwrap().into_inner().history
        }
    }));
    for history in calls.join_all().await {
        let end = history.unwrap().end_time.unwrap();
        assert!(asked - end.seconds < 3, "{end}, asked at {asked}");
    }

    let (mut browser, tab) = idle_browser(&[]);
    browser.evaluate(&tab, &spin("afterTheQuiet", 1000));
    daemon.wait_for_function("afterTheQuiet", 30);
    assert_eq!(daemon.ask(&["status"])["history"]["gaps"], serde_json::json!([]));
}

#[test]
fn on_request_it_frees_what_it_has_read_of_v8s_files_and_deletes_them_afterwards() {
    let (folder, daemon) = (
        open_folder(),
        Daemon::start_in(TempDir::new().unwrap(), "free_v8_files = true", &["--no-heap"]),
    );
    let line = browser::with_flags(
        browser::SHELL,
        browser::BOTH,
        folder.path(),
        &web::url("typescript.html"),
    );
    let browser = Running::start(&mut browser::command(&line));
    let pid = daemon.process_running("scan")["pid"].clone();
    let [dump, map] =
        [format!("jit-{pid}.dump"), format!("perf-{pid}.map")].map(|name| folder.path().join(name));
    wait_for("space to be freed", || {
        let file = fs::metadata(&dump).unwrap();
        (file.len() > 8 << 20 && 512 * file.blocks() < file.len() / 4).then_some(())
    });
    daemon.drain();
    let top = daemon.ask(&["top", "--pid", &pid.to_string()]);
    assert!(
        10 * top["unnamed_samples"].as_u64().unwrap() < top["samples"].as_u64().unwrap(),
        "{top}"
    );
    assert!(map.exists());
    drop(browser);
    wait_for("the files to go", || (!dump.exists() && !map.exists()).then_some(()));
}
