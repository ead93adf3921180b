//! How each process ended, and its memory on the way there.

use super::{Page, Scene, now, number};
use crate::{
    builds::for_each_build,
    support::{
        browser,
        build::Build,
        cgroup::Cgroup,
        daemon::Daemon,
        process::{Running, status},
        self_samples, wait_for, web,
    },
};
use rustix::process::{Pid, Signal, kill_process, setpriority_process};
use serde_json::{Value, json};
use std::{process::Command, thread, time::Duration};
use tempfile::TempDir;

fn kill(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// The last that the kernel showed. The calling thread gets priority, so that it looks until the end.
fn watch_peak_bytes(pid: u32) -> Option<f64> {
    setpriority_process(None, -20).unwrap();
    let (mut peak, process) = (None, procfs::process::Process::new(pid as i32));
    while let Some(kibibytes) = process.as_ref().ok().and_then(|it| it.status().ok()?.vmhwm) {
        peak = Some(1024.0 * kibibytes as f64);
        thread::sleep(Duration::from_millis(2));
    }
    peak
}

/// Returns its reason, signal and function, and checks its peak.
#[track_caller]
fn wait_for_end(scene: &Scene, pid: u32) -> Value {
    let peak = thread::spawn(move || watch_peak_bytes(pid)).join().unwrap();
    let listed =
        wait_for("its end", || Some(scene.process(pid)).filter(|it| it["exit"].is_object()));
    assert!(listed["memory_bytes"].is_null() && listed["end_time"].is_string(), "{listed}");
    assert!(
        peak.is_none_or(|peak| (number(&listed["peak_memory_bytes"]) / peak - 1.0).abs() < 0.1),
        "{peak:?} {listed}"
    );
    let exit = &listed["exit"];
    json!([exit["reason"], exit["signal"], exit["function"]["name"]])
}

fn busy_page(scene: &mut Scene) -> Page {
    let (page, since) = (scene.open(), now());
    scene.begin(&page, "loop(60_000)");
    wait_for("the loop", || scene.stalls_since(&page, &since).pop());
    page
}

#[test]
fn each_of_the_five_ends_is_told_with_its_function_and_its_peak() {
    for_each_build(|build| {
        let mut scene = Scene::new(build, &["--js-flags=--max-old-space-size=400"]);
        let page = scene.open();
        scene.begin(&page, "hoard()");
        assert_eq!(wait_for_end(&scene, page.pid), json!(["heap-limit", "SIGTRAP", "hoard"]));

        let (page, limit) = (scene.open(), Cgroup::with_megabytes(200));
        // The kill comes within 0.1 s, which is too soon to read a function that was never sampled.
        wait_for("a sample of the leak", || {
            scene.run(&page, "leak(50)");
            scene.daemon.drain();
            let top = scene.daemon.ask(&["top", "--page", &page.origin]);
            (self_samples(&top, "leak") > 0).then_some(())
        });
        limit.take(page.pid);
        scene.begin(&page, "leak(2000)");
        assert_eq!(wait_for_end(&scene, page.pid), json!(["out-of-memory", "SIGKILL", "leak"]));

        let page = busy_page(&mut scene);
        scene.browser.send(Some(&page.tab), "Page.crash", json!({}));
        assert_eq!(wait_for_end(&scene, page.pid), json!(["crashed", "SIGTRAP", "loop"]));

        for (signal, name) in
            [(Signal::KILL, "SIGKILL"), (Signal::TERM, "SIGTERM"), (Signal::ABORT, "SIGABRT")]
        {
            let page = busy_page(&mut scene);
            kill(page.pid, signal);
            assert_eq!(wait_for_end(&scene, page.pid), json!(["signal", name, "loop"]));
            assert_eq!(scene.process(page.pid)["exit"]["sender"]["pid"], std::process::id());
        }

        let (closed, browser) = (scene.open(), scene.browser.process.pid());
        scene.browser.close(&closed.tab);
        wait_for_end(&scene, closed.pid);
        scene.browser.send(None, "Browser.close", json!({}));
        assert_eq!(wait_for_end(&scene, browser), json!(["exited", null, null]));
        assert_eq!(scene.process(browser)["exit"]["status"], 0);

        scene.daemon.stop(Signal::TERM);
        scene.daemon.start_again();
        let died = scene.daemon.ask(&["processes", "--died", "--label", "process_type=renderer"]);
        let pages = died["processes"].as_array().unwrap().iter().map(|it| it["pages"].clone());
        let mut pages = Vec::from_iter(pages.map(|pages| pages.to_string()));
        pages.sort();
        assert_eq!(pages, Vec::from_iter((1..=6).map(|site| json!([web::site(site)]).to_string())));
    });
}

#[test]
fn a_leak_shows_while_the_renderer_runs_and_an_idle_one_is_still_listed() {
    let mut scene = Scene::new(&Build::installed(), &[]);
    let (since, page) = (now(), scene.open());
    for _ in 0..6 {
        scene.run(&page, "(leak(40), loop(1000))");
    }
    scene.run(&page, "loop(1500)");
    scene.daemon.drain();
    // A minute that is over and is asked for whole comes from its rollup, which has fewer points.
    let question = ["processes", "--pid", &page.pid.to_string(), "--since", &since];
    let listed = scene.daemon.ask(&question)["processes"][0].take();
    let resident = 1024.0 * status(page.pid).vmrss.unwrap() as f64;
    assert!(
        listed["exit"].is_null() && (number(&listed["memory_bytes"]) / resident - 1.0).abs() < 0.1,
        "{listed}"
    );
    let points =
        Vec::from_iter(listed["memory"].as_array().unwrap().iter().map(|it| number(&it["bytes"])));
    assert!(
        points.array_windows().filter(|[before, after]| after - before > 30e6).count() >= 4,
        "{listed}"
    );

    let since = now();
    let idle = scene.daemon.ask(&["processes", "--since", &since, "--page", &page.origin]);
    assert_eq!(json!([idle["processes"][0]["pid"], idle["processes"][1]]), json!([page.pid, null]));
}

#[test]
fn a_browser_whose_launcher_has_ended_stands_out_even_if_that_was_before_the_daemon_began() {
    let (mut daemon, folder) = (Daemon::start(&[]), TempDir::new().unwrap());
    let line = browser::plain(browser::SHELL, folder.path(), "about:blank");
    // The outer shell leads the group, and so ends the browser with the test.
    let script = "sh -c 'echo launcher $$; \"$@\" --no-sandbox & wait' sh \"$@\"; read _";
    let mut shell = Running::start(Command::new("sh").args(["-c", script, "sh"]).args(line));
    shell.wait_for_log("DevTools listening");
    let browsers = |daemon: &Daemon, options: &[&str]| {
        daemon.drain();
        let listed =
            daemon.ask(&[&["processes", "--label", "process_type=browser"], options].concat());
        listed["processes"].as_array().unwrap().iter().filter(|it| it["exit"].is_null()).count()
    };
    wait_for("the browser", || (browsers(&daemon, &[]) == 1).then_some(()));
    assert_eq!(browsers(&daemon, &["--left-behind"]), 0);

    kill(crate::support::guest::said(&shell.log(), "launcher").parse().unwrap(), Signal::KILL);
    wait_for("the mark", || (browsers(&daemon, &["--left-behind"]) == 1).then_some(()));
    daemon.stop(Signal::TERM);
    let later = Daemon::start(&[]);
    wait_for("the browser", || (browsers(&later, &[]) == 1).then_some(()));
    assert_eq!(browsers(&later, &["--left-behind"]), 1);
}
