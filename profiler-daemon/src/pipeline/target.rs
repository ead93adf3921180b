//! What the pipeline keeps for each profiled process.

use super::{
    address_cache::AddressCache, findings::Findings, heap_source::HeapSource,
    main_thread::MainThread, name_allowance::NameAllowance, open_second::Timeline,
    stack_allowance::StackAllowance, task_source::TaskSource, throttling::Throttling,
    vitals::VitalsSchedule, wait_account::WaitAccount,
};
use crate::{
    clock::MonotonicNs,
    event::Pace,
    names::{
        layer::{Failure, Layer},
        native::{Binaries, Build},
        v8_files::CodeFiles,
    },
    process::Life,
};
use renderprof_core::profile::UnixNs;
use renderprof_ebpf::IdentityLayout;
use renderprof_helper::Refusal;
use std::{rc::Rc, time::Duration};

/// V8 opens its files within this long of starting, if it ever does.
const START_UP: Duration = Duration::from_secs(5);
/// Well within the time that a frame waits for its name.
const SEARCH_INTERVAL: Duration = Duration::from_millis(250);
/// For a process that has one file, or a Chrome with no flags, which needs a restart to get any.
const IDLE_SEARCH_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Target {
    pub files: CodeFiles,
    /// Present once a Chrome process has been sampled.
    pub build: Option<Rc<Build>>,
    pub heap: Option<Box<HeapSource>>,
    /// Why the heap is not read, if that was tried.
    pub heap_refusal: Option<Refusal>,
    pub tasks: TaskSource,
    pub main: Option<MainThread>,
    /// These two are the main thread's.
    pub waits: WaitAccount,
    pub throttling: Throttling,
    pub vitals: VitalsSchedule,
    pub cache: AddressCache,
    pub names: NameAllowance,
    pub stacks: StackAllowance,
    pub findings: Findings,
    /// A sample has met generated code with no name since the last search for files.
    pub met_unnamed_code: bool,
    pub last_sample: MonotonicNs,
    pub ended: UnixNs,
    searched: Option<MonotonicNs>,
    /// The last search found a file. V8 opens its second one a moment after its first.
    just_found: bool,
}

/// A process that has just started may soon be gone.
fn is_new(life: &Life, now: MonotonicNs) -> bool {
    life.ended.is_none() && now.since(life.first_seen) < START_UP
}

impl Target {
    pub fn find_build(&mut self, life: &Life, binaries: &mut Binaries) {
        self.build = self.build.take().or_else(|| binaries.build(life));
    }

    /// If it can never be opened, returns what keeps the sampler out of it.
    pub fn open_heap(&mut self, life: &Life) -> Option<(u32, IdentityLayout)> {
        if self.heap.is_some() || self.heap_refusal.is_some() {
            return None;
        }
        match HeapSource::open(life, self.build.as_ref()) {
            Ok(source) => self.heap = Some(Box::new(source)),
            Err(cause) => self.heap_refusal = Some(cause),
        }
        // One that is tried again needs the sampler's words to learn from.
        let is_final =
            self.heap_refusal.as_ref().is_some_and(|it| !it.is_for_lack_of_descriptors());
        (is_final && life.ended.is_none()).then_some((life.pid, IdentityLayout::default()))
    }

    /// `None` if no sample waits for it, or if they can wait until their second ends.
    pub fn heap_to_read(
        &mut self,
        life: &Life,
        timeline: &Timeline,
        now: MonotonicNs,
        is_last: bool,
    ) -> Option<&mut HeapSource> {
        let source = self.heap.as_deref_mut()?;
        let oldest = MonotonicNs(source.waiting.front()?.header.time_ns);
        let second_of = |time| timeline.wall_time(time).floor(Duration::from_secs(1));
        let may_wait = second_of(oldest) == second_of(now)
            && !(is_last || life.ended.is_some() || is_new(life, now))
            && self.files.count() == 0;
        (!source.put_off(may_wait, now)).then_some(source)
    }

    /// What is read from its executable and its memory.
    pub fn layers(&self) -> Vec<Layer> {
        let from_file = self.build.iter().flat_map(|build| {
            let has_passed =
                |layer: &Layer| build.tables.failures.iter().all(|it| it.layer() != *layer);
            [Layer::Handlers, Layer::Categories].into_iter().filter(has_passed)
        });
        let from_heap = self.heap.iter().flat_map(|source| source.layers());
        from_file.chain(from_heap).chain(self.tasks.layout.map(|_| Layer::Tasks)).collect()
    }

