//! Finds the stretches in which a renderer's main thread stayed on the CPU.
//!
//! A stretch earns the CPU time of each sample, and pays for the time that passes. It runs from
//! its first sample to the peak of that balance, so brief preemptions don't end it, and light
//! work before or after is no part of it.

use super::{Count, Selection, memo::Memo};
use crate::profile::{Chunk, Frame, FrameKind, Sample, Thread, UnixNs};
use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, hash::Hash, ops::Range, sync::Arc, time::Duration};

/// What makes a stretch a stall, unless another length is asked for.
pub const USUAL_LENGTH: Duration = Duration::from_secs(1);
/// The share of its time that a stretch spends on the CPU, at least.
const BUSY_SHARE: f64 = 0.75;
/// A pause this long ends a stretch.
pub const PAUSE: Duration = Duration::from_millis(150);
/// Later ones are not counted, and are unlikely to be the most common.
const MAX_CANDIDATES: usize = 1024;
const MAX_BALLOTS: usize = 2048;
const MAX_UNSURE_SAMPLES: usize = 1024;

/// Field names are part of the format of history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stall {
    pub span: Range<UnixNs>,
    /// With the page and labels that it had for most of its time.
    pub thread: Thread,
    pub count: Count,
    /// The one with the most time of its own. A row such as `[layout]` has only its name.
    pub function: Frame,
    pub function_samples: u64,
    /// Zero in stalls that version 0.1 stored.
    #[serde(default)]
    pub function_cpu_ns: u64,
}

impl Stall {
    pub fn length(&self) -> Duration {
        self.span.end.since(self.span.start)
    }

    /// The part of its CPU time that its function took.
    pub fn function_share(&self) -> f64 {
        match self.function_cpu_ns {
            0 => self.function_samples as f64 / self.count.samples.max(1) as f64,
            own => own as f64 / self.count.cpu_ns.max(1) as f64,
        }
    }

    /// A stall is selected whole, or not at all.
    pub fn is_in(&self, selection: &Selection) -> bool {
        selection.overlaps(&self.span) && selection.includes_thread(&self.thread)
    }
}

/// The most time wins. Of equal candidates, the one that came first wins.
struct Votes<Candidate> {
    counts: IndexMap<Candidate, Count, RandomState>,
    /// Each with its index in `counts`.
    ballots: Memo<Candidate, Option<usize>, MAX_BALLOTS>,
}

impl<Candidate: Clone + Eq + Hash> Votes<Candidate> {
    fn new() -> Self {
        Self { counts: IndexMap::default(), ballots: Memo::default() }
    }

    fn add(
        &mut self,
        ballot: &Arc<Candidate>,
        count: Count,
        candidate_of: fn(&Candidate) -> Candidate,
    ) {
        let index = self.ballots.get_or(ballot, || {
            let (candidate, has_room) = (candidate_of(ballot), self.counts.len() < MAX_CANDIDATES);
            let known = self.counts.get_index_of(&candidate);
            known.or_else(|| {
                has_room.then(|| self.counts.insert_full(candidate, Count::default()).0)
            })
        });
        if let Some(index) = index {
            self.counts[index] += count;
        }
    }

    fn winner(&self) -> Option<(Candidate, Count)> {
        let (winner, votes) = self.counts.iter().min_by_key(|(_, votes)| Reverse(**votes))?;
        Some((Candidate::clone(winner), *votes))
    }
}

struct Stretch {
    /// Up to the peak.
    span: Range<UnixNs>,
    count: Count,
    threads: Votes<Thread>,
    functions: Votes<Frame>,
    /// The samples since the peak, and their sum.
    unsure: Vec<(Arc<Thread>, Arc<Frame>, Count)>,
    unsure_count: Count,
    last_duration_ns: u64,
}

impl Stretch {
    /// A sample stands for the time before it.
    fn before(sample: &Sample<'_>) -> Self {
        let start = UnixNs(sample.time.0.saturating_sub_unsigned(sample.duration_ns));
        let (count, unsure, unsure_count, last_duration_ns) = Default::default();
        let (threads, functions) = (Votes::new(), Votes::new());
        Self {
            span: start..start,
            count,
            threads,
            functions,
            unsure,
            unsure_count,
            last_duration_ns,
        }
    }

