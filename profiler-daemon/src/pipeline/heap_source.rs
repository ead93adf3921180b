//! One process's heap as a source of names, and the samples that wait for it.

use super::{layouts::Layouts, pages::Pages, routine::Routine};
use crate::{
    clock::MonotonicNs,
    event::{FunctionId, Occasion, RawSample},
    names::{
        heap::{CodeSpace, Heap, PageClue, Place, is_whole_code_range},
        layer::{Failure, Layer},
        native::Build,
    },
    process::{Backing, Life, Mapping, Mappings, Memory},
};
use renderprof_core::profile::FrameId;
use renderprof_ebpf::IdentityLayout;
use renderprof_helper::Refusal;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::{collections::VecDeque, ops::Range, rc::Rc, time::Duration};

/// How long a sample may wait for its process's layout to be learned.
const LAYOUT_WAIT: Duration = Duration::from_secs(2);
/// After a new script more new functions are likely, and the renderer may soon be gone.
const NEW_SCRIPT_HASTE: Duration = Duration::from_secs(2);
const MAX_CACHED_PLACES: usize = 1 << 14;

/// A thread, its function, where that ran, and whether it was the innermost.
pub type FrameKey = (u32, FunctionId, Place, bool);
/// Most lie in the table itself, which saves a miss of the processor's cache.
pub type FrameIds = SmallVec<[FrameId; 4]>;

pub struct HeapSource {
    pub heap: Heap,
    /// The heap's reader caches blocks for a round. This does not.
    pub memory: Rc<dyn Memory>,
    pub build: Rc<Build>,
    pub pages: Pages,
    pub waiting: VecDeque<Box<RawSample>>,
    frames: FxHashMap<FrameKey, FrameIds>,
    /// How often a handler on the stack was the one that its frame's bytecode calls for, less how
    /// often it was not.
    pub handler_score: i64,
    pub met_opaque_code: bool,
    /// V8 has mapped its range for JavaScript whole.
    has_whole_code_range: bool,
    statics: Option<Range<u64>>,
    told_sampler: Option<IdentityLayout>,
    hasty_until: MonotonicNs,
    routine: Routine,
    /// The waiting samples wait only for the end of their second.
    is_put_off: bool,
}

struct Space<'a> {
    mappings: &'a Mappings,
    build: &'a Build,
}

impl CodeSpace for Space<'_> {
    fn generated_code(&self, address: u64) -> Option<Range<u64>> {
        self.mappings.find_anonymous(address).cloned()
    }

    fn is_builtin(&self, address: u64) -> bool {
        let mapping =
            self.mappings.find(address).filter(|found| found.file_id() == Some(self.build.file));
        mapping.is_some_and(|mapping| self.build.may_be_builtin(mapping.file_offset(address)))
    }
}

impl HeapSource {
    pub fn open(life: &Life, build: Option<&Rc<Build>>) -> Result<Self, Refusal> {
        // A life that has ended by exec has left its pid to another program.
        let build = build.filter(|_| life.ended.is_none()).ok_or(rustix::io::Errno::SRCH)?;
        let build = Rc::clone(build);
        let memory: Rc<dyn Memory> = life.dir.memory()?.into();
        let (pages, waiting, frames, handler_score, met_opaque_code, told_sampler, hasty_until) =
            Default::default();
        Ok(Self {
            heap: Heap::new(
                Box::new(Rc::clone(&memory)),
                build.arch(),
                &build.tables.operand_counts,
            ),
            memory,
            statics: build.statics(&life.mappings),
            build,
            pages,
            waiting,
            frames,
            handler_score,
            met_opaque_code,
            has_whole_code_range: false,
            told_sampler,
            hasty_until,
            routine: Routine::default(),
            is_put_off: false,
        })
    }

    /// For a batch that another process has brought forward. Says whether this one sits it out.
    pub fn put_off(&mut self, may_wait: bool, now: MonotonicNs) -> bool {
        self.is_put_off = may_wait
            && self.hasty_until <= now
            && self.routine.covers(self.waiting.iter().map(|it| &**it));
        self.is_put_off
    }

