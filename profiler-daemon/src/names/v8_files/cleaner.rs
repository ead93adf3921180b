//! Has the disk space of one of V8's files freed, as far as it has been read.

use crate::process::SharedHost;
use renderprof_helper::{KEPT_BYTES, Refusal};
use std::time::SystemTime;

const STEP_BYTES: u64 = 1 << 20;

pub struct Cleaner {
    host: SharedHost,
    /// From the helper, which keeps the file open for writing. `None` once it is given back.
    ticket: Option<u64>,
    freed_until: u64,
}

impl Cleaner {
    pub fn new(host: SharedHost, ticket: u64) -> Self {
        Self { host, ticket: Some(ticket), freed_until: KEPT_BYTES }
    }

    pub fn free_until(&mut self, position: u64) -> Result<(), Refusal> {
        let end = position - position % KEPT_BYTES;
        // The file was truncated.
        self.freed_until = self.freed_until.min(end.max(KEPT_BYTES));
        if let Some(ticket) = self.ticket.filter(|_| end >= self.freed_until + STEP_BYTES) {
            self.freed_until = end;
            self.host.free_v8_file(ticket, end)?;
        }
        Ok(())
    }

    /// Unless it was written since, by the next process with that pid.
    pub fn delete(mut self, process_ended: SystemTime) -> Result<(), Refusal> {
        self.ticket.take().map_or(Ok(()), |it| self.host.release_v8_file(it, Some(process_ended)))
    }
}

impl Drop for Cleaner {
    fn drop(&mut self) {
        // It fails only if the helper has ended.
        let _ = self.ticket.map(|ticket| self.host.release_v8_file(ticket, None));
    }
}
