//! How many samples one core can name and store, when it does nothing else.

use crate::support::{build::Build, settings, stock::Stock, web};
use renderprof_daemon::{
    capture::Capture,
    clock::{self, MonotonicNs},
    event::{Batch, Event, Pace},
    history::{History, Limits, Recorder},
    pipeline::Pipeline,
    process::Scope,
};
use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};
use tempfile::TempDir;

const LENGTH: Duration = Duration::from_mins(1);
const FREQUENCY: u32 = 999;
const MIN_SAMPLES_PER_SECOND: f64 = 100_000.0;

fn pipeline(browser: &Stock, cache: &Path) -> Pipeline {
    let mut pipeline = Pipeline::new(settings(Scope::Tree { root: browser.process.pid() }, cache));
    pipeline.prepare();
    pipeline.scan();
    pipeline
}

/// A first pipeline runs meanwhile, as the sampler must be told the heap's layout.
fn capture(browser: &Stock, cache: &Path) -> (Capture, Vec<Batch>) {
    let (mut pipeline, mut copies) = (pipeline(browser, cache), Vec::new());
    let ((capture, mut filter), started) =
        (Capture::start(FREQUENCY, true).unwrap(), Instant::now());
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
        pipeline
            .feed(batch)
            .layouts
            .into_iter()
            .for_each(|(pid, layout)| filter.set_layout(pid, layout));
    }
    copies.push(Batch {
        horizon: MonotonicNs::now(),
        wall_offset: copies[0].wall_offset,
        is_last: true,
        ..Batch::default()
    });
    (capture, copies)
}

/// The second pipeline knows no function yet, and reads them all from the renderer, which is idle by then.
pub fn measure() -> bool {
    let (folder, mut browser) = (TempDir::new().unwrap(), Stock::start(&Build::installed(), &[]));
    let (tab, cache) = (browser.open(&web::url("typescript.html")), folder.path().join("cache"));
    let (start, mut pipeline) = (clock::wall_time(), pipeline(&browser, &cache));
    let (capture, batches) = capture(&browser, &cache);
    pipeline.name_the_kernel_with(move |address| capture.kernel_symbol(address));
    browser.evaluate(&tab, "clearInterval(1)");
    let history =
        Arc::new(History::open(&folder.path().join("history"), Limits::default()).unwrap());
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
