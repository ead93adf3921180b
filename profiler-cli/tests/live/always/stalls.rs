//! What froze, asked after both the renderer and the daemon are gone.

use super::{idle_browser, spin};
use crate::support::{daemon::Daemon, rows, time, web};
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use std::{thread, time::Duration};

#[test]
fn a_renderer_that_spun_and_was_killed_is_found_after_a_restart() {
    let (mut daemon, (mut browser, tab)) = (Daemon::start(&[]), idle_browser(&[]));
    // The browser's start would compete for the CPU.
    browser.evaluate(&tab, &spin("warm", 300));
    let (pid, warmed) = (daemon.renderer(), Timestamp::now().to_string());
    let own = ["stalls", "--pid", &pid, "--since", &warmed];
    browser.evaluate(&tab, &format!("{}, wait(500)", spin("brief", 700)));
    let began = Timestamp::now();
    browser.send(Some(&tab), "Runtime.evaluate", json!({"expression": spin("frozen", 60_000)}));
    thread::sleep(Duration::from_secs(5));
    assert_eq!(daemon.ask(&own)["stalls"][0]["ongoing"], true);
    kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    let killed = Timestamp::now();
    drop(browser);
    daemon.stop(Signal::TERM);
    daemon.start_again();

    let [since, until] = [began, killed].map(|time| time.to_string());
    let range = ["--since", &since, "--until", &until];
    let stalls = daemon.ask(&[&["stalls"][..], &range].concat());
    let [stall] = &stalls["stalls"].as_array().unwrap()[..] else { panic!("{stalls}") };
    assert_eq!(
        (&stall["function"]["name"], &stall["page"]),
        (&json!("frozen"), &json!(web::origin()))
    );
    for (field, truth) in [("start_time", began), ("end_time", killed)] {
        assert!(
            time(&stall[field]).duration_since(truth).as_secs_f64().abs() < 0.5,
            "{stall} {truth}"
        );
    }
    let top = daemon.ask(&[&["top", "--pid", &pid][..], &range].concat());
    assert!(rows(&top, "frozen").next().unwrap()["self_seconds"].as_f64() > Some(3.5), "{top}");
    let shorter = daemon.ask(&[&own[..], &["--longer-than", "400ms"]].concat());
    assert_eq!(shorter["stalls"][0]["function"]["name"], "brief", "{shorter}");
}
