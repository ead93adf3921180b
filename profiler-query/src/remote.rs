//! The sources that add up by themselves: one daemon, many, or ClickHouse.

use crate::{Coverage, Rows, Split, Summary, clickhouse::Store, hosts::Hosts};
use renderprof_core::{
    analysis::{Totals, series::Interval, top::Grouping},
    profile::{Chunk, UnixNs},
};
use renderprof_proto::wire;
use std::{ops::Range, time::Duration};

pub enum Remote {
    Hosts(Hosts),
    ClickHouse(Box<Store>),
}

impl Remote {
    /// Later calls cover the same time as this one.
    pub async fn top(
        &mut self,
        grouping: &Grouping,
        limit: usize,
    ) -> anyhow::Result<(Rows, Summary)> {
        match self {
            Self::Hosts(hosts) => hosts.top(grouping, limit).await,
            Self::ClickHouse(store) => store.top(grouping, limit),
        }
    }

    /// Each host's come in order of time, if times are needed. The summary has no totals.
    pub(crate) async fn chunks(
        &mut self,
        needs_times: bool,
        sink: &mut dyn FnMut(Chunk),
    ) -> anyhow::Result<Summary> {
        match self {
            Self::Hosts(hosts) => hosts.chunks(sink).await,
            Self::ClickHouse(store) => {
                store.chunks(needs_times, sink)?;
                Ok(Summary::of(Totals::default(), store.coverage()?))
            }
        }
    }

    /// Finds the part of `span` of which only sums are left, on any host.
    pub async fn note_expiry(
        &mut self,
        span: &Range<UnixNs>,
        coverage: &mut Coverage,
    ) -> anyhow::Result<()> {
        let expired = match self {
            Self::ClickHouse(store) => store.expired(span)?,
            Self::Hosts(hosts) => {
                let expired = hosts.statuses().await?.0.into_iter().filter_map(|(_, status)| {
                    let history = status.history?;
                    let end = history.stacks_since.or(history.end_time)?;
                    Some(wire::time(history.rollups_since?)..wire::time(end))
                        .filter(|it| !it.is_empty())
                });
                expired.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end))
            }
        };
        let part = expired.map(|it| it.start.max(span.start)..it.end.min(span.end));
        coverage.expired.extend(part.filter(|part| !part.is_empty()));
        Ok(())
    }

    /// In order of time. With several hosts, each may have its own interval for a step. It follows a
    /// call of [`Self::top`], whose coverage learns what more is missing.
    pub async fn series(
        &mut self,
        step: Duration,
        split: Split<'_>,
        coverage: &mut Coverage,
    ) -> anyhow::Result<Vec<Interval>> {
        let (mut intervals, more) = match self {
            Self::Hosts(hosts) => hosts.series(step, split).await?,
            Self::ClickHouse(store) => (store.series(step, split)?, store.notes.clone()),
        };
        coverage.merge(more);
        intervals.sort_by_key(|interval| (interval.span.start, interval.process.identity()));
        Ok(intervals)
    }
}
