//! Who descends from whom, profiled or not, so that a label reaches a process's descendants.

use super::{
    ProcDir, SharedHost,
    labels::{self, Backfill, LabelError, Labels, OwnLabels},
};
use crate::clock::MonotonicNs;
use renderprof_core::{profile::UnixNs, store::ledger::ProcessLabels};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{
    cell::{Cell, RefCell},
    ops::Range,
    rc::Rc,
    time::Duration,
};

/// Deeper descendants count as siblings.
const MAX_GENERATIONS: usize = 128;
const MAX_LABELLED: usize = 4096;
/// Allows for `/proc`'s coarse start times, and for small steps of the wall clock.
pub(super) const START_TIME_SLACK: Duration = Duration::from_secs(1);

/// A process from its fork to its exit, whatever it executes. Reparenting changes nothing.
#[derive(Default)]
pub struct Member {
    pid: u32,
    started: UnixNs,
    parent: Option<Rc<Member>>,
    has_ended: Cell<bool>,
    pub(super) has_children: Cell<bool>,
    pub(super) is_browser: Cell<bool>,
    labels: RefCell<OwnLabels>,
}

impl Member {
    /// Itself, then its ancestors.
    fn line(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |member| member.parent.as_deref())
    }

    /// For each key, the nearest process wins.
    pub fn labels_at(&self, time: MonotonicNs) -> Labels {
        let mut all = Labels::new();
        self.line().for_each(|member| labels::fill_in(&mut all, member.labels.borrow().at(time)));
        all
    }

    /// The pid of the browser that it is, or is a part of.
    pub(super) fn browser(&self) -> Option<u32> {
        self.line().find(|member| member.is_browser.get()).map(|browser| browser.pid)
    }

    /// What was set on this process itself.
    pub(super) fn job_labels_at(&self, time: MonotonicNs) -> Labels {
        let own = self.labels.borrow();
        let mut all = own.assigned_at(time);
        all.retain(|_, value| !value.is_empty());
        for Backfill { key, value, .. } in own.backfills.iter().filter(|it| it.span.contains(&time))
        {
            all.entry(key.clone()).or_insert_with(|| value.clone());
        }
        all
    }

    /// What was set later, for the keys that it lacked at this time.
    pub fn backfills_at(&self, time: MonotonicNs) -> Labels {
        let mut all = Labels::new();
        for member in self.line() {
            for Backfill { span, key, value } in &member.labels.borrow().backfills {
                if span.contains(&time) && self.takes_label_from(member, key) {
                    all.entry(key.clone()).or_insert_with(|| value.clone());
                }
            }
        }
        all
    }

    /// When its labels may have changed within the span, in order.
    pub fn label_changes(&self, span: &Range<MonotonicNs>) -> Vec<MonotonicNs> {
        let mut changes = Vec::new();
        for member in self.line() {
            changes.extend(member.labels.borrow().changes().filter(|time| span.contains(time)));
        }
        changes.sort_unstable();
        changes
    }

    pub(super) fn takes_label_from(&self, source: &Self, key: &str) -> bool {
        let mut nearer = self.line().take_while(|member| !std::ptr::eq(*member, source));
        self.line().any(|member| std::ptr::eq(member, source))
            && nearer.all(|member| !member.labels.borrow().at(MonotonicNs::MAX).contains_key(key))
    }

    pub(super) fn set_switch_labels(&self, labels: Labels) {
        self.labels.borrow_mut().from_switches = Some(labels);
    }
}

/// What a call to label a process has come to.
pub struct Labelled {
    pub(super) member: Rc<Member>,
    pub(super) backfills: Vec<Backfill>,
}

pub struct Family {
    host: SharedHost,
    /// The running processes that have forked, been forked or been asked for.
    members: FxHashMap<u32, Rc<Member>>,
    labelled: FxHashSet<u32>,
    labels_changed: bool,
    pub(super) has_been_labelled: bool,
}

impl Family {
    pub fn new(host: SharedHost) -> Self {
        let (members, labelled, labels_changed, has_been_labelled) = Default::default();
        Self { host, members, labelled, labels_changed, has_been_labelled }
    }

    /// `None` if it is neither known nor running.
    pub fn member(&mut self, pid: u32) -> Option<Rc<Member>> {
        let (mut unknown, mut next) = (Vec::new(), pid);
        while unknown.len() < MAX_GENERATIONS
            && !self.members.contains_key(&next)
            && let dir = ProcDir::new(&self.host, next)
            && let Some(stat) = dir.stat()
        {
            unknown.push((next, dir.start_time(&stat)));
            next = stat.ppid as u32;
        }
        for (child, started) in unknown.into_iter().rev() {
            self.add(child, self.members.get(&next).cloned(), started);
            next = child;
        }
        self.members.get(&pid).cloned()
    }

