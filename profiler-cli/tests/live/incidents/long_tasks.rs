//! A loop's stall has the cause and the seconds that the kernel's own accounts show.

use super::{Page, Scene, now, number};
use crate::{
    builds::for_each_build,
    support::{
        build::Build, cgroup::Cgroup, daemon::Daemon, process::Running, renderprof, self_samples,
        succeed, text,
    },
};
use procfs::CurrentSI;
use rustix::{
    process::Pid,
    thread::{CpuSet, sched_getaffinity, sched_setaffinity},
};
use serde_json::{Value, json};
use std::process::Command;
use tempfile::TempDir;

/// A kind that the kernel has next to none of may be off by so much.
const SLACK_SECONDS: f64 = 0.1;

/// The main thread's seconds on a CPU and waiting for one, and those that a hypervisor took from the host.
fn accounts(pid: u32) -> [f64; 3] {
    let thread = procfs::process::Process::new(pid as i32).unwrap().schedstat().unwrap();
    let stolen = procfs::KernelStats::current().unwrap().total.steal_ms().unwrap();
    [thread.sum_exec_runtime as f64 / 1e9, thread.run_delay as f64 / 1e9, stolen as f64 / 1e3]
}

/// Returns its one stall.
fn loop_for_4_seconds(scene: &mut Scene, page: &Page) -> Value {
    let (since, before) = (now(), accounts(page.pid));
    scene.run(page, "loop(4000)");
    let after = accounts(page.pid);
    let [cpu, waiting, stolen] = [0, 1, 2].map(|index| after[index] - before[index]);
    scene.daemon.drain();
    let stalls = scene.stalls_since(page, &since);
    let [stall] = &stalls[..] else { panic!("{stalls:?}") };
    let told =
        ["cause", "cpu_seconds", "waiting_seconds", "blocked_seconds"].map(|key| &stall[key]);
    println!("the kernel has {cpu:.2} s of CPU and {waiting:.2} s of waiting for {}", json!(told));
    assert_eq!(
        json!([stall["function"]["name"], stall["task"], stall["page"]]),
        json!(["loop", "timer", page.origin])
    );
    for (key, truth, unseen) in [
        ("cpu_seconds", cpu, 0.0),
        ("waiting_seconds", waiting, stolen),
        ("blocked_seconds", 0.0, 0.0),
    ] {
        let slack = if truth < 0.5 { SLACK_SECONDS } else { truth / 10.0 };
        assert!((truth - slack..=truth + unseen + slack).contains(&number(&stall[key])), "{key}");
    }
    stall.clone()
}

fn pin(pid: u32, cpus: &CpuSet) {
    sched_setaffinity(Pid::from_raw(pid as i32), cpus).unwrap();
}

#[test]
fn a_loop_is_one_stall_that_is_running_starved_or_throttled() {
    for_each_build(|build| {
        let mut scene = Scene::new(build, &[]);
        let page = scene.open();
        assert_eq!(loop_for_4_seconds(&mut scene, &page)["cause"], "running");

        let (all, mut one) = (sched_getaffinity(None).unwrap(), CpuSet::new());
        one.set((0..).find(|cpu| all.is_set(*cpu)).unwrap());
        let rivals = [(); 3]
            .map(|()| Running::start(Command::new("sh").args(["-c", "while :; do :; done"])));
        rivals.iter().map(Running::pid).chain([page.pid]).for_each(|pid| pin(pid, &one));
        assert_eq!(loop_for_4_seconds(&mut scene, &page)["cause"], "starved");
        pin(page.pid, &all);
        drop(rivals);

        let quota = Cgroup::with_cpu_percent(20);
        quota.take(page.pid);
        // Waits have no known cause until the daemon has first read the new cgroup.
        scene.run(&page, "loop(500)");
        scene.daemon.drain();
        let since = now();
        let stall = loop_for_4_seconds(&mut scene, &page);
        assert_eq!(stall["cause"], "throttled");
        let listed = scene.daemon.ask(&["processes", "--page", &page.origin, "--since", &since]);
        let throttled = number(&listed["processes"][0]["throttled_seconds"]);
        assert!(throttled > 0.8 * number(&stall["waiting_seconds"]), "{listed}");
    });
}

