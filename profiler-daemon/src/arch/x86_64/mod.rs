//! x86-64.

mod function_starts;
mod instructions;
mod skipped_callers;

use super::{Architecture, EAGER_EXIT_BYTES, Facts, Jump, Leaf, ReadCode, SkippedCallers};
use instructions::{JUMP, PADDING, REFERENCE_BYTES};
use std::ops::Range;

pub struct X86_64;

/// Sparkplug code has loaded its bytecode within these.
const FIRST_BYTES: usize = 32;

impl Architecture for X86_64 {
    fn facts(&self) -> &'static Facts {
        &Facts {
            elf_machine: object::elf::EM_X86_64,
            relative_relocation: object::elf::R_X86_64_RELATIVE,
            dwarf: gimli::Vendor::Default,
            stack_pointer: gimli::X86_64::RSP,
            frame_pointer: gimli::X86_64::RBP,
            return_address: gimli::X86_64::RA,
            has_link_register: false,
            has_thread_locals_above: false,
            function_alignment: function_starts::ALIGNMENT as u64,
            function_margin_bytes: 4,
            reference_bytes: REFERENCE_BYTES as u64 - 1,
            longest_jump_bytes: 6,
            root_bias: 128,
            short_call_reach: 2 << 30,
            // `call rcx`
            call_of_a_handler: &[0xff, 0xd1],
        }
    }

    fn function_starts(&self, code: &[u8], inner: Range<usize>) -> Vec<usize> {
        function_starts::find(code, inner)
    }

    fn target_of_thunk(&self, start: u64, code: &[u8]) -> Option<u64> {
        matches!(code, [JUMP, _, _, _, _, PADDING, PADDING, PADDING])
            .then(|| instructions::callees(start, code).next())?
    }

    fn callees(&self, start: u64, code: &[u8]) -> Vec<u64> {
        instructions::callees(start, code).collect()
    }

    fn first_callee(&self, start: u64, code: &[u8]) -> Option<u64> {
        instructions::first_callee(start, code)
    }

    fn references(&self, start: u64, code: &[u8]) -> Vec<(u64, u64)> {
        instructions::references(start, code).collect()
    }

    fn jumps(&self, code: &[u8]) -> Vec<Jump> {
        instructions::jumps(code)
    }

    fn starts_with_a_jump(&self, code: ReadCode<'_>) -> bool {
        code(0, 1).is_some_and(|first| first == [JUMP])
    }

    fn first_constants(&self, code: ReadCode<'_>) -> Vec<u64> {
        let first = code(0, FIRST_BYTES).unwrap_or_default();
        first.array_windows().map(|bytes| u64::from_le_bytes(*bytes)).collect()
    }

    fn lazy_exit_bytes(&self, _: ReadCode<'_>, _: u32) -> Option<u32> {
        Some(EAGER_EXIT_BYTES)
    }

    fn skipped_callers<'a>(&self, leaf: Leaf<'a, '_>) -> SkippedCallers<'a> {
        SkippedCallers {
            addresses: skipped_callers::find(leaf.frame, leaf.state),
            may_be_stale: false,
        }
    }
}
