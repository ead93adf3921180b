//! Which processes are profiled: their identity, their type and their mappings.

mod command_line;
mod executables;
mod family;
pub mod labels;
mod life;
mod mappings;
pub mod namespace;
mod placement;
mod policy;
mod proc_dir;
mod table;
mod threads;

pub use command_line::CommandLine;
pub use executables::{Executables, MIN_CHROME_CODE_BYTES};
pub use life::Life;
pub use mappings::{Backing, FileId, Mapping, Mappings};
pub use policy::{Choice, Policy, Scope};
pub use proc_dir::{CodeFile, Disposable, ProcDir, Refusal, modified, own_link};
pub use table::{LifeId, ProcessTable};
