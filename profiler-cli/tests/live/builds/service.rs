//! What the daemon and `doctor` tell of a build, however its processes are arranged.

use super::for_each_build;
use crate::{
    always::spin,
    support::{
        browser, build::Build, daemon::Daemon, json, renderprof, self_samples, stock::Stock, web,
    },
};
use renderprof_proto::WatchHandlerCountsRequest;
use serde_json::json;
use std::time::Duration;
use tokio::time::timeout;

/// The daemon starts first, so it sees each process begin.
fn assert_has_its_page_and_its_stall(build: &Build, switches: &[&str], process_type: &str) {
    let (daemon, mut browser) = (Daemon::start(&[]), Stock::start(build, switches));
    let tab = browser.open(&web::url("idle.html"));
    // The browser's start would compete for the CPU.
    browser.evaluate(&tab, &format!("{}, wait(700)", spin("warm", 700)));
    browser.evaluate(&tab, &spin("frozen", 2500));
    daemon.drain();
    let processes = daemon.ask(&["top", "--by", "process", "--page", &web::origin()]);
    assert_eq!(processes["rows"][0]["process_type"], process_type, "{processes}");
    let stalls = daemon.ask(&["stalls", "--page", &web::origin()]);
    let mut functions =
        stalls["stalls"].as_array().unwrap().iter().map(|it| &it["function"]["name"]);
    assert!(functions.any(|name| name == "frozen"), "{stalls}");
}

#[test]
fn a_renderer_has_its_type_its_page_and_its_stalls() {
    for_each_build(|build| assert_has_its_page_and_its_stall(build, &[], "renderer"));
}

#[test]
fn a_single_process_has_its_page_and_its_stalls() {
    for_each_build(|build| {
        // These two crash in that mode, with no profiler too.
        if !["debian", "debian-older"].contains(&&*build.name) {
            assert_has_its_page_and_its_stall(
                build,
                &["--single-process", "--no-zygote"],
                "single-process",
            );
        }
    });
}

#[test]
fn doctor_shows_the_version_and_every_layer() {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &[]);
        let tab = browser.open(&web::url("parsers.html"));
        browser.evaluate(&tab, "new Promise((resolve) => setTimeout(resolve, 1000))");
        let findings = json(renderprof().args([
            "doctor",
            "--duration=2s",
            "--pid",
            &browser.process.pid().to_string(),
        ]));
        let mut processes = findings["processes"].as_array().unwrap().iter();
        let renderer = processes.find(|process| process["pages"] == json!([web::origin()]));
        let renderer = renderer.unwrap_or_else(|| panic!("{findings}"));
        assert_eq!(renderer["failed_checks"], json!([]));
        assert_eq!(
            renderer["layers"],
            json!(["handlers", "categories", "functions", "inlining", "pages", "tasks"])
        );

        let said = browser.call(None, "Browser.getVersion", json!({}));
        let major = renderer["build"]["version"].as_str().unwrap().split('.').next().unwrap();
        assert!(
            said["userAgent"].as_str().unwrap().contains(&format!("Chrome/{major}.")),
            "{said} {renderer}"
        );
        assert!(renderer["build"]["id"].as_str().unwrap().len() >= 16, "{renderer}");
    });
}

#[test]
fn handlers_are_named_where_v8_runs_a_copy_of_them() {
    let flags = format!(
        "--js-flags={} --short-builtin-calls --no-better-code-range-allocation",
        browser::INTERPRETER_ONLY
    );
    for_each_build(|build| {
        let cache = tempfile::TempDir::new().unwrap();
        let daemon =
            Daemon::start(&["--frequency=999", "--cache-dir", cache.path().to_str().unwrap()]);
        let mut browser = Stock::start(build, &[&flags]);
        let tab = browser.open(&web::url("idle.html"));
        browser.evaluate(&tab, &spin("copied", 1000));
        daemon.drain();
        let handlers = daemon.ask(&["handlers", "--show-all", "--page", &web::origin()]);
        assert!(
            self_samples(&handlers, "JumpLoop") > 0 && self_samples(&handlers, "[jit]") < 10,
            "{handlers}"
        );
    });
}

#[tokio::test]
async fn the_daemon_streams_counts_of_handlers_for_a_build_that_reorders_them() {
    let daemon = Daemon::start(&[]);
    let request = WatchHandlerCountsRequest::default();
    let mut seconds =
        daemon.connect().await.watch_handler_counts(request).await.unwrap().into_inner();
    let flags = format!("--js-flags={}", browser::INTERPRETER_ONLY);
    let mut browser = Stock::start(&Build::named("lambda-158"), &[&flags]);
    browser.open(&web::url("parsers.html"));
    let busy_second = async {
        loop {
            let second = seconds.message().await.unwrap().unwrap();
            let mut counts = second.counts.iter();
            if counts.any(|count| count.handler == "GetNamedProperty" && count.samples >= 5) {
                return second;
            }
        }
    };
    let second = timeout(Duration::from_secs(60), busy_second).await.unwrap();
    assert_eq!(second.process.unwrap().process_type, "renderer");
}

#[test]
fn a_file_that_may_read_other_files_has_no_origin_and_fails_no_check() {
    let folder = crate::open_folder();
    let page = folder.path().join("graph.html");
    std::fs::write(&page, include_str!("../../pages/graph.html")).unwrap();
    for_each_build(|build| {
        let mut browser = Stock::start(build, &["--allow-file-access-from-files"]);
        browser.open(&format!("file://{}", page.display()));
        let pid = browser.process.pid().to_string();
        let findings = json(renderprof().args(["doctor", "--duration=2s", "--pid", &pid]));
        let processes = findings["processes"].as_array().unwrap().iter();
        let renderer = processes.max_by_key(|process| process["samples"].as_u64()).unwrap();
        let page = format!("(no origin) pid {}", renderer["pid"]);
        assert_eq!([&renderer["pages"], &renderer["failed_checks"]], [&json!([page]), &json!([])]);
    });
}
