//! Which processes are profiled: their identity, their type and their mappings.

mod command_line;
mod life;
mod mappings;
mod proc_dir;
mod table;

pub use command_line::CommandLine;
pub use life::Life;
pub use mappings::{Backing, FileId, Mapping, Mappings};
pub use proc_dir::{CodeFile, ProcDir, Refusal, modified};
pub use table::{LifeId, ProcessTable, Scope};
