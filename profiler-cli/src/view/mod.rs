//! The web view: the data for its page, its server, and the report that holds both page and data.

mod contents;
mod data;
mod header;
mod page;
mod questions;
mod server;
mod sums;

pub use data::write_report;
pub use questions::Subjects;
pub use server::serve;
