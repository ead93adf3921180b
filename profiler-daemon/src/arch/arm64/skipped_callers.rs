//! Recovers the caller of a leaf that has no frame of its own. Its return address is then still in
//! the link register. In a leaf with a frame, that register has the address that the frame holds too,
//! or else one in the leaf itself, from its last call.

use super::instructions::{Flow, POP_FRAME, PUSH_FRAME, SET_FRAME_POINTER, flow, words};
use crate::arch::{Leaf, SkippedCallers};
use renderprof_core::profile::FrameKind;
use renderprof_ebpf::CODE_BEFORE;

pub fn find<'a>(Leaf { frame, state, walked_caller }: Leaf<'a, '_>) -> SkippedCallers<'a> {
    let link = &state.stack_top[..1];
    let (before, after) = state.code.split_at(CODE_BEFORE);
    let runs_on = |word: &u32| matches!(flow(*word), Flow::Next | Flow::Branch(_));
    let is_entered_or_left =
        words(after).take_while(runs_on).any(|it| [PUSH_FRAME, SET_FRAME_POINTER].contains(&it))
            || words(before).rev().take_while(runs_on).any(|word| word == POP_FRAME);
    // A frame of V8's own has a type where a JavaScript function's has its context, which is odd.
    let in_javascript_frame = state.frame_marker & 1 == 1;
    match frame.kind {
        // One interpreted function may have called the other, and then both return to the same address.
        FrameKind::Handler if in_javascript_frame => {
            SkippedCallers { addresses: link, may_be_stale: false }
        }
        _ if is_entered_or_left && frame.kind != FrameKind::Native => {
            SkippedCallers { addresses: link, may_be_stale: false }
        }
        // Generated code has its frame at all other times.
        kind if kind.is_guest_code() || walked_caller == Some(link[0]) => SkippedCallers::default(),
        _ => SkippedCallers { addresses: link, may_be_stale: true },
    }
}
