//! Remembers what was worked out for a shared value by where it lies in memory. The chunks of one
//! file share their frames, and comparing frames by their text is slow.

use crate::profile::Frame;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Weak};

pub type FrameMemo<Value> = Memo<Frame, Value, { 1 << 16 }>;

/// It keeps each key's place from being used again, but not the key's text alive. It starts afresh
/// at `MAX_KEYS`.
pub struct Memo<Key, Value, const MAX_KEYS: usize>(FxHashMap<usize, (Weak<Key>, Value)>);

impl<Key, Value, const MAX_KEYS: usize> Default for Memo<Key, Value, MAX_KEYS> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<Key, Value: Copy, const MAX_KEYS: usize> Memo<Key, Value, MAX_KEYS> {
    pub fn bytes(&self) -> usize {
        self.0.len() * (size_of::<Key>() + 4 * size_of::<usize>() + size_of::<Value>())
    }

    pub fn get_or(&mut self, key: &Arc<Key>, work_out: impl FnOnce() -> Value) -> Value {
        if self.0.len() >= MAX_KEYS {
            self.0.clear();
        }
        let entry = self.0.entry(Arc::as_ptr(key).addr());
        entry.or_insert_with(|| (Arc::downgrade(key), work_out())).1
    }
}
