//! Names for JavaScript from a renderer's own memory, which is only ever read. The heap changes
//! meanwhile and may be hostile, so every step checks what it reads and may come to nothing.

mod code;
mod code_table;
mod deopt;
mod discover;
mod frames;
mod function;
mod isolate;
mod layout;
mod memory;
mod object;
mod origin;
mod script;
mod sites;
mod study;
mod text;
mod translation;

pub use frames::Place;
pub use layout::Layout;
pub use memory::Memory;

use crate::{clock::MonotonicNs, event::RawSample};
use code_table::CodeTable;
use isolate::Isolate;
use layout::CodeLayout;
use memory::Reader;
use object::Cage;
use renderprof_ebpf::IdentityLayout;
use rustc_hash::FxHashMap;
use std::{ops::Range, sync::Arc, time::Duration};
use study::{Trials, Witness};

/// A worker's thread id may go to another worker, whose script ids mean other scripts.
const WORKER_MEMORY: Duration = Duration::from_secs(30);
const MAX_CONTEXTS: usize = 1024;
const MAX_CACHE_BYTES: usize = 8 << 20;

/// Where a process's V8 code lies.
pub trait CodeSpace {
    /// The anonymous mapping that holds the address.
    fn generated_code(&self, address: u64) -> Option<Range<u64>>;
    fn is_builtin(&self, address: u64) -> bool;
}

/// V8 maps one large range for the code of JavaScript and RegExps, and wasm's bit by bit.
pub fn is_script_code(mapping: &Range<u64>) -> bool {
    mapping.end - mapping.start >= 64 << 20
}

/// What a sample's innermost function says about its page.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum PageClue {
    #[default]
    None,
    Origin(Arc<str>),
    NoOrigin,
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
    reader: Reader,
    operand_counts: Box<[u8]>,
    /// The layers that have passed in this process.
    layout: Layout,
    /// Those found in other processes of the same build.
    of_build: Layout,
    trials: Trials,
    /// By thread id.
    isolates: FxHashMap<u32, Isolate>,
    code: CodeTable,
    /// By a context's map: its page, and whether that was read in this round.
    contexts: FxHashMap<u32, (PageClue, bool)>,
    was_over_allowance: bool,
}

fn trusted_cage<'a>(reader: &'a Reader, isolate: u64, layout: &CodeLayout) -> Option<Cage<'a>> {
    Some(Cage { reader, base: reader.u64(isolate + u64::from(layout.trusted_base))? })
}

impl Heap {
    /// `operand_counts` are those of the build's translation opcodes.
    pub fn new(memory: Box<dyn Memory>, operand_counts: &[u8]) -> Self {
        let (layout, of_build, trials, isolates, code, contexts) = Default::default();
        let (reader, operand_counts) = (Reader::new(memory), operand_counts.into());
        Self {
            reader,
            operand_counts,
            layout,
            of_build,
            trials,
            isolates,
            code,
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
        if (before.code, before.deopt) != (self.layout.code, self.layout.deopt) {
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
        let Layout { functions, strings, sources, code, deopt, origins } = self.layout;
        let known = self.of_build;
        let of_build = Layout {
            functions: functions.or(known.functions),
            strings: strings.or(known.strings),
            sources: sources.or(known.sources),
            code: code.or(known.code),
            deopt: deopt.or(known.deopt),
            origins: origins.or(known.origins),
        };
        self.was_over_allowance = self.reader.ran_out();
        self.reader.forget_blocks();
        let mut met_new_script = false;
        for isolate in self.isolates.values_mut() {
            isolate.script_pointers = None;
            met_new_script |= std::mem::take(&mut isolate.met_new_script);
        }
        self.shrink_to(MAX_CACHE_BYTES);
        Round { of_build, met_new_script }
    }

    /// Roughly the memory that names and tables of lines take.
    pub fn cache_bytes(&self) -> usize {
        self.isolates.values().map(|isolate| isolate.cache_bytes).sum()
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while self.cache_bytes() > bytes {
            let largest = self.isolates.values_mut().max_by_key(|isolate| isolate.cache_bytes);
            largest.into_iter().for_each(Isolate::forget_names);
        }
    }

    /// Lets what could not be read before be tried again.
    pub fn forget_failures(&mut self) {
        self.isolates.values_mut().for_each(Isolate::forget_scripts_without_lines);
        self.contexts.retain(|_, (clue, _)| *clue != PageClue::NoOrigin);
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

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Optimized code was met, and its data is not understood.
    pub fn lacks_inlining(&self) -> bool {
        self.trials.code.has_failed() || self.trials.deopt.has_failed()
    }

    /// The pages in the crash keys at these addresses, with `None` for one that has no origin.
    pub fn listed_pages(&self, keys: &[u64]) -> Vec<Option<String>> {
        origin::listed(&self.reader, keys)
    }

    pub fn page_of(&mut self, sample: &RawSample) -> PageClue {
        let header = &sample.header;
        let isolate = self.isolates.get_mut(&header.tid).filter(|_| !sample.functions.is_empty());
        let Some(isolate) = isolate else { return PageClue::None };
        let cage = Cage { reader: &self.reader, base: isolate.cage_base };
        if memchr::memmem::find(&header.thread_name, b"Worker").is_some() {
            let origin = isolate.first_origin(cage, &self.layout);
            return origin.map_or(PageClue::None, |origin| PageClue::Worker(origin.into()));
        }
        if self.contexts.len() >= MAX_CONTEXTS {
            self.contexts.clear();
        }
        let (clue, is_current) = self.contexts.entry(header.heap.context_map).or_default();
        if let Some(map) = cage.strong(header.heap.context_map).filter(|_| !*is_current) {
            let table = isolate.string_table(cage, &self.layout);
            let read = |layout| origin::of_context(map, &layout, table);
            // Only a page with an origin can teach or confirm the layout, so each new one is tried.
            if self.layout.origins.is_none() && *clue == PageClue::None {
                let known = self.of_build.origins.filter(|known| read(*known).flatten().is_some());
                self.layout.origins = known.or_else(|| discover::origins::find(map, table));
            }
            // If the context has moved, or its process has ended, the last answer stands.
            match self.layout.origins.map_or(Some(None), read) {
                Some(Some(origin)) => *clue = PageClue::Origin(origin.into()),
                Some(None) if !self.reader.ran_out() => *clue = PageClue::NoOrigin,
                _ => {}
            }
            *is_current = true;
        }
        clue.clone()
    }
}
