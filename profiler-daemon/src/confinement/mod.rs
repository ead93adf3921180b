//! Takes all privileges from this process, before it reads anything that a page has written.

mod reachable;
mod system_calls;

use crate::capabilities;
use renderprof_helper::confinement::{allow_only, require_one_thread};
use std::{io, path::Path};

#[derive(Debug, thiserror::Error)]
#[error("cannot give up privileges: {0}")]
pub struct Error(#[from] io::Error);

/// This process must have one thread. `folders` are those that it goes on using, with no links in their paths.
pub fn confine(folders: &[&Path]) -> Result<(), Error> {
    require_one_thread()?;
    confine_this_thread(folders)
}

/// Also confines the threads that it starts later, but none that run already.
pub fn confine_this_thread(folders: &[&Path]) -> Result<(), Error> {
    reachable::keep_reachable(folders)?;
    capabilities::drop_all()?;
    let filtered = allow_only(system_calls::allowed().map_err(io::Error::other)?);
    Ok(filtered.map_err(|cause| io::Error::other(format!("seccomp: {cause}")))?)
}
