//! `record`, as its user meets it.

use crate::{
    Recording, in_shell, node, open_folder,
    support::{
        self, browser, json,
        process::{Running, cpu_seconds},
        renderprof, rows, self_samples, succeed, text, wait_for, web,
    },
};
use rustix::process::Signal;
use std::{fs, os::unix::fs::MetadataExt, path::Path, process::Command};

#[test]
fn jitdump_names_a_pages_functions_and_leaves_no_files() {
    let folder = open_folder();
    let (path, temporary) = (folder.path().join("a.rprof"), open_folder());
    let mut browser = browser::plain(browser::FULL, folder.path(), &web::url("shares.html"));
    browser.push("--js-flags=--no-opt --no-maglev --no-sparkplug".into());
    let mut record = renderprof();
    record
        .args(["record", "--jitdump", "--duration", "8s", "--label", "job=7", "-o"])
        .arg(&path)
        .arg("--")
        .args(browser);
    let output = succeed(record.current_dir(&temporary).env("TMPDIR", temporary.path()));

    let (table, notes) = (text(&output.stdout), text(&output.stderr));
    assert!(
        table.contains("sixty")
            && table.contains("shares.html:4:15")
            && table.contains("interpreted"),
        "{table}"
    );
    assert!(
        notes.contains("recording")
            && notes.contains("--no-sandbox")
            && notes.contains("renderers: "),
        "{notes}"
    );
    let left: Vec<_> =
        fs::read_dir(&temporary).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert!(left.iter().all(|name| name.to_string_lossy().contains("org.chromium")), "{left:?}");

    let by_type = json(
        renderprof().args(["top", "--by", "label:process_type", "--label", "job=7"]).arg(&path),
    );
    for process_type in ["renderer", "browser", "gpu-process", "utility"] {
        assert!(self_samples(&by_type, process_type) > 0, "no {process_type} in {by_type}");
    }
}

#[test]
fn jitdump_serves_a_launcher_that_gives_its_browser_a_private_tmp() {
    let (folder, private) = (open_folder(), open_folder());
    let launcher = folder.path().join("chromium");
    let script = format!(
        "#!/bin/sh\nexec unshare --mount sh -c 'mount --bind {} /tmp && exec \"$@\"' sh {} \"$@\"",
        private.path().display(),
        browser::FULL
    );
    fs::write(&launcher, script).unwrap();
    succeed(Command::new("chmod").arg("+x").arg(&launcher));
    let recording = Recording::of(&["--jitdump", "--no-heap", "--duration=6s"], |_| {
        browser::plain(launcher, Path::new("/tmp"), &web::url("shares.html"))
    });
    assert!(self_samples(&recording.ask(&["top"]), "sixty") > 300, "{}", recording.log);
    let left = Vec::from_iter(fs::read_dir(&private).unwrap().map(|it| it.unwrap().file_name()));
    assert!(left.iter().all(|name| !name.to_string_lossy().starts_with("renderprof")), "{left:?}");
}

#[test]
fn follows_the_browser_that_a_playwright_script_starts() {
    let script = support::repository().join("examples/playwright.mjs");
    let recording =
        Recording::of(&[], |_| vec!["node".into(), script.into(), web::url("shares.html").into()]);
    assert!(self_samples(&recording.ask(&["top"]), "sixty") > 300, "{}", recording.log);
    let processes = recording.ask(&["top", "--by", "process"]);
    assert!(
        processes["rows"].as_array().unwrap().iter().all(|row| row["module"] == "chromium"),
        "{processes}"
    );
}

#[test]
fn follows_a_descendant_whose_parent_is_gone_and_no_stranger() {
    let folder = open_folder();
    let _stranger =
        Running::start(browser::command(&node(browser::DUMP, "stranger", 60)).current_dir(&folder));
    let orphaned = in_shell("", "(setsid \"$@\" &) | cat", node(browser::DUMP, "orphan", 1));
    let top = Recording::of(&["--all-processes"], |_| orphaned).ask(&["top"]);
    assert!(self_samples(&top, "orphan") > 100 && rows(&top, "stranger").count() == 0, "{top}");
}

