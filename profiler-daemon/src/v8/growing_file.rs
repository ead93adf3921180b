//! Reads a file that another process is still writing, each byte once.

use crate::{
    clock::{MonotonicNs, WallOffset},
    process::modified,
};
use std::{fs::File, os::unix::fs::FileExt};

const READ_AHEAD_BYTES: u64 = 64 << 10;

pub struct GrowingFile {
    file: File,
    /// Beyond `size` when the end of a record that was skipped is not written yet.
    position: u64,
    size: u64,
    /// All that was written before this time lies within `size`.
    checked: MonotonicNs,
    modified: MonotonicNs,
    /// Limits the reading between two checks, so that no file holds up the others for long.
    allowance: u64,
    allowance_left: u64,
    buffer: Vec<u8>,
    buffer_start: u64,
}

impl GrowingFile {
    pub fn new(file: File, allowance: u64) -> Self {
        let (position, size, allowance_left, buffer_start) = (0, 0, 0, 0);
        let (checked, modified, buffer) = Default::default();
        Self {
            file,
            position,
            size,
            checked,
            modified,
            allowance,
            allowance_left,
            buffer,
            buffer_start,
        }
    }

    /// Finds out how far the file has grown.
    pub fn check(&mut self) {
        self.checked = MonotonicNs::now();
        self.allowance_left = self.allowance;
        let Ok(metadata) = self.file.metadata() else { return };
        if metadata.len() < self.size {
            (self.position, self.buffer) = (0, Vec::new());
        }
        self.size = metadata.len();
        if self.unread() > 0 {
            self.modified = WallOffset::now().monotonic(modified(&metadata));
        } else {
            self.buffer = Vec::new();
        }
    }

    pub fn checked(&self) -> MonotonicNs {
        self.checked
    }

    /// By the file's own time stamp, which is coarse, and which its owner can set.
    pub fn modified(&self) -> MonotonicNs {
        self.modified
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn unread(&self) -> u64 {
        self.size.saturating_sub(self.position)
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
        if self.position + length > self.buffer_start + self.buffer.len() as u64 {
            self.buffer.resize(self.unread().min(READ_AHEAD_BYTES.max(2 * length)) as usize, 0);
            self.buffer_start = self.position;
            if self.file.read_exact_at(&mut self.buffer, self.position).is_err() {
                self.buffer.clear();
            }
        }
        let start = (self.position - self.buffer_start) as usize;
        self.buffer.get(start..start + length as usize).unwrap_or_default()
    }

    pub fn skip(&mut self, length: usize) {
        self.position += length as u64;
        // What lies beyond the buffer is never read, so it costs nothing.
        self.allowance_left =
            self.allowance_left.saturating_sub(READ_AHEAD_BYTES.min(length as u64));
    }

    /// Reads again what was skipped earlier.
    pub fn read_at(&self, position: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, position).ok().map(|()| bytes)
    }
}
