//! The innermost frames of a stack. The leaf may have no frame of its own: the frame pointer is
//! then a caller's, and so is the function that the sampler read there.

use super::{Namer, Subject, WalkedFrame, call_site};
use crate::arch::{Leaf, SkippedCallers};
use renderprof_core::profile::{FrameId, FrameKind, Tier};

impl Namer {
    pub(super) fn push_leaf(&mut self, address: u64, subject: &mut Subject<'_>) {
        let sample = subject.sample;
        let own = sample.functions.first().filter(|function| function.depth == 0);
        let named = self.user_frame(address, subject);
        let code = named.runs_script.then(|| subject.code_kind(address)).flatten();
        let leaf = match &code {
            Some((frame, _)) if named.kind == FrameKind::UnnamedJit => frame,
            _ => &self.frames()[named.id.index()],
        };
        // V8's code is called from V8's code, but for its few entry points.
        let mut may_return_to_native = matches!(leaf.kind, FrameKind::Native | FrameKind::Regexp);
        let (state, walked_caller) = (&sample.header.leaf, sample.user_addresses().get(1).copied());
        let SkippedCallers { addresses: mut skipped, may_be_stale } = subject
            .life
            .dir
            .host
            .arch()
            .skipped_callers(Leaf { frame: leaf, state, walked_caller });

        let frames_function = subject.function_of(own);
        let is_anothers_frame = frames_function.is_some_and(|function| match &code {
            Some((frame, Some(codes))) => {
                frame.tier >= Some(Tier::Maglev)
                    && codes.id != function.id
                    && subject.leaf_is_unchanged(address)
            }
            _ => !named.runs_script,
        });
        if is_anothers_frame && skipped.is_empty() {
            (skipped, may_return_to_native) = (&sample.header.leaf.stack_top[..1], false);
        }
        // Some builtins build a frame like a function's, whose top slot may still hold the address
        // that an earlier call returned to. No handler runs in such a frame.
        let is_builtins_frame = frames_function.is_none()
            && sample.header.leaf.frame_marker & 1 == 1
            && sample.functions.iter().any(|it| subject.function_of(Some(it)).is_some());

        let mut walked = WalkedFrame { address, is_call: false, named, function: None };
        let mut is_leaf = true;
        for address in skipped.iter().copied().map(call_site) {
            let named = self.user_frame(address, subject);
            if named.kind == FrameKind::Unknown
                || named.kind == FrameKind::Native && !may_return_to_native
                || named.kind == FrameKind::Handler && is_builtins_frame
                || may_be_stale && self.may_be_one_function(walked.named.id, named.id)
            {
                break;
            }
            self.push(walked, subject);
            (walked, is_leaf) =
                (WalkedFrame { address, is_call: true, named, function: None }, false);
        }
        let has_the_frame = walked.named.runs_script && !(is_leaf && is_anothers_frame);
        self.push(WalkedFrame { function: own.filter(|_| has_the_frame), ..walked }, subject);

        // A C++ frame can hold a function too, but then C++ called it.
        if let Some(own) = own.filter(|_| !has_the_frame && frames_function.is_some())
            && let Some(caller) = sample.user_addresses().get(1)
            && self.user_frame(call_site(*caller), subject).kind != FrameKind::Native
        {
            self.push_unplaced(own, subject);
        }
    }

    /// Without symbols, nothing is sure to tell where a function ends.
    fn may_be_one_function(&self, one: FrameId, other: FrameId) -> bool {
        let [one, other] = [one, other].map(|id| &self.frames()[id.index()]);
        (one.kind, &one.name, &one.module, one.category)
            == (other.kind, &other.name, &other.module, other.category)
    }
}
