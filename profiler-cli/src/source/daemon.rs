//! A daemon's history as a source. What it can add up itself, it does.

use super::Reading;
use crate::{
    client::{Client, call_failed},
    output::{self, note},
};
use renderprof_core::{
    analysis::{
        Selection,
        stalls::Stall,
        top::{Grouping, Subject, Tally},
    },
    profile::{Chunk, Marker, UnixNs},
};
use renderprof_daemon::service::wire;
use renderprof_proto::{self as proto, Coverage, Selector, Timestamp};
use std::time::Duration;
use tonic::{Response, Status, Streaming};

pub struct Query {
    pub client: Client,
    pub selection: Selection,
    pub marker: Option<String>,
}

async fn each<Message>(
    reply: Result<Response<Streaming<Message>>, Status>,
    mut take: impl FnMut(Message) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut messages = reply.map_err(call_failed)?.into_inner();
    while let Some(message) = messages.message().await.map_err(call_failed)? {
        take(message)?;
    }
    Ok(())
}

impl Query {
    pub fn selector(&self) -> Option<Selector> {
        Some(Selector {
            pids: self.selection.pids.clone(),
            pages: self.selection.pages.clone(),
            labels: self.selection.labels.iter().cloned().collect(),
            marker: self.marker.clone(),
        })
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
        each(self.client.get_profile(request).await, |message| {
            match message.coverage {
                Some(last) => coverage = last,
                None => sink(wire::decode_chunk(message.chunk.unwrap_or_default())?),
            }
            Ok(())
        })
        .await?;
        note_coverage(&coverage, "stacks");
        Ok(coverage)
    }

    /// Its named profiles, oldest first. One that is running ends now.
    pub async fn markers(&mut self) -> anyhow::Result<Vec<Marker>> {
        let reply = self.client.list_profiles(proto::ListProfilesRequest::default()).await;
        let markers =
            reply.map_err(call_failed)?.into_inner().profiles.into_iter().map(|profile| {
                let end =
                    profile.end_time.map_or_else(renderprof_daemon::clock::wall_time, wire::time);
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
    ) -> anyhow::Result<(Vec<(Subject, Tally)>, Reading)> {
        let (selector, start_time, end_time) = self.scope();
        let (by, limit) = (grouping.to_string(), limit.try_into().unwrap_or(0));
        let request = proto::GetTopRequest { selector, start_time, end_time, by, limit };
        let (mut rows, mut first) = (Vec::new(), None);
        each(self.client.get_top(request).await, |mut message| {
            rows.extend(message.rows.drain(..).map(|row| wire::decode_row(row, grouping)));
            first.get_or_insert(message);
            Ok(())
        })
        .await?;
        let proto::GetTopResponse { totals, coverage, approximate, .. } = first.unwrap_or_default();
        let coverage = coverage.unwrap_or_default();
        note_coverage(&coverage, if grouping.needs_stacks() { "stacks" } else { "samples" });
        if approximate {
            note(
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

    pub async fn handler_counts(
        &mut self,
        step: Duration,
        sink: &mut dyn FnMut(proto::GetHandlerCountsResponse),
    ) -> anyhow::Result<()> {
        let (selector, start_time, end_time) = self.scope();
        let request = proto::GetHandlerCountsRequest {
            selector,
            start_time,
            end_time,
            step: Some(step.try_into()?),
            merge_processes: false,
            with_coverage: true,
        };
        each(self.client.get_handler_counts(request).await, |message| {
            match &message.coverage {
                Some(Coverage { widened: true, .. }) => {
                    note("where stacks have expired, a step may be up to a minute longer");
                }
                Some(_) => {}
                None => sink(message),
            }
            Ok(())
        })
        .await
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
        each(self.client.get_stalls(request).await, |message| {
            stalls.extend(message.stalls.into_iter().map(wire::decode_stall));
            coverage = message.coverage.unwrap_or_default();
            Ok(())
        })
        .await?;
        note_coverage(&coverage, "stalls");
        Ok((stalls, coverage))
    }
}

fn note_coverage(coverage: &Coverage, kind: &str) {
    let held = coverage.held.map(wire::decode_range).filter(|_| coverage.starts_early);
    if let Some(start) = held.map(|held| UnixNs::floor(held.start, Duration::from_secs(1))) {
        note(format!("the daemon holds no {kind} from before {}", output::local_time(start)));
    }
    if let Some(gaps) = output::gaps(&coverage.gaps) {
        note(format!("history has {gaps}"));
    }
    if coverage.widened {
        note(
            "the stacks of this time are no longer held, so the range is rounded outward to minutes",
        );
    }
    if coverage.incomplete {
        note(
            "a file of history could not be read, so samples may be missing; see `renderprof status`",
        );
    }
}
