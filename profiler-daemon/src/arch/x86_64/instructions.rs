//! Finds calls, jumps and references in machine code.

use iced_x86::{Code, Decoder, DecoderOptions, Instruction};

/// What compilers and V8 put between functions.
pub const PADDING: u8 = 0xcc;
/// In optimized code, an exit for deoptimization is one short call.
pub const DEOPT_EXIT_BYTES: u32 = 4;
pub const LONGEST_JUMP_BYTES: u32 = 6;
/// `lea register, [rip + distance]`
pub const REFERENCE_BYTES: usize = 7;
/// A jump and its padding.
pub const THUNK_BYTES: u64 = 8;
const LEA: u8 = 0x8d;
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;

/// Offsets in the code.
pub struct Jump {
    pub from: u32,
    pub to: u32,
    pub is_conditional: bool,
}

pub fn starts_with_a_jump(code: &[u8]) -> bool {
    code.first() == Some(&JUMP)
}

/// Where the code leads, if it is only a jump.
pub fn target_of_thunk(start: u64, code: &[u8]) -> Option<u64> {
    matches!(code, [JUMP, _, _, _, _, PADDING, PADDING, PADDING])
        .then(|| callees(start, code).next())?
}

/// Where the code calls or jumps to. A few are bytes of other instructions.
pub fn callees(start: u64, code: &[u8]) -> impl Iterator<Item = u64> {
    memchr::memchr2_iter(CALL, JUMP, code).filter_map(move |offset| {
        let [_, distance @ ..] = *code[offset..].first_chunk::<5>()?;
        Some((start + offset as u64 + 5).wrapping_add_signed(i32::from_le_bytes(distance).into()))
    })
}

/// Where its first call or jump leads.
pub fn first_callee(start: u64, code: &[u8]) -> Option<u64> {
    let mut instructions = Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter();
    let call =
        instructions.find(|it| matches!(it.code(), Code::Call_rel32_64 | Code::Jmp_rel32_64));
    Some(call?.near_branch_target())
}

/// Each instruction that loads an address, with that address. A few are bytes of other instructions.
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

/// In order of offset. Tables between instructions give a few false ones.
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
