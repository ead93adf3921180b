//! x86-64.

mod function_starts;
mod instructions;
mod registers;
mod skipped_callers;

pub use function_starts::{FUNCTION_ALIGNMENT, LEAD_IN_BYTES, function_starts};
pub use instructions::*;
pub use object::elf::R_X86_64_RELATIVE as RELATIVE_RELOCATION;
pub use registers::*;
pub use skipped_callers::skipped_callers;
