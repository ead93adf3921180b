//! Which counts of handlers are shown, and how those of a step look.

use crate::output;
use renderprof_core::{
    analysis::series::Interval, profile::handlers::is_shown_by_default, text::counted,
};
use renderprof_query::at_most;
use renderprof_query::time_text;
use serde::Serialize;
use std::io;

pub struct Shown {
    /// Also the samples outside handlers.
    pub all_buckets: bool,
    pub limit: usize,
    pub hosts: bool,
}

/// The field names are a stable interface.
#[derive(Serialize)]
pub struct Step {
    start_time: String,
    end_time: String,
    pid: u32,
    process_type: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    host: String,
    /// All of the process's samples in the step, shown or not.
    samples: u64,
    counts: Vec<Count>,
    #[serde(skip)]
    heading: String,
}

#[derive(Serialize)]
struct Count {
    handler: String,
    samples: u64,
}

impl Shown {
    pub fn rows<Count>(
        &self,
        rows: impl IntoIterator<Item = (impl AsRef<str>, Count)>,
    ) -> impl Iterator<Item = (String, Count)> {
        let is_shown = |name: &str| self.all_buckets || is_shown_by_default(name);
        let rows = rows.into_iter().filter(move |(name, _)| is_shown(name.as_ref()));
        rows.map(|(name, count)| (name.as_ref().to_owned(), count)).take(at_most(self.limit))
    }

    pub fn step(&self, Interval { span, process, counts, .. }: &Interval) -> Step {
        let rows =
            Vec::from_iter(counts.rows().into_iter().map(|(name, count)| (name, count.samples)));
        let host = if self.hosts { format!("{}  ", process.host()) } else { String::new() };
        let samples = rows.iter().map(|(_, samples)| *samples).fold(0, u64::saturating_add);
        Step {
            start_time: time_text::rfc3339(span.start),
            end_time: time_text::rfc3339(span.end),
            pid: process.pid,
            process_type: process.process_type.clone(),
            host: process.host().to_owned(),
            samples,
            counts: self.rows(rows).map(|(handler, samples)| Count { handler, samples }).collect(),
            heading: format!(
                "{}  {host}{}  {}:",
                time_text::local_time(span.start),
                process.title(),
                counted(samples, "sample")
            ),
        }
    }
}

impl Step {
    /// One line, if there is a count to show.
    pub fn print(&self) -> io::Result<()> {
        let counts: Vec<_> = self
            .counts
            .iter()
            .map(|count| format!("{} {}", count.handler, count.samples))
            .collect();
        if counts.is_empty() {
            return Ok(());
        }
        output::print(output::table::fit_line(&format!("{} {}", self.heading, counts.join(", "))))
    }
}
