//! A daemon's history as a source. What it can add up itself, it does.

use crate::{
    Coverage, Rows, Split, Summary,
    client::{self, Client, call_failed},
    time_text,
};
use anyhow::anyhow;
use renderprof_core::{
    analysis::{
        Selection, processes::ProcessSummary, series::Interval, stalls::Stall, top::Grouping,
    },
    profile::{Chunk, Marker},
};
use renderprof_daemon::{
    clock::Clock,
    service::{Address, LONGEST_USUAL_LAG},
};
use renderprof_proto::{self as proto, Selector, Timestamp, wire};
use std::time::Duration;
use tonic::{Response, Status, Streaming};

/// Far above the few seconds that a sample takes to reach history.
const MAX_LAG: Duration = Duration::from_secs(30);

pub struct Host {
    pub client: Client,
    pub address: Address,
    pub is_one_of_many: bool,
    /// For each message.
    pub timeout: Duration,
    pub selection: Selection,
    pub marker: Option<String>,
}

impl Host {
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

    /// Says which host the text is about, if there are several.
    pub fn about(&self, text: &str) -> String {
        if self.is_one_of_many { format!("{}: {text}", self.address) } else { text.to_owned() }
    }

    /// Says so if its history is damaged, or ends well before the range does.
    pub fn shortfall(&self, coverage: &Coverage) -> Option<anyhow::Error> {
        if coverage.is_damaged {
            return Some(anyhow!("a file of its history could not be read"));
        }
        let end = coverage.held.as_ref().filter(|_| self.marker.is_none())?.end;
        let lag = self.selection.times().end.min(Clock::SYSTEM.wall_time()).since(end);
        (lag > MAX_LAG)
            .then(|| anyhow!("its history, or its clock, is {} behind", time_text::length(lag)))
    }

    fn scope(&self) -> (Option<Selector>, Option<Timestamp>, Option<Timestamp>) {
        let Selection { since, until, .. } = self.selection;
        (self.selector(), since.map(wire::timestamp), until.map(wire::timestamp))
    }

    pub async fn chunks(&mut self, sink: &mut dyn FnMut(Chunk)) -> anyhow::Result<Coverage> {
        let (selector, start_time, end_time) = self.scope();
        let request = proto::GetProfileRequest {
            selector,
            start_time,
            end_time,
            with_coverage: true,
            with_vitals: true,
        };
        let mut coverage = None;
        let reply = self.client.get_profile(request).await;
        self.each(reply, |message| {
            match message.coverage {
                Some(last) => coverage = Some(last),
                None => {
                    let chunk = wire::decode_chunk(message.chunk.unwrap_or_default())?;
                    sink(if self.is_one_of_many { chunk.for_any_host() } else { chunk });
                }
            }
            Ok(())
        })
        .await?;
        Ok(self.explained(coverage, "stacks"))
    }

    /// Its named profiles, oldest first. One that is running ends now.
    pub async fn markers(&mut self) -> anyhow::Result<Vec<Marker>> {
        let reply = self.client.list_profiles(proto::ListProfilesRequest::default()).await;
        let markers =
            reply.map_err(call_failed)?.into_inner().profiles.into_iter().map(|profile| {
                let end = profile.end_time.map_or_else(|| Clock::SYSTEM.wall_time(), wire::time);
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
    ) -> anyhow::Result<(Rows, Summary)> {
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
        let kind = if grouping.needs_stacks() { "stacks" } else { "samples" };
        let mut coverage = self.explained(coverage, kind);
        if approximate {
            coverage.note(self.about(
                "there are too many rows to keep, so small ones are in [small rows], and others may be low",
            ));
        }
        let end = coverage.held.as_ref().map(|held| held.end);
        self.selection.until =
            self.selection.until.into_iter().chain(end).min().max(self.selection.since);
        Ok((rows, Summary::of(wire::decode_totals(totals.unwrap_or_default()), coverage)))
    }

    /// Its coverage has only what that of [`Self::top`] lacks.
    pub async fn series(
        &mut self,
        step: Duration,
        split: Split<'_>,
    ) -> anyhow::Result<(Vec<Interval>, Coverage)> {
        let (selector, start_time, end_time) = self.scope();
        let shares = if let Split::Shares(shares) = split { Some(shares) } else { None };
        let request = proto::GetHandlerCountsRequest {
            selector,
            start_time,
            end_time,
            step: Some(step.try_into()?),
            merge_processes: shares.is_some(),
            with_categories: shares.is_some(),
            share_names: shares.map(|it| it.names.clone()).unwrap_or_default(),
            share_label: shares.and_then(|it| it.label.clone()),
            with_coverage: true,
        };
        let (mut intervals, mut coverage) = (Vec::new(), Coverage::default());
        let reply = self.client.get_handler_counts(request).await;
        self.each(reply, |message| {
            match &message.coverage {
                Some(proto::Coverage { widened: true, .. }) => {
                    coverage.note(
                        self.about(
                            "where stacks have expired, a step may be up to a minute longer",
                        ),
                    );
                }
                Some(_) => {}
                None => intervals.push(wire::decode_interval(message)),
            }
            Ok(())
        })
        .await?;
        Ok((intervals, coverage))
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
        let (mut stalls, mut coverage) = (Vec::new(), None);
        let reply = self.client.get_stalls(request).await;
        self.each(reply, |message| {
            stalls.extend(message.stalls.into_iter().map(wire::decode_stall));
            coverage = message.coverage;
            Ok(())
        })
        .await?;
        Ok((stalls, self.explained(coverage, "stalls")))
    }

    pub async fn processes(&mut self) -> anyhow::Result<(Vec<ProcessSummary>, Coverage)> {
        let (selector, start_time, end_time) = self.scope();
        let (mut processes, mut coverage) = (Vec::new(), None);
        let reply = self
            .client
            .get_processes(proto::GetProcessesRequest { selector, start_time, end_time })
            .await;
        self.each(reply, |message| {
            processes.extend(message.processes.into_iter().map(wire::decode_summary));
            coverage = message.coverage;
            Ok(())
        })
        .await?;
        Ok((processes, self.explained(coverage, "processes")))
    }

    /// `kind` is what the question needed of history.
    fn explained(&self, message: Option<proto::Coverage>, kind: &str) -> Coverage {
        let mut coverage = Coverage::decode(message.unwrap_or_default());
        let held = coverage.held.clone();
        if let Some(held) = held.as_ref().filter(|_| coverage.starts_early) {
            let start = time_text::local_second(held.start);
            coverage.note(format!("the daemon holds no {kind} from before {start}"));
        }
        coverage.note_gaps();
        let held = held.filter(|held| coverage.gaps.last().is_some_and(|gap| gap.end > held.end));
        let lag = held.map(|held| Clock::SYSTEM.wall_time().since(held.end));
        if let Some(lag) = lag.filter(|lag| *lag > LONGEST_USUAL_LAG).map(time_text::length) {
            coverage.note(format!(
                "the daemon lags: its history is {lag} behind; see `renderprof status`"
            ));
        }
        if coverage.is_widened {
            coverage.note(
                "the stacks of this time are no longer held, so the range is rounded outward to minutes",
            );
        }
        if coverage.is_damaged {
            coverage.note(
                "a file of history could not be read, so samples may be missing; see `renderprof status`",
            );
        }
        Coverage { notes: coverage.notes.iter().map(|note| self.about(note)).collect(), ..coverage }
    }
}
