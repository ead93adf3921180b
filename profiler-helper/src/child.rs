//! A second process, which keeps the privileges that this one is about to give up.

use crate::{Channel, confinement};
use nix::{
    sys::signal::{SigSet, SigmaskHow, Signal},
    unistd::{ForkResult, fork},
};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
    process::{Pid, PidfdFlags, WaitId, WaitIdOptions, pidfd_open, waitid},
};
use std::{
    ffi::CStr,
    io,
    os::fd::{AsFd, OwnedFd},
};

/// For it to clean up and end. One that is stuck on a hostile file system is left behind.
const LONGEST_FAREWELL: Timespec = Timespec { tv_sec: 8, tv_nsec: 0 };

/// Dropping this closes the channel, which ends the child.
pub struct Child {
    pub pid: u32,
    handle: OwnedFd,
    channel: Channel,
}

impl Child {
    /// Ctrl-C and systemd signal both processes at once, and the parent still needs the child while it
    /// stops. So the child has these blocked.
    pub fn stop_signals() -> SigSet {
        SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])
    }

    /// Runs `work` in a copy of this process, which must have one thread. Returns this side's channel too.
    #[expect(unsafe_code, reason = "std has no fork")]
    pub fn fork(name: &CStr, work: impl FnOnce(Channel)) -> io::Result<(Self, Channel)> {
        confinement::require_one_thread()?;
        let (ours, theirs) = Channel::pair()?;
        let usual_mask = Self::stop_signals().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: there is no other thread, which could hold a lock that the copy would need.
        let ForkResult::Parent { child } = (unsafe { fork() })? else {
            drop(ours);
            // The name is only for `ps`.
            let _ = rustix::thread::set_name(name);
            work(theirs);
            std::process::exit(0);
        };
        usual_mask.thread_set_mask()?;
        let pid = Pid::from_raw(child.as_raw()).ok_or(io::ErrorKind::InvalidData)?;
        let handle = pidfd_open(pid, PidfdFlags::empty())?;
        Ok((Self { pid: child.as_raw() as u32, handle, channel: ours.try_clone()? }, ours))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.channel.close();
        let wait =
            || poll(&mut [PollFd::new(&self.handle, PollFlags::IN)], Some(&LONGEST_FAREWELL));
        if retry_on_intr(wait) == Ok(1) {
            // Otherwise init reaps it.
            let _ = waitid(WaitId::PidFd(self.handle.as_fd()), WaitIdOptions::EXITED);
        }
    }
}
