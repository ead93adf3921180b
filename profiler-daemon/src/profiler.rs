//! Runs capture and the pipeline on their own threads. `record` and the daemon differ
//! only in what they do with the chunks.

use crate::{
    capture::{self, Capture},
    event::Pace,
    pipeline::{Pipeline, Report, Settings},
};
use renderprof_core::profile::Chunk;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{io, sync::Arc, thread};
use tokio::sync::{mpsc, oneshot};

/// A consumer that falls further behind holds up naming, until samples are lost to the backlog.
const QUEUED_UPDATES: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Capture(#[from] capture::Error),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
    #[error("the thread that names frames has died")]
    Died,
}

/// What was sealed since the previous update.
pub struct Update {
    pub chunks: Vec<Chunk>,
    pub report: Report,
    pub is_last: bool,
}

/// Sampling stops when this is dropped.
pub struct Profiler {
    capture: Arc<Capture>,
    updates: mpsc::Receiver<Update>,
}

impl Profiler {
    /// When this returns, sampling has begun and the running processes are known.
    pub async fn start(frequency: u32, settings: Settings) -> Result<Self, Error> {
        let (capture, mut filter) = Capture::start(frequency, settings.reads_heap)?;
        let (sender, updates) = mpsc::channel(QUEUED_UPDATES);
        let profiler = Self { capture: Arc::new(capture), updates };
        let (scanned, scan_done) = oneshot::channel();

        let capture = Arc::clone(&profiler.capture);
        thread::Builder::new().name("standby".into()).spawn(move || capture.stand_by())?;
        let capture = Arc::clone(&profiler.capture);
        thread::Builder::new().name("naming".into()).spawn(move || {
            let mut pipeline = Pipeline::new(settings);
            let (mut is_last, mut pace) = (scanned.send(()).is_err(), Pace::Prompt);
            while !is_last {
                let Some(batch) = capture.next_batch(pace) else {
                    pipeline.glance();
                    continue;
                };
                is_last = batch.is_last;
                let output = pipeline.feed(batch);
                pace = output.pace;
                output.ignore.into_iter().for_each(|(pid, time)| filter.ignore(pid, time));
                output.allow.into_iter().for_each(|pid| filter.allow(pid));
                output.layouts.into_iter().for_each(|(pid, layout)| filter.set_layout(pid, layout));
                if let Some(report) = output.report {
                    is_last |= sender
                        .blocking_send(Update { chunks: output.chunks, report, is_last })
                        .is_err();
                }
            }
        })?;
        scan_done.await.map_err(|_| Error::Died)?;
        Ok(profiler)
    }

    /// Waits for the next second or so. Do not call it again after the last update.
    pub async fn next(&mut self) -> Result<Update, Error> {
        self.updates.recv().await.ok_or(Error::Died)
    }

    /// Stops sampling. All that was sampled still arrives, ending in a last update.
    pub fn stop(&self) {
        self.capture.stop();
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Each CPU, renderer and library takes descriptors. Children started later inherit the new limit.
pub fn allow_many_descriptors() {
    let most = getrlimit(Resource::Nofile).maximum;
    // On failure the old limit stands.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}
