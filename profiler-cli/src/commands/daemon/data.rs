//! The daemon's data folder: its history, and the key for hashes of redacted text.

use crate::sampling;
use anyhow::Context;
use renderprof_daemon::{
    history::{History, Limits},
    key, supervisor,
};
use std::{fs, os::unix::fs::MetadataExt, path::Path};
use tempfile::TempDir;

pub struct Data {
    pub history: History,
    pub key: [u8; 16],
    /// It is removed when this is dropped.
    pub temporary: Option<TempDir>,
}

impl Data {
    /// If no folder is named and the usual one can't be had, as for a second daemon, it takes a
    /// temporary one. A service does not, since nobody reads its warnings.
    pub fn open(folder: Option<&Path>, limits: Limits) -> anyhow::Result<Self> {
        if let Some(folder) = folder {
            return Self::open_in(folder, limits);
        }
        let usual = sampling::own_folder("/var/lib", "XDG_STATE_HOME", ".local/state");
        let usual = usual.context("there is no home folder");
        usual.and_then(|folder| Self::open_usual(&folder, limits)).or_else(|cause| {
            if supervisor::is_present() {
                return Err(cause);
            }
            tracing::warn!("history will last only until the daemon stops: {cause:#}");
            let folder = TempDir::with_prefix("renderprof-")?;
            let data = Self::open_in(folder.path(), limits)?;
            Ok(Self { temporary: Some(folder), ..data })
        })
    }

    /// Root's files in the service's folder would keep the service from starting.
    fn open_usual(folder: &Path, limits: Limits) -> anyhow::Result<Self> {
        let is_own = |found: fs::Metadata| found.uid() == rustix::process::geteuid().as_raw();
        anyhow::ensure!(
            fs::metadata(folder).map_or(true, is_own),
            "{} is another user's; give this daemon its own --data-dir",
            folder.display()
        );
        Self::open_in(folder, limits)
    }

    fn open_in(folder: &Path, limits: Limits) -> anyhow::Result<Self> {
        let history = History::open(&std::path::absolute(folder)?.join("history"), limits)?;
        let key =
            key::kept_in(folder).with_context(|| format!("cannot use {}", folder.display()))?;
        Ok(Self { history, key, temporary: None })
    }
}
