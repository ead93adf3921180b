//! `renderprof daemon`

use crate::{
    failure,
    sampling::{self, Frequency, StopSignals},
};
use anyhow::Context;
use renderprof_daemon::{
    key,
    process::Scope,
    profiler::{self, Profiler},
    service::{self, Address, Listener},
};
use serde::Deserialize;
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

const DEFAULT_FREQUENCY: u32 = 99;

#[derive(clap::Args)]
pub struct Arguments {
    /// A TOML file of settings, which options given here override
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// unix:PATH, or HOST:PORT on loopback [default: unix:/run/renderprof/renderprof.sock]
    #[arg(long, value_name = "ADDR")]
    listen: Option<Address>,
    /// Where to keep the key for hashes of redacted text, so that they outlast a restart
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    sampling: sampling::Options,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    listen: Option<String>,
    data_dir: Option<PathBuf>,
    /// A number or "max".
    frequency: Option<toml::Value>,
    redact: Option<bool>,
    heap: Option<bool>,
    symbols: Option<PathBuf>,
    cache_dir: Option<PathBuf>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

impl Arguments {
    fn fill_in_from(&mut self, path: &Path) -> anyhow::Result<()> {
        let config: Config = toml::from_str(&fs::read_to_string(path)?)?;
        let listen = config
            .listen
            .map(|text| text.parse())
            .transpose()
            .map_err(anyhow::Error::msg)
            .context("listen")?;
        let frequency = (config.frequency)
            .map(|value| {
                value.as_str().map_or_else(|| value.to_string(), str::to_owned).parse::<Frequency>()
            })
            .transpose()
            .map_err(anyhow::Error::msg)?;
        self.listen = self.listen.take().or(listen);
        self.data_dir = self.data_dir.take().or(config.data_dir);
        self.sampling.frequency = self.sampling.frequency.or(frequency);
        let naming = &mut self.sampling.naming;
        naming.no_redact |= config.redact == Some(false);
        naming.no_heap |= config.heap == Some(false);
        naming.symbols = naming.symbols.take().or(config.symbols);
        naming.cache_dir = naming.cache_dir.take().or(config.cache_dir);
        self.sampling.labels.splice(..0, config.labels);
        Ok(())
    }
}

pub async fn run(mut arguments: Arguments) -> anyhow::Result<()> {
    if let Some(path) = arguments.config.clone() {
        let filled =
            arguments.fill_in_from(&path).with_context(|| format!("cannot use {}", path.display()));
        filled.map_err(|error| failure::with_status(failure::WRONG_USAGE, error))?;
    }
    let key = match &arguments.data_dir {
        Some(folder) => {
            key::kept_in(folder).with_context(|| format!("cannot use {}", folder.display()))?
        }
        None => key::random()?,
    };
    let settings = arguments.sampling.settings(Scope::Host, key)?;
    let frequency = arguments.sampling.frequency_or(DEFAULT_FREQUENCY);

    let mut signals = StopSignals::new()?;
    profiler::allow_many_descriptors();
    let profiler = Profiler::start(frequency, settings).await?;
    let (listener, address) = Listener::bind(&arguments.listen.unwrap_or_default()).await?;
    tracing::info!("sampling Chrome processes at {frequency} Hz, listening on {address}");
    service::serve(listener, profiler, frequency, signals.received()).await?;
    tracing::info!("stopped");
    Ok(())
}
