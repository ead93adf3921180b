//! The stream of sealed seconds that the service, `record` and `doctor` take. In production it comes
//! from [`crate::profiler`].

use crate::{clock::MonotonicNs, event::Labelling, pipeline::Report};
use renderprof_core::profile::{Chunk, UnixNs};
use std::{sync::Arc, time::Duration};
use tokio::sync::{mpsc, oneshot};

/// Why the stream ends before its last update.
#[derive(Debug, thiserror::Error)]
pub enum Interruption {
    #[error("sampling has stopped: the helper process has died, or has stopped answering")]
    HelperEnded,
    #[error("the thread that names frames has died")]
    NamingDied,
}

/// What was sealed since the previous update.
pub struct Update {
    /// One for each second, with samples or without.
    pub chunks: Vec<Chunk>,
    pub report: Report,
    /// That of the thread that names frames, so far.
    pub cpu: Duration,
    pub is_last: bool,
}

/// Changes the source of the seconds while it runs. An order for one that has stopped is dropped.
pub trait Controls: Send + Sync {
    /// Has each second sealed as it ends, for a while, even on a quiet host.
    fn nudge(&self);

    fn dozed_after(&self, time: MonotonicNs) -> bool;

    /// The receiver learns when it has taken effect.
    fn set_period(&self, period: Duration) -> oneshot::Receiver<()>;

    fn label(&self, pid: u32, labelling: Labelling);

    /// All that was sampled still arrives, ending in a last update.
    fn stop(&self);
}

/// The source stops when this is dropped.
pub struct Seconds {
    /// No sample is from before this.
    pub started: UnixNs,
    pub updates: mpsc::Receiver<Result<Update, Interruption>>,
    pub controls: Arc<dyn Controls>,
    /// What the helper uses is part of the daemon's cost.
    pub helper_pid: Option<u32>,
}

impl Seconds {
    /// Waits for the next second or so. Do not call it again after the last update.
    pub async fn next(&mut self) -> Result<Update, Interruption> {
        self.updates.recv().await.ok_or(Interruption::NamingDied)?
    }
}

impl Drop for Seconds {
    fn drop(&mut self) {
        self.controls.stop();
    }
}
