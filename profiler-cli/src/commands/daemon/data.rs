//! The daemon's data folder: its history, and the key for hashes of redacted text.

use crate::sampling;
use anyhow::Context;
use renderprof_daemon::{
    clock::Clock,
    history::{History, Limits},
    key, supervisor,
};
use std::{
    fs,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::Path,
};

/// So many daemons of one user can run without `--data-dir`.
const MAX_SPARE_FOLDERS: u32 = 16;

pub struct Data {
    pub history: History,
    pub key: [u8; 16],
}

impl Data {
    /// If no folder is named and the usual one can't be had, as for a second daemon, it takes a
    /// spare one, which it finds again after a restart. A service does not, since nobody reads its
    /// warnings.
    pub fn open(folder: Option<&Path>, limits: Limits) -> anyhow::Result<Self> {
        if let Some(folder) = folder {
            return Self::open_in(folder, limits);
        }
        let usual = sampling::own_folder("/var/lib", "XDG_STATE_HOME", ".local/state");
        let usual = usual.context("there is no home folder");
        usual.and_then(|folder| Self::open_usual(&folder, limits)).or_else(|cause| {
            let user = rustix::process::geteuid().as_raw();
            let numbers = (1..=MAX_SPARE_FOLDERS).filter(|_| !supervisor::is_present());
            for folder in numbers.map(|number| format!("/var/tmp/renderprof-{user}-{number}")) {
                // Anyone may have put something there, so it is made first and examined after.
                let _ = fs::DirBuilder::new().mode(0o700).create(&folder);
                let is_folder = fs::symlink_metadata(&folder).is_ok_and(|found| found.is_dir());
                if let Some(Ok(data)) = is_folder.then(|| Self::open_usual(folder.as_ref(), limits))
                {
                    tracing::warn!("history is kept in {folder}: {cause:#}");
                    return Ok(data);
                }
            }
            Err(cause)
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
        let history =
            History::open(&std::path::absolute(folder)?.join("history"), limits, Clock::SYSTEM)?;
        let key =
            key::kept_in(folder).with_context(|| format!("cannot use {}", folder.display()))?;
        Ok(Self { history, key })
    }
}
