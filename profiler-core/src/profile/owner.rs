//! Which function answers for a sample.

use super::{Category, Frame, FrameKind, Tier};

const INTERPRETED: &str = "[interpreted function]";
const NO_SCRIPT: &str = "[no JavaScript]";

#[derive(Clone, Copy)]
pub enum Owner<'a> {
    /// With its depth in the stack.
    Frame(usize, &'a Frame),
    Bucket(&'static str),
    /// No function is on the stack.
    Category(Category),
}

/// An [`Owner`] that borrows nothing, so that a chunk can keep it.
#[derive(Clone, Copy, Debug)]
pub(super) enum OwnerPlace {
    Depth(usize),
    Bucket(&'static str),
    Category(Category),
}

impl OwnerPlace {
    pub fn in_stack<'a>(self, frame_at: impl FnOnce(usize) -> &'a Frame) -> Owner<'a> {
        match self {
            Self::Depth(depth) => Owner::Frame(depth, frame_at(depth)),
            Self::Bucket(name) => Owner::Bucket(name),
            Self::Category(category) => Owner::Category(category),
        }
    }
}

impl<'a> Owner<'a> {
    pub(super) fn place(self) -> OwnerPlace {
        match self {
            Self::Frame(depth, _) => OwnerPlace::Depth(depth),
            Self::Bucket(name) => OwnerPlace::Bucket(name),
            Self::Category(category) => OwnerPlace::Category(category),
        }
    }

    /// The nearest function above the leaf, unless garbage collection comes first. A function
    /// with no name still counts: passing it over would blame its caller.
    pub(super) fn of_stack(
        mut stack: impl Iterator<Item = &'a Frame> + Clone,
        category: impl FnOnce() -> Category,
    ) -> Self {
        for (depth, frame) in stack.clone().enumerate() {
            if frame.kind.is_guest_code() {
                return Self::Frame(depth, frame);
            } else if frame.is_shared_trampoline() {
                return Self::Bucket(INTERPRETED);
            } else if frame.activity() == Some(Category::Gc) {
                return Self::Bucket(Category::Gc.bracketed());
            }
        }
        match (category(), stack.next()) {
            (_, None) => Self::Bucket("[no stack]"),
            (Category::Other, Some(leaf)) => Self::Frame(0, leaf),
            (category, Some(leaf))
                if category.is_a_duty()
                    && leaf.kind == FrameKind::Native
                    && !leaf.name.is_empty() =>
            {
                Self::Frame(0, leaf)
            }
            (category, _) => Self::Category(category),
        }
    }

    /// Only a stack that has such a frame can be unnamed.
    pub fn may_be_unnamed_with(frame: &Frame) -> bool {
        frame.lacks_function_name() || frame.is_unknown()
    }

    /// Whether its row among functions stands for a name that is missing. Every share that is
    /// called unnamed is of these samples.
    pub fn is_unnamed(self) -> bool {
        match self {
            Self::Frame(_, frame) => Self::may_be_unnamed_with(frame),
            Self::Bucket(name) => name == INTERPRETED,
            Self::Category(category) => category == Category::Unknown,
        }
    }

    /// Its row among functions: a frame with its depth, or else a name in brackets.
    pub fn function(self) -> Result<(usize, &'a Frame), &'static str> {
        match self {
            Self::Frame(depth, frame) => Ok((depth, frame)),
            Self::Bucket(name) => Err(name),
            Self::Category(category) => Err(category.bracketed()),
        }
    }

    /// Its row among tiers.
    pub fn tier_name(self) -> &'a str {
        match self {
            Self::Bucket(INTERPRETED) => Tier::Interpreted.word(),
            Self::Bucket(name) => name,
            Self::Category(Category::Unknown) => Category::Unknown.bracketed(),
            Self::Category(_) => NO_SCRIPT,
            Self::Frame(_, frame) => match (frame.tier, frame.kind) {
                (Some(tier), _) => tier.word(),
                (None, FrameKind::Regexp) => "[regexp]",
                (None, FrameKind::Javascript | FrameKind::Wasm) => "[unknown tier]",
                (None, FrameKind::UnnamedJit) => frame.display_name(),
                (None, _) => NO_SCRIPT,
            },
        }
    }
}
