//! Looks frames up by their ids, each once.

use super::{RowReader, Store, list};
use renderprof_core::{
    profile::{Frame, FrameId},
    text::counted,
};
use std::{collections::HashMap, sync::Arc};

/// A query's text is at most 256 KiB.
pub const IDS_PER_QUERY: usize = 10_000;

#[derive(Default)]
pub struct Frames {
    pub table: Vec<Arc<Frame>>,
    places: HashMap<u64, FrameId>,
    ids: Vec<u64>,
}

impl Frames {
    /// It is in the table after the next [`Store::fetch_frames`].
    pub fn place(&mut self, id: u64) -> FrameId {
        *self.places.entry(id).or_insert_with(|| {
            self.ids.push(id);
            FrameId(self.ids.len() as u32 - 1)
        })
    }
}

impl Store {
    pub(super) fn fetch_frames(&mut self) -> anyhow::Result<()> {
        let mut missing = 0;
        for ids in self.frames.ids[self.frames.table.len()..].chunks(IDS_PER_QUERY) {
            let query = format!(
                "SELECT id, any(json) FROM {}.frames WHERE id IN ({}) GROUP BY id",
                self.database.name,
                list(ids)
            );
            let rows = self.rows(&query, |row: &mut RowReader| Ok((row.number()?, row.text()?)))?;
            let rows = HashMap::<_, _>::from_iter(rows);
            for id in ids {
                let frame = rows.get(id).and_then(|json| serde_json::from_str(json).ok());
                missing += u64::from(frame.is_none());
                let mut frame: Frame = frame.unwrap_or_default();
                self.redactor.stored_frame(&mut frame);
                self.frames.table.push(Arc::new(frame.on_any_host()));
            }
        }
        if missing > 0 {
            self.notes.note(format!(
                "the table of frames lacks {}, shown as [unknown]",
                counted(missing, "frame")
            ));
        }
        Ok(())
    }
}
