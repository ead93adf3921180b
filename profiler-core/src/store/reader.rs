//! Reads a recording, which may be damaged or made by an enemy.

use super::{
    Error, RECORDING, REDACTION_RULES,
    codec::{self, Stacks, Threads},
    damage::{Damage, blob, next_row},
    database, frames, salvage,
};
use crate::{
    analysis::Selection,
    profile::{Annotations, Chunk, ChunkBuilder, Frame, Redactor, UnixNs},
};
use rusqlite::{Connection, MAIN_DB, Row};
use std::{
    fs::{self, File},
    io::Read,
    ops::{ControlFlow, Range, RangeInclusive},
    path::Path,
    sync::Arc,
};

const CHUNK_COLUMNS: &str = "start_ns, end_ns, monotonic_start_ns, samples, lost, threads, stacks";
const OVERLAPS: &str = "end_ns > ?1 AND start_ns < ?2";

pub struct Reader {
    database: Connection,
    /// If the file was cut short, this has its frames and chunks.
    salvaged: Option<Connection>,
    redactor: Redactor,
}

impl Reader {
    fn new(database: Connection, salvaged: Option<Connection>) -> Self {
        Self { database, salvaged, redactor: Redactor::keep_everything() }
    }

    /// A slice of history, which this process may be writing.
    pub fn open_slice(path: &Path) -> Result<Self, Error> {
        Ok(Self::new(RECORDING.read(path)?, None))
    }

    pub fn open(path: &Path) -> Result<Self, Error> {
        let (file, mut header) = (File::open(path)?, Vec::new());
        (&file).take(100).read_to_end(&mut header)?;
        let database = RECORDING.read(path)?;
        let cut = salvage::page_bytes_if_cut(&header, file.metadata()?.len());
        Ok(Self::new(
            database,
            cut.map(|page_bytes| salvage::rows_of(&fs::read(path)?, page_bytes)).transpose()?,
        ))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let mut database = Connection::open_in_memory()?;
        database.deserialize_read_exact(MAIN_DB, bytes, bytes.len(), true)?;
        let database = RECORDING.guard(database)?;
        let cut = salvage::page_bytes_if_cut(bytes, bytes.len() as u64);
        Ok(Self::new(
            database,
            cut.map(|page_bytes| salvage::rows_of(bytes, page_bytes)).transpose()?,
        ))
    }

    fn rows(&self) -> &Connection {
        self.salvaged.as_ref().unwrap_or(&self.database)
    }

    /// Has frames and annotations redacted as they are read.
    pub fn redacting(self, redactor: Redactor) -> Self {
        Self { redactor, ..self }
    }

    /// Whether its writer had today's rules of redaction, or was told to keep secrets.
    pub fn has_current_redaction(&self) -> bool {
        let (key, value) = REDACTION_RULES;
        database::meta(&self.database, key).is_ok_and(|found| found.as_deref() == Some(value))
    }

    /// For a slice of history: the time that it covers, and its last chunk's sequence number.
    pub fn extent(&self) -> Result<(Range<UnixNs>, i64), Error> {
        let time = |key| database::meta_number(&self.database, key);
        let (start, end) = (time("start_ns")?, time("end_ns")?);
        // An end that was noted within the last chunk is when sampling stopped.
        let mut query = self.database.prepare(
            "SELECT sequence, iif(max(start_ns, ?1) < ?2, ?2, end_ns) FROM chunks ORDER BY 1 DESC",
        )?;
        let mut rows = query.query_map([start, end], |row| <(i64, i64)>::try_from(row))?;
        let Some((sequence, end)) = rows.next().transpose()? else {
            return Ok((UnixNs(start)..UnixNs(end), 0));
        };
        // Readers stop at this number, so a damaged one would hide chunks.
        let previous = rows.next().transpose()?.map_or(0, |(sequence, _)| sequence);
        if previous.checked_add(1) != Some(sequence) {
            return Err(Error::Undecodable);
        }
        Ok((UnixNs(start)..UnixNs(end), sequence))
    }

