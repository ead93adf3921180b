//! Named profiles. Each is only a range of time, so they overlap freely.

use super::{Error, Ledger};
use crate::profile::UnixNs;
use rusqlite::params;

/// As in V8.
pub const MAX_RUNNING_PROFILES: u32 = 100;
/// Past this, the oldest are forgotten.
const MAX_STOPPED_PROFILES: u32 = 10_000;
const COLUMNS: &str = "title, start_ns, end_ns, record_samples";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedProfile {
    pub title: String,
    pub start: UnixNs,
    /// `None` while it runs.
    pub end: Option<UnixNs>,
    /// Its tree comes with each sample's node and time.
    pub record_samples: bool,
}

pub enum Start {
    Started,
    AlreadyRunning(NamedProfile),
    TooMany,
}

impl Ledger {
    fn query_profiles(
        &self,
        query: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Vec<NamedProfile>, Error> {
        let mut query = self.database.prepare_cached(query)?;
        let profiles = query.query_map(parameters, |row| {
            Ok(NamedProfile {
                title: row.get(0)?,
                start: UnixNs(row.get(1)?),
                end: row.get::<_, Option<i64>>(2)?.map(UnixNs),
                record_samples: row.get(3)?,
            })
        })?;
        Ok(profiles.collect::<Result<_, _>>()?)
    }

    /// All of them, or those with one title, in the order in which they were started.
    pub fn profiles(&self, title: Option<&str>) -> Result<Vec<NamedProfile>, Error> {
        let query =
            format!("SELECT {COLUMNS} FROM profiles WHERE ?1 IS NULL OR title = ?1 ORDER BY rowid");
        self.query_profiles(&query, [title])
    }

    pub fn start_profile(&mut self, profile: &NamedProfile) -> Result<Start, Error> {
        let query = format!("SELECT {COLUMNS} FROM profiles WHERE end_ns IS NULL");
        let running = self.query_profiles(&query, [])?;
        if let Some(same) = running.iter().find(|other| other.title == profile.title) {
            return Ok(Start::AlreadyRunning(same.clone()));
        } else if running.len() >= MAX_RUNNING_PROFILES as usize {
            return Ok(Start::TooMany);
        }
        self.database.execute(
            "DELETE FROM profiles WHERE rowid IN (SELECT rowid FROM profiles
             WHERE end_ns IS NOT NULL ORDER BY rowid DESC LIMIT -1 OFFSET ?1)",
            [MAX_STOPPED_PROFILES],
        )?;
        self.database.execute(
            "INSERT INTO profiles VALUES (?1, ?2, NULL, ?3)",
            params![profile.title, profile.start.0, profile.record_samples],
        )?;
        Ok(Start::Started)
    }

    /// As in V8, an empty title stands for the one that was started last.
    pub fn stop_profile(
        &mut self,
        title: &str,
        end: UnixNs,
    ) -> Result<Option<NamedProfile>, Error> {
        let update = format!(
            "UPDATE profiles SET end_ns = max(start_ns, ?2) WHERE rowid =
             (SELECT max(rowid) FROM profiles WHERE end_ns IS NULL AND ?1 IN ('', title))
             RETURNING {COLUMNS}"
        );
        Ok(self.query_profiles(&update, params![title, end.0])?.pop())
    }

    /// The stopped ones with this title, or all that are stopped. Says how many those were.
    pub fn delete_profiles(&mut self, title: Option<&str>) -> Result<usize, Error> {
        let delete = "DELETE FROM profiles WHERE end_ns IS NOT NULL AND (?1 IS NULL OR title = ?1)";
        Ok(self.database.execute(delete, [title])?)
    }
}
