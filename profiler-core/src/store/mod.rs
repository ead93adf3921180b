//! The files of recordings and of history, all SQLite databases of compressed blobs. See
//! `docs/rprof.md` and `docs/history.md`.

mod codec;
mod damage;
mod database;
mod frames;
mod keys;
pub mod ledger;
mod reader;
mod rollup_columns;
mod rollups;
mod salvage;
mod writer;

pub use damage::Damage;
pub use database::{Format, SIDECARS, UNFINISHED, bytes_on_disk, remove, settle, with_ending};
pub use keys::{Key, Keys};
pub use reader::Reader;
pub use rollups::{ROLLUPS, RollupEntry, RollupExtra, RollupReader, RollupWriter};
pub use writer::Writer;

use rusqlite::{ErrorCode, ffi::SQLITE_IOERR_SHORT_READ};

/// How every SQLite file starts.
pub const MAGIC: &[u8] = b"SQLite format 3\0";

/// A key of `meta`, and its value. That goes up whenever redaction learns to remove more.
const REDACTION_RULES: (&str, &str) = ("redaction_rules", "2");

/// Version 1 reads as version 2 does. It lacks the columns that a reader of version 1 would misread.
pub const RECORDING: Format = Format {
    application_id: i32::from_be_bytes(*b"RPRF"),
    version: 2,
    schema: "
    CREATE TABLE frames (first_id INTEGER PRIMARY KEY, frames BLOB NOT NULL);
    CREATE TABLE chunks (
        sequence INTEGER PRIMARY KEY,
        start_ns INTEGER NOT NULL,
        end_ns INTEGER NOT NULL,
        monotonic_start_ns INTEGER NOT NULL,
        samples INTEGER NOT NULL,
        lost INTEGER NOT NULL,
        threads BLOB NOT NULL,
        stacks BLOB NOT NULL
    );",
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("its header is damaged, or it is not a renderprof recording or history")]
    Foreign,
    #[error("a part of it can't be decoded")]
    Undecodable,
    #[error("it is over the limit of 8 million distinct frames, or 1 GiB of their names")]
    TooManyFrames,
    #[error(
        "it has format version {found}, and this renderprof reads up to {known}: upgrade renderprof"
    )]
    Newer { found: i32, known: i32 },
}

impl Error {
    /// Passes over a file that is locked for the moment.
    pub fn unless_busy(self) -> Result<(), Self> {
        match &self {
            Self::Database(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                Ok(())
            }
            _ => Err(self),
        }
    }

    /// Whether the file's contents are at fault, and not the disk or the moment.
    pub fn is_damage(&self) -> bool {
        match self {
            Self::Database(error) => {
                // A missing table has no code of its own.
                use ErrorCode::{NotADatabase, Unknown};
                is_broken(error)
                    || matches!(error.sqlite_error_code(), None | Some(NotADatabase | Unknown))
            }
            Self::Foreign | Self::Undecodable | Self::TooManyFrames => true,
            Self::Io(_) | Self::Newer { .. } => false,
        }
    }
}

/// SQLite reads the pages of a large blob past its cache, and reports a missing one as the disk's fault.
fn is_broken(error: &rusqlite::Error) -> bool {
    error.sqlite_error().is_some_and(|error| {
        error.code == ErrorCode::DatabaseCorrupt
            || error.extended_code.get() == SQLITE_IOERR_SHORT_READ
    })
}
