//! The memory and the turns that all queries share, so that none can cost the daemon its life.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tonic::Status;

/// The unit allows 1 GiB. The rest is for sampling, for the names of the slice that each query
/// reads, and for messages on their way.
const MAX_BYTES: usize = 320 << 20;
/// Queries of stacks leave this much to the others.
const BYTES_FOR_SUMS: usize = 64 << 20;
const TURNS_OF_A_LANE: usize = 3;
const MAX_QUERIES_OF_A_LANE: usize = 64;

/// Each lane has its own turns, so a crowd of slow queries holds up no quick one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// Those that rollups or the ledger can answer.
    Sums,
    Stacks,
}

pub struct Queue {
    /// One for each query that runs or waits.
    places: Arc<Semaphore>,
    turns: Semaphore,
    waiting: AtomicUsize,
}

pub struct QueryBudget {
    used_bytes: Arc<AtomicUsize>,
    queues: [Queue; 2],
}

impl Default for QueryBudget {
    fn default() -> Self {
        let queue = |()| Queue {
            places: Arc::new(Semaphore::new(MAX_QUERIES_OF_A_LANE)),
            turns: Semaphore::new(TURNS_OF_A_LANE),
            waiting: AtomicUsize::new(0),
        };
        Self { used_bytes: Arc::default(), queues: [(); 2].map(queue) }
    }
}

impl Lane {
    /// How long a client may read nothing while other queries wait for its turn.
    pub fn patience_in_a_crowd(self) -> Duration {
        Duration::from_secs(if self == Self::Sums { 1 } else { 5 })
    }
}

impl QueryBudget {
    pub fn queue(&self, lane: Lane) -> &Queue {
        &self.queues[lane as usize]
    }

    /// It holds nothing yet.
    pub fn share(&self, lane: Lane) -> Share {
        let max_bytes = MAX_BYTES - if lane == Lane::Stacks { BYTES_FOR_SUMS } else { 0 };
        Share { used_bytes: Arc::clone(&self.used_bytes), bytes: 0, max_bytes }
    }
}

impl Queue {
    pub fn join(&self) -> Result<OwnedSemaphorePermit, Status> {
        Arc::clone(&self.places).try_acquire_owned().map_err(|_| {
            Status::resource_exhausted(format!(
                "{MAX_QUERIES_OF_A_LANE} such queries are open already"
            ))
        })
    }

    /// Gives up when `cancelled` completes. The turn lasts until what this returns is dropped.
    pub async fn turn(&self, cancelled: impl Future<Output = ()>) -> Option<SemaphorePermit<'_>> {
        self.waiting.fetch_add(1, Relaxed);
        let turn = tokio::select! {
            turn = self.turns.acquire() => turn.ok(),
            () = cancelled => None,
        };
        self.waiting.fetch_sub(1, Relaxed);
        turn
    }

    pub fn is_crowded(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }
}

/// The memory that one query holds. It is given back when this is dropped.
pub struct Share {
    used_bytes: Arc<AtomicUsize>,
    bytes: usize,
    /// For all queries together.
    max_bytes: usize,
}

impl Share {
    /// Takes what the query holds in all by now. Two queries that waited for each other's memory
    /// would wait for ever, so one is refused.
    pub fn resize(&mut self, bytes: usize) -> Result<(), Status> {
        let with_it = |used: usize| {
            Some(used - self.bytes + bytes)
                .filter(|all| *all <= self.max_bytes || bytes <= self.bytes)
        };
        match self.used_bytes.fetch_update(Relaxed, Relaxed, with_it) {
            Ok(_) => self.bytes = bytes,
            Err(_) => {
                let advice = if bytes > self.max_bytes { "" } else { "try again later, or " };
                return Err(Status::resource_exhausted(format!(
                    "queries share {} MiB of memory, and this one needs more than is left: \
                     {advice}ask for less",
                    self.max_bytes >> 20
                )));
            }
        }
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.used_bytes.fetch_sub(self.bytes, Relaxed);
    }
}
