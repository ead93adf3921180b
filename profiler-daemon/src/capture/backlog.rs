//! Events that are drained from the kernel and not yet named, up to a limit.

use crate::event::{Batch, Event};

pub struct Backlog {
    batch: Batch,
    bytes: usize,
    max_bytes: usize,
}

impl Backlog {
    pub fn new(max_bytes: usize) -> Self {
        Self { batch: Batch::default(), bytes: 0, max_bytes }
    }

    /// What does not fit is counted as lost.
    pub fn add(&mut self, new: Batch) {
        let batch = &mut self.batch;
        batch.events.reserve(new.events.len());
        for event in new.events {
            // Process events get extra room, as later names depend on them.
            let (room, lost) = match event {
                Event::Sample(_) => (self.max_bytes, &mut batch.losses.backlog),
                Event::Process { .. } => (2 * self.max_bytes, &mut batch.lost_process_events),
            };
            if self.bytes < room {
                self.bytes += event.bytes();
                batch.events.push(event);
            } else {
                *lost += 1;
            }
        }
        batch.losses += new.losses;
        batch.lost_process_events += new.lost_process_events;
        (batch.horizon, batch.wall_offset) = (new.horizon, new.wall_offset);
    }

    pub fn take(&mut self) -> Batch {
        self.bytes = 0;
        std::mem::take(&mut self.batch)
    }
}
