//! When a thread was in a task, as the trace around a profile tells.

use std::ops::Range;

/// In microseconds.
#[derive(Default)]
pub struct Tasks {
    spans: Vec<Range<f64>>,
    /// The starts of those that have not ended.
    open: Vec<f64>,
}

impl Tasks {
    pub fn add(&mut self, task: Range<f64>) {
        self.spans.push(task);
    }

    pub fn begin(&mut self, time: f64) {
        self.open.push(time);
    }

    pub fn end(&mut self, time: f64) {
        self.spans.extend(self.open.pop().map(|start| start..time));
    }

    /// Call it once all are added. One task may have several events, one inside the other.
    pub fn merge(&mut self) {
        // The trace was stopped in the middle of these, as in a hang.
        self.spans.extend(self.open.drain(..).map(|start| start..f64::INFINITY));
        self.spans.sort_by(|one, other| one.start.total_cmp(&other.start));
        self.spans.dedup_by(|next, outer| {
            let is_inside = next.start < outer.end;
            outer.end = if is_inside { outer.end.max(next.end) } else { outer.end };
            is_inside
        });
    }

    /// The length of the task that ran at this time, or `None` if the thread was waiting.
    pub fn length_at(&self, time: f64) -> Option<f64> {
        let task = self.spans.get(self.spans.partition_point(|task| task.end < time))?;
        (task.start <= time).then_some(task.end - task.start)
    }
}
