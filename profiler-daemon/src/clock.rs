//! The monotonic clock that samples and code events share, and its tie to the wall clock.

use renderprof_core::profile::UnixNs;
use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;

/// A reading of `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MonotonicNs(pub u64);

impl MonotonicNs {
    pub const MAX: Self = Self(u64::MAX);

    pub fn now() -> Self {
        Self(read(ClockId::Monotonic) as u64)
    }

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
    pub fn now() -> Self {
        // Being preempted between two readings would skew a single try.
        let tries = [(); 3].map(|()| {
            let (before, wall) = (read(ClockId::Monotonic), read(ClockId::Realtime));
            (read(ClockId::Monotonic) - before, wall - before)
        });
        Self(tries.into_iter().min().map_or(0, |(_, offset)| offset))
    }

    pub fn wall(self, time: MonotonicNs) -> UnixNs {
        UnixNs(self.0.saturating_add_unsigned(time.0))
    }

    pub fn monotonic(self, time: UnixNs) -> MonotonicNs {
        MonotonicNs(u64::try_from(time.0.saturating_sub(self.0)).unwrap_or(0))
    }
}

/// The wall-clock time at which the host booted.
pub fn boot_time() -> UnixNs {
    UnixNs(read(ClockId::Realtime) - read(ClockId::Boottime))
}

pub fn wall_time() -> UnixNs {
    UnixNs(read(ClockId::Realtime))
}

/// Sleep counts too.
pub fn uptime() -> Duration {
    Duration::from_nanos(read(ClockId::Boottime) as u64)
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
