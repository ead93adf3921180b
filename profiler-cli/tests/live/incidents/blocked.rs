//! A main thread that sleeps inside a task is listed while it still does.

use super::{Page, Scene, now, number};
use crate::{
    builds::for_each_build,
    support::{build::Build, json, renderprof, self_samples, succeed, time, wait_for},
};
use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::{net::TcpListener, thread, time::Duration};

/// It takes connections, and never answers.
fn silent_server() -> (TcpListener, String) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let call = format!("request('http://{}/')", server.local_addr().unwrap());
    (server, call)
}

/// Returns the stall as it was first listed.
#[track_caller]
fn wait_for_hang(scene: &Scene, page: &Page, since: &str, function: &str) -> Value {
    let stall = wait_for(function, || {
        scene.stalls_since(page, since).pop().filter(|it| it["ongoing"] == true)
    });
    assert_eq!(
        json!([stall["cause"], stall["function"]["name"], stall["page"]]),
        json!(["blocked", function, page.origin]),
        "{stall}"
    );
    stall
}

#[test]
fn a_request_a_dialog_and_a_debugger_are_blocked_stalls_while_they_hang_and_take_no_cpu() {
    for_each_build(|build| {
        let (mut scene, (_server, request)) = (Scene::new(build, &[]), silent_server());
        let page = scene.open();
        scene.browser.call(Some(&page.tab), "Debugger.enable", json!({}));
        let dismiss = ("Page.handleJavaScriptDialog", json!({"accept": true}));
        for (call, function, end) in [
            ("ask()", "ask", Some(dismiss.clone())),
            ("askAfterFetch()", "askAfterFetch", Some(dismiss)),
            ("pause()", "pause", Some(("Debugger.resume", json!({})))),
            (&request, "request", None),
        ] {
            let (since, began) = (now(), Timestamp::now());
            scene.begin(&page, call);
            let stall = wait_for_hang(&scene, &page, &since, function);
            println!(
                "{function} is listed after {:.2} s",
                Timestamp::now().duration_since(began).as_secs_f64()
            );
            assert!(time(&stall["end_time"]).duration_since(began).as_secs_f64() < 3.0, "{stall}");

            let Some((method, parameters)) = end else { continue };
            thread::sleep(Duration::from_millis(1500));
            scene.browser.call(Some(&page.tab), method, parameters);
            let truth = Timestamp::now().duration_since(began).as_secs_f64();
            scene.daemon.drain();
            let stalls = scene.stalls_since(&page, &since);
            let [stall] = &stalls[..] else { panic!("{stalls:?}") };
            // A paused thread runs other tasks now and then, and its start is known only from the first look on.
            let unseen = if function == "pause" { 1.0 } else { 0.0 };
            let allowed = 0.9 * truth - unseen..1.1 * truth;
            assert!(allowed.contains(&number(&stall["blocked_seconds"])), "{truth} {stall}");
            let top = scene.daemon.ask(&["top", "--limit", "0", "--since", &since]);
            assert!(self_samples(&top, function) < 20, "{top}");
        }
    });
}

#[test]
fn an_idle_thread_is_no_stall_and_a_hang_is_found_on_a_host_that_is_quiet() {
    let mut scene = Scene::new(&Build::named("lambda-158"), &[]);
    let (page, since) = (scene.open(), now());
    scene.browser.evaluate(&page.tab, "void setTimeout(ask, 12_000)");
    // Nobody asks meanwhile, so the daemon dozes.
    thread::sleep(Duration::from_secs(15));
    scene.browser.call(Some(&page.tab), "Page.handleJavaScriptDialog", json!({"accept": true}));
    scene.daemon.drain();
    let stalls = scene.daemon.ask(&["stalls", "--since", &since]);
    let [stall] = &stalls["stalls"].as_array().unwrap()[..] else { panic!("{stalls}") };
    assert!(
        stall["function"]["name"] == "ask" && (number(&stall["seconds"]) - 3.0).abs() < 0.5,
        "{stall}"
    );
}

#[test]
fn a_hang_from_before_sampling_began_is_found_with_its_start_and_stays_one_stall() {
    for_each_build(|build| {
        let (mut scene, (_server, request)) = (Scene::new(build, &[]), silent_server());
        let (page, since) = (scene.open(), now());
        scene.begin(&page, &request);
        let first = wait_for_hang(&scene, &page, &since, "request");
        scene.daemon.stop(Signal::TERM);

        let (folder, pid) = (scene.daemon.folder.path(), page.pid.to_string());
        let record =
            ["record", "--duration=2s", "--cache-dir=empty", "-o", "a.rprof", "--pid", &pid];
        succeed(renderprof().args(record).current_dir(folder));
        let recorded =
            json(renderprof().args(["stalls", "a.rprof"]).current_dir(folder))["stalls"][0].take();
        assert_eq!(
            json!([recorded["cause"], recorded["function"]["name"], recorded["task"]]),
            json!(["blocked", "request", "timer"])
        );
        assert!(
            time(&recorded["start_time"])
                .duration_since(time(&first["start_time"]))
                .abs()
                .as_millis()
                < 300
        );

        scene.daemon.start_again();
        wait_for_hang(&scene, &page, &now(), "request");
        assert_eq!(scene.stalls_since(&page, &since).len(), 1);
    });
}

#[test]
fn a_browser_that_runs_its_pages_itself_has_their_stalls() {
    let mut scene = Scene::new(&Build::named("lambda-158"), &["--single-process", "--no-zygote"]);
    let (page, since) = (scene.open(), now());
    scene.begin(&page, "ask()");
    wait_for_hang(&scene, &page, &since, "ask");
}
