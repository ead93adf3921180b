//! Pods. These tests make the cgroups and the files that a kubelet would, and [`cluster`] runs a real one.

mod cluster;

use crate::support::{
    build::Build, cgroup::Cgroup, daemon::Daemon, renderprof, stock::Stock, text, wait_for, web,
};
use serde_json::Value;
use std::{fs, os::unix::fs::symlink, process::Command};
use tempfile::TempDir;

#[test]
fn a_brief_pod_has_its_names_under_either_driver_though_its_logs_are_gone() {
    let (folder, mut on_a_node) = (TempDir::new().unwrap(), Command::new("unshare"));
    let logs = folder.path().join("logs");
    fs::create_dir_all(logs.join("containers")).unwrap();
    on_a_node.args(["--mount", "sh", "-c", "mount --bind logs /var/log && exec \"$@\"", "sh"]);
    on_a_node.arg(renderprof().get_program());
    let daemon = Daemon::start_program(
        on_a_node,
        folder,
        "",
        &["--cache-dir=cache", "--label-socket=labels/api.sock"],
    );

    for (digit, pod) in [('a', "by-cgroupfs"), ('b', "by-systemd")] {
        let (uid, id) =
            (format!("{digit}b2c8f5e-1d4a-4c6b-9e7f-0a1b2c3d4e5f"), digit.to_string().repeat(64));
        let cgroup = Cgroup::ending_in(&match pod {
            "by-cgroupfs" => format!("kubepods/burstable/pod{uid}/{id}"),
            _ => format!(
                "kubepods.slice/kubepods-pod{}.slice/cri-containerd-{id}.scope",
                uid.replace('-', "_")
            ),
        });
        let own_logs = logs.join(format!("pods/shop_{pod}_{uid}"));
        ["browser", "proxy"]
            .iter()
            .for_each(|name| fs::create_dir_all(own_logs.join(name)).unwrap());
        let link = logs.join(format!("containers/{pod}_shop_browser-{id}.log"));
        symlink(format!("/var/log/pods/shop_{pod}_{uid}/browser/0.log"), &link).unwrap();

        let mut browser = Stock::start_under(cgroup.wrapper(), &Build::named("lambda-158"), &[]);
        let tab = browser.open(&web::url("incidents.html"));
        browser.evaluate(&tab, "loop(1000)");
        wait_for(pod, || daemon.ask(&["status"]).to_string().contains(pod).then_some(()));
        drop(browser);
        fs::remove_file(link).unwrap();
        fs::remove_dir_all(own_logs).unwrap();
        daemon.drain();

        let samples = |labels: &[&str]| -> Value {
            let options = labels.iter().flat_map(|label| ["--label", label]);
            daemon.ask(&Vec::from_iter(["top"].into_iter().chain(options)))["samples"].take()
        };
        let container = format!("container={}", &id[..12]);
        let named = samples(&[
            &container,
            "namespace=shop",
            &format!("pod={pod}"),
            "container_name=browser",
        ]);
        assert!(named.as_u64() > Some(20) && named == samples(&[&container]), "{named}");
    }
}

#[test]
fn under_the_chart_a_missing_privilege_stops_the_daemon_with_the_value_to_set() {
    for (wrapper, value) in [
        ("setpriv --bounding-set=-sys_ptrace", "capabilities.SYS_PTRACE=true"),
        ("setpriv --bounding-set=-sys_admin,-perfmon", "capabilities.PERFMON=true"),
        ("unshare --pid --fork --mount-proc", "hostPID=true"),
    ] {
        let (folder, (program, options)) =
            (TempDir::new().unwrap(), wrapper.split_once(' ').unwrap());
        let mut daemon = Command::new(program);
        daemon.args(options.split(' ')).arg(renderprof().get_program());
        daemon.args(["daemon", "--under-chart", "--data-dir=data", "--listen=unix:socket"]);
        let output = daemon.current_dir(&folder).output().unwrap();
        assert!(
            output.status.code() == Some(1) && text(&output.stderr).contains(value),
            "{output:?}"
        );
    }
}
