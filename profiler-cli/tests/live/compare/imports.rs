//! Files that Chromium, perf and Go have just written, with the totals that they hold.

use super::{browser, bundle, script};
use crate::support::{self, json, process::Running, renderprof, self_samples, succeed, text, web};
use serde_json::{Value, json};
use std::{fs, path::Path, process::Command};
use tempfile::TempDir;

fn top(file: &Path, options: &[&str]) -> Value {
    json(renderprof().args(["top", "--limit", "0"]).args(options).arg(file))
}

/// How many samples these parts of one profile have, and how many of them are the function's own.
fn count<'a>(parts: impl Iterator<Item = &'a Value> + Clone, function: &str) -> [u64; 2] {
    let all = |key| parts.clone().flat_map(move |part| part[key].as_array().into_iter().flatten());
    let ids = Vec::from_iter(
        all("nodes")
            .filter(|node| node["callFrame"]["functionName"] == function)
            .map(|node| &node["id"]),
    );
    [all("samples").count(), all("samples").filter(|id| ids.contains(id)).count()]
        .map(|count| count as u64)
}

#[test]
fn a_fresh_cpuprofile_and_a_fresh_trace_give_the_samples_that_they_hold() {
    let (folder, mut browser) = (bundle(&[]), browser());
    let (tab, file) = (browser.open(&web::url("idle.html")), folder.path().join("profile"));
    browser.evaluate(&tab, &script(folder.path(), "http://a.test/shop.js"));
    for method in ["Profiler.enable", "Profiler.start"] {
        browser.call(Some(&tab), method, json!({}));
    }
    browser.evaluate(&tab, "shop(100, 1)");
    let profile = browser.call(Some(&tab), "Profiler.stop", json!({}))["profile"].take();
    fs::write(&file, profile.to_string()).unwrap();
    let (found, truth) = (top(&file, &[]), count([&profile].into_iter(), "priceBasket"));
    assert!(
        truth[1] > 50
            && [found["samples"].as_u64().unwrap(), self_samples(&found, "priceBasket")] == truth,
        "{truth:?}"
    );

    let categories = [
        "devtools.timeline",
        "blink.user_timing",
        "v8",
        "toplevel",
        "disabled-by-default-v8.cpu_profiler",
    ];
    browser.call(
        Some(&tab),
        "Tracing.start",
        json!({"traceConfig": {"includedCategories": categories}}),
    );
    browser.evaluate(&tab, "wait(500)");
    browser.evaluate(
        &tab,
        "performance.mark('a'), shop(50, 1), performance.measure('first', 'a'), shop(50, 1)",
    );
    browser.call(Some(&tab), "Tracing.end", json!({}));
    browser.wait_for_event("Tracing.tracingComplete");
    let events = Vec::from_iter(
        browser.events.iter().filter_map(|event| event["params"]["value"].as_array()).flatten(),
    );
    fs::write(&file, json!({"traceEvents": events}).to_string()).unwrap();
    let pid = &events.iter().find(|event| event["name"] == "first").unwrap()["pid"];
    let parts =
        events.iter().filter(|event| event["name"] == "ProfileChunk" && event["pid"] == *pid);
    let truth = count(parts.map(|event| &event["args"]["data"]["cpuProfile"]), "priceBasket");
    let found = top(&file, &["--pid", &pid.to_string()]);
    assert!(
        truth[1] > 50
            && [found["samples"].as_u64().unwrap(), self_samples(&found, "priceBasket")] == truth,
        "{truth:?}"
    );
    let share =
        self_samples(&top(&file, &["--marker", "first"]), "priceBasket") as f64 / truth[1] as f64;
    assert!((0.3..0.7).contains(&share), "{share}");
}

#[test]
fn perf_script_of_a_browser_gives_its_functions() {
    let folder = crate::open_folder();
    // perf looks for the map in /tmp alone.
    let mut line = support::browser::with_flags(
        support::browser::SHELL,
        support::browser::MAP,
        Path::new("/tmp"),
        &web::url("shares.html"),
    );
    line.retain(|word| !word.to_string_lossy().starts_with("--user-data-dir"));
    let record = "mount -t tmpfs none /tmp && perf record -q -F 499 -e cpu-clock -g -o perf.data -- timeout 5 \"$@\"; perf script --no-inline -i perf.data >out";
    let mut perf = support::browser::command(&crate::in_shell("unshare --mount", record, line));
    Running::start(perf.current_dir(&folder)).wait();
    let file = folder.path().join("out");
    let headers = fs::read_to_string(&file)
        .unwrap()
        .lines()
        .filter(|line| line.contains(" cpu-clock:"))
        .count();
    let found = top(&file, &[]);
    assert_eq!(found["samples"], headers);
    assert!(
        self_samples(&found, "sixty") > self_samples(&found, "thirty")
            && self_samples(&found, "ten") > 20,
        "{found}"
    );
}

#[test]
fn a_profile_that_go_wrote_gives_pprofs_own_totals() {
    let folder = TempDir::new().unwrap();
    let go = |line: &str| {
        text(
            &succeed(
                Command::new("go")
                    .args(line.split(' '))
                    .current_dir(&folder)
                    .env("HOME", folder.path()),
            )
            .stdout,
        )
    };
    go("test -run=NONE -bench=SortInt1K$ -benchtime=500ms -cpuprofile=cpu -o program sort");
    let report = go("tool pprof -top -sample_index=samples -nodecount=1 cpu");
    let first = Vec::from_iter(report.lines().last().unwrap().split_whitespace());
    let found = top(&folder.path().join("cpu"), &[]);
    assert!(report.contains(&format!("of {} total", found["samples"])), "{report}");
    assert_eq!(self_samples(&found, first[5]).to_string(), first[0], "{report}");
}
