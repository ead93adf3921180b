//! Turns an error into a message and an exit status.

use crate::{logging, output::note};
use renderprof_query::WrongRequest;
use std::{fmt, io, process::ExitCode};

pub const WRONG_USAGE: u8 = 2;
/// As with `env` and `timeout`: the wrapper failed, and COMMAND did not run.
pub const CANNOT_SAMPLE: u8 = 125;
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// An error that ends in a status other than 1.
#[derive(Debug)]
struct Failure {
    status: u8,
    message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

pub fn with_status(status: u8, message: impl fmt::Display) -> anyhow::Error {
    Failure { status, message: format!("{message:#}") }.into()
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    // Config errors and the verifier's log come in several lines.
    let priority = if logging::goes_to_journal() { "<3>" } else { "" };
    format!("error: {error:#}").lines().for_each(|line| note(format!("{priority}{line}")));
    let usual = if error.is::<WrongRequest>() { WRONG_USAGE } else { 1 };
    ExitCode::from(error.downcast_ref::<Failure>().map_or(usual, |failure| failure.status))
}
