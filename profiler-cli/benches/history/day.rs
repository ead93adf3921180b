//! History of busy cores, made from recordings of real pages.

use crate::support::{self, build::Build, process::Running, renderprof, stock::Stock, web};
use renderprof_core::profile::{
    Chunk, ChunkBuilder, FrameId, FrameTable, Process, Thread, UnixNs, Vitals,
};
use renderprof_daemon::{
    clock::Clock,
    history::{History, Limits, Recorder},
};
use std::{collections::BTreeMap, ops::Range, path::Path, sync::Arc, thread, time::Duration};
use tempfile::TempDir;

pub const SECONDS: u64 = 86_400;
const PAGES: [&str; 4] = ["typescript.html", "typescript.html", "parsers.html", "layout.html"];
const FREQUENCY: u64 = 99;
const PERIOD_NS: u64 = 1_000_000_000 / FREQUENCY;
/// The recordings have this many samples for each one of the day's.
const OVERSAMPLING: usize = 10;

/// Each is a thread, and a stack.
type Samples = Vec<(Thread, Vec<FrameId>)>;

pub struct Load {
    pub start: UnixNs,
    pub seconds: u64,
    /// Each runs another page, and starts at another place in it.
    pub cores: Range<usize>,
    /// Each has a renderer and a label of its own.
    pub jobs_of_a_core: u64,
    /// A core's jobs all run all the time and have their memory read, in place of one after another.
    pub are_side_by_side: bool,
}

pub struct Recordings {
    frames: FrameTable,
    cores: Vec<Samples>,
}

fn record(page: &str, frames: &mut FrameTable) -> Samples {
    let (folder, mut browser) = (TempDir::new().unwrap(), Stock::start(&Build::installed(), &[]));
    let (file, pid) = (folder.path().join("page.rprof"), browser.process.pid().to_string());
    let mut record = Running::start(renderprof().args(["record", "--pid", &pid, "-o"]).arg(&file));
    record.wait_for_log("recording");
    browser.open(&web::url(page));
    thread::sleep(Duration::from_secs(20));
    record.interrupt();
    let mut samples = Vec::new();
    for chunk in support::chunks(&file) {
        let ids: Vec<_> = chunk.frames().iter().map(|frame| frames.intern_shared(frame)).collect();
        for sample in chunk.samples().filter(|sample| sample.thread.page == web::origin()) {
            samples.push((
                sample.thread.clone(),
                sample.stack.iter().map(|id| ids[id.index()]).collect(),
            ));
        }
    }
    assert!(samples.len() > 5000, "{page} did not run");
    samples
}

impl Recordings {
    pub fn make() -> Self {
        let mut frames = FrameTable::default();
        let cores = PAGES.iter().map(|page| record(page, &mut frames)).collect();
        Self { frames, cores }
    }

    pub fn fill(&self, folder: &Path, load: &Load) {
        let history = Arc::new(History::open(folder, Limits::default(), Clock::SYSTEM).unwrap());
        let mut recorder = Recorder::new(history, load.start);
        (0..load.seconds).for_each(|second| recorder.add(&self.second(load, second)));
        recorder.close(None);
    }

    fn second(&self, load: &Load, second: u64) -> Chunk {
        let (day, start) = (load.start, load.start.plus(Duration::from_secs(second)));
        let (mut builder, mut threads) = (ChunkBuilder::new(self.frames.frames()), BTreeMap::new());
        for tick in 0..FREQUENCY {
            let number = second * FREQUENCY + tick;
            for core in load.cores.clone() {
                let samples = &self.cores[core % PAGES.len()];
                // Each pass through a recording takes other samples of it.
                let position = number as usize * OVERSAMPLING + core / PAGES.len() * 1009;
                let (thread, stack) =
                    &samples[(position + position / samples.len()) % samples.len()];
                let turn = match load.are_side_by_side {
                    true => number % load.jobs_of_a_core,
                    false => number * load.jobs_of_a_core / (load.seconds * FREQUENCY),
                };
                let job = turn * load.cores.len() as u64 + core as u64;
                let thread = *threads
                    .entry((job, thread.tid))
                    .or_insert_with(|| builder.thread(of_job(thread, job, day)));
                let time = start.plus(Duration::from_micros(
                    tick * PERIOD_NS / 1000 + 997 * (core % PAGES.len()) as u64,
                ));
                builder.push(time, PERIOD_NS, thread, stack).unwrap();
            }
        }
        let mut first_threads =
            Vec::from_iter(threads.into_iter().filter(|_| load.are_side_by_side));
        first_threads.dedup_by_key(|((job, _), _)| *job);
        for (_, thread) in first_threads {
            let (memory_bytes, peak_memory_bytes) =
                (200_000_000 + 4096 * (second % 977), 210_000_000);
            builder
                .push_vitals(
                    thread,
                    Vitals { time: start, memory_bytes, peak_memory_bytes, ..Vitals::default() },
                )
                .unwrap();
        }
        builder.finish(start..start.plus(Duration::from_secs(1)), 0)
    }
}

fn of_job(thread: &Thread, job: u64, day: UnixNs) -> Thread {
    let pid = 1000 + job as u32;
    let started_ns = day.0 + job as i64 * 7_777_777;
    let mut process = Process { pid, started_ns, ..(*thread.process).clone() };
    // Like a UUID, it can't be compressed.
    process.set_label("job".into(), job_name(job));
    let tid = pid + thread.tid.abs_diff(thread.process.pid);
    Thread { process: Arc::new(process), tid, ..thread.clone() }
}

pub fn job_name(job: u64) -> String {
    format!("{:032x}", u128::from(job + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835))
}