    /// In nanoseconds.
    fn fall_from_peak(&self, time: UnixNs) -> f64 {
        BUSY_SHARE * time.since(self.span.end).as_nanos() as f64 - self.unsure_count.cpu_ns as f64
    }

    /// Whether a sample at this time could no longer be part of it.
    fn is_over(&self, time: UnixNs) -> bool {
        let length = self.span.end.since(self.span.start).as_nanos() as f64;
        let peak = self.count.cpu_ns as f64 - BUSY_SHARE * length;
        let weight = self.last_duration_ns as f64;
        let allowed = (BUSY_SHARE * PAUSE.as_nanos() as f64).max(weight).min(peak);
        self.fall_from_peak(time) - weight > allowed || self.unsure.len() >= MAX_UNSURE_SAMPLES
    }

    fn add(&mut self, sample: &Sample<'_>, thread: Arc<Thread>, frame: Arc<Frame>) {
        self.unsure.push((thread, frame, Count::of(sample)));
        self.unsure_count.add(sample);
        self.last_duration_ns = sample.duration_ns;
        if self.fall_from_peak(sample.time) <= 0.0 {
            self.span.end = sample.time;
            self.count += std::mem::take(&mut self.unsure_count);
            for (thread, frame, count) in self.unsure.drain(..) {
                self.threads.add(&thread, count, Thread::clone);
                self.functions.add(&frame, count, Frame::function);
            }
        }
    }

    fn stall(&self, longer_than: Duration) -> Option<Stall> {
        (self.span.end.since(self.span.start) > longer_than).then_some(())?;
        let ((thread, _), (function, own)) = (self.threads.winner()?, self.functions.winner()?);
        let (span, count) = (self.span.clone(), self.count);
        Some(Stall {
            span,
            thread,
            count,
            function,
            function_samples: own.samples,
            function_cpu_ns: own.cpu_ns,
        })
    }
}

pub struct StallFinder {
    longer_than: Duration,
    /// By the identity of the process.
    stretches: HashMap<(u32, i64), Stretch>,
}

impl StallFinder {
    pub fn new(longer_than: Duration) -> Self {
        Self { longer_than, stretches: HashMap::default() }
    }

    /// Chunks must come in order of time. Returns the stalls that have ended.
    pub fn add(&mut self, chunk: &Chunk) -> Vec<Stall> {
        // More of this chunk's span may follow in the next.
        let over = self.stretches.extract_if(|_, stretch| stretch.is_over(chunk.span.start));
        let mut ended: Vec<_> = over.filter_map(|(_, over)| over.stall(self.longer_than)).collect();
        let main_thread =
            |thread: &Thread| thread.may_run_a_page().then(|| Arc::new(thread.clone()));
        let threads = Vec::from_iter(chunk.threads().iter().map(main_thread));
        let mut buckets = HashMap::default();
        // Samples that were added up have lost their times.
        for sample in chunk.samples().filter(|sample| sample.duration_ns > 0 && sample.count == 1) {
            let Some(thread) = &threads[sample.thread_id.0 as usize] else { continue };
            if chunk.stack(&sample).next().is_some_and(Frame::may_be_idle) {
                continue;
            }
            let frame = match chunk.owner(&sample).function() {
                Ok((depth, _)) => &chunk.frames()[sample.stack[depth].index()],
                Err(name) => buckets
                    .entry(name)
                    .or_insert_with(|| Arc::new(Frame::named(FrameKind::Unknown, name))),
            };
            let stretch = self.stretches.entry(sample.thread.process.identity());
            let stretch = stretch.or_insert_with(|| Stretch::before(&sample));
            if stretch.is_over(sample.time) || sample.time < stretch.span.end {
                let over = std::mem::replace(stretch, Stretch::before(&sample));
                ended.extend(over.stall(self.longer_than));
            }
            stretch.add(&sample, Arc::clone(thread), Arc::clone(frame));
        }
        ended
    }

    /// Those that may yet grow.
    pub fn open(&self) -> impl Iterator<Item = Stall> {
        self.stretches.values().filter_map(|stretch| stretch.stall(self.longer_than))
    }
}
