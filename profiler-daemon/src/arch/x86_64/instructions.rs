//! Finds calls, jumps and references in machine code.

use crate::arch::Jump;
use iced_x86::{Code, Decoder, DecoderOptions, Instruction};

/// What compilers put between functions.
pub const PADDING: u8 = 0xcc;
/// `lea register, [rip + distance]`
pub const REFERENCE_BYTES: usize = 7;
const LEA: u8 = 0x8d;
const CALL: u8 = 0xe8;
pub const JUMP: u8 = 0xe9;

/// A few are bytes of other instructions.
pub fn callees(start: u64, code: &[u8]) -> impl Iterator<Item = u64> {
    memchr::memchr2_iter(CALL, JUMP, code).filter_map(move |offset| {
        let [_, distance @ ..] = *code[offset..].first_chunk::<5>()?;
        Some((start + offset as u64 + 5).wrapping_add_signed(i32::from_le_bytes(distance).into()))
    })
}

pub fn first_callee(start: u64, code: &[u8]) -> Option<u64> {
    let mut instructions = Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter();
    let call =
        instructions.find(|it| matches!(it.code(), Code::Call_rel32_64 | Code::Jmp_rel32_64));
    Some(call?.near_branch_target())
}

/// A few are bytes of other instructions.
pub fn references(start: u64, code: &[u8]) -> impl Iterator<Item = (u64, u64)> {
    memchr::memchr_iter(LEA, code).filter_map(move |opcode| {
        let offset = opcode.checked_sub(1)?;
        let [prefix, _, operands, distance @ ..] =
            *code[offset..].first_chunk::<REFERENCE_BYTES>()?;
        let site = start + offset as u64;
        let target = (site + REFERENCE_BYTES as u64)
            .wrapping_add_signed(i32::from_le_bytes(distance).into());
        (matches!(prefix, 0x48 | 0x4c) && operands & 0xc7 == 5).then_some((site, target))
    })
}

pub fn jumps(code: &[u8]) -> Vec<Jump> {
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let (mut jumps, mut instruction) =
        (Vec::with_capacity(code.len() / 16), Instruction::default());
    while decoder.can_decode() {
        decoder.decode_out(&mut instruction);
        let is_conditional = instruction.is_jcc_short_or_near();
        if (is_conditional || instruction.is_jmp_short_or_near())
            && let Ok(to) = instruction.near_branch_target().try_into()
        {
            jumps.push(Jump { from: instruction.ip32(), to, is_conditional });
        }
    }
    jumps
}
