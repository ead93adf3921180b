//! Tells a wait for a CPU that others had from one that a cgroup's quota caused. The scheduler counts
//! both as one, but the cgroup counts the second.

use crate::{
    clock::MonotonicNs,
    process::{Cgroup, Cgroups, Life},
};
use renderprof_core::profile::SampleKind;
use std::time::Duration;

/// The thread's count and the cgroup's are read at different times, but within this of each other.
const RECENT: Duration = Duration::from_millis(1500);

/// The sampler tells of each move to another cgroup, unless its ring is full.
const BETWEEN_LOOK_UPS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Throttling {
    /// The process's, and when that was looked up.
    cgroup: Option<(Cgroup, MonotonicNs)>,
    /// The cgroup, and its throttled time when it was last read.
    last: Option<(Cgroup, u64)>,
    read: MonotonicNs,
    last_gain_ns: u64,
    /// Throttled time that no wait has been charged with. `None` if it is not known.
    unclaimed_ns: Option<u64>,
}

impl Throttling {
    /// The process's cgroup, and its throttled time.
    fn current(
        &mut self,
        life: &Life,
        cgroups: &mut Cgroups,
        now: MonotonicNs,
    ) -> Option<(Cgroup, u64)> {
        let holds = |(_, found): &(Cgroup, MonotonicNs)| {
            life.last_move < *found && now.since(*found) < BETWEEN_LOOK_UPS
        };
        let known = self.cgroup.take().filter(holds);
        let (cgroup, found) = known.or_else(|| Some((cgroups.of(&life.dir)?, now)))?;
        let total = cgroups.throttled_ns(&cgroup, &life.dir.host, now)?;
        self.cgroup = Some((cgroup.clone(), found));
        Some((cgroup, total))
    }

    fn read(&mut self, life: &Life, cgroups: &mut Cgroups, now: MonotonicNs) {
        let is_recent = now.since(std::mem::replace(&mut self.read, now)) <= RECENT;
        let left = self.unclaimed_ns.filter(|_| is_recent).unwrap_or(0).min(self.last_gain_ns);
        let current = self.current(life, cgroups, now);
        let gain = match (&self.last, &current) {
            (Some((old, before)), Some((group, total))) if old == group => {
                total.checked_sub(*before)
            }
            (_, Some((_, 0))) => Some(0),
            _ => None,
        };
        self.unclaimed_ns = gain.map(|gain| gain.saturating_add(left));
        // After a quiet spell the gain may be long past, so later waits get none of it.
        self.last_gain_ns = gain.filter(|_| is_recent).unwrap_or(0);
        self.last = current.or(self.last.take());
    }

    /// Throttling up to now is no cause of the waits to come.
    pub fn begin_afresh(&mut self, life: &Life, cgroups: &mut Cgroups, now: MonotonicNs) {
        if now.since(self.read) > RECENT {
            self.read(life, cgroups, now);
            self.unclaimed_ns = self.last.as_ref().map(|_| 0);
        }
    }

    pub fn split(
        &mut self,
        wait_ns: u64,
        life: &Life,
        cgroups: &mut Cgroups,
        now: MonotonicNs,
    ) -> [(SampleKind, u64); 2] {
        if self.read != now {
            self.read(life, cgroups, now);
        }
        let Some(unclaimed) = &mut self.unclaimed_ns else {
            return [(SampleKind::Waiting, wait_ns), (SampleKind::Throttled, 0)];
        };
        let throttled = wait_ns.min(*unclaimed);
        *unclaimed -= throttled;
        [(SampleKind::Starved, wait_ns - throttled), (SampleKind::Throttled, throttled)]
    }
}
