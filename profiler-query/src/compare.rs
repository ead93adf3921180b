//! Reads two sides, each of one run or several, and compares them.

use crate::{Backend, Coverage, Source, Summary, threads, time_text};
use anyhow::{Context, anyhow, bail, ensure};
use renderprof_core::{
    analysis::{
        Selection,
        diff::{Comparison, Side, Verdict},
        top::Grouping,
    },
    profile::{Chunk, Marker, Profile, Sample, UnixNs},
    text::counted,
};
use renderprof_daemon::clock::Clock;
use std::{ops::Range, thread, time::Duration};

/// Jobs that have had no sample for so long are taken to be over.
const LONGEST_PAUSE_OF_A_JOB: Duration = Duration::from_secs(30);
const SIDE_NAMES: [&str; 2] = ["before", "after"];

pub struct Question {
    pub by: Grouping,
    /// The label whose values are jobs.
    pub per: Option<String>,
    pub kept: KeptSamples,
}

/// Which samples are kept whole, to draw a file from them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeptSamples {
    None,
    All,
    /// Unless the marker has a thread of its own.
    OfMainThreads,
}

pub struct ReadSide {
    pub side: Side,
    pub kept: Profile,
    /// The marker of its only run.
    pub window: Option<Marker>,
    pub lost: u64,
    pub coverage: Coverage,
}

pub struct Answer {
    pub comparison: Comparison,
    pub sides: [ReadSide; 2],
    /// Whether amounts are for each job, and not for each run.
    pub is_per_job: bool,
    /// Of both sides and of the comparison.
    pub coverage: Coverage,
}

/// The run whose marker is the shortest and that whose marker is the longest, with those lengths.
pub fn fastest_and_slowest(runs: Vec<Source>) -> anyhow::Result<[(Duration, Source); 2]> {
    let timed = runs.into_iter().map(|run| {
        let span = run.marker_in_file()?.unwrap_or_default().span;
        anyhow::Ok((span.end.since(span.start), run))
    });
    let mut timed = timed.collect::<anyhow::Result<Vec<_>>>()?;
    timed.sort_by_key(|(length, _)| *length);
    let [fastest, .., slowest] = &timed[..] else {
        bail!("the folder must hold at least two runs")
    };
    Ok([fastest.clone(), slowest.clone()])
}

impl Question {
    /// Reads both sides at once.
    pub fn answer(&self, [before, after]: [Vec<Source>; 2]) -> anyhow::Result<Answer> {
        let [before, after] = thread::scope(|scope| {
            let readers = [(SIDE_NAMES[0], before), (SIDE_NAMES[1], after)].map(|(name, runs)| {
                let read = move || threads::runtime()?.block_on(self.read_side(name, runs));
                threads::reader_thread().spawn_scoped(scope, read)
            });
            readers
                .map(|reader| reader?.join().unwrap_or_else(|_| Err(anyhow!("a reader has died"))))
        });
        let sides = [before?, after?];
        let comparison = Comparison::of(sides.each_ref().map(|read| &read.side));
        let coverage = coverage_of(&comparison, &sides);
        Ok(Answer { comparison, sides, is_per_job: self.per.is_some(), coverage })
    }

    async fn read_side(&self, name: &str, runs: Vec<Source>) -> anyhow::Result<ReadSide> {
        let side = Side::new(self.by.clone(), self.per.clone());
        let (kept, window, lost, coverage) = Default::default();
        let (mut read, is_one_run) =
            (ReadSide { side, kept, window, lost, coverage }, runs.len() == 1);
        for run in runs {
            read.side.begin_run();
            let known = read.side.all;
            let Summary { totals, mut coverage, mut annotations, window } =
                self.read_run(&run, &mut read).await?;
            if read.side.all == known {
                let cause = match &self.per {
                    Some(key) if totals.all.samples > 0 => &format!("has the label {key}"),
                    _ if !coverage.gaps.is_empty() => "was recorded in that range",
                    _ if totals.all.samples > 0 => "has CPU time",
                    _ => "is selected",
                };
                return Err(
                    coverage.explain(format!("{name}: no sample of {} {cause}", run.name()))
                );
            }
            ensure!(
                known.samples == 0 || (known.cpu_ns > 0) == (read.side.all.cpu_ns > known.cpu_ns),
                "{name}: {} has CPU times, and an earlier run has only counts",
                run.name()
            );
            coverage.is_damaged |= annotations.extent.may_be_cut_short;
            read.coverage.merge(coverage);
            read.lost = read.lost.saturating_add(totals.lost);
            read.window = window.filter(|_| is_one_run);
            let is_on_its_thread =
                |marker: &Marker| read.window.as_ref().is_some_and(|it| it.thread == marker.thread);
            annotations.markers.retain(is_on_its_thread);
            read.kept.annotations = annotations;
        }
        read.kept.sort();
        Ok(read)
    }