    /// Learns from the waiting samples, and takes out those that are to be named now.
    #[expect(clippy::vec_box, reason = "samples come boxed, and are large")]
    pub fn begin_round(
        &mut self,
        life: &Life,
        layouts: &mut Layouts,
        now: MonotonicNs,
        is_last: bool,
    ) -> Vec<Box<RawSample>> {
        let _process = tracing::debug_span!("heap", pid = life.pid).entered();
        let is_script = |mapping: &Mapping| {
            mapping.backing == Backing::Anonymous && is_whole_code_range(&mapping.range)
        };
        self.has_whole_code_range =
            self.has_whole_code_range || life.mappings.iter().any(is_script);
        let build = Rc::clone(&self.build);
        let space = &Space { mappings: &life.mappings, build: &build };
        let samples: Vec<_> = self.waiting.iter().map(|sample| &**sample).collect();
        if self.heap.begin_round(&samples, space, layouts.get(&self.build.key), now) {
            self.frames.clear();
        }
        let is_tick_of_main = |sample: &&&RawSample| {
            sample.header.tid == life.pid && sample.occasion == Occasion::Tick
        };
        let origins = samples.iter().filter(is_tick_of_main).map(|it| self.heap.last_origin_of(it));
        if !self.pages.note_unchanged(&Vec::from_iter(origins), now) {
            self.list_pages(now);
        }
        let may_wait = |sample: &RawSample| {
            !is_last
                && life.ended.is_none()
                && now.since(MonotonicNs(sample.header.time_ns)) < LAYOUT_WAIT
                && self.heap.is_worth_waiting(sample, space)
        };
        // V8's files are read in order of time, so none may overtake one that waits.
        let ready = self.waiting.iter().take_while(|sample| !may_wait(sample)).count();
        self.waiting.range(..ready).for_each(|sample| self.routine.note(sample));
        self.waiting.drain(..ready).collect()
    }

    fn list_pages(&mut self, now: MonotonicNs) {
        if let Some(open) = self.statics.clone().and_then(|it| self.heap.open_pages(it, now)) {
            self.pages.note_listed(open, now);
        }
    }

    /// For a renderer that has no samples.
    pub fn read_listed_pages(&mut self, life: &Life, layouts: &mut Layouts, now: MonotonicNs) {
        if self.waiting.is_empty() {
            self.begin_round(life, layouts, now, false);
            layouts.set(&self.build.key, self.heap.end_round().of_build);
        }
    }

    /// Returns what the sampler has yet to be told.
    pub fn end_round(&mut self, layouts: &mut Layouts, now: MonotonicNs) -> Option<IdentityLayout> {
        // A sandboxed frame may have come since the pages were last listed.
        if std::mem::take(&mut self.pages.met_script_of_no_page) && self.heap.hasten_open_pages(now)
        {
            self.list_pages(now);
        }
        let round = self.heap.end_round();
        layouts.set(&self.build.key, round.of_build);
        self.pages.are_unreadable = self.heap.failures().any(|it| it.layer() == Layer::Pages);
        if round.met_new_script {
            self.hasty_until = now.plus(NEW_SCRIPT_HASTE);
        }
        let layout = self.heap.sampler_layout();
        layout.filter(|_| std::mem::replace(&mut self.told_sampler, layout) != layout)
    }

    pub fn page_of(&mut self, sample: &RawSample) -> PageClue {
        let _process = tracing::debug_span!("heap", pid = sample.header.pid).entered();
        let clue = self.heap.page_of(sample);
        self.pages.note_clue(&clue, MonotonicNs(sample.header.time_ns));
        clue
    }

    /// Whether this generated code is of JavaScript and RegExps, as opposed to wasm, if that is known.
    pub fn is_script_code(&self, mapping: &Range<u64>) -> Option<bool> {
        match self.has_whole_code_range {
            true => Some(is_whole_code_range(mapping)),
            false => self.heap.is_near_script_code(mapping.start),
        }
    }

    pub fn is_hasty(&self, now: MonotonicNs) -> bool {
        now < self.hasty_until || !self.waiting.is_empty() && !self.is_put_off
    }

    pub fn cached_frames(&self, key: &FrameKey) -> Option<&FrameIds> {
        self.frames.get(key)
    }

    pub fn cache_frames(&mut self, key: FrameKey, frames: FrameIds) {
        if self.frames.len() >= MAX_CACHED_PLACES {
            self.forget_frames();
        }
        self.frames.insert(key, frames);
    }

    pub fn forget_frames(&mut self) {
        self.frames.clear();
    }

    /// The layers that have passed in this process.
    pub fn layers(&self) -> impl Iterator<Item = Layer> {
        let layout = self.heap.layout();
        let layers = [
            (Layer::Functions, layout.sources.is_some()),
            (Layer::Inlining, layout.translations.is_some()),
            (
                Layer::Pages,
                layout.origins.is_some()
                    || layout.frame_list.is_some() && !self.pages.are_unreadable,
            ),
        ];
        layers.into_iter().filter_map(|(name, has_passed)| has_passed.then_some(name))
    }
}