#[test]
fn a_pid_is_sampled_for_as_much_cpu_time_as_the_scheduler_counts() {
    let folder = open_folder();
    let path = folder.path().join("a.rprof");
    let mut target =
        Running::start(browser::command(&node(browser::DUMP, "hot", 60)).current_dir(&folder));
    target.wait_for_log("spinning");
    target.signal(Signal::STOP);
    let mut record = Running::start(
        renderprof().args(["record", "--pid", &target.pid().to_string(), "-o"]).arg(&path),
    );
    record.wait_for_log("recording");
    let before = cpu_seconds(target.pid());
    target.signal(Signal::CONT);
    wait_for("3 s of CPU", || (cpu_seconds(target.pid()) > before + 3.0).then_some(()));
    target.signal(Signal::STOP);
    record.signal(Signal::TERM);
    assert!(record.wait().success());

    let top = json(renderprof().arg("top").arg(&path));
    let (sampled, counted) =
        (top["cpu_seconds"].as_f64().unwrap(), cpu_seconds(target.pid()) - before);
    assert!((sampled / counted - 1.0).abs() < 0.05, "{sampled} s against {counted} s");
    assert_eq!((&top["lost"], &top["rows"][0]["name"]), (&0.into(), &"hot".into()));
}

#[test]
fn samples_that_find_the_ring_full_are_counted() {
    let folder = open_folder();
    let path = folder.path().join("a.rprof");
    let mut deep = node(browser::DUMP, "hot", 60);
    let depth = deep.len() - 2;
    deep[depth] = "900".into();
    let mut target = Running::start(browser::command(&deep).current_dir(&folder));
    target.wait_for_log("spinning");
    target.signal(Signal::STOP);
    let mut record = Running::start(
        renderprof().args(["record", "--pid", &target.pid().to_string(), "-o"]).arg(&path),
    );
    record.wait_for_log("recording");

    record.signal(Signal::STOP);
    let before = cpu_seconds(target.pid());
    target.signal(Signal::CONT);
    wait_for("6 s of CPU", || (cpu_seconds(target.pid()) > before + 6.0).then_some(()));
    target.signal(Signal::STOP);
    record.signal(Signal::CONT);
    record.interrupt();

    let top = json(renderprof().arg("top").arg(&path));
    let (stored, lost) = (top["samples"].as_f64().unwrap(), top["lost"].as_f64().unwrap());
    let ticks = 999.0 * (cpu_seconds(target.pid()) - before);
    // A full ring also turns away other processes that are not yet known to be of no interest.
    assert!(
        lost > 0.0 && (0.95..1.2).contains(&((stored + lost) / ticks)),
        "{stored} + {lost} of {ticks}"
    );
    assert!(support::chunks(&path).iter().filter(|second| second.lost > 0).count() > 4);
    let nothing = succeed(renderprof().args(["top", "--pid", "1"]).arg(&path));
    assert!(text(&nothing.stderr).contains("some were lost"), "{nothing:?}");
}

