//! Reads a file that another process is still writing, each byte once.

use super::stdio_buffer::StdioBuffer;
use crate::clock::{Clock, MonotonicNs};
use renderprof_core::profile::UnixNs;
use std::{fs::File, os::unix::fs::FileExt};

const MIN_READ_BYTES: u64 = 2 << 10;
const MAX_READ_BYTES: u64 = 64 << 10;

/// How far a file had grown at some time.
pub struct Sighting {
    pub time: MonotonicNs,
    size: u64,
    /// By the file's own time stamp, which is coarse, and which its owner can set.
    pub modified: UnixNs,
}

pub struct GrowingFile {
    file: File,
    pub clock: Clock,
    /// Beyond the end when the rest of a record that was skipped is not written yet.
    position: u64,
    size: u64,
    /// Where to find the bytes that the writer has yet to flush.
    writer: Option<StdioBuffer>,
    /// They follow the file's `size` bytes. `None` if they could not be read.
    unflushed: Option<Vec<u8>>,
    /// All that was written before this time is known.
    checked: MonotonicNs,
    /// Limits the reading between two checks, so that no file holds up the others for long.
    allowance: u64,
    allowance_left: u64,
    buffer: Vec<u8>,
    buffer_start: u64,
}

impl GrowingFile {
    pub fn new(file: File, writer: Option<StdioBuffer>, allowance: u64, clock: Clock) -> Self {
        let (position, size, allowance_left, buffer_start) = (0, 0, 0, 0);
        let (unflushed, checked, buffer) = Default::default();
        Self {
            file,
            clock,
            position,
            size,
            writer,
            unflushed,
            checked,
            allowance,
            allowance_left,
            buffer,
            buffer_start,
        }
    }

    pub fn look(&self) -> Sighting {
        let time = self.clock.now();
        let found =
            self.file.metadata().and_then(|found| Ok((found.len(), found.modified()?.into())));
        let (size, modified) = found.unwrap_or((self.size, UnixNs(0)));
        Sighting { time, size, modified }
    }

    /// Lets reading go on as far as the file went then.
    pub fn extend_to(&mut self, sighting: &Sighting) {
        if sighting.size < self.size {
            (self.position, self.buffer_start, self.buffer) = Default::default();
        }
        (self.checked, self.size, self.allowance_left) =
            (sighting.time, sighting.size, self.allowance);
        self.unflushed = self.read_unflushed();
        if self.unread() == 0 {
            self.buffer = Vec::new();
        }
    }

    fn read_unflushed(&mut self) -> Option<Vec<u8>> {
        let bytes = self.writer.as_mut()?.read()?;
        // A flush may have come in between, or have written the bytes and not yet dropped them.
        let just_flushed = self.size.checked_sub(bytes.len() as u64).is_some_and(|start| {
            !bytes.is_empty() && self.read_at(start, bytes.len()).as_ref() == Some(&bytes)
        });
        (!just_flushed && self.file.metadata().ok()?.len() == self.size).then_some(bytes)
    }

    pub fn checked(&self) -> MonotonicNs {
        self.checked
    }

    /// Whether the last check also saw what the writer had not yet flushed.
    pub fn knows_unflushed(&self) -> bool {
        self.unflushed.is_some()
    }

    /// As it is now.
    pub fn size(&self) -> u64 {
        self.look().size
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn unread(&self) -> u64 {
        (self.size + self.unflushed.as_ref().map_or(0, Vec::len) as u64)
            .saturating_sub(self.position)
    }

    /// The allowance ran out before the end.
    pub fn is_behind(&self) -> bool {
        self.allowance_left == 0 && self.unread() > 0
    }

    /// The next `length` bytes, or all that there are. Nothing while behind.
    pub fn peek(&mut self, length: usize) -> &[u8] {
        let length = self.unread().min(length as u64);
        if length == 0 || self.is_behind() {
            return &[];
        }
        let buffer_end = self.buffer_start + self.buffer.len() as u64;
        if self.position + length > buffer_end {
            // Most of a jitdump is skipped, so reads grow only while they follow each other closely.
            let is_sequential = self.position < buffer_end + MIN_READ_BYTES / 2;
            let ahead = if is_sequential { 2 * self.buffer.len() as u64 } else { 0 };
            let ahead =
                ahead.clamp(MIN_READ_BYTES, MAX_READ_BYTES).max(2 * length).min(self.unread());
            self.buffer = self.read_at(self.position, ahead as usize).unwrap_or_default();
            self.buffer_start = self.position;
        }
        let start = (self.position - self.buffer_start) as usize;
        self.buffer.get(start..start + length as usize).unwrap_or_default()
    }

    pub fn skip(&mut self, length: usize) {
        self.position += length as u64;
        // A long skip reads no more than a short one.
        self.allowance_left = self.allowance_left.saturating_sub(MAX_READ_BYTES.min(length as u64));
    }

    /// `None` unless all the bytes are there.
    pub fn read_at(&self, position: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let (in_file, rest) =
            bytes.split_at_mut(self.size.saturating_sub(position).min(length as u64) as usize);
        self.file.read_exact_at(in_file, position).ok()?;
        let unflushed = self.unflushed.as_deref().unwrap_or_default();
        rest.copy_from_slice(
            unflushed.get(position.saturating_sub(self.size) as usize..)?.get(..rest.len())?,
        );
        Some(bytes)
    }
}
