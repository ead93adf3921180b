//! Finds, awaits and ends processes, by handles that stay with them even if their pids are reused.

use anyhow::anyhow;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, retry_on_intr},
    process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal},
};
use std::{
    os::fd::OwnedFd,
    time::{Duration, Instant},
};

/// How long a process gets to end by itself after SIGTERM.
const GRACE: Duration = Duration::from_secs(5);

fn open(pid: u32) -> Result<OwnedFd, Errno> {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
    pidfd_open(pid, PidfdFlags::empty())
}

/// For a pid that the user gave.
pub fn attach(pid: u32) -> anyhow::Result<OwnedFd> {
    open(pid).map_err(|cause| match cause {
        Errno::SRCH => anyhow!("no process has pid {pid}"),
        Errno::INVAL | Errno::NOENT => anyhow!("{pid} is a thread: give the pid of its process"),
        cause => anyhow!("cannot watch process {pid}: {cause}"),
    })
}

/// Says whether the process ended in time.
pub fn wait(handle: &OwnedFd, timeout: Option<&Timespec>) -> Result<bool, Errno> {
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(handle, PollFlags::IN)], timeout))? > 0)
}

pub fn descendants(pid: u32) -> Vec<u32> {
    let threads = procfs::process::Process::new(pid as i32).and_then(|process| process.tasks());
    let children =
        threads.into_iter().flatten().flatten().flat_map(|it| it.children().unwrap_or_default());
    children.flat_map(|child| [child].into_iter().chain(descendants(child))).collect()
}

/// Each gets the signal, since a wrapper script often dies without passing it on.
pub fn end_all(pids: &[u32]) {
    let handles = Vec::from_iter(pids.iter().filter_map(|pid| open(*pid).ok()));
    let deadline = Instant::now() + GRACE;
    // Either signal fails only if the process has ended.
    handles.iter().for_each(|handle| _ = pidfd_send_signal(handle, Signal::TERM));
    for handle in &handles {
        let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now()));
        if wait(handle, Some(&left.unwrap_or_default())) != Ok(true) {
            _ = pidfd_send_signal(handle, Signal::KILL);
        }
    }
}
