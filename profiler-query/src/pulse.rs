//! A quick look at whether a source is still there, and whether earlier answers still hold.

use crate::{Backend, MissingHost, Remote, Source};
use anyhow::Context;
use serde::Serialize;
use std::{collections::BTreeMap, fs, os::unix::fs::MetadataExt, time::Duration};

#[derive(Default, Serialize)]
pub struct Pulse {
    /// For each file or host, a text that changes when its past does. More samples change nothing.
    pub versions: BTreeMap<String, String>,
    pub missing: Vec<MissingHost>,
}

/// It fails if nothing answers within `patience`.
pub async fn take(source: &Source, patience: Duration) -> anyhow::Result<Pulse> {
    let mut hasty = Source { marker: None, ..source.clone() };
    match &mut hasty.backend {
        Backend::File(path) => {
            let file =
                fs::metadata(path).with_context(|| format!("cannot read {}", source.name()))?;
            let version =
                format!("{} {} {} {}", file.ino(), file.len(), file.mtime(), file.mtime_nsec());
            return Ok(Pulse { versions: [(source.name(), version)].into(), missing: Vec::new() });
        }
        Backend::Daemons(daemons) => daemons.timeout = daemons.timeout.min(patience),
        Backend::ClickHouse(database) => database.timeout = database.timeout.min(patience),
    }
    let Remote::Hosts(mut hosts) = hasty.remote().await? else { return Ok(Pulse::default()) };
    let (statuses, coverage) = hosts.statuses().await?;
    let versions = statuses.into_iter().map(|(address, status)| {
        let relabellings = status.history.unwrap_or_default().relabellings;
        (address.to_string(), format!("{} {relabellings}", status.run_id))
    });
    Ok(Pulse { versions: versions.collect(), missing: coverage.missing_hosts.unwrap_or_default() })
}
