//! The sampling interval.

use super::{idle_browser, spin};
use crate::support::{daemon::Daemon, process::cpu_seconds, self_samples};

#[test]
fn cpu_time_stays_right_while_the_interval_changes() {
    let (daemon, (mut browser, tab)) = (Daemon::start(&[]), idle_browser(&[]));
    browser.evaluate(&tab, &spin("warm", 300));
    let pid = daemon.renderer();
    daemon.ask(&["profile", "start", "all"]);
    let before = cpu_seconds(pid.parse().unwrap());
    for (name, interval) in [("usual", "10ms"), ("fine", "1ms"), ("coarse", "25ms")] {
        daemon.ask(&["profile", "interval", interval]);
        browser.evaluate(&tab, &spin(name, if name == "coarse" { 3000 } else { 1500 }));
    }
    let truth = cpu_seconds(pid.parse().unwrap()) - before;
    daemon.ask(&["profile", "stop"]);

    let top = daemon.ask(&["top", "--marker", "all", "--pid", &pid]);
    assert!((top["cpu_seconds"].as_f64().unwrap() / truth - 1.0).abs() < 0.1, "{truth} s: {top}");
    assert_eq!(top["rows"][0]["name"], "coarse", "{top}");
    assert!(self_samples(&top, "fine") > 8 * self_samples(&top, "coarse"), "{top}");
    assert_eq!(daemon.ask(&["status"])["frequency_hz"], 40);
    assert!(daemon.refusal(&["profile", "interval", "1h"]).contains("to 1s"));
}
