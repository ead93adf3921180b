//! `doctor`, on a host with each fault in turn. Those of the kernel are in `guest`.

use crate::{
    as_nobody, in_shell, node, open_folder,
    support::{
        browser, build::Build, json, process::Running, renderprof, stock::Stock, succeed, text,
        wait_for, web,
    },
};
use serde_json::{Value, json};
use std::{collections::BTreeSet, process::Command};

fn renderprof_in_shell(prefix: &str, script: &str) -> Command {
    let mut command =
        browser::command(&in_shell(prefix, script, vec![renderprof().get_program().into()]));
    command.envs(renderprof().get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

fn doctor_under(prefix: &str) -> Command {
    let mut command = renderprof_in_shell(prefix, "\"$@\"");
    command.args(["doctor", "--duration=1s"]);
    command
}

/// renderprof, to which the kernel seems to be of that release.
fn on_release(release: &str) -> Command {
    let script = format!(
        "mount -t tmpfs none /mnt && echo {release} >/mnt/release && \
         mount --bind /mnt/release /proc/sys/kernel/osrelease && exec \"$@\""
    );
    renderprof_in_shell("unshare --mount", &script)
}

/// Its message. It must come with the samples that it affects.
#[track_caller]
fn wait_for_diagnosis(mut doctor: Command, code: &str) -> String {
    doctor.arg("--json");
    wait_for(code, || {
        let findings: Value = serde_json::from_slice(&succeed(&mut doctor).stdout).unwrap();
        let processes = findings["processes"].as_array().unwrap().iter();
        let mut diagnoses = processes.flat_map(|process| process["diagnoses"].as_array().unwrap());
        let found = diagnoses.find(|found| found["code"] == code && found["samples"] != 0)?;
        Some(found["message"].as_str().unwrap().to_owned())
    })
}

#[test]
fn a_healthy_renderer_shows_its_page_its_sources_and_its_share() {
    let mut browser = Stock::start(&Build::installed(), &[]);
    browser.open(&web::url("shares.html"));
    let findings = json(renderprof().arg("doctor"));
    assert_eq!(findings["can_sample"], true);
    let mut processes = findings["processes"].as_array().unwrap().iter();
    let renderer = processes.find(|process| process["pages"] == json!([web::origin()])).unwrap();
    assert_eq!(renderer["names_from"], json!(["heap"]));
    assert_eq!(
        renderer["layers"],
        json!(["handlers", "categories", "functions", "inlining", "pages", "tasks"])
    );
    let count = |field: &str| renderer[field].as_u64().unwrap();
    assert!(count("samples") > 500 && 50 * count("unnamed_samples") < count("samples"));

    let pid = renderer["pid"].to_string();
    let report = text(&succeed(renderprof().args(["doctor", "--pid", &pid])).stdout);
    assert!(report.contains(&web::origin()) && report.contains("% of "), "{report}");
    assert_eq!(report.matches("names from").count(), 1, "{report}");
}

#[test]
fn a_kernel_with_the_features_samples_whatever_its_number_and_a_patched_one_on_request() {
    for (release, options) in
        [("5.14.0-503.14.1.el9_5.x86_64", &[][..]), ("6.1.35", &["--kernel-is-patched"])]
    {
        let findings = json(on_release(release).args(["doctor", "--duration=1s"]).args(options));
        assert_eq!(findings["can_sample"], true, "{findings}");
        assert!(findings["checks"][0].to_string().contains(release), "{findings}");
    }
}

#[test]
fn no_command_samples_on_a_kernel_that_can_deadlock() {
    let folder = open_folder();
    for (arguments, status) in [
        (&["doctor"][..], 1),
        (&["record", "--", "true"], 125),
        (&["daemon", "--listen=unix:socket", "--data-dir=data"], 1),
    ] {
        let output = on_release("6.3.9").args(arguments).current_dir(&folder).output().unwrap();
        let said = text(&[output.stdout, output.stderr].concat());
        let parts = ["6.3.9 can deadlock", "6.3.10 or later", "--kernel-is-patched"];
        assert!(parts.iter().all(|part| said.contains(part)), "{said}");
        assert_eq!(output.status.code(), Some(status));
    }
}

#[test]
fn each_fault_of_the_host_fails_its_own_check() {
    for (prefix, check, fix) in [
        ("setpriv --bounding-set=-all --inh-caps=-all", "capabilities", "run as root"),
        ("unshare --pid --fork --mount-proc", "pid-namespace", "--pid=host"),
        ("prlimit --nofile=40", "open-files", "LimitNOFILE"),
    ] {
        let output = doctor_under(prefix).arg("--json").output().unwrap();
        let findings: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!((output.status.code(), &findings["can_sample"]), (Some(1), &false.into()));
        let mut checks = findings["checks"].as_array().unwrap().iter();
        let first = checks.find(|check| check["status"] == "failed").unwrap();
        assert!(first["name"] == check && first.to_string().contains(fix), "{findings}");
    }
}

#[test]
fn each_map_that_is_refused_has_its_own_cause_and_fix() {
    let mut fixes = BTreeSet::new();
    for (prepare, prefix, cause) in [
        ("mkfifo $map", "", "is not a regular file"),
        ("ln -s /etc/hostname $map", "", "is a symbolic link"),
        ("touch $map && chown 1 $map", "", "belongs to user 1"),
        (
            "touch $map && chmod 0 $map",
            "setpriv --bounding-set=-dac_override,-dac_read_search",
            "cannot be read",
        ),
    ] {
        let script =
            format!("mount -t tmpfs none /tmp && map=/tmp/perf-$$.map && {prepare} && exec \"$@\"");
        let line = in_shell("unshare --mount", &script, node("", "hot", 100));
        let process = Running::start(&mut browser::command(&line));
        let mut doctor = doctor_under(prefix);
        doctor.args(["--pid", &process.pid().to_string()]);
        let message = wait_for_diagnosis(doctor, "refused-file");
        assert!(message.contains(cause), "{message}");
        assert!(fixes.insert(message.split_once("; ").unwrap().1.to_owned()), "{message}");
    }
}

#[test]
fn each_mistake_with_a_browsers_flags_has_its_own_cause_and_fix() {
    let only_functions = "--js-flags=--perf-basic-prof-only-functions --perf-basic-prof-path=.";
    for (switches, options, code, fix) in [
        (&[][..], &["--no-heap"][..], "no-flags", "leave out --no-heap"),
        (&["--js-flags=--perf-basic-prof"], &[], "sandboxed", "remove them"),
        (&["--js-flags=--perf-basic-prof --no-sandbox"], &[], "misplaced-no-sandbox", "of its own"),
        (&["--no-sandbox", only_functions], &["--no-heap"], "no-handlers", "remove --perf"),
    ] {
        let folder = open_folder();
        let mut line = browser::plain(browser::FULL, folder.path(), &web::url("shares.html"));
        line.extend(switches.iter().map(Into::into));
        let _browser = as_nobody(line, folder.path());
        let mut doctor = doctor_under("");
        doctor.args(options);
        let message = wait_for_diagnosis(doctor, code);
        assert!(message.contains(fix), "{message}");
    }
}
