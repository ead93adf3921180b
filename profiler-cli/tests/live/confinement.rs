//! The helper keeps the privileges, and the process that parses and listens has none.

use crate::{
    always::spin,
    in_shell, open_folder,
    support::{
        browser,
        build::Build,
        daemon::Daemon,
        json,
        process::{Running, status, with_children},
        renderprof, self_samples,
        stock::Stock,
        text, time, wait_for, web,
    },
};
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use std::{
    fs,
    os::unix::fs::{PermissionsExt, chown},
    path::Path,
};
use tempfile::TempDir;

const FILTERED: Option<u32> = Some(2);

#[track_caller]
fn assert_confined(pid: u32) {
    let threads = procfs::process::Process::new(pid as i32).unwrap().tasks().unwrap();
    let threads = Vec::from_iter(threads.flatten().filter_map(|thread| thread.status().ok()));
    assert!(threads.len() >= 3);
    for it in threads {
        let capabilities =
            [it.capeff, it.capprm, it.capinh, it.capamb.unwrap(), it.capbnd.unwrap()];
        assert_eq!(
            (capabilities, it.seccomp, it.nonewprivs),
            ([0; 5], FILTERED, Some(1)),
            "{}",
            it.name
        );
    }
}

fn child_named(name: &str, parent: &Running) -> u32 {
    with_children(parent.pid()).into_iter().find(|pid| status(*pid).name == name).unwrap()
}

fn kill(pid: u32) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
}

fn wait_for_the_end_of(pid: u32) {
    let stat = || fs::read_to_string(format!("/proc/{pid}/stat"));
    wait_for("a process to end", || {
        stat().map_or(true, |stat| stat.contains(") Z ")).then_some(())
    });
}

#[test]
fn the_daemon_that_root_starts_has_no_privileges_and_names_a_sandboxed_browser() {
    let (daemon, mut browser) = (Daemon::start(&[]), Stock::start(&Build::installed(), &[]));
    let tab = browser.open(&web::url("idle.html"));
    browser.evaluate(&tab, &spin("inTheSandbox", 1000));
    daemon.wait_for_function("inTheSandbox", 30);
    assert_confined(daemon.process.pid());

    let helper = child_named("renderprof-help", &daemon.process);
    // CAP_DAC_READ_SEARCH, CAP_SYS_PTRACE, CAP_SYS_ADMIN, CAP_PERFMON, CAP_BPF and CAP_CHECKPOINT_RESTORE.
    let needed: u64 = [2, 19, 21, 38, 39, 40].into_iter().map(|number| 1 << number).sum();
    assert_eq!((status(helper).capprm, status(helper).seccomp), (needed, FILTERED));
    let open = fs::read_dir(format!("/proc/{helper}/fd")).unwrap().flatten();
    // Those that it opens for one request may be closed by now.
    let open = open.filter_map(|it| fs::read_link(it.path()).ok());
    let open = Vec::from_iter(open.map(|target| target.display().to_string()));
    let has_listener = |socket: &&String| {
        let inode = socket.trim_start_matches("socket:[").trim_end_matches(']');
        fs::read_to_string("/proc/net/unix").unwrap().contains(&format!(" {inode} /"))
    };
    assert_eq!(open.iter().find(has_listener), None);

    let chunks = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(daemon.chunks());
    let renderer = daemon.ask(&["status"])["processes"]
        .as_array()
        .unwrap()
        .iter()
        .find_map(|it| Some(it["build"]["id"].as_str()?.to_owned()));
    let frames = chunks.iter().flat_map(|chunk| chunk.frames());
    let of_chrome =
        Vec::from_iter(frames.filter(|it| it.is_unnamed_native() && it.module == "chromium"));
    assert!(of_chrome.len() > 10);
    assert!(
        of_chrome.iter().all(|it| Some(&*it.build_id) == renderer.as_deref() && it.address > 0),
        "{of_chrome:?}"
    );
}

#[test]
fn record_parses_with_no_privileges_while_its_command_has_all_of_its_callers() {
    let folder = open_folder();
    let script = "grep -E '^(CapEff|Seccomp|SigBlk|NoNewPrivs):' /proc/self/status >status; echo running; sleep 100";
    let mut record = renderprof();
    let mut record =
        Running::start(record.args(["record", "--", "sh", "-c", script]).current_dir(&folder));
    record.wait_for_log("running");
    assert_confined(record.pid());
    record.interrupt();
    let own = fs::read_to_string("/proc/self/status").unwrap();
    let its = fs::read_to_string(folder.path().join("status")).unwrap();
    assert!(its.lines().filter(|line| own.contains(line)).count() == 4, "{its}");
}

