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
/// The few new frames of one second hardly compress. Past this many, a longer blob gains little.
const FRAMES_OF_A_GROWN_BLOB: usize = 64;

#[derive(Default)]
pub struct FrameWriter {
    pub table: FrameTable,
    /// The id in the file of the table's first frame.
    table_start: u32,
    /// How many of the table's frames are in the file.
    written: usize,
    /// How many of those are in a short last blob, which is written again with the next ones.
    in_growing_blob: usize,
    /// Without it the file is only added to, so that its start is whole wherever it is cut.
    grows_last_blob: bool,
}

impl FrameWriter {
    pub fn starting_at(table_start: u32) -> Self {
        Self { table_start, ..Self::default() }
    }

    pub fn growing_its_last_blob() -> Self {
        Self { grows_last_blob: true, ..Self::default() }
    }

    /// Frames that are met again will be written again.
    pub fn forget(&mut self) {
        let start = self.table_start + self.written as u32;
        *self = Self { grows_last_blob: self.grows_last_blob, ..Self::starting_at(start) };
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
        let (all, mut last_blob) = (self.table.frames(), self.in_growing_blob);
        let start = self.written - if all.len() > self.written { last_blob } else { 0 };
        let mut first_id = self.table_start + start as u32;
        for frames in all[start..].chunks(FRAMES_PER_BLOB) {
            transaction
                .prepare_cached("REPLACE INTO frames VALUES (?1, ?2)")?
                .execute(params![first_id, packer.json(frames)?])?;
            (first_id, last_blob) = (first_id + frames.len() as u32, frames.len());
        }
        rest(&transaction, packer)?;
        transaction.commit()?;
        let may_grow = self.grows_last_blob && last_blob < FRAMES_OF_A_GROWN_BLOB;
        (self.written, self.in_growing_blob) = (all.len(), if may_grow { last_blob } else { 0 });
        Ok(())
    }
}

pub fn read(database: &Connection, damage: &mut Damage) -> Result<Vec<Arc<Frame>>, Error> {
    let mut frames = Vec::new();
    read_more(database, &mut frames, damage).map(|()| frames)
}

/// Adds those that come after `frames`, whose last blob may have grown since if it was short.
pub fn read_more(
    database: &Connection,
    frames: &mut Vec<Arc<Frame>>,
    damage: &mut Damage,
) -> Result<(), Error> {
    let (unknown, mut text_bytes) = (Arc::new(Frame::default()), 0);
    let short_last_blob = "SELECT max(first_id) FROM frames WHERE first_id BETWEEN ?1 AND ?2";
    let start: Option<u32> = match frames.len() as i64 {
        0 => None,
        known => {
            let earliest = (known + 1 - FRAMES_OF_A_GROWN_BLOB as i64).max(0);
            database.query_row(short_last_blob, [earliest, known - 1], |row| row.get(0))?
        }
    };
    let mut query = database
        .prepare("SELECT first_id, frames FROM frames WHERE first_id >= ?1 ORDER BY first_id")?;
    let mut rows = query.query([start.unwrap_or(frames.len() as u32)])?;
    while let Some(row) = next_row(&mut rows, damage)? {
        let first_id = row.get::<_, u32>(0).map_or(usize::MAX, |id| id as usize);
        let fits = (frames.len()..MAX_FRAMES).contains(&first_id)
            || start.is_some_and(|start| start as usize == first_id);
        match blob(row, 1).and_then(unpack_frames).filter(|_| fits) {
            Some((batch, bytes)) => {
                frames.resize(frames.len().max(first_id), Arc::clone(&unknown));
                frames.extend(batch.into_iter().skip(frames.len() - first_id));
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
