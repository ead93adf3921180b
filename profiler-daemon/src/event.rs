//! What the kernel tells the pipeline. All that follows is a function of these and of the
//! files that they lead to.

use crate::{
    clock::{MonotonicNs, WallOffset},
    process::{
        Mapping,
        labels::{LabelError, Labels},
    },
};
use renderprof_core::store::ledger::LateLabel;
pub use renderprof_ebpf::{HeapState, LeafState, SampleHeader};
use std::borrow::Cow;

#[derive(Clone, Debug)]
pub struct RawSample {
    pub header: SampleHeader,
    /// The kernel's and then the user's, each leaf first.
    pub addresses: Vec<u64>,
    /// The frames that look like JavaScript's, the innermost first.
    pub functions: Vec<SampledFunction>,
}

/// The kernel pads it with zeros.
pub fn thread_name(padded: &[u8; 16]) -> Cow<'_, str> {
    String::from_utf8_lossy(padded.split(|byte| *byte == 0).next().unwrap_or_default())
}

impl RawSample {
    pub fn user_addresses(&self) -> &[u64] {
        self.addresses.get(self.header.kernel_frames.into()..).unwrap_or_default()
    }

    /// Whether frames were left out just before the user frame at this depth.
    pub fn is_cut_before(&self, depth: usize) -> bool {
        depth > 0 && self.header.cut as usize == depth
    }

    /// The sampler reads the bytecode of one frame only.
    pub fn bytecode_of(&self, function: &SampledFunction) -> Option<[u8; 2]> {
        let innermost = self.functions.iter().find(|function| function.has_bytecode)?;
        (innermost.depth == function.depth).then_some(self.header.heap.bytecode)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SampledFunction {
    /// The index of its frame among the user addresses.
    pub depth: usize,
    pub identity: Identity,
    /// Its frame has the interpreter's slots.
    pub has_bytecode: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    Known(FunctionRef),
    /// Part of the JSFunction, for lack of a layout.
    Words([u32; 4]),
}

/// Tells a function from all others in its isolate, wherever the collector moves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId {
    pub script: u32,
    pub literal: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionRef {
    pub id: FunctionId,
    /// Where its SharedFunctionInfo last was.
    pub shared: u32,
}

pub enum Change {
    Forked {
        parent: u32,
    },
    Executed,
    Mapped(Box<Mapping>),
    /// The main thread ended.
    Exited,
    /// Not from the kernel, but it must come after the fork that made the process.
    Labelled(Box<Labelling>),
}

pub struct Labelling {
    pub labels: Labels,
    pub from_start: bool,
    /// Gets the labels that are owed to samples which are already sealed.
    pub done: Box<dyn FnOnce(Result<Vec<LateLabel>, LabelError>) + Send>,
}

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
        256 + size_of_val(&*sample.addresses) + size_of_val(&*sample.functions)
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
    /// Nothing waits, so a quiet host may sleep through several seconds.
    #[default]
    Drowsy,
    /// As the second ends.
    Relaxed,
    /// Soon, but only to note the sizes of perf maps.
    WatchingPerfMaps,
    Prompt,
}
