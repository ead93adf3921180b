//! The daemon's end of the helper.

use crate::{Channel, Child, Policy, Refusal, Request, confinement, sampler, serve};
use aya::EbpfLoader;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use serde::de::DeserializeOwned;
use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    thread,
    time::Duration,
};

/// A helper that takes longer counts as dead. It is within the unit's watchdog.
const LONGEST_WAIT: Duration = Duration::from_secs(45);

pub struct Helper {
    /// `None` if it is no process of its own.
    pub pid: Option<u32>,
    channel: Channel,
    /// Held from a request to its answer.
    turn: Mutex<()>,
}

/// Gives up what the helper does not need. The loader is made first, while `setrlimit` is still
/// allowed. An error names the step that failed.
fn confine(policy: &Policy) -> Result<EbpfLoader<'static>, String> {
    let failed = |step: &'static str| move |cause: io::Error| format!("{step}: {cause}");
    let loader = sampler::loader_without_kernel_types().map_err(failed("setrlimit"))?;
    confinement::keep_only_helpers_capabilities(policy.frees_v8_files).map_err(failed("capset"))?;
    confinement::allow_only(confinement::helpers_calls()).map_err(failed("seccomp"))?;
    Ok(loader)
}

impl Helper {
    /// This process must have one thread.
    pub fn start(policy: Policy) -> io::Result<(Self, Child)> {
        let (child, channel) = Child::fork(c"renderprof-help", |channel| {
            let confined = confine(&policy);
            let told = channel.send(&confined.as_ref().err(), None);
            if let (Ok(loader), Ok(())) = (confined, told) {
                serve(&channel, policy, Path::new("/proc"), Some(loader));
            }
        })?;
        if let (Some(failure), _) = channel.receive::<Option<String>>().map_err(io::Error::other)? {
            return Err(io::Error::other(failure));
        }
        Ok((Self { pid: Some(child.pid), ..Self::over(channel)? }, child))
    }

    /// For tests. It runs on a thread of this process, unconfined, and `proc_root` may be made up.
    pub fn on_a_thread(policy: Policy, proc_root: PathBuf) -> io::Result<Self> {
        let (ours, theirs) = Channel::pair()?;
        thread::Builder::new().spawn(move || serve(&theirs, policy, &proc_root, None))?;
        Self::over(ours)
    }

    fn over(channel: Channel) -> io::Result<Self> {
        set_socket_timeout(&channel, Timeout::Recv, Some(LONGEST_WAIT))?;
        Ok(Self { pid: None, channel, turn: Mutex::default() })
    }

    pub fn ask<Answer: DeserializeOwned>(
        &self,
        request: &Request,
    ) -> Result<(Answer, Option<File>), Refusal> {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        self.channel.send(request, None)?;
        // A late answer must not be taken for that of the next request.
        let received = self.channel.receive::<Result<Answer, Refusal>>();
        let (answer, file) = received.inspect_err(|_| self.channel.close())?;
        Ok((answer?, file))
    }

    /// For a request whose answer has a descriptor.
    pub fn open<Answer: DeserializeOwned>(
        &self,
        request: &Request,
    ) -> Result<(Answer, File), Refusal> {
        let (answer, file) = self.ask(request)?;
        Ok((answer, file.ok_or(Refusal::System(libc::EMFILE))?))
    }

    pub fn has_ended(&self) -> bool {
        self.channel.is_closed()
    }
}

/// It hangs up when the helper ends.
impl AsFd for Helper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}