    pub fn forked(&mut self, pid: u32, parent: u32, started: UnixNs) {
        let parent = self.member(parent);
        self.add(pid, parent, started);
    }

    fn add(&mut self, pid: u32, mut parent: Option<Rc<Member>>, started: UnixNs) {
        parent.iter().for_each(|parent| parent.has_children.set(true));
        if let Some(deep) = parent.take_if(|parent| parent.line().count() >= MAX_GENERATIONS) {
            parent = deep.parent.clone();
        }
        self.exited(pid);
        self.members.insert(pid, Rc::new(Member { pid, started, parent, ..Member::default() }));
    }

    pub fn exited(&mut self, pid: u32) {
        self.members.remove(&pid).iter().for_each(|member| member.has_ended.set(true));
        self.labels_changed |= self.labelled.remove(&pid);
    }

    /// Forgets those whose exit was missed.
    pub fn verify(&mut self) {
        let is_gone = |member: &&Rc<Member>| {
            let dir = ProcDir::new(&self.host, member.pid);
            dir.stat()
                .is_none_or(|now| dir.start_time(&now) > member.started.plus(START_TIME_SLACK))
        };
        let gone: Vec<_> = self.members.values().filter(is_gone).map(|gone| gone.pid).collect();
        gone.into_iter().for_each(|pid| self.exited(pid));
    }

    /// For a process that was met late, whose browser may not be profiled.
    pub fn read_switches_above(&self, member: &Member) {
        for ancestor in member.line().skip(1).filter(|ancestor| !ancestor.has_ended.get()) {
            ancestor.labels.borrow_mut().from_switches.get_or_insert_with(|| {
                let line = ProcDir::new(&self.host, ancestor.pid).command_line();
                line.unwrap_or_default().labels
            });
        }
    }

    /// Labels a process and its descendants from `now` on. With `from_start` the labels also reach
    /// back, but not into the time of another value, which is an earlier job's.
    pub fn label(
        &mut self,
        pid: u32,
        labels: &Labels,
        now: MonotonicNs,
        from_start: bool,
    ) -> Result<Labelled, LabelError> {
        let member = self.member(pid).ok_or(LabelError::NoSuchProcess)?;
        let before = member.labels_at(MonotonicNs::MAX);
        member.labels.borrow_mut().assign(labels, now)?;
        let mut backfills = Vec::new();
        for (key, value) in labels {
            if before.get(key).is_some_and(|old| !old.is_empty() && old != value) {
                member.labels.borrow_mut().handed_over.insert(key.clone(), now);
            }
            let ends =
                member.line().filter_map(|it| it.labels.borrow().handed_over.get(key).copied());
            let span = ends.max().unwrap_or_default()..now;
            if from_start && !value.is_empty() && !span.is_empty() {
                backfills.push(Backfill { span, key: key.clone(), value: value.clone() });
            }
        }
        member.labels.borrow_mut().backfills.extend(backfills.iter().cloned());
        if self.labelled.len() < MAX_LABELLED {
            self.labelled.insert(pid);
        }
        (self.labels_changed, self.has_been_labelled) = (true, true);
        Ok(Labelled { member, backfills })
    }

    /// What the next daemon needs to go on with the same labels, if that has changed.
    pub fn take_running_labels(&mut self) -> Option<Vec<ProcessLabels>> {
        let members = self.labelled.iter().filter_map(|pid| self.members.get(pid));
        let labels = members.map(|member| ProcessLabels {
            pid: member.pid,
            started: member.started,
            labels: member.labels.borrow().assigned_at(MonotonicNs::MAX),
        });
        std::mem::take(&mut self.labels_changed).then(|| labels.collect())
    }

    pub fn restore(&mut self, ProcessLabels { pid, started, labels }: ProcessLabels) {
        let is_same = |member: Rc<Member>| {
            member.started.since(started).max(started.since(member.started)) <= START_TIME_SLACK
        };
        if !self.member(pid).is_some_and(is_same) {
            return;
        }
        // They fitted before. When a key was removed is not known, so no backfill passes now.
        if let Ok(Labelled { member, .. }) = self.label(pid, &labels, MonotonicNs(0), false) {
            let removed = labels.into_iter().filter(|(_, value)| value.is_empty());
            member.labels.borrow_mut().handed_over =
                removed.map(|(key, _)| (key, self.host.clock().now())).collect();
        }
    }
}
