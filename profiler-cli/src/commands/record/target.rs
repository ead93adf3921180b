//! The process whose end ends the recording: a command that we started, or one given by pid.

use super::caller::Caller;
use crate::failure;
use anyhow::anyhow;
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{Errno, retry_on_intr},
    process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open},
};
use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::process::ExitStatusExt,
    time::Duration,
};
use tokio::{
    process::{Child, Command},
    task::{JoinHandle, spawn_blocking},
};

/// How long a command gets to end by itself after SIGTERM.
const GRACE: Duration = Duration::from_secs(5);

pub enum Target {
    Started(Child),
    Attached(JoinHandle<rustix::io::Result<usize>>),
}

impl Target {
    pub fn attach(pid: u32) -> anyhow::Result<Self> {
        let id = i32::try_from(pid).ok().and_then(Pid::from_raw);
        match id.ok_or(Errno::SRCH).and_then(|id| pidfd_open(id, PidfdFlags::empty())) {
            Ok(handle) => Ok(Self::Attached(spawn_blocking(move || {
                retry_on_intr(|| poll(&mut [PollFd::new(&handle, PollFlags::IN)], None))
            }))),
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
    ) -> anyhow::Result<Self> {
        let mut command = Command::new(program);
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

    /// Ends a command that we started, if it still runs. Another's process is left alone.
    pub async fn stop(&mut self) -> io::Result<()> {
        let Self::Started(child) = self else { return Ok(()) };
        // It has an id until it is reaped, so that can't be another process's yet.
        let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)) else { return Ok(()) };
        kill_process(pid, Signal::TERM)?;
        if tokio::time::timeout(GRACE, child.wait()).await.is_err() {
            child.kill().await?;
        }
        Ok(())
    }
}
