//! Finds stalls: the tasks that kept a renderer's main thread for long, whatever it did meanwhile.

mod busy_stretch;
mod tally;

use super::{Count, Selection};
use crate::profile::{Chunk, Frame, FrameKind, Sample, SampleKind, Task, Thread, UnixNs, Waits};
use busy_stretch::BusyStretch;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::{ops::Range, sync::Arc, time::Duration};
use tally::{Entry, Tally};

/// What makes a task a stall, unless another length is asked for.
pub const USUAL_LENGTH: Duration = Duration::from_secs(1);
/// A stall that goes on has a sample within this time of each second's end.
pub const PAUSE: Duration = Duration::from_millis(150);
/// A task is over once it has had no sample for so long. Others may run inside it, as under a debugger.
const TASK_SILENCE: Duration = Duration::from_secs(2);

/// Field names are part of the format of history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stall {
    pub span: Range<UnixNs>,
    /// With the page and labels that it had for most of its time.
    pub thread: Thread,
    pub count: Count,
    /// The one with the most of the time that the cause is about. A row such as `[layout]` has only its name.
    pub function: Frame,
    pub function_samples: u64,
    /// Zero in stalls from history of format version 1.
    #[serde(default)]
    pub function_cpu_ns: u64,
    #[serde(default)]
    pub function_waits_ns: u64,
    /// `None` if tasks could not be read. It is then a stretch in which the thread stayed on the CPU.
    #[serde(default)]
    pub task: Option<Task>,
    #[serde(default)]
    pub waits: Waits,
}

impl Stall {
    pub fn length(&self) -> Duration {
        self.span.end.since(self.span.start)
    }

    /// What the thread was for most of its time. Two of the kinds leave the cause open.
    fn main_kind(&self) -> SampleKind {
        let Waits { waiting_ns, blocked_ns, starved_ns, throttled_ns, off_cpu_ns } = self.waits;
        let ready = match starved_ns.abs_diff(throttled_ns) > waiting_ns {
            true if throttled_ns > starved_ns => SampleKind::Throttled,
            true => SampleKind::Starved,
            false => SampleKind::Waiting,
        };
        let kinds = [
            (off_cpu_ns, SampleKind::OffCpu),
            (self.waits.ready_ns(), ready),
            (blocked_ns, SampleKind::Blocked),
            (self.count.cpu_ns, SampleKind::Running),
        ];
        kinds.into_iter().max_by_key(|(time, _)| *time).map_or(ready, |(_, kind)| kind)
    }

    /// `running`, `starved`, `throttled` or `blocked`, or else why that is left open.
    pub fn cause(&self) -> Result<&'static str, &'static str> {
        match self.main_kind() {
            SampleKind::Waiting => {
                Err("it waited for a CPU, but its cgroup's cpu.stat could not be \
                read, so it may have been starved or throttled")
            }
            SampleKind::OffCpu => Err("it was off the CPU, but the kernel keeps no scheduler \
                statistics (CONFIG_SCHED_INFO), so it may have been waiting or blocked"),
            kind => Ok(kind.word()),
        }
    }

    /// The part of its time that passed in its function.
    pub fn function_share(&self) -> f64 {
        let own = self.function_cpu_ns.saturating_add(self.function_waits_ns);
        match own {
            0 => self.function_samples as f64 / self.count.samples.max(1) as f64,
            _ => own as f64 / self.count.cpu_ns.saturating_add(self.waits.all_ns()).max(1) as f64,
        }
    }

    /// Whether it still went on at `end`, which is the end of a second.
    pub fn is_ongoing_at(&self, end: UnixNs) -> bool {
        self.span.end.plus(PAUSE) > end
    }

    /// A stall is selected whole, or not at all.
    pub fn is_in(&self, selection: &Selection) -> bool {
        let kind = self.task.as_ref().map_or(Task::UNKNOWN, |task| &task.kind);
        selection.overlaps(&self.span)
            && selection.includes_thread(&self.thread)
            && selection.task.as_ref().is_none_or(|task| task == kind)
    }
}

struct TaskRun {
    task: Arc<Task>,
    span: Range<UnixNs>,
    first_sample: UnixNs,
    /// Other tasks have run inside it.
    is_outer: bool,
    tally: Tally,
}

impl TaskRun {
    fn stall(&self, longer_than: Duration) -> Option<Stall> {
        let length = Some(self.span.end.since(self.span.start)).filter(|it| *it > longer_than)?;
        // Waits come from the scheduler's own accounts, so the rest is more exact than the samples.
        let Tally { count, mut waits, .. } = self.tally;
        let rest_ns = (length.as_nanos() as u64).saturating_sub(waits.all_ns());
        let cpu_ns = match () {
            // Those accounts break off at each inner task, for which this one waits.
            () if self.is_outer => {
                waits.blocked_ns += rest_ns.saturating_sub(count.cpu_ns);
                rest_ns.min(count.cpu_ns)
            }
            () if count.samples == 0 => 0,
            () => rest_ns,
        };
        let stall = self.tally.stall(self.span.clone(), cpu_ns, waits)?;
        Some(Stall { task: Some(Task::clone(&self.task)), ..stall })
    }
}

