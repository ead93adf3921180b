//! The frames already worked out for one process's addresses.

use super::known_root::KnownRoot;
use crate::names::v8_files::LoggedCode;
use renderprof_core::profile::{Frame, FrameId, FrameKind, FrameTable, Tier};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

const MAX_ADDRESSES: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct Named {
    pub id: FrameId,
    pub kind: FrameKind,
    /// The same frame with its source position, once that has been looked for.
    pub with_position: Option<FrameId>,
    /// The code is, or may be, a JavaScript function's.
    pub runs_script: bool,
    /// It is the interpreter's entry, or a function's own copy of that.
    pub is_interpreter: bool,
    pub may_be_builtin: bool,
}

impl Named {
    pub fn new(frame: Frame, table: &mut FrameTable) -> Self {
        let (kind, may_be_builtin) = (frame.kind, frame.may_be_builtin());
        let is_interpreter = frame.is_shared_trampoline() || frame.tier == Some(Tier::Interpreted);
        let runs_script =
            is_interpreter || matches!(kind, FrameKind::Javascript | FrameKind::UnnamedJit);
        Self {
            id: table.intern(frame),
            kind,
            with_position: None,
            runs_script,
            is_interpreter,
            may_be_builtin,
        }
    }
}

#[derive(Default)]
pub struct AddressCache {
    frames: FxHashMap<u64, Named>,
    /// Those that V8's files may give to new code.
    generated: BTreeSet<u64>,
    pub root: KnownRoot,
}

impl AddressCache {
    pub fn get(&self, address: u64) -> Option<Named> {
        self.frames.get(&address).copied()
    }

    pub fn insert(&mut self, address: u64, frame: Named) {
        if self.frames.len() >= MAX_ADDRESSES {
            self.clear();
        }
        self.frames.insert(address, frame);
    }

    pub fn insert_generated(&mut self, address: u64, frame: Named) {
        self.insert(address, frame);
        self.generated.insert(address);
    }

    /// Does nothing for an address that is not cached.
    pub fn set_position(&mut self, address: u64, with_position: FrameId) {
        self.frames.entry(address).and_modify(|named| named.with_position = Some(with_position));
    }

    pub fn make_way_for(&mut self, code: &LoggedCode) {
        if code.is_permanent() {
            return self.clear();
        }
        self.root.forget(&code.range());
        for address in self.generated.extract_if(code.range(), |_| true) {
            self.frames.remove(&address);
        }
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}
