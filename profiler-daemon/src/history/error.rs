//! Why history can't be opened.

use renderprof_core::store;
use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another daemon keeps its history in {0}; give this one its own --data-dir")]
    InUse(PathBuf),
    #[error(
        "cannot keep history in {0}: {1}; the daemon's user must own it and be able to write there, \
         even if that is root"
    )]
    Folder(PathBuf, io::Error),
    #[error("cannot use {0}: {1}")]
    Ledger(PathBuf, store::Error),
}
