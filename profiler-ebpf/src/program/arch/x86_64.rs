//! x86-64.

pub use aya_ebpf::bindings::pt_regs as Registers;

/// Distributions build most libraries without them.
pub const LIBRARIES_KEEP_FRAME_POINTERS: bool = false;

const CODE_SEGMENT_64_BIT: u16 = 0x33;

/// The instruction pointer, the stack pointer and the frame pointer.
#[inline(always)]
pub fn pointers(registers: &Registers) -> (u64, u64, u64) {
    (registers.rip, registers.rsp, registers.rbp)
}

/// Where V8's generated code keeps its isolate's root.
#[inline(always)]
pub fn root_register(registers: &Registers) -> u64 {
    registers.r13
}

#[inline(always)]
pub fn is_of_a_kernel_thread(registers: &Registers) -> bool {
    registers.cs == 0
}

#[inline(always)]
pub fn runs_64_bit_code(registers: &Registers) -> bool {
    registers.cs as u16 == CODE_SEGMENT_64_BIT
}

/// # Safety
/// The registers must be those of the perf event's context.
#[inline(always)]
pub unsafe fn was_in_the_kernel(interrupted: *const Registers) -> bool {
    // SAFETY: the caller's promise. The verifier allows only a plain load from the context.
    (unsafe { core::ptr::read_volatile(&raw const (*interrupted).rip) } as i64) < 0
}

/// The leaf's return address, if it is in a register. `code` begins at the next instruction.
#[inline(always)]
pub fn return_address_in_a_register(registers: &Registers, code: &[u8]) -> Option<u64> {
    // To drop surplus arguments, V8 ends with `pop r10; lea rsp, [rsp + n*8]; push r10; ret`.
    matches!(code, [0x48, 0x8d, 0x24, _, 0x41, 0x52, 0xc3, ..] | [0x41, 0x52, 0xc3, ..])
        .then(|| registers.r10)
}

/// A call leaves its return address on the stack, so there is no such register.
#[inline(always)]
pub fn link_register(_registers: &Registers) -> u64 {
    0
}

#[inline(always)]
pub fn without_signature(return_address: u64) -> u64 {
    return_address
}

/// A thread's own variables lie below its thread pointer.
#[inline(always)]
pub fn thread_local(thread_pointer: u64, distance: u32) -> u64 {
    thread_pointer.wrapping_sub(distance.into())
}
