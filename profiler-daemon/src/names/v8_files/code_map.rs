//! Which code lies at each address, and since when that is certain. V8 never logs that code
//! was freed; it only logs new code in the same place.

use crate::clock::MonotonicNs;
use std::{cell::Cell, collections::BTreeMap, ops::Range};

/// Larger than any code that V8 makes. It limits what one forged map line can claim.
const MAX_CODE_BYTES: u64 = 16 << 20;
/// Room for about 100,000 pieces of code.
const MAX_MEMORY_BYTES: usize = 16 << 20;
const SLOT_BYTES: usize = 112;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedCode {
    pub start: u64,
    pub size: u64,
    /// As logged, and so not yet redacted.
    pub name: Box<[u8]>,
    /// The position and size of its line table in the jitdump.
    pub line_table: Option<(u64, u32)>,
}

impl LoggedCode {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.size)
    }

    pub fn is_plausible(&self) -> bool {
        self.size <= MAX_CODE_BYTES && self.start.checked_add(self.size).is_some()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.range() == other.range() && self.name == other.name
    }

    pub fn is_handler(&self) -> bool {
        self.name.starts_with(b"BytecodeHandler:")
    }

    /// Logged once, at the start, and needed to the end.
    pub fn is_permanent(&self) -> bool {
        self.is_handler() || self.name.starts_with(b"Builtin:")
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Lookup<'a> {
    Found(&'a LoggedCode),
    /// The address changed hands, and nothing shows who had it at that time.
    Unsure,
    Missing,
}

struct Slot {
    end: u64,
    /// `None` for what is left of code that newer code overlapped.
    code: Option<LoggedCode>,
    /// Before this, other code may have been here.
    certain_from: MonotonicNs,
    sequence: u64,
    sampled: Cell<bool>,
}

impl Slot {
    fn bytes(&self) -> usize {
        SLOT_BYTES + self.code.as_ref().map_or(0, |code| code.name.len())
    }
}

/// It is no `rangemap`, which would leave the rest of overlapped code its name.
#[derive(Default)]
pub struct CodeMap {
    by_start: BTreeMap<u64, Slot>,
    bytes: usize,
    insertions: u64,
    /// Once code is forgotten, no address is known never to have been used.
    has_forgotten: bool,
    has_handlers: bool,
}

impl CodeMap {
    /// Adds code that was in place by `time`. At an address that had no name it also names
    /// earlier samples, since code can run before it is logged.
    pub fn insert(&mut self, code: LoggedCode, time: MonotonicNs) {
        let Range { start, end } = code.range();
        let overlap = self.last_overlap(start..end);
        let old_code = overlap.and_then(|(_, slot)| slot.code.as_ref());
        if start >= end
            || old_code.is_some_and(|old| old.is_same_as(&code) && code.line_table.is_none())
        {
            return;
        }
        let mut certain_from = if self.has_forgotten { time } else { MonotonicNs(0) };
        // Most code is in a new place, which is not searched again.
        let is_taken = overlap.is_some();
        while is_taken && let Some((old_start, old)) = self.remove_overlap(start..end) {
            let free_from = if old.code.is_some() { time } else { old.certain_from };
            certain_from = certain_from.max(free_from);
            for rest in [old_start..start, end..old.end] {
                self.put(rest, None, free_from);
            }
        }
        self.has_handlers |= code.is_handler();
        self.put(start..end, Some(code), certain_from);
        if self.bytes > MAX_MEMORY_BYTES {
            self.forget_some();
        }
    }

    /// Takes out the code that starts at this address, which was gone by `time`.
    pub fn remove(&mut self, start: u64, time: MonotonicNs) -> Option<LoggedCode> {
        let slot = self.by_start.get_mut(&start)?;
        let code = slot.code.take()?;
        slot.certain_from = time;
        self.bytes -= code.name.len();
        Some(code)
    }

    pub fn find(&self, address: u64, time: MonotonicNs) -> Lookup<'_> {
        match self.by_start.range(..=address).next_back() {
            Some((_, slot)) if address < slot.end => match &slot.code {
                Some(code) if slot.certain_from <= time => {
                    slot.sampled.set(true);
                    Lookup::Found(code)
                }
                _ => Lookup::Unsure,
            },
            _ => Lookup::Missing,
        }
    }

    pub fn has_handlers(&self) -> bool {
        self.has_handlers
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn put(&mut self, range: Range<u64>, code: Option<LoggedCode>, certain_from: MonotonicNs) {
        if !range.is_empty() {
            self.insertions += 1;
            let (sequence, sampled) = (self.insertions, Cell::new(false));
            let slot = Slot { end: range.end, code, certain_from, sequence, sampled };
            self.bytes += slot.bytes();
            self.by_start.insert(range.start, slot);
        }
    }

    fn last_overlap(&self, range: Range<u64>) -> Option<(&u64, &Slot)> {
        self.by_start.range(..range.end).next_back().filter(|(_, slot)| slot.end > range.start)
    }

    fn remove_overlap(&mut self, range: Range<u64>) -> Option<(u64, Slot)> {
        let (&start, _) = self.last_overlap(range)?;
        let slot = self.by_start.remove(&start)?;
        self.bytes -= slot.bytes();
        Some((start, slot))
    }

    /// Drops a quarter, of code never seen running if that is enough. The oldest third is spared,
    /// as a page's lasting code comes first and its throwaway code after.
    fn forget_some(&mut self) {
        let mut sequences: Vec<_> = self.by_start.values().map(|slot| slot.sequence).collect();
        let third = sequences.len() / 3;
        let lasting = *sequences.select_nth_unstable(third).1;
        let worth = |slot: &Slot| {
            let is_old = slot.sequence < lasting;
            let kept = slot
                .code
                .as_ref()
                .map(|code| (is_old && code.is_permanent(), slot.sampled.get(), is_old));
            (kept, slot.sequence)
        };
        let mut ranking: Vec<_> = self.by_start.values().map(worth).collect();
        let quarter = ranking.len() / 4;
        let threshold = *ranking.select_nth_unstable(quarter).1;
        self.by_start.retain(|_, slot| worth(slot) > threshold);
        self.bytes = self.by_start.values().map(Slot::bytes).sum();
        self.has_forgotten = true;
    }
}
