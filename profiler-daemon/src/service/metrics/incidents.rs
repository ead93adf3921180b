//! The metrics of tasks, waits, stalls, memory and deaths.

use super::Page;
use crate::fleet::ExportedLabels;
use renderprof_core::{
    analysis::stalls::{self, Stall, StallFinder},
    profile::{Chunk, ExitReason, SampleKind, Task, Vitals, Waits},
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A kind of task may be named after any file of the browser's.
const MAX_TASK_KINDS: usize = 100;
const CAUSES: [&str; 5] = ["running", "starved", "throttled", "blocked", OPEN_CAUSE];
/// In place of `signal`, if the browser sent it. That is how renderers usually end.
const CLOSED: &str = "closed";
const OPEN_CAUSE: &str = "unknown";

/// By the values of the exported labels, and then of one more.
#[derive(Default)]
struct Sums(BTreeMap<Vec<String>, BTreeMap<&'static str, f64>>);

impl Sums {
    /// Prometheus sees no increase in a series that begins at 1, so all of `words` begin at 0.
    fn row(
        &mut self,
        labels: &[String],
        words: impl IntoIterator<Item = &'static str>,
    ) -> &mut BTreeMap<&'static str, f64> {
        self.0
            .entry(labels.to_vec())
            .or_insert_with(|| words.into_iter().map(|word| (word, 0.0)).collect())
    }

    fn add(&mut self, labels: &[String], word: &'static str, amount: f64) {
        *self.row(labels, []).entry(word).or_default() += amount;
    }

    fn rows(&self) -> impl Iterator<Item = (Vec<&str>, f64)> {
        self.0.iter().flat_map(|(labels, sums)| {
            sums.iter().map(|(word, sum)| {
                (labels.iter().map(String::as_str).chain([*word]).collect(), *sum)
            })
        })
    }

    fn total(&self) -> f64 {
        self.0.values().flat_map(BTreeMap::values).fold(0.0, |total, sum| total + sum)
    }
}

pub struct Incidents {
    finder: StallFinder,
    task_seconds: BTreeMap<String, f64>,
    wait_seconds: Sums,
    ended_stalls: Sums,
    stall_seconds: f64,
    ongoing_stalls: Sums,
    exits: Sums,
    /// The labels and the last vitals of each running process, by its identity.
    running: FxHashMap<(u32, i64), (Vec<String>, Vitals)>,
}

fn cause(stall: &Stall) -> &'static str {
    stall.cause().unwrap_or(OPEN_CAUSE)
}

impl Incidents {
    pub fn new() -> Self {
        let (
            task_seconds,
            wait_seconds,
            ended_stalls,
            stall_seconds,
            ongoing_stalls,
            exits,
            running,
        ) = Default::default();
        let finder = StallFinder::new(stalls::USUAL_LENGTH);
        Self {
            finder,
            task_seconds,
            wait_seconds,
            ended_stalls,
            stall_seconds,
            ongoing_stalls,
            exits,
            running,
        }
    }

