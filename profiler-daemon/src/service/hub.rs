//! What the calls share: the live feed of chunks, the recent past and the latest report.

use super::recent::Recent;
use crate::{
    clock::{MonotonicNs, WallOffset},
    pipeline::Report,
    profiler::Update,
};
use renderprof_core::profile::{Chunk, UnixNs};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::{Semaphore, broadcast};

/// How many seconds a client may fall behind before it misses some.
const FEED_CHUNKS: usize = 16;
pub const MAX_STREAMS: usize = 64;

/// A chunk, with the number of samples taken before it. That lets a subscriber that fell
/// behind say exactly how many it missed.
type Numbered = (u64, Arc<Chunk>);

pub struct State {
    pub report: Report,
    pub recent: Recent,
    feed: Option<broadcast::Sender<Numbered>>,
    taken: u64,
}

pub struct Hub {
    pub started: UnixNs,
    pub frequency: u32,
    pub stream_slots: Arc<Semaphore>,
    state: Mutex<State>,
}

fn taken(chunk: &Chunk) -> u64 {
    chunk.samples().len() as u64 + chunk.lost
}

impl Hub {
    pub fn new(frequency: u32) -> Self {
        let feed = Some(broadcast::Sender::new(FEED_CHUNKS));
        Self {
            started: WallOffset::now().wall(MonotonicNs::now()),
            frequency,
            stream_slots: Arc::new(Semaphore::new(MAX_STREAMS)),
            state: Mutex::new(State {
                report: Report::default(),
                recent: Recent::default(),
                feed,
                taken: 0,
            }),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn publish(&self, update: Update) {
        let mut state = self.state();
        for diagnosis in &update.report.diagnoses {
            if !state.report.diagnoses.iter().any(|known| known.code == diagnosis.code) {
                tracing::warn!("some frames have no name: {}", diagnosis.message);
            }
        }
        state.report = update.report;
        for chunk in update.chunks {
            if let Err(error) = state.recent.append(&chunk) {
                tracing::error!("a second is missing from the recent samples: {error}");
            }
            let before = state.taken;
            state.taken += taken(&chunk);
            if let Some(feed) = &state.feed {
                // It fails only when nobody is watching.
                let _ = feed.send((before, Arc::new(chunk)));
            }
        }
    }

    /// `None` once the daemon is stopping.
    pub fn subscribe(&self) -> Option<Subscription> {
        let state = self.state();
        Some(Subscription { feed: state.feed.as_ref()?.subscribe(), taken: state.taken })
    }

    pub fn end_streams(&self) {
        self.state().feed = None;
    }
}

pub struct Subscription {
    feed: broadcast::Receiver<Numbered>,
    taken: u64,
}

impl Subscription {
    /// The next chunk, and the samples missed since the previous one, its own lost ones included.
    pub async fn next(&mut self) -> Option<(Arc<Chunk>, u64)> {
        loop {
            match self.feed.recv().await {
                Ok((before, chunk)) => {
                    let missed = before - self.taken + chunk.lost;
                    self.taken = before + taken(&chunk);
                    return Some((chunk, missed));
                }
                Err(broadcast::error::RecvError::Lagged(_)) => {}
                Err(broadcast::error::RecvError::Closed) => return None,
            }
        }
    }
}
