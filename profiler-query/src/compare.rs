//! Reads two sides, each of one run or several, and compares them.

use crate::{Backend, Coverage, Source, Summary, flaws::FlawFinder, threads, time_text};
use anyhow::{Context, anyhow, bail, ensure};
use renderprof_core::{
    analysis::{
        Selection,
        diff::{Comparison, Outlier, Side, Verdict, without_port},
        rollup::MINUTE,
        top::{Grouping, Top},
    },
    profile::{Chunk, Marker, Profile, Sample, UnixNs},
    text::counted,
};
use renderprof_daemon::clock::Clock;
use std::{ops::Range, thread, time::Duration};

/// Jobs that have had no sample for so long are taken to be over.
const LONGEST_PAUSE_OF_A_JOB: Duration = Duration::from_secs(30);
/// The ratio up to which two ranges count as equally long.
const LIKE_LENGTHS: f64 = 1.05;
const SIDE_NAMES: [&str; 2] = ["before", "after"];

pub struct Question {
    pub by: Grouping,
    /// The label whose values are jobs.
    pub per: Option<String>,
    /// The jobs that are left out.
    pub except: Vec<String>,
    /// Amounts are for each second of a side's time.
    pub as_rates: bool,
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
    /// Of all its runs together, as far as that is known.
    pub length: Duration,
    /// Those that were selected in its last run, where a port may be another than was asked for.
    pub pages: Vec<String>,
    pub coverage: Coverage,
}

