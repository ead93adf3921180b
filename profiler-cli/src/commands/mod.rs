//! One module for each subcommand.

pub mod clickhouse_schema;
pub mod daemon;
pub mod diff;
pub mod doctor;
pub mod export;
pub mod handlers;
pub mod label;
pub mod manuals;
pub mod processes;
pub mod profile;
pub mod record;
pub mod stalls;
pub mod status;
pub mod top;
pub mod view;
