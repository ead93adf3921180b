//! Names for JavaScript from a renderer's own memory, which is only ever read. The heap changes
//! meanwhile and may be hostile, so every step checks what it reads and may come to nothing.

mod code;
mod code_table;
mod declarations;
mod deopt;
mod discover;
mod exits;
mod failure;
mod frames;
mod function;
mod isolate;
mod layout;
mod memory;
mod object;
mod oilpan;
mod origin;
mod page_list;
mod script;
mod sites;
mod study;
mod text;
mod translation;
mod trial;
mod wasm;
mod witness;

use crate::process::Memory;
pub use failure::LayoutFailure;
pub use frames::{Place, ScriptFrames};
pub use layout::Layout;
pub use page_list::OpenPage;
pub use witness::CodeSpace;

use crate::{arch::Arch, clock::MonotonicNs, event::RawSample};
use code_table::CodeTable;
use isolate::Isolate;
use layout::CodeLayout;
use memory::MemoryReader;
use object::Cage;
use page_list::PageList;
use renderprof_ebpf::IdentityLayout;
use rustc_hash::FxHashMap;
use std::{ops::Range, sync::Arc, time::Duration};
use trial::Trials;
use wasm::WasmModules;
use witness::Witness;

/// A worker's thread id may go to another worker, whose script ids mean other scripts.
const WORKER_MEMORY: Duration = Duration::from_secs(30);
/// The most that V8 reserves for the code of JavaScript.
const CODE_RANGE_BYTES: u64 = 512 << 20;
const MAX_CONTEXTS: usize = 1024;
const MAX_CACHE_BYTES: usize = 8 << 20;

/// V8 has one large range for the code of JavaScript and RegExps. Most versions map it whole, and
/// wasm's bit by bit.
pub fn is_whole_code_range(mapping: &Range<u64>) -> bool {
    mapping.end - mapping.start >= 64 << 20
}

/// What a sample's innermost function says about its page.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum PageClue {
    #[default]
    None,
    Origin(Arc<str>),
    NoOrigin,
    /// Its context is not understood.
    Unreadable,
    /// The origin of a worker's first script.
    Worker(Arc<str>),
}

/// What keeps the heap from naming functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    UnknownLayout,
    OverAllowance,
}

/// What came of a round of reading.
pub struct Round {
    /// With what was learned in this process.
    pub of_build: Layout,
    pub met_new_script: bool,
}

pub struct Heap {
    reader: MemoryReader,
    operand_counts: Box<[u8]>,
    /// The layers that have passed in this process.
    layout: Layout,
    /// Those found in other processes of the same build.
    of_build: Layout,
    trials: Trials,
    /// A script's top level has a scope of another shape, so the first true function must test the layout again.
    knows_only_top_levels: bool,
    /// By thread id.
    isolates: FxHashMap<u32, Isolate>,
    code: CodeTable,
    wasm: WasmModules,
    page_list: PageList,
    /// The address of some code that is not wasm's.
    first_code: Option<u64>,
    /// By a context's map: its page, and whether that was read in this round.
    contexts: FxHashMap<u32, (PageClue, bool)>,
    was_over_allowance: bool,
}

fn trusted_cage<'a>(
    reader: &'a MemoryReader,
    isolate: u64,
    layout: &CodeLayout,
) -> Option<Cage<'a>> {
    Some(Cage { reader, base: reader.u64(isolate + u64::from(layout.trusted_base))? })
}

impl Heap {
    /// `operand_counts` are those of the build's translation opcodes.
    pub fn new(memory: Box<dyn Memory>, arch: Arch, operand_counts: &[u8]) -> Self {
        let (layout, of_build, trials, isolates, code, contexts) = Default::default();
        let (reader, operand_counts) = (MemoryReader::new(memory, arch), operand_counts.into());
        Self {
            reader,
            operand_counts,
            layout,
            of_build,
            trials,
            knows_only_top_levels: false,
            isolates,
            code,
            wasm: WasmModules::default(),
            page_list: PageList::default(),
            first_code: None,
            contexts,
            was_over_allowance: false,
        }
    }

