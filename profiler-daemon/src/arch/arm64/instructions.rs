//! Decodes the few instructions that matter here. Each is one word with fixed fields, so a mask tells
//! it, and a whole executable is searched far faster than a disassembler could.

pub const BYTES: usize = 4;
/// `bti c` and `bti j`: where a call, or a jump, through a register may land.
pub const CALL_TARGET: u32 = 0xd503_245f;
pub const JUMP_TARGET: u32 = 0xd503_249f;
/// `paciasp`, with which compilers sign the return address.
pub const SIGN_RETURN_ADDRESS: u32 = 0xd503_233f;
pub const NO_OPERATION: u32 = 0xd503_201f;
/// `stp x29, x30, [sp, #-16]!`, `mov x29, sp` and `ldp x29, x30, [sp], #16`.
pub const PUSH_FRAME: u32 = 0xa9bf_7bfd;
pub const SET_FRAME_POINTER: u32 = 0x9100_03fd;
pub const POP_FRAME: u32 = 0xa8c1_7bfd;
const PAGE_BITS: u32 = 12;

/// Distances are in bytes, from the instruction itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Call(i64),
    Jump(i64),
    /// It jumps only under some condition.
    Branch(i64),
    /// A return, or a jump through a register.
    Leave,
    Trap,
    Next,
}

pub fn words(code: &[u8]) -> impl DoubleEndedIterator<Item = u32> + Clone {
    code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
}

/// Those of the group that has all calls, jumps and branches, each with its offset.
pub fn flows(code: &[u8]) -> impl Iterator<Item = (usize, Flow)> {
    let of_group = words(code).enumerate().filter(|(_, word)| word >> 26 & 0b111 == 0b101);
    of_group.map(|(index, word)| (BYTES * index, flow(word)))
}

/// The signed field of so many bits that begins at this bit.
fn field(word: u32, lowest: u32, bits: u32) -> i64 {
    i64::from((word << (32 - lowest - bits)) as i32 >> (32 - bits))
}

pub fn flow(word: u32) -> Flow {
    match word {
        _ if word >> 26 == 0b10_0101 => Flow::Call(4 * field(word, 0, 26)),
        _ if word >> 26 == 0b00_0101 => Flow::Jump(4 * field(word, 0, 26)),
        // `b.cond`, `cbz` and `cbnz`
        _ if word >> 24 == 0x54 || word >> 25 & 0x3f == 0b01_1010 => {
            Flow::Branch(4 * field(word, 5, 19))
        }
        // `tbz` and `tbnz`
        _ if word >> 25 & 0x3f == 0b01_1011 => Flow::Branch(4 * field(word, 5, 14)),
        // `br` and `ret`, with or without a check of the signature
        _ if word & 0xfebf_0000 == 0xd61f_0000 => Flow::Leave,
        // `brk`, `hlt` and `udf`
        _ if matches!(word & 0xffe0_001f, 0xd420_0000 | 0xd440_0000) || word >> 16 == 0 => {
            Flow::Trap
        }
        _ => Flow::Next,
    }
}

/// `ldr xN, label`: the distance to the constant that it loads.
pub fn distance_to_constant(word: u32) -> Option<i64> {
    (word >> 24 == 0x58).then(|| 4 * field(word, 5, 19))
}

/// `sub sp, sp, #N`, or a store that lowers the stack pointer.
pub fn makes_room_on_the_stack(word: u32) -> bool {
    word & 0xff80_03ff == 0xd100_03ff || word & 0xffe0_03e0 == 0xa9a0_03e0
}

/// An address takes two instructions, with others between them: `adrp` for its page, and `add` for
/// the rest. A near one takes only `adr`.
pub fn references(start: u64, code: &[u8]) -> Vec<(u64, u64)> {
    let (mut pages, mut references) = ([None::<u64>; 32], Vec::new());
    for (site, word) in (start..).step_by(BYTES).zip(words(code)) {
        let written = word as usize % 32;
        let distance = || field(word, 5, 19) << 2 | i64::from(word >> 29 & 3);
        if word & 0x9f00_0000 == 0x9000_0000 {
            let page = site >> PAGE_BITS << PAGE_BITS;
            pages[written] = Some(page.wrapping_add_signed(distance() << PAGE_BITS));
            continue;
        } else if word & 0x9f00_0000 == 0x1000_0000 {
            references.push((site, site.wrapping_add_signed(distance())));
        } else if word >> 22 == 0b10_0100_0100 {
            let page = pages[word as usize >> 5 & 31];
            references.extend(page.map(|page| (site, page | u64::from(word >> 10 & 0xfff))));
        }
        // Branches and vector instructions have this bit, and write no general register.
        if word >> 26 & 1 == 0 {
            pages[written] = None;
        }
    }
    references
}
