//! Renderers that run script for 400 ms and exit, with nothing known about their build.

use super::{named_frames, record_line};
use crate::{
    count,
    support::{self, build::Build, daemon::Daemon, stock::Stock, wait_for, web},
};
use renderprof_core::profile::Chunk;
use serde_json::json;
use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};
use tempfile::TempDir;

/// Each site gets a renderer of its own.
fn origin(job: usize) -> String {
    web::site(job + 1)
}

fn run_job(browser: &mut Stock, job: usize) {
    let tab = browser.open(&format!("{}/brief.html", origin(job)));
    browser.evaluate(&tab, "job(400)");
    // It dies at once, where closing its tab would leave it a moment.
    browser.send(Some(&tab), "Page.crash", json!({}));
    browser.close(&tab);
}

#[track_caller]
fn assert_named(chunks: &[Chunk], pages: BTreeSet<String>, frames_of_each: u32) {
    let samples = || {
        let all =
            chunks.iter().flat_map(|chunk| chunk.samples().map(move |sample| (chunk, sample)));
        all.filter(|(_, sample)| pages.contains(&sample.thread.page))
    };
    let renderers = BTreeSet::from_iter(samples().map(|(_, sample)| sample.thread.process.pid));
    let (share, frames) = named_frames(samples().flat_map(|(chunk, sample)| chunk.stack(&sample)));
    println!("{share:.2}% of {frames} frames are named, in {} renderers", renderers.len());
    assert!(share >= 95.0 && frames > frames_of_each * pages.len() as u32);
    assert_eq!(renderers.len(), pages.len());
}

#[test]
fn record_names_them_from_the_second_on() {
    for build in Build::of_debian() {
        let (folder, jobs) = (TempDir::new().unwrap(), count(8, 60));
        let wrapper = [record_line(&folder), vec!["--".into()]].concat();
        let mut browser = Stock::start_under(wrapper, &build, &[]);
        (0..jobs).for_each(|job| run_job(&mut browser, job));
        browser.send(None, "Browser.close", json!({}));
        browser.process.wait();

        let chunks = support::chunks(&folder.path().join("test.rprof"));
        assert_named(&chunks, (1..jobs).map(origin).collect(), 1000);
    }
}

#[tokio::test]
async fn the_daemon_names_them_after_ten_seconds() {
    for build in Build::of_debian() {
        let cache = TempDir::new().unwrap();
        let daemon = Daemon::start(&["--cache-dir", cache.path().to_str().unwrap()]);
        let (started, mut browser) = (Instant::now(), Stock::start(&build, &[]));
        let early = (0..).take_while(|_| started.elapsed() < Duration::from_secs(10));
        let first = early.map(|job| run_job(&mut browser, job)).count();
        let jobs = first..first + count(8, 60);
        jobs.clone().for_each(|job| run_job(&mut browser, job));
        drop(browser);
        wait_for("the last samples", || {
            (daemon.ask(&["top", "--since", "3s"])["samples"] == 0).then_some(())
        });
        assert_named(&daemon.chunks().await, jobs.map(origin).collect(), 100);
    }
}
