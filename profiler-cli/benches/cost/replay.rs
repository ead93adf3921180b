//! How many samples one core can name and store, when it does nothing else.

use crate::support::{build::Build, helper, settings, stock::Stock, web};
use renderprof_daemon::{
    capture::Capture,
    clock::{self, Clock},
    event::{Batch, Event, Pace},
    history::{History, Limits, Recorder},
    pipeline::Pipeline,
    process::{LiveHost, Scope},
    profiler::filter_changes,
};
use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};
use tempfile::TempDir;

const LENGTH: Duration = Duration::from_mins(1);
const FREQUENCY: u32 = 999;
const MIN_SAMPLES_PER_SECOND: f64 = 60_000.0;

fn pipeline(scope: Scope, capture: &Capture, cache: &Path) -> Pipeline {
    let host = Arc::new(LiveHost::new(Arc::clone(&capture.helper)));
    let mut pipeline = Pipeline::new(settings(scope, cache), host);
    pipeline.prepare();
    pipeline.scan();
    pipeline
}

/// A first pipeline runs meanwhile, as the sampler must be told the heap's layout.
fn sample(capture: &Capture, mut pipeline: Pipeline) -> Vec<Batch> {
    capture.begin().unwrap();
    let (started, mut copies) = (Instant::now(), Vec::new());
    while started.elapsed() < LENGTH {
        let batch = capture.next_batch(Pace::Relaxed).unwrap();
        let samples = batch.events.iter().filter_map(|event| match event {
            Event::Sample(sample) => Some(Event::Sample(sample.clone())),
            Event::Process { .. } => None,
        });
        copies.push(Batch {
            events: samples.collect(),
            horizon: batch.horizon,
            wall_offset: batch.wall_offset,
            ..Batch::default()
        });
        capture.change_filter(&filter_changes(&pipeline.feed(batch)));
    }
    copies.push(Batch {
        horizon: Clock::SYSTEM.now(),
        wall_offset: copies[0].wall_offset,
        is_last: true,
        ..Batch::default()
    });
    copies
}

/// The second pipeline knows no function yet, and reads them all from the renderer, which is idle by then.
pub fn measure() -> bool {
    let (folder, mut browser) = (TempDir::new().unwrap(), Stock::start(&Build::installed(), &[]));
    let (tab, cache) = (browser.open(&web::url("typescript.html")), folder.path().join("cache"));
    let scope = Scope::Tree { root: browser.process.pid() };
    let capture = Capture::open(helper(scope), FREQUENCY, true).unwrap();
    let [first, mut pipeline] = [(); 2].map(|()| pipeline(scope, &capture, &cache));
    let (start, batches) = (Clock::SYSTEM.wall_time(), sample(&capture, first));
    browser.evaluate(&tab, "clearInterval(1)");
    let history = Arc::new(
        History::open(&folder.path().join("history"), Limits::default(), Clock::SYSTEM).unwrap(),
    );
    let (mut recorder, mut report, began) =
        (Recorder::new(history, start), None, clock::thread_cpu_time());
    for batch in batches {
        let output = pipeline.feed(batch);
        output.chunks.iter().for_each(|chunk| recorder.add(chunk));
        report = output.report.or(report);
    }
    recorder.close(None);
    let (seconds, samples) =
        ((clock::thread_cpu_time() - began).as_secs_f64(), report.unwrap().samples);
    let rate = samples.stored as f64 / seconds;
    println!(
        "A replay names and stores {} samples at {rate:.0} a second; {} are unnamed",
        samples.stored, samples.unnamed
    );
    rate >= MIN_SAMPLES_PER_SECOND && samples.unnamed < samples.stored / 20
}
