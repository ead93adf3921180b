//! Stalls, from the seconds to the command.

use crate::{
    made_up::{Host, ORIGIN, RENDERER},
    support::{time, wait_for},
};
use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::json;
use std::{thread, time::Duration};

#[test]
fn a_stall_shows_while_it_lasts_and_after_a_restart_and_shorter_ones_on_request() {
    let mut host = Host::start("north", "");
    host.work("brief", 700);
    thread::sleep(Duration::from_millis(500));
    let began = Timestamp::now();
    host.begin("frozen", 6000, 3);
    wait_for("the stall", || {
        (host.daemon.ask(&["stalls"])["stalls"][0]["ongoing"] == true).then_some(())
    });
    wait_for("its end", || {
        (host.daemon.ask(&["stalls"])["stalls"][0]["ongoing"] != true).then_some(())
    });
    host.daemon.stop(Signal::TERM);
    host.daemon.start_again();

    let stalls = host.daemon.ask(&["stalls"]);
    let [stall] = &stalls["stalls"].as_array().unwrap()[..] else { panic!("{stalls}") };
    assert_eq!(
        json!([stall["function"]["name"], stall["page"], stall["pid"]]),
        json!(["frozen", ORIGIN, RENDERER])
    );
    let [start, end] =
        ["start_time", "end_time"].map(|it| time(&stall[it]).duration_since(began).as_secs_f64());
    assert!(start.abs() < 0.5 && (end - start - 6.0).abs() < 0.02, "{stall}");
    for (pid, is_mistyped) in [(RENDERER, false), (RENDERER + 1000, true)] {
        let none = host.daemon.ask(&["stalls", "--longer-than=1m", &format!("--pid={pid}")]);
        assert_eq!(none["notes"].to_string().contains("no sample is selected"), is_mistyped);
    }
    let shorter = host.daemon.ask(&["stalls", "--longer-than", "400ms"]);
    assert_eq!(shorter["stalls"][0]["function"]["name"], "brief", "{shorter}");
}
