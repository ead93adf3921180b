//! Turns the kernel's events into sealed chunks of named samples. One thread owns all of it.

mod address_cache;
mod diagnosis;
mod duty;
mod event_order;
mod filing;
mod findings;
mod heap_source;
mod known_root;
mod layouts;
mod main_thread;
mod name_allowance;
mod namer;
mod open_second;
mod pages;
mod report;
mod routine;
mod stack_allowance;
mod target;
mod task_source;
mod throttling;
mod upkeep;
mod vitals;
mod wait_account;
mod watch;

pub use diagnosis::is_normal;
pub use report::{ProcessReport, Report};

use crate::{
    clock::{Clock, MonotonicNs, WallOffset},
    event::{Batch, Change, Event, Labelling, Occasion, Pace, RawSample},
    names::{
        build_cache::BuildCache,
        heap::PageClue,
        kernel::KernelNames,
        native::{Binaries, SymbolFolder},
    },
    process::{Backing, Cgroups, LastLook, LifeId, Policy, ProcessTable, Scope, SharedHost},
    unwind::{Unwinder, add_callers_of_library},
};
use event_order::EventOrder;
use filing::Filing;
use layouts::Layouts;
use namer::Namer;
use open_second::{OpenSecond, Timeline};
use renderprof_core::{
    profile::{Chunk, Redactor, UnixNs},
    store::ledger::ProcessLabels,
};
use renderprof_ebpf::{CODE_BEFORE, IdentityLayout};
use rustc_hash::FxHashMap;
use std::{sync::Arc, time::Duration};
use target::Target;

/// How long a frame may wait for its name.
const NAME_WAIT: Duration = Duration::from_millis(2500);
/// How long a process is remembered after its last sample could have been sealed.
const AFTERLIFE: Duration = Duration::from_secs(2);
const SECONDS_BETWEEN_CLEAN_UPS: u64 = 60;

pub struct Settings {
    pub policy: Policy,
    /// What an earlier daemon was told of processes that may still run.
    pub running_labels: Vec<ProcessLabels>,
    pub redactor: Redactor,
    pub reads_heap: bool,
    pub symbols: SymbolFolder,
    pub cache: BuildCache,
}

/// What came of one batch.
#[derive(Default)]
pub struct Output {
    /// One for each second, with samples or without.
    pub chunks: Vec<Chunk>,
    /// Present when a second has ended.
    pub report: Option<Report>,
    /// Processes of no interest, each with the time of its last sample.
    pub ignore: FxHashMap<u32, MonotonicNs>,
    pub allow: Vec<u32>,
    /// How the sampler is to read these processes' heaps from now on.
    pub layouts: Vec<(u32, IdentityLayout)>,
    pub pace: Pace,
}

pub struct Pipeline {
    processes: ProcessTable,
    targets: FxHashMap<LifeId, Target>,
    namer: Namer,
    /// `None` if no heap is to be read.
    layouts: Option<Layouts>,
    timeline: Timeline,
    order: EventOrder,
    cgroups: Cgroups,
    /// Each with its process, and whether it is of the main thread.
    last_looks: Vec<(LifeId, LastLook, bool)>,
    /// The second in which the main threads were last looked at.
    looked: UnixNs,
    counters: report::Counters,
    needs_scan: bool,
    clock: Clock,
    seconds_sealed: u64,
}

impl Pipeline {
    pub fn new(settings: Settings, host: SharedHost) -> Self {
        let clock = host.clock().clone();
        let is_for_history = matches!(settings.policy.scope, Scope::Host);
        let mut processes = ProcessTable::new(settings.policy, Arc::clone(&host));
        settings.running_labels.into_iter().for_each(|labels| processes.family.restore(labels));
        let layouts = settings.reads_heap.then(|| Layouts::new(settings.cache.clone()));
        let binaries = Binaries::new(settings.symbols, settings.cache);
        let mut namer = Namer::new(binaries, KernelNames::new(host), settings.redactor);
        namer.is_for_history = is_for_history;
        let (targets, timeline, order, cgroups, last_looks, looked, counters) = Default::default();
        Self {
            processes,
            targets,
            namer,
            layouts,
            timeline,
            order,
            cgroups,
            last_looks,
            looked,
            counters,
            needs_scan: false,
            clock,
            seconds_sealed: 0,
        }
    }

    /// Does slow work before sampling begins, since what a sample points at can move while it waits.
    pub fn prepare(&mut self) {
        for life in self.processes.preview(&mut self.namer.binaries) {
            self.namer.binaries.build(&life);
        }
    }

    /// Call it once events are being captured, so that no process falls between them and the scan.
    pub fn scan(&mut self) {
        self.processes.scan(self.clock.now(), &mut self.namer.binaries);
    }

