//! The stalls of the ledger.

use super::{Error, Ledger, database};
use crate::{
    analysis::stalls::{Stall, USUAL_LENGTH},
    profile::UnixNs,
};
use rusqlite::params;
use std::{io, ops::Range, time::Duration};

/// So many rows are looked at in one call.
const PAGE_ROWS: i64 = 512;

impl Ledger {
    /// A stall that has grown takes its earlier self's place, even if it now starts a little sooner or
    /// later, as after a restart. Two stalls of a process start so near each other only if one runs inside
    /// the other, and then their tasks differ.
    pub fn put_stalls(&mut self, stalls: &[Stall]) -> Result<(), Error> {
        let transaction = self.database.transaction()?;
        for stall in stalls {
            let json = serde_json::to_string(stall).map_err(io::Error::from)?;
            let (start, slack) = (stall.span.start, USUAL_LENGTH / 2);
            let (pid, file) =
                (stall.thread.process.pid, stall.task.as_ref().map(|it| &it.posted_from));
            transaction
                .prepare_cached(
                    "DELETE FROM stalls WHERE start_ns BETWEEN ?1 AND ?2 AND start_ns != ?3 AND pid = ?4
                     AND coalesce(nullif(stall ->> '$.task.posted_from', '') = nullif(?5, ''), TRUE)",
                )?
                .execute(params![start.minus(slack).0, start.plus(slack).0, start.0, pid, file])?;
            transaction
                .prepare_cached(
                    "INSERT INTO stalls VALUES (?1, ?2, ?3, ?4)
                     ON CONFLICT DO UPDATE SET end_ns = ?3, stall = ?4",
                )?
                .execute(params![
                    stall.span.start.0,
                    stall.thread.process.pid,
                    stall.span.end.0,
                    json
                ])?;
        }
        Ok(transaction.commit()?)
    }

    /// Some of those that overlap `range`, the newest first. `cursor` starts at `i64::MAX`, and
    /// this returns `None` when there are no more.
    pub fn stalls(
        &self,
        range: &Range<UnixNs>,
        longer_than: Duration,
        cursor: &mut i64,
    ) -> Result<Option<Vec<Stall>>, Error> {
        let mut query = self.database.prepare_cached(
            "SELECT rowid, iif(end_ns > ?2 AND start_ns < ?3 AND end_ns - start_ns > ?4, stall, NULL)
             FROM stalls WHERE rowid < ?1 ORDER BY rowid DESC LIMIT ?5",
        )?;
        let longer_than = UnixNs(0).plus(longer_than).0;
        let mut rows =
            query.query([*cursor, range.start.0, range.end.0, longer_than, PAGE_ROWS])?;
        let mut stalls = None;
        while let Some(row) = rows.next()? {
            let stalls: &mut Vec<Stall> = stalls.get_or_insert_default();
            let number = row.get(0)?;
            // SQLite does not notice rows that are out of order, and they would come without end.
            if number >= *cursor {
                return Err(Error::Undecodable);
            }
            *cursor = number;
            if let Some(json) = row.get::<_, Option<String>>(1)? {
                stalls.push(serde_json::from_str(&json).map_err(|_| Error::Undecodable)?);
            }
        }
        Ok(stalls)
    }

    /// Forgets some of those that ended before `time`.
    pub fn forget_stalls(&self, time: UnixNs) -> Result<(), Error> {
        self.forget("stalls", time)
    }

    /// Says that stalls from before this time may be missing.
    pub fn note_missing_stalls(&self, time: UnixNs) -> Result<(), Error> {
        database::set_meta(&self.database, "stalls_since_ns", &time.0.to_string())
    }

    /// Since when no stall is missing, given the start of the oldest slice.
    pub fn stalls_since(&self, slices_since: Option<UnixNs>) -> Result<Option<UnixNs>, Error> {
        let noted = database::meta(&self.database, "stalls_since_ns")?;
        let noted = noted.and_then(|time| time.parse().ok()).map(UnixNs);
        Ok(self.oldest_stall()?.into_iter().chain(slices_since).min().max(noted))
    }

    pub(super) fn oldest_stall(&self) -> Result<Option<UnixNs>, Error> {
        let query = "SELECT min(start_ns) FROM stalls";
        Ok(self.database.query_row(query, [], |row| row.get::<_, Option<i64>>(0))?.map(UnixNs))
    }
}
