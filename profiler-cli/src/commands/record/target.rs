//! The process whose end ends the recording: a command that we started, or one given by pid.

use super::caller::Caller;
use crate::failure;
use anyhow::anyhow;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, retry_on_intr},
    process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal},
};
use std::{
    ffi::{OsStr, OsString},
    io,
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    time::{Duration, Instant},
};
use tokio::{
    process::{Child, Command},
    task::{JoinHandle, spawn_blocking},
};

/// How long a command gets to end by itself after SIGTERM.
const GRACE: Duration = Duration::from_secs(5);

pub enum Target {
    Started(Child),
    Attached(JoinHandle<Result<bool, Errno>>),
}

impl Target {
    pub fn attach(pid: u32) -> anyhow::Result<Self> {
        match open(pid) {
            Ok(handle) => Ok(Self::Attached(spawn_blocking(move || wait(&handle, None)))),
            Err(Errno::SRCH) => Err(anyhow!("no process has pid {pid}")),
            Err(Errno::INVAL | Errno::NOENT) => {
                Err(anyhow!("{pid} is a thread: give the pid of its process"))
            }
            Err(cause) => Err(anyhow!("cannot watch process {pid}: {cause}")),
        }
    }

    pub fn start(
        program: &OsStr,
        arguments: &[OsString],
        caller: Option<&Caller>,
        output: Option<io::PipeWriter>,
    ) -> anyhow::Result<Self> {
        let mut command = Command::new(program);
        if let Some(output) = output {
            command.stdout(output);
        }
        if let Some(caller) = caller {
            caller.impersonate(&mut command);
        }
        command.args(arguments).spawn().map(Self::Started).map_err(|cause| {
            let status = if cause.kind() == io::ErrorKind::NotFound {
                failure::NOT_FOUND
            } else {
                failure::CANNOT_RUN
            };
            failure::with_status(status, format!("cannot run {}: {cause}", program.display()))
        })
    }

    /// Waits for its end, and gives the status to pass on, as a shell would.
    pub async fn ended(&mut self) -> io::Result<u8> {
        match self {
            Self::Started(child) => {
                let status = child.wait().await?;
                Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
            }
            Self::Attached(waiter) => Ok(waiter.await?.map(|_| 0)?),
        }
    }

    /// Ends a command that we started, with all that it started: a wrapper script often dies
    /// without passing a signal on. Another's process is left alone.
    pub async fn stop(self, descendants: &[u32]) -> io::Result<()> {
        let Self::Started(mut child) = self else { return Ok(()) };
        let pids =
            descendants.iter().copied().chain(child.id().filter(|pid| !descendants.contains(pid)));
        let handles: Vec<_> = pids.filter_map(|pid| open(pid).ok()).collect();
        spawn_blocking(move || {
            let deadline = Instant::now() + GRACE;
            // Either signal fails only if the process has ended.
            handles.iter().for_each(|handle| _ = pidfd_send_signal(handle, Signal::TERM));
            for handle in &handles {
                let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now()));
                if wait(handle, Some(&left.unwrap_or_default())) != Ok(true) {
                    _ = pidfd_send_signal(handle, Signal::KILL);
                }
            }
        })
        .await?;
        child.wait().await.map(drop)
    }
}

/// A handle that stays with the process even if its pid is reused.
fn open(pid: u32) -> Result<OwnedFd, Errno> {
    pidfd_open(
        i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)?,
        PidfdFlags::empty(),
    )
}

/// Says whether the process ended in time.
fn wait(handle: &OwnedFd, timeout: Option<&Timespec>) -> Result<bool, Errno> {
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(handle, PollFlags::IN)], timeout))? > 0)
}
