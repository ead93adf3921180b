//! The `renderprof` command.

mod arguments;
mod client;
mod commands;
mod failure;
mod output;
mod sampling;
mod source;

use clap::{Parser, Subcommand};
use commands::{daemon, doctor, handlers, record, status, top};
use std::{io, process::ExitCode};

/// An always-on CPU profiler for Chrome renderers
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Profile a command or a running process into a .rprof file
    Record(record::Arguments),
    /// Profile every Chrome process on this host, and serve the samples over gRPC
    Daemon(daemon::Arguments),
    /// Rank functions, or something else, by CPU time
    Top(top::Arguments),
    /// Count samples by the interpreter's bytecode handlers
    Handlers(handlers::Arguments),
    /// Show what a daemon profiles, how well, and at what cost
    Status(status::Arguments),
    /// Check this host, and say for each renderer what is named and what would fix the rest
    Doctor(doctor::Arguments),
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    // journald adds the time.
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .init();
    run(command).unwrap_or_else(|error| failure::report(&error))
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Record(arguments) => return record::run(arguments).await,
            Command::Doctor(arguments) => return doctor::run(arguments).await,
            Command::Daemon(arguments) => daemon::run(arguments).await?,
            Command::Top(arguments) => top::run(arguments).await?,
            Command::Handlers(arguments) => handlers::run(arguments).await?,
            Command::Status(arguments) => status::run(arguments).await?,
        }
        Ok(ExitCode::SUCCESS)
    });
    // A reply to a client that never reads would hold up an orderly shutdown.
    runtime.shutdown_background();
    outcome
}
