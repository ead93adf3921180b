//! Follows user frame pointers. Copying the stack a window at a time is far cheaper than a
//! read per frame, and unlike `bpf_get_stack` it goes deeper than 127 frames.

use crate::Scratch;
use aya_ebpf::{
    bindings::pt_regs,
    helpers::{bpf_loop, generated::bpf_probe_read_user},
};
use core::{ffi::c_void, ptr::read_volatile};
use renderprof_ebpf::{CODE_BEFORE, MAX_USER_FRAMES};

const PAGE_BYTES: u64 = 4096;
const WINDOW_WORDS: usize = 128;
const WINDOW_BYTES: u64 = 8 * WINDOW_WORDS as u64;
/// A saved frame pointer and a return address.
const LINK_BYTES: u64 = 16;
const CODE_SEGMENT_64_BIT: u16 = 0x33;

const CONTINUE: u64 = 0;
const STOP: u64 = 1;

#[repr(C)]
pub struct State {
    frame_pointer: u64,
    window_start: u64,
    window_end: u64,
    window: [u64; WINDOW_WORDS],
}

/// Appends the user addresses to the record, and fills in the leaf's state.
#[inline(always)]
pub fn user_stack(scratch: &mut Scratch, registers: &pt_regs) {
    let (ip, sp, bp) = (registers.rip, registers.rsp, registers.rbp);
    let header = &mut scratch.record.header;
    header.user_frames = 0;
    header.cut = 0;
    header.leaf.sp = sp;
    header.leaf.bp = bp;
    read_user(&mut header.leaf.stack_top, sp);
    read_user(&mut header.leaf.frame_marker, bp.wrapping_sub(8));
    read_user(&mut header.leaf.code, ip.wrapping_sub(CODE_BEFORE as u64));

    // An io_uring worker belongs to a process, but never runs its code.
    if ip == 0 {
        return;
    }
    push(scratch, ip);
    // Code built without frame pointers leaves any value in the register.
    if bp < sp || registers.cs as u16 != CODE_SEGMENT_64_BIT {
        return;
    }
    scratch.walk.frame_pointer = bp;
    scratch.walk.window_end = 0;
    let mut argument: *mut Scratch = scratch;
    // SAFETY: `step` has the callback's signature, and its argument outlives the loop.
    unsafe {
        bpf_loop(MAX_USER_FRAMES as u32, step as *mut c_void, (&raw mut argument).cast(), 0);
    }
}

extern "C" fn step(_index: u64, argument: &mut &mut Scratch) -> u64 {
    let scratch = &mut **argument;
    let frame_pointer = scratch.walk.frame_pointer;
    let Some((caller_frame_pointer, return_address)) = scratch.walk.link() else {
        return STOP;
    };
    if return_address == 0 {
        return STOP;
    }
    if usize::from(scratch.record.header.user_frames) >= MAX_USER_FRAMES {
        scratch.record.header.cut = 1;
        return STOP;
    }
    push(scratch, return_address);
    // Stacks grow down, so anything else is the root or a broken chain.
    if caller_frame_pointer <= frame_pointer {
        return STOP;
    }
    scratch.walk.frame_pointer = caller_frame_pointer;
    CONTINUE
}

impl State {
    /// The two words at the frame pointer.
    #[inline(always)]
    fn link(&mut self) -> Option<(u64, u64)> {
        let at = self.frame_pointer;
        if !at.is_multiple_of(8) || (at as i64) < 0 {
            return None;
        }
        if at + LINK_BYTES > self.window_end {
            // The next page may be unmapped, which would fail the whole copy.
            let length = opaque((PAGE_BYTES - at % PAGE_BYTES).max(LINK_BYTES)).min(WINDOW_BYTES);
            let window = self.window.as_mut_ptr().cast();
            // SAFETY: `length` is at most the window's size, and the helper checks the source.
            if unsafe { bpf_probe_read_user(window, length as u32, at as *const c_void) } != 0 {
                return None;
            }
            self.window_start = at;
            self.window_end = at + length;
        }
        let word = opaque(at.wrapping_sub(self.window_start) / 8) as usize;
        if word >= WINDOW_WORDS - 1 {
            return None;
        }
        Some((*self.window.get(word)?, *self.window.get(word + 1)?))
    }
}

#[inline(always)]
fn push(scratch: &mut Scratch, address: u64) {
    let header = &mut scratch.record.header;
    let index = opaque(usize::from(header.kernel_frames) + usize::from(header.user_frames));
    if let Some(slot) = scratch.record.addresses.get_mut(index) {
        *slot = address;
        header.user_frames += 1;
    }
}

/// Leaves zeros where the memory can't be read.
#[inline(always)]
fn read_user<Words>(into: &mut Words, address: u64) {
    let into = (&raw mut *into).cast();
    // SAFETY: callers pass plain integers, which any bytes fit, and the helper checks the source.
    unsafe { bpf_probe_read_user(into, size_of::<Words>() as u32, address as *const c_void) };
}

/// Hides a value's origin from LLVM, which would otherwise drop or reshape the bounds check
/// that the verifier needs to see.
#[inline(always)]
pub fn opaque<Integer: Copy>(value: Integer) -> Integer {
    // SAFETY: reads a local through a reference.
    unsafe { read_volatile(&value) }
}
