//! arm64.

use aya_ebpf::Global;
pub use aya_ebpf::bindings::user_pt_regs as Registers;

/// Compilers give a frame to every function that makes a call.
pub const LIBRARIES_KEEP_FRAME_POINTERS: bool = true;

const ROOT_REGISTER: usize = 26;
const FRAME_POINTER: usize = 29;
const LINK_REGISTER: usize = 30;
/// In `pstate`. They are zero for a program's code.
const EXCEPTION_LEVEL_BITS: u64 = 0b1100;
const RUNS_32_BIT_CODE: u64 = 0b1_0000;

/// The bits that a program's addresses use. The loader sets it, since it depends on the kernel.
#[unsafe(no_mangle)]
static USER_ADDRESS_MASK: Global<u64> = Global::new(0);

/// The instruction pointer, the stack pointer and the frame pointer.
#[inline(always)]
pub fn pointers(registers: &Registers) -> (u64, u64, u64) {
    (registers.pc, registers.sp, registers.regs[FRAME_POINTER])
}

/// Where V8's generated code keeps its isolate's root.
#[inline(always)]
pub fn root_register(registers: &Registers) -> u64 {
    registers.regs[ROOT_REGISTER]
}

#[inline(always)]
pub fn is_of_a_kernel_thread(registers: &Registers) -> bool {
    registers.pstate & EXCEPTION_LEVEL_BITS != 0 || registers.pc == 0
}

#[inline(always)]
pub fn runs_64_bit_code(registers: &Registers) -> bool {
    registers.pstate & RUNS_32_BIT_CODE == 0
}

/// # Safety
/// The registers must be those of the perf event's context.
#[inline(always)]
pub unsafe fn was_in_the_kernel(interrupted: *const Registers) -> bool {
    // SAFETY: the caller's promise. The verifier allows only a plain load from the context.
    (unsafe { core::ptr::read_volatile(&raw const (*interrupted).pc) } as i64) < 0
}

/// Once the leaf has made a call of its own, this is that call's. The daemon tells the two apart.
#[inline(always)]
pub fn return_address_in_a_register(registers: &Registers, _code: &[u8]) -> Option<u64> {
    Some(link_register(registers))
}

#[inline(always)]
pub fn link_register(registers: &Registers) -> u64 {
    without_signature(registers.regs[LINK_REGISTER])
}

/// With pointer authentication, a saved return address has a signature in its spare bits.
#[inline(always)]
pub fn without_signature(return_address: u64) -> u64 {
    return_address & USER_ADDRESS_MASK.load()
}

/// A thread's own variables lie above its thread pointer.
#[inline(always)]
pub fn thread_local(thread_pointer: u64, distance: u32) -> u64 {
    thread_pointer.wrapping_add(distance.into())
}
