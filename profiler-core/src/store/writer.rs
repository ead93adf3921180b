//! Writes a recording, a chunk at a time. It is a whole file after every chunk.

use super::{
    APPLICATION_ID, Error, FORMAT_VERSION, SCHEMA,
    codec::{FRAMES_PER_BLOB, Packer, Stacks, Threads},
};
use crate::profile::{Chunk, FrameTable};
use rusqlite::{Connection, MAIN_DB, params};
use std::path::Path;

/// Past this size the writer forgets which frames it wrote, and writes them again as needed.
const MAX_TABLE_BYTES: usize = 16 << 20;

pub struct Writer {
    database: Connection,
    packer: Packer,
    table: FrameTable,
    /// The id in the file of the table's first frame.
    table_start: u32,
    /// How many of the table's frames are in the file.
    written: usize,
    blob_bytes: usize,
}

impl Writer {
    /// The file must be empty or absent.
    pub fn create(path: &Path) -> Result<Self, Error> {
        Self::new(Connection::open(path)?)
    }

    pub fn in_memory() -> Result<Self, Error> {
        Self::new(Connection::open_in_memory()?)
    }

    fn new(database: Connection) -> Result<Self, Error> {
        // No journal file: a recording has no sidecars, and is synced once, by its owner.
        database.execute_batch(&format!(
            "PRAGMA page_size = 1024;
             PRAGMA journal_mode = MEMORY;
             PRAGMA synchronous = OFF;
             PRAGMA application_id = {APPLICATION_ID};
             PRAGMA user_version = {FORMAT_VERSION};
             {SCHEMA}"
        ))?;
        let (packer, table) = (Packer::new()?, FrameTable::default());
        Ok(Self { database, packer, table, table_start: 0, written: 0, blob_bytes: 0 })
    }

    pub fn set_meta(&mut self, key: &str, value: &str) -> Result<(), Error> {
        self.database.execute("INSERT OR REPLACE INTO meta VALUES (?1, ?2)", [key, value])?;
        Ok(())
    }

    pub fn append(&mut self, chunk: &Chunk) -> Result<(), Error> {
        if self.table.bytes() > MAX_TABLE_BYTES {
            self.table_start += self.written as u32;
            (self.table, self.written) = (FrameTable::default(), 0);
        }
        let mut file_ids: Vec<_> =
            chunk.frames().iter().map(|frame| self.table.intern_shared(frame)).collect();
        file_ids.iter_mut().for_each(|id| id.0 += self.table_start);

        let transaction = self.database.transaction()?;
        let mut first_id = self.table_start + self.written as u32;
        for frames in self.table.frames()[self.written..].chunks(FRAMES_PER_BLOB) {
            let blob = self.packer.json(frames)?;
            transaction
                .prepare_cached("INSERT INTO frames VALUES (?1, ?2)")?
                .execute(params![first_id, blob])?;
            first_id += frames.len() as u32;
            self.blob_bytes += blob.len();
        }
        let threads = self.packer.json(&Threads::of(chunk))?;
        let stacks = self.packer.stacks(&Stacks::of(chunk, &file_ids))?;
        transaction
            .prepare_cached("INSERT INTO chunks VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7)")?
            .execute(params![
                chunk.span.start.0,
                chunk.span.end.0,
                chunk.monotonic_start_ns as i64,
                chunk.samples().len() as i64,
                chunk.lost as i64,
                threads,
                stacks
            ])?;
        transaction.commit()?;
        self.written = self.table.frames().len();
        self.blob_bytes += threads.len() + stacks.len();
        Ok(())
    }

    /// Roughly the memory that an in-memory recording takes.
    pub fn bytes(&self) -> usize {
        self.blob_bytes + self.table.bytes()
    }

    /// The file as it is now.
    pub fn snapshot(&mut self) -> Result<Vec<u8>, Error> {
        Ok(self.database.serialize(MAIN_DB)?.to_vec())
    }
}