#[test]
fn short_tasks_are_no_stall_and_a_long_microtask_is_one() {
    for_each_build(|build| {
        let mut scene = Scene::new(build, &[]);
        let (page, since) = (scene.open(), now());
        scene.run(&page, "shortTasks(3000)");
        scene.daemon.drain();
        assert_eq!(scene.stalls_since(&page, &since), [Value::Null; 0]);

        let since = now();
        scene.run(&page, "loopAfterFetch(2000)");
        scene.run(&page, "loop(500)");
        scene.daemon.drain();
        let stalls = scene.stalls_since(&page, &since);
        let [stall] = &stalls[..] else { panic!("{stalls:?}") };
        assert_eq!(json!([stall["function"]["name"], stall["task"]]), json!(["loop", "network"]));
        assert!((number(&stall["seconds"]) - 2.0).abs() < 0.2, "{stall}");
        let tasks =
            scene.daemon.ask(&["top", "--by", "task", "--page", &page.origin, "--since", &since]);
        let share = self_samples(&tasks, "timer") as f64 / number(&tasks["samples"]);
        assert!((share - 0.2).abs() < 0.08, "{tasks}");
    });
}

#[test]
fn a_cgroup_that_cannot_be_read_leaves_the_cause_open_and_says_why() {
    let mut hidden = Command::new("unshare");
    hidden.args(["--mount", "sh", "-c", "mount -t tmpfs none /sys/fs/cgroup && exec \"$@\"", "sh"]);
    hidden.arg(renderprof().get_program());
    let options = ["--cache-dir=cache", "--label-socket=labels/api.sock"];
    let daemon = Daemon::start_program(hidden, TempDir::new().unwrap(), "", &options);
    let mut scene = Scene::under(daemon, &Build::installed(), &[]);
    let (page, quota) = (scene.open(), Cgroup::with_cpu_percent(20));
    quota.take(page.pid);
    let stall = loop_for_4_seconds(&mut scene, &page);
    assert!(stall["cause"].is_null() && stall["cause_note"].as_str().unwrap().contains("cpu.stat"));
}

#[test]
fn a_daemon_in_a_cgroup_namespace_tells_throttling_by_the_hosts_mount() {
    let own = Cgroup::with_cpu_percent(200);
    let mut in_a_pod = crate::browser::command(&own.wrapper());
    in_a_pod.args(["unshare", "--cgroup"]).arg(renderprof().get_program());
    let options = ["--cache-dir=cache", "--label-socket=labels/api.sock"];
    let daemon = Daemon::start_program(in_a_pod, TempDir::new().unwrap(), "", &options);
    let mut scene = Scene::under(daemon, &Build::named("lambda-158"), &[]);
    let (page, quota) = (scene.open(), Cgroup::with_cpu_percent(20));
    quota.take(page.pid);
    scene.run(&page, "loop(3000)");
    scene.daemon.drain();
    assert_eq!(scene.stalls_since(&page, "1m").last().unwrap()["cause"], "throttled");
}

#[test]
fn where_tasks_cannot_be_read_the_answer_says_that_it_went_by_cpu_alone() {
    let mut scene = Scene::under(Daemon::start(&["--no-heap"]), &Build::installed(), &[]);
    let tab = scene.browser.open(&crate::web::url("incidents.html"));
    scene.browser.evaluate(&tab, "loop(4000)");
    scene.daemon.drain();
    let stall = scene.daemon.ask(&["stalls", "--limit", "1"])["stalls"][0].take();
    assert_eq!(
        json!([stall["by_cpu_alone"], stall["task"], stall["blocked_seconds"]]),
        json!([true, null, null])
    );
    assert!(text(&succeed(&mut scene.daemon.client(&["stalls"])).stderr).contains("by CPU alone"));
}
