//! The registers that a stack is unwound by.

pub const STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
pub const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
pub const RETURN_ADDRESS: gimli::Register = gimli::X86_64::RA;

/// The thread's own variables lie below its thread pointer. Returns the address of one.
pub fn thread_local(thread_pointer: u64, offset: u32) -> u64 {
    thread_pointer.wrapping_sub(offset.into())
}