    /// Why other layers are missing.
    pub fn failures(&self) -> impl Iterator<Item = &dyn Failure> {
        let of_file = self.build.iter().flat_map(|build| &build.tables.failures);
        let of_heap = self.heap.iter().flat_map(|source| source.heap.failures());
        let of_names = of_file.map(|it| it as &dyn Failure).chain(of_heap.map(|it| it as _));
        of_names.chain(self.tasks.failure().map(|it| it as _))
    }

    pub fn has_failed(&self, layer: Layer) -> bool {
        self.failures().any(|failure| failure.layer() == layer)
    }

    /// For when frame ids or mappings can no longer be trusted.
    pub fn forget_frames(&mut self) {
        self.cache.clear();
        self.names.forget_frames();
        self.waits.forget_frames();
        self.heap.iter_mut().for_each(|source| source.forget_frames());
    }

    /// A renderer may live for a fraction of a second, so its files are opened before they are needed.
    pub fn look_for_files(&mut self, life: &Life, now: MonotonicNs, binaries: &mut Binaries) {
        if life.ended.is_some() || self.files.count() == 2 || !self.search_is_due(life, now) {
            return;
        }
        self.searched = Some(now);
        self.met_unnamed_code = false;
        self.just_found = self.files.search(life, binaries);
        if self.just_found {
            self.cache.clear();
        }
    }

    fn search_is_due(&self, life: &Life, now: MonotonicNs) -> bool {
        // Chrome's other processes get the flags too, but seldom run script.
        let flagged = life.command_line.writes_code_files && (life.runs_pages() || !life.is_chrome);
        let Some(searched) = self.searched else {
            return flagged || self.met_unnamed_code || !life.is_chrome;
        };
        let (age, waited) = (now.since(life.first_seen), now.since(searched));
        let expects_files =
            flagged && age < START_UP || self.met_unnamed_code && self.may_get_names(life);
        let interval = match () {
            () if self.just_found => Duration::ZERO,
            () if expects_files && self.files.count() == 0 => (age / 4).min(SEARCH_INTERVAL),
            () if self.met_unnamed_code => IDLE_SEARCH_INTERVAL,
            () => return false,
        };
        waited > interval
    }

    pub fn pace(&mut self, life: &Life, now: MonotonicNs) -> Pace {
        let is_running = self.is_running(now);
        let is_new = is_new(life, now);
        let main = self.main.as_ref().filter(|_| self.heap.is_some() && life.ended.is_none());
        let can_teach_tasks =
            main.is_some_and(|main| now.since(main.last_tick) < Duration::from_secs(1));
        match () {
            () if can_teach_tasks && self.tasks.is_eager_to_learn() => Pace::Prompt,
            () if self.heap.as_ref().is_some_and(|source| source.is_hasty(now)) => Pace::Prompt,
            () if is_new || is_running && self.files.is_behind(self.last_sample) => Pace::Prompt,
            () if is_running && self.files.lone_map().is_some() => Pace::Watching,
            () if main.is_some_and(|main| main.needs_close_watch(now)) => Pace::Watching,
            () if main.is_some_and(MainThread::is_blocked) => Pace::Relaxed,
            () => Pace::Drowsy,
        }
    }

    pub fn note_sizes_of_maps(&mut self, now: MonotonicNs) {
        if self.is_running(now)
            && let Some(map) = self.files.lone_map()
        {
            map.note_size();
        }
    }

    fn is_running(&self, now: MonotonicNs) -> bool {
        now.since(self.last_sample) < Duration::from_secs(2)
    }

    /// Whether a frame with no name is worth holding back.
    pub fn may_get_names(&self, life: &Life) -> bool {
        self.files.count() > 0
            || self.searched.is_none() && self.heap.is_none()
            || life.command_line.writes_code_files
            || !life.is_chrome
    }

    /// Brings the code up to `time`. A frame that is waiting for its name calls for `thorough`.
    pub fn advance(&mut self, time: MonotonicNs, thorough: bool) {
        self.files.advance(time, thorough, &mut |code| self.cache.make_way_for(code));
        if self.files.is_behind(time) {
            self.cache.clear();
        }
    }
}
