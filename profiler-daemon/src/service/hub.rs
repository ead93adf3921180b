//! What the calls share: the live feed of chunks, history, the rate and the latest report.

use super::{metrics::Metrics, query_budget::QueryBudget};
use crate::{
    budget::Budget,
    capture::frequency_of,
    clock::{self, Clock, MonotonicNs},
    fleet::Pusher,
    history::{History, HistoryWriter},
    pipeline::{self, Report},
    process::SharedHost,
    seconds::{Controls, Seconds, Update},
};
use renderprof_core::{
    analysis::Selection,
    profile::{Chunk, Process, UnixNs},
};
use renderprof_proto as proto;
use renderprof_proto::wire;
use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::sync::{Semaphore, broadcast, oneshot, watch};
use tonic::Status;

/// How many seconds a client may fall behind before it misses some. Those that were sealed
/// together count as one.
const FEED_SECONDS: usize = 16;
/// More wait for their turn.
const MAX_CALLS_TO_LABEL: usize = 64;
/// Of history's end, behind the clock.
const USUAL_LAG: Duration = Duration::from_millis(1100);
/// A second may wait so long for its names. A daemon that is further behind was held up.
pub const LONGEST_USUAL_LAG: Duration = Duration::from_secs(4);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// Chunks that were sealed together, each with the number of samples taken before it. That lets a
/// subscriber that fell behind say exactly how many it missed.
type Numbered = VecDeque<(u64, Arc<Chunk>)>;

struct State {
    report: Report,
    budget: Budget,
    feed: Option<broadcast::Sender<Numbered>>,
    taken: u64,
    last_update: MonotonicNs,
}

pub struct Hub {
    pub history: Arc<History>,
    pub writer: Arc<HistoryWriter>,
    pub controls: Arc<dyn Controls>,
    pub host: SharedHost,
    pub clock: Clock,
    helper_pid: Option<u32>,
    pub labelling: Arc<Semaphore>,
    pub queries: Arc<QueryBudget>,
    /// All samples from before this time have gone to the feed.
    pub sealed_until: watch::Sender<MonotonicNs>,
    pub pushers: Vec<Pusher>,
    /// Only if there is an address for HTTP.
    metrics: Option<Mutex<Metrics>>,
    pub started: UnixNs,
    state: Mutex<State>,
}

fn taken(chunk: &Chunk) -> u64 {
    chunk.samples().len() as u64 + chunk.lost
}

pub fn stopping() -> Status {
    Status::unavailable("the daemon is stopping")
}

static RUN_ID: std::sync::LazyLock<u64> = std::sync::LazyLock::new(run_id);

fn run_id() -> u64 {
    crate::key::random().map_or(0, |bytes| u128::from_le_bytes(bytes) as u64)
}