    pub fn feed(&mut self, mut batch: Batch) -> Output {
        let now = batch.horizon;
        let mut output = Output::default();
        self.timeline.set_wall_offset(batch.wall_offset);
        self.counters.lost_process_events += batch.lost_process_events;
        self.needs_scan |= batch.lost_process_events > 0;

        self.look_at_main_threads(&mut batch.events, now);
        let events = self.order.sort(batch.events, now);
        let ticks = (batch.losses.total() > 0).then(|| event_order::ticks(&events));
        for event in events {
            match event {
                Event::Sample(sample) => self.add_sample(sample, now, &mut output),
                Event::Process { time, pid, change: Change::Labelled(labelling) } => {
                    let Labelling { labels, from_start, done } = *labelling;
                    let outcome = self.processes.family.label(pid, &labels, time, from_start);
                    let wall_time = |time| self.timeline.wall_time(time);
                    let sealed = wall_time(self.timeline.sealed_until());
                    done(outcome.map(|it| self.processes.late_labels(&it, sealed, wall_time)));
                }
                Event::Process { time, pid, change } => {
                    self.apply(pid, change, time, batch.wall_offset)
                }
            }
        }
        // Opens the seconds that have no samples, too.
        self.timeline.second_at(now);
        if let Some(ticks) = ticks {
            // Other programs' small samples still get into a ring that is too full for a renderer's.
            let own = ticks.into_iter().filter(|(pid, _)| !output.ignore.contains_key(pid));
            let silence = event_order::longest_silence(own.map(|(_, time)| time), now);
            self.timeline.add_losses(batch.losses, silence);
        }

        self.processes.settle(now);
        // A process's type may show that it is not to be profiled after all.
        self.targets
            .retain(|id, _| self.processes.get(*id).is_none_or(|life| life.description.is_some()));
        self.welcome(&mut output);
        self.name_from_heaps(now, batch.is_last, &mut output);
        for (id, look, is_main_thread) in self.last_looks.drain(..) {
            self.processes
                .fate_mut(id)
                .into_iter()
                .for_each(|fate| fate.add_look(look.clone(), is_main_thread));
        }
        for (id, target) in &mut self.targets {
            if let Some(life) = self.processes.get(*id) {
                target.look_for_files(life, now, &mut self.namer.binaries);
                if self.layouts.is_some() && life.ended.is_none() {
                    target.find_build(life, &mut self.namer.binaries);
                    output
                        .layouts
                        .extend(life.runs_pages().then(|| target.open_heap(life)).flatten());
                }
                target.tasks.keep_sampler_informed(
                    life,
                    target.build.as_deref(),
                    self.layouts.as_mut(),
                );
                output.pace = output.pace.max(target.pace(life, now));
            }
        }
        output.pace = output.pace.max(self.order.pace());
        self.take_vitals(now, batch.is_last);
        self.retry_waiting_frames(now);
        self.seal(now, batch.is_last, &mut output);
        if batch.is_last {
            self.namer.binaries.store_findings();
        }
        output
    }

    fn apply(&mut self, pid: u32, change: Change, time: MonotonicNs, wall_offset: WallOffset) {
        let maps_a_file =
            matches!(&change, Change::Mapped(mapping) if mapping.backing != Backing::Anonymous);
        if matches!(change, Change::Exited) {
            self.targets.values_mut().for_each(|target| target.vitals.note_exit_of(pid));
        }
        let id = self.processes.apply(pid, change, time, wall_offset, &mut self.namer.binaries);
        if let Some(target) = id.filter(|_| maps_a_file).and_then(|id| self.targets.get_mut(&id)) {
            target.cache.clear();
            target.tasks.note_new_mapping();
        }
    }

    fn add_sample(&mut self, mut sample: Box<RawSample>, now: MonotonicNs, output: &mut Output) {
        let (pid, time) = (sample.header.pid, MonotonicNs(sample.header.time_ns));
        let id = self.processes.sampled(&sample, &mut self.namer.binaries);
        id.and_then(|id| self.note_copied_builtins(id, &sample));
        let Some((id, life)) = id.and_then(|id| Some((id, self.processes.get(id)?))) else {
            output.ignore.insert(pid, time);
            return;
        };
        let target = self.targets.entry(id).or_default();
        target.look_for_files(life, now, &mut self.namer.binaries);
        target.find_build(life, &mut self.namer.binaries);
        if sample.occasion == Occasion::Tick {
            target.last_sample = time;
        }
        let (own_file, binaries) = (target.tasks.own_file(life), &mut self.namer.binaries);
        add_callers_of_library(&mut sample, &mut Unwinder::new(life, own_file, binaries));
        // Seconds are opened in order, even for samples that wait.
        self.timeline.second_at(time);
        if self.layouts.is_some() && (life.runs_pages() || !sample.functions.is_empty()) {
            output.layouts.extend(target.open_heap(life));
        }
        match &mut target.heap {
            Some(source) => source.waiting.push_back(sample),
            None => {
                let Self { namer, timeline, cgroups, last_looks, .. } = self;
                Filing { namer, timeline, cgroups, last_looks, now }.file(
                    (id, life),
                    target,
                    &sample,
                    PageClue::None,
                );
            }
        }
    }

