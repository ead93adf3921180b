//! Where the exits of optimized code lie. They follow its other instructions.

use super::code::CodeObject;
use crate::arch::EAGER_EXIT_BYTES;

#[derive(Clone, Copy)]
pub struct Exits {
    /// The offset of the first.
    pub start: u32,
    pub count: usize,
    /// So many are jumped to when a check fails. The lazy ones, which follow, are returned to.
    pub eager: usize,
    lazy_bytes: u32,
}

impl Exits {
    /// `None` unless they fit into the code. The counts are small enough to be multiplied.
    pub fn of(code: &CodeObject<'_>, start: u32, eager: u32, lazy: u32) -> Option<Self> {
        let first_lazy = start.checked_add(EAGER_EXIT_BYTES * eager)?;
        let read = |offset, length| code.read(offset, length);
        let lazy_bytes = if lazy == 0 {
            EAGER_EXIT_BYTES
        } else {
            code.arch().lazy_exit_bytes(&read, first_lazy)?
        };
        let exits =
            Self { start, count: (eager + lazy) as usize, eager: eager as usize, lazy_bytes };
        (first_lazy.checked_add(lazy_bytes * lazy)? <= code.size()).then_some(exits)
    }

    pub fn offset_of(self, exit: usize) -> u32 {
        let eager = exit.min(self.eager);
        self.start + EAGER_EXIT_BYTES * eager as u32 + self.lazy_bytes * (exit - eager) as u32
    }

    pub fn eager_at(self, offset: u32) -> Option<usize> {
        Some((offset.checked_sub(self.start)? / EAGER_EXIT_BYTES) as usize)
            .filter(|exit| *exit < self.eager)
    }

    /// The one that begins at this offset.
    pub fn lazy_at(self, offset: u32) -> Option<usize> {
        let past_first = offset
            .checked_sub(self.offset_of(self.eager))
            .filter(|past| past % self.lazy_bytes == 0)?;
        Some(self.eager + (past_first / self.lazy_bytes) as usize).filter(|exit| *exit < self.count)
    }
}
