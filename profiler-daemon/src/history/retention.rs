//! What goes when history is too old or too large.

use super::{History, folder::Kind, slice::Slice};
use crate::clock::Clock;
use renderprof_core::store;
use std::time::Duration;

/// Restarts and churning pages make small slices, and each takes memory and time at the start.
const MAX_SLICES: usize = 10_000;
const LEDGER_SIDECAR_BYTES: u64 = 300 << 10;
/// In one go, since seconds wait to be stored meanwhile.
const MAX_THINNINGS: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_age: Duration,
    pub max_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_age: Duration::from_hours(7 * 24), max_bytes: 2 << 30 }
    }
}

impl Limits {
    pub const MIN_BYTES: u64 = 1_000_000;

    pub(super) fn slice_length(self) -> Duration {
        let seconds = (self.max_age / 16).as_secs().clamp(1, 3600);
        // A minute that is split over two slices takes two rollups.
        Duration::from_secs(if seconds < 60 { seconds } else { seconds - seconds % 60 })
    }

    /// The sidecars of the open slice alone take half of the least.
    pub(super) fn slice_bytes(self) -> u64 {
        (self.max_bytes / 32).clamp(320 << 10, 256 << 20)
    }

    /// The next to go of the slices that are closed: its index, and its files.
    fn excess(
        self,
        closed: &[Slice],
        ledger_bytes: u64,
        clock: &Clock,
    ) -> Option<(usize, &'static [Kind])> {
        if let Some(index) = closed.iter().position(|slice| slice.age(clock) > self.max_age) {
            return Some((index, &Kind::BOTH));
        }
        // The open slice's stacks may grow by a second past their limit, and have rollups too.
        let room = self.max_bytes.saturating_sub(ledger_bytes + self.slice_bytes() * 3 / 2);
        let is_too_large = closed.iter().map(Slice::bytes).sum::<u64>() > room;
        // Tiny jobs make rollups as large as their stacks, which must not crowd out all stacks.
        let stacks_bytes: u64 = closed.iter().filter_map(|slice| slice.stacks_bytes).sum();
        match closed.iter().position(|slice| slice.stacks_bytes.is_some()) {
            Some(index) if is_too_large && stacks_bytes > room / 4 => {
                Some((index, &[Kind::Stacks]))
            }
            _ => (is_too_large || closed.len() > MAX_SLICES).then_some((0, &Kind::BOTH)),
        }
    }
}

impl History {
    /// `has_open_slice` spares the last one.
    pub(super) fn make_room(&self, has_open_slice: bool) -> Result<(), store::Error> {
        // What is past its share is about to go, and must take no slice with it.
        let ledger_bytes =
            self.folder.ledger_bytes().min(self.limits.max_bytes / 4 + LEDGER_SIDECAR_BYTES);
        loop {
            let mut state = self.state();
            let closed = &state.slices[..state.slices.len().saturating_sub(has_open_slice.into())];
            let Some((index, kinds)) = self.limits.excess(closed, ledger_bytes, self.clock())
            else {
                break;
            };
            let slice = &mut state.slices[index];
            let number = slice.number;
            (slice.stacks_bytes, slice.is_finished) = (None, true);
            if kinds.contains(&Kind::Rollups) || !slice.has_files() {
                state.slices.remove(index);
            }
            drop(state);
            kinds.iter().try_for_each(|kind| store::remove(&self.folder.file(number, *kind)))?;
        }

        let [_, oldest] = self.starts();
        // A wall clock that has jumped ahead must not take the stalls of slices that are held.
        let expired = self.clock().wall_time().minus(self.limits.max_age);
        self.ledger(|ledger| {
            let Some(oldest) = oldest else { return Ok(()) };
            ledger.forget_late_labels(oldest)?;
            ledger.forget_stalls(expired.min(oldest))
        })?;
        for _ in 0..MAX_THINNINGS {
            if !self.ledger(|ledger| ledger.thin(self.limits.max_bytes / 4))? {
                break;
            }
        }
        Ok(())
    }
}