pub struct Answer {
    pub comparison: Comparison,
    pub sides: [ReadSide; 2],
    /// Whether amounts are for each job, and not for each run.
    pub is_per_job: bool,
    pub has_rates: bool,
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
        let are_ranges = before.iter().chain(&after).all(|run| run.selection.since.is_some());
        let [before, after] = thread::scope(|scope| {
            let readers = [(SIDE_NAMES[0], before), (SIDE_NAMES[1], after)].map(|(name, runs)| {
                let read = move || threads::runtime()?.block_on(self.read_side(name, runs));
                threads::reader_thread().spawn_scoped(scope, read)
            });
            readers
                .map(|reader| reader?.join().unwrap_or_else(|_| Err(anyhow!("a reader has died"))))
        });
        let sides = [before?, after?];
        for job in &self.except {
            let was_met = sides.iter().any(|read| read.side.excepted.get(job) == Some(&true));
            ensure!(was_met, "neither side has the job {job}, which was to be left out");
        }
        let comparison = Comparison::of(sides.each_ref().map(|read| &read.side));
        let mut coverage = coverage_of(&comparison, &sides);
        coverage.notes.extend(self.notes_on_outliers(&sides));
        let [shorter, longer] =
            [Duration::min, Duration::max].map(|pick| pick(sides[0].length, sides[1].length));
        if are_ranges
            && !self.as_rates
            && self.per.is_none()
            && longer > shorter.mul_f64(LIKE_LENGTHS)
        {
            coverage.note("the ranges differ in length, and their sums are compared: unless both did the same work, compare rates, with --rate");
        }
        Ok(Answer {
            comparison,
            sides,
            is_per_job: self.per.is_some(),
            has_rates: self.as_rates,
            coverage,
        })
    }

    fn notes_on_outliers(&self, sides: &[ReadSide; 2]) -> impl Iterator<Item = String> {
        SIDE_NAMES.into_iter().zip(sides).filter_map(|(name, read)| {
            let (key, Outlier { job, times_the_median, row }) =
                (self.per.as_ref()?, read.side.outlier()?);
            Some(format!(
                "{name}: {key}={job} took {times_the_median:.0} times the CPU time of the median job, \
                 and its largest row is {row}; that sways the total, and --except leaves a job out"
            ))
        })
    }

    async fn read_side(&self, name: &str, runs: Vec<Source>) -> anyhow::Result<ReadSide> {
        let mut side = Side::new(self.by.clone(), self.per.clone());
        side.excepted.extend(self.except.iter().map(|job| (job.clone(), false)));
        let (kept, window, lost, length, pages, coverage) = Default::default();
        let (mut read, is_one_run) =
            (ReadSide { side, kept, window, lost, length, pages, coverage }, runs.len() == 1);
        for mut run in runs {
            read.side.begin_run();
            let (known, length) = (read.side.all, read.length);
            let mut summary = self.read_run(name, &run, &mut read).await?;
            if summary.totals.all.samples == 0
                && let Some(pages) = pages_on_other_ports(&run).await?
            {
                (run.selection.pages, read.length) = (pages, length);
                summary = self.read_run(name, &run, &mut read).await?;
                let pages = run.selection.pages.join(", ");
                summary.coverage.note(format!("{name}: the page has another port there: {pages}"));
            }
            let Summary { totals, mut coverage, mut annotations, window, .. } = summary;
            if read.side.all == known {
                let cause = match &self.per {
                    _ if read.side.excepted.values().any(|was_met| *was_met) => {
                        "is of a job that is not left out"
                    }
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
            (read.kept.annotations, read.pages) = (annotations, run.selection.pages);
        }
        if self.as_rates {
            ensure!(!read.length.is_zero(), "{name} has no length of time, so it has no rates");
            read.side.divisor = read.length.as_secs_f64() / read.side.runs as f64;
        }
        read.kept.sort();
        Ok(read)
    }

    async fn read_run(
        &self,
        name: &str,
        run: &Source,
        read: &mut ReadSide,
    ) -> anyhow::Result<Summary> {
        let has_rows = matches!(run.backend, Backend::ClickHouse(_)) && !run.is_added_up_here();
        if has_rows && self.kept == KeptSamples::None && self.per.is_none() {
            let (rows, summary) = run.remote().await?.top(&self.by, 0).await?;
            read.side.add_rows(rows);
            read.length = read.length.saturating_add(length_of(run, &summary, None));
            return Ok(summary);
        }
        // The lifetime is from the start of the first process to the last sample.
        let (mut copied, mut lifetime, mut first) =
            (Ok(()), None::<Range<UnixNs>>, UnixNs(i64::MAX));
        let mut flaws = FlawFinder::default();
        let mut add = |chunk: &Chunk, selection: &Selection| {
            read.side.add(chunk, selection);
            flaws.add_chunk(chunk, selection);
            for Sample { thread, measurement, .. } in selection.samples(chunk) {
                let time = measurement.time;
                first = first.min(time);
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
                let samples = selection.samples(chunk).filter(|it| !read.side.is_excepted(it));
                copied = read.kept.add(chunk, samples.filter(is_kept));
            }
        };
        let Selection { since, until, .. } = run.selection;
        let mut with_an_end = run.clone();
        if let Backend::Daemons(_) = run.backend {
            // A daemon waits for its newest seconds only if the range has an end.
            with_an_end.selection.until = until.or(since.max(Some(Clock::SYSTEM.wall_time())));
        }
        let mut summary = with_an_end.read_even_if_empty(&mut add).await?;
        summary
            .coverage
            .notes
            .extend(flaws.notes_on_layers().map(|note| format!("{name}: {note}")));
        let sampled = lifetime.as_ref().map(|lifetime| first..lifetime.end);
        read.length = read.length.saturating_add(length_of(run, &summary, sampled));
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

/// An end that nothing else gives is that of its samples.
fn length_of(run: &Source, summary: &Summary, sampled: Option<Range<UnixNs>>) -> Duration {
    let mut selection = run.selection.clone();
    summary.window.iter().for_each(|marker| selection.narrow_to(marker));
    let all = summary.coverage.held.clone().or(sampled);
    let start = selection.since.or(all.as_ref().map(|all| all.start));
    let end = selection.until.or(all.map(|all| all.end)).unwrap_or(Clock::SYSTEM.wall_time());
    let [start, end] = match (start, summary.coverage.is_widened) {
        (None, _) => return Duration::ZERO,
        (Some(start), true) => {
            [start, end.plus(MINUTE - Duration::from_nanos(1))].map(|it| it.floor(MINUTE))
        }
        (Some(start), false) => [start, end],
    };
    end.since(start)
}

/// A test's server may have another port in each run. `None` if the run has no such pages either.
async fn pages_on_other_ports(run: &Source) -> anyhow::Result<Option<Vec<String>>> {
    if run.selection.pages.is_empty() || run.is_standard_input() {
        return Ok(None);
    }
    let (mut wider, mut top) = (run.clone(), Top::new(Grouping::Page));
    let wanted = std::mem::take(&mut wider.selection.pages);
    let rows = match run.file() {
        Some(_) => wider
            .read_even_if_empty(&mut |chunk, it| top.add(chunk, it))
            .await
            .map(|_| top.first_rows(usize::MAX))?,
        None => wider.remote().await?.top(&Grouping::Page, 0).await?.0,
    };
    let pages = rows.iter().map(|(page, tally)| page.name(tally));
    let alike = Vec::from_iter(
        pages.filter(|page| wanted.iter().any(|it| without_port(it) == without_port(page))),
    );
    // Of more candidates than were asked for, some would be other pages.
    Ok((1..=wanted.len()).contains(&alike.len()).then_some(alike))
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
    /// Why none of its changes can be trusted, if that is so.
    pub fn refusal(&self) -> Option<String> {
        let [before, after] = &self.sides;
        let doubt =
            || self.comparison.unfitness([&before.side, &after.side], [before.lost, after.lost]);
        let flaw = self.ensure_whole().err().map(|cause| cause.to_string());
        flaw.or_else(|| Some(format!("no verdict: {}", doubt()?)))
    }

    fn ensure_whole(&self) -> anyhow::Result<()> {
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
        Ok(())
    }

    /// `limit` is a share of the earlier total. It fails if a side is not whole.
    pub fn verdict(&self, limit: f64) -> anyhow::Result<Verdict> {
        self.ensure_whole()?;
        let sides = self.sides.each_ref();
        Ok(self.comparison.verdict(
            sides.map(|read| &read.side),
            sides.map(|read| read.lost),
            limit,
        ))
    }
}
