//! The stalls of the ledger.

use super::{DELETED_AT_ONCE, Error, Ledger, database};
use crate::{analysis::stalls::Stall, profile::UnixNs};
use rusqlite::params;
use std::{io, ops::Range, time::Duration};

/// So many rows are looked at in one call.
const PAGE_ROWS: i64 = 512;

impl Ledger {
    /// A stall that has grown takes its earlier self's place.
    pub fn put_stalls(&mut self, stalls: &[Stall]) -> Result<(), Error> {
        let transaction = self.database.transaction()?;
        for stall in stalls {
            let json = serde_json::to_string(stall).map_err(io::Error::from)?;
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
            *cursor = row.get(0)?;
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

    /// Forgets the oldest few, if the ledger is larger than this.
    pub fn thin_stalls(&self, max_bytes: u64) -> Result<(), Error> {
        let pages =
            self.database.pragma_query_value(None, "page_count", |row| row.get::<_, u32>(0))?;
        if u64::from(pages) * database::PAGE_BYTES <= max_bytes {
            return Ok(());
        }
        let delete = format!(
            "DELETE FROM stalls WHERE rowid < (SELECT min(rowid) FROM stalls) + min({DELETED_AT_ONCE},
                ((SELECT max(rowid) FROM stalls) - (SELECT min(rowid) FROM stalls)) / 8)"
        );
        if self.database.execute(&delete, [])? > 0 {
            database::set_meta(&self.database, "stalls_were_thinned", "1")?;
        }
        Ok(())
    }

    /// Since when no stall is missing, given the start of the oldest slice.
    pub fn stalls_since(&self, slices_since: Option<UnixNs>) -> Result<Option<UnixNs>, Error> {
        let oldest: Option<i64> =
            self.database.query_row("SELECT min(start_ns) FROM stalls", [], |row| row.get(0))?;
        let were_thinned = database::meta(&self.database, "stalls_were_thinned")?.is_some();
        let slices_since = slices_since.filter(|_| !were_thinned || oldest.is_none());
        Ok(oldest.map(UnixNs).into_iter().chain(slices_since).min())
    }
}
