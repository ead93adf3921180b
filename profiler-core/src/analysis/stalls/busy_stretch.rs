//! A stretch in which a thread stayed on the CPU. It stands in for a task where tasks can't be read.
//!
//! A stretch earns the CPU time of each sample, and pays for the time that passes. It runs from
//! its first sample to the peak of that balance, so brief preemptions don't end it, and light
//! work before or after is no part of it.

use super::{
    PAUSE, Stall,
    tally::{Entry, Tally},
};
use crate::profile::UnixNs;
use std::{ops::Range, time::Duration};

/// The share of its time that a stretch spends on the CPU, at least.
const BUSY_SHARE: f64 = 0.75;
const MAX_UNSURE_SAMPLES: usize = 1024;

#[derive(Default)]
pub struct BusyStretch {
    /// Up to the peak.
    span: Range<UnixNs>,
    tally: Tally,
    /// The samples since the peak, and their CPU time.
    unsure: Vec<Entry>,
    unsure_ns: u64,
    last_duration_ns: u64,
}

impl BusyStretch {
    pub fn starting_at(start: UnixNs) -> Self {
        Self { span: start..start, ..Self::default() }
    }

    /// In nanoseconds.
    fn fall_from_peak(&self, time: UnixNs) -> f64 {
        BUSY_SHARE * time.since(self.span.end).as_nanos() as f64 - self.unsure_ns as f64
    }

    /// Whether a sample at this time could no longer be part of it.
    pub fn is_over(&self, time: UnixNs) -> bool {
        let length = self.span.end.since(self.span.start).as_nanos() as f64;
        let peak = self.tally.count.cpu_ns as f64 - BUSY_SHARE * length;
        let weight = self.last_duration_ns as f64;
        let allowed = (BUSY_SHARE * PAUSE.as_nanos() as f64).max(weight).min(peak);
        self.fall_from_peak(time) - weight > allowed || self.unsure.len() >= MAX_UNSURE_SAMPLES
    }

    pub fn may_take(&self, time: UnixNs) -> bool {
        !self.is_over(time) && time >= self.span.end
    }

    pub fn add(&mut self, time: UnixNs, entry: Entry) {
        self.last_duration_ns = entry.count.cpu_ns;
        self.unsure_ns = self.unsure_ns.saturating_add(entry.count.cpu_ns);
        self.unsure.push(entry);
        if self.fall_from_peak(time) <= 0.0 {
            (self.span.end, self.unsure_ns) = (time, 0);
            self.unsure.drain(..).for_each(|entry| self.tally.add(&entry));
        }
    }

    pub fn stall(&self, longer_than: Duration) -> Option<Stall> {
        (self.span.end.since(self.span.start) > longer_than).then_some(())?;
        self.tally.stall(self.span.clone(), self.tally.count.cpu_ns, self.tally.waits)
    }
}
