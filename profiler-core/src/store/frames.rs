//! The `frames` table, which recordings and rollups both have.

use super::{
    Damage, Error,
    codec::{FRAMES_PER_BLOB, Packer, unpack_frames},
    damage::{blob, next_row},
};
use crate::profile::{Frame, FrameId, FrameTable};
use rusqlite::{Connection, params};
use std::sync::Arc;

/// All frames are held in memory while a file is read.
const MAX_FRAMES: usize = 1 << 23;
const MAX_FRAME_TEXT_BYTES: usize = 1 << 30;

#[derive(Default)]
pub struct FrameWriter {
    pub table: FrameTable,
    /// The id in the file of the table's first frame.
    table_start: u32,
    /// How many of the table's frames are in the file.
    written: usize,
}

impl FrameWriter {
    pub fn starting_at(table_start: u32) -> Self {
        Self { table_start, ..Self::default() }
    }

    /// Frames that are met again will be written again.
    pub fn forget(&mut self) {
        *self = Self::starting_at(self.table_start + self.written as u32);
    }

    /// `None` if some were forgotten.
    pub fn all(&self) -> Option<&[Arc<Frame>]> {
        (self.table_start == 0).then(|| self.table.frames())
    }

    pub fn id_in_file(&mut self, frame: &Arc<Frame>) -> FrameId {
        FrameId(self.table.intern_shared(frame).0 + self.table_start)
    }

    /// Writes the new frames, and whatever `rest` does, all or nothing.
    pub fn commit_with(
        &mut self,
        database: &mut Connection,
        packer: &mut Packer,
        rest: impl FnOnce(&Connection, &mut Packer) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let transaction = database.transaction()?;
        let mut first_id = self.table_start + self.written as u32;
        for frames in self.table.frames()[self.written..].chunks(FRAMES_PER_BLOB) {
            transaction
                .prepare_cached("INSERT INTO frames VALUES (?1, ?2)")?
                .execute(params![first_id, packer.json(frames)?])?;
            first_id += frames.len() as u32;
        }
        rest(&transaction, packer)?;
        transaction.commit()?;
        self.written = self.table.frames().len();
        Ok(())
    }
}

pub fn read(database: &Connection, damage: &mut Damage) -> Result<Vec<Arc<Frame>>, Error> {
    let mut frames = Vec::new();
    read_more(database, &mut frames, damage).map(|()| frames)
}

/// Adds those that come after `frames`.
pub fn read_more(
    database: &Connection,
    frames: &mut Vec<Arc<Frame>>,
    damage: &mut Damage,
) -> Result<(), Error> {
    let (unknown, mut text_bytes) = (Arc::new(Frame::default()), 0);
    let mut query = database
        .prepare("SELECT first_id, frames FROM frames WHERE first_id >= ?1 ORDER BY first_id")?;
    let mut rows = query.query([frames.len() as i64])?;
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
    Ok(())
}
