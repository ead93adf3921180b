//! The calls that read history.

use super::{
    hub::LONGEST_USUAL_LAG,
    streams::{Batches, Outlet},
};
use crate::history::{ChunkOrRollup, Coverage, Detail, History};
use renderprof_core::{
    analysis::{
        Selection, Totals,
        processes::{ProcessList, ProcessSummary},
        series::{HandlerSeries, Shares},
        top::{Grouping, Top},
        tree::{self, CallTree},
    },
    profile::{Process, UnixNs},
};
use renderprof_proto as proto;
use renderprof_proto::wire;
use std::{ops::ControlFlow, sync::Arc, time::Duration};
use tonic::Status;

const MAX_ROWS: usize = 50_000;
const MAX_OPEN_INTERVALS: usize = 100_000;
const MAX_NODES: usize = 1_000_000;
const INTERVAL_BYTES: usize = 1 << 10;
/// A ranking that is refused more memory merges its small rows, down to so many.
const FEWEST_ROWS: usize = 1000;
/// Memory is accounted after every so many.
const SAMPLES_AT_ONCE: usize = 64;
const SAMPLES_PER_MESSAGE: usize = 1 << 16;

pub struct HistoryQuery {
    pub history: Arc<History>,
    pub selection: Selection,
    /// Its marker was started with `record_samples`.
    pub records_samples: bool,
    /// When the query came, and history's end at that time.
    pub asked: UnixNs,
    pub stored_until: Option<UnixNs>,
    pub daemon_started: UnixNs,
}

fn at_most(limit: u32) -> usize {
    if limit == 0 { usize::MAX } else { limit as usize }
}

impl HistoryQuery {
    /// A range with no end of its own ends with history, unless the daemon lags.
    fn encode(&self, mut coverage: Coverage) -> Option<proto::Coverage> {
        let since = self.selection.since.unwrap_or(self.asked);
        let stored_until = self.stored_until.unwrap_or(since);
        let lags = self.asked.since(stored_until) > LONGEST_USUAL_LAG;
        let is_unstored = self.selection.since.is_some_and(|since| since >= stored_until);
        let end = (lags || is_unstored).then(|| self.asked.max(since.plus(Duration::from_secs(1))));
        if let Some(end) = self.selection.until.or(end) {
            coverage.add_gap(stored_until..end, &self.selection);
        }
        Some(super::coverage::encode_coverage(&coverage))
    }

    pub fn profile(
        &self,
        (with_coverage, with_vitals): (bool, bool),
        outlet: &mut Outlet<proto::GetProfileResponse>,
    ) -> ControlFlow<()> {
        let coverage = self.history.read(&self.selection, Detail::Stacks, |part| {
            outlet.may_hold(part.bytes())?;
            if let ChunkOrRollup::Chunk(chunk) = part {
                let vitals = with_vitals.then(|| wire::encode_vitals(&chunk, &self.selection));
                for chunk in wire::encode_chunk(&chunk, &self.selection, chunk.lost)
                    .chain(vitals.unwrap_or_default())
                {
                    outlet
                        .send(proto::GetProfileResponse { chunk: Some(chunk), coverage: None })?;
                }
            }
            outlet.may_go_on()
        });
        if with_coverage {
            outlet
                .send(proto::GetProfileResponse { chunk: None, coverage: self.encode(coverage) })?;
        }
        ControlFlow::Continue(())
    }

