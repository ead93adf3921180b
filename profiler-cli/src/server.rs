//! The options that say which daemon to call.

use crate::{failure, source::option};
use renderprof_daemon::service::{Address, USUAL_LABEL_SOCKET};
use renderprof_query::client::{Client, DaemonCredentials};
use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

const ADDRESS_VARIABLE: &str = "RENDERPROF_SERVER";
const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Daemon")]
pub struct Server {
    /// The daemon's address: unix:PATH or HOST:PORT [default: $RENDERPROF_SERVER, or else
    /// unix:/run/renderprof/renderprof.sock]
    #[arg(long, global = true, value_name = "ADDR")]
    server: Option<Address>,
    #[command(flatten)]
    keys: Keys,
}

/// What a daemon over TCP asks of its clients.
#[derive(Clone, clap::Args)]
pub struct Keys {
    /// A file with the token for HOST:PORT
    #[arg(long, global = true, value_name = "FILE", env = "RENDERPROF_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// Use TLS, and trust the daemon's certificate if this one (in PEM) signed it
    #[arg(long, global = true, value_name = "FILE", env = "RENDERPROF_TLS_CA")]
    tls_ca: Option<PathBuf>,
    /// A client certificate, in PEM
    #[arg(long, global = true, value_name = "FILE", env = "RENDERPROF_TLS_CERTIFICATE", requires_all = ["tls_key", "tls_ca"])]
    tls_certificate: Option<PathBuf>,
    /// The client certificate's key
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "RENDERPROF_TLS_KEY",
        requires = "tls_certificate"
    )]
    tls_key: Option<PathBuf>,
}

/// The variable is not clap's, since it must not conflict with a file or with `--clickhouse`.
pub fn address_in_the_environment() -> anyhow::Result<Option<Address>> {
    let text = env::var(ADDRESS_VARIABLE).ok().filter(|text| !text.is_empty());
    text.map(|text| text.parse()).transpose().map_err(|fix| {
        failure::with_status(failure::WRONG_USAGE, format!("{ADDRESS_VARIABLE}: {fix}"))
    })
}

impl Server {
    fn given_address(&self) -> anyhow::Result<Option<Address>> {
        self.server.clone().map_or_else(address_in_the_environment, |address| Ok(Some(address)))
    }

    pub async fn connect(&self) -> anyhow::Result<Client> {
        self.keys.credentials().connect(&self.given_address()?.unwrap_or_default(), TIMEOUT).await
    }

    /// Unless an address is given, a caller that can't have the full socket takes that for labels.
    pub async fn connect_to_label(&self) -> anyhow::Result<Client> {
        let full = self.connect().await;
        if full.is_ok()
            || self.given_address()?.is_some()
            || !Path::new(USUAL_LABEL_SOCKET).exists()
        {
            return full;
        }
        self.keys.credentials().connect(&Address::Unix(USUAL_LABEL_SOCKET.into()), TIMEOUT).await
    }
}

impl Keys {
    pub fn words(&self) -> Vec<String> {
        let files = [
            ("--token-file", &self.token_file),
            ("--tls-ca", &self.tls_ca),
            ("--tls-certificate", &self.tls_certificate),
            ("--tls-key", &self.tls_key),
        ];
        files
            .into_iter()
            .flat_map(|(name, file)| option(name, file.as_ref().map(|it| it.display())))
            .collect()
    }

    pub fn credentials(&self) -> DaemonCredentials {
        let Self { token_file, tls_ca, tls_certificate, tls_key } = self.clone();
        DaemonCredentials { token_file, tls_ca, tls_certificate, tls_key }
    }
}
