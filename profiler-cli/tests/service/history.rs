//! History under SIGKILL, and the time that it lacks.

use crate::{
    made_up::Host,
    support::{
        count, json, renderprof,
        stored::{watch, whole_history},
        succeed, text,
    },
};
use jiff::Timestamp;
use rustix::process::Signal;
use std::time::Duration;

#[tokio::test]
async fn sigkill_at_random_moments_leaves_history_whole_with_each_downtime_as_a_gap() {
    // Small slices, so that some kills fall on the change from one to the next.
    let mut host = Host::start("north", "max_bytes = 10_000_000\nfrequency = 499");
    host.begin("work", 3_600_000, 40);
    let (mut promised, mut unpromised, mut downtimes) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..count(5, 100) as u64 {
        // Spread evenly over 9 s, and over the phases of a second.
        let received =
            watch(&host.daemon, Duration::from_millis((7500 + round * 5563) % 9000)).await;
        let killed = Timestamp::now();
        host.daemon.stop(Signal::KILL);
        for sample in received {
            let is_old = sample.0 < killed - Duration::from_secs(5);
            if is_old { &mut promised } else { &mut unpromised }.push(sample);
        }
        downtimes.push(Timestamp::now());
        host.daemon.start_again();
    }
    let (held, gaps) = whole_history(&host.daemon).await;
    let missing = |samples: &[_]| samples.iter().filter(|sample| !held.contains(sample)).count();
    println!(
        "of {} samples from the last 5 s, {} are missing; of {} older ones, {}",
        unpromised.len(),
        missing(&unpromised),
        promised.len(),
        missing(&promised)
    );
    assert!(promised.len() > 500 && missing(&promised) == 0);
    for downtime in downtimes {
        assert!(
            gaps.iter().any(|gap| gap.contains(&downtime)),
            "{downtime} is in none of {gaps:?}"
        );
    }
    for (time, _) in held {
        assert!(!gaps.iter().any(|gap| gap.contains(&time)), "{time} is in one of {gaps:?}");
    }
}

#[test]
fn time_that_was_not_recorded_is_said_to_be_and_passes_no_gate() {
    let mut host = Host::start("north", "frequency = 999");
    let early =
        host.daemon.client(&["top", "--json", "--since=2h", "--until=1h"]).output().unwrap();
    assert!(text(&early.stderr).contains("not recorded: a gap of 1h"), "{early:?}");
    assert!(text(&early.stdout).contains("gaps"), "{early:?}");

    host.daemon.ask(&["profile", "start", "whole"]);
    host.work("work", 2000);
    host.daemon.ask(&["profile", "stop", "whole"]);
    host.daemon.ask(&["profile", "start", "broken"]);
    host.work("work", 1000);
    host.daemon.stop(Signal::TERM);
    host.work("work", 1000);
    host.daemon.start_again();
    host.daemon.ask(&["profile", "stop", "broken"]);
    let gate = |after| ["diff", "--before=whole", "--after", after, "--fail-above=20"];
    succeed(&mut host.daemon.client(&gate("whole")));
    assert!(host.daemon.refusal(&gate("broken")).contains("no verdict: after has a gap"));

    let file = host.daemon.folder.path().join("all.rprof");
    succeed(host.daemon.client(&["export", "--format=rprof"]).arg("-o").arg(&file));
    let of_file = renderprof().args(gate("broken")).arg(&file).output().unwrap();
    assert!(text(&of_file.stderr).contains("no verdict: after has a gap"), "{of_file:?}");
    let before_it = json(renderprof().args(["top", "--since=2h", "--until=1h"]).arg(&file));
    assert_eq!(before_it["gaps"].as_array().unwrap().len(), 1);
}

#[test]
fn a_range_that_ends_now_is_answered_whole_and_the_future_is_a_gap() {
    let host = Host::start("north", "");
    host.work("work", 1500);
    let now = Timestamp::now();
    let ask = |until: Timestamp| host.daemon.ask(&["top", "--until", &until.to_string()]);
    let at_once = ask(now);
    host.daemon.drain();
    assert!(at_once["gaps"].is_null() && at_once["samples"] == ask(now)["samples"], "{at_once}");
    assert!(ask(now + Duration::from_secs(600))["gaps"].is_array());
}
