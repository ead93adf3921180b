//! When a thread was in a task, as the trace around a profile tells.

use std::ops::Range;

/// In microseconds.
#[derive(Default)]
pub struct Tasks(Vec<Range<f64>>);

impl Tasks {
    pub fn add(&mut self, task: Range<f64>) {
        self.0.push(task);
    }

    /// Call it once all are added. One task may have several events, one inside the other.
    pub fn merge(&mut self) {
        self.0.sort_by(|one, other| one.start.total_cmp(&other.start));
        self.0.dedup_by(|next, outer| {
            let is_inside = next.start < outer.end;
            outer.end = if is_inside { outer.end.max(next.end) } else { outer.end };
            is_inside
        });
    }

    /// The length of the task that ran at this time, or `None` if the thread was waiting.
    pub fn length_at(&self, time: f64) -> Option<f64> {
        let task = self.0.get(self.0.partition_point(|task| task.end < time))?;
        (task.start <= time).then_some(task.end - task.start)
    }
}
