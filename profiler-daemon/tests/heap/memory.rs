//! A snapshot's memory, as it was or with changes.

use super::snapshot::{PAGE_BYTES, Snapshot};
use renderprof_daemon::process::Memory;
use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

#[derive(Clone)]
pub struct Replayed {
    snapshot: &'static Snapshot,
    pub changed_words: BTreeMap<u64, u32>,
    pub missing_pages: BTreeSet<u64>,
    /// The bytes asked for so far, by this and its clones.
    pub bytes_read: Rc<RefCell<u64>>,
}

impl Replayed {
    pub fn of(snapshot: &'static Snapshot) -> Self {
        let (changed_words, missing_pages, bytes_read) = Default::default();
        Self { snapshot, changed_words, missing_pages, bytes_read }
    }
}

impl Memory for Replayed {
    fn read_into(&self, address: u64, bytes: &mut [u8]) -> bool {
        *self.bytes_read.borrow_mut() += bytes.len() as u64;
        let Some(end) = address.checked_add(bytes.len() as u64) else { return false };
        for start in (address - address % PAGE_BYTES..end).step_by(PAGE_BYTES as usize) {
            let page = self.snapshot.pages.get(&start);
            let Some(page) = page.filter(|_| !self.missing_pages.contains(&start)) else {
                return false;
            };
            let (from, to) = (address.max(start), end.min(start + PAGE_BYTES));
            bytes[(from - address) as usize..(to - address) as usize]
                .copy_from_slice(&page[(from - start) as usize..(to - start) as usize]);
        }
        for (place, word) in self.changed_words.range(address..end) {
            let rest = &mut bytes[(place - address) as usize..];
            rest.iter_mut().zip(word.to_le_bytes()).for_each(|(byte, new)| *byte = new);
        }
        true
    }
}
