//! Reads a recording, which may be damaged or made by an enemy.

use super::{
    APPLICATION_ID, Error, FORMAT_VERSION,
    codec::{Stacks, Threads, unpack_frames},
};
use crate::{
    analysis::Selection,
    profile::{Chunk, ChunkBuilder, Frame, UnixNs},
};
use rusqlite::{Connection, MAIN_DB, OpenFlags, Row, config::DbConfig};
use std::{fmt, ops::ControlFlow, path::Path, sync::Arc};

/// All frames are held in memory while a file is read.
const MAX_FRAMES: usize = 1 << 23;
const MAX_FRAME_TEXT_BYTES: usize = 1 << 30;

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

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (self.chunks > 0)
                .then(|| format!("the samples of {} chunks count as lost", self.chunks)),
            (self.frame_blobs > 0)
                .then(|| format!("{} batches of names are unreadable", self.frame_blobs)),
            self.rest_unreadable
                .then(|| "it is cut short or broken, so samples are missing".to_owned()),
        ];
        formatter.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}

pub struct Reader {
    database: Connection,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::new(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let mut database = Connection::open_in_memory()?;
        database.deserialize_read_exact(MAIN_DB, bytes, bytes.len(), true)?;
        Self::new(database)
    }

    fn new(database: Connection) -> Result<Self, Error> {
        // A view in a table's place could compute forever.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
        // Besides its usual meaning, this lets SQLite open a file that was cut short.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        let header = |field| database.pragma_query_value(None, field, |row| row.get::<_, i32>(0));
        match (header("application_id")?, header("user_version")?) {
            (APPLICATION_ID, 1..=FORMAT_VERSION) => Ok(Self { database }),
            (APPLICATION_ID, version @ 1..) => Err(Error::Newer(version)),
            _ => Err(Error::Foreign),
        }
    }

    /// Passes on each chunk that overlaps the selection's times, until the sink breaks off.
    pub fn read(
        &self,
        selection: &Selection,
        sink: &mut dyn FnMut(Chunk) -> ControlFlow<()>,
    ) -> Result<Damage, Error> {
        let mut damage = Damage::default();
        let frames = self.frames(&mut damage)?;
        let mut query = self.database.prepare(
            "SELECT start_ns, end_ns, monotonic_start_ns, samples, lost, threads, stacks
             FROM chunks ORDER BY sequence",
        )?;
        let mut rows = query.query([])?;
        while let Some(row) = next_row(&mut rows, &mut damage)? {
            let number = |column| row.get::<_, i64>(column).unwrap_or(0);
            let count = |column| u64::try_from(number(column)).unwrap_or(0);
            let span = UnixNs(number(0))..UnixNs(number(1));
            if !selection.overlaps(&span) {
                continue;
            }
            let mut builder = ChunkBuilder::new(&frames);
            let filled = blob(row, 6).and_then(Stacks::unpack).and_then(|stacks| {
                stacks.fill(&mut builder, Threads::unpack(blob(row, 5)?)?, span.start)
            });
            let mut chunk = if filled.is_some() {
                builder.finish(span, count(4))
            } else {
                damage.chunks += 1;
                ChunkBuilder::new(&[]).finish(span, count(3) + count(4))
            };
            chunk.monotonic_start_ns = count(2);
            if sink(chunk).is_break() {
                break;
            }
        }
        Ok(damage)
    }

    fn frames(&self, damage: &mut Damage) -> Result<Vec<Arc<Frame>>, Error> {
        let mut frames: Vec<Arc<Frame>> = Vec::new();
        let (unknown, mut text_bytes) = (Arc::new(Frame::default()), 0);
        let mut query =
            self.database.prepare("SELECT first_id, frames FROM frames ORDER BY first_id")?;
        let mut rows = query.query([])?;
        while let Some(row) = next_row(&mut rows, damage)? {
            let first_id = row.get::<_, u32>(0).map_or(usize::MAX, |id| id as usize);
            match blob(row, 1)
                .and_then(unpack_frames)
                .filter(|_| (frames.len()..MAX_FRAMES).contains(&first_id))
            {
                Some((batch, bytes)) => {
                    frames.resize(first_id, Arc::clone(&unknown));
                    frames.extend(batch);
                    text_bytes += bytes;
                    if frames.len() >= MAX_FRAMES || text_bytes > MAX_FRAME_TEXT_BYTES {
                        return Err(Error::TooManyFrames);
                    }
                }
                None => damage.frame_blobs += 1,
            }
        }
        Ok(frames)
    }
}

fn next_row<'rows, 'query>(
    rows: &'rows mut rusqlite::Rows<'query>,
    damage: &mut Damage,
) -> Result<Option<&'rows Row<'query>>, Error> {
    match rows.next() {
        Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseCorrupt) => {
            damage.rest_unreadable = true;
            Ok(None)
        }
        row => Ok(row?),
    }
}

fn blob<'row>(row: &'row Row<'_>, column: usize) -> Option<&'row [u8]> {
    row.get_ref(column).ok()?.as_blob().ok()
}
