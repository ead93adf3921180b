//! A daemon's history as a source. What it can add up itself, it does.

use super::{Reading, Rows, Split};
use crate::{
    client::{self, Client, call_failed},
    output::{self, note},
};
use anyhow::anyhow;
use renderprof_core::{
    analysis::{Selection, series::Interval, stalls::Stall, top::Grouping},
    profile::{Chunk, Marker, UnixNs},
};
use renderprof_daemon::{
    clock,
    service::{Address, LONGEST_USUAL_LAG, wire},
};
use renderprof_proto::{self as proto, Coverage, Selector, Timestamp};
use std::time::Duration;
use tonic::{Response, Status, Streaming};

/// Far above the few seconds that a sample takes to reach history.
const MAX_LAG: Duration = Duration::from_secs(30);

pub struct Query {
    pub client: Client,
    pub address: Address,
    pub is_one_of_many: bool,
    /// For each message.
    pub timeout: Duration,
    pub selection: Selection,
    pub marker: Option<String>,
}

impl Query {
    pub fn selector(&self) -> Option<Selector> {
        Some(Selector {
            pids: self.selection.pids.clone(),
            pages: self.selection.pages.clone(),
            labels: self.selection.labels.iter().cloned().collect(),
            marker: self.marker.clone(),
            tid: self.selection.tid,
        })
    }

    async fn each<Message>(
        &self,
        reply: Result<Response<Streaming<Message>>, Status>,
        mut take: impl FnMut(Message) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut messages = reply.map_err(call_failed)?.into_inner();
        loop {
            let message = tokio::time::timeout(self.timeout, messages.message()).await;
            match message.map_err(|_| client::too_slow())?.map_err(call_failed)? {
                Some(message) => take(message)?,
                None => return Ok(()),
            }
        }
    }

    pub fn note(&self, text: impl AsRef<str>) {
        let host = if self.is_one_of_many { format!("{}: ", self.address) } else { String::new() };
        note(host + text.as_ref());
    }

    /// Says so if its history is damaged, or ends well before the range does.
    pub fn shortfall(&self, coverage: &Coverage) -> Option<anyhow::Error> {
        if coverage.incomplete {
            return Some(anyhow!("a file of its history could not be read"));
        }
        let end = wire::decode_range(coverage.held.filter(|_| self.marker.is_none())?).end;
        let lag = self.selection.times().end.min(clock::wall_time()).since(end);
        (lag > MAX_LAG)
            .then(|| anyhow!("its history, or its clock, is {} behind", output::length(lag)))
    }

    fn scope(&self) -> (Option<Selector>, Option<Timestamp>, Option<Timestamp>) {
        let Selection { since, until, .. } = self.selection;
        (self.selector(), since.map(wire::timestamp), until.map(wire::timestamp))
    }

    pub async fn chunks(&mut self, sink: &mut dyn FnMut(Chunk)) -> anyhow::Result<Coverage> {
        let (selector, start_time, end_time) = self.scope();
        let request =
            proto::GetProfileRequest { selector, start_time, end_time, with_coverage: true };
        let mut coverage = Coverage::default();
        let reply = self.client.get_profile(request).await;
        self.each(reply, |message| {
            match message.coverage {
                Some(last) => coverage = last,
                None => {
                    let chunk = wire::decode_chunk(message.chunk.unwrap_or_default())?;
                    sink(if self.is_one_of_many { chunk.for_any_host() } else { chunk });
                }
            }
            Ok(())
        })
        .await?;
        self.note_coverage(&coverage, "stacks");
        Ok(coverage)
    }

    /// Its named profiles, oldest first. One that is running ends now.
    pub async fn markers(&mut self) -> anyhow::Result<Vec<Marker>> {
        let reply = self.client.list_profiles(proto::ListProfilesRequest::default()).await;
        let markers =
            reply.map_err(call_failed)?.into_inner().profiles.into_iter().map(|profile| {
                let end = profile.end_time.map_or_else(clock::wall_time, wire::time);
                let span = wire::time(profile.start_time.unwrap_or_default())..end;
                Marker { name: profile.title, span, is_main: true, ..Marker::default() }
            });
        Ok(markers.collect())
    }

