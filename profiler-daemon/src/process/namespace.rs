//! Turns a pid as some process sees it into the host's.

use super::{ProcDir, SharedHost};
use procfs::process::Status;

/// From the host's pid inward.
fn pids(status: &Status) -> &[i32] {
    status.nspid.as_deref().unwrap_or(std::slice::from_ref(&status.tgid))
}

/// `viewer` is a pid of the host. `None` if it sees no such process.
pub fn host_pid(host: &SharedHost, viewer: u32, pid: u32) -> Option<u32> {
    let dir = |pid| ProcDir::new(host, pid);
    let depth = pids(&dir(viewer).status()?).len();
    if depth == 1 {
        // `/proc` answers for a thread's id too.
        return dir(pid).status().filter(|status| status.tgid as u32 == pid).map(|_| pid);
    }
    let namespace = host.pid_namespace(viewer)?;
    // A sandboxed renderer has a namespace of its own, but its ancestors lead back to the viewer's.
    let is_seen = |mut status: Status| {
        while pids(&status).len() > depth {
            status = dir(status.ppid as u32).status()?;
        }
        Some(host.pid_namespace(status.tgid as u32)? == namespace)
    };
    // The newest are the likeliest.
    let mut candidates = host.pids();
    candidates.sort_unstable();
    candidates.into_iter().rev().find(|candidate| {
        let status = dir(*candidate).status();
        let has_pid = |status: &Status| pids(status).get(depth - 1) == Some(&(pid as i32));
        status.filter(has_pid).and_then(is_seen) == Some(true)
    })
}