/// A sample stands for the time before it.
fn start_of(sample: &Sample<'_>) -> UnixNs {
    UnixNs(sample.time.0.saturating_sub_unsigned(sample.duration_ns))
}

pub struct StallFinder {
    longer_than: Duration,
    /// By the identity of the process, and the id of the task.
    tasks: HashMap<((u32, i64), u64), TaskRun>,
    /// For each process, the time and the task of its latest sample of CPU time.
    latest_ticks: HashMap<(u32, i64), (UnixNs, u64)>,
    /// For samples whose task is not known.
    stretches: HashMap<(u32, i64), BusyStretch>,
}

impl StallFinder {
    pub fn new(longer_than: Duration) -> Self {
        let (tasks, latest_ticks, stretches) = Default::default();
        Self { longer_than, tasks, latest_ticks, stretches }
    }

    /// Chunks must come in order of time. Returns the stalls that are over.
    pub fn add(&mut self, chunk: &Chunk) -> Vec<Stall> {
        // More of this chunk's span may follow in the next.
        let (now, longer_than) = (chunk.span.start, self.longer_than);
        let over = self.stretches.extract_if(|_, stretch| stretch.is_over(now));
        let mut ended: Vec<_> = over.filter_map(|(_, over)| over.stall(longer_than)).collect();
        // The clock may have been set back.
        let is_silent = |run: &TaskRun| {
            now.since(run.span.end).max(run.span.end.since(chunk.span.end)) > TASK_SILENCE
        };
        let over = self.tasks.extract_if(|_, run| is_silent(run));
        ended.extend(over.filter_map(|(_, over)| over.stall(longer_than)));
        self.latest_ticks
            .retain(|_, (time, _)| now.since(*time).max(time.since(now)) <= TASK_SILENCE);

        let main_thread =
            |thread: &Thread| thread.may_run_a_page().then(|| Arc::new(thread.clone()));
        let threads = Vec::from_iter(chunk.threads().iter().map(main_thread));
        let mut buckets = HashMap::default();
        // Samples that were added up have lost their times.
        for sample in chunk.samples_and_waits().filter(|it| it.duration_ns > 0 && it.count == 1) {
            let Some(thread) = &threads[sample.thread_id.0 as usize] else { continue };
            let function = match chunk.owner(&sample).function() {
                Ok((depth, _)) => &chunk.frames()[sample.stack[depth].index()],
                Err(name) => buckets
                    .entry(name)
                    .or_insert_with(|| Arc::new(Frame::named(FrameKind::Unknown, name))),
            };
            let (entry, identity) =
                (Entry::of(&sample, thread, function), thread.process.identity());
            match &sample.task {
                Some(task) if sample.task_id != 0 => {
                    let span = start_of(&sample)..sample.time;
                    let new = || TaskRun {
                        task: Arc::clone(task),
                        span: span.clone(),
                        first_sample: sample.time,
                        is_outer: false,
                        tally: Tally::default(),
                    };
                    let run = self.tasks.entry((identity, sample.task_id)).or_insert_with(new);
                    run.span = run.span.start.min(span.start)..run.span.end.max(span.end);
                    run.first_sample = run.first_sample.min(sample.time);
                    let latest = self.latest_ticks.get(&identity);
                    run.is_outer |= latest.is_some_and(|&(time, task_id)| {
                        task_id != sample.task_id && run.first_sample < time && time < sample.time
                    });
                    run.tally.add(&entry);
                    if sample.kind == SampleKind::Running {
                        self.latest_ticks.insert(identity, (sample.time, sample.task_id));
                    }
                }
                None if sample.kind == SampleKind::Running
                    && !chunk.stack(&sample).next().is_some_and(Frame::may_be_idle) =>
                {
                    let new = || BusyStretch::starting_at(start_of(&sample));
                    let stretch = self.stretches.entry(identity).or_insert_with(new);
                    if !stretch.may_take(sample.time) {
                        ended.extend(std::mem::replace(stretch, new()).stall(longer_than));
                    }
                    stretch.add(sample.time, entry);
                }
                _ => {}
            }
        }
        ended
    }

    /// Those that may yet grow.
    pub fn open(&self) -> impl Iterator<Item = Stall> {
        let stretches = self.stretches.values().filter_map(|it| it.stall(self.longer_than));
        stretches.chain(self.tasks.values().filter_map(|run| run.stall(self.longer_than)))
    }
}
