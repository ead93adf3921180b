//! Named profiles.

use crate::{
    made_up::Host,
    support::{self_samples, wait_for},
};
use renderprof_proto::{GetCallTreeRequest, GetCallTreeResponse, Selector, StartProfileRequest};
use rustix::process::Signal;
use serde_json::json;

#[tokio::test]
async fn profiles_overlap_survive_a_restart_and_give_a_tree_with_timed_samples() {
    let mut host = Host::start("north", "");
    host.work("before", 1500);
    host.daemon.ask(&["profile", "start", "outer"]);
    host.work("first", 1000);
    let again = host.daemon.ask(&["profile", "start", "outer"]);
    host.daemon.stop(Signal::TERM);
    host.daemon.start_again();
    host.daemon.ask(&["profile", "start", "inner", "--record-samples"]);
    host.work("second", 1000);
    assert_eq!(host.daemon.ask(&["profile", "stop"])["profiles"][0]["title"], "inner");
    assert!(host.daemon.refusal(&["profile", "delete", "outer"]).contains("is running"));
    host.daemon.ask(&["profile", "stop", "outer"]);
    host.work("after", 500);

    let listed = host.daemon.ask(&["profile", "list"])["profiles"].take();
    let held = listed.as_array().unwrap().iter().map(|profile| &profile["held"]);
    assert_eq!(Vec::from_iter(held), ["partial", "whole"]);
    assert_eq!(listed[0]["start_time"], again["profiles"][0]["start_time"]);
    let seen = |marker| {
        let top = host.daemon.ask(&["top", "--marker", marker]);
        ["before", "first", "second", "after"].map(|name| self_samples(&top, name).min(50))
    };
    assert_eq!([seen("outer"), seen("inner")], [[0, 50, 50, 0], [0, 0, 50, 0]]);

    let selector = Some(Selector { marker: Some("inner".into()), ..Default::default() });
    let request = GetCallTreeRequest { selector, ..Default::default() };
    let mut parts = host.daemon.connect().await.get_call_tree(request).await.unwrap().into_inner();
    let mut tree = GetCallTreeResponse::default();
    while let Some(part) = parts.message().await.unwrap() {
        prost::Message::merge(&mut tree, &*prost::Message::encode_to_vec(&part)).unwrap();
    }
    let range = tree.range.unwrap();
    let [start, end] = [range.start_time, range.end_time].map(|time| {
        time.map(|time| time.seconds * 1_000_000 + i64::from(time.nanos) / 1000).unwrap()
    });
    assert!([&[start][..], &tree.timestamps, &[end]].concat().is_sorted());
    assert_eq!(host.daemon.ask(&["top", "--marker", "inner"])["samples"], tree.samples.len());
    for node in &tree.nodes {
        let samples = tree.samples.iter().filter(|id| **id == node.id).count();
        assert!(node.hit_count == samples as u64 && node.parent < node.id);
    }
    let is_second = |index| tree.functions[index as usize].name == "second";
    let of_second = tree.nodes.iter().filter(|node| node.function.is_some_and(is_second));
    assert!(of_second.map(|node| node.hit_count).sum::<u64>() > 30);

    host.daemon.ask(&["profile", "delete", "inner"]);
    assert!(
        host.daemon.refusal(&["top", "--marker", "inner"]).contains("no profile has the title")
    );
    host.daemon.ask(&["profile", "delete", "--all"]);
    assert_eq!(host.daemon.ask(&["profile", "list"])["profiles"], json!([]));
}

#[tokio::test]
async fn the_101st_running_profile_is_refused() {
    let host = Host::start("north", "");
    let mut client = host.daemon.connect().await;
    let mut start = async |number: u32| {
        let request = StartProfileRequest { title: number.to_string(), record_samples: false };
        client.start_profile(request).await.map(|reply| reply.into_inner().already_started)
    };
    for number in 1..=100 {
        assert!(!start(number).await.unwrap());
    }
    assert!(start(100).await.unwrap());
    assert_eq!(start(101).await.unwrap_err().code(), tonic::Code::ResourceExhausted);
    host.daemon.ask(&["profile", "stop", "7"]);
    assert!(!start(101).await.unwrap());
}

#[test]
fn a_profile_says_so_when_its_range_has_expired() {
    let host = Host::start("north", "max_age_seconds = 2");
    host.daemon.drain();
    wait_for("its range to expire", || {
        (host.daemon.ask(&["profile", "list"])["profiles"][0]["held"] == "expired").then_some(())
    });
    assert!(host.daemon.refusal(&["top", "--marker", "drain"]).contains("has expired"));
}
