//! The outer frames of the stack that a process had last. Most of its next stack repeats them.

use crate::event::{Identity, RawSample};
use renderprof_core::profile::FrameId;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Caller {
    pub return_address: u64,
    pub function: Option<Identity>,
    /// Its frames then begin with the mark of the cut.
    pub follows_cut: bool,
}

/// It holds only callers of a function, whose names depend on nothing nearer to the leaf.
#[derive(Default)]
pub struct KnownRoot {
    tid: u32,
    /// From the root on, each with the number of frames up to its own last.
    callers: Vec<(Caller, usize)>,
    frames: Vec<FrameId>,
}

impl KnownRoot {
    /// How many of the sample's outermost callers are known.
    pub fn shared_with(&self, sample: &RawSample) -> usize {
        let mut functions = sample.functions.iter().rev().peekable();
        let callers = sample.user_addresses().iter().enumerate().rev().map(|(depth, address)| {
            let function = functions.next_if(|function| function.depth == depth);
            Caller {
                return_address: *address,
                function: function.map(|function| function.identity),
                follows_cut: sample.is_cut_before(depth),
            }
        });
        let known = self.callers.iter().take_while(|_| self.tid == sample.header.tid);
        known.zip(callers).take_while(|((known, _), caller)| known == caller).count()
    }

    /// Keeps `kept` callers, and adds the `fresh` ones, each with where it starts in `stack`. Both are
    /// leaf first, and `stack` then gets the frames of those that were kept.
    pub fn complete(
        &mut self,
        tid: u32,
        kept: usize,
        fresh: &[(Caller, usize)],
        stack: &mut Vec<FrameId>,
    ) {
        self.tid = tid;
        self.callers.truncate(kept);
        self.frames.truncate(self.callers.last().map_or(0, |(_, frames)| *frames));
        stack.extend(self.frames.iter().rev());
        self.callers
            .extend(fresh.iter().rev().map(|(caller, start)| (*caller, stack.len() - start)));
        let length = self.callers.last().map_or(0, |(_, frames)| *frames);
        self.frames.extend(stack.iter().rev().take(length).skip(self.frames.len()));
    }

    /// For new code. A call's return address may lie just past its end.
    pub fn forget(&mut self, code: &Range<u64>) {
        let is_outside = |(caller, _): &&(Caller, usize)| {
            !(code.start..=code.end).contains(&caller.return_address)
        };
        self.callers.truncate(self.callers.iter().take_while(is_outside).count());
    }

    pub fn clear(&mut self) {
        self.callers.clear();
    }
}
