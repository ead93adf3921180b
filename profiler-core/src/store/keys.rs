//! Hashes of the pids, pages and labels in a rollup. With them a search for one job passes over
//! the minutes that don't have it.

use crate::profile::{Process, Thread};
use prost::Message;
use siphasher::sip::SipHasher13;

/// The hash is part of the format of history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u32);

impl Key {
    fn of(text: &str) -> Self {
        Self(SipHasher13::new().hash(text.as_bytes()) as u32)
    }

    pub fn pid(pid: u32) -> Self {
        Self::of(&format!("pid {pid}"))
    }

    pub fn page(page: &str) -> Self {
        Self::of(&format!("page {page}"))
    }

    pub fn label(key: &str, value: &str) -> Self {
        Self::of(&format!("label {key}={value}"))
    }
}

#[derive(Message)]
pub struct Keys {
    #[prost(fixed32, repeated, tag = "1")]
    sorted: Vec<u32>,
}

impl Keys {
    pub(super) fn of<'a>(threads: impl Iterator<Item = &'a Thread>) -> Self {
        let keys = threads.flat_map(|Thread { process, page, .. }| {
            let labels = process.labels.iter().map(|(key, value)| Key::label(key, value));
            let process_type = Key::label(Process::TYPE_LABEL, &process.process_type);
            labels.chain([process_type, Key::pid(process.pid), Key::page(page)])
        });
        let mut sorted: Vec<_> = keys.map(|key| key.0).collect();
        sorted.sort_unstable();
        sorted.dedup();
        Self { sorted }
    }

    /// It may say so wrongly, but never the opposite.
    pub fn has_any(&self, keys: &[Key]) -> bool {
        keys.iter().any(|key| self.sorted.binary_search(&key.0).is_ok())
    }
}
