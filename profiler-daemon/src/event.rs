//! What the kernel tells the pipeline. All that follows is a function of these and of the
//! files that they lead to.

use crate::{
    clock::{MonotonicNs, WallOffset},
    process::Mapping,
};
pub use renderprof_ebpf::{LeafState, SampleHeader};

#[derive(Debug)]
pub struct RawSample {
    pub header: SampleHeader,
    /// The kernel's and then the user's, each leaf first.
    pub addresses: Vec<u64>,
}

#[derive(Debug)]
pub enum Change {
    Forked {
        parent: u32,
    },
    Executed,
    Mapped(Box<Mapping>),
    /// The main thread ended.
    Exited,
}

#[derive(Debug)]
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
        256 + if let Self::Sample(sample) = self { 8 * sample.addresses.len() } else { 0 }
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
}

impl std::ops::AddAssign for Losses {
    fn add_assign(&mut self, more: Self) {
        self.ring_full += more.ring_full;
        self.backlog += more.backlog;
        self.throttled += more.throttled;
    }
}

/// All that happened since the previous batch, in no particular order.
#[derive(Debug, Default)]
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
    #[default]
    Relaxed,
    /// Soon, but only to glance at the perf maps.
    Glancing,
    Prompt,
}
