//! What the page gets of a range that has too many samples, or no stacks any more.

use super::json;
use renderprof_core::{
    analysis::{
        Count, Selection,
        series::{HandlerCounts, HandlerSeries, Interval, Shares},
        top::{Grouping, Subject, Tally},
    },
    profile::{Chunk, Tier, UnixNs},
};
use renderprof_query::{Remote, Rows, Source, Split, Summary};
use serde_json::{Value, json};
use std::{ops::Range, time::Duration};

const MAX_ROWS: usize = 2000;
/// As many as the page has colours for.
const SHARES: usize = 8;
const MAX_STEPS: u64 = 400;
const STEP_SECONDS: [u64; 12] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 21_600];
/// A step under a minute can't be answered from rollups.
const MAX_SAMPLES_FOR_SHORT_STEPS: u64 = 2_000_000;

/// What adds up a source's samples.
pub enum Adder<'a> {
    Here(&'a Source),
    AtTheSource(Remote),
}

pub struct Ranking {
    pub by: Grouping,
    rows: Rows,
    pub summary: Summary,
    /// For a ranking that the page draws over time.
    pub intervals: Vec<Interval>,
}

fn step(span: &Range<UnixNs>, shortest: u64) -> Duration {
    let needed = span.end.since(span.start).as_secs().div_ceil(MAX_STEPS).max(shortest);
    let days = || needed.next_multiple_of(86_400);
    Duration::from_secs(STEP_SECONDS.into_iter().find(|step| *step >= needed).unwrap_or_else(days))
}

impl<'a> Adder<'a> {
    pub async fn of(source: &'a Source) -> anyhow::Result<Self> {
        Ok(match source.file().is_some() || source.selection.needs_stacks() {
            true => Self::Here(source),
            false => Self::AtTheSource(source.remote().await?),
        })
    }

    pub async fn top(&mut self, by: &Grouping, limit: usize) -> anyhow::Result<(Rows, Summary)> {
        match self {
            Self::Here(source) => source.top(by, limit).await,
            Self::AtTheSource(remote) => remote.top(by, limit).await,
        }
    }

    pub async fn rank(&mut self, by: Grouping, span: &Range<UnixNs>) -> anyhow::Result<Ranking> {
        let (rows, mut summary) = self.top(&by, MAX_ROWS).await?;
        let names = rows.iter().take(SHARES).map(|(subject, tally)| subject.name(tally)).collect();
        let shares = Shares::of(&by, names).or((by == Grouping::Category).then(Shares::default));
        let intervals = match (shares, self) {
            (None, _) => Vec::new(),
            (Some(shares), Self::Here(source)) => {
                let mut series = HandlerSeries::of_all_processes(step(span, 1));
                (series.counts_categories, series.shares) = (true, shares);
                // The ranking has the same coverage.
                let _ = source
                    .read(&mut |chunk: &Chunk, selection: &Selection| series.add(chunk, selection))
                    .await?;
                series.take_until(UnixNs(i64::MAX))
            }
            (Some(shares), Self::AtTheSource(remote)) => {
                let has_short_steps = (1..=MAX_SAMPLES_FOR_SHORT_STEPS)
                    .contains(&summary.totals.all.samples)
                    && !summary.coverage.is_widened
                    && matches!(remote, Remote::Hosts(_));
                let step = step(span, if has_short_steps { 1 } else { 60 });
                remote.series(step, Split::Shares(&shares), &mut summary.coverage).await?
            }
        };
        Ok(Ranking { by, rows, summary, intervals })
    }
}

fn counts(counts: &HandlerCounts) -> Value {
    counts
        .rows()
        .into_iter()
        .map(|(name, count)| json!([name, count.samples, count.cpu_ns]))
        .collect()
}

/// By handler and by category.
pub fn steps(intervals: &[Interval]) -> Value {
    let step = |it: &Interval| json!({"span": json::span(&it.span), "handler": counts(&it.counts), "category": counts(&it.categories)});
    intervals.iter().map(step).collect()
}

impl Ranking {
    pub fn to_json(&self) -> Value {
        let row = |(subject, tally): &(Subject, Tally)| {
            let tiers = Tier::ALL.map(|tier| tally.tiers.get(&tier).copied().unwrap_or(0));
            json!({"function": json::function(subject), "own": json::count(tally.own), "total": json::count(subject.total(tally)), "tiers": tiers})
        };
        // What no share has is the last one's, with no name.
        let step = |interval: &Interval| {
            let mut rest = Count::default();
            interval.categories.rows().into_iter().for_each(|(_, count)| rest += count);
            let shares = self.rows.iter().zip(&interval.shares).map(|((subject, tally), count)| {
                rest = Count {
                    samples: rest.samples.saturating_sub(count.samples),
                    cpu_ns: rest.cpu_ns.saturating_sub(count.cpu_ns),
                };
                json!([subject.name(tally), count.samples, count.cpu_ns])
            });
            let mut counts = Vec::from_iter(shares);
            counts.push(json!([null, rest.samples, rest.cpu_ns]));
            json!({"span": json::span(&interval.span), "counts": counts})
        };
        json!({
            "all": json::count(self.summary.totals.all),
            "rows": Vec::from_iter(self.rows.iter().map(row)),
            "isCut": self.rows.len() >= MAX_ROWS,
            "steps": Vec::from_iter(self.intervals.iter().map(step)),
            "notes": Vec::from_iter(&self.summary.coverage.notes),
            "missingHosts": self.summary.coverage.missing_hosts,
        })
    }
}