    /// Begins a round of reading, for these samples. `of_build` is what is known of the
    /// process's build. Says whether frames that were given before are now void.
    pub fn begin_round(
        &mut self,
        samples: &[&RawSample],
        space: &dyn CodeSpace,
        of_build: Layout,
        now: MonotonicNs,
    ) -> bool {
        self.reader.renew(now);
        self.code.next_round();
        self.wasm.next_round();
        self.contexts.values_mut().for_each(|(_, is_current)| *is_current = false);
        let count = self.isolates.len();
        self.isolates.retain(|tid, isolate| {
            let is_main = samples.first().is_none_or(|sample| sample.header.pid == *tid);
            is_main || now.since(isolate.last_sample) < WORKER_MEMORY
        });
        let forgot_a_thread = self.isolates.len() < count;

        let before = self.layout;
        self.of_build = of_build;
        self.learn(samples, space, now);
        if before != self.layout {
            self.code = CodeTable::default();
        }
        for sample in samples {
            if let Some(isolate) = self.isolates.get_mut(&sample.header.tid) {
                isolate.last_sample = now;
            }
        }
        forgot_a_thread
    }

    /// Frees what was read.
    pub fn end_round(&mut self) -> Round {
        let of_build = self.layout.or(self.of_build);
        self.was_over_allowance = self.reader.ran_out();
        self.reader.forget_blocks();
        let mut met_new_script = false;
        for isolate in self.isolates.values_mut() {
            (isolate.script_pointers, isolate.wasm_is_current) = (None, false);
            met_new_script |= std::mem::take(&mut isolate.met_new_script);
        }
        self.shrink_to(MAX_CACHE_BYTES);
        Round { of_build, met_new_script }
    }

    /// Roughly the memory that names and tables of lines take.
    pub fn cache_bytes(&self) -> usize {
        let of_scripts = self.isolates.values().map(|isolate| isolate.cache_bytes);
        of_scripts.sum::<usize>() + self.wasm.cache_bytes()
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while self.cache_bytes() > bytes {
            let largest = self.isolates.values_mut().max_by_key(|isolate| isolate.cache_bytes);
            match largest.filter(|isolate| isolate.cache_bytes > self.wasm.cache_bytes()) {
                Some(isolate) => isolate.forget_names(),
                None => self.wasm.forget_names(),
            }
        }
    }

    /// Lets what could not be read before be tried again.
    pub fn forget_failures(&mut self) {
        self.isolates.values_mut().for_each(Isolate::forget_failures);
        self.page_list.forget_failures();
        self.contexts.retain(|_, (clue, _)| matches!(clue, PageClue::Origin(_)));
    }

    /// Whether more samples may yet teach what is needed to name this one.
    pub fn is_worth_waiting(&self, sample: &RawSample, space: &dyn CodeSpace) -> bool {
        let Trials { strings, sources, .. } = &self.trials;
        let is_ready = sources.passed
            && !strings.has_failed()
            && self.isolates.contains_key(&sample.header.tid);
        !is_ready
            && !self.trials.for_names().iter().any(|trial| trial.is_hopeless())
            && Witness::all(sample, space).next().is_some()
    }

    /// What to tell the sampler, once there is something to tell.
    pub fn sampler_layout(&self) -> Option<IdentityLayout> {
        match self.layout.functions {
            Some(functions) => Some(functions.for_sampler().unwrap_or(layout::NO_IDENTITY)),
            None => self.trials.functions.is_hopeless().then_some(layout::NO_IDENTITY),
        }
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        if self.was_over_allowance {
            return Some(Obstacle::OverAllowance);
        }
        self.trials
            .for_names()
            .iter()
            .any(|trial| trial.has_failed())
            .then_some(Obstacle::UnknownLayout)
    }

