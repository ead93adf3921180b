//! Recovers the caller of a leaf that has no frame of its own. The frame pointer is then still
//! the caller's, so a plain walk skips it, and its return address is on top of the stack.

use renderprof_core::profile::{Frame, FrameKind, Tier};
use renderprof_ebpf::{CODE_BEFORE, LeafState};

/// `push rbp; mov rbp, rsp`, in both encodings.
const PROLOGUES: [[u8; 4]; 2] = [[0x55, 0x48, 0x89, 0xe5], [0x55, 0x48, 0x8b, 0xec]];
/// `mov rsp, rbp; pop rbp`, in both encodings.
const EPILOGUES: [[u8; 4]; 2] = [[0x48, 0x8b, 0xe5, 0x5d], [0x48, 0x89, 0xec, 0x5d]];
const RETURN: u8 = 0xc3;
const RETURN_AND_POP: u8 = 0xc2;

pub fn find<'a>(leaf: &Frame, state: &'a LeafState) -> &'a [u64] {
    let both = &state.stack_top;
    let (top, second) = both.split_at(1);
    let (before, after) = state.code.split_at(CODE_BEFORE);
    let starts_prologue = |code: &[u8]| PROLOGUES.iter().any(|prologue| code.starts_with(prologue));
    if starts_prologue(&state.code[CODE_BEFORE - 1..]) {
        return second;
    }
    if starts_prologue(after) || matches!(after[0], RETURN | RETURN_AND_POP) {
        return top;
    }
    // A frame of V8's own has a type where a JavaScript function's has its context, which is odd.
    let in_javascript_frame = state.sp != state.bp && state.frame_marker & 1 == 1;
    let holds = |code: &[u8], wanted: &[[u8; 4]]| {
        code.array_windows().any(|window| wanted.contains(window))
    };
    match (leaf.kind, leaf.tier) {
        // Sparkplug code calls this to build its frame, so neither of the two has one yet.
        (FrameKind::Builtin, _) if leaf.name == "BaselineOutOfLinePrologue" => both,
        // Most handlers and many builtins never push a frame.
        (FrameKind::Handler | FrameKind::Builtin | FrameKind::Stub, _) if in_javascript_frame => {
            if top == [state.bp] {
                second
            } else {
                top
            }
        }
        // These tiers fill every slot of a frame, so a code address there is no leftover.
        (_, Some(Tier::Interpreted | Tier::Sparkplug)) => top,
        // Optimized code lacks its frame only while it is entered and left.
        (FrameKind::Javascript | FrameKind::Wasm | FrameKind::UnnamedJit, _)
            if holds(after, &PROLOGUES) || holds(before, &EPILOGUES) =>
        {
            top
        }
        _ => &[],
    }
}
