//! Writes a recording, a chunk at a time. It is a whole file after every chunk.

use super::{
    Error, RECORDING, REDACTION_RULES,
    codec::{Packer, Stacks},
    database::{self, Journal},
    frames::FrameWriter,
};
use crate::profile::{Annotations, Chunk, Frame, UnixNs};
use rusqlite::{Connection, OpenFlags, params};
use std::{path::Path, sync::Arc};

/// Past this size the writer forgets which frames it wrote, and writes them again as needed.
const MAX_TABLE_BYTES: usize = 16 << 20;

/// When a table outgrows its first page, SQLite moves those rows to the end of the file, where a cut
/// would take them. These rows, which readers pass over, make that happen before there is a real one.
const ADD_FILLERS: &str = "
    INSERT INTO frames VALUES (-2, zeroblob(600)), (-1, zeroblob(600));
    INSERT INTO chunks SELECT first_id, 0, 0, 0, 0, 0, frames, x'' FROM frames;";
const REMOVE_FILLERS: &str =
    "DELETE FROM frames WHERE first_id < 0; DELETE FROM chunks WHERE sequence < 0;";

pub struct Writer {
    database: Connection,
    packer: Packer,
    frames: FrameWriter,
}

impl Writer {
    /// The file must be empty or absent. It gets no sidecars, and its owner syncs it, once.
    pub fn create(path: &Path) -> Result<Self, Error> {
        // Under `fs.protected_regular`, even root can't "create" another user's file in `/tmp`.
        let mut flags = OpenFlags::default();
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, !path.exists());
        let database = Connection::open_with_flags(path, flags)?;
        RECORDING.set_up(&database)?;
        database.execute_batch(ADD_FILLERS)?;
        Self::new(database, FrameWriter::default())
    }

    /// A slice of history, which may be read meanwhile and survives any crash. It has sidecars
    /// until it is [`super::settle`]d.
    pub fn create_slice(path: &Path, start: UnixNs) -> Result<Self, Error> {
        RECORDING.create(path, &["start_ns", "end_ns"].map(|key| (key, start.0.to_string())))?;
        Self::new(
            database::open_to_write(path, Journal::Ahead)?,
            FrameWriter::growing_its_last_blob(),
        )
    }

    fn new(database: Connection, frames: FrameWriter) -> Result<Self, Error> {
        database::set_meta(&database, REDACTION_RULES.0, REDACTION_RULES.1)?;
        Ok(Self { database, packer: Packer::new()?, frames })
    }

    pub fn set_meta(&mut self, key: &str, value: &str) -> Result<(), Error> {
        database::set_meta(&self.database, key, value)
    }

    /// Ends a recording.
    pub fn finish(mut self, annotations: &Annotations) -> Result<(), Error> {
        self.database.execute_batch(REMOVE_FILLERS)?;
        let json = serde_json::to_string(annotations).map_err(std::io::Error::from)?;
        self.set_meta("annotations", &json)
    }

    /// Says that a slice lacks nothing up to this time, though it may have no sample that late.
    pub fn set_end(&mut self, end: UnixNs) -> Result<(), Error> {
        self.set_meta("end_ns", &end.0.to_string())
    }

    /// Returns its sequence number.
    pub fn append(&mut self, chunk: &Chunk) -> Result<i64, Error> {
        if self.table_bytes() > MAX_TABLE_BYTES {
            self.frames.forget();
        }
        let file_ids: Vec<_> =
            chunk.frames().iter().map(|frame| self.frames.id_in_file(frame)).collect();
        let (stacks, threads) = Stacks::of(chunk, &file_ids);
        self.frames.commit_with(&mut self.database, &mut self.packer, |database, packer| {
            database
                .prepare_cached("INSERT INTO chunks VALUES (
                         (SELECT 1 + max(0, coalesce(max(sequence), 0)) FROM chunks), ?1, ?2, ?3, ?4, ?5, ?6, ?7)")?
                .execute(params![
                    chunk.span.start.0,
                    chunk.span.end.0,
                    chunk.monotonic_start_ns as i64,
                    chunk.samples().len() as i64,
                    chunk.lost as i64,
                    packer.threads(&threads)?,
                    packer.message(&stacks)?
                ])?;
            Ok(())
        })?;
        Ok(self.database.last_insert_rowid())
    }

    /// Roughly the memory that its frames take, here and in a reader.
    pub fn table_bytes(&self) -> usize {
        self.frames.table.bytes()
    }

    /// As a reader would find them, unless some were forgotten.
    pub fn frames(&self) -> Option<&[Arc<Frame>]> {
        self.frames.all()
    }
}
