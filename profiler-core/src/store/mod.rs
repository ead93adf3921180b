//! The `.rprof` format: an SQLite database of compressed chunks. See `docs/rprof.md`.

mod codec;
mod reader;
mod writer;

pub use reader::{Damage, Reader};
pub use writer::Writer;

/// How every SQLite file starts.
pub const MAGIC: &[u8] = b"SQLite format 3\0";
/// "RPRF", in the database header.
const APPLICATION_ID: i32 = 0x5250_5246;
const FORMAT_VERSION: i32 = 1;

const SCHEMA: &str = "
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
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
    );";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is an SQLite database, but not a renderprof recording")]
    Foreign,
    #[error("it is over the limit of 8 million distinct frames, or 1 GiB of their names")]
    TooManyFrames,
    #[error(
        "it has format version {0}, and this renderprof reads up to {FORMAT_VERSION}: upgrade renderprof"
    )]
    Newer(i32),
}
