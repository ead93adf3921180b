//! Compares what a daemon has streamed with what it has stored.

use super::{daemon::Daemon, time};
use jiff::Timestamp;
use renderprof_core::profile::Chunk;
use renderprof_proto::{WatchProfileRequest, wire};
use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    time::Duration,
};
use tokio::time::{Instant, timeout_at};

/// Each sample's time, and a hash of all else that is known of it.
fn fingerprints(chunk: &Chunk) -> impl Iterator<Item = (Timestamp, u64)> {
    chunk.samples().map(|sample| {
        let mut hasher = DefaultHasher::new();
        (sample.thread, sample.measurement, Vec::from_iter(chunk.stack(&sample))).hash(&mut hasher);
        (Timestamp::from_nanosecond(sample.time.0.into()).unwrap(), hasher.finish())
    })
}

pub async fn watch(daemon: &Daemon, length: Duration) -> Vec<(Timestamp, u64)> {
    let (end, mut received) = (Instant::now() + length, Vec::new());
    let stream = daemon.connect().await.watch_profile(WatchProfileRequest::default()).await;
    let mut stream = stream.unwrap().into_inner();
    while let Ok(message) = timeout_at(end, stream.message()).await {
        let chunk = wire::decode_chunk(message.unwrap().unwrap().chunk.unwrap()).unwrap();
        received.extend(fingerprints(&chunk));
    }
    received
}

/// Checks that no file is damaged, no sample is there twice, and rollups agree with stacks.
pub async fn whole_history(daemon: &Daemon) -> (HashSet<(Timestamp, u64)>, Vec<Range<Timestamp>>) {
    daemon.drain();
    let history = daemon.ask(&["status"])["history"].take();
    assert_eq!(history["set_aside_files"], serde_json::json!([]));
    let until = time(&history["end_time"]);
    let mut samples: Vec<_> = daemon.chunks().await.iter().flat_map(fingerprints).collect();
    samples.retain(|(time, _)| *time < until);
    let distinct = HashSet::from_iter(samples.iter().copied());
    let top = daemon.ask(&["top", "--until", &until.to_string()]);
    assert_eq!([distinct.len(), top["samples"].as_u64().unwrap() as usize], [samples.len(); 2]);
    let gaps = history["gaps"].as_array().unwrap().iter();
    (distinct, gaps.map(|gap| time(&gap["start_time"])..time(&gap["end_time"])).collect())
}