    async fn read_run(&self, run: &Source, read: &mut ReadSide) -> anyhow::Result<Summary> {
        let has_rows = matches!(run.backend, Backend::ClickHouse(_)) && !run.is_added_up_here();
        if has_rows && self.kept == KeptSamples::None && self.per.is_none() {
            let (rows, summary) = run.remote().await?.top(&self.by, 0).await?;
            read.side.add_rows(rows);
            return Ok(summary);
        }
        // From the start of the first process to the last sample.
        let (mut copied, mut lifetime) = (Ok(()), None::<Range<UnixNs>>);
        let mut add = |chunk: &Chunk, selection: &Selection| {
            read.side.add(chunk, selection);
            for Sample { thread, measurement, .. } in selection.samples(chunk) {
                let time = measurement.time;
                let start = UnixNs(thread.process.started_ns).min(time);
                let known = lifetime.get_or_insert(start..time);
                *known = known.start.min(start)..known.end.max(time);
            }
            let is_kept = |sample: &Sample<'_>| {
                self.kept == KeptSamples::All
                    || selection.tid.is_some()
                    || sample.thread.may_run_a_page()
            };
            if self.kept != KeptSamples::None && copied.is_ok() {
                copied = read.kept.add(chunk, selection.samples(chunk).filter(is_kept));
            }
        };
        let Selection { since, until, .. } = run.selection;
        let mut with_an_end = run.clone();
        if let Backend::Daemons(_) = run.backend {
            // A daemon waits for its newest seconds only if the range has an end.
            with_an_end.selection.until = until.or(since.max(Some(Clock::SYSTEM.wall_time())));
        }
        let mut summary = with_an_end.read_even_if_empty(&mut add).await?;
        let is_chosen_by_time = since.is_some() || until.is_some() || run.marker.is_some();
        if let Some(Range { start, end }) = lifetime.filter(|_| !is_chosen_by_time) {
            summary
                .coverage
                .gaps
                .retain(|gap| gap.end > start && gap.start < end.plus(LONGEST_PAUSE_OF_A_JOB));
        }
        copied.with_context(|| format!("cannot draw {}", run.name())).map(|()| summary)
    }
}

fn coverage_of(comparison: &Comparison, sides: &[ReadSide; 2]) -> Coverage {
    let mut both = Coverage::default();
    for (name, ReadSide { side, lost, coverage, .. }) in SIDE_NAMES.into_iter().zip(sides) {
        both.merge(coverage.clone());
        for (count, what) in
            [(*lost, "lost"), (side.unlabelled_samples, "left out for want of the label")]
        {
            both.notes.extend(
                (count > 0).then(|| format!("{name}: {} {what}", counted(count, "sample"))),
            );
        }
        if coverage.is_damaged || !coverage.gaps.is_empty() {
            both.note(format!("{name} is not whole, so it seems faster than it was"));
        }
    }
    if (sides[0].side.all.cpu_ns == 0) != (sides[1].side.all.cpu_ns == 0) {
        both.note("one side does not say how much CPU time its samples stand for, so samples are compared");
    }
    if let Some(factor) = comparison.common_factor {
        both.note(format!(
            "most rows changed by about {:+.0}%: possibly the machine's speed, or the amount of work, so that is \
             no row's own change; compare folders of several runs to tell",
            100.0 * (factor - 1.0)
        ));
    }
    both
}

impl Answer {
    /// `limit` is a share of the earlier total. It fails if a side is not whole.
    pub fn verdict(&self, limit: f64) -> anyhow::Result<Verdict> {
        for (name, ReadSide { coverage, .. }) in SIDE_NAMES.into_iter().zip(&self.sides) {
            if coverage.lacks_a_host() {
                bail!("a partial answer gives no verdict: ask again when all hosts answer");
            } else if let Some(gaps) = time_text::gaps(&coverage.gaps) {
                bail!("no verdict: {name} has {gaps}; choose a range that was recorded whole");
            } else if coverage.is_damaged {
                bail!(
                    "no verdict: some of {name} is damaged, cut short or expired; record it again"
                );
            } else if coverage.is_widened {
                bail!("no verdict: {name} was rounded outward; choose a range of whole minutes");
            }
        }
        let sides = self.sides.each_ref();
        Ok(self.comparison.verdict(
            sides.map(|read| &read.side),
            sides.map(|read| read.lost),
            limit,
        ))
    }
}
