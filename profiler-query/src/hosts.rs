//! Asks one daemon or many the same, and merges their answers.

use crate::{
    Coverage, MissingHost, Rows, Split, Summary, at_most,
    client::{DaemonCredentials, call_failed},
    daemon::Host,
};
use futures_util::{StreamExt, stream};
use renderprof_core::{
    analysis::{
        Selection, Totals,
        processes::ProcessSummary,
        series::Interval,
        stalls::Stall,
        top::{Grouping, Top},
    },
    profile::{Chunk, Marker},
};
use renderprof_daemon::{profiler, service::Address};
use renderprof_proto::{GetStatusRequest, GetStatusResponse};
use std::{cell::RefCell, collections::BTreeSet, time::Duration};

/// Each may have a message of 1 MiB under way.
const AT_ONCE: usize = 256;

#[derive(Clone)]
pub struct Daemons {
    pub addresses: Vec<Address>,
    /// One that fails then makes the answer partial, and is no error.
    pub are_a_fleet: bool,
    pub credentials: DaemonCredentials,
    /// For each message.
    pub timeout: Duration,
}

pub struct Hosts {
    /// Those that have not failed.
    pub(crate) hosts: Vec<Host>,
    /// What holds for every answer from now on. It has a list of missing hosts only for a fleet.
    pub(crate) coverage: Coverage,
}

impl Hosts {
    pub(crate) async fn connect(
        Daemons { addresses, are_a_fleet, credentials, timeout }: &Daemons,
        selection: Selection,
        marker: Option<String>,
    ) -> anyhow::Result<Self> {
        profiler::allow_many_descriptors();
        let (is_one_of_many, timeout) = (*are_a_fleet, *timeout);
        let coverage =
            Coverage { missing_hosts: is_one_of_many.then(Vec::new), ..Coverage::default() };
        let mut all = Self { hosts: Vec::new(), coverage };
        let identify = async |address: &Address| {
            let (mut client, mut run_id) = (credentials.connect(address, timeout).await?, 0);
            if is_one_of_many {
                let status = client.get_status(GetStatusRequest::default()).await;
                run_id = status.map_err(call_failed)?.into_inner().run_id;
            }
            anyhow::Ok((client, run_id))
        };
        let (connect, mut runs) =
            (async |address: Address| (identify(&address).await, address), BTreeSet::new());
        let mut outcomes = stream::iter(addresses.clone()).map(connect).buffer_unordered(AT_ONCE);
        while let Some((client, address)) = outcomes.next().await {
            let (selection, marker) = (selection.clone(), marker.clone());
            match client {
                Ok((_, run)) if run != 0 && !runs.insert(run) => all.coverage.note(format!(
                    "{address} is a daemon that another address has reached, and counts once"
                )),
                Ok((client, _)) => {
                    all.hosts.push(Host {
                        client,
                        address,
                        is_one_of_many,
                        timeout,
                        selection,
                        marker,
                    });
                }
                Err(cause) => all.miss(&address, cause)?,
            }
        }
        all.ensure_one().map(|()| all)
    }

    fn miss(&mut self, address: &Address, cause: anyhow::Error) -> anyhow::Result<()> {
        let Some(missing) = &mut self.coverage.missing_hosts else { return Err(cause) };
        let (server, error) = (address.to_string(), format!("{cause:#}"));
        if missing.iter().all(|known| known.server != server) {
            let note = format!("the answer is partial: {server}: {error}");
            missing.push(MissingHost { server, error });
            self.coverage.note(note);
        }
        Ok(())
    }

    fn ensure_one(&self) -> anyhow::Result<()> {
        let missing = self.coverage.missing_hosts.as_ref().map_or(0, Vec::len);
        match self.hosts.is_empty() {
            true => {
                Err(self.coverage.explain(format!("none of the {missing} daemons has answered")))
            }
            false => Ok(()),
        }
    }

