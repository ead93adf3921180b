//! What happens with too few rights, and with just enough.

use crate::{
    AS_NOBODY, as_nobody, in_shell, open_folder,
    support::{browser, daemon::Daemon, renderprof, text, wait_for, web},
};
use std::{fs, process::Command};

#[test]
fn each_obstacle_has_its_own_message_and_the_command_is_not_started() {
    let folder = open_folder();
    for (prefix, advice) in [
        ("setpriv --bounding-set=-all --inh-caps=-all", "CAP_BPF and CAP_PERFMON"),
        ("unshare --pid --fork --mount-proc", "--pid=host"),
    ] {
        let run = |arguments: &[&str]| {
            let mut command = browser::command(&in_shell(
                prefix,
                "\"$@\"",
                vec![renderprof().get_program().into()],
            ));
            command.args(arguments).current_dir(&folder).output().unwrap()
        };
        for (output, status) in [
            (run(&["record", "--", "touch", "ran"]), 125),
            (run(&["daemon", "--listen", "unix:socket"]), 1),
        ] {
            let message = text(&output.stderr);
            assert_eq!(
                (output.status.code(), message.lines().count()),
                (Some(status), 1),
                "{message}"
            );
            assert!(message.contains(advice), "{message}");
        }
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn another_users_browser_is_named() {
    let (folder, daemon) = (open_folder(), Daemon::start(&[]));
    let _browser = as_nobody(
        browser::with_flags(browser::SHELL, browser::BOTH, folder.path(), &web::url("shares.html")),
        folder.path(),
    );
    assert_eq!(daemon.process_running("sixty")["name_sources"].as_array().unwrap().len(), 2);
}

#[test]
fn the_daemon_diagnoses_flags_that_crash_a_sandboxed_browser() {
    for (switch, code) in [
        ("--js-flags=--perf-basic-prof", "sandboxed"),
        ("--js-flags=--perf-basic-prof --no-sandbox", "misplaced-no-sandbox"),
    ] {
        let (folder, daemon) = (open_folder(), Daemon::start(&["--frequency", "999"]));
        let line = [
            browser::plain(browser::FULL, folder.path(), &web::url("shares.html")),
            vec![switch.into()],
        ]
        .concat();
        let _browser = as_nobody(line, folder.path());
        wait_for(code, || {
            let diagnoses = daemon.ask(&["status"])["diagnoses"].as_array().unwrap().clone();
            diagnoses
                .iter()
                .any(|diagnosis| {
                    diagnosis["code"] == code && diagnosis["samples"].as_u64() > Some(50)
                })
                .then_some(())
        });
    }
}

#[test]
fn a_client_without_access_to_the_socket_is_told_how_to_get_it() {
    let (folder, daemon) = (open_folder(), Daemon::start(&[]));
    let copy = folder.path().join("renderprof");
    fs::copy(renderprof().get_program(), &copy).unwrap();
    let mut client = Command::new("setpriv");
    let output = client
        .args(AS_NOBODY.split(' ').skip(1))
        .arg(copy)
        .args(["status", "--server", &daemon.address])
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(1) && text(&output.stderr).contains("socket's group"),
        "{output:?}"
    );
}
