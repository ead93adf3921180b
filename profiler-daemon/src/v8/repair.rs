//! Recovers the caller of a leaf that has no frame of its own. The frame pointer is then still
//! the caller's, so a plain walk skips it, and its return address is on top of the stack.

use renderprof_core::profile::FrameKind;
use renderprof_ebpf::{CODE_BEFORE, LeafState};

/// `push rbp; mov rbp, rsp`, in both encodings.
const PROLOGUES: [[u8; 4]; 2] = [[0x55, 0x48, 0x89, 0xe5], [0x55, 0x48, 0x8b, 0xec]];
/// `mov rsp, rbp; pop rbp`, in both encodings.
const EPILOGUES: [[u8; 4]; 2] = [[0x48, 0x8b, 0xe5, 0x5d], [0x48, 0x89, 0xec, 0x5d]];
const RETURN: u8 = 0xc3;
const RETURN_AND_POP: u8 = 0xc2;

/// The return address that the walk may have skipped. It is to be trusted only if it lies in code.
pub fn skipped_caller(leaf: FrameKind, state: &LeafState) -> Option<u64> {
    let [top, second] = state.stack_top;
    let (before, after) = state.code.split_at(CODE_BEFORE);
    if PROLOGUES.iter().any(|prologue| state.code[CODE_BEFORE - 1..].starts_with(prologue)) {
        return Some(second);
    }
    if matches!(after[0], RETURN | RETURN_AND_POP)
        || PROLOGUES.iter().any(|code| after.starts_with(code))
    {
        return Some(top);
    }
    // A frame of V8's own has a type where a JavaScript function's has its context, which is odd.
    let in_javascript_frame = state.sp != state.bp && state.frame_marker & 1 == 1;
    match leaf {
        // Most handlers and many builtins never push a frame.
        FrameKind::Handler | FrameKind::Builtin | FrameKind::Stub if in_javascript_frame => {
            Some(if top == state.bp { second } else { top })
        }
        // Functions lack theirs only while they are entered and left.
        FrameKind::Javascript | FrameKind::Wasm | FrameKind::UnnamedJit => {
            let holds = |code: &[u8], wanted: &[[u8; 4]]| {
                code.array_windows().any(|window| wanted.contains(window))
            };
            (holds(after, &PROLOGUES) || holds(before, &EPILOGUES)).then_some(top)
        }
        _ => None,
    }
}