    /// The kernel sends no event for that copy, so the first sample in it has to.
    fn note_copied_builtins(&mut self, id: LifeId, sample: &RawSample) -> Option<()> {
        let (life, target) = (self.processes.get(id)?, self.targets.get_mut(&id)?);
        let address = sample.user_addresses().first()?.checked_sub(CODE_BEFORE as u64)?;
        let copy = target.build.as_ref()?.copy_of_builtins(
            &life.mappings,
            address,
            &sample.header.leaf.code,
        )?;
        tracing::debug!(
            "process {} runs a copy of V8's builtins at {:#x}",
            life.pid,
            copy.range.start
        );
        target.forget_frames();
        self.processes.add_mapping(
            id,
            copy,
            MonotonicNs(sample.header.time_ns),
            &mut self.namer.binaries,
        );
        Some(())
    }

    /// A batch's samples are named together, since they first have to teach the layout.
    fn name_from_heaps(&mut self, now: MonotonicNs, is_last: bool, output: &mut Output) {
        let Self { layouts: Some(layouts), namer, timeline, cgroups, last_looks, .. } = self else {
            return;
        };
        let mut filing = Filing { namer, timeline, cgroups, last_looks, now };
        for (id, target) in &mut self.targets {
            let Some(life) = self.processes.get(*id) else { continue };
            let Some(source) = target.heap_to_read(life, filing.timeline, now, is_last) else {
                continue;
            };
            let samples = source.begin_round(life, layouts, now, is_last);
            // What the heap could not tell before, it may now.
            target.cache.root.clear();
            for sample in samples {
                let time = MonotonicNs(sample.header.time_ns);
                let page = target.heap.as_mut().map(|source| source.page_of(&sample));
                if let Some(PageClue::Origin(origin)) = &page {
                    target.names.meet_origin(origin, time);
                }
                filing.file((*id, life), target, &sample, page.unwrap_or_default());
            }
            let layout = target.heap.as_mut().and_then(|source| source.end_round(layouts, now));
            output
                .layouts
                .extend(layout.filter(|_| life.ended.is_none()).map(|layout| (life.pid, layout)));
        }
    }

    fn welcome(&mut self, output: &mut Output) {
        for id in self.processes.take_newly_profiled() {
            if let Some(life) = self.processes.get(id).filter(|life| life.description.is_some()) {
                self.targets.entry(id).or_default();
                output.ignore.remove(&life.pid);
                output.allow.push(life.pid);
            }
        }
    }

    fn retry_waiting_frames(&mut self, now: MonotonicNs) {
        for second in self.timeline.seconds_mut() {
            second.retry(now.minus(NAME_WAIT), |id, address, time| {
                let target = self.targets.get_mut(&id)?;
                target.met_unnamed_code = true;
                target.advance(now, true);
                self.namer.name_late(address, time, target)
            });
        }
    }

    fn seal(&mut self, now: MonotonicNs, is_last: bool, output: &mut Output) {
        let mut sealed_any = false;
        let waiting =
            self.targets.values().filter_map(|target| target.heap.as_ref()?.waiting.front());
        let named_until =
            waiting.map(|sample| MonotonicNs(sample.header.time_ns)).fold(now, Ord::min);
        while let Some(second) = self
            .timeline
            .take_first_if(|second| is_last || is_ready(second, named_until, &self.processes))
        {
            if let Some(layouts) = &mut self.layouts {
                upkeep::tell_failed_heaps_of_their_builds(&mut self.targets, layouts);
            }
            let chunk = second.seal(
                self.namer.frames_with_evidence(),
                &self.processes,
                &mut self.targets,
                &mut self.counters,
            );
            output.chunks.push(chunk);
            self.seconds_sealed += 1;
            sealed_any = true;
            if self.seconds_sealed.is_multiple_of(SECONDS_BETWEEN_CLEAN_UPS) {
                upkeep::close_unused_binaries(&self.targets, &self.processes, &mut self.namer);
                upkeep::read_heaps_anew(&mut self.targets);
            }
        }
        if sealed_any {
            self.tidy(now);
            let running_labels = self.processes.family.take_running_labels();
            output.report = Some(Report {
                running_labels,
                ..self.counters.report(&self.processes, &self.targets)
            });
        }
    }

    fn tidy(&mut self, now: MonotonicNs) {
        if std::mem::take(&mut self.needs_scan) {
            self.processes.scan(now, &mut self.namer.binaries);
            self.targets.values_mut().for_each(Target::forget_frames);
        }
        upkeep::free_v8_files(&mut self.targets, &self.processes, &self.timeline);
        self.processes.reap(self.timeline.sealed_until().minus(AFTERLIFE));
        for (_, mut target) in self.targets.extract_if(|id, _| self.processes.get(*id).is_none()) {
            self.counters.retire(&target);
            target.files.delete(target.ended);
        }
        upkeep::shrink_heap_caches(&mut self.targets);
        upkeep::empty_a_full_table_of_frames(
            &mut self.targets,
            &mut self.namer,
            &mut self.timeline,
        );
    }
}

/// A second is final once it is over, no frame in it waits, and its processes have their types.
fn is_ready(second: &OpenSecond, now: MonotonicNs, processes: &ProcessTable) -> bool {
    second.is_over(now)
        && !second.has_waiting_frames()
        && second.lives().all(|id| processes.get(id).is_none_or(|life| life.is_settled()))
}
