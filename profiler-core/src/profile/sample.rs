//! One look at a thread. Every source yields these, and every analysis reads them.

use super::{Category, FrameId, Thread, ThreadId, UnixNs, owner::OwnerPlace};
use serde::{Deserialize, Serialize};
use std::{ops::Deref, sync::Arc};

/// What the thread was doing. Only the first is CPU time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SampleKind {
    #[default]
    Running,
    /// It was ready to run, but had no CPU.
    Waiting,
    /// It was asleep inside a task.
    Blocked,
}

impl SampleKind {
    /// In the order of their numbers, which is part of the `.rprof` format.
    pub const ALL: [Self; 3] = [Self::Running, Self::Waiting, Self::Blocked];

    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Blocked => "blocked",
        }
    }
}

/// A sort of task that Chrome's threads run. Field names are part of the `.rprof` format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    /// In plain words, such as `timer`.
    pub kind: String,
    /// The source file of Chromium that posted it.
    pub posted_from: String,
    /// The Mojo interface that it serves, if any.
    pub interface: String,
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
    /// `None` between tasks, and if the source does not say.
    pub task: Option<Arc<Task>>,
    /// Tells that run of the task from the thread's others.
    pub task_id: u64,
    /// As it was found when the sample was taken. Without one, the stack decides.
    pub category: Option<Category>,
}

impl Measurement {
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
