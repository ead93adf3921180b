//! The record layout that the BPF sampler and the daemon share, and the built sampler.
//!
//! Internal to renderprof: nothing here is stable between releases.
#![no_std]

mod kernel_field;
mod process;

pub use kernel_field::KernelField;
pub use process::*;

/// A user stack that is deeper than both together keeps so many frames at each end.
pub const LEAF_FRAMES: usize = 1024;
pub const ROOT_FRAMES: usize = 128;
/// The kernel's own default limit, `kernel.perf_event_max_stack`.
pub const MAX_KERNEL_FRAMES: usize = 127;

/// The kernel's own limit, `KSYM_NAME_LEN`.
pub const KERNEL_SYMBOL_BYTES: usize = 512;

/// Machine code kept from before and after the user instruction pointer.
pub const CODE_BEFORE: usize = 24;
pub const CODE_AFTER: usize = 40;

/// In the `VERDICTS` map, marks a process that is not to be sampled. Any other value is the
/// monotonic time at which that pid last called exec or exited.
pub const IGNORED: u64 = 0;

/// After this long with no sample the daemon dozes, and the next sample wakes it.
pub const QUIET_NS: u64 = 5_000_000_000;

/// What the user thread's innermost frame looked like: enough to tell whether the leaf had
/// pushed a frame of its own. Memory that could not be read is zero.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(
    not(target_arch = "bpf"),
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct LeafState {
    pub sp: u64,
    pub bp: u64,
    /// `[sp]` and `[sp + 8]`. The first is a register instead, where that may hold the return address:
    /// x30 on arm64, and at times r10 on x86-64.
    pub stack_top: [u64; 2],
    /// `[bp - 8]`: in V8, a context (odd) or a frame type (even).
    pub frame_marker: u64,
    pub code: [u8; CODE_BEFORE + CODE_AFTER],
}

/// Where the sampler finds a function's identity in one process's V8 heap. All are byte offsets
/// but for the maps, which tell the two kinds of object from any other.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    not(target_arch = "bpf"),
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct IdentityLayout {
    /// Of the SharedFunctionInfo in a JSFunction. Zero keeps the sampler out of the heap.
    pub shared: u32,
    pub shared_map: u32,
    pub script: u32,
    pub literal_id: u32,
    pub script_map: u32,
    pub script_id: u32,
}

/// The fields of an [`IdentityLayout`] lie within this many bytes of their object's start.
pub const OBJECT_HEAD_BYTES: usize = 48;
/// Where the four words of a JSFunction begin that are sent for lack of a layout.
pub const FUNCTION_WORDS_OFFSET: u32 = 12;

/// Set in a user address whose frame is a JavaScript function's. Four `u32` follow it.
pub const HAS_FUNCTION: u64 = 1 << 63;
/// They are the SharedFunctionInfo, the script id and the literal id, and not the JSFunction's words.
pub const IS_IDENTIFIED: u64 = 1 << 62;
/// The frame has the interpreter's slots.
pub const HAS_BYTECODE: u64 = 1 << 61;
pub const ADDRESS_MASK: u64 = HAS_BYTECODE - 1;

/// What a stack with JavaScript on it says about V8. Zero otherwise.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(
    not(target_arch = "bpf"),
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct HeapState {
    /// The base of compressed pointers.
    pub cage: u64,
    /// The root register, which points into the isolate while V8's own code runs.
    pub root: u64,
    /// The map of the innermost function's context, which leads to its page.
    pub context_map: u32,
    /// The current bytecode of the innermost frame with [`HAS_BYTECODE`], and the byte after it.
    pub bytecode: [u8; 2],
    pub has_bytecode: u16,
}

/// Starts each ring buffer record. The addresses follow as `u64`: the kernel's, then the
/// user's, each leaf first. See [`HAS_FUNCTION`] for what may lie between them. For a process that
/// has a [`ProcessLayout`], a [`SampleTrailer`] comes after them.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(
    not(target_arch = "bpf"),
    derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)
)]
pub struct SampleHeader {
    /// `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// The CPU time that this sample stands for. The daemon fills it in.
    pub period_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub thread_name: [u8; 16],
    pub leaf: LeafState,
    pub heap: HeapState,
    pub kernel_frames: u16,
    pub user_frames: u16,
    /// If frames were left out, how many user frames come before them. Otherwise zero.
    pub cut: u32,
}

/// The most `u64` that the addresses take.
pub const MAX_WORDS: usize = MAX_KERNEL_FRAMES + 3 * (LEAF_FRAMES + ROOT_FRAMES);

/// The ELF object that `scripts/build-bpf` makes from `src/program`, for this architecture.
#[cfg(not(feature = "bpf"))]
pub fn object() -> &'static [u8] {
    // ELF headers are read in place, so the bytes need their alignment.
    #[repr(C, align(8))]
    struct Aligned<Bytes: ?Sized>(Bytes);
    #[cfg(target_arch = "aarch64")]
    static OBJECT: &Aligned<[u8]> = &Aligned(*include_bytes!("../objects/aarch64.bpf.o"));
    #[cfg(target_arch = "x86_64")]
    static OBJECT: &Aligned<[u8]> = &Aligned(*include_bytes!("../objects/x86_64.bpf.o"));
    &OBJECT.0
}
