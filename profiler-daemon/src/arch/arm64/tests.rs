//! The words are what GNU as makes of the instruction beside each.

use crate::arch::{ARM64, Leaf};
use proptest::{prelude::*, test_runner::RngSeed};
use renderprof_core::profile::{Frame, FrameKind};
use renderprof_ebpf::{CODE_BEFORE, LeafState};
use zerocopy::{FromZeros, IntoBytes};

const MOVE: u32 = 0xaa01_03e0; // mov x0, x1
const RETURN: u32 = 0xd65f_03c0; // ret
const SIGN: u32 = 0xd503_233f; // paciasp

#[test]
fn a_function_begins_where_no_code_runs_on_and_no_branch_leads() {
    let code: [u32; 12] = [
        0xd503_245f, // bti c
        0xb400_0060, // cbz x0, .+12
        MOVE,
        RETURN,
        SIGN, // The branch leads here, so this prologue is only late.
        RETURN,
        MOVE,        // A function with no prologue.
        0x1400_0001, // b .+4
        SIGN,        // That was a tail call.
        0x9400_1000, // bl .+16384
        SIGN,        // That call never returns.
        RETURN,
    ];
    assert_eq!(ARM64.function_starts(code.as_bytes(), 0..48), [0, 24, 32, 40]);
    assert_eq!(ARM64.function_starts(code.as_bytes(), 16..28), [24]);
}

#[test]
fn an_address_is_a_page_and_an_offset_unless_the_register_was_overwritten() {
    let code: [u32; 5] = [
        0xf0ff_ffe1, // adrp x1, .-4096
        MOVE,
        0x9104_8c22, // add x2, x1, #0x123
        0xf940_0021, // ldr x1, [x1]
        0x9100_2022, // add x2, x1, #8
    ];
    assert_eq!(ARM64.references(0x5010, code.as_bytes()), [(0x5018, 0x4123)]);
}

#[test]
fn each_kind_of_branch_is_a_jump() {
    // b.ne .+16, tbz w0, #3, .-4, cbnz x1, .+8, bl .+4 and b .-16
    let code: [u32; 5] = [0x5400_0081, 0x361f_ffe0, 0xb500_0041, 0x9400_0001, 0x17ff_fffc];
    let jumps =
        ARM64.jumps(code.as_bytes()).into_iter().map(|it| (it.from, it.to, it.is_conditional));
    assert_eq!(Vec::from_iter(jumps), [(0, 16, true), (4, 0, true), (8, 16, true), (16, 0, false)]);
}

#[test]
fn the_link_register_is_a_caller_only_while_the_leaf_may_lack_a_frame() {
    let skipped = |kind, next: u32, walked_caller| {
        let mut state =
            LeafState { stack_top: [0x1234, 0], frame_marker: 1, ..LeafState::new_zeroed() };
        state.code = zerocopy::transmute!([MOVE; 16]);
        state.code[CODE_BEFORE..][..4].copy_from_slice(next.as_bytes());
        let leaf = Leaf {
            frame: &Frame::unnamed(kind),
            state: &state,
            walked_caller: Some(walked_caller),
        };
        let skipped = ARM64.skipped_callers(leaf);
        (skipped.addresses == [0x1234]).then_some(skipped.may_be_stale)
    };
    assert_eq!(skipped(FrameKind::Handler, MOVE, 0x1234), Some(false));
    assert_eq!(skipped(FrameKind::Native, MOVE, 0x1234), None);
    assert_eq!(skipped(FrameKind::Native, MOVE, 0x9999), Some(true));
    assert_eq!(skipped(FrameKind::UnnamedJit, MOVE, 0x9999), None);
    // stp x29, x30, [sp, #-16]!
    assert_eq!(skipped(FrameKind::UnnamedJit, 0xa9bf_7bfd, 0x9999), Some(false));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_bytes_give_only_places_within_them(code: Vec<u8>, first in 0..40_usize, length in 0..200_usize) {
        let inner = 4 * first..4 * first + length;
        prop_assert!(ARM64.function_starts(&code, inner.clone()).iter().all(|it| inner.contains(it) && *it < code.len()));
        prop_assert!(ARM64.references(0, &code).iter().all(|(site, _)| *site < code.len() as u64));
        prop_assert!(ARM64.jumps(&code).is_sorted_by_key(|jump| jump.from));
        let read = |offset: u64, length| Some(code.get(offset as usize..)?.get(..length)?.to_vec());
        prop_assert!(ARM64.first_constants(&read).len() <= code.len() / 4);
    }
}
