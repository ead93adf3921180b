//! History under SIGKILL, after a hold-up, and on a disk that fills.

use super::{idle_browser, spin, time};
use crate::{
    count,
    support::{daemon::Daemon, json, renderprof, succeed, text, wait_for, web},
};
use jiff::Timestamp;
use renderprof_core::profile::Chunk;
use renderprof_proto::WatchProfileRequest;
use renderprof_proto::wire;
use rustix::process::Signal;
use std::{
    collections::HashSet,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    path::PathBuf,
    process::Command,
    time::Duration,
};
use tempfile::TempDir;
use tokio::time::{Instant, sleep, timeout_at};

/// Each sample's time, and a hash of all else that is known of it.
fn fingerprints(chunk: &Chunk) -> impl Iterator<Item = (Timestamp, u64)> {
    chunk.samples().map(|sample| {
        let mut hasher = DefaultHasher::new();
        (sample.thread, sample.weight_ns, Vec::from_iter(chunk.stack(&sample))).hash(&mut hasher);
        (Timestamp::from_nanosecond(sample.time.0.into()).unwrap(), hasher.finish())
    })
}

async fn watch(daemon: &Daemon, length: Duration) -> Vec<(Timestamp, u64)> {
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
async fn whole_history(daemon: &Daemon) -> (HashSet<(Timestamp, u64)>, Vec<Range<Timestamp>>) {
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

#[tokio::test]
async fn sigkill_at_random_moments_leaves_history_whole_with_each_downtime_as_a_gap() {
    // Small slices, so that some kills fall on the change from one to the next.
    let config = "history.max_size = '20MB'\nprocesses.only.test = ['kills']";
    let mut daemon = Daemon::start_in(TempDir::new().unwrap(), config, &["--frequency=499"]);
    let (mut browser, tab) = idle_browser(&["--renderprof-label=test=kills"]);
    browser.navigate(&tab, &web::url("graph.html"));
    let (mut promised, mut unpromised, mut downtimes) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..count(5, 100) as u64 {
        // Spread evenly over 9 s, and over the phases of a second.
        let received = watch(&daemon, Duration::from_millis((7500 + round * 5563) % 9000)).await;
        let killed = Timestamp::now();
        daemon.stop(Signal::KILL);
        for sample in received {
            let is_old = sample.0 < killed - Duration::from_secs(5);
            if is_old { &mut promised } else { &mut unpromised }.push(sample);
        }
        downtimes.push(Timestamp::now());
        daemon.start_again();
    }
    let (held, gaps) = whole_history(&daemon).await;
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

#[tokio::test]
async fn the_seconds_that_come_all_at_once_after_a_hold_up_are_stored_and_streamed() {
    // So low a rate that the kernel's buffer has room for the whole hold-up.
    let daemon = Daemon::start(&["--frequency=19"]);
    let (mut browser, tab) = idle_browser(&[]);
    browser.evaluate(&tab, &format!("setInterval(() => {}), 0", spin("meanwhile", 100)));
    daemon.wait_for_function("meanwhile", 10);
    let hold_up = async {
        sleep(Duration::from_secs(2)).await;
        daemon.process.signal(Signal::STOP);
        let start = Timestamp::now().as_second();
        sleep(Duration::from_secs(22)).await;
        daemon.process.signal(Signal::CONT);
        start..Timestamp::now().as_second()
    };
    let (streamed, held_up) = tokio::join!(watch(&daemon, Duration::from_secs(30)), hold_up);

    let (held, gaps) = whole_history(&daemon).await;
    assert_eq!(gaps, [], "{}", daemon.process.log());
    let is_held_up = |(time, _): &(Timestamp, u64)| held_up.contains(&time.as_second());
    let streamed: HashSet<_> = streamed.into_iter().filter(is_held_up).collect();
    assert_eq!(streamed, held.into_iter().filter(is_held_up).collect());
    let seconds: HashSet<_> = streamed.iter().map(|(time, _)| time.as_second()).collect();
    assert!(seconds.len() > 18, "{seconds:?}");
}

#[test]
fn time_that_was_not_recorded_is_said_to_be_and_passes_no_gate() {
    let mut daemon = Daemon::start(&["--frequency=999"]);
    let early = daemon.client(&["top", "--json", "--since=2h", "--until=1h"]).output().unwrap();
    assert!(text(&early.stderr).contains("not recorded: a gap of 1h"), "{early:?}");
    assert!(text(&early.stdout).contains("gaps"), "{early:?}");

    let (mut browser, tab) = idle_browser(&[]);
    daemon.ask(&["profile", "start", "whole"]);
    browser.evaluate(&tab, &spin("work", 2000));
    daemon.ask(&["profile", "stop", "whole"]);
    daemon.ask(&["profile", "start", "broken"]);
    browser.evaluate(&tab, &spin("work", 1000));
    daemon.stop(Signal::TERM);
    browser.evaluate(&tab, &spin("work", 1000));
    daemon.start_again();
    daemon.ask(&["profile", "stop", "broken"]);
    let gate = |after| ["diff", "--before=whole", "--after", after, "--fail-above=20"];
    succeed(&mut daemon.client(&gate("whole")));
    assert!(daemon.refusal(&gate("broken")).contains("no verdict: after has a gap"));

    let file = daemon.folder.path().join("all.rprof");
    succeed(daemon.client(&["export", "--format=rprof"]).arg("-o").arg(&file));
    let of_file = renderprof().args(gate("broken")).arg(&file).output().unwrap();
    assert!(text(&of_file.stderr).contains("no verdict: after has a gap"), "{of_file:?}");
    let before_it = json(renderprof().args(["top", "--since=2h", "--until=1h"]).arg(&file));
    assert_eq!(before_it["gaps"].as_array().unwrap().len(), 1);
}

#[test]
fn a_range_that_ends_now_is_answered_whole_and_the_future_is_a_gap() {
    let (daemon, (mut browser, tab)) = (Daemon::start(&[]), idle_browser(&[]));
    browser.evaluate(&tab, &spin("work", 1500));
    let now = Timestamp::now();
    let ask = |until: Timestamp| daemon.ask(&["top", "--until", &until.to_string()]);
    let at_once = ask(now);
    daemon.drain();
    assert!(at_once["gaps"].is_null() && at_once["samples"] == ask(now)["samples"], "{at_once}");
    assert!(ask(now + Duration::from_secs(600))["gaps"].is_array());
}

struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(folder: PathBuf) -> Self {
        fs::create_dir(&folder).unwrap();
        succeed(Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m", "none"]).arg(&folder));
        Self(folder)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[tokio::test]
async fn a_full_disk_makes_a_gap_while_streams_and_queries_go_on_and_storing_resumes() {
    let folder = TempDir::new().unwrap();
    let data = folder.path().join("data");
    let mut daemon;
    let _disk = SmallDisk::mount(data.clone());
    daemon = Daemon::start_in(folder, "", &["--frequency=999"]);
    let (mut browser, tab) = idle_browser(&[]);
    browser.navigate(&tab, &web::url("graph.html"));
    let mut promised = watch(&daemon, Duration::from_secs(4)).await;
    let wait_until_failing = |daemon: &Daemon, is_failing: bool| {
        wait_for("a change of the disk to show", || {
            (daemon.ask(&["status"])["history"]["write_error"].is_string() == is_failing)
                .then_some(())
        });
    };
    daemon.drain();

    fs::write(data.join("filler"), vec![0; 16 << 20]).unwrap_err();
    wait_until_failing(&daemon, true);
    let unstored = watch(&daemon, Duration::from_secs(4)).await;
    assert!(unstored.len() > 1000 && daemon.process.log().contains("history has a gap"));
    assert!(daemon.ask(&["top"])["samples"].as_u64() >= Some(promised.len() as u64));
    wait_for("word of the lag", || {
        let notes = text(&succeed(&mut daemon.client(&["top", "--since", "3s"])).stderr);
        (notes.contains("the daemon lags") && notes.contains("not recorded")).then_some(())
    });
    assert!(daemon.ask(&["status"])["history"]["unwritten_samples"].as_u64() > Some(1000));
    daemon.stop(Signal::KILL);
    daemon.start_again();
    wait_until_failing(&daemon, true);

    fs::remove_file(data.join("filler")).unwrap();
    wait_until_failing(&daemon, false);
    promised.extend(watch(&daemon, Duration::from_secs(4)).await);
    let (held, gaps) = whole_history(&daemon).await;
    assert!(promised.len() > 2000 && promised.iter().all(|sample| held.contains(sample)));
    for sample in unstored {
        assert!(
            held.contains(&sample) != gaps.iter().any(|gap| gap.contains(&sample.0)),
            "{gaps:?}"
        );
    }
}
