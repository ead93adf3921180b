//! Runs capture and the pipeline on their own threads. `record` and the daemon differ
//! only in what they do with the chunks.

use crate::{
    capture::{self, Capture, Filter},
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
        capture::require_a_fit_host()?;
        let (sender, updates) = mpsc::channel(QUEUED_UPDATES);
        let (started, start) = oneshot::channel();
        thread::Builder::new().name("naming".into()).spawn(move || {
            let reads_heap = settings.reads_heap;
            let mut pipeline = Pipeline::new(settings);
            pipeline.prepare();
            match Capture::start(frequency, reads_heap) {
                Ok((capture, filter)) => {
                    pipeline.scan();
                    let capture = Arc::new(capture);
                    if started.send(Ok(Self { capture: Arc::clone(&capture), updates })).is_ok() {
                        name_batches(&capture, filter, pipeline, &sender);
                    }
                }
                Err(error) => _ = started.send(Err(error)),
            }
        })?;
        let profiler = start.await.map_err(|_| Error::Died)??;
        let capture = Arc::clone(&profiler.capture);
        thread::Builder::new().name("standby".into()).spawn(move || capture.stand_by())?;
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

fn name_batches(
    capture: &Capture,
    mut filter: Filter,
    mut pipeline: Pipeline,
    updates: &mpsc::Sender<Update>,
) {
    let (mut is_last, mut pace) = (false, Pace::Prompt);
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
            let update = Update { chunks: output.chunks, report, is_last };
            is_last |= updates.blocking_send(update).is_err();
        }
    }
}

/// Each CPU, renderer and library takes descriptors. Children started later inherit the new limit.
pub fn allow_many_descriptors() {
    let most = getrlimit(Resource::Nofile).maximum;
    // On failure the old limit stands.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}
