//! Which processes are profiled: their identity, their type and their mappings.

mod cgroup;
mod change;
mod command_line;
mod executables;
mod family;
mod fate;
mod host;
pub mod labels;
mod life;
mod live_host;
mod mappings;
pub mod namespace;
mod placement;
mod policy;
mod proc_dir;
mod served;
mod table;
mod threads;

pub use cgroup::{Cgroup, Cgroups};
pub use change::{Change, Labelling};
pub use command_line::CommandLine;
pub use executables::Executables;
pub use fate::{Fate, LastLook};
pub use host::{Host, Image, Memory, PublicFile, SharedHost};
pub use life::Life;
pub use live_host::{LiveHost, thread_names_in};
pub use mappings::{Backing, FileId, Mapping, Mappings};
pub use policy::{Choice, Policy, Scope};
pub use proc_dir::ProcDir;
pub use served::Served;
pub use table::{LifeId, ProcessTable};
