//! Follows user frame pointers. Copying the stack a window at a time is far cheaper than a
//! read per frame, and unlike `bpf_get_stack` it goes deeper than 127 frames.

use crate::{
    Scratch,
    arch::{self, Registers},
    heap,
};
use aya_ebpf::helpers::{bpf_loop, generated::bpf_probe_read_user};
use core::{ffi::c_void, ptr::read_volatile};
use renderprof_ebpf::{ADDRESS_MASK, CODE_BEFORE, LEAF_FRAMES, ROOT_FRAMES};

/// The smallest that any kernel has.
const PAGE_BYTES: u64 = 4096;
const WINDOW_WORDS: usize = 128;
const WINDOW_BYTES: u64 = 8 * WINDOW_WORDS as u64;
/// A saved frame pointer and a return address.
const LINK_BYTES: u64 = 16;
/// The slots below the frame pointer that V8's frames are told by.
const SLOT_BYTES: u64 = size_of::<FrameWords>() as u64 - LINK_BYTES;

/// V8's stack of about 1 MB has room for half as many frames.
const MAX_PASSED_FRAMES: u32 = 1 << 16;

pub const CONTINUE: u64 = 0;
pub const STOP: u64 = 1;

/// The stack around a frame pointer, with the names that the slots have in a JavaScript frame.
#[repr(C)]
pub struct FrameWords {
    pub bytecode_offset: u64,
    pub bytecode_array: u64,
    _argument_count: u64,
    pub function: u64,
    pub context: u64,
    caller_frame_pointer: u64,
    return_address: u64,
}

#[repr(C)]
pub struct State {
    /// After a walk, where it ended.
    pub frame_pointer: u64,
    window_start: u64,
    window_end: u64,
    window: [u64; WINDOW_WORDS],
    /// The walk stops when the record has so many user frames.
    frame_limit: u32,
    /// The search for the root stopped at its own limit.
    goes_on: u32,
    /// The record's last address is not that of the frame at `frame_pointer`.
    has_jumped: u32,
    /// How many frames the search for the root has passed, and the last of them, as a ring.
    passed: u32,
    last_passed: [u64; ROOT_FRAMES],
}

/// Appends the leaf's address to the record, and fills in its state. Says whether it can have callers.
#[inline(always)]
pub fn user_leaf(scratch: &mut Scratch, registers: &Registers) -> bool {
    let (ip, sp, bp) = arch::pointers(registers);
    let header = &mut scratch.record.header;
    header.user_frames = 0;
    header.cut = 0;
    header.leaf.sp = sp;
    header.leaf.bp = bp;
    let has_stack = read_user(&mut header.leaf.stack_top, sp);
    read_user(&mut header.leaf.frame_marker, bp.wrapping_sub(8));
    let has_code = read_user(&mut header.leaf.code, ip.wrapping_sub(CODE_BEFORE as u64));
    if let Some(address) =
        arch::return_address_in_a_register(registers, &header.leaf.code[CODE_BEFORE..])
    {
        header.leaf.stack_top[0] = address;
    }

    // An io_uring worker never runs its process's code, and neither does a thread whose memory is gone.
    if ip == 0 || header.kernel_frames > 0 && !has_stack && !has_code {
        return false;
    }
    push(scratch, ip);
    arch::runs_64_bit_code(registers)
}

/// Appends the addresses of the callers.
#[inline(always)]
pub fn callers(scratch: &mut Scratch, frame_pointer: u64) {
    (scratch.walk.frame_pointer, scratch.walk.has_jumped) = (0, 0);
    // Code built without frame pointers leaves any value in the register.
    if frame_pointer < scratch.record.header.leaf.sp {
        return;
    }
    scratch.walk.go_to(frame_pointer, LEAF_FRAMES);
    // The verifier goes through `step` anew for each call, so there is only this one.
    repeat(scratch, (LEAF_FRAMES + ROOT_FRAMES + 1) as u32, step);
}

/// Only a stack that is too deep gets here, so no other pays for the search.
#[inline(always)]
fn jump_to_root(scratch: &mut Scratch) -> u64 {
    scratch.walk.passed = 0;
    repeat(scratch, MAX_PASSED_FRAMES, pass);
    let passed = opaque(scratch.walk.passed) as usize;
    let is_cut = passed > ROOT_FRAMES;
    scratch.record.header.cut = if is_cut { LEAF_FRAMES as u32 } else { 0 };
    if opaque(scratch.walk.goes_on) != 0 {
        return STOP;
    }
    let (walk, oldest) = (&mut scratch.walk, opaque(if is_cut { passed } else { 0 }) % ROOT_FRAMES);
    walk.has_jumped = 1;
    walk.go_to(walk.last_passed[oldest], LEAF_FRAMES + ROOT_FRAMES);
    CONTINUE
}

