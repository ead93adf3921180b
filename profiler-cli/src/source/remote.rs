//! The options for a source that is no file: one daemon, many, or ClickHouse.

use super::{option, without_secrets};
use crate::{
    arguments,
    server::{self, Keys},
};
use anyhow::{Context, anyhow, ensure};
use renderprof_daemon::{
    fleet::{Credentials, clickhouse::Database},
    service::Address,
};
use renderprof_query::{Backend, Daemons};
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
pub struct RemoteOptions {
    /// A daemon's address: unix:PATH or HOST:PORT (repeatable) [default: $RENDERPROF_SERVER, or else unix:/run/renderprof/renderprof.sock]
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

impl RemoteOptions {
    pub fn backend(&self) -> anyhow::Result<Backend> {
        let Some(url) = &self.clickhouse else {
            return Ok(Backend::Daemons(Daemons {
                addresses: self.addresses()?,
                are_a_fleet: self.server.len() > 1 || self.servers.is_some(),
                credentials: self.keys.credentials(),
                timeout: self.timeout.unwrap_or(HOST_TIMEOUT),
            }));
        };
        let (user, password_file) =
            (self.clickhouse_user.clone(), self.clickhouse_password_file.clone());
        let database = Database::new(url, &Credentials { user, password_file, token_file: None });
        let timeout = self.timeout.unwrap_or(CLICKHOUSE_TIMEOUT);
        Ok(Backend::ClickHouse(Database { timeout, ..database.context("--clickhouse")? }.into()))
    }

    pub fn words(&self) -> Vec<String> {
        let shown = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let Some(url) = &self.clickhouse else {
            let implied = server::address_in_the_environment().ok().flatten();
            let implied = implied.filter(|_| self.server.is_empty() && self.servers.is_none());
            let servers = option("--server", self.server.iter().chain(&implied));
            return [servers, option("--servers", shown(&self.servers)), self.keys.words()]
                .concat();
        };
        [
            option("--clickhouse", [without_secrets(url)]),
            option("--clickhouse-user", &self.clickhouse_user),
            option("--clickhouse-password-file", shown(&self.clickhouse_password_file)),
        ]
        .concat()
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
            vec![server::address_in_the_environment()?.unwrap_or_default()]
        } else {
            distinct.into_values().collect()
        })
    }
}
