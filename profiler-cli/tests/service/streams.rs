//! The live streams.

use crate::{made_up::Host, support::wait_for};
use renderprof_core::profile::SampleKind;
use renderprof_proto::{
    WatchHandlerCountsRequest, WatchProfileRequest, profiler_service_client::ProfilerServiceClient,
};
use rustix::process::Signal;
use std::time::Duration;
use tokio::time::timeout;

#[tokio::test]
async fn waits_and_tasks_come_back_from_history_whole_and_are_no_cpu_time() {
    let host = Host::start("north", "frequency = 100");
    host.work("work", 2000);
    host.daemon.drain();
    let chunks = host.daemon.chunks().await;
    let of_kind = |kind| {
        Vec::from_iter(
            chunks.iter().flat_map(|it| it.samples_and_waits()).filter(|it| it.kind == kind),
        )
    };
    let [running, waiting, blocked, ..] = SampleKind::ALL.map(of_kind);
    assert_eq!([running.len(), waiting.len(), blocked.len()], [210, 10, 10]);
    assert!(
        blocked
            .iter()
            .all(|it| it.duration_ns == 5 << 30 && it.task.as_ref().unwrap().kind == "timer")
    );
    assert_eq!(running.iter().filter(|it| it.task_id == blocked[0].task_id).count(), 200);
    assert!(
        chunks
            .iter()
            .flat_map(|it| it.frames())
            .any(|it| it.address == 0x4000 && !it.build_id.is_empty())
    );
    assert_eq!(host.daemon.ask(&["top"])["cpu_seconds"], 2.1);
}

#[tokio::test]
async fn a_client_that_does_not_read_costs_others_nothing_and_is_told_what_it_missed() {
    let host = Host::start("north", "frequency = 499");
    let daemon = &host.daemon;
    let connect = async || {
        let endpoint = tonic::transport::Endpoint::from_shared(daemon.address.clone()).unwrap();
        ProfilerServiceClient::new(
            endpoint.initial_stream_window_size(1 << 16).connect().await.unwrap(),
        )
    };
    let mut stalled =
        connect().await.watch_profile(WatchProfileRequest::default()).await.unwrap().into_inner();
    let mut counts = connect()
        .await
        .watch_handler_counts(WatchHandlerCountsRequest::default())
        .await
        .unwrap()
        .into_inner();
    host.begin("deep", 26_000, 200);

    let (mut counted, mut seconds) = (0, std::collections::BTreeSet::new());
    let mut count = async |until_seconds| {
        while seconds.len() < until_seconds
            && let Some(message) = counts.message().await.unwrap()
        {
            assert_eq!(message.lost_samples, 0);
            counted += message.counts.iter().map(|count| count.samples).sum::<u64>();
            seconds.insert(message.start_time.unwrap().seconds);
        }
    };
    count(26).await;
    let status = wait_for("the last samples", || {
        (daemon.ask(&["top", "--since", "2s"])["samples"] == 0).then(|| daemon.ask(&["status"]))
    });
    let (mut received, mut missed) = (0, 0);
    while received + missed < status["stored"].as_u64().unwrap() {
        let chunk = timeout(Duration::from_secs(60), stalled.message())
            .await
            .unwrap()
            .unwrap()
            .unwrap()
            .chunk
            .unwrap();
        (received, missed) = (received + chunk.samples.len() as u64, missed + chunk.lost_samples);
    }
    daemon.process.signal(Signal::TERM);
    count(usize::MAX).await;

    assert!(missed > 0 && received > 0);
    assert_eq!(received + missed, counted);
    assert_eq!(
        (&status["taken"], &status["stored"], &status["lost"]),
        (&counted.into(), &counted.into(), &0.into())
    );
}

#[tokio::test]
async fn streams_beyond_the_limit_are_refused_until_one_is_closed() {
    let Host { daemon } = Host::start("north", "");
    let mut client = ProfilerServiceClient::connect(daemon.address.clone()).await.unwrap();
    let mut streams = Vec::new();
    let refusal = loop {
        match client.watch_profile(WatchProfileRequest::default()).await {
            Ok(stream) if streams.len() < 100 => streams.push(stream),
            other => break other.unwrap_err(),
        }
    };
    assert_eq!((streams.len(), refusal.code()), (64, tonic::Code::ResourceExhausted));
    streams.pop();
    for _ in 0..1000 {
        if client.watch_profile(WatchProfileRequest::default()).await.is_ok() {
            return;
        }
    }
    panic!("the closed stream's place never came free");
}