    /// One that fails is not asked again.
    async fn ask(
        &mut self,
        question: impl AsyncFn(&mut Host) -> anyhow::Result<Coverage>,
    ) -> anyhow::Result<Coverage> {
        let ask = async |mut host: Host| (question(&mut host).await, host);
        let mut answers =
            stream::iter(std::mem::take(&mut self.hosts)).map(ask).buffer_unordered(AT_ONCE);
        let mut all = Coverage::default();
        while let Some((answer, host)) = answers.next().await {
            match answer {
                Ok(coverage) => {
                    if let Some(cause) = host.shortfall(&coverage).filter(|_| host.is_one_of_many) {
                        self.miss(&host.address, cause)?;
                    }
                    all.merge(coverage);
                    self.hosts.push(host);
                }
                Err(cause) => self.miss(&host.address, cause)?,
            }
        }
        all.merge(self.coverage.clone());
        self.ensure_one().map(|()| all)
    }

    pub(crate) async fn top(
        &mut self,
        grouping: &Grouping,
        limit: usize,
    ) -> anyhow::Result<(Rows, Summary)> {
        let merged = RefCell::new((Top::new(grouping.clone()), Totals::default()));
        let coverage = self.ask(async |host| {
            let (rows, summary) = host.top(grouping, limit).await?;
            let (top, totals) = &mut *merged.borrow_mut();
            *totals += summary.totals;
            for (subject, tally) in rows {
                let subject = if host.is_one_of_many { subject.on_any_host() } else { subject };
                top.add_row(subject, tally);
            }
            Ok(summary.coverage)
        });
        let (coverage, (top, totals)) = (coverage.await?, merged.into_inner());
        Ok((top.first_rows(at_most(limit)), Summary::of(totals, coverage)))
    }

    pub(crate) async fn chunks(&mut self, sink: &mut dyn FnMut(Chunk)) -> anyhow::Result<Summary> {
        let sink = RefCell::new(sink);
        let coverage =
            self.ask(async |host| host.chunks(&mut |chunk| sink.borrow_mut()(chunk)).await);
        let mut summary = Summary::of(Totals::default(), coverage.await?);
        summary.annotations.markers = self.markers().await?;
        summary.coverage.merge(self.coverage.clone());
        Ok(summary)
    }

    async fn gather<Item>(
        &mut self,
        question: impl AsyncFn(&mut Host) -> anyhow::Result<(Vec<Item>, Coverage)>,
    ) -> anyhow::Result<(Vec<Item>, Coverage)> {
        let all = RefCell::new(Vec::new());
        let coverage = self.ask(async |host| {
            let (items, coverage) = question(host).await?;
            all.borrow_mut().extend(items);
            Ok(coverage)
        });
        let coverage = coverage.await?;
        Ok((all.into_inner(), coverage))
    }

    pub async fn markers(&mut self) -> anyhow::Result<Vec<Marker>> {
        Ok(self.gather(async |host| Ok((host.markers().await?, Coverage::default()))).await?.0)
    }

    pub(crate) async fn statuses(
        &mut self,
    ) -> anyhow::Result<(Vec<(Address, GetStatusResponse)>, Coverage)> {
        let statuses = self.gather(async |host| {
            let status = host.client.get_status(GetStatusRequest::default()).await;
            let status = status.map_err(call_failed)?.into_inner();
            Ok((vec![(host.address.clone(), status)], Coverage::default()))
        });
        statuses.await
    }

    pub(crate) async fn series(
        &mut self,
        step: Duration,
        split: Split<'_>,
    ) -> anyhow::Result<(Vec<Interval>, Coverage)> {
        self.gather(async |host| host.series(step, split).await).await
    }

    pub(crate) async fn processes(&mut self) -> anyhow::Result<(Vec<ProcessSummary>, Coverage)> {
        self.gather(Host::processes).await
    }

    /// The newest of each host.
    pub async fn stalls(
        &mut self,
        longer_than: Duration,
        limit: usize,
    ) -> anyhow::Result<(Vec<Stall>, Coverage)> {
        self.gather(async |host| host.stalls(longer_than, limit).await).await
    }
}
