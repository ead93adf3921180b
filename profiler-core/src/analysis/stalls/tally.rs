//! Adds up the samples of what may be a stall.

use super::Stall;
use crate::{
    analysis::{Count, memo::Memo},
    profile::{Frame, Sample, SampleKind, Thread, UnixNs, Waits},
};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use std::{cmp::Reverse, hash::Hash, ops::Range, sync::Arc};

/// Later ones are not counted, and are unlikely to be the most common.
const MAX_CANDIDATES: usize = 1024;
const MAX_BALLOTS: usize = 2048;

/// What a tally needs of a sample.
pub struct Entry {
    thread: Arc<Thread>,
    function: Arc<Frame>,
    pub count: Count,
    waits: Waits,
}

impl Entry {
    pub fn of(sample: &Sample<'_>, thread: &Arc<Thread>, function: &Arc<Frame>) -> Self {
        Self {
            thread: Arc::clone(thread),
            function: Arc::clone(function),
            count: if sample.kind == SampleKind::Running {
                Count::of(sample)
            } else {
                Count::default()
            },
            waits: Waits::of_whole(sample),
        }
    }
}

struct Votes<Candidate> {
    sums: IndexMap<Candidate, (Count, Waits), RandomState>,
    /// Each with its index in `sums`.
    ballots: Memo<Candidate, Option<usize>, MAX_BALLOTS>,
}

impl<Candidate> Default for Votes<Candidate> {
    fn default() -> Self {
        Self { sums: IndexMap::default(), ballots: Memo::default() }
    }
}

impl<Candidate: Clone + Eq + Hash> Votes<Candidate> {
    fn add(
        &mut self,
        ballot: &Arc<Candidate>,
        entry: &Entry,
        candidate_of: fn(&Candidate) -> Candidate,
    ) {
        let index = self.ballots.get_or(ballot, || {
            let (candidate, has_room) = (candidate_of(ballot), self.sums.len() < MAX_CANDIDATES);
            let known = self.sums.get_index_of(&candidate);
            known.or_else(|| {
                has_room.then(|| self.sums.insert_full(candidate, Default::default()).0)
            })
        });
        if let Some((count, waits)) = index.map(|index| &mut self.sums[index]) {
            *count += entry.count;
            *waits += entry.waits;
        }
    }

    /// Of equal candidates, the one that came first wins.
    fn winner(&self, time: impl Fn(Count, Waits) -> u64) -> Option<(Candidate, Count, Waits)> {
        let (winner, (count, waits)) =
            self.sums.iter().min_by_key(|(_, (count, waits))| Reverse(time(*count, *waits)))?;
        Some((Candidate::clone(winner), *count, *waits))
    }
}

#[derive(Default)]
pub struct Tally {
    pub count: Count,
    pub waits: Waits,
    threads: Votes<Thread>,
    functions: Votes<Frame>,
}

impl Tally {
    pub fn add(&mut self, entry: &Entry) {
        self.count += entry.count;
        self.waits += entry.waits;
        self.threads.add(&entry.thread, entry, Thread::clone);
        self.functions.add(&entry.function, entry, Frame::function);
    }

    /// It has no task. `cpu_ns` is the CPU time that its samples stand for together.
    pub fn stall(&self, span: Range<UnixNs>, cpu_ns: u64, waits: Waits) -> Option<Stall> {
        let any_time = |count: Count, waits: Waits| count.cpu_ns.saturating_add(waits.all_ns());
        let (thread, ..) = self.threads.winner(any_time)?;
        let count = Count { cpu_ns, ..self.count };
        let stall = Stall { span, thread, count, waits, ..Stall::default() };
        let kind = stall.main_kind();
        // A wait for a CPU strikes whatever runs, so the samples tell its function too.
        let (function, own, own_waits) = self.functions.winner(|count, waits| match kind {
            SampleKind::Running => count.cpu_ns,
            SampleKind::Blocked => waits.blocked_ns,
            _ => any_time(count, waits).saturating_sub(waits.blocked_ns),
        })?;
        let own_cpu_ns =
            u128::from(own.cpu_ns) * u128::from(cpu_ns) / u128::from(self.count.cpu_ns.max(1));
        Some(Stall {
            function,
            function_samples: own.samples,
            function_cpu_ns: own_cpu_ns as u64,
            function_waits_ns: own_waits.all_ns(),
            ..stall
        })
    }
}
