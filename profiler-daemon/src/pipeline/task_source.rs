//! One process's tasks: where they lie, and what the sampler is told so that it finds them.

use super::layouts::Layouts;
use crate::{
    clock::MonotonicNs,
    names::{
        native::Build,
        tasks::{TaskFailure, TaskReader},
    },
    process::{FileId, Life, Mappings, Memory},
};
use renderprof_core::profile::Task;
use renderprof_ebpf::{ProcessLayout, RawTask, TaskLayout};
use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

/// A thread may well be between tasks when it is looked at, so only this many tries are a failure.
const EAGER_TRIES: u32 = 100;
const BETWEEN_LATE_TRIES: Duration = Duration::from_secs(5);
/// After so many, the sampler is told only of changes.
const MAX_REFUSALS: u64 = 5;
/// The kernel maps libraries next to each other, far from the program and from what V8 generates.
const LIBRARIES_REACH: u64 = 4 << 40;
/// Room for those that are loaded later.
const LIBRARIES_ROOM: u64 = 1 << 30;

static NO_TASK: LazyLock<Arc<Task>> = LazyLock::new(|| Arc::new(Task::of_kind(Task::NONE)));

/// A sample's task, and the id of that run of it.
pub type TaskRun = Option<(Arc<Task>, u64)>;

#[derive(Default)]
pub struct TaskSource {
    /// Learned here, or else in another process of the build.
    pub layout: Option<TaskLayout>,
    pub is_learned_here: bool,
    load_bias: u64,
    /// With the file of its own code. `None` once another file has been mapped.
    of_mappings: Option<(ProcessLayout, Option<FileId>)>,
    told_sampler: Option<ProcessLayout>,
    refusals: u64,
    tries: u32,
    tried: MonotonicNs,
    failure: Option<TaskFailure>,
}

impl TaskSource {
    pub fn note_new_mapping(&mut self) {
        self.of_mappings = None;
    }

    /// The file that has the most code: Chrome's or Node's.
    pub fn own_file(&mut self, life: &Life) -> Option<FileId> {
        self.of_mappings.get_or_insert_with(|| Self::survey(&life.mappings)).1
    }

    fn survey(mappings: &Mappings) -> (ProcessLayout, Option<FileId>) {
        let files = || mappings.iter().filter(|mapping| mapping.file_id().is_some());
        let own = files().max_by_key(|mapping| mapping.range.end - mapping.range.start);
        let own_file = own.and_then(|own| own.file_id());
        let others = || files().filter(|it| it.file_id() != own_file).map(|it| it.range.start);
        let highest = others().max().unwrap_or(u64::MAX);
        let lowest =
            others().filter(|start| highest - start < LIBRARIES_REACH).min().unwrap_or(highest);
        let layout = ProcessLayout {
            libraries_start: (lowest / LIBRARIES_ROOM).saturating_sub(1) * LIBRARIES_ROOM,
            own_code: own.map_or([0; 2], |own| [own.range.start, own.range.end]),
            tasks: TaskLayout::default(),
        };
        (layout, own_file)
    }

    /// Tells the sampler what has changed. Without `layouts`, no task is read.
    pub fn keep_sampler_informed(
        &mut self,
        life: &Life,
        build: Option<&Build>,
        layouts: Option<&mut Layouts>,
    ) {
        if let Some((build, layouts)) = build.zip(layouts).filter(|_| self.layout.is_none()) {
            self.layout = layouts.of_tasks(&build.key, &life.name);
            self.load_bias = build.load_bias(&life.mappings).unwrap_or(0);
        }
        let (of_mappings, _) =
            *self.of_mappings.get_or_insert_with(|| Self::survey(&life.mappings));
        let layout = ProcessLayout { tasks: self.layout.unwrap_or_default(), ..of_mappings };
        if life.ended.is_none() && self.told_sampler.replace(layout) != Some(layout) {
            let told = life.dir.host.set_process_layout(life.dir.id, layout);
            if let Err(cause) = told {
                tracing::debug!("process {} has no layout: {cause}", life.pid);
                self.refusals += 1;
                self.told_sampler.take_if(|_| self.refusals < MAX_REFUSALS);
            }
        }
    }

    pub fn reader<'a>(&self, memory: &'a dyn Memory, build: &'a Build) -> TaskReader<'a> {
        TaskReader { memory, build, load_bias: self.load_bias }
    }

    pub fn is_eager_to_learn(&self) -> bool {
        self.layout.is_none() && self.tries < EAGER_TRIES
    }

    /// Any process can teach its build's layout, so each renderer tries to learn it for itself.
    /// `pointers` are a thread's thread pointer and stack pointer.
    pub fn learn(
        &mut self,
        (life, memory, build): (&Life, &dyn Memory, &Build),
        [thread_pointer, stack_pointer]: [u64; 2],
        layouts: &mut Layouts,
        now: MonotonicNs,
    ) {
        let is_due = self.tries < EAGER_TRIES
            || self.layout.is_none() && now.since(self.tried) >= BETWEEN_LATE_TRIES;
        if self.is_learned_here || !is_due || thread_pointer == 0 {
            return;
        }
        (self.tries, self.tried) = (self.tries.saturating_add(1), now);
        match self.reader(memory, build).learn(thread_pointer, stack_pointer, self.layout) {
            Ok((_, false)) if self.layout.is_some() => {}
            Ok((layout, is_certain)) => {
                tracing::debug!("process {}: learned {layout:?} at try {}", life.pid, self.tries);
                (self.layout, self.is_learned_here) = (Some(layout), is_certain);
                layouts.set_of_tasks(&build.key, &life.name, layout);
            }
            // The other failure says more.
            Err(failure @ TaskFailure::TaskMarks) => _ = self.failure.get_or_insert(failure),
            Err(failure) => self.failure = Some(failure),
        }
    }

    pub fn failure(&self) -> Option<&TaskFailure> {
        self.failure.as_ref().filter(|_| self.layout.is_none() && self.tries >= EAGER_TRIES)
    }

    /// Blink runs a task's microtasks after Chrome has finished it. So a script that runs between
    /// tasks belongs to the last one.
    pub fn task(
        &self,
        build: &Build,
        raw: &RawTask,
        runs_script: impl FnOnce() -> bool,
    ) -> TaskRun {
        match raw.phase {
            RawTask::FINISHED if !runs_script() => Some((Arc::clone(&NO_TASK), 0)),
            RawTask::FINISHED | RawTask::RUNNING => {
                let [file, interface] =
                    [raw.source_file, raw.interface].map(|it| it.wrapping_sub(self.load_bias));
                Some((build.task(file, interface)?, raw.sequence.into()))
            }
            _ => None,
        }
    }
}
