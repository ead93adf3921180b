//! Names for machine code in files: from symbols, or from what a stripped Chrome still tells.

mod aliases;
mod binaries;
mod chrome;
mod elf;
pub mod frame_rules;
mod symbol_folder;
mod symbols;
#[cfg(test)]
mod tests;
mod version;

pub use binaries::{Binaries, PlaceInFile};
pub use chrome::{Build, TableFailure};
pub use elf::{Elf, holds_chrome};
pub use symbol_folder::{SymbolFolder, breakpad_id};
pub use symbols::Symbols;
