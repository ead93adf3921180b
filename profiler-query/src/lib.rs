//! Questions to a [`Source`]: a file, daemons or ClickHouse. The commands and the view both ask here.
//!
//! It parses no arguments and prints nothing. Each answer comes with a [`Summary`], whose
//! [`Coverage`] says what the answer lacks.
//!
//! Internal to renderprof: nothing here is stable between releases.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod clickhouse;
pub mod client;
pub mod compare;
mod coverage;
mod daemon;
mod error;
pub mod export;
mod file;
pub mod flaws;
pub mod follow;
pub mod handlers;
mod hosts;
mod marker;
pub mod processes;
pub mod pulse;
mod remote;
mod source;
pub mod stalls;
mod summary;
mod symbols;
pub mod threads;
pub mod time_text;

pub use coverage::{Coverage, MissingHost};
pub use error::WrongRequest;
pub use hosts::Daemons;
pub use remote::Remote;
pub use source::{Backend, Source};
pub use summary::{Rows, Split, Summary, at_most};
pub use symbols::SymbolSources;
