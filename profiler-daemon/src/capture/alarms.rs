//! What cuts short the wait for the next drain.

use rustix::{
    event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd, poll},
    io::Result,
};
use std::{
    mem::MaybeUninit,
    os::fd::{AsFd, OwnedFd},
    time::Duration,
};

pub struct Alarms {
    epoll: OwnedFd,
    /// Becomes readable, for good, when capture is to stop.
    stop: OwnedFd,
    nudge: OwnedFd,
}

impl Alarms {
    pub fn new() -> Result<Self> {
        let alarms = Self {
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            stop: eventfd(0, EventfdFlags::CLOEXEC)?,
            nudge: eventfd(0, EventfdFlags::CLOEXEC)?,
        };
        alarms.add(&alarms.nudge)?;
        epoll::add(
            &alarms.epoll,
            &alarms.stop,
            epoll::EventData::new_u64(0),
            epoll::EventFlags::IN,
        )?;
        Ok(alarms)
    }

    /// It rings when the kernel sends a wake-up, and not merely while there is data to read.
    pub fn add(&self, source: impl AsFd) -> Result<()> {
        epoll::add(
            &self.epoll,
            source,
            epoll::EventData::new_u64(0),
            epoll::EventFlags::IN | epoll::EventFlags::ET,
        )
    }

    /// It rings when the other end of the socket is closed.
    pub fn add_hang_up(&self, socket: impl AsFd) -> Result<()> {
        epoll::add(&self.epoll, socket, epoll::EventData::new_u64(0), epoll::EventFlags::RDHUP)
    }

    /// Says whether any rang in time. A signal merely cuts the wait short.
    pub fn wait(&self, timeout: Duration) -> bool {
        let mut events = [MaybeUninit::uninit(); 64];
        epoll::wait(&self.epoll, &mut events, Some(&timespec(timeout)))
            .is_ok_and(|(rung, _)| !rung.is_empty())
    }

    /// Says whether capture is to stop.
    pub fn wait_for_stop(&self, timeout: Duration) -> bool {
        poll(&mut [PollFd::new(&self.stop, PollFlags::IN)], Some(&timespec(timeout))) == Ok(1)
    }

    pub fn stop(&self) {
        ring(&self.stop);
    }

    pub fn nudge(&self) {
        ring(&self.nudge);
    }
}

fn ring(counter: &OwnedFd) {
    // It fails only if the counter is full, which takes centuries.
    let _ = rustix::io::write(counter, &1_u64.to_ne_bytes());
}

fn timespec(duration: Duration) -> Timespec {
    duration.try_into().unwrap_or_default()
}