#[inline(always)]
pub fn repeat(
    scratch: &mut Scratch,
    times: u32,
    step: extern "C" fn(u64, &mut &mut Scratch) -> u64,
) {
    let mut argument: *mut Scratch = scratch;
    // SAFETY: `step` has the callback's signature, and its argument outlives the loop.
    unsafe { bpf_loop(times, step as *mut c_void, (&raw mut argument).cast(), 0) };
}

extern "C" fn step(_index: u64, argument: &mut &mut Scratch) -> u64 {
    let scratch = &mut **argument;
    let frame_pointer = scratch.walk.frame_pointer;
    let Some(frame) = scratch.walk.frame() else { return STOP };
    let FrameWords { caller_frame_pointer, return_address, .. } = frame;
    if core::mem::take(&mut scratch.walk.has_jumped) == 0 {
        heap::examine(scratch, &frame, frame_pointer);
    }
    if return_address == 0 {
        return STOP;
    }
    if u32::from(scratch.record.header.user_frames) >= scratch.walk.frame_limit {
        let is_at_the_root = scratch.walk.frame_limit > LEAF_FRAMES as u32;
        return if is_at_the_root { STOP } else { jump_to_root(scratch) };
    }
    push(scratch, arch::without_signature(return_address));
    // Stacks grow down, so anything else is the root or a broken chain.
    if caller_frame_pointer <= frame_pointer {
        return STOP;
    }
    scratch.walk.frame_pointer = caller_frame_pointer;
    CONTINUE
}

/// Like [`step`], but it only notes where the frame lies.
extern "C" fn pass(_index: u64, argument: &mut &mut Scratch) -> u64 {
    let walk = &mut argument.walk;
    let frame_pointer = walk.frame_pointer;
    walk.goes_on = 0;
    let Some(frame) = walk.frame().filter(|frame| frame.return_address != 0) else { return STOP };
    walk.last_passed[opaque(walk.passed) as usize % ROOT_FRAMES] = frame_pointer;
    walk.passed += 1;
    if frame.caller_frame_pointer <= frame_pointer {
        return STOP;
    }
    (walk.frame_pointer, walk.goes_on) = (frame.caller_frame_pointer, 1);
    CONTINUE
}

impl State {
    #[inline(always)]
    fn go_to(&mut self, frame_pointer: u64, frame_limit: usize) {
        (self.frame_pointer, self.window_end) = (frame_pointer, 0);
        self.frame_limit = frame_limit as u32;
    }

    #[inline(always)]
    fn frame(&mut self) -> Option<FrameWords> {
        let at = self.frame_pointer;
        if !at.is_multiple_of(8) || (at as i64) < SLOT_BYTES as i64 {
            return None;
        }
        let start = at - SLOT_BYTES;
        if at + LINK_BYTES > self.window_end {
            // The next page may be unmapped, which would fail the whole copy.
            let to_page_end = (PAGE_BYTES - at % PAGE_BYTES).max(LINK_BYTES);
            let length = opaque(SLOT_BYTES + to_page_end).min(WINDOW_BYTES);
            let (window, source) = (self.window.as_mut_ptr().cast(), start as *const c_void);
            // SAFETY: `length` is at most the window's size, and the helper checks the source.
            if unsafe { bpf_probe_read_user(window, length as u32, source) } != 0 {
                return None;
            }
            self.window_start = start;
            self.window_end = start + length;
        }
        let first = opaque(start.wrapping_sub(self.window_start) / 8) as usize;
        if first > WINDOW_WORDS - size_of::<FrameWords>() / 8 {
            return None;
        }
        let word = |index: usize| self.window.get(first + index).copied();
        Some(FrameWords {
            bytecode_offset: word(0)?,
            bytecode_array: word(1)?,
            _argument_count: 0,
            function: word(3)?,
            context: word(4)?,
            caller_frame_pointer: word(5)?,
            return_address: word(6)?,
        })
    }
}

#[inline(always)]
fn push(scratch: &mut Scratch, address: u64) {
    if let Some(slot) = scratch.record.words.get_mut(opaque(scratch.words_used) as usize) {
        *slot = address & ADDRESS_MASK;
        scratch.words_used += 1;
        scratch.record.header.user_frames += 1;
    }
}

/// Says whether the memory could be read, and leaves zeros if not.
#[inline(always)]
pub fn read_user<Words>(into: &mut Words, address: u64) -> bool {
    let into = (&raw mut *into).cast();
    // SAFETY: callers pass plain integers, which any bytes fit, and the helper checks the source.
    unsafe { bpf_probe_read_user(into, size_of::<Words>() as u32, address as *const c_void) == 0 }
}

/// Hides a value's origin from LLVM, which would otherwise drop or reshape the bounds check
/// that the verifier needs to see.
#[inline(always)]
pub fn opaque<Integer: Copy>(value: Integer) -> Integer {
    // SAFETY: reads a local through a reference.
    unsafe { read_volatile(&value) }
}
