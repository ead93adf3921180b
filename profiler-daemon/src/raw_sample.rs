//! A sample as the BPF program took it, before any frame has a name.

pub use renderprof_ebpf::{HeapState, LeafState, SampleHeader, SampleTrailer};
use std::borrow::Cow;

#[derive(Clone, Debug)]
pub struct RawSample {
    pub header: SampleHeader,
    /// The kernel's and then the user's, each leaf first.
    pub addresses: Vec<u64>,
    /// The frames that look like JavaScript's, the innermost first.
    pub functions: Vec<SampledFunction>,
    /// All zeros if the sampler has no layout for the process.
    pub trailer: SampleTrailer,
    /// The words from `trailer.copy_start` on, if the leaf may lie in a library.
    pub stack_copy: Vec<u64>,
    pub occasion: Occasion,
}

/// Why the thread was looked at. Only the first stands for CPU time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Tick,
    Signal(u32),
    /// The daemon found it asleep inside a task. It has been off the CPU for at most so many nanoseconds.
    Asleep {
        off_cpu_ns: u64,
    },
    /// The daemon found it waiting for a CPU, or between tasks. It has no stack.
    Absent,
}

impl Occasion {
    pub fn asleep_for_ns(self) -> Option<u64> {
        if let Self::Asleep { off_cpu_ns } = self { Some(off_cpu_ns) } else { None }
    }
}

/// The kernel pads it with zeros.
pub fn thread_name(padded: &[u8; 16]) -> Cow<'_, str> {
    String::from_utf8_lossy(padded.split(|byte| *byte == 0).next().unwrap_or_default())
}

impl RawSample {
    /// A tick with no functions and no trailer.
    pub fn new(header: SampleHeader, addresses: Vec<u64>) -> Self {
        let (functions, trailer, stack_copy) = Default::default();
        Self { header, addresses, functions, trailer, stack_copy, occasion: Occasion::Tick }
    }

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
