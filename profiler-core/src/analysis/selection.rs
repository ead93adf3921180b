//! Narrows a source by time, process, page, label, category and task.

use crate::profile::{Category, Chunk, Marker, Process, Sample, Thread, UnixNs, Vitals};
use std::{ops::Range, time::Duration};

/// The default selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub since: Option<UnixNs>,
    /// Not included.
    pub until: Option<UnixNs>,
    /// Any of these.
    pub pids: Vec<u32>,
    pub tid: Option<u32>,
    /// Any of these.
    pub pages: Vec<String>,
    /// All of these.
    pub labels: Vec<(String, String)>,
    /// These two are facts of single samples, so no sums can be selected by them.
    pub category: Option<Category>,
    pub task: Option<String>,
}

impl Selection {
    pub fn times(&self) -> Range<UnixNs> {
        self.since.unwrap_or(UnixNs(i64::MIN))..self.until.unwrap_or(UnixNs(i64::MAX))
    }

    pub fn needs_stacks(&self) -> bool {
        self.category.is_some() || self.task.is_some()
    }

    pub fn includes_every_thread(&self) -> bool {
        self.pids.is_empty()
            && self.tid.is_none()
            && self.pages.is_empty()
            && self.labels.is_empty()
    }

    /// Keeps what lies in the marker's window, both ends included, on its thread.
    pub fn narrow_to(&mut self, Marker { span, thread, .. }: &Marker) {
        self.since = self.since.max(Some(span.start));
        self.until = Some(self.times().end.min(span.end.plus(Duration::from_nanos(1))));
        if let Some((pid, tid)) = *thread {
            (self.pids, self.tid) = (vec![pid], Some(tid));
        }
    }

    pub fn overlaps(&self, span: &Range<UnixNs>) -> bool {
        self.since.is_none_or(|since| since < span.end)
            && self.until.is_none_or(|until| span.start < until)
    }

    pub fn includes(&self, process: &Process) -> bool {
        (self.pids.is_empty() || self.pids.contains(&process.pid))
            && self.labels.iter().all(|(key, value)| process.label_or_its_lack(key) == value)
    }

    pub fn includes_thread(&self, thread: &Thread) -> bool {
        self.includes(&thread.process)
            && self.tid.is_none_or(|tid| tid == thread.tid)
            && (self.pages.is_empty()
                || self.pages.iter().any(|page| page == thread.page_or_its_lack()))
    }

    /// Those of CPU time.
    pub fn samples<'a>(&'a self, chunk: &'a Chunk) -> impl Iterator<Item = Sample<'a>> {
        self.filter(chunk, chunk.samples())
    }

    pub fn samples_and_waits<'a>(&'a self, chunk: &'a Chunk) -> impl Iterator<Item = Sample<'a>> {
        self.filter(chunk, chunk.samples_and_waits())
    }

    pub fn vitals<'a>(
        &'a self,
        chunk: &'a Chunk,
    ) -> impl Iterator<Item = (&'a Thread, &'a Vitals)> {
        chunk
            .vitals()
            .filter(|(thread, it)| self.includes_thread(thread) && self.times().contains(&it.time))
    }

    fn filter<'a>(
        &'a self,
        chunk: &'a Chunk,
        samples: impl Iterator<Item = Sample<'a>>,
    ) -> impl Iterator<Item = Sample<'a>> {
        let threads: Vec<bool> =
            chunk.threads().iter().map(|thread| self.includes_thread(thread)).collect();
        samples.filter(move |sample| {
            threads[sample.thread_id.0 as usize]
                && self.since.is_none_or(|since| since <= sample.time)
                && self.until.is_none_or(|until| sample.time < until)
                && self.category.is_none_or(|category| category == chunk.category(sample))
                && self.task.as_ref().is_none_or(|task| task == sample.task_kind())
        })
    }
}
