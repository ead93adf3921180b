//! Where C++ functions begin, in code without symbols. Nothing pads them, and many have no prologue.
//! But no code runs on into a function's start, and no branch of the function before it leads there.

use super::instructions::{
    BYTES, CALL_TARGET, Flow, JUMP_TARGET, NO_OPERATION, SIGN_RETURN_ADDRESS, flow, flows,
    makes_room_on_the_stack, words,
};
use std::ops::Range;

/// Few functions are longer, so this shows all the branches that lead into a range.
pub const MARGIN_BYTES: u64 = 16 << 10;

/// The later ones say more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ReachedBy {
    Nothing,
    /// That may be a tail call.
    Jump,
    Branch,
    Call,
}

pub fn find(code: &[u8], inner: Range<usize>) -> Vec<usize> {
    let mut reached = vec![ReachedBy::Nothing; inner.len() / BYTES];
    for (offset, flow) in flows(code) {
        let (distance, by) = match flow {
            Flow::Call(distance) => (distance, ReachedBy::Call),
            Flow::Branch(distance) => (distance, ReachedBy::Branch),
            Flow::Jump(distance) => (distance, ReachedBy::Jump),
            _ => continue,
        };
        let target = offset.wrapping_add_signed(distance as isize).wrapping_sub(inner.start);
        reached.get_mut(target / BYTES).into_iter().for_each(|known| *known = by.max(*known));
    }

    let before =
        words(code.get(..inner.start).unwrap_or_default()).rfind(|word| *word != NO_OPERATION);
    let (mut previous, mut starts) = (before.map_or(Flow::Trap, flow), Vec::new());
    let inner_words = words(code.get(inner.start..).unwrap_or_default()).zip(reached);
    for (offset, (word, reached)) in inner.step_by(BYTES).zip(inner_words) {
        let is_prologue = word == SIGN_RETURN_ADDRESS || makes_room_on_the_stack(word);
        let is_start = match (previous, reached) {
            _ if word == NO_OPERATION => continue,
            _ if word == CALL_TARGET => true,
            (_, ReachedBy::Call) => true,
            (Flow::Next | Flow::Branch(_), _) | (_, ReachedBy::Branch) => false,
            // The function before it may end with a call that never returns.
            (Flow::Call(_), _) | (_, ReachedBy::Jump) => is_prologue,
            (_, ReachedBy::Nothing) => word != JUMP_TARGET && flow(word) != Flow::Trap,
        };
        starts.extend(is_start.then_some(offset));
        previous = flow(word);
    }
    starts
}