#[test]
fn passes_on_the_commands_status_and_says_that_it_met_no_renderer() {
    let folder = open_folder();
    let run = |command: &[&str]| {
        renderprof()
            .current_dir(&folder)
            .args(["record", "-o", "a.rprof", "--"])
            .args(command)
            .output()
            .unwrap()
    };
    let output = run(&["sh", "-c", "exit 7"]);
    assert_eq!(output.status.code(), Some(7));
    assert!(text(&output.stderr).contains("met no renderer"));
    assert_eq!(run(&["sh", "-c", "kill -9 $$"]).status.code(), Some(137));

    let earlier = fs::read(folder.path().join("a.rprof")).unwrap();
    assert_eq!(run(&["./no-such-program"]).status.code(), Some(127));
    assert_eq!(fs::read(folder.path().join("a.rprof")).unwrap(), earlier);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn ends_all_that_the_command_started_when_time_is_up() {
    let recording = Recording::of(&["--duration", "500ms"], |_| {
        in_shell("", "setsid sleep 100 & echo $! >pid; wait", vec![])
    });
    let pid = fs::read_to_string(recording.path.with_file_name("pid")).unwrap();
    let stat = fs::read_to_string(Path::new("/proc").join(pid.trim()).join("stat"));
    assert!(stat.as_ref().map_or(true, |stat| stat.contains(") Z ")), "{stat:?}");
}

#[test]
fn a_closed_terminal_leaves_a_whole_file_and_none_of_v8s() {
    let (folder, temporary) = (open_folder(), open_folder());
    let mut command = renderprof();
    command.current_dir(&folder).env("TMPDIR", temporary.path()).args([
        "record",
        "--jitdump",
        "-o",
        "a.rprof",
        "--",
    ]);
    let mut record = Running::start(command.args(browser::plain(
        browser::SHELL,
        folder.path(),
        &web::url("shares.html"),
    )));
    record.wait_for_log("DevTools listening");
    let v8_folders = || {
        fs::read_dir(&temporary)
            .unwrap()
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().starts_with("renderprof-"))
    };
    assert_eq!(v8_folders().next().unwrap().metadata().unwrap().mode() & 0o777, 0o700);
    record.signal(Signal::HUP);
    assert!(record.wait().success(), "{}", record.log());
    assert!(
        v8_folders().count() == 0 && !support::chunks(&folder.path().join("a.rprof")).is_empty()
    );
}

#[test]
fn under_sudo_the_command_and_the_file_are_the_callers() {
    let folder = open_folder();
    let mut record = renderprof();
    record.current_dir(&folder).env("SUDO_UID", "65534").env("SUDO_GID", "65534");
    let output = succeed(record.args([
        "record",
        "-o",
        "a.rprof",
        "--",
        "sh",
        "-c",
        "echo $(id -u) $(id -G) $USER",
    ]));
    assert!(text(&output.stdout).starts_with("65534 65534 nobody\n"));
    assert_eq!(fs::metadata(folder.path().join("a.rprof")).unwrap().uid(), 65534);
}

#[test]
fn perf_script_of_the_same_run_gives_the_same_cpu_time() {
    let folder = open_folder();
    let mut perf =
        ["perf", "record", "-q", "-g", "-e", "cpu-clock", "-F", "999", "-o", "perf.data", "--"]
            .map(Into::into)
            .to_vec();
    perf.extend(node(browser::MAP, "hot", 2));
    let script = "mount -t tmpfs none /tmp && cd /tmp && \"$@\" >&2 && perf script >&3";
    let redirected = format!("exec 3>{}/perf.txt; {script}", folder.path().display());
    let recording =
        Recording::of(&["--all-processes"], |_| in_shell("unshare --mount", &redirected, perf));

    let theirs =
        json(renderprof().args(["top", "--limit", "0"]).arg(folder.path().join("perf.txt")));
    let total = |top, name| rows(top, name).next().unwrap()["total_seconds"].as_f64().unwrap();
    let ours = recording.ask(&["top"]);
    assert!(
        (total(&ours, "descend") / total(&theirs, "descend") - 1.0).abs() < 0.05,
        "{ours}\n{theirs}"
    );
}

#[test]
fn the_demo_prints_categories_then_functions_then_handlers() {
    let mut demo = Command::new(support::repository().join("scripts/demo"));
    let output = text(&succeed(demo.env("RENDERPROF", renderprof().get_program())).stdout);
    let mut rest = output.as_str();
    for next in [
        "CATEGORY",
        "layout",
        "FUNCTION",
        "countPrimes",
        "HANDLER",
        "GetNamedProperty",
        " samples: ",
    ] {
        rest = rest.split_once(next).unwrap_or_else(|| panic!("no {next}:\n{output}")).1;
    }
}