#[test]
fn when_either_process_dies_the_other_ends_and_history_shows_the_gap() {
    let (mut daemon, mut downtimes) = (Daemon::start(&[]), Vec::new());
    for kills_the_helper in [true, false] {
        daemon.drain();
        let helper = child_named("renderprof-help", &daemon.process);
        kill(if kills_the_helper { helper } else { daemon.process.pid() });
        let (status, log) = (daemon.process.wait(), daemon.process.log());
        assert!(
            !kills_the_helper
                || status.code() == Some(1) && log.contains("helper process has died"),
            "{log}"
        );
        wait_for_the_end_of(helper);
        downtimes.push(Timestamp::now());
        daemon.start_again();
    }
    daemon.drain();
    let gaps = daemon.ask(&["status"])["history"]["gaps"].take();
    let gaps = Vec::from_iter(
        gaps.as_array().unwrap().iter().map(|it| time(&it["start_time"])..time(&it["end_time"])),
    );
    assert!(
        gaps.len() == 2 && gaps.iter().zip(&downtimes).all(|(gap, it)| gap.contains(it)),
        "{gaps:?}"
    );
}

#[test]
fn whichever_of_its_processes_dies_record_leaves_its_samples_and_no_process() {
    for victim in ["renderprof", "renderprof-help"] {
        let (folder, mut record) = (open_folder(), renderprof());
        let script = "echo $$ >pid; while :; do :; done";
        record.args(["record", "--all-processes", "-o", "a.rprof", "--", "sh", "-c", script]);
        let mut record = Running::start(record.current_dir(&folder));
        record.wait_for_log("5 s: ");
        let command =
            fs::read_to_string(folder.path().join("pid")).unwrap().trim().parse().unwrap();
        let all = [with_children(record.pid()), vec![command]].concat();
        kill(child_named(victim, &record));
        assert!(!record.wait().success());
        all.into_iter().for_each(wait_for_the_end_of);

        let mut files = fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path());
        let file = files.find(|file| file.extension().is_some_and(|it| it == "rprof")).unwrap();
        assert!(
            json(renderprof().arg("top").arg(file))["samples"].as_u64() > Some(1000),
            "{}",
            record.log()
        );
    }
}

fn make_private_home(folder: &Path) {
    chown(folder, Some(65534), Some(65534)).unwrap();
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn root_still_keeps_its_files_in_another_users_private_home() {
    let home = TempDir::new().unwrap();
    make_private_home(home.path());
    let daemon = Daemon::start_in(home, "", &["--cache-dir=cache"]);
    let mut browser = Stock::start(&Build::installed(), &[]);
    let tab = browser.open(&web::url("idle.html"));
    let mut record = renderprof();
    record.args([
        "record",
        "--cache-dir=other-cache",
        "-o",
        "a.rprof",
        "--pid",
        &browser.process.pid().to_string(),
    ]);
    let mut record = Running::start(record.current_dir(&daemon.folder));
    record.wait_for_log("recording");
    browser.evaluate(&tab, &spin("atHome", 1000));
    record.interrupt();

    daemon.wait_for_function("atHome", 30);
    let home = daemon.folder.path();
    assert!(self_samples(&json(renderprof().arg("top").arg(home.join("a.rprof"))), "atHome") > 300);
    for folder in ["data/history", "cache", "other-cache"] {
        assert!(fs::read_dir(home.join(folder)).unwrap().count() > 0, "{folder}");
    }
    assert!(!(daemon.process.log() + &record.log()).contains("cannot"), "{}", daemon.process.log());
}

#[test]
fn a_proc_that_hides_processes_is_refused_with_the_fix() {
    let script =
        "mount -t proc -o hidepid=invisible,gid=1 none /proc && exec \"$@\" record -- true";
    let line = in_shell("unshare --mount", script, vec![renderprof().get_program().into()]);
    let folder = open_folder();
    let output = browser::command(&line).current_dir(&folder).output().unwrap();
    assert!(
        output.status.code() == Some(125) && text(&output.stderr).contains("gid=GROUP"),
        "{output:?}"
    );
}