    pub fn annotations(&self) -> Result<Annotations, Error> {
        let json = database::meta(&self.database, "annotations")?;
        let mut annotations = serde_json::from_str(json.as_deref().unwrap_or("{}"))
            .map_err(|_| Error::Undecodable)?;
        self.redactor.stored_annotations(&mut annotations);
        Ok(annotations)
    }

    /// Passes on each chunk that overlaps the selection's times, until the sink breaks off.
    pub fn read(
        &self,
        selection: &Selection,
        sink: &mut dyn FnMut(Chunk) -> ControlFlow<()>,
    ) -> Result<Damage, Error> {
        let mut damage = Damage { rest_unreadable: self.salvaged.is_some(), ..Damage::default() };
        let (frames, times) = (self.frames(&mut damage)?, selection.times());
        // The plus keeps SQLite from searching by number, which a damaged one would lead astray.
        let mut query = self.rows().prepare(&format!(
            "SELECT {CHUNK_COLUMNS} FROM chunks WHERE +sequence >= 0 AND {OVERLAPS} ORDER BY sequence"
        ))?;
        let mut rows = query.query([times.start.0, times.end.0])?;
        while let Some(row) = next_row(&mut rows, &mut damage)? {
            if sink(self.chunk(row, &frames, &mut damage)).is_break() {
                break;
            }
        }
        Ok(damage)
    }

    pub fn frames(&self, damage: &mut Damage) -> Result<Vec<Arc<Frame>>, Error> {
        let mut frames = Vec::new();
        self.more_frames(&mut frames, damage).map(|()| frames)
    }

    /// For a file that has grown since `frames` were read.
    pub fn more_frames(
        &self,
        frames: &mut Vec<Arc<Frame>>,
        damage: &mut Damage,
    ) -> Result<(), Error> {
        let known = frames.len();
        let outcome = frames::read_more(self.rows(), frames, damage);
        self.redactor.stored_frames(&mut frames[known..]);
        outcome
    }

    /// Like [`Self::read`], for the chunks of a slice with these sequence numbers.
    ///
    /// A slice's numbers count up from 1. SQLite trusts them, so past a damaged one it would skip or
    /// repeat rows with no complaint. This stops there, and reports the rest as unreadable.
    pub fn read_part(
        &self,
        frames: &[Arc<Frame>],
        sequences: RangeInclusive<i64>,
        selection: &Selection,
        damage: &mut Damage,
        sink: &mut dyn FnMut(i64, Chunk) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Error> {
        let mut query = self.rows().prepare_cached(&format!(
            "SELECT {CHUNK_COLUMNS}, sequence, {OVERLAPS} FROM chunks
             WHERE sequence >= ?3 ORDER BY sequence"
        ))?;
        // The row before shows that the search did not end at another row with the first's number.
        let (times, row_before) = (selection.times(), sequences.start().max(&1) - 1);
        let mut rows = query.query([times.start.0, times.end.0, row_before])?;
        for sequence in row_before.max(1)..=*sequences.end() {
            let Some(row) = next_row(&mut rows, damage)? else { break };
            if row.get(7) != Ok(sequence) {
                damage.rest_unreadable = true;
                break;
            }
            let is_wanted = sequence > row_before && row.get(8) == Ok(true);
            if is_wanted && sink(sequence, self.chunk(row, frames, damage)).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The row begins with [`CHUNK_COLUMNS`].
    fn chunk(&self, row: &Row, frames: &[Arc<Frame>], damage: &mut Damage) -> Chunk {
        let number = |column| row.get::<_, i64>(column).unwrap_or(0);
        let count = |column| u64::try_from(number(column)).unwrap_or(0);
        let span = UnixNs(number(0))..UnixNs(number(1));
        let mut builder = ChunkBuilder::new(frames);
        let filled = blob(row, 6).and_then(codec::unpack_message).and_then(|stacks: Stacks| {
            stacks.fill(&mut builder, Threads::unpack(blob(row, 5)?, &self.redactor)?, span.start)
        });
        let mut chunk = if filled.is_some() {
            builder.finish(span, count(4))
        } else {
            damage.chunks += 1;
            ChunkBuilder::new(&[]).finish(span, count(3) + count(4))
        };
        chunk.monotonic_start_ns = count(2);
        chunk
    }
}