    pub fn add(&mut self, chunk: &Chunk, labels: &mut ExportedLabels) {
        for sample in chunk.samples() {
            let (kind, seconds) = (
                sample.task.as_ref().map_or(Task::UNKNOWN, |it| &it.kind),
                sample.duration_ns as f64 / 1e9,
            );
            if let Some(sum) = self.task_seconds.get_mut(kind) {
                *sum += seconds;
            } else {
                let kind = if self.task_seconds.len() < MAX_TASK_KINDS { kind } else { "[other]" };
                *self.task_seconds.entry(kind.to_owned()).or_default() += seconds;
            }
        }
        for wait in chunk.waits() {
            self.wait_seconds.add(
                &labels.values(wait.thread),
                wait.kind.word(),
                Waits::of(&wait).all_ns() as f64 / 1e9,
            );
        }
        for (thread, vitals) in chunk.vitals() {
            let (values, identity) = (labels.values(thread), thread.process.identity());
            let reasons = ExitReason::ALL.into_iter().filter(|it| *it != ExitReason::Replaced);
            let exits = self.exits.row(&values, reasons.map(ExitReason::word).chain([CLOSED]));
            if let Some(exit) = &vitals.exit {
                let reason = if exit.is_closed_by_browser() { CLOSED } else { exit.reason.word() };
                exits.get_mut(reason).into_iter().for_each(|count| *count += 1.0);
                self.running.remove(&identity);
                continue;
            }
            self.wait_seconds
                .row(&values, [SampleKind::Starved, SampleKind::Throttled].map(SampleKind::word));
            if thread.process.runs_pages() {
                self.ended_stalls.row(&values, CAUSES);
            }
            self.running.insert(identity, (values, vitals.clone()));
        }
        self.running
            .retain(|_, (_, vitals)| chunk.span.end.since(vitals.time) <= Vitals::LONGEST_INTERVAL);

        for stall in self.finder.add(chunk) {
            self.ended_stalls.add(&labels.values(&stall.thread), cause(&stall), 1.0);
            self.stall_seconds += stall.length().as_secs_f64();
        }
        self.ongoing_stalls = Sums::default();
        self.ended_stalls.0.keys().for_each(|values| _ = self.ongoing_stalls.row(values, CAUSES));
        for stall in self.finder.open().filter(|stall| stall.is_ongoing_at(chunk.span.end)) {
            self.ongoing_stalls.add(&labels.values(&stall.thread), cause(&stall), 1.0);
        }
    }

    pub fn render(&self, page: &Page, labels: &ExportedLabels) -> prometheus::Result<()> {
        for (name, help, key, sums) in [
            (
                "wait_seconds_total",
                "Time that main threads were off the CPU.",
                "wait_kind",
                &self.wait_seconds,
            ),
            (
                "ended_stalls_total",
                "Stalls that have ended, by cause.",
                "stall_cause",
                &self.ended_stalls,
            ),
            (
                "ongoing_stalls",
                "Stalls that go on now, by cause.",
                "stall_cause",
                &self.ongoing_stalls,
            ),
            (
                "process_exits_total",
                "Processes that have ended, by reason.",
                "exit_reason",
                &self.exits,
            ),
        ] {
            page.add((name, help), &Vec::from_iter(labels.keys().chain([key])), sums.rows())?;
        }
        let tasks = self.task_seconds.iter().map(|(kind, seconds)| (vec![&**kind], *seconds));
        page.add(
            ("task_cpu_seconds_total", "Profiled CPU time, by kind of task."),
            &["task"],
            tasks,
        )?;

        let mut memory = BTreeMap::<_, [f64; 2]>::new();
        for (values, vitals) in self.running.values() {
            let ([sum, largest], bytes) =
                (memory.entry(values).or_default(), vitals.memory_bytes as f64);
            (*sum, *largest) = (*sum + bytes, largest.max(bytes));
        }
        let about = [
            ("process_memory_bytes", "Resident memory of all processes."),
            ("largest_process_memory_bytes", "That of the largest."),
        ];
        for (index, about) in about.into_iter().enumerate() {
            let rows = memory
                .iter()
                .map(|(values, it)| (values.iter().map(String::as_str).collect(), it[index]));
            page.add(about, &Vec::from_iter(labels.keys()), rows)?;
        }
        let left_behind = self.running.values().filter(|(_, vitals)| vitals.is_left_behind).count();
        for (name, help, value) in [
            ("stalls_total", "Stalls of over a second that have ended.", self.ended_stalls.total()),
            ("stall_seconds_total", "The length of those stalls.", self.stall_seconds),
            (
                "stalled_renderers",
                "Renderers that are in a stall now.",
                self.ongoing_stalls.total(),
            ),
            (
                "browsers_left_behind",
                "Running browsers whose launcher has ended.",
                left_behind as f64,
            ),
        ] {
            page.add((name, help), &[], [(Vec::new(), value)])?;
        }
        Ok(())
    }
}