    /// Takes what is known of its build by now.
    pub fn note_build(&mut self, of_build: Layout) {
        self.of_build = of_build;
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The checks that failed when they were last tried, and not just for want of good samples.
    pub fn failures(&self) -> impl Iterator<Item = &LayoutFailure> {
        self.trials.failures(&self.of_build)
    }

    /// For a V8 that maps its range of code page by page: whether the address lies in that range.
    pub fn is_near_script_code(&self, address: u64) -> Option<bool> {
        Some(self.first_code?.abs_diff(address) < CODE_RANGE_BYTES)
    }

    /// The origin that the sample's innermost script had in an earlier round. It reads nothing.
    pub fn last_origin_of(&self, sample: &RawSample) -> Option<&str> {
        let context = sample.functions.first().map(|_| sample.header.heap.context_map)?;
        if let (PageClue::Origin(origin), _) = self.contexts.get(&context)? {
            Some(origin)
        } else {
            None
        }
    }

    pub fn page_of(&mut self, sample: &RawSample) -> PageClue {
        let header = &sample.header;
        let Some(innermost) = sample.functions.first() else { return PageClue::None };
        // A C++ frame can look like JavaScript's, but an origin stands even if functions can't be read.
        let lacks_functions = self.obstacle() == Some(Obstacle::UnknownLayout);
        if !lacks_functions && !self.isolates.contains_key(&header.tid) {
            return PageClue::None;
        }
        let may_teach = self.layout.origins.is_none()
            && (lacks_functions || self.function_of(header, innermost).is_some());
        let cage = Cage { reader: &self.reader, base: header.heap.cage };
        let isolate = self.isolates.get_mut(&header.tid);
        if memchr::memmem::find(&header.thread_name, b"Worker").is_some() {
            let origin = isolate.and_then(|isolate| isolate.first_origin(cage, &self.layout));
            return origin.map_or(PageClue::None, |origin| PageClue::Worker(origin.into()));
        }
        if self.contexts.len() >= MAX_CONTEXTS {
            self.contexts.clear();
        }
        let (clue, is_current) = self.contexts.entry(header.heap.context_map).or_default();
        if let Some(map) =
            cage.strong(header.heap.context_map).filter(|map| !*is_current && map.is_map())
        {
            let table = isolate.and_then(|isolate| isolate.string_table(cage, &self.layout));
            let read = |layout| origin::of_context(map, &layout, table);
            // Only a page with an origin can teach or confirm the layout, so each new one is tried.
            if may_teach && *clue == PageClue::None {
                let known = self.of_build.origins.filter(|known| read(*known).flatten().is_some());
                let trial = &mut self.trials.origins;
                match known
                    .map_or_else(|| discover::origins::find(map, table), |known| Ok(Some(known)))
                {
                    Ok(None) => {
                        (*clue, trial.passed) = (PageClue::NoOrigin, true);
                        trial
                            .failure
                            .take_if(|it| matches!(it, LayoutFailure::NativeContext { .. }));
                    }
                    Ok(Some(layout)) => {
                        self.layout.origins =
                            trial.run(MonotonicNs(0), known, |_| true, || Ok(layout))
                    }
                    // Contexts are understood, so this was none.
                    Err(LayoutFailure::NativeContext { .. }) if trial.passed => {}
                    Err(_) if self.reader.ran_out() => {}
                    Err(failure) => {
                        trial.fail(MonotonicNs(header.time_ns), failure);
                        *clue = PageClue::Unreadable;
                    }
                }
            }
            // If the context has moved, or its process has ended, the last answer stands.
            match self.layout.origins.and_then(read) {
                Some(Some(origin)) => *clue = PageClue::Origin(origin.into()),
                Some(None) if !self.reader.ran_out() => *clue = PageClue::NoOrigin,
                _ => {}
            }
            *is_current = self.layout.origins.is_some() || *clue != PageClue::None;
        }
        clue.clone()
    }
}
