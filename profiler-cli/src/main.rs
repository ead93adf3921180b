//! The `renderprof` command.

mod arguments;
mod commands;
mod failure;
mod logging;
mod output;
mod privileges;
mod sampling;
mod server;
mod signals;
mod source;
mod view;

use clap::{CommandFactory, Parser, Subcommand};
use commands::{
    clickhouse_schema, daemon, diff, doctor, export, handlers, label, manuals, processes, profile,
    record, stalls, status, top,
};
use std::process::ExitCode;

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
    /// Profile every Chrome process on this host, keep history, and serve it over gRPC
    Daemon(daemon::Arguments),
    /// Rank functions, or something else, by CPU time
    Top(top::Arguments),
    /// Count samples by the interpreter's bytecode handlers
    Handlers(handlers::Arguments),
    /// List the long tasks of renderers' main threads, each with its cause and its function
    Stalls(stalls::Arguments),
    /// List the processes that ran, with their CPU time, their memory and how they ended
    Processes(processes::Arguments),
    /// Write a profile for another tool, or as a flame graph
    Export(export::Arguments),
    /// Compare two profiles, groups of runs or ranges of time, and say what got slower
    Diff(Box<diff::Arguments>),
    /// Look at a profile in the browser, from its timeline down to the handlers
    View(Box<commands::view::Arguments>),
    /// Name a range of a daemon's time, or change its rate
    Profile(profile::Arguments),
    /// Label a running process and its descendants
    Label(label::Arguments),
    /// Show what a daemon profiles, how well, and at what cost
    Status(status::Arguments),
    /// Check this host, and say for each renderer what is named and what would fix the rest
    Doctor(doctor::Arguments),
    /// Print the SQL that makes ClickHouse's tables, for a cluster or for another user to run
    ClickhouseSchema(clickhouse_schema::Arguments),
    /// Write man pages and shell completions
    #[command(hide = true)]
    Manuals(manuals::Arguments),
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let logs = logging::start().map_err(|fix| failure::with_status(failure::WRONG_USAGE, fix));
    logs.and_then(|()| run(command)).unwrap_or_else(|error| failure::report(&error))
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = renderprof_query::threads::runtime()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Record(arguments) => return record::run(arguments).await,
            Command::Doctor(arguments) => return doctor::run(arguments).await,
            Command::Diff(arguments) => return diff::run(*arguments),
            Command::Export(arguments) => export::run(arguments).await?,
            Command::View(arguments) => commands::view::run(*arguments).await?,
            Command::Daemon(arguments) => daemon::run(arguments).await?,
            Command::Top(arguments) => top::run(arguments).await?,
            Command::Handlers(arguments) => handlers::run(arguments).await?,
            Command::Stalls(arguments) => stalls::run(arguments).await?,
            Command::Processes(arguments) => processes::run(arguments).await?,
            Command::Profile(arguments) => profile::run(arguments).await?,
            Command::Label(arguments) => label::run(arguments).await?,
            Command::Manuals(arguments) => manuals::run(arguments, Cli::command())?,
            Command::ClickhouseSchema(arguments) => clickhouse_schema::run(arguments)?,
            Command::Status(arguments) => status::run(arguments).await?,
        }
        Ok(ExitCode::SUCCESS)
    });
    // A reply to a client that never reads would hold up an orderly shutdown.
    runtime.shutdown_background();
    outcome
}
