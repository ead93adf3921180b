//! One side of a comparison: its rows' own time in each run, job and block of samples.

use crate::{
    analysis::{
        Count, Selection,
        top::{Grouping, Subject, Tally, Top},
    },
    profile::{Chunk, Frame, FrameKind, Process, Sample, UnixNs},
};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const FIRST_BLOCK_SAMPLES: u64 = 32;
/// Those of 10,000 and of 4,000 samples a second. Between them, a round step is more likely a
/// round count.
const SHORTEST_PERIOD_NS: u64 = 100_000;
const SHORTEST_ROUND_PERIOD_NS: u64 = 250_000;
/// At this many, blocks are merged in pairs.
const MAX_BLOCKS: usize = 256;

/// By the index of the row.
pub(super) type Counts = FxHashMap<usize, Count>;

pub struct Side {
    top: Top,
    /// The label whose values are jobs.
    per: Option<String>,
    /// The jobs that are left out, each with whether it was met.
    pub excepted: BTreeMap<String, bool>,
    pub runs: usize,
    /// Its amounts are divided by this, such as the seconds of its range.
    pub divisor: f64,
    /// The runs, or else the jobs of each.
    pub(super) units: IndexMap<(usize, String), Counts>,
    /// Equal numbers of samples, in order.
    pub(super) blocks: Vec<Counts>,
    block_samples: u64,
    samples_in_last_block: u64,
    first_time: Option<UnixNs>,
    /// A file that has added its samples up has lost their order.
    pub(super) is_in_order: bool,
    /// It divides every count.
    count_step: u64,
    pub all: Count,
    /// Those that were left out for want of the label.
    pub unlabelled_samples: u64,
    samples_that_may_be_idle: u64,
}

fn greatest_common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}

/// Linux's idle loop, in its old and its present form, and V8's word for a thread that waits.
fn is_idling(frame: &Frame) -> bool {
    let is_native = matches!(frame.kind, FrameKind::Kernel | FrameKind::Native);
    frame.is_idle() || is_native && ["cpu_idle", "cpu_idle_loop", "do_idle"].contains(&&*frame.name)
}

impl Side {
    pub fn new(grouping: Grouping, per: Option<String>) -> Self {
        let (units, blocks, first_time, all) = Default::default();
        Self {
            top: Top::new(grouping),
            per,
            excepted: BTreeMap::new(),
            runs: 0,
            divisor: 1.0,
            units,
            blocks,
            block_samples: FIRST_BLOCK_SAMPLES,
            samples_in_last_block: u64::MAX,
            first_time,
            is_in_order: false,
            count_step: 0,
            all,
            unlabelled_samples: 0,
            samples_that_may_be_idle: 0,
        }
    }

    pub fn begin_run(&mut self) {
        (self.runs, self.first_time) = (self.runs + 1, None);
    }

    /// With no label to tell jobs by, a whole run is one, and has no name.
    fn job_of<'a>(&self, sample: &Sample<'a>) -> Option<&'a str> {
        let job = self.per.as_ref().map_or(Some(""), |key| sample.thread.process.label(key));
        job.filter(|job| !Process::is_shared_value(job))
    }

    pub fn is_excepted(&self, sample: &Sample<'_>) -> bool {
        self.job_of(sample).is_some_and(|job| self.excepted.contains_key(job))
    }

    pub fn add(&mut self, chunk: &Chunk, selection: &Selection) {
        let is_timed = self.all.cpu_ns > 0 || selection.samples(chunk).any(|it| it.duration_ns > 0);
        if is_timed && self.all.cpu_ns == 0 && self.runs == 1 {
            self.forget_samples();
        }
        let has_idle_frames = chunk.frames().iter().any(|frame| is_idling(frame));
        let mut units = vec![None; chunk.threads().len()];
        for sample in selection.samples(chunk) {
            // A sample of a thread that waits is no evidence of what the work costs.
            let is_idle = has_idle_frames && chunk.stack(&sample).any(is_idling);
            if is_idle || is_timed && sample.duration_ns == 0 {
                continue;
            }
            if chunk.stack(&sample).next().is_some_and(Frame::may_be_idle) {
                self.samples_that_may_be_idle =
                    self.samples_that_may_be_idle.saturating_add(sample.count);
            }
            let Some(job) = self.job_of(&sample) else {
                self.unlabelled_samples = self.unlabelled_samples.saturating_add(sample.count);
                continue;
            };
            if let Some(was_met) = self.excepted.get_mut(job) {
                *was_met = true;
                continue;
            }
            let unit = *units[sample.thread_id.0 as usize].get_or_insert_with(|| {
                let entry = self.units.entry((self.runs, job.to_owned()));
                let index = entry.index();
                entry.or_default();
                index
            });
            let (row, count) = (self.top.add_own(chunk, &sample), Count::of(&sample));
            *self.units[unit].entry(row).or_default() += count;
            self.all += count;
            self.count_step = greatest_common_divisor(sample.count, self.count_step);
            self.is_in_order |= *self.first_time.get_or_insert(sample.time) != sample.time;
            self.add_to_block(row, count);
        }
    }

    /// The share of its samples that are known not to be of a thread that waited.
    pub(super) fn share_at_work(&self) -> f64 {
        self.all.samples.saturating_sub(self.samples_that_may_be_idle).max(1) as f64
            / self.all.samples.max(1) as f64
    }

    /// For those that came before the first with CPU time, and so prove to have been idle.
    fn forget_samples(&mut self) {
        (self.units, self.blocks, self.all, self.count_step) = Default::default();
        (self.block_samples, self.samples_in_last_block) = (FIRST_BLOCK_SAMPLES, u64::MAX);
    }

    /// Takes a run whose samples were added up elsewhere, and so have no order.
    pub fn add_rows(&mut self, rows: Vec<(Subject, Tally)>) {
        let unit = self.units.entry((self.runs, String::new())).or_default();
        for (subject, tally) in rows {
            let own = tally.own;
            *unit.entry(self.top.add_row(subject, tally)).or_default() += own;
            self.all += own;
        }
    }

    fn add_to_block(&mut self, row: usize, count: Count) {
        if self.samples_in_last_block >= self.block_samples {
            if self.blocks.len() == MAX_BLOCKS {
                let mut blocks = std::mem::take(&mut self.blocks).into_iter();
                while let Some((mut first, second)) = blocks.next().zip(blocks.next()) {
                    second
                        .into_iter()
                        .for_each(|(row, count)| *first.entry(row).or_default() += count);
                    self.blocks.push(first);
                }
                self.block_samples *= 2;
            }
            self.blocks.push(Counts::default());
            self.samples_in_last_block = 0;
        }
        self.samples_in_last_block += 1;
        self.blocks
            .last_mut()
            .into_iter()
            .for_each(|block| *block.entry(row).or_default() += count);
    }

    /// Folded stacks often count each sample as its nanoseconds, which then divide every count.
    pub(super) fn period_in_counts(&self) -> Option<u64> {
        let is_round = self.count_step.is_multiple_of(10_000);
        let shortest = if is_round { SHORTEST_ROUND_PERIOD_NS } else { SHORTEST_PERIOD_NS };
        Some(self.count_step).filter(|step| self.all.cpu_ns == 0 && *step >= shortest)
    }

    /// What one real sample counts for.
    pub(super) fn count_of_a_sample(&self) -> f64 {
        self.period_in_counts().unwrap_or(1) as f64
    }

    /// How many runs or jobs its amounts are the mean of.
    pub fn unit_count(&self) -> usize {
        self.units.len()
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = (&Subject, &Tally)> {
        self.top.all_rows()
    }
}
