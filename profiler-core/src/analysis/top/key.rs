//! Finds the subject that a sample has under one key, and numbers those that it has met.

use super::{Grouping, Subject};
use crate::{
    analysis::{
        memo::FrameMemo,
        rollup::{FunctionCounts, Group},
    },
    profile::{Chunk, Frame, Process, Sample, Task, Thread, Tier},
};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use std::sync::Arc;

pub(super) struct Key {
    pub grouping: Grouping,
    pub subjects: IndexSet<Subject, RandomState>,
    subjects_of_frames: FrameMemo<usize>,
    /// By pid, the process that was met last.
    processes: FxHashMap<u32, Arc<Process>>,
}

impl Key {
    pub fn new(grouping: &Grouping) -> Self {
        let (subjects, subjects_of_frames, processes) = Default::default();
        Self { grouping: grouping.clone(), subjects, subjects_of_frames, processes }
    }

    /// With the tier that its code ran in, if the subject is code.
    pub fn of_sample(&mut self, chunk: &Chunk, sample: &Sample<'_>) -> (usize, Option<Tier>) {
        if let Some(subject) = self.of_thread(sample.thread) {
            return (subject, None);
        }
        let owner = match (&self.grouping, chunk.stack(sample).next()) {
            (Grouping::Category, _) => Err(chunk.category(sample).word()),
            (Grouping::Handler, _) => Err(chunk.handler(sample)),
            (Grouping::Task, _) => Err(sample.task_kind()),
            (Grouping::Tier, _) => Err(chunk.owner(sample).tier_name()),
            (Grouping::Frame, Some(leaf)) => Ok((0, leaf)),
            _ => chunk.owner(sample).function(),
        };
        match owner {
            Ok((depth, frame)) => {
                (self.of_frame(&chunk.frames()[sample.stack[depth].index()]), frame.tier)
            }
            Err(name) => (self.named(name), None),
        }
    }

    /// Divides a group's samples among subjects. It finds none if the key needs stacks.
    pub fn divide(&mut self, group: &Group, parts: &mut Vec<(usize, FunctionCounts)>) {
        let flat = |samples| FunctionCounts { own: samples, total: samples, ..Default::default() };
        let counts = &group.counts;
        if let Some(subject) = self.of_thread(&group.thread) {
            return parts.push((subject, flat(counts.samples)));
        }
        let named = match self.grouping {
            Grouping::Category => &counts.categories,
            Grouping::Handler => &counts.handlers,
            Grouping::Tier => &counts.tiers,
            Grouping::Task => {
                let known = counts.tasks.values().fold(0, |sum: u32, it| sum.saturating_add(*it));
                if let unknown @ 1.. = counts.samples.saturating_sub(known) {
                    parts.push((self.named(Task::UNKNOWN), flat(unknown)));
                }
                &counts.tasks
            }
            Grouping::Function => {
                let functions = group.functions.iter();
                parts.extend(functions.map(|(function, it)| (self.of_frame(function), *it)));
                &counts.buckets
            }
            _ => return,
        };
        parts.extend(named.iter().map(|(name, samples)| (self.named(name), flat(*samples))));
    }

    pub fn of_frame(&mut self, frame: &Arc<Frame>) -> usize {
        let new = || self.subjects.insert_full(Subject::of_frame(&self.grouping, frame)).0;
        self.subjects_of_frames.get_or(frame, new)
    }

    fn named(&mut self, name: &str) -> usize {
        self.subjects.insert_full(Subject::Group(name.to_owned())).0
    }

    /// `None` unless the key is some fact of the thread.
    pub fn of_thread(&mut self, thread: &Thread) -> Option<usize> {
        let mut subject = Subject::of_thread(&self.grouping, thread)?;
        if let Subject::Process { identity }
        | Subject::Thread { identity, .. }
        | Subject::NamelessPage { identity, .. } = &mut subject
        {
            let known =
                self.processes.entry(identity.0).or_insert_with(|| Arc::clone(&thread.process));
            if !known.may_be(&thread.process) {
                *known = Arc::clone(&thread.process);
            }
            *identity = known.identity();
        }
        Some(self.subjects.insert_full(subject).0)
    }

    pub fn memo_bytes(&self) -> usize {
        self.subjects_of_frames.bytes()
    }
}
