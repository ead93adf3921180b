//! The record layout that the BPF sampler and the daemon share, and the built sampler.
//!
//! Internal to renderprof: nothing here is stable between releases.
#![no_std]

/// The deepest user stack that is walked, the leaf included.
pub const MAX_USER_FRAMES: usize = 1024;
/// The kernel's own default limit, `kernel.perf_event_max_stack`.
pub const MAX_KERNEL_FRAMES: usize = 127;

/// Machine code kept from before and after the user instruction pointer.
pub const CODE_BEFORE: usize = 24;
pub const CODE_AFTER: usize = 40;

/// In the `VERDICTS` map, marks a process that is not to be sampled. Any other value is the
/// monotonic time at which that pid last called exec or exited.
pub const IGNORED: u64 = 0;

/// What the user thread's innermost frame looked like: enough to tell whether the leaf had
/// pushed a frame of its own. Memory that could not be read is zero.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct LeafState {
    pub sp: u64,
    pub bp: u64,
    /// `[sp]` and `[sp + 8]`.
    pub stack_top: [u64; 2],
    /// `[bp - 8]`: in V8, a context (odd) or a frame type (even).
    pub frame_marker: u64,
    pub code: [u8; CODE_BEFORE + CODE_AFTER],
}

/// Starts each ring buffer record. The addresses follow as `u64`: the kernel's, then the
/// user's, each leaf first.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct SampleHeader {
    /// `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// The CPU time that this sample stands for.
    pub period_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub thread_name: [u8; 16],
    pub leaf: LeafState,
    pub kernel_frames: u16,
    pub user_frames: u16,
    /// Not zero when the stack went on past [`MAX_USER_FRAMES`].
    pub cut: u32,
}

/// The size of the largest record.
pub const MAX_RECORD_BYTES: usize =
    size_of::<SampleHeader>() + 8 * (MAX_KERNEL_FRAMES + MAX_USER_FRAMES);

/// The ELF object that `scripts/build-bpf` makes from `src/program`.
#[cfg(not(feature = "bpf"))]
pub fn object() -> &'static [u8] {
    // ELF headers are read in place, so the bytes need their alignment.
    #[repr(C, align(8))]
    struct Aligned<Bytes: ?Sized>(Bytes);
    static OBJECT: &Aligned<[u8]> = &Aligned(*include_bytes!("../sampler.bpf.o"));
    &OBJECT.0
}
