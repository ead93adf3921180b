//! Limits what one process's stacks add to history. Real programs make the same calls again and
//! again, so their stacks compress well. Deep stacks of random calls do not.

use renderprof_core::profile::{Frame, FrameId, FrameKind, FrameTable, ends_to_keep};

/// A surprise is a frame that did not follow its two callers the last time. It takes about two bytes.
const FIRST_SURPRISES: u32 = 4 << 20;
const SURPRISES_PER_SAMPLE: u32 = 32;
/// A stack with no more surprises than this is never cut.
const USUAL_SURPRISES: u32 = 64;
const DEPTH_PAST_THE_ALLOWANCE: usize = 32;
const GUESSES: usize = 1 << 12;

#[derive(Default)]
pub struct StackAllowance {
    spent: u32,
    /// By a hash of two callers: the frame that followed them.
    guesses: Vec<u32>,
    /// History does not store again the root that a stack shares with the one before.
    previous: Vec<FrameId>,
}

impl StackAllowance {
    /// Cuts the middle out of a stack that is past the allowance, and says whether it did.
    pub fn limit(&mut self, stack: &mut Vec<FrameId>, table: &mut FrameTable) -> bool {
        self.spent = self.spent.saturating_sub(SURPRISES_PER_SAMPLE);
        if stack.len() <= USUAL_SURPRISES as usize {
            return false;
        }
        let surprises = self.surprises(stack);
        let is_over = surprises > USUAL_SURPRISES && self.spent + surprises > FIRST_SURPRISES;
        let ends = ends_to_keep(stack.len(), DEPTH_PAST_THE_ALLOWANCE).filter(|_| is_over);
        let cost = if is_over { DEPTH_PAST_THE_ALLOWANCE as u32 } else { surprises };
        self.spent = (self.spent + cost).min(FIRST_SURPRISES);
        if let Some((leaf, root)) = ends {
            let cut = table.intern(Frame::unnamed(FrameKind::Cut));
            stack.splice(leaf..stack.len() - root, [cut]);
        }
        is_over
    }

    fn surprises(&mut self, stack: &[FrameId]) -> u32 {
        self.guesses.resize(GUESSES, 0);
        let roots = stack.iter().rev().zip(self.previous.iter().rev());
        let shared = roots.take_while(|(own, earlier)| own == earlier).count();
        stack.clone_into(&mut self.previous);
        let mut surprises = 0;
        for [frame, caller, outer] in stack[..stack.len() - shared].array_windows() {
            let hash = (caller.0 ^ outer.0.rotate_left(16)).wrapping_mul(0x9e37_79b1);
            let guess = &mut self.guesses[(hash >> (u32::BITS - GUESSES.ilog2())) as usize];
            surprises += u32::from(std::mem::replace(guess, frame.0) != frame.0);
        }
        surprises
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frames that are kept of the last of 20,000 stacks.
    fn last_depth(mut frame_at: impl FnMut(u32) -> u32) -> usize {
        let (mut allowance, mut table) = (StackAllowance::default(), FrameTable::default());
        let depths = (0..20_000).map(|_| {
            let mut stack = Vec::from_iter((0..1000).map(|depth| FrameId(frame_at(depth))));
            allowance.limit(&mut stack, &mut table);
            stack.len()
        });
        depths.fold(0, |_, depth| depth)
    }

    #[test]
    fn only_deep_stacks_that_never_repeat_are_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        assert_eq!(last_depth(|_| random.u32(..500)), DEPTH_PAST_THE_ALLOWANCE);
        assert_eq!(
            last_depth(|depth| if depth < 30 { random.u32(..500) } else { depth % 70 }),
            1000
        );
    }
}
