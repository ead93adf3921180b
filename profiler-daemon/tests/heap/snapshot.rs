//! Samples of a real renderer, with the pages of its memory that naming them touches. The live
//! test `stock::capture` writes these.

use renderprof_core::profile::{Frame, Redactor};
use renderprof_daemon::{
    clock::MonotonicNs,
    event::{HeapState, Identity, LeafState, RawSample, SampleHeader, SampledFunction},
    names::heap::{CodeSpace, Heap, Layout, PageClue, Place},
    process::Memory,
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, ops::Range, sync::LazyLock, time::Duration};

pub const PAGE_BYTES: u64 = 4096;
const ROUNDS: usize = 3;

/// Chromium 150 and 156.
pub static SNAPSHOTS: LazyLock<[Snapshot; 2]> = LazyLock::new(|| {
    let packed: [&[u8]; 2] =
        [include_bytes!("snapshots/150.json.zst"), include_bytes!("snapshots/156.json.zst")];
    packed.map(|packed| serde_json::from_slice(&zstd::decode_all(packed).unwrap()).unwrap())
});

/// A name, a URL, a line and a column.
pub type Function = (String, String, u32, u32);

#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub origin: String,
    /// From V8's own profiler.
    pub functions: Vec<Function>,
    pub operand_counts: Vec<u8>,
    pub builtins: Range<u64>,
    pub generated_code: Vec<Range<u64>>,
    pub samples: Vec<Sample>,
    pub pages: BTreeMap<u64, Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub pid: u32,
    pub tid: u32,
    pub thread_name: [u8; 16],
    pub sp: u64,
    pub cage: u64,
    pub root: u64,
    pub context_map: u32,
    pub addresses: Vec<u64>,
    /// Each with the depth of its frame.
    pub functions: Vec<(usize, [u32; 4])>,
}

impl Sample {
    fn raw(&self) -> RawSample {
        let Self { pid, tid, thread_name, sp, cage, root, context_map, .. } = *self;
        let header = SampleHeader {
            time_ns: 0,
            period_ns: 0,
            pid,
            tid,
            thread_name,
            leaf: LeafState { sp, bp: 0, stack_top: [0; 2], frame_marker: 0, code: [0; _] },
            heap: HeapState { cage, root, context_map, ..HeapState::default() },
            kernel_frames: 0,
            user_frames: self.addresses.len() as u16,
            cut: 0,
        };
        let functions = self.functions.iter().map(|&(depth, words)| SampledFunction {
            depth,
            identity: Identity::Words(words),
            has_bytecode: false,
        });
        RawSample {
            functions: functions.collect(),
            ..RawSample::new(header, self.addresses.clone())
        }
    }
}

impl CodeSpace for Snapshot {
    fn generated_code(&self, address: u64) -> Option<Range<u64>> {
        self.generated_code.iter().find(|range| range.contains(&address)).cloned()
    }

    fn is_builtin(&self, address: u64) -> bool {
        self.builtins.contains(&address)
    }
}

pub struct Outcome {
    pub heap: Heap,
    /// For each sample, its page and the functions that got a name, the innermost first.
    pub stacks: Vec<(PageClue, Vec<Frame>)>,
}

impl Snapshot {
    /// Those that are neither zero nor the large script's text, each with its address.
    pub fn telling_words(&self) -> Vec<(u64, u32)> {
        let words = self
            .pages
            .iter()
            .flat_map(|(start, page)| (*start..).step_by(4).zip(page.as_chunks().0));
        words
            .filter(|(_, word)| ![&[0; 4], b"padd", b"ing\n"].contains(word))
            .map(|(place, word)| (place, u32::from_le_bytes(*word)))
            .collect()
    }

    /// `known` is what other processes of the build are supposed to have taught.
    pub fn name_all(&self, memory: impl Memory + 'static, known: Layout) -> Outcome {
        self.name_in_rounds(memory, known, &[true; ROUNDS])
    }

    /// Each round says whether its samples are new, or have waited since the round before.
    pub fn name_in_rounds(
        &self,
        memory: impl Memory + 'static,
        known: Layout,
        rounds: &[bool],
    ) -> Outcome {
        let mut heap =
            Heap::new(Box::new(memory), renderprof_daemon::arch::X86_64, &self.operand_counts);
        let mut samples: Vec<_> = self.samples.iter().map(Sample::raw).collect();
        let mut stacks = Vec::new();
        for (round, are_new) in (1..).zip(rounds) {
            let now = MonotonicNs(0).plus(round * Duration::from_secs(1));
            samples.iter_mut().filter(|_| *are_new).for_each(|it| it.header.time_ns = now.0);
            heap.begin_round(&Vec::from_iter(&samples), self, known, now);
            stacks = Vec::from_iter(
                samples.iter().map(|sample| (heap.page_of(sample), self.name(sample, &mut heap))),
            );
            heap.end_round();
        }
        Outcome { heap, stacks }
    }

    fn name(&self, sample: &RawSample, heap: &mut Heap) -> Vec<Frame> {
        let redactor = Redactor::keep_everything();
        let frames = sample.functions.iter().filter_map(|sampled| {
            let is_call = sampled.depth > 0;
            let address = sample.addresses[sampled.depth] - u64::from(is_call);
            let place = match self.generated_code(address) {
                Some(mapping) => Place::Generated { address, floor: mapping.start, is_call },
                None => Place::Unknown { has_bytecode: false },
            };
            let function = heap.function_of(&sample.header, sampled)?;
            Some(heap.frames(sample.header.tid, function, place, &redactor)?.frames)
        });
        frames.flatten().map(|frame| Frame::clone(&frame)).collect()
    }
}
