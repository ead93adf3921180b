//! The daemon finds Chrome wherever and however it runs, and nothing else.

use crate::{
    Recording, count, in_shell, node, open_folder,
    support::{self, browser, daemon::Daemon, process::Running, rows, self_samples, wait_for, web},
};
use rustix::process::{Pid, Signal};
use serde_json::Value;
use std::{collections::BTreeSet, ffi::OsString, fs, os::unix::fs::symlink, path::Path};

const INSTALLED: &str = "/usr/lib/chromium";

fn start(line: &[OsString]) -> Running {
    Running::start(&mut browser::command(line))
}

fn shell_on(page: &str, folder: &Path) -> Vec<OsString> {
    browser::with_flags(browser::SHELL, browser::MAP, folder, &web::url(page))
}

fn wait_until_run(function: &str, folder: &Path) {
    let optimized = [format!("*{function} "), format!("*'{function} ")];
    let shows_it = |file: fs::DirEntry| {
        fs::read_to_string(file.path())
            .is_ok_and(|map| optimized.iter().any(|name| map.contains(name)))
    };
    wait_for("the page to run", || {
        fs::read_dir(folder).unwrap().flatten().any(shows_it).then_some(())
    });
}

#[test]
fn finds_a_browser_that_was_already_running_and_leaves_other_programs_out() {
    let folder = open_folder();
    let _browser = start(&shell_on("shares.html", folder.path()));
    wait_until_run("sixty", folder.path());
    let impostor =
        Running::start(browser::command(&node("", "stranger", 60)).arg("--type=renderer"));

    let daemon = Daemon::start(&[]);
    daemon.wait_for_function("sixty", 100);
    let status = daemon.ask(&["status"]);
    let processes = status["processes"].as_array().unwrap();
    let types: BTreeSet<_> =
        processes.iter().map(|process| process["process_type"].as_str().unwrap()).collect();
    assert!(
        types.is_superset(&["browser", "gpu-process", "renderer", "utility", "zygote"].into()),
        "{types:?}"
    );
    assert!(processes.iter().all(|process| process["pid"] != impostor.pid()));
    assert_eq!(status["taken"], status["stored"]);
}

#[test]
fn finds_renderers_with_no_zygote_and_in_a_single_process() {
    for (switch, process_type) in
        [("--no-zygote", "renderer"), ("--single-process", "single-process")]
    {
        let (folder, daemon) = (open_folder(), Daemon::start(&[]));
        let _browser =
            start(&[shell_on("shares.html", folder.path()), vec![switch.into()]].concat());
        assert_eq!(daemon.process_running("sixty")["process_type"], process_type);
    }
}

