//! Pods. These tests make the cgroups and the files that a kubelet would, and [`cluster`] runs a real one.

mod cluster;

use crate::support::{
    build::Build,
    cgroup::Cgroup,
    daemon::Daemon,
    renderprof, self_samples,
    stock::{Stock, Tab},
    text, wait_for, web,
};
use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};
use tempfile::TempDir;

/// A daemon whose `/var/log` is `logs` in its folder.
fn daemon_on_a_node(config: &str) -> Daemon {
    let (folder, mut on_a_node) = (TempDir::new().unwrap(), Command::new("unshare"));
    fs::create_dir_all(folder.path().join("logs/containers")).unwrap();
    on_a_node.args(["--mount", "sh", "-c", "mount --bind logs /var/log && exec \"$@\"", "sh"]);
    on_a_node.arg(renderprof().get_program());
    Daemon::start_program(
        on_a_node,
        folder,
        config,
        &["--cache-dir=cache", "--label-socket=labels/api.sock"],
    )
}

/// A pod in the namespace `shop`, with a container called `browser`.
struct Pod {
    name: &'static str,
    uid: String,
    container_id: String,
    cgroup: Cgroup,
}

impl Pod {
    fn new(name: &'static str, digit: char) -> Self {
        let (uid, id) =
            (format!("{digit}b2c8f5e-1d4a-4c6b-9e7f-0a1b2c3d4e5f"), digit.to_string().repeat(64));
        let cgroup = Cgroup::ending_in(&match name {
            "by-systemd" => format!(
                "kubepods.slice/kubepods-pod{}.slice/cri-containerd-{id}.scope",
                uid.replace('-', "_")
            ),
            _ => format!("kubepods/burstable/pod{uid}/{id}"),
        });
        Self { name, uid, container_id: id, cgroup }
    }

    fn make_link(&self, daemon: &Daemon) -> PathBuf {
        let Self { name, uid, container_id, .. } = self;
        let link = daemon
            .folder
            .path()
            .join(format!("logs/containers/{name}_shop_browser-{container_id}.log"));
        symlink(format!("/var/log/pods/shop_{name}_{uid}/browser/0.log"), &link).unwrap();
        link
    }

    fn start_browser(&self) -> (Stock, Tab) {
        let mut browser =
            Stock::start_under(self.cgroup.wrapper(), &Build::named("lambda-158"), &[]);
        let tab = browser.open(&web::url("incidents.html"));
        (browser, tab)
    }

    fn is_listed(&self, daemon: &Daemon) -> Option<()> {
        daemon.ask(&["status"]).to_string().contains(self.name).then_some(())
    }

    /// Those of its container that have these labels too.
    fn samples(&self, daemon: &Daemon, labels: &[&str]) -> u64 {
        let container = format!("container={}", &self.container_id[..12]);
        let options = [&*container]
            .into_iter()
            .chain(labels.iter().copied())
            .flat_map(|label| ["--label", label]);
        daemon.ask(&Vec::from_iter(["top"].into_iter().chain(options)))["samples"].as_u64().unwrap()
    }
}

#[test]
fn a_brief_pod_has_its_names_under_either_driver_though_its_logs_are_gone() {
    let daemon = daemon_on_a_node("");
    for pod in [Pod::new("by-cgroupfs", 'a'), Pod::new("by-systemd", 'b')] {
        let (link, (mut browser, tab)) = (pod.make_link(&daemon), pod.start_browser());
        browser.evaluate(&tab, "loop(1000)");
        wait_for(pod.name, || pod.is_listed(&daemon));
        drop(browser);
        fs::remove_file(link).unwrap();
        daemon.drain();
        let named = pod.samples(
            &daemon,
            &["namespace=shop", &format!("pod={}", pod.name), "container_name=browser"],
        );
        assert!(named > 20 && named == pod.samples(&daemon, &[]), "{named}");
    }
}

#[test]
fn a_renderer_that_ends_before_its_pod_has_names_keeps_its_type() {
    let (daemon, pod) = (daemon_on_a_node(""), Pod::new("nameless", 'c'));
    let (mut browser, tab) = pod.start_browser();
    let pid = wait_for("its renderer", || {
        browser.evaluate(&tab, "loop(200)");
        daemon.ask(&["top", "--by", "process", "--page", &web::origin()])["rows"][0]["pid"].as_u64()
    });
    browser.evaluate(&tab, "loop(700)");
    drop(browser);
    daemon.drain();
    let types = daemon.ask(&["top", "--by", "label:process_type", "--pid", &pid.to_string()]);
    assert_eq!(self_samples(&types, "renderer"), types["samples"], "{types}");
}

#[test]
fn a_pod_that_is_chosen_by_its_namespace_is_profiled_once_its_late_names_come() {
    let (daemon, pod) =
        (daemon_on_a_node("processes.only.namespace = ['shop']"), Pod::new("latecomer", 'd'));
    let (mut browser, tab) = pod.start_browser();
    browser.evaluate(&tab, "loop(4000)");
    daemon.drain();
    assert!(pod.is_listed(&daemon).is_none());
    pod.make_link(&daemon);
    wait_for("its samples", || {
        browser.evaluate(&tab, "loop(500)");
        pod.is_listed(&daemon)?;
        (self_samples(&daemon.ask(&["top", "--label", "pod=latecomer"]), "loop") > 0).then_some(())
    });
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
