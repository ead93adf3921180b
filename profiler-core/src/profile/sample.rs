//! One look at a thread. Every source yields these, and every analysis reads them.

use super::{Category, FrameId, Task, Thread, ThreadId, UnixNs, owner::OwnerPlace};
use serde::{Deserialize, Serialize};
use std::{
    ops::{AddAssign, Deref},
    sync::Arc,
};

/// What the thread was doing. Only the first is CPU time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SampleKind {
    #[default]
    Running,
    /// It was ready to run, but had no CPU. Its cgroup could not be read, so it is one of the two below.
    Waiting,
    /// It was asleep inside a task.
    Blocked,
    /// It was ready to run, while others had the CPUs.
    Starved,
    /// It was ready to run, but its cgroup had used up its quota.
    Throttled,
    /// It was not on a CPU, and the kernel keeps no scheduler statistics that would say why.
    OffCpu,
}

impl SampleKind {
    /// In the order of their numbers, which is part of the `.rprof` format.
    pub const ALL: [Self; 6] =
        [Self::Running, Self::Waiting, Self::Blocked, Self::Starved, Self::Throttled, Self::OffCpu];

    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Blocked => "blocked",
            Self::Starved => "starved",
            Self::Throttled => "throttled",
            Self::OffCpu => "off-cpu",
        }
    }
}

/// Nanoseconds of each [`SampleKind`] but CPU time. Field names are part of the format of history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Waits {
    pub waiting_ns: u64,
    pub blocked_ns: u64,
    pub starved_ns: u64,
    pub throttled_ns: u64,
    pub off_cpu_ns: u64,
}

impl Waits {
    /// Only the sample of a hang that began before sampling did is longer. It tells when its stall
    /// began, but in a sum it would count time from outside the range, and again after each restart.
    pub const LONGEST_IN_A_SUM_NS: u64 = 2_000_000_000;

    /// For sums.
    pub fn of(sample: &Measurement) -> Self {
        Self::lasting(sample.duration_ns.min(Self::LONGEST_IN_A_SUM_NS), sample)
    }

    pub fn of_whole(sample: &Measurement) -> Self {
        Self::lasting(sample.duration_ns, sample)
    }

    fn lasting(duration_ns: u64, sample: &Measurement) -> Self {
        let mut waits = Self::default();
        *match sample.kind {
            SampleKind::Running => return waits,
            SampleKind::Waiting => &mut waits.waiting_ns,
            SampleKind::Blocked => &mut waits.blocked_ns,
            SampleKind::Starved => &mut waits.starved_ns,
            SampleKind::Throttled => &mut waits.throttled_ns,
            SampleKind::OffCpu => &mut waits.off_cpu_ns,
        } = duration_ns.saturating_mul(sample.count);
        waits
    }

    /// Ready to run, for whatever reason it had no CPU.
    pub fn ready_ns(&self) -> u64 {
        self.waiting_ns.saturating_add(self.starved_ns).saturating_add(self.throttled_ns)
    }

    pub fn all_ns(&self) -> u64 {
        self.ready_ns().saturating_add(self.blocked_ns).saturating_add(self.off_cpu_ns)
    }
}

impl AddAssign for Waits {
    fn add_assign(&mut self, more: Self) {
        self.waiting_ns = self.waiting_ns.saturating_add(more.waiting_ns);
        self.blocked_ns = self.blocked_ns.saturating_add(more.blocked_ns);
        self.starved_ns = self.starved_ns.saturating_add(more.starved_ns);
        self.throttled_ns = self.throttled_ns.saturating_add(more.throttled_ns);
        self.off_cpu_ns = self.off_cpu_ns.saturating_add(more.off_cpu_ns);
    }
}

/// All of a sample but its thread and its stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Measurement {
    pub time: UnixNs,
    /// 1, unless the source has merged samples that have the same stack.
    pub count: u64,
    pub kind: SampleKind,
    /// The time that each of the `count` stands for. Zero if the source does not say.
    pub duration_ns: u64,
    /// `None` if it is not known.
    pub task: Option<Arc<Task>>,
    /// Tells that run of the task from the thread's others. Zero between tasks.
    pub task_id: u64,
    /// As it was found when the sample was taken. Without one, the stack decides.
    pub category: Option<Category>,
}

impl Measurement {
    /// Its row among tasks.
    pub fn task_kind(&self) -> &str {
        self.task.as_ref().map_or(Task::UNKNOWN, |task| &task.kind)
    }

    /// One sample of CPU time.
    pub fn running(time: UnixNs, duration_ns: u64) -> Self {
        let kind = SampleKind::Running;
        Self { time, count: 1, kind, duration_ns, task: None, task_id: 0, category: None }
    }
}

/// What a sample is charged to, besides its category.
#[derive(Clone, Copy, Debug)]
pub(super) struct Charges {
    pub owner: OwnerPlace,
    /// The depth of a handler's frame, or else the name of a bucket.
    pub handler: Result<usize, &'static str>,
}

/// A sample as a chunk lends it. It has the fields of its [`Measurement`] too.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub measurement: &'a Measurement,
    pub thread_id: ThreadId,
    pub thread: &'a Thread,
    /// Leaf first, as indices into the chunk's frames.
    pub stack: &'a [FrameId],
    /// Present if its chunk was classified.
    pub(super) charges: Option<&'a Charges>,
}

impl Deref for Sample<'_> {
    type Target = Measurement;

    fn deref(&self) -> &Measurement {
        self.measurement
    }
}
