//! Interns frames, so that a stack is a list of small numbers.

use super::Frame;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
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
    /// The same again. Its hasher has a random seed, since a page chooses the keys.
    set: IndexSet<Arc<Frame>, RandomState>,
    /// By where each frame lies in memory, which finds it without reading it.
    ids_by_address: FxHashMap<usize, FrameId>,
    bytes: usize,
}

impl FrameTable {
    pub fn intern(&mut self, frame: Frame) -> FrameId {
        let known = self.set.get_index_of(&frame).map(|index| FrameId(index as u32));
        known.unwrap_or_else(|| self.insert(&Arc::new(frame)))
    }

    pub fn intern_shared(&mut self, frame: &Arc<Frame>) -> FrameId {
        let known = self.ids_by_address.get(&Arc::as_ptr(frame).addr()).copied();
        known.unwrap_or_else(|| self.insert(frame))
    }

    fn insert(&mut self, frame: &Arc<Frame>) -> FrameId {
        let (index, is_new) = self.set.insert_full(Arc::clone(frame));
        let id = FrameId(index as u32);
        if !is_new {
            return id;
        }
        let position_url = frame.position.as_ref().map_or(0, |position| position.url.len());
        self.bytes += 2 * size_of::<Frame>()
            + frame.name.len()
            + frame.url.len()
            + frame.hint.len()
            + position_url;
        self.frames.push(Arc::clone(frame));
        self.ids_by_address.insert(Arc::as_ptr(frame).addr(), id);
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
