//! Labels, and the config's choice of processes.

use super::{idle_browser, spin};
use crate::{
    in_shell, node, open_folder,
    support::{
        self, browser, daemon::Daemon, process::Running, renderprof, rows, self_samples, succeed,
        text,
    },
};
use rustix::process::Signal;
use serde_json::json;
use std::process::Command;
use tempfile::TempDir;

#[test]
fn a_process_has_the_automatic_labels_the_configs_and_its_browsers() {
    let daemon =
        Daemon::start_in(TempDir::new().unwrap(), "labels.pool = 'a'", &["--label=rack=7"]);
    let switches =
        ["job=first", "job=a=b", "pool=b"].map(|label| format!("--renderprof-label={label}"));
    let (mut browser, tab) = idle_browser(&switches.each_ref().map(String::as_str));
    // The browser's start would compete for the CPU.
    browser.evaluate(&tab, &spin("warm", 700));
    let pid = daemon.renderer();
    browser.evaluate(&tab, &spin("work", 500));
    daemon.drain();

    let product = browser.call(None, "Browser.getVersion", json!({}))["product"].take();
    let host = text(&succeed(Command::new("uname").arg("-n")).stdout);
    for (key, value) in [
        ("browser_version", product.as_str().unwrap().rsplit('/').next().unwrap()),
        ("host", host.trim()),
        ("process_type", "renderer"),
        ("user", "nobody"),
        ("job", "a=b"),
        ("pool", "b"),
        ("rack", "7"),
    ] {
        let top = daemon.ask(&["top", "--pid", &pid, "--label", &format!("{key}={value}")]);
        let all = daemon.ask(&["top", "--by", &format!("label:{key}")]);
        assert!(self_samples(&top, "work") > 25, "{key} is not {value}: {all}");
    }
}

#[test]
fn the_nearest_label_wins_from_now_or_from_the_start_and_outlasts_a_restart() {
    let (mut daemon, (mut browser, tab)) = (Daemon::start(&[]), idle_browser(&[]));
    let mut work = |name| browser.evaluate(&tab, &spin(name, 700));
    work("warm");
    work("early");
    let renderer = daemon.renderer();
    let browsers = daemon.ask(&["top", "--by", "process", "--label", "process_type=browser"]);
    let parent = browsers["rows"][0]["pid"].to_string();
    let label = |daemon: &Daemon, words: &[&str]| {
        succeed(&mut daemon.client(&[&["label", "--pid"], words].concat()));
    };
    label(&daemon, &[&parent, "job=inherited"]);
    work("inherited");
    label(&daemon, &[&renderer, "job=own"]);
    label(&daemon, &[&parent, "job=farther"]);
    work("own");
    label(&daemon, &[&parent, "--from-start", "customer=ada"]);
    daemon.stop(Signal::TERM);
    daemon.start_again();
    work("restarted");
    label(&daemon, &[&renderer, "job="]);
    work("removed");
    daemon.drain();

    let functions = ["early", "inherited", "own", "restarted", "removed"];
    for (label, expected) in [
        ("job=inherited", &functions[1..2]),
        ("job=own", &functions[2..4]),
        ("job=farther", &[]),
        ("customer=ada", &functions),
    ] {
        let top = daemon.ask(&["top", "--label", label]);
        let found = functions.into_iter().filter(|name| self_samples(&top, name) > 0);
        assert_eq!(Vec::from_iter(found), expected, "{label}");
    }
    let processes = daemon.ask(&["top", "--by", "process", "--pid", &renderer]);
    assert_eq!(processes["rows"].as_array().unwrap().len(), 1, "{processes}");
    assert!(daemon.refusal(&["label", "--pid", "4194000", "a=b"]).contains("NotFound"));
    let long = format!("a={}", "b".repeat(5000));
    assert!(daemon.refusal(&["label", "--pid", &renderer, &long]).contains("4096 bytes"));
}

#[test]
fn a_label_from_the_start_leaves_each_earlier_job_its_time() {
    let (mut daemon, (mut browser, tab)) = (Daemon::start(&[]), idle_browser(&[]));
    let mut work = |name| browser.evaluate(&tab, &spin(name, 700));
    work("warm");
    work("loadingA");
    let renderer = daemon.renderer();
    let label = |daemon: &Daemon, words: &[&str]| {
        succeed(&mut daemon.client(&[&["label", "--pid", &renderer], words].concat()));
    };
    label(&daemon, &["--from-start", "job=a"]);
    work("inA");
    label(&daemon, &["--from-start", "job=b"]);
    work("inB");
    label(&daemon, &["job="]);
    work("loadingC");
    label(&daemon, &["--from-start", "job=c"]);
    work("inC");
    daemon.stop(Signal::TERM);
    daemon.start_again();
    label(&daemon, &["--from-start", "job=d"]);
    work("inD");
    daemon.drain();

    let functions = ["loadingA", "inA", "inB", "loadingC", "inC", "inD"];
    for (job, expected) in [("a", 0..2), ("b", 2..3), ("c", 3..5), ("d", 5..6)] {
        let top = daemon.ask(&["top", "--label", &format!("job={job}")]);
        let found = functions.into_iter().filter(|name| self_samples(&top, name) > 0);
        assert_eq!(Vec::from_iter(found), functions[expected], "{job}");
    }
}

#[test]
fn the_config_adds_node_and_leaves_out_other_users() {
    let config = "[processes]\nalso = ['node']\nexcept.user = ['nobody']";
    let (daemon, folder) = (Daemon::start_in(TempDir::new().unwrap(), config, &[]), open_folder());
    let (mut browser, tab) = idle_browser(&[]);
    let _node =
        Running::start(browser::command(&node(browser::DUMP, "inNode", 60)).current_dir(&folder));
    browser.evaluate(&tab, &spin("inBrowser", 1000));
    daemon.drain();
    daemon.wait_for_function("inNode", 50);
    let users = daemon.ask(&["top", "--by", "label:user"]);
    assert_eq!(users["samples"], self_samples(&users, "root"), "{users}");
}

#[test]
fn playwright_in_its_own_pid_namespace_gets_the_cpu_time_of_each_job() {
    let daemon = Daemon::start(&[]);
    let script = support::repository().join("examples/jobs.mjs");
    let line = vec!["node".into(), script.into(), "--server".into(), daemon.address.clone().into()];
    let mut example =
        browser::command(&in_shell("unshare --pid --fork --mount-proc", "\"$@\"", line));
    let output = text(&succeed(example.env("RENDERPROF", renderprof().get_program())).stdout);
    println!("{output}");

    let of_jobs = output.lines().filter(|line| !line.starts_with("[shared: "));
    let mut lines: Vec<_> = of_jobs.map(|line| Vec::from_iter(line.split(' '))).collect();
    lines.sort();
    let seconds: Vec<f64> = lines.iter().map(|words| words[1].parse().unwrap()).collect();
    assert_eq!(
        Vec::from_iter(lines.iter().map(|words| words[0])),
        ["job-1", "job-2", "job-3", "job-4"]
    );
    for (index, job) in seconds.iter().enumerate() {
        let share = job / seconds.iter().sum::<f64>();
        assert!((share - (index + 1) as f64 / 10.0).abs() < 0.06, "{output}");
    }
    let top = daemon.ask(&["top", "--label", "job=job-4"]);
    assert!(
        rows(&top, "work").next().unwrap()["self_seconds"].as_f64() > Some(0.7 * seconds[3]),
        "{top}"
    );
}
