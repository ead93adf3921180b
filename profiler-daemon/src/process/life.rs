//! One life of a pid: from its fork or exec to its next exec or its exit.

use super::{
    CommandLine, Fate, Mappings, Policy, ProcDir,
    family::Member,
    placement::{Placement, Placements},
    threads,
};
use crate::{
    clock::MonotonicNs,
    raw_sample::{RawSample, thread_name},
};
use renderprof_core::profile::{Process, UnixNs};
use std::{rc::Rc, sync::Arc, time::Duration};

/// How long its samples wait for a zygote's child to give itself a title, or for the names of its pod.
const TITLE_WAIT: Duration = Duration::from_secs(2);
const BETWEEN_DOUBTS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Beginning {
    Fork,
    Exec,
    /// It was already running when first met.
    Adoption,
}

pub struct Life {
    pub pid: u32,
    pub dir: ProcDir,
    pub started: UnixNs,
    pub first_seen: MonotonicNs,
    pub ended: Option<MonotonicNs>,
    pub fate: Fate,
    /// When it was last moved to another cgroup, or zero.
    pub last_move: MonotonicNs,
    /// Shared with forked children until either maps something.
    pub mappings: Rc<Mappings>,
    pub is_chrome: bool,
    /// The helper did not open it when it was met. So its first mappings are missing, and its name
    /// is that of its main thread.
    pub(super) was_refused: bool,
    pub command_line: CommandLine,
    /// It could not be read the last time, as at the limit on open files.
    pub(super) lacks_command_line: bool,
    pub member: Rc<Member>,
    /// Present while the process is profiled. It lacks the labels of its family.
    pub description: Option<Arc<Process>>,
    pub(super) beginning: Beginning,
    /// The file name of its executable.
    pub name: String,
    pub browser_version: Option<Rc<str>>,
    pub(super) placement: Placement,
    /// Its type is known, or never will be.
    pub(super) settled: bool,
    /// Its type is known, but not yet the names of its pod.
    pub(super) awaits_only_names: bool,
    /// Its type as its threads tell it, where its command line does not.
    pub(super) type_by_threads: Option<&'static str>,
    pub(super) described: MonotonicNs,
}

impl Life {
    /// Whether `started` is the moment of the last exec too.
    pub fn start_is_exact(&self) -> bool {
        self.beginning != Beginning::Adoption
    }

    pub fn runs_pages(&self) -> bool {
        self.description.as_ref().is_some_and(|process| process.runs_pages())
    }

    pub fn is_browser(&self) -> bool {
        self.is_single_process()
            || self.description.as_ref().is_some_and(|it| it.process_type == "browser")
    }

    pub fn is_single_process(&self) -> bool {
        self.description.as_ref().is_some_and(|it| it.process_type == Process::SINGLE_PROCESS)
    }

    /// Whether all that the scheduler has counted of this thread belongs to this life.
    pub fn began_with_its_thread(&self, tid: u32) -> bool {
        self.beginning == Beginning::Fork || self.beginning == Beginning::Exec && tid != self.pid
    }

    /// The thread that runs its pages, or else its first. A browser may not have started that yet.
    pub fn main_thread(&self) -> Option<(u32, &str)> {
        match self.is_single_process() {
            true => Some((
                self.dir.host.thread_named(self.pid, threads::IN_PROCESS_RENDERER)?,
                threads::IN_PROCESS_RENDERER,
            )),
            false => Some((self.pid, &self.name)),
        }
    }

    pub fn described_at(&self, time: MonotonicNs) -> Option<Arc<Process>> {
        let mut process = Arc::clone(self.description.as_ref()?);
        for (key, value) in self.member.labels_at(time) {
            Arc::make_mut(&mut process).set_label(key, value);
        }
        for (key, value) in self.member.backfills_at(time) {
            Arc::make_mut(&mut process).labels.entry(key).or_insert(value);
        }
        Some(process)
    }

    pub fn is_settled(&self) -> bool {
        self.settled
    }

