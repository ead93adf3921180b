//! Asks one daemon or many the same, and merges their answers.

use super::{Reading, Rows, Split, daemon::Query};
use crate::{
    arguments,
    client::{Keys, call_failed},
    output::note,
};
use anyhow::bail;
use futures_util::{StreamExt, stream};
use renderprof_core::{
    analysis::{
        Selection,
        series::Interval,
        stalls::Stall,
        top::{Grouping, Subject, Top},
    },
    profile::{Chunk, Marker},
};
use renderprof_daemon::{
    profiler,
    service::{Address, wire},
};
use renderprof_proto::{Coverage, GetStatusRequest};
use serde::Serialize;
use std::{cell::RefCell, collections::BTreeSet, time::Duration};

/// Each may have a message of 1 MiB under way.
const AT_ONCE: usize = 256;

/// A host whose samples are missing from an answer, or some of them. The field names are a stable
/// interface.
#[derive(Clone, Serialize)]
pub struct Absent {
    pub server: String,
    pub error: String,
}

pub struct Hosts {
    /// Those that have not failed.
    queries: Vec<Query>,
    is_fleet: bool,
    absent: Vec<Absent>,
}

fn merge(all: &mut Coverage, more: Coverage) {
    let spans = all.held.into_iter().chain(more.held).map(wire::decode_range);
    let held = spans.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end));
    all.held = held.as_ref().map(wire::encode_range);
    all.gaps.extend(more.gaps);
    all.incomplete |= more.incomplete;
    all.widened |= more.widened;
    all.starts_early |= more.starts_early;
}

impl Hosts {
    pub async fn connect(
        (addresses, is_fleet): (Vec<Address>, bool),
        keys: &Keys,
        timeout: Duration,
        selection: Selection,
        marker: Option<String>,
    ) -> anyhow::Result<Self> {
        profiler::allow_many_descriptors();
        let mut hosts = Self { queries: Vec::new(), is_fleet, absent: Vec::new() };
        let identify = async |address: &Address| {
            let mut client = keys.connect(address, timeout).await?;
            let status = if is_fleet {
                client
                    .get_status(GetStatusRequest::default())
                    .await
                    .map_err(call_failed)?
                    .into_inner()
            } else {
                Default::default()
            };
            anyhow::Ok((client, status.run_id))
        };
        let (connect, mut runs) =
            (async |address: Address| (identify(&address).await, address), BTreeSet::new());
        let mut outcomes = stream::iter(addresses).map(connect).buffer_unordered(AT_ONCE);
        while let Some((client, address)) = outcomes.next().await {
            let (selection, marker, is_one_of_many) =
                (selection.clone(), marker.clone(), hosts.is_fleet);
            match client {
                Ok((_, run)) if run != 0 && !runs.insert(run) => note(format!(
                    "{address} is a daemon that another address has reached, and counts once"
                )),
                Ok((client, _)) => hosts.queries.push(Query {
                    client,
                    address,
                    is_one_of_many,
                    timeout,
                    selection,
                    marker,
                }),
                Err(cause) => hosts.miss(&address, cause)?,
            }
        }
        hosts.ensure_one().map(|()| hosts)
    }

    fn miss(&mut self, address: &Address, cause: anyhow::Error) -> anyhow::Result<()> {
        // An error of input or output is this program's own, such as a closed pipe.
        if !self.is_fleet || cause.is::<std::io::Error>() {
            return Err(cause);
        }
        let absent = Absent { server: address.to_string(), error: format!("{cause:#}") };
        if self.absent.iter().all(|known| known.server != absent.server) {
            note(format!("the answer is partial: {}: {}", absent.server, absent.error));
            self.absent.push(absent);
        }
        Ok(())
    }

    fn ensure_one(&self) -> anyhow::Result<()> {
        if self.queries.is_empty() {
            bail!("none of the {} daemons has answered", self.absent.len());
        }
        Ok(())
    }

