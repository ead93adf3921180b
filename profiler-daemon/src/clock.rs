//! The monotonic clock that samples and code events share, and its tie to the wall clock.

use renderprof_core::profile::UnixNs;
use rustix::time::{ClockId, clock_gettime};
use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

/// A reading of `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MonotonicNs(pub u64);

impl MonotonicNs {
    pub const MAX: Self = Self(u64::MAX);

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos() as u64))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_nanos() as u64))
    }

    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// How far the wall clock is ahead of the monotonic one. It changes when the wall clock is
/// stepped and when the host sleeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WallOffset(pub i64);

impl WallOffset {
    pub fn wall(self, time: MonotonicNs) -> UnixNs {
        UnixNs(self.0.saturating_add_unsigned(time.0))
    }

    pub fn monotonic(self, time: UnixNs) -> MonotonicNs {
        MonotonicNs(u64::try_from(time.0.saturating_sub(self.0)).unwrap_or(0))
    }
}

/// All code outside `capture` reads the time from one of these, which is passed in. Its copies agree.
#[derive(Clone, Debug)]
pub struct Clock(Option<Arc<Mutex<Reading>>>);

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub now: MonotonicNs,
    pub wall_offset: WallOffset,
}

impl Clock {
    pub const SYSTEM: Self = Self(None);

    /// It shows whatever its owner last put in `reading`, as in a replay. Its host never sleeps.
    pub fn set_by_hand(reading: Arc<Mutex<Reading>>) -> Self {
        Self(Some(reading))
    }

    fn by_hand(&self) -> Option<Reading> {
        Some(*self.0.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn now(&self) -> MonotonicNs {
        self.by_hand().map_or_else(|| MonotonicNs(read(ClockId::Monotonic) as u64), |it| it.now)
    }

    pub fn wall_time(&self) -> UnixNs {
        let of_system = || UnixNs(read(ClockId::Realtime));
        self.by_hand().map_or_else(of_system, |it| it.wall_offset.wall(it.now))
    }

    /// Sleep counts too.
    pub fn uptime(&self) -> Duration {
        let of_system = || read(ClockId::Boottime) as u64;
        Duration::from_nanos(self.by_hand().map_or_else(of_system, |it| it.now.0))
    }

    pub fn wall_offset(&self) -> WallOffset {
        // Being preempted between two readings would skew a single try.
        let tries = [(); 3].map(|()| {
            let (before, wall) = (self.now(), self.wall_time());
            (self.now().since(before), wall.0.saturating_sub_unsigned(before.0))
        });
        WallOffset(tries.into_iter().min().map_or(0, |(_, offset)| offset))
    }

    /// The wall-clock time at which the host booted.
    pub fn boot_time(&self) -> UnixNs {
        self.wall_time().minus(self.uptime())
    }

    /// The uptime at a moment since which the host has not slept. It errs on the late side.
    pub fn uptime_at(&self, time: MonotonicNs) -> Duration {
        let ago = self.now().since(time);
        self.uptime().saturating_sub(ago)
    }
}

pub fn thread_cpu_time() -> Duration {
    Duration::from_nanos(read(ClockId::ThreadCPUTime) as u64)
}

/// The CPU time of this process.
pub fn own_cpu_time() -> Duration {
    Duration::from_nanos(read(ClockId::ProcessCPUTime) as u64)
}

fn read(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}