    pub fn handler_counts(
        &self,
        step: Duration,
        request: &proto::GetHandlerCountsRequest,
        outlet: &mut Outlet<proto::GetHandlerCountsResponse>,
    ) -> ControlFlow<()> {
        let mut series = match request.merge_processes {
            true => HandlerSeries::of_all_processes(step),
            false => HandlerSeries::new(step),
        };
        series.counts_categories = request.with_categories;
        series.shares =
            Shares { label: request.share_label.clone(), names: request.share_names.clone() };
        let mut lost = 0;
        let send_until =
            |series: &mut HandlerSeries, time, lost: &mut u64, outlet: &mut Outlet<_>| {
                series.take_until(time).iter().try_for_each(|interval| {
                    let live = wire::encode_counts(interval, std::mem::take(lost));
                    outlet.send(proto::GetHandlerCountsResponse {
                        start_time: live.start_time,
                        end_time: live.end_time,
                        counts: live.counts,
                        process: live.process.filter(|_| !request.merge_processes),
                        lost_samples: live.lost_samples,
                        coverage: None,
                        categories: wire::encode_categories(&interval.categories),
                        shares: Vec::from_iter(interval.shares.iter().map(|it| proto::Share {
                            samples: it.samples,
                            cpu_nanoseconds: it.cpu_ns,
                        })),
                    })
                })
            };
        let detail = Detail::Counts { step: Some(step) };
        let coverage = self.history.read(&self.selection, detail, |part| {
            let (start, newly_lost) = match &part {
                ChunkOrRollup::Chunk(chunk) => (chunk.span.start, chunk.lost),
                ChunkOrRollup::Rollup(rollup) => (rollup.span.start, rollup.lost),
            };
            send_until(&mut series, start, &mut lost, outlet)?;
            lost += newly_lost;
            match &part {
                ChunkOrRollup::Chunk(chunk) => series.add(chunk, &self.selection),
                ChunkOrRollup::Rollup(rollup) => series.add_rollup(rollup, &self.selection),
            }
            if series.open_intervals() > MAX_OPEN_INTERVALS {
                return outlet.fail(Status::resource_exhausted(format!(
                    "a step has over {MAX_OPEN_INTERVALS} processes: shorten it, or select fewer"
                )));
            }
            outlet.may_hold(part.bytes() + INTERVAL_BYTES * series.open_intervals())
        });
        send_until(&mut series, UnixNs(i64::MAX), &mut lost, outlet)?;
        if request.with_coverage {
            let (coverage, lost_samples) = (self.encode(coverage), lost);
            outlet.send(proto::GetHandlerCountsResponse {
                coverage,
                lost_samples,
                ..Default::default()
            })?;
        }
        ControlFlow::Continue(())
    }

    pub fn top(
        &self,
        grouping: Grouping,
        (limit, with_all_rows): (u32, bool),
        outlet: &mut Outlet<proto::GetTopResponse>,
    ) -> ControlFlow<()> {
        let (detail, mut max_rows) = (Detail::of(&grouping), MAX_ROWS);
        let (mut top, mut totals, mut approximate) = (Top::new(grouping), Totals::default(), false);
        let coverage = self.history.read(&self.selection, detail, |part| {
            part.add_to(&mut top, &mut totals, &self.selection);
            approximate |= top.keep_at_most(max_rows);
            while max_rows > FEWEST_ROWS
                && outlet.memory.resize(part.bytes() + top.bytes()).is_err()
            {
                max_rows /= 2;
                approximate |= top.keep_at_most(max_rows);
            }
            outlet.may_hold(part.bytes() + top.bytes())
        });
        let (mut totals, mut coverage) =
            (Some(wire::encode_totals(&totals)), self.encode(coverage));
        let (rows, limit) =
            if with_all_rows { (top.ranked(|_, _| true), 0) } else { (top.rows(), limit) };
        let rows = rows.into_iter().take(at_most(limit));
        Batches::of(rows.map(|(subject, tally)| wire::encode_row(subject, tally))).try_for_each(
            |rows| {
                let (totals, coverage) = (totals.take(), coverage.take());
                outlet.send(proto::GetTopResponse { rows, totals, coverage, approximate })
            },
        )
    }

