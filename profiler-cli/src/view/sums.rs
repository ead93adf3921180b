//! What the page gets of a range that has too many samples, or no stacks any more.

use renderprof_core::{
    analysis::{
        Selection,
        series::{HandlerSeries, Interval},
        top::{Grouping, Top},
    },
    profile::{Chunk, UnixNs},
};
use renderprof_query::{Remote, Rows, Source, Split, Summary};
use std::{ops::Range, time::Duration};

const MAX_FUNCTIONS: usize = 2000;
const MAX_STEPS: u64 = 400;
const STEP_SECONDS: [u64; 12] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 21_600];
/// A step under a minute can't be answered from rollups.
const MAX_SAMPLES_FOR_SHORT_STEPS: u64 = 2_000_000;

pub struct Sums {
    pub functions: Rows,
    pub threads: Rows,
    pub pages: Rows,
    pub intervals: Vec<Interval>,
}

fn step(span: &Range<UnixNs>, shortest: u64) -> Duration {
    let needed = span.end.since(span.start).as_secs().div_ceil(MAX_STEPS).max(shortest);
    let days = || needed.next_multiple_of(86_400);
    Duration::from_secs(STEP_SECONDS.into_iter().find(|step| *step >= needed).unwrap_or_else(days))
}

impl Sums {
    /// The busiest threads and pages are offered as filters.
    pub const MAX_CHOICES: usize = 500;

    pub async fn here(source: &Source, span: &Range<UnixNs>) -> anyhow::Result<Self> {
        let mut tops = [Grouping::Function, Grouping::Thread, Grouping::Page].map(Top::new);
        let mut series = HandlerSeries::of_all_processes(step(span, 1));
        series.counts_categories = true;
        let mut add = |chunk: &Chunk, selection: &Selection| {
            tops.iter_mut().for_each(|top| top.add(chunk, selection));
            series.add(chunk, selection);
        };
        // The caller has read the source once, and has its coverage.
        let _ = source.read(&mut add).await?;
        let [functions, threads, pages] = tops;
        Ok(Self {
            functions: functions.first_rows(MAX_FUNCTIONS),
            threads: threads.first_rows(Self::MAX_CHOICES),
            pages: pages.first_rows(Self::MAX_CHOICES),
            intervals: series.take_until(UnixNs(i64::MAX)),
        })
    }

    pub async fn at_the_source(
        remote: &mut Remote,
        threads: Rows,
        span: &Range<UnixNs>,
        summary: &mut Summary,
    ) -> anyhow::Result<Self> {
        let has_short_steps = (1..=MAX_SAMPLES_FOR_SHORT_STEPS)
            .contains(&summary.totals.all.samples)
            && !summary.coverage.is_widened;
        let mut top = async |grouping, limit| {
            let (rows, Summary { coverage, .. }) = remote.top(&grouping, limit).await?;
            summary.coverage.notes.extend(coverage.notes);
            anyhow::Ok(rows)
        };
        let functions = top(Grouping::Function, MAX_FUNCTIONS).await?;
        let pages = top(Grouping::Page, Self::MAX_CHOICES).await?;
        let step = step(span, if has_short_steps { 1 } else { 60 });
        let intervals = remote.series(step, Split::Nothing, &mut summary.coverage).await?;
        Ok(Self { functions, threads, pages, intervals })
    }
}
