//! What the kernel tells the pipeline. All that follows is a function of these and of the
//! files that they lead to.

use crate::clock::{MonotonicNs, WallOffset};
pub use crate::{
    process::{Change, Labelling},
    raw_sample::*,
};

pub enum Event {
    Sample(Box<RawSample>),
    Process { time: MonotonicNs, pid: u32, change: Change },
}

impl Event {
    pub fn time(&self) -> MonotonicNs {
        match self {
            Self::Sample(sample) => MonotonicNs(sample.header.time_ns),
            Self::Process { time, .. } => *time,
        }
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let Self::Sample(sample) = self else { return 256 };
        256 + size_of_val(&*sample.addresses)
            + size_of_val(&*sample.functions)
            + size_of_val(&*sample.stack_copy)
    }
}

/// Samples that never reached naming, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    pub ring_full: u64,
    pub backlog: u64,
    pub throttled: u64,
}

impl Losses {
    pub fn total(self) -> u64 {
        self.ring_full + self.backlog + self.throttled
    }

    /// Takes out one of so many even parts, rounded up.
    pub fn take_part(&mut self, parts: u64) -> Self {
        let [ring_full, backlog, throttled] =
            [&mut self.ring_full, &mut self.backlog, &mut self.throttled].map(|count| {
                let part = count.div_ceil(parts.max(1));
                *count -= part;
                part
            });
        Self { ring_full, backlog, throttled }
    }
}

impl std::ops::AddAssign for Losses {
    fn add_assign(&mut self, more: Self) {
        self.ring_full += more.ring_full;
        self.backlog += more.backlog;
        self.throttled += more.throttled;
    }
}

/// All that happened since the previous batch, in no particular order.
#[derive(Default)]
pub struct Batch {
    pub events: Vec<Event>,
    /// No event from before this time is still to come.
    pub horizon: MonotonicNs,
    pub wall_offset: WallOffset,
    pub losses: Losses,
    pub lost_process_events: u64,
    pub is_last: bool,
}

/// How soon the pipeline needs to run again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// No process is profiled, so there is not even one to glance at.
    #[default]
    Vacant,
    /// Nothing waits, so a quiet host need not seal each second as it ends.
    Drowsy,
    /// As the second ends.
    Relaxed,
    /// Soon, but only to note the sizes of perf maps, and whether a blocked thread still sleeps.
    Watching,
    Prompt,
}
