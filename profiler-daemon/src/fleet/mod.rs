//! Pushes history to the engines that serve a fleet. See `docs/fleets.md`.

pub mod clickhouse;
mod endpoint;
mod labels;
mod otlp;
mod pusher;
mod pyroscope;

pub use endpoint::{Credentials, Endpoint, Failure, parse_url};
pub use labels::ExportedLabels;
pub use pusher::Pusher;

use crate::history::{Cursor, History};
use renderprof_core::profile::{Chunk, UnixNs};
use serde::Deserialize;
use std::{collections::BTreeMap, io, ops::ControlFlow, path::PathBuf, sync::Arc, time::Duration};

/// The field names are keys of the config file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Destinations {
    pub clickhouse: ClickHouseKeys,
    pub otlp: OtlpKeys,
    pub pyroscope: PyroscopeKeys,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClickHouseKeys {
    pub url: Option<String>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PyroscopeKeys {
    pub url: Option<String>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub tenant: Option<String>,
    pub service_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OtlpKeys {
    pub url: Option<String>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub headers: BTreeMap<String, String>,
}

/// An engine whose settings have been checked.
pub struct Destination(Box<dyn Engine>);

impl Destinations {
    pub fn check(self, host: &str, labels: &ExportedLabels) -> io::Result<Vec<Destination>> {
        let about =
            |engine: &'static str| move |cause| io::Error::other(format!("push.{engine}: {cause}"));
        let mut engines: Vec<Box<dyn Engine>> = Vec::new();
        let ClickHouseKeys { url, user, password_file } = self.clickhouse;
        if let Some(url) = url {
            let credentials = Credentials { user, password_file, token_file: None };
            let database =
                clickhouse::Database::new(&url, &credentials).map_err(about("clickhouse"))?;
            engines.push(Box::new(clickhouse::Push::new(database, host)));
        }
        if self.otlp.url.is_some() {
            engines.push(Box::new(otlp::Push::new(self.otlp).map_err(about("otlp"))?));
        }
        if self.pyroscope.url.is_some() {
            let push = pyroscope::Push::new(self.pyroscope, labels.clone());
            engines.push(Box::new(push.map_err(about("pyroscope"))?));
        }
        Ok(engines.into_iter().map(Destination).collect())
    }
}

impl Destination {
    /// Before history gets its first second of this run.
    pub fn start(self, history: Arc<History>) -> io::Result<Pusher> {
        Pusher::start(self.0, history)
    }
}

/// One request, which is sent until the engine takes or refuses it.
#[derive(Default)]
struct Delivery {
    /// What the engine needs besides the body.
    statement: String,
    body: Vec<u8>,
    /// Each sample counts in the last delivery that it needs.
    samples: u64,
    /// The largest first, for an engine that may refuse some of its profiles.
    samples_of_profiles: Vec<u64>,
    /// Of its first sample.
    time: UnixNs,
}

trait Engine: Send {
    fn name(&self) -> &'static str;
    fn endpoint(&self) -> &Endpoint;
    /// Between two batches.
    fn interval(&self) -> Duration;
    /// Breaks off when the batch is full.
    fn add(&mut self, place: Cursor, chunk: Chunk, history: &History) -> ControlFlow<()>;
    /// Ends the batch. If more is to be sent of it later, it also says where a new run must begin.
    fn seal(&mut self, history: &History) -> (Vec<Delivery>, Option<Cursor>);
    /// Comes before the first delivery, and again after each failure.
    fn prepare(&mut self) -> Result<(), Failure>;
    fn deliver(&mut self, delivery: &Delivery, now: UnixNs) -> Result<(), Failure>;
}
