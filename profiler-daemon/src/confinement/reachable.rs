//! Without capabilities, even root can't pass through another user's private folder, such as the home
//! of whoever called sudo. So in a mount namespace of its own, this process covers each such folder
//! with an open one that holds only what it needs.

use crate::capabilities::without_capabilities;
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
};
use renderprof_helper::own_link;
use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::Path,
};

/// The outermost of those above `folder` that can't be passed through.
fn obstacle(folder: &Path) -> Option<&Path> {
    let is_closed = |above: &&Path| fs::metadata(above.join(".")).is_err();
    without_capabilities(|| folder.ancestors().skip(1).filter(is_closed).last())
}

pub fn keep_reachable(folders: &[&Path]) -> io::Result<()> {
    let hidden = BTreeSet::from_iter(folders.iter().filter_map(|it| Some((obstacle(it)?, *it))));
    let Some((first_obstacle, first_folder)) = hidden.first() else { return Ok(()) };
    cover(&hidden).map_err(|cause| {
        io::Error::other(format!(
            "{} would be out of reach, since {} is closed to this user; choose another folder ({cause})",
            first_folder.display(),
            first_obstacle.display()
        ))
    })
}

/// Takes each folder with its obstacle.
fn cover(hidden: &BTreeSet<(&Path, &Path)>) -> io::Result<()> {
    const NONE: Option<&str> = None;
    unshare(CloneFlags::CLONE_NEWNS)?;
    // Without this, the mounts below would show on the host.
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    let handles: Vec<_> = hidden.iter().map(|(_, it)| File::open(it)).collect::<io::Result<_>>()?;
    for obstacle in BTreeSet::from_iter(hidden.iter().map(|(obstacle, _)| *obstacle)) {
        mount(
            Some("renderprof"),
            obstacle,
            Some("tmpfs"),
            MsFlags::empty(),
            Some("mode=700,size=1m"),
        )?;
    }
    for ((_, folder), handle) in hidden.iter().zip(&handles) {
        fs::create_dir_all(folder)?;
        mount(Some(&own_link(handle)), *folder, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
    }
    Ok(())
}
