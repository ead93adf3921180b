//! The last minutes of samples, as a row of small recordings in memory.

use renderprof_core::{
    profile::{Chunk, UnixNs},
    store::{Error, Writer},
};
use std::{collections::VecDeque, sync::Arc, time::Duration};

const MAX_AGE: Duration = Duration::from_secs(15 * 60);
const MAX_BYTES: usize = 4 << 20;
const SLICE_AGE: Duration = Duration::from_secs(60);
const SLICE_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Recent {
    /// Each with its start, oldest first.
    closed: VecDeque<(UnixNs, Arc<[u8]>)>,
    open: Option<(UnixNs, Writer)>,
}

impl Recent {
    pub fn append(&mut self, chunk: &Chunk) -> Result<(), Error> {
        let now = chunk.span.start;
        let is_full = |(start, writer): &mut (UnixNs, Writer)| {
            !(*start..start.plus(SLICE_AGE)).contains(&now) || writer.bytes() > SLICE_BYTES
        };
        if let Some((start, mut writer)) = self.open.take_if(is_full) {
            self.closed.push_back((start, writer.snapshot()?.into()));
            self.closed.retain(|(start, _)| now < start.plus(MAX_AGE + SLICE_AGE));
            while self.closed.iter().map(|(_, file)| file.len()).sum::<usize>() > MAX_BYTES {
                self.closed.pop_front();
            }
        }
        let (_, writer) = match &mut self.open {
            Some(open) => open,
            none => none.insert((now, Writer::in_memory()?)),
        };
        writer.append(chunk)
    }

    pub fn start(&self) -> Option<UnixNs> {
        self.closed.front().map(|(start, _)| *start).or(self.open.as_ref().map(|(start, _)| *start))
    }

    /// `.rprof` files, oldest first, that can be read while more is appended.
    pub fn files(&mut self) -> Result<Vec<Arc<[u8]>>, Error> {
        let mut files: Vec<_> = self.closed.iter().map(|(_, file)| Arc::clone(file)).collect();
        if let Some((_, writer)) = &mut self.open {
            files.push(writer.snapshot()?.into());
        }
        Ok(files)
    }
}
