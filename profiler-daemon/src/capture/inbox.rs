//! The bounded hand-over from the thread that drains the kernel to the one that names frames.

use crate::event::{Batch, Event};
use std::{
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

#[derive(Default)]
struct State {
    batch: Option<Batch>,
    bytes: usize,
    closed: bool,
}

pub struct Inbox {
    max_bytes: usize,
    state: Mutex<State>,
    filled: Condvar,
    closing: Condvar,
}

impl Inbox {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, state: Mutex::default(), filled: Condvar::new(), closing: Condvar::new() }
    }

    /// Adds to what is waiting. Never blocks: what does not fit is counted as lost.
    pub fn put(&self, new: Batch) {
        let mut guard = self.lock();
        let state = &mut *guard;
        let batch = state.batch.get_or_insert_default();
        for event in new.events {
            // Process events get extra room, as later names depend on them.
            let (room, lost) = match event {
                Event::Sample(_) => (self.max_bytes, &mut batch.losses.backlog),
                Event::Process { .. } => (2 * self.max_bytes, &mut batch.lost_process_events),
            };
            if state.bytes < room {
                state.bytes += event.bytes();
                batch.events.push(event);
            } else {
                *lost += 1;
            }
        }
        batch.losses += new.losses;
        batch.lost_process_events += new.lost_process_events;
        (batch.horizon, batch.wall_offset, batch.is_last) =
            (new.horizon, new.wall_offset, new.is_last);
        drop(guard);
        self.filled.notify_one();
    }

    /// Waits for a batch.
    pub fn take(&self) -> Batch {
        let waited = self.filled.wait_while(self.lock(), |state| state.batch.is_none());
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        state.bytes = 0;
        state.batch.take().unwrap_or_default()
    }

    /// Asks for one last batch.
    pub fn close(&self) {
        self.lock().closed = true;
        self.closing.notify_one();
    }

    /// Sleeps for that long, unless the inbox is closed first.
    pub fn stays_open_for(&self, duration: Duration) -> bool {
        let waited = self.closing.wait_timeout_while(self.lock(), duration, |state| !state.closed);
        !waited.unwrap_or_else(PoisonError::into_inner).0.closed
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
