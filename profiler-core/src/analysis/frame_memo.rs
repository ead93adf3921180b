//! Remembers what was worked out for a frame by where it lies in memory. The chunks of one file
//! share their frames, and comparing frames by their text is slow.

use crate::profile::Frame;
use rustc_hash::FxHashMap;
use std::sync::Arc;

const MAX_FRAMES: usize = 1 << 16;

/// It holds each frame, so that no other can take its place.
pub struct FrameMemo<Value>(FxHashMap<usize, (Arc<Frame>, Value)>);

impl<Value> Default for FrameMemo<Value> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<Value: Copy> FrameMemo<Value> {
    pub fn get_or(&mut self, frame: &Arc<Frame>, work_out: impl FnOnce() -> Value) -> Value {
        if self.0.len() >= MAX_FRAMES {
            self.0.clear();
        }
        let entry = self.0.entry(Arc::as_ptr(frame).addr());
        entry.or_insert_with(|| (Arc::clone(frame), work_out())).1
    }
}
