//! Named profiles, and the sampling interval.

use super::{idle_browser, spin};
use crate::support::{daemon::Daemon, process::cpu_seconds, self_samples, wait_for};
use renderprof_proto::{GetCallTreeRequest, GetCallTreeResponse, Selector, StartProfileRequest};
use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

#[tokio::test]
async fn profiles_overlap_survive_a_restart_and_give_a_tree_with_timed_samples() {
    let (mut daemon, (mut browser, tab)) = (Daemon::start(&[]), idle_browser(&[]));
    browser.evaluate(&tab, &spin("before", 1500));
    daemon.ask(&["profile", "start", "outer"]);
    browser.evaluate(&tab, &spin("first", 1000));
    let again = daemon.ask(&["profile", "start", "outer"]);
    daemon.stop(Signal::TERM);
    daemon.start_again();
    daemon.ask(&["profile", "start", "inner", "--record-samples"]);
    browser.evaluate(&tab, &spin("second", 1000));
    assert_eq!(daemon.ask(&["profile", "stop"])["profiles"][0]["title"], "inner");
    assert!(daemon.refusal(&["profile", "delete", "outer"]).contains("is running"));
    daemon.ask(&["profile", "stop", "outer"]);
    browser.evaluate(&tab, &spin("after", 500));

    let listed = daemon.ask(&["profile", "list"])["profiles"].take();
    let held = listed.as_array().unwrap().iter().map(|profile| &profile["held"]);
    assert_eq!(Vec::from_iter(held), ["partial", "whole"]);
    assert_eq!(listed[0]["start_time"], again["profiles"][0]["start_time"]);
    let seen = |marker| {
        let top = daemon.ask(&["top", "--marker", marker]);
        ["before", "first", "second", "after"].map(|name| self_samples(&top, name).min(50))
    };
    assert_eq!([seen("outer"), seen("inner")], [[0, 50, 50, 0], [0, 0, 50, 0]]);

    let selector = Some(Selector { marker: Some("inner".into()), ..Default::default() });
    let request = GetCallTreeRequest { selector, ..Default::default() };
    let mut parts = daemon.connect().await.get_call_tree(request).await.unwrap().into_inner();
    let mut tree = GetCallTreeResponse::default();
    while let Some(part) = parts.message().await.unwrap() {
        prost::Message::merge(&mut tree, &*prost::Message::encode_to_vec(&part)).unwrap();
    }
    let range = tree.range.unwrap();
    let [start, end] = [range.start_time, range.end_time].map(|time| {
        time.map(|time| time.seconds * 1_000_000 + i64::from(time.nanos) / 1000).unwrap()
    });
    assert!([&[start][..], &tree.timestamps, &[end]].concat().is_sorted());
    assert_eq!(daemon.ask(&["top", "--marker", "inner"])["samples"], tree.samples.len());
    for node in &tree.nodes {
        let samples = tree.samples.iter().filter(|id| **id == node.id).count();
        assert!(node.hit_count == samples as u64 && node.parent < node.id);
    }
    let functions = tree.nodes.iter().filter(|node| node.hit_count > 30).map(|node| node.function);
    assert!(functions.flatten().any(|index| tree.functions[index as usize].name == "second"));

    daemon.ask(&["profile", "delete", "inner"]);
    assert!(daemon.refusal(&["top", "--marker", "inner"]).contains("no profile has the title"));
    daemon.ask(&["profile", "delete", "--all"]);
    assert_eq!(daemon.ask(&["profile", "list"])["profiles"], json!([]));
}

#[tokio::test]
async fn the_101st_running_profile_is_refused() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.connect().await;
    let mut start = async |number: u32| {
        let request = StartProfileRequest { title: number.to_string(), record_samples: false };
        client.start_profile(request).await.map(|reply| reply.into_inner().already_started)
    };
    for number in 1..=100 {
        assert!(!start(number).await.unwrap());
    }
    assert!(start(100).await.unwrap());
    assert_eq!(start(101).await.unwrap_err().code(), tonic::Code::ResourceExhausted);
    daemon.ask(&["profile", "stop", "7"]);
    assert!(!start(101).await.unwrap());
}

#[test]
fn a_profile_says_so_when_its_range_has_expired() {
    let daemon = Daemon::start_in(TempDir::new().unwrap(), "history.max_age = '2s'", &[]);
    daemon.drain();
    wait_for("its range to expire", || {
        (daemon.ask(&["profile", "list"])["profiles"][0]["held"] == "expired").then_some(())
    });
    assert!(daemon.refusal(&["top", "--marker", "drain"]).contains("has expired"));
}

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
