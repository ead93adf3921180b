//! Reads history as it grows, from a place that outlasts the daemon.

use super::{History, folder::Kind, slice::Slice};
use renderprof_core::{
    analysis::{Selection, Totals},
    profile::{Chunk, Frame, UnixNs},
    store::{self, Damage, RollupReader},
};
use serde::{Deserialize, Serialize};
use std::{
    fs,
    io::{self, Write},
    ops::ControlFlow,
    path::PathBuf,
    sync::Arc,
};

/// A chunk's place. The field names are part of the format of history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor {
    pub slice: u64,
    pub sequence: i64,
}

impl Cursor {
    fn start_of(slice: u64) -> Self {
        Self { slice, sequence: 1 }
    }
}

pub struct Follower {
    history: Arc<History>,
    file: PathBuf,
    stored: Cursor,
    /// The first chunk that has not been read.
    pub next: Cursor,
    /// Those of that chunk's slice.
    frames: Vec<Arc<Frame>>,
    /// Samples whose stacks were gone before they were read, as far as they can still be counted.
    pub missed: u64,
}

impl Follower {
    /// A new one begins with what this run of the daemon stores, so this must come before that does.
    pub fn open(history: Arc<History>, name: &str) -> Self {
        let file = history.folder.path().join(format!("{name}.cursor"));
        let this_run = Cursor::start_of(history.folder.next_slice_number());
        let read = fs::read_to_string(&file).and_then(|text| {
            Ok(serde_json::from_str::<Cursor>(text.trim_start_matches('\u{feff}'))?)
        });
        let stored = read.unwrap_or_else(|cause| {
            if cause.kind() != io::ErrorKind::NotFound {
                tracing::error!(
                    "cannot read {} ({cause}), so only new samples are pushed",
                    file.display()
                );
            }
            Cursor::start_of(u64::MAX)
        });
        // The number of a slice that was set aside is used again.
        let next = stored.min(this_run);
        let mut follower = Self { history, file, stored, next, frames: Vec::new(), missed: 0 };
        follower.store(next);
        follower
    }

    /// Where the next run is to begin. If that can't be stored, it begins earlier.
    pub fn store(&mut self, cursor: Cursor) {
        let write = || {
            let mut file = tempfile::Builder::new()
                .suffix(store::UNFINISHED)
                .tempfile_in(self.history.folder.path())?;
            file.write_all(&serde_json::to_vec(&cursor)?)?;
            file.as_file().sync_all()?;
            io::Result::Ok(file.persist(&self.file)?)
        };
        if cursor != self.stored && write().is_ok() {
            self.stored = cursor;
        }
    }

    /// Passes on chunks as they were stored, without late labels, until the sink breaks off.
    /// Otherwise it returns the end of history.
    pub fn read(
        &mut self,
        sink: &mut dyn FnMut(Cursor, Chunk) -> ControlFlow<()>,
    ) -> Result<ControlFlow<(), Option<UnixNs>>, store::Error> {
        let mut slices = self.history.state().slices.clone();
        slices.retain(|slice| slice.number >= self.next.slice);
        for slice in &slices {
            if slice.number > self.next.slice {
                (self.next, self.frames) = (Cursor::start_of(slice.number), Vec::new());
            }
            if slice.stacks_bytes.is_none() {
                self.missed += self.count_the_rest(slice).unwrap_or(0);
                (self.next, self.frames) = (Cursor::start_of(slice.number + 1), Vec::new());
            } else if self.next.sequence <= slice.last_sequence {
                let read = self.read_slice(slice, sink);
                if read
                    .map_err(|cause| self.history.suspect(slice.number, Kind::Stacks, cause))?
                    .is_break()
                {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(slices.last().map(|slice| slice.span.end)))
    }

    /// `None` if all has been read.
    pub fn time_of_next(&mut self) -> Option<UnixNs> {
        let (before, mut time) = ((self.next, self.missed), None);
        let _ = self.read(&mut |_, chunk| {
            time = Some(chunk.span.start);
            ControlFlow::Break(())
        });
        ((self.next, self.missed), self.frames) = (before, Vec::new());
        time
    }

    fn read_slice(
        &mut self,
        slice: &Slice,
        sink: &mut dyn FnMut(Cursor, Chunk) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, store::Error> {
        // It is not kept open, as that would keep the slice from being finished.
        let reader = self.history.open_stacks(slice.number)?;
        let (mut damage, sequences) = (Damage::default(), self.next.sequence..=slice.last_sequence);
        reader.more_frames(&mut self.frames, &mut damage)?;
        let read = reader.read_part(
            &self.frames,
            sequences,
            &Selection::default(),
            &mut damage,
            &mut |sequence, chunk| {
                self.next.sequence = sequence.saturating_add(1);
                sink(Cursor { slice: slice.number, sequence }, chunk)
            },
        )?;
        // The file is then set aside, and what was not read of it counts as missed.
        if damage.rest_unreadable { Err(store::Error::Undecodable) } else { Ok(read) }
    }

    fn count_the_rest(&self, slice: &Slice) -> Result<u64, store::Error> {
        let mut reader =
            RollupReader::open(&self.history.folder.file(slice.number, Kind::Rollups))?;
        let mut totals = Totals::default();
        for entry in
            reader.entries()?.iter().filter(|entry| *entry.sequences.end() >= self.next.sequence)
        {
            totals.add_rollup(&reader.read(entry, None)?, &Selection::default());
        }
        Ok(totals.all.samples)
    }
}