impl Hub {
    pub fn new(
        history: Arc<History>,
        writer: HistoryWriter,
        seconds: &Seconds,
        host: SharedHost,
        budget: Budget,
        pushers: Vec<Pusher>,
        metrics: Option<Metrics>,
    ) -> Self {
        let (feed, clock) = (Some(broadcast::Sender::new(FEED_SECONDS)), host.clock().clone());
        Self {
            history,
            writer: Arc::new(writer),
            controls: Arc::clone(&seconds.controls),
            helper_pid: seconds.helper_pid,
            labelling: Arc::new(Semaphore::new(MAX_CALLS_TO_LABEL)),
            queries: Arc::default(),
            sealed_until: watch::Sender::default(),
            pushers,
            metrics: metrics.map(Mutex::new),
            started: clock.wall_time(),
            state: Mutex::new(State {
                report: Report::default(),
                budget,
                feed,
                taken: 0,
                last_update: clock.now(),
            }),
            clock,
            host,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn with_metrics<Value>(&self, action: impl FnOnce(&mut Metrics) -> Value) -> Option<Value> {
        Some(action(&mut self.metrics.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    fn stuck_reason(&self) -> Option<String> {
        let is_stuck = self.state().last_update.plus(LONGEST_SILENCE) < self.clock.now();
        is_stuck.then(|| format!("no second has been sealed for {LONGEST_SILENCE:?}"))
    }

    /// Why the daemon is not doing its work. An engine that is down is no such cause.
    pub fn ailment(&self) -> Option<String> {
        self.stuck_reason()
            .or_else(|| Some(format!("history can't be written: {}", self.history.write_error()?)))
    }

    pub fn publish(&self, Update { chunks, mut report, cpu, .. }: Update) {
        self.with_metrics(|metrics| chunks.iter().for_each(|chunk| metrics.add(chunk)));
        let mut state = self.state();
        state.last_update = self.clock.now();
        for diagnosis in report.diagnoses.iter().filter(|it| !pipeline::is_normal(it)) {
            if !state.report.diagnoses.iter().any(|known| known.code == diagnosis.code) {
                tracing::warn!("some frames have no name: {}", diagnosis.message);
            }
        }
        let chunks: Vec<_> = chunks.into_iter().map(Arc::new).collect();
        let mut numbered = Numbered::new();
        for chunk in chunks.iter().filter(|chunk| !chunk.is_empty()) {
            numbered.push_back((state.taken, Arc::clone(chunk)));
            state.taken += taken(chunk);
        }
        let sealed_until = chunks.last().map(|last| {
            MonotonicNs(last.monotonic_start_ns).plus(last.span.end.since(last.span.start))
        });
        self.writer.store(chunks);
        if let Some(feed) = state.feed.as_ref().filter(|_| !numbered.is_empty()) {
            // It fails only when nobody is watching.
            let _ = feed.send(numbered);
        }
        sealed_until.into_iter().for_each(|time| _ = self.sealed_until.send_replace(time));
        if let Some(labels) = report.running_labels.take() {
            self.writer.set_running_labels(labels);
        }
        state.report = report;
        self.keep_to(&mut state.budget, cpu + self.writer.progress.borrow().cpu);
    }

    /// Queries are left out of the budget, since they must never cost samples.
    fn keep_to(&self, budget: &mut Budget, cpu: Duration) {
        let before = budget.interval;
        let Some(used) = budget.observe(self.clock.now(), cpu) else { return };
        drop(self.controls.set_period(budget.interval));
        let (used, allowed) = (100.0 * used, 100.0 * budget.allowed);
        let frequency = frequency_of(budget.interval);
        if budget.interval > before {
            tracing::warn!(
                "lowering the rate to {frequency} Hz: sampling took {used:.2}% of a CPU, and \
                 cpu_budget_percent is {allowed}"
            );
        } else {
            tracing::info!("raising the rate to {frequency} Hz, as the CPU budget has room again");
        }
    }

    /// Says whether all samples from before `time` were stored within the timeout.
    pub async fn wait_until_stored(&self, time: MonotonicNs, timeout: Duration) -> bool {
        let mut progress = self.writer.progress.clone();
        let stored = progress.wait_for(|progress| progress.stored_until >= time);
        tokio::time::timeout(timeout, stored).await.is_ok()
    }

    /// On a quiet host, history's end lags until someone asks. After a hold-up it soon catches up.
    pub async fn catch_up(&self) {
        let usual_end = self.clock.now().minus(USUAL_LAG);
        let lag = self.clock.now().since(self.writer.progress.borrow().stored_until);
        if self.controls.dozed_after(usual_end) || lag > LONGEST_USUAL_LAG {
            self.controls.nudge();
            self.wait_until_stored(usual_end, USUAL_LAG).await;
        }
    }

    /// Waits a few seconds at the most for all samples from before `time`, or from before now.
    pub async fn catch_up_to(&self, time: UnixNs) {
        let time = self.clock.now().minus(self.clock.wall_time().since(time));
        if self.writer.progress.borrow().stored_until < time {
            self.controls.nudge();
            self.wait_until_stored(time, LONGEST_USUAL_LAG).await;
        }
    }

    /// Returns the interval that was wanted before, and what tells when the new one holds.
    pub fn set_interval(&self, interval: Duration) -> (Duration, oneshot::Receiver<()>) {
        let budget = &mut self.state().budget;
        let previous = std::mem::replace(budget, Budget::new(budget.allowed, interval)).wanted;
        tracing::info!("sampling at {} Hz, as a client asks", frequency_of(interval));
        (previous, self.controls.set_period(interval))
    }

    pub fn running(&self) -> Vec<Arc<Process>> {
        self.state().report.processes.iter().map(|report| Arc::clone(&report.process)).collect()
    }

    pub fn processes(&self, selection: &Selection) -> Vec<proto::ProcessStatus> {
        let state = self.state();
        let selected =
            state.report.processes.iter().filter(|report| selection.includes(&report.process));
        let processes = selected.map(|report| proto::ProcessStatus {
            process: Some(wire::encode_process(&report.process)),
            samples: report.samples,
            unnamed_samples: report.unnamed_samples,
            name_sources: report.name_sources.clone(),
            diagnoses: report.diagnoses.clone(),
            layers: report.layers.iter().map(|layer| (*layer).to_owned()).collect(),
            build: report.build.clone(),
            failed_checks: report.failed_checks.clone(),
        });
        processes.collect()
    }

    /// Its CPU time, and the memory that it does not share with this process through their executable.
    fn cost_of_the_helper(&self) -> Option<(Duration, u64)> {
        let helper = procfs::process::Process::new(self.helper_pid? as i32).ok()?;
        let (times, memory) = (helper.stat().ok()?, helper.statm().ok()?);
        let milliseconds = (times.utime + times.stime) * 1000 / procfs::ticks_per_second();
        let pages = memory.resident.saturating_sub(memory.shared);
        Some((Duration::from_millis(milliseconds), pages * procfs::page_size()))
    }

    /// It reads files.
    pub fn status(&self) -> proto::GetStatusResponse {
        let history =
            super::coverage::encode_holdings(self.history.holdings(), self.history.limits);
        let memory = procfs::process::Process::myself().and_then(|process| process.statm());
        let (helper_cpu, helper_bytes) = self.cost_of_the_helper().unwrap_or_default();
        let stuck_reason = self.stuck_reason().unwrap_or_default();
        let State { report, budget, .. } = &*self.state();
        proto::GetStatusResponse {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            start_time: Some(wire::timestamp(self.started)),
            frequency_hz: frequency_of(budget.interval),
            wanted_frequency_hz: frequency_of(budget.wanted),
            cpu_budget_percent: 100.0 * budget.allowed,
            samples: Some(report.samples.clone()),
            diagnoses: report.diagnoses.clone(),
            held_since: history.stacks_since,
            history: Some(history),
            cpu_time: (clock::own_cpu_time() + helper_cpu).try_into().ok(),
            resident_bytes: memory.map_or(0, |memory| memory.resident * procfs::page_size())
                + helper_bytes,
            damaged_records: report.damaged_records,
            lost_process_events: report.lost_process_events,
            pushes: self.pushers.iter().map(Pusher::status).collect(),
            run_id: *RUN_ID,
            stuck_reason,
        }
    }

    pub fn subscribe(&self) -> Result<Subscription, Status> {
        let state = self.state();
        let feed = state.feed.as_ref().ok_or_else(stopping)?.subscribe();
        Ok(Subscription { feed, unread: Numbered::new(), taken: state.taken })
    }

    pub fn end_streams(&self) {
        self.state().feed = None;
    }
}

pub struct Subscription {
    feed: broadcast::Receiver<Numbered>,
    unread: Numbered,
    taken: u64,
}

impl Subscription {
    /// The next chunk, and the samples missed since the previous one, its own lost ones included.
    pub async fn next(&mut self) -> Option<(Arc<Chunk>, u64)> {
        loop {
            if let Some((before, chunk)) = self.unread.pop_front() {
                let missed = before - self.taken + chunk.lost;
                self.taken = before + taken(&chunk);
                return Some((chunk, missed));
            }
            match self.feed.recv().await {
                Ok(numbered) => self.unread = numbered,
                Err(broadcast::error::RecvError::Lagged(_)) => {}
                Err(broadcast::error::RecvError::Closed) => return None,
            }
        }
    }
}
