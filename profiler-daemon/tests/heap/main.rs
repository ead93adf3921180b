//! Reads heaps that were captured from two versions of Chromium. Needs no privileges.
#![cfg(test)]

mod damage;
mod memory;
mod reading;
mod snapshot;

use renderprof_core::profile::{Frame, FrameKind};
use renderprof_daemon::names::layer::Failure;
use snapshot::{Outcome, SNAPSHOTS, Snapshot};

impl Outcome {
    fn named(&self) -> impl Iterator<Item = &Frame> {
        let frames = self.stacks.iter().flat_map(|(_, frames)| frames);
        frames.filter(|frame| frame.kind == FrameKind::Javascript)
    }

    fn failed_checks(&self) -> Vec<&'static str> {
        self.heap.failures().map(Failure::check).collect()
    }

    /// A frame with a character offset is compared by its name alone.
    #[track_caller]
    fn assert_no_wrong_name(&self, snapshot: &Snapshot, case: &str) {
        for frame in self.named() {
            let is_right = snapshot.functions.iter().any(|(name, url, line, column)| {
                *name == frame.name
                    && (frame.character_offset.is_some()
                        || (url, *line, *column) == (&frame.url, frame.line, frame.column))
            });
            assert!(is_right, "{case}: {frame:?}");
        }
    }
}
