//! The web view: the data for its page, its server, and the report that holds both page and data.

mod contents;
mod data;
mod header;
mod incidents;
mod json;
mod page;
mod piped;
mod questions;
mod report;
mod server;
mod start;
mod sums;
mod verdicts;

pub use piped::copy_if_piped;
pub use questions::Subjects;
pub use report::write_report;
pub use server::serve;