    /// Its pod's names may come after its samples have stopped waiting for them.
    pub(super) fn may_be_described_better(&self) -> bool {
        !self.settled || self.placement.awaits_names && self.ended.is_none()
    }

    /// Whether the sample shows that it may have begun to run pages since it was described.
    pub(super) fn type_is_in_doubt(&mut self, sample: &RawSample) -> bool {
        if !self.is_chrome || self.runs_pages() {
            return false;
        } else if threads::runs_pages_in_the_browser(&thread_name(&sample.header.thread_name)) {
            return self.type_by_threads.replace(Process::SINGLE_PROCESS) != self.type_by_threads;
        }
        (self.lacks_command_line
            || self.command_line.is_of_a_zygote() && !sample.functions.is_empty())
            && MonotonicNs(sample.header.time_ns).since(self.described) >= BETWEEN_DOUBTS
    }

    /// Reads the command line. A zygote's child starts out with the zygote's, so this is called
    /// until the life is settled.
    pub(super) fn describe(
        &mut self,
        now: MonotonicNs,
        policy: &Policy,
        placements: &mut Placements,
    ) {
        let current = self.ended.is_none().then(|| self.dir.command_line()).flatten();
        self.lacks_command_line = current.is_none() && self.ended.is_none();
        // It has ended while only its pod's names were awaited, so what is known of it stands.
        if current.is_none() && self.awaits_only_names {
            self.settled = true;
            return self.apply_choice(now, policy);
        }
        let may_be_child =
            |line: &CommandLine| line.is_of_a_zygote() && self.beginning != Beginning::Exec;
        if current.as_ref().is_some_and(may_be_child) {
            self.type_by_threads = threads::type_of_zygotes_child(&self.dir.thread_names());
        } else if current.as_ref().is_some_and(|line| line.child_type.is_some()) {
            self.type_by_threads = None;
        }
        let may_change = current.as_ref().is_none_or(may_be_child)
            && self.type_by_threads.is_none_or(|found| found == threads::UTILITY);
        self.described = now;
        let is_overdue = self.ended.is_some() || now.since(self.first_seen) > TITLE_WAIT;
        let Placement { labels, awaits_names } = &self.placement;
        if current.is_some() && (!may_change || is_overdue || labels.is_empty() || *awaits_names) {
            self.placement =
                placements.of(&self.dir, now).unwrap_or(std::mem::take(&mut self.placement));
        }
        self.awaits_only_names = !may_change && self.placement.awaits_names;
        self.settled = is_overdue || !may_change && !self.placement.awaits_names;

        let process_type = match &current {
            _ if !self.is_chrome => "other",
            _ if let Some(found) = self.type_by_threads => found,
            Some(CommandLine { child_type: Some(child_type), .. }) => child_type,
            // The browser's copy on its way to exec.
            Some(_) if self.beginning == Beginning::Fork => "other",
            Some(CommandLine { single_process: true, .. }) => Process::SINGLE_PROCESS,
            Some(_) => "browser",
            None => "other",
        };
        self.member.is_browser.set(process_type == "browser");
        let mut labels = self.placement.labels.clone();
        let version = self.browser_version.as_deref();
        labels.extend(version.map(|version| ("browser_version".to_owned(), version.to_owned())));
        labels.extend(policy.labels.clone());
        labels.retain(|_, value| !value.is_empty());
        self.description = Some(Arc::new(Process {
            pid: self.pid,
            started_ns: self.started.0,
            name: self.name.clone(),
            process_type: process_type.to_owned(),
            labels,
        }));
        if let Some(current) = current {
            // A fork's command line is its parent's, whose labels it has anyway.
            if self.beginning != Beginning::Fork {
                self.member.set_switch_labels(current.labels.clone());
            }
            self.command_line = current;
        }
        self.apply_choice(now, policy);
    }

    fn apply_choice(&mut self, now: MonotonicNs, policy: &Policy) {
        let process = self.described_at(now).filter(|_| self.settled);
        if process
            .is_some_and(|process| !policy.choice.accepts(&process, self.placement.awaits_names))
        {
            self.description = None;
        }
    }
}
