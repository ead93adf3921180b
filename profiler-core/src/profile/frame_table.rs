//! Interns frames, so that a stack is a list of small numbers.

use super::Frame;
use foldhash::HashMap;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// An index into one table of frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId(pub u32);

impl FrameId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Default)]
pub struct FrameTable {
    frames: Vec<Arc<Frame>>,
    // A hasher with a random seed, since a page chooses the keys.
    ids: HashMap<Arc<Frame>, FrameId>,
    /// By where each frame lies in memory, which finds it without reading it.
    ids_by_address: FxHashMap<usize, FrameId>,
    bytes: usize,
}

impl FrameTable {
    pub fn intern(&mut self, frame: Frame) -> FrameId {
        self.ids.get(&frame).copied().unwrap_or_else(|| self.push(Arc::new(frame)))
    }

    pub fn intern_shared(&mut self, frame: &Arc<Frame>) -> FrameId {
        let known =
            self.ids_by_address.get(&Arc::as_ptr(frame).addr()).or_else(|| self.ids.get(frame));
        known.copied().unwrap_or_else(|| self.push(Arc::clone(frame)))
    }

    fn push(&mut self, frame: Arc<Frame>) -> FrameId {
        let id = FrameId(self.frames.len() as u32);
        let position_url = frame.position.as_ref().map_or(0, |position| position.url.len());
        self.bytes += 2 * size_of::<Frame>()
            + frame.name.len()
            + frame.url.len()
            + frame.hint.len()
            + position_url;
        self.frames.push(Arc::clone(&frame));
        self.ids_by_address.insert(Arc::as_ptr(&frame).addr(), id);
        self.ids.insert(frame, id);
        id
    }

    pub fn frames(&self) -> &[Arc<Frame>] {
        &self.frames
    }

    /// Roughly how much memory the table takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
