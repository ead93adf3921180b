//! Names for machine code in files and in the kernel, through blazesym.

mod binaries;
mod elf;
mod kernel;
mod symbols;

pub use binaries::{Binaries, MIN_CHROME_CODE_BYTES};
pub use elf::holds_chrome;
pub use kernel::KernelSymbols;