    /// `None` unless there are several.
    pub fn absent(&self) -> Option<Vec<Absent>> {
        self.is_fleet.then(|| self.absent.clone())
    }

    /// One that fails is not asked again.
    pub async fn ask(
        &mut self,
        at_once: usize,
        question: impl AsyncFn(&mut Query) -> anyhow::Result<Coverage>,
    ) -> anyhow::Result<Reading> {
        let ask = async |mut query: Query| (question(&mut query).await, query);
        let mut answers =
            stream::iter(std::mem::take(&mut self.queries)).map(ask).buffer_unordered(at_once);
        let mut all = Coverage::default();
        while let Some((answer, query)) = answers.next().await {
            match answer {
                Ok(coverage) => {
                    if let Some(cause) = query.shortfall(&coverage).filter(|_| self.is_fleet) {
                        self.miss(&query.address, cause)?;
                    }
                    merge(&mut all, coverage);
                    self.queries.push(query);
                }
                Err(cause) => self.miss(&query.address, cause)?,
            }
        }
        self.ensure_one()?;
        all.gaps.sort_by_key(|gap| wire::decode_range(*gap).start);
        Ok(Reading { coverage: all, absent: self.absent(), ..Reading::default() })
    }

    pub async fn top(
        &mut self,
        grouping: &Grouping,
        limit: usize,
    ) -> anyhow::Result<(Rows, Reading)> {
        let (merged, is_fleet) =
            (RefCell::new((Top::new(grouping.clone()), Default::default())), self.is_fleet);
        let reading = self.ask(AT_ONCE, async |query| {
            let (rows, reading) = query.top(grouping, limit).await?;
            let (top, totals) = &mut *merged.borrow_mut();
            *totals += reading.totals;
            for (subject, tally) in rows {
                let subject = match subject {
                    Subject::Code(frame) if is_fleet => Subject::Code(frame.on_any_host().into()),
                    subject => subject,
                };
                top.add_row(subject, tally);
            }
            Ok(reading.coverage)
        });
        let (reading, (top, totals)) = (reading.await?, merged.into_inner());
        Ok((top.first_rows(arguments::at_most(limit)), Reading { totals, ..reading }))
    }

    pub async fn chunks(&mut self, sink: &mut dyn FnMut(Chunk)) -> anyhow::Result<Reading> {
        let sink = RefCell::new(sink);
        let mut reading = self
            .ask(AT_ONCE, async |query| query.chunks(&mut |chunk| sink.borrow_mut()(chunk)).await)
            .await?;
        reading.annotations.markers = self.markers().await?;
        Ok(Reading { absent: self.absent(), ..reading })
    }

    async fn gather<Item>(
        &mut self,
        question: impl AsyncFn(&mut Query) -> anyhow::Result<(Vec<Item>, Coverage)>,
    ) -> anyhow::Result<(Vec<Item>, Reading)> {
        let all = RefCell::new(Vec::new());
        let reading = self.ask(AT_ONCE, async |query| {
            let (items, coverage) = question(query).await?;
            all.borrow_mut().extend(items);
            Ok(coverage)
        });
        let reading = reading.await?;
        Ok((all.into_inner(), reading))
    }

    pub async fn markers(&mut self) -> anyhow::Result<Vec<Marker>> {
        Ok(self.gather(async |query| Ok((query.markers().await?, Coverage::default()))).await?.0)
    }

    pub async fn series(&mut self, step: Duration, split: Split) -> anyhow::Result<Vec<Interval>> {
        Ok(self
            .gather(async |query| Ok((query.series(step, split).await?, Coverage::default())))
            .await?
            .0)
    }

    /// The newest of each host.
    pub async fn stalls(
        &mut self,
        longer_than: Duration,
        limit: usize,
    ) -> anyhow::Result<(Vec<Stall>, Reading)> {
        self.gather(async |query| query.stalls(longer_than, limit).await).await
    }
}
