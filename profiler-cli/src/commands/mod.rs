//! One module for each subcommand.

pub mod daemon;
pub mod doctor;
pub mod handlers;
pub mod record;
pub mod status;
pub mod top;
