//! The part of history that belongs to no slice of time: stalls, named profiles, and labels that
//! were set later than their samples.

mod labels;
mod profiles;
mod stalls;

pub use labels::{LateLabel, ProcessLabels};
pub use profiles::{MAX_RUNNING_PROFILES, NamedProfile, Start};

use super::{
    Error,
    database::{self, Format, Journal},
};
use crate::profile::UnixNs;
use rusqlite::Connection;
use std::path::Path;

/// So many rows of a table are deleted at once, which takes a few milliseconds.
const DELETED_AT_ONCE: u32 = 2048;

/// Roughly what a row takes, with its indices.
const STALL_BYTES: i64 = 600;
const LATE_LABEL_BYTES: i64 = 120;

const LEDGER: Format = Format {
    application_id: i32::from_be_bytes(*b"RPLE"),
    version: 2,
    schema: "
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE stalls (
        start_ns INTEGER NOT NULL,
        pid INTEGER NOT NULL,
        end_ns INTEGER NOT NULL,
        stall TEXT NOT NULL,
        UNIQUE (start_ns, pid)
    );
    CREATE TABLE profiles (
        title TEXT NOT NULL,
        start_ns INTEGER NOT NULL,
        end_ns INTEGER,
        record_samples INTEGER NOT NULL
    );
    CREATE TABLE late_labels (
        pid INTEGER NOT NULL,
        started_ns INTEGER NOT NULL,
        end_ns INTEGER NOT NULL,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        hash INTEGER NOT NULL,
        start_ns INTEGER
    );
    CREATE INDEX late_labels_by_process ON late_labels (pid, started_ns);
    CREATE INDEX late_labels_by_hash ON late_labels (hash);",
};

const FROM_VERSION_1: &str = "
    BEGIN;
    ALTER TABLE late_labels ADD COLUMN start_ns INTEGER;
    PRAGMA user_version = 2;
    COMMIT;";

pub struct Ledger {
    database: Connection,
}

impl Ledger {
    /// Makes the file if there is none.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if !path.try_exists()? {
            LEDGER.create(path, &[])?;
        }
        LEDGER.check_file(path)?;
        let database = database::open_to_write(path, Journal::Ahead)?;
        if database.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0))? == 1 {
            database.execute_batch(FROM_VERSION_1)?;
        }
        Ok(Self { database })
    }

    /// Forgets the oldest few stalls or late labels, whichever take more room, if the ledger is
    /// larger than this. Says whether it did.
    pub fn thin(&self, max_bytes: u64) -> Result<bool, Error> {
        let pages =
            self.database.pragma_query_value(None, "page_count", |row| row.get::<_, u32>(0))?;
        if u64::from(pages) * database::PAGE_BYTES <= max_bytes {
            return Ok(false);
        }
        let rows = |table| {
            let query = format!(
                "SELECT (SELECT max(rowid) FROM {table}) - (SELECT min(rowid) FROM {table})"
            );
            self.database
                .query_row(&query, [], |row| row.get(0))
                .map(Option::<i64>::unwrap_or_default)
        };
        let (stalls, labels) = (rows("stalls")?, rows("late_labels")?);
        let is_stalls =
            stalls.saturating_mul(STALL_BYTES) > labels.saturating_mul(LATE_LABEL_BYTES);
        let (table, rows) = if is_stalls { ("stalls", stalls) } else { ("late_labels", labels) };
        let delete =
            format!("DELETE FROM {table} WHERE rowid < (SELECT min(rowid) FROM {table}) + ?1");
        let deleted = self.database.execute(&delete, [(rows / 8).min(DELETED_AT_ONCE.into())])?;
        if let Some(oldest) = self.oldest_stall()?.filter(|_| is_stalls && deleted > 0) {
            self.note_missing_stalls(oldest)?;
        }
        Ok(deleted > 0)
    }

    /// Deletes some of the table's first rows, as far as they end before `time`. While the very
    /// first does not, no other is looked at.
    fn forget(&self, table: &str, time: UnixNs) -> Result<(), Error> {
        let mut delete = self.database.prepare_cached(&format!(
            "DELETE FROM {table} WHERE end_ns < ?1 AND rowid < (SELECT rowid +
             iif(end_ns < ?1, {DELETED_AT_ONCE}, 0) FROM {table} ORDER BY rowid LIMIT 1)"
        ))?;
        delete.execute([time.0])?;
        Ok(())
    }
}