#[test]
fn finds_an_executable_of_any_name_and_keeps_its_symbols_when_it_is_replaced() {
    let folder = open_folder();
    for entry in fs::read_dir(INSTALLED).unwrap().flatten() {
        symlink(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let kiosk = folder.path().join("kiosk");
    fs::copy(Path::new(INSTALLED).join(browser::SHELL), &kiosk).unwrap();
    let _browser =
        start(&browser::with_flags(&kiosk, browser::MAP, folder.path(), &web::url("shares.html")));
    wait_until_run("sixty", folder.path());
    fs::remove_file(&kiosk).unwrap();
    fs::copy(support::renderprof().get_program(), &kiosk).unwrap();

    let daemon = Daemon::start(&[]);
    daemon.wait_for_function("sixty", 50);
    let frames = daemon.ask(&["top", "--by", "frame", "--limit", "0"]);
    let in_kiosk: Vec<_> = (frames["rows"].as_array().unwrap().iter())
        .filter(|row| row["module"] == "kiosk")
        .map(|row| row["name"].as_str().unwrap())
        .collect();
    assert!(in_kiosk.iter().any(|name| name.starts_with("v8::")), "{in_kiosk:?}");
    assert!(!in_kiosk.iter().any(|name| name.contains("renderprof")), "{in_kiosk:?}");
}

#[test]
fn finds_a_browser_in_a_container_with_its_own_tmp() {
    let daemon = Daemon::start(&[]);
    let unshare = "unshare --mount --pid --fork --mount-proc --kill-child";
    let _container = start(&in_shell(
        unshare,
        "mount -t tmpfs none /tmp && \"$@\"",
        shell_on("shares.html", Path::new("/tmp")),
    ));
    daemon.wait_for_function("sixty", 50);
}

#[test]
fn two_containers_with_the_same_pid_and_addresses_each_get_their_own_names() {
    let contained = |function| {
        let prefix = "setarch --addr-no-randomize unshare --mount --pid --fork";
        let line = in_shell(
            prefix,
            "mount -t tmpfs none /tmp && exec \"$@\"",
            node("--perf-basic-prof --random-seed=1", function, 2),
        );
        line.iter().map(|word| format!("'{}' ", word.display())).collect::<String>()
    };
    let both = format!("{} & {}; wait", contained("first"), contained("other"));
    let chunks = Recording::of(&["--all-processes"], |_| in_shell("", &both, vec![])).chunks();

    let mut pairs = BTreeSet::new();
    for chunk in &chunks {
        for sample in chunk.samples() {
            let hot = chunk
                .stack(&sample)
                .filter(|frame| ["first", "other"].contains(&frame.name.as_str()));
            pairs.extend(hot.map(|frame| (sample.thread.process.pid, frame.name.as_str())));
        }
    }
    let [(one_pid, one), (two_pid, two)] = pairs.iter().collect::<Vec<_>>()[..] else {
        panic!("{pairs:?}")
    };
    assert!(one_pid != two_pid && one != two, "{pairs:?}");
}

#[test]
fn a_map_left_by_an_earlier_life_of_the_pid_names_nothing() {
    // Both run as pid 1 at the same addresses, but only the first writes a map.
    let run = "setarch --addr-no-randomize unshare --pid --fork \"$@\"";
    let script =
        format!("mount -t tmpfs none /tmp && NODE_OPTIONS=--perf-basic-prof {run} && {run}");
    let recording = Recording::of(&["--all-processes"], |_| {
        in_shell("unshare --mount", &script, node("--random-seed=1", "hot", 1))
    });
    let top = recording.ask(&["top"]);
    let (named, unnamed) = (self_samples(&top, "hot"), self_samples(&top, "[unnamed JIT code]"));
    assert!(named > 500 && unnamed > 500, "{top}");
    assert!(
        recording.log.contains("perf-1.map is not used: it was left by an earlier process"),
        "{}",
        recording.log
    );
}

#[test]
fn a_forked_child_has_its_parents_mappings_and_its_own_identity() {
    let script = "import os, zlib\nchild = os.fork()\nif child: os.wait()\nelse: zlib.compress(os.urandom(1 << 24))";
    let recording = Recording::of(&["--all-processes"], |_| {
        ["/usr/bin/python3", "-c", script].map(Into::into).into()
    });
    let processes = recording.ask(&["top", "--by", "process"]);
    let child =
        recording.ask(&["top", "--by", "frame", "--pid", &processes["rows"][0]["pid"].to_string()]);
    let pids: BTreeSet<_> =
        processes["rows"].as_array().unwrap().iter().map(|row| row["pid"].as_u64()).collect();
    assert_eq!(pids.len(), 2);
    let in_zlib = child["rows"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["module"].as_str().is_some_and(|name| name.starts_with("libz.")));
    assert!(in_zlib.map(|row| row["self"].as_u64().unwrap()).sum::<u64>() > 100, "{child}");
}

#[test]
fn renderers_that_live_a_moment_are_named() {
    let (jobs, folder, daemon) = (count(20, 200), open_folder(), Daemon::start(&[]));
    let mut script = std::process::Command::new("node");
    script
        .arg(support::repository().join("profiler-cli/tests/pages/short-jobs.mjs"))
        .arg(jobs.to_string());
    support::succeed(script.args(browser::switches(browser::BOTH, folder.path())));

    wait_for("the last samples", || {
        (daemon.ask(&["top", "--since", "5s"])["samples"] == 0).then_some(())
    });
    let top = daemon.ask(&["top", "--limit", "0", "--label", "process_type=renderer"]);
    let missing: Vec<_> =
        (0..jobs).filter(|job| rows(&top, &format!("job{job}")).count() != 1).collect();
    assert!(missing.is_empty(), "jobs {missing:?} are missing: {}", daemon.ask(&["status"]));
    println!(
        "{jobs} jobs: {} samples, {} unnamed, {} lost",
        top["samples"], top["unnamed_samples"], top["lost"]
    );
    assert!(top["unnamed_samples"].as_u64().unwrap() * 100 <= top["samples"].as_u64().unwrap());
    assert_eq!(top["lost"], 0);
}

#[test]
fn a_browser_that_starts_while_the_daemon_is_stopped_is_sampled_all_the_same() {
    let (folder, daemon) = (open_folder(), Daemon::start(&[]));
    daemon.process.signal(Signal::STOP);
    let browser = start(&shell_on("shares.html", folder.path()));
    wait_until_run("sixty", folder.path());
    rustix::process::kill_process_group(Pid::from_raw(browser.pid() as i32).unwrap(), Signal::STOP)
        .unwrap();
    daemon.process.signal(Signal::CONT);

    // All samples date from before the daemon could have heard of these processes.
    let has_samples =
        |top: &Value| self_samples(top, "renderer") > 0 && self_samples(top, "browser") > 0;
    wait_for("their samples", || {
        Some(daemon.ask(&["top", "--by", "label:process_type"])).filter(has_samples)
    });
}
