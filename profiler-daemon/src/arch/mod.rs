//! All that the daemon knows of machine code. The sampler's part is in `profiler-ebpf/src/program/arch`.
//!
//! Each architecture is a folder that implements [`Architecture`]. All are compiled everywhere, so that
//! a capture of one replays on any other.

mod arm64;
mod x86_64;

use renderprof_core::profile::Frame;
use renderprof_ebpf::LeafState;
use std::ops::Range;

pub type Arch = &'static dyn Architecture;

pub const ARM64: Arch = &arm64::Arm64;
pub const X86_64: Arch = &x86_64::X86_64;
pub const HOST: Arch = if cfg!(target_arch = "aarch64") { ARM64 } else { X86_64 };

/// What V8 puts between its builtins.
pub const PADDING: u8 = 0xcc;
/// Every kernel's page is a multiple of this, so a read that stays within one such fails or works whole.
pub const SMALLEST_PAGE_BYTES: u64 = 4096;
/// A 64-bit program's heap, stacks and code lie within these.
pub const USER_ADDRESSES: Range<u64> = 1 << 32..1 << 48;
/// In optimized code, the exit for a check that fails is one short call.
pub const EAGER_EXIT_BYTES: u32 = 4;

/// By the number in an ELF file's header.
pub fn of_machine(machine: u16) -> Option<Arch> {
    [ARM64, X86_64].into_iter().find(|arch| arch.facts().elf_machine == machine)
}

pub struct Facts {
    pub elf_machine: u16,
    /// The type of relocation that adds the address at which a file is loaded.
    pub relative_relocation: u32,
    pub dwarf: gimli::Vendor,
    pub stack_pointer: gimli::Register,
    pub frame_pointer: gimli::Register,
    pub return_address: gimli::Register,
    /// A call leaves its return address in a register, and a function that makes calls saves that
    /// beside its frame pointer. Otherwise a call pushes it.
    pub has_link_register: bool,
    /// A thread's own variables lie above its thread pointer, and not below.
    pub has_thread_locals_above: bool,
    pub function_alignment: u64,
    /// How much code on each side of a range helps to tell where functions begin in it.
    pub function_margin_bytes: u64,
    /// The most that the instructions which load one address may lie apart.
    pub reference_bytes: u64,
    pub longest_jump_bytes: u32,
    /// V8's root register points this far into the isolate.
    pub root_bias: u64,
    /// How far a call in V8's generated code reaches.
    pub short_call_reach: u64,
    /// The instruction with which the interpreter's entry calls a function's first handler.
    pub call_of_a_handler: &'static [u8],
}

/// Offsets in the code.
pub struct Jump {
    pub from: u32,
    pub to: u32,
    pub is_conditional: bool,
}

/// The innermost frame of a sample.
pub struct Leaf<'a, 'frame> {
    pub frame: &'frame Frame,
    pub state: &'a LeafState,
    /// The return address that lies beside the frame pointer.
    pub walked_caller: Option<u64>,
}

/// The return addresses that a walk by frame pointers may have skipped.
#[derive(Default)]
pub struct SkippedCallers<'a> {
    /// Innermost first. Each is to be trusted only if it lies in code, and the one before it does too.
    pub addresses: &'a [u64],
    /// The first may be left over from a call that the leaf made. It then lies in the leaf's own function.
    pub may_be_stale: bool,
}

/// Reads so many bytes of generated code, from an offset in it.
pub type ReadCode<'a> = &'a dyn Fn(u64, usize) -> Option<Vec<u8>>;

/// `start` is always the address of the code's first byte. The code may be hostile.
pub trait Architecture: Sync {
    fn facts(&self) -> &'static Facts;

    /// The offsets at which C++ functions begin within `inner`, or just past it, in no order. `inner`
    /// starts at an aligned address, and the rest of the code is its margins.
    fn function_starts(&self, code: &[u8], inner: Range<usize>) -> Vec<usize>;

    /// Where the code leads, if its first eight bytes are only a jump.
    fn target_of_thunk(&self, start: u64, code: &[u8]) -> Option<u64>;

    /// Where the code calls or jumps to. A few may be false.
    fn callees(&self, start: u64, code: &[u8]) -> Vec<u64>;

    /// Where its first call or jump leads.
    fn first_callee(&self, start: u64, code: &[u8]) -> Option<u64>;

    /// Each instruction that loads an address, with that address. A few may be false.
    fn references(&self, start: u64, code: &[u8]) -> Vec<(u64, u64)>;

    /// In order of offset. Tables between instructions give a few false ones.
    fn jumps(&self, code: &[u8]) -> Vec<Jump>;

    fn starts_with_a_jump(&self, code: ReadCode<'_>) -> bool;

    /// The 64-bit constants that its first instructions may load.
    fn first_constants(&self, code: ReadCode<'_>) -> Vec<u64>;

    /// The size of each exit that a call returns to once its code is deoptimized. The first lies at this offset.
    fn lazy_exit_bytes(&self, code: ReadCode<'_>, first: u32) -> Option<u32>;

    /// A leaf that has no frame of its own still has its caller's frame pointer, so a walk skips that caller.
    fn skipped_callers<'a>(&self, leaf: Leaf<'a, '_>) -> SkippedCallers<'a>;

    /// The address of the variable that lies this far from a thread pointer.
    fn thread_local(&self, thread_pointer: u64, distance: u32) -> u64 {
        match self.facts().has_thread_locals_above {
            true => thread_pointer.wrapping_add(distance.into()),
            false => thread_pointer.wrapping_sub(distance.into()),
        }
    }
}
