//! The sources that add up by themselves: one daemon, many, or ClickHouse.

use super::{Reading, Rows, clickhouse::Store, hosts::Hosts};
use crate::{arguments, client::Keys, failure};
use anyhow::{Context, anyhow, ensure};
use renderprof_core::{
    analysis::{Selection, series::Interval, top::Grouping},
    profile::{Chunk, Redactor},
};
use renderprof_daemon::{
    fleet::{Credentials, clickhouse::Database},
    service::Address,
};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

const MAX_HOSTS: usize = 10_000;
const HOST_TIMEOUT: Duration = Duration::from_secs(30);
const CLICKHOUSE_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Daemon")]
pub struct Whereabouts {
    /// A daemon's address: unix:PATH or HOST:PORT (repeatable) [default: unix:/run/renderprof/renderprof.sock]
    #[arg(long, value_name = "ADDR")]
    server: Vec<Address>,
    /// A file of such addresses, one to a line
    #[arg(long, value_name = "FILE")]
    servers: Option<PathBuf>,
    /// Give up on a daemon that is silent for this long [default: 30s], or on a query to ClickHouse [default: 5m]
    #[arg(long, value_name = "D", value_parser = arguments::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    keys: Keys,
    /// Read what the daemons have pushed to this ClickHouse, such as http://db:8123
    #[arg(long, value_name = "URL", help_heading = "ClickHouse", conflicts_with_all = ["server", "servers", "marker"])]
    clickhouse: Option<String>,
    /// Its user
    #[arg(
        long,
        value_name = "NAME",
        help_heading = "ClickHouse",
        env = "RENDERPROF_CLICKHOUSE_USER"
    )]
    clickhouse_user: Option<String>,
    /// A file with that user's password
    #[arg(
        long,
        value_name = "FILE",
        help_heading = "ClickHouse",
        env = "RENDERPROF_CLICKHOUSE_PASSWORD_FILE"
    )]
    clickhouse_password_file: Option<PathBuf>,
}

fn read_addresses(path: &Path) -> anyhow::Result<Vec<Address>> {
    let text = renderprof_daemon::credentials::read_credentials(path)?.replace("\r\n", "\n");
    let lines =
        text.split(['\r', '\n']).map(|line| line.split('#').next().unwrap_or_default().trim());
    let addresses = (1..).zip(lines).filter(|(_, line)| !line.is_empty()).map(|(number, line)| {
        let parsed = line.parse().map_err(anyhow::Error::msg).and_then(|address| {
            let is_list = matches!(address, Address::Tcp(_)) && line.contains([' ', '\t', ',']);
            if is_list { Err(anyhow!("a line holds one address")) } else { Ok(address) }
        });
        parsed.with_context(|| format!("{}, line {number}", path.display()))
    });
    let addresses = addresses.collect::<anyhow::Result<Vec<_>>>()?;
    ensure!(!addresses.is_empty(), "{} holds no address", path.display());
    Ok(addresses)
}

impl Whereabouts {
    pub fn is_clickhouse(&self) -> bool {
        self.clickhouse.is_some()
    }

    pub fn is_fleet(&self) -> bool {
        self.is_clickhouse() || self.server.len() > 1 || self.servers.is_some()
    }

    /// For messages.
    pub fn name(&self) -> &'static str {
        match () {
            () if self.is_clickhouse() => "ClickHouse",
            () if self.is_fleet() => "the fleet",
            () => "the daemon",
        }
    }

    /// One that is given twice counts once.
    fn addresses(&self) -> anyhow::Result<Vec<Address>> {
        let listed = self.servers.as_deref().map(read_addresses).transpose()?;
        let all = self.server.iter().cloned().chain(listed.into_iter().flatten());
        let distinct = BTreeMap::from_iter(all.map(|address| match &address {
            Address::Tcp(name) => (name.to_ascii_lowercase(), address),
            Address::Unix(_) => (address.to_string(), address),
        }));
        ensure!(distinct.len() <= MAX_HOSTS, "at most {MAX_HOSTS} daemons can be asked at once");
        Ok(if distinct.is_empty() {
            vec![Address::default()]
        } else {
            distinct.into_values().collect()
        })
    }

    pub async fn open(
        &self,
        selection: Selection,
        marker: Option<String>,
        redactor: Redactor,
    ) -> anyhow::Result<Remote> {
        let wrong = |cause: anyhow::Error| failure::with_status(failure::WRONG_USAGE, cause);
        let Some(url) = &self.clickhouse else {
            let (addresses, timeout) =
                (self.addresses().map_err(wrong)?, self.timeout.unwrap_or(HOST_TIMEOUT));
            let hosts = Hosts::connect(
                (addresses, self.is_fleet()),
                &self.keys,
                timeout,
                selection,
                marker,
            );
            return hosts.await.map(Remote::Hosts);
        };
        if marker.is_some() {
            return Err(wrong(anyhow!("ClickHouse holds no markers: select by time or label")));
        }
        let (user, password_file) =
            (self.clickhouse_user.clone(), self.clickhouse_password_file.clone());
        let database = Database::new(url, &Credentials { user, password_file, token_file: None });
        let database = database.context("--clickhouse").map_err(wrong)?;
        let timeout = self.timeout.unwrap_or(CLICKHOUSE_TIMEOUT);
        Store::open(Database { timeout, ..database }, selection, redactor)
            .map(|store| Remote::ClickHouse(store.into()))
    }
}

pub enum Remote {
    Hosts(Hosts),
    ClickHouse(Box<Store>),
}

/// What a series counts apart, besides its steps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Split {
    Processes,
    /// It then counts categories too.
    Nothing,
}

impl Remote {
    /// Later calls cover the same time as this one.
    pub async fn top(
        &mut self,
        grouping: &Grouping,
        limit: usize,
    ) -> anyhow::Result<(Rows, Reading)> {
        match self {
            Self::Hosts(hosts) => hosts.top(grouping, limit).await,
            Self::ClickHouse(store) => store.top(grouping, limit),
        }
    }

    /// Each host's come in order of time, if times are needed. The reading has no totals.
    pub async fn chunks(
        &mut self,
        needs_times: bool,
        sink: &mut dyn FnMut(Chunk),
    ) -> anyhow::Result<Reading> {
        match self {
            Self::Hosts(hosts) => hosts.chunks(sink).await,
            Self::ClickHouse(store) => {
                store.chunks(needs_times, sink)?;
                Ok(Reading { coverage: store.coverage()?, ..Reading::default() })
            }
        }
    }

    /// In order of time. With several hosts, each may have its own interval for a step. The reading
    /// learns of the hosts that fail meanwhile.
    pub async fn series(
        &mut self,
        step: Duration,
        split: Split,
        reading: &mut Reading,
    ) -> anyhow::Result<Vec<Interval>> {
        let mut intervals = match self {
            Self::Hosts(hosts) => {
                let intervals = hosts.series(step, split).await?;
                reading.absent = hosts.absent();
                intervals
            }
            Self::ClickHouse(store) => store.series(step, split)?,
        };
        intervals.sort_by_key(|interval| (interval.span.start, interval.process.identity()));
        Ok(intervals)
    }
}
