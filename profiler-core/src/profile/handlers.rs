//! Charges each sample to a bytecode handler, or to a bucket that says why there is none.

use super::{Category, Frame, FrameKind, Tier};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bucket<'a> {
    Handler(&'a str),
    EntryTrampoline,
    Misattributed,
    Compiler,
    Gc,
    Jit,
    Other,
    /// V8's builtins were not found in the build, so it may be in any handler.
    Unknown,
}

impl<'a> Bucket<'a> {
    pub fn name(self) -> &'a str {
        if let Self::Handler(name) = self { name } else { self.fixed_name().unwrap_or_default() }
    }

    /// `None` for a handler.
    pub(super) fn fixed_name(self) -> Option<&'static str> {
        Some(match self {
            Self::Handler(_) => return None,
            Self::EntryTrampoline => "[entry trampoline]",
            Self::Misattributed => "[misattributed]",
            Self::Compiler => "[compiler]",
            Self::Gc => "[gc]",
            Self::Jit => "[jit]",
            Self::Other => "[other]",
            Self::Unknown => "[unknown]",
        })
    }
}

/// Whether a bucket's name stands for time in the interpreter.
pub fn is_shown_by_default(name: &str) -> bool {
    !name.starts_with('[') || name == Bucket::EntryTrampoline.name()
}

/// Reads a stack from its leaf; the first match decides. Also says how many frames, from the
/// leaf, ran on the bucket's behalf.
pub fn classify<'a>(stack: impl ExactSizeIterator<Item = &'a Frame>) -> (Bucket<'a>, usize) {
    let depth = stack.len();
    let (mut compiling, mut in_known_compiler) = (false, false);
    let mut may_be_in_handler = false;
    for (index, frame) in stack.enumerate() {
        may_be_in_handler |= frame.may_be_builtin();
        let may_be_interpreted = || {
            frame.tier == Some(Tier::Interpreted)
                || frame.kind == FrameKind::UnnamedJit
                || frame.may_be_builtin() && frame.category == Some(Category::Unknown)
        };
        if may_be_in_handler && may_be_interpreted() {
            return (Bucket::Unknown, index);
        }
        // An interpreted function's frame is its own copy of the trampoline.
        if frame.is_shared_trampoline() || frame.tier == Some(Tier::Interpreted) {
            let bucket = if index == 0 { Bucket::EntryTrampoline } else { Bucket::Misattributed };
            return (bucket, index);
        }
        match frame.kind {
            FrameKind::Handler => return (Bucket::Handler(&frame.name), index),
            FrameKind::Javascript | FrameKind::Wasm | FrameKind::UnnamedJit => {
                return (Bucket::Jit, index + 1);
            }
            _ if compiling && frame.is_c_entry() => return (Bucket::Compiler, index),
            _ if frame.activity() == Some(Category::Gc) => return (Bucket::Gc, index + 1),
            _ => compiling |= frame.activity() == Some(Category::Compile),
        }
        in_known_compiler |= frame.category == Some(Category::Compile);
    }
    // Most of Chrome's compiling is on other threads, or for a script that has yet to run.
    (if in_known_compiler { Bucket::Compiler } else { Bucket::Other }, depth)
}