    /// Later calls end where this answer does, though history grows meanwhile.
    pub async fn top(
        &mut self,
        grouping: &Grouping,
        limit: usize,
    ) -> anyhow::Result<(Rows, Reading)> {
        let (selector, start_time, end_time) = self.scope();
        let (by, limit) = (grouping.to_string(), limit.try_into().unwrap_or(0));
        // A row that is small on each host may be the fleet's largest.
        let with_all_rows = self.is_one_of_many;
        let limit = if with_all_rows { 0 } else { limit };
        let request =
            proto::GetTopRequest { selector, start_time, end_time, by, limit, with_all_rows };
        let (mut rows, mut first) = (Vec::new(), None);
        let reply = self.client.get_top(request).await;
        self.each(reply, |mut message| {
            rows.extend(message.rows.drain(..).map(|row| wire::decode_row(row, grouping)));
            first.get_or_insert(message);
            Ok(())
        })
        .await?;
        let proto::GetTopResponse { totals, coverage, approximate, .. } = first.unwrap_or_default();
        let coverage = coverage.unwrap_or_default();
        self.note_coverage(&coverage, if grouping.needs_stacks() { "stacks" } else { "samples" });
        if approximate {
            self.note(
                "there are too many rows to keep, so small ones are in [small rows], and others may be low",
            );
        }
        let end = coverage.held.map(|held| wire::decode_range(held).end);
        self.selection.until =
            self.selection.until.into_iter().chain(end).min().max(self.selection.since);
        Ok((
            rows,
            Reading {
                totals: wire::decode_totals(totals.unwrap_or_default()),
                coverage,
                ..Reading::default()
            },
        ))
    }

    pub async fn series(&mut self, step: Duration, split: Split) -> anyhow::Result<Vec<Interval>> {
        let (selector, start_time, end_time) = self.scope();
        let request = proto::GetHandlerCountsRequest {
            selector,
            start_time,
            end_time,
            step: Some(step.try_into()?),
            merge_processes: split == Split::Nothing,
            with_categories: split == Split::Nothing,
            with_coverage: true,
        };
        let mut intervals = Vec::new();
        let reply = self.client.get_handler_counts(request).await;
        self.each(reply, |message| {
            match &message.coverage {
                Some(Coverage { widened: true, .. }) => {
                    self.note("where stacks have expired, a step may be up to a minute longer");
                }
                Some(_) => {}
                None => intervals.push(wire::decode_interval(message)),
            }
            Ok(())
        })
        .await?;
        Ok(intervals)
    }

    /// The newest first.
    pub async fn stalls(
        &mut self,
        longer_than: Duration,
        limit: usize,
    ) -> anyhow::Result<(Vec<Stall>, Coverage)> {
        let (selector, start_time, end_time) = self.scope();
        let (longer_than, limit) = (Some(longer_than.try_into()?), limit.try_into().unwrap_or(0));
        let request =
            proto::GetStallsRequest { selector, start_time, end_time, longer_than, limit };
        let (mut stalls, mut coverage) = (Vec::new(), Coverage::default());
        let reply = self.client.get_stalls(request).await;
        self.each(reply, |message| {
            stalls.extend(message.stalls.into_iter().map(wire::decode_stall));
            coverage = message.coverage.unwrap_or_default();
            Ok(())
        })
        .await?;
        self.note_coverage(&coverage, "stalls");
        Ok((stalls, coverage))
    }

    fn note_coverage(&self, coverage: &Coverage, kind: &str) {
        let held = coverage.held.map(wire::decode_range).filter(|_| coverage.starts_early);
        if let Some(start) = held.map(|held| UnixNs::floor(held.start, Duration::from_secs(1))) {
            self.note(format!(
                "the daemon holds no {kind} from before {}",
                output::local_time(start)
            ));
        }
        output::note_gaps(&coverage.gaps, |text| self.note(text));
        let last_gap = coverage.gaps.last().copied().map(wire::decode_range);
        let end = coverage.held.map(|held| wire::decode_range(held).end);
        let lag = end.filter(|end| last_gap.is_some_and(|gap| gap.end > *end));
        let lag =
            lag.map(|end| clock::wall_time().since(end)).filter(|lag| *lag > LONGEST_USUAL_LAG);
        if let Some(lag) = lag.map(output::length) {
            self.note(format!(
                "the daemon lags: its history is {lag} behind; see `renderprof status`"
            ));
        }
        if coverage.widened {
            self.note(
            "the stacks of this time are no longer held, so the range is rounded outward to minutes",
        );
        }
        if coverage.incomplete {
            self.note(
            "a file of history could not be read, so samples may be missing; see `renderprof status`",
        );
        }
    }
}
