//! What a reader could not read, and reading rows in spite of it.

use super::{Error, is_broken};
use crate::text::counted;
use rusqlite::Row;
use std::fmt;

/// What could not be read.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Damage {
    /// Their samples count as lost.
    pub chunks: u64,
    /// Their frames show as unknown.
    pub frame_blobs: u64,
    /// The file is cut short or its structure is broken: an unknown number of samples is missing.
    pub rest_unreadable: bool,
}

impl Damage {
    pub fn as_error(&self) -> Result<(), Error> {
        if *self == Self::default() { Ok(()) } else { Err(Error::Undecodable) }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (self.chunks > 0)
                .then(|| format!("the samples of {} count as lost", counted(self.chunks, "chunk"))),
            (self.frame_blobs > 0)
                .then(|| format!("{} of names can't be read", counted(self.frame_blobs, "block"))),
            self.rest_unreadable
                .then(|| "it is cut short or broken, so samples are missing".to_owned()),
        ];
        formatter.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}

pub(super) fn next_row<'rows, 'query>(
    rows: &'rows mut rusqlite::Rows<'query>,
    damage: &mut Damage,
) -> Result<Option<&'rows Row<'query>>, Error> {
    match rows.next() {
        Err(error) if is_broken(&error) => {
            damage.rest_unreadable = true;
            Ok(None)
        }
        row => Ok(row?),
    }
}

pub(super) fn blob<'row>(row: &'row Row<'_>, column: usize) -> Option<&'row [u8]> {
    row.get_ref(column).ok()?.as_blob().ok()
}
