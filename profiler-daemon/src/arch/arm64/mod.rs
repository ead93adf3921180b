//! arm64.

mod function_starts;
mod instructions;
mod skipped_callers;

use super::{Architecture, EAGER_EXIT_BYTES, Facts, Jump, Leaf, ReadCode, SkippedCallers};
use instructions::{
    BYTES, CALL_TARGET, Flow, JUMP_TARGET, distance_to_constant, flow, flows, words,
};
use std::ops::Range;

pub struct Arm64;

/// Sparkplug code has loaded its bytecode within these.
const FIRST_BYTES: usize = 48;

/// The distance from the code's start, if it begins with a jump.
fn first_jump(code: &[u8]) -> Option<i64> {
    let (index, word) = (0..).zip(words(code)).find(|(_, word)| *word != CALL_TARGET)?;
    if let Flow::Jump(distance) = flow(word) { Some(4 * index + distance) } else { None }
}

fn callees(start: u64, code: &[u8]) -> impl Iterator<Item = u64> {
    flows(code).filter_map(move |(offset, flow)| match flow {
        Flow::Call(distance) | Flow::Jump(distance) => {
            Some((start + offset as u64).wrapping_add_signed(distance))
        }
        _ => None,
    })
}

impl Architecture for Arm64 {
    fn facts(&self) -> &'static Facts {
        &Facts {
            elf_machine: object::elf::EM_AARCH64,
            relative_relocation: object::elf::R_AARCH64_RELATIVE,
            dwarf: gimli::Vendor::AArch64,
            stack_pointer: gimli::AArch64::SP,
            frame_pointer: gimli::AArch64::X29,
            return_address: gimli::AArch64::X30,
            has_link_register: true,
            has_thread_locals_above: true,
            function_alignment: BYTES as u64,
            function_margin_bytes: function_starts::MARGIN_BYTES,
            reference_bytes: 256,
            longest_jump_bytes: BYTES as u32,
            root_bias: 256,
            short_call_reach: 128 << 20,
            // `blr x2`
            call_of_a_handler: &[0x40, 0x00, 0x3f, 0xd6],
        }
    }

    fn function_starts(&self, code: &[u8], inner: Range<usize>) -> Vec<usize> {
        function_starts::find(code, inner)
    }

    fn target_of_thunk(&self, start: u64, code: &[u8]) -> Option<u64> {
        Some(start.wrapping_add_signed(first_jump(code)?))
    }

    fn callees(&self, start: u64, code: &[u8]) -> Vec<u64> {
        callees(start, code).collect()
    }

    fn first_callee(&self, start: u64, code: &[u8]) -> Option<u64> {
        callees(start, code).next()
    }

    fn references(&self, start: u64, code: &[u8]) -> Vec<(u64, u64)> {
        instructions::references(start, code)
    }

    fn jumps(&self, code: &[u8]) -> Vec<Jump> {
        let jump = |(from, flow): (usize, Flow)| {
            let (Flow::Jump(distance) | Flow::Branch(distance)) = flow else { return None };
            let to = (from as i64 + distance).try_into().ok()?;
            Some(Jump { from: from as u32, to, is_conditional: matches!(flow, Flow::Branch(_)) })
        };
        flows(code).filter_map(jump).collect()
    }

    fn starts_with_a_jump(&self, code: ReadCode<'_>) -> bool {
        code(0, 2 * BYTES).is_some_and(|first| first_jump(&first).is_some())
    }

    fn first_constants(&self, code: ReadCode<'_>) -> Vec<u64> {
        let constant = |(offset, word): (u64, u32)| {
            let bytes = code(offset.checked_add_signed(distance_to_constant(word)?)?, 8)?;
            Some(u64::from_le_bytes(*bytes.first_chunk()?))
        };
        let first = code(0, FIRST_BYTES).unwrap_or_default();
        (0..).step_by(BYTES).zip(words(&first)).filter_map(constant).collect()
    }

    /// With control flow integrity, each begins with a mark that lets a jump land there.
    fn lazy_exit_bytes(&self, code: ReadCode<'_>, first: u32) -> Option<u32> {
        let is_marked = code(first.into(), BYTES)? == JUMP_TARGET.to_le_bytes();
        Some(EAGER_EXIT_BYTES + if is_marked { BYTES as u32 } else { 0 })
    }

    fn skipped_callers<'a>(&self, leaf: Leaf<'a, '_>) -> SkippedCallers<'a> {
        skipped_callers::find(leaf)
    }
}

#[cfg(test)]
mod tests;
