//! Labels for samples that were stored without them, and those that outlast the daemon.

use super::{Error, Ledger, database};
use crate::{
    profile::{Process, UnixNs},
    store::Key,
};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, io, ops::Range};

/// It holds for those of the process's samples in `span` that have no value for the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LateLabel {
    pub identity: (u32, i64),
    pub span: Range<UnixNs>,
    pub key: String,
    pub value: String,
}

/// What was set on a running process. Field names are part of the format of history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessLabels {
    pub pid: u32,
    pub started: UnixNs,
    pub labels: BTreeMap<String, String>,
}

impl Ledger {
    pub fn add_late_labels(&mut self, labels: &[LateLabel]) -> Result<(), Error> {
        let transaction = self.database.transaction()?;
        for LateLabel { identity: (pid, started_ns), span, key, value } in labels {
            transaction
                .prepare_cached("INSERT INTO late_labels VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)")?
                .execute(params![
                    pid,
                    started_ns,
                    span.end.0,
                    key,
                    value,
                    Key::label(key, value).0,
                    span.start.0
                ])?;
        }
        Ok(transaction.commit()?)
    }

    /// The process as it was up to `end`, if that differs from how it was stored.
    pub fn relabel(&self, stored: &Process, end: UnixNs) -> Result<Option<Process>, Error> {
        let mut query = self.database.prepare_cached(
            "SELECT key, value, start_ns IS NULL FROM late_labels
             WHERE pid = ?1 AND started_ns BETWEEN ?2 - ?3 AND ?2 + ?3 AND end_ns >= ?4
             AND (start_ns IS NULL OR start_ns < ?4) ORDER BY rowid",
        )?;
        let mut rows =
            query.query(params![stored.pid, stored.started_ns, Process::START_SLACK_NS, end.0])?;
        let mut process = None;
        while let Some(row) = rows.next()? {
            // Rows of version 1 have no start, and replace any value.
            let (key, replaces): (String, bool) = (row.get(0)?, row.get(2)?);
            if replaces || !process.as_ref().unwrap_or(stored).labels.contains_key(&key) {
                process.get_or_insert_with(|| stored.clone()).set_label(key, row.get(1)?);
            }
        }
        Ok(process)
    }

    /// Whether the process gets a label that holds for only the later part of this span.
    pub fn is_labelled_in_part(
        &self,
        stored: &Process,
        span: &Range<UnixNs>,
    ) -> Result<bool, Error> {
        let mut query = self.database.prepare_cached(
            "SELECT key FROM late_labels
             WHERE pid = ?1 AND started_ns BETWEEN ?2 - ?3 AND ?2 + ?3
             AND start_ns > ?4 AND start_ns < ?5 AND end_ns >= ?5",
        )?;
        let values = params![
            stored.pid,
            stored.started_ns,
            Process::START_SLACK_NS,
            span.start.0,
            span.end.0
        ];
        let keys: Vec<String> =
            query.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok(keys.iter().any(|key| !stored.labels.contains_key(key)))
    }

    /// The pids that may have got this label late: at most `most` of them.
    pub fn pids_labelled_late(&self, label: Key, most: u32) -> Result<Vec<u32>, Error> {
        let mut query =
            self.database.prepare_cached("SELECT pid FROM late_labels WHERE hash = ?1 LIMIT ?2")?;
        Ok(query.query_map([label.0, most], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn has_late_labels(&self) -> Result<bool, Error> {
        Ok(self.database.prepare_cached("SELECT 1 FROM late_labels")?.exists([])?)
    }

    /// Forgets some of those for samples before `time`.
    pub fn forget_late_labels(&self, time: UnixNs) -> Result<(), Error> {
        self.forget("late_labels", time)
    }

    pub fn running_labels(&self) -> Result<Vec<ProcessLabels>, Error> {
        let json = database::meta(&self.database, "running_labels")?;
        serde_json::from_str(json.as_deref().unwrap_or("[]")).map_err(|_| Error::Undecodable)
    }

    pub fn set_running_labels(&mut self, labels: &[ProcessLabels]) -> Result<(), Error> {
        let json = serde_json::to_string(labels).map_err(io::Error::from)?;
        database::set_meta(&self.database, "running_labels", &json)
    }
}
