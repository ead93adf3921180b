//! The daemon's config file. `deploy/config.toml` explains each key.

use crate::{arguments, sampling::Frequency};
use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use renderprof_daemon::{
    fleet::Destinations,
    history::Limits,
    process::Choice,
    service::{Address, access::AccessFiles},
};
use serde::{Deserialize, Deserializer, de::Error};
use std::{collections::BTreeMap, fs::File, io::Read, path::Path, path::PathBuf, time::Duration};

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "addresses")]
    pub listen: Vec<Address>,
    #[serde(deserialize_with = "addresses")]
    pub http: Vec<Address>,
    pub label_socket: Option<PathBuf>,
    pub export_labels: Vec<String>,
    pub push: Destinations,
    pub socket_group: Option<String>,
    pub data_dir: Option<PathBuf>,
    #[serde(deserialize_with = "frequency")]
    pub frequency: Option<Frequency>,
    pub cpu_budget_percent: Option<f64>,
    pub redact: Option<bool>,
    pub heap: Option<bool>,
    pub symbols: Option<PathBuf>,
    pub cache_dir: Option<PathBuf>,
    pub free_v8_files: bool,
    pub kernel_is_patched: bool,
    pub labels: BTreeMap<String, String>,
    history: HistoryKeys,
    pub access: AccessFiles,
    pub processes: Choice,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HistoryKeys {
    #[serde(deserialize_with = "age")]
    max_age: Option<Duration>,
    #[serde(deserialize_with = "size")]
    max_size: Option<u64>,
}

/// A number counts as its digits.
fn text(value: &toml::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn addresses<'a, Source: Deserializer<'a>>(source: Source) -> Result<Vec<Address>, Source::Error> {
    let value = toml::Value::deserialize(source)?;
    let values = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
    values.iter().map(|value| text(value).parse().map_err(Error::custom)).collect()
}

fn frequency<'a, Source: Deserializer<'a>>(
    source: Source,
) -> Result<Option<Frequency>, Source::Error> {
    text(&toml::Value::deserialize(source)?).parse().map(Some).map_err(Error::custom)
}

fn age<'a, Source: Deserializer<'a>>(source: Source) -> Result<Option<Duration>, Source::Error> {
    arguments::duration(&text(&toml::Value::deserialize(source)?)).map(Some).map_err(Error::custom)
}

fn size<'a, Source: Deserializer<'a>>(source: Source) -> Result<Option<u64>, Source::Error> {
    let size = text(&toml::Value::deserialize(source)?).parse::<ByteSize>().ok();
    let bytes = size.map(|size| size.0).filter(|bytes| *bytes >= Limits::MIN_BYTES);
    bytes
        .map(Some)
        .ok_or_else(|| Error::custom("a size is at least 1MB, and is spelled like 500MB or 2GiB"))
}

/// The line itself may hold a password.
fn without_the_text(mut error: toml::de::Error, text: &str) -> anyhow::Error {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    error.set_input(None);
    anyhow!("line {}: {}", before.split('\n').count(), error.to_string().trim().replace('\n', ", "))
}

impl Config {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let read = || {
            let mut text = String::new();
            let bytes = File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)?;
            ensure!(bytes as u64 <= MAX_FILE_BYTES, "it is larger than 1 MiB");
            let config: Self =
                toml::from_str(&text).map_err(|error| without_the_text(error, &text))?;
            let is_share = |percent: f64| percent > 0.0 && percent <= 200.0;
            ensure!(
                config.cpu_budget_percent.is_none_or(is_share),
                "cpu_budget_percent is above 0, and at most 200"
            );
            ensure!(!config.labels.contains_key(""), "a label's key can't be empty");
            if let Some((key, _)) =
                config.processes.only.iter().find(|(_, values)| values.is_empty())
            {
                return Err(anyhow!("processes.only.{key} is empty, so nothing would be profiled"));
            }
            let is_path = |name: &&String| name.contains('/');
            if let Some(path) = config.processes.also.iter().find(is_path) {
                return Err(anyhow!(
                    "processes.also takes file names such as \"node\", and not {path}"
                ));
            }
            Ok(config)
        };
        read().with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn limits(&self) -> Limits {
        let (HistoryKeys { max_age, max_size }, usual) = (&self.history, Limits::default());
        Limits {
            max_age: max_age.unwrap_or(usual.max_age),
            max_bytes: max_size.unwrap_or(usual.max_bytes),
        }
    }
}