    pub fn call_tree(
        &self,
        records_samples: bool,
        outlet: &mut Outlet<proto::GetCallTreeResponse>,
    ) -> ControlFlow<()> {
        let (mut tree, mut samples, mut latest) = (CallTree::default(), Vec::new(), i64::MIN);
        let send_samples = |samples: &mut Vec<(u32, i64)>, outlet: &mut Outlet<_>| {
            std::mem::take(samples).chunks(SAMPLES_PER_MESSAGE).try_for_each(|part| {
                let (samples, timestamps) = part.iter().copied().unzip();
                outlet.send(proto::GetCallTreeResponse {
                    samples,
                    timestamps,
                    ..Default::default()
                })
            })
        };
        let coverage = self.history.read(&self.selection, Detail::Stacks, |part| {
            let ChunkOrRollup::Chunk(chunk) = part else { return ControlFlow::Continue(()) };
            for some in Vec::from_iter(self.selection.samples(&chunk)).chunks(SAMPLES_AT_ONCE) {
                tree.add(&chunk, some.iter().copied(), &mut |time, node| {
                    // The clock may have been set back.
                    latest = latest.max(time.0.div_euclid(1000));
                    samples.extend(
                        (records_samples || self.records_samples).then_some((node.0, latest)),
                    );
                });
                if tree.nodes().len() > MAX_NODES {
                    return outlet.fail(Status::resource_exhausted(format!(
                        "the tree has over {MAX_NODES} nodes: select less, or use GetProfile"
                    )));
                }
                outlet.may_hold(chunk.bytes() + tree.bytes())?;
            }
            if samples.len() >= SAMPLES_PER_MESSAGE {
                send_samples(&mut samples, outlet)?;
            }
            outlet.may_go_on()
        });
        send_samples(&mut samples, outlet)?;
        for functions in Batches::of(tree.functions().iter().map(|frame| wire::encode_frame(frame)))
        {
            outlet.send(proto::GetCallTreeResponse { functions, ..Default::default() })?;
        }
        let root = proto::CallNode {
            id: tree::ROOT.0,
            hit_count: tree.root_samples.samples,
            cpu_nanoseconds: tree.root_samples.cpu_ns,
            ..Default::default()
        };
        let nodes = tree.nodes().map(|node| proto::CallNode {
            id: node.id.0,
            parent: node.parent.0,
            function: Some(node.function.0),
            hit_count: node.own.samples,
            cpu_nanoseconds: node.own.cpu_ns,
            line_ticks: node.samples_by_line().collect(),
        });
        for nodes in Batches::of([root].into_iter().chain(nodes)) {
            outlet.send(proto::GetCallTreeResponse { nodes, ..Default::default() })?;
        }
        // History has grown since the query began.
        let held = self.history.coverage(&self.selection, true).held.unwrap_or_default();
        let range =
            self.selection.since.unwrap_or(held.start)..self.selection.until.unwrap_or(held.end);
        let (range, coverage) = (Some(wire::encode_range(&range)), self.encode(coverage));
        outlet.send(proto::GetCallTreeResponse { range, coverage, ..Default::default() })
    }

    /// `running` has the processes that ran when the query came.
    pub fn processes(
        &self,
        running: &[Arc<Process>],
        outlet: &mut Outlet<proto::GetProcessesResponse>,
    ) -> ControlFlow<()> {
        let mut list = ProcessList::new(&self.selection);
        let coverage =
            self.history.list_processes(&self.selection, &mut list, |bytes| outlet.may_hold(bytes));
        let end = self.stored_until.unwrap_or(self.asked);
        // This run of the daemon would know of one that an earlier run saw last.
        let is_gone = |summary: &ProcessSummary| {
            (summary.last_seen..self.selection.times().end).contains(&self.daemon_started)
                && !running.iter().any(|process| process.may_be(&summary.process))
        };
        let summaries = list.finish(end, is_gone);
        for processes in Batches::of(summaries.iter().map(wire::encode_summary)) {
            outlet.send(proto::GetProcessesResponse { processes, coverage: None })?;
        }
        outlet.send(proto::GetProcessesResponse {
            processes: Vec::new(),
            coverage: self.encode(coverage),
        })
    }

    pub fn stalls(
        &self,
        longer_than: Duration,
        limit: u32,
        outlet: &mut Outlet<proto::GetStallsResponse>,
    ) -> ControlFlow<()> {
        let (mut batches, mut left) = (Batches::default(), at_most(limit));
        // Taken later, it could reach past a stall that has grown since, which would then seem over.
        let mut coverage = self.history.coverage(&self.selection, false);
        let read = self.history.stalls(&self.selection, longer_than, |stall| {
            if let Some(stalls) = batches.push(wire::encode_stall(&stall)) {
                outlet.send(proto::GetStallsResponse { stalls, coverage: None })?;
            }
            left -= 1;
            if left == 0 { ControlFlow::Break(()) } else { outlet.may_go_on() }
        });
        coverage.incomplete = read.is_err();
        if let Some((held, since)) = coverage.held.clone().zip(self.history.stalls_since()) {
            // Stalls can outlast their slices, or go sooner.
            coverage.gaps.retain(|gap| gap.end > held.start);
            coverage.starts_early = false;
            coverage.begin_at(since, held.start.min(since), &self.selection);
        }
        outlet.send(proto::GetStallsResponse {
            stalls: batches.items,
            coverage: self.encode(coverage),
        })
    }
}
