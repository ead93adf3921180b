//! Runs capture and the pipeline on their own threads. `record` and the daemon differ
//! only in what they do with the chunks.

use crate::{
    capture::{self, Capture, Filter, KernelTrust},
    clock::{self, MonotonicNs},
    event::{Change, Event, Labelling, Pace},
    pipeline::{Pipeline, Report, Settings},
};
use renderprof_core::profile::{Chunk, UnixNs};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{io, sync::Arc, thread, time::Duration};
use tokio::sync::{mpsc, oneshot};

/// A consumer that falls further behind holds up naming, until samples are lost to the backlog.
const QUEUED_UPDATES: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Capture(#[from] capture::Error),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
    #[error("the thread that names frames has died")]
    Died,
}

/// What was sealed since the previous update.
pub struct Update {
    /// One for each second, with samples or without.
    pub chunks: Vec<Chunk>,
    pub report: Report,
    /// That of the thread that names frames, so far.
    pub cpu: Duration,
    pub is_last: bool,
}

enum Order {
    SetPeriod(Duration, oneshot::Sender<()>),
    Label(Event),
}

/// Changes a profiler while it runs. An order for one that has stopped is dropped.
#[derive(Clone)]
pub struct Controls {
    capture: Arc<Capture>,
    orders: mpsc::UnboundedSender<Order>,
}

impl Controls {
    fn send(&self, order: Order) {
        let _ = self.orders.send(order);
        self.capture.nudge();
    }

    /// Has each second sealed as it ends, for a while, even on a quiet host.
    pub fn nudge(&self) {
        self.capture.nudge();
    }

    pub fn dozed_after(&self, time: MonotonicNs) -> bool {
        self.capture.dozed_after(time)
    }

    /// The receiver learns when it has taken effect.
    pub fn set_period(&self, period: Duration) -> oneshot::Receiver<()> {
        let (done, receiver) = oneshot::channel();
        self.send(Order::SetPeriod(period, done));
        receiver
    }

    pub fn label(&self, pid: u32, labelling: Labelling) {
        let (time, change) = (MonotonicNs::now(), Change::Labelled(Box::new(labelling)));
        self.send(Order::Label(Event::Process { time, pid, change }));
    }
}

/// Sampling stops when this is dropped.
pub struct Profiler {
    pub controls: Controls,
    /// No sample is from before this.
    pub started: UnixNs,
    updates: mpsc::Receiver<Update>,
}

impl Profiler {
    /// When this returns, sampling has begun and the running processes are known.
    pub async fn start(
        frequency: u32,
        trust: KernelTrust,
        settings: Settings,
    ) -> Result<Self, Error> {
        capture::require_a_fit_host(trust)?;
        let (sender, updates) = mpsc::channel(QUEUED_UPDATES);
        let (report, start) = oneshot::channel();
        thread::Builder::new().name("naming".into()).spawn(move || {
            let reads_heap = settings.reads_heap;
            let mut pipeline = Pipeline::new(settings);
            pipeline.prepare();
            let started = clock::wall_time().floor(Duration::from_millis(1));
            match Capture::start(frequency, reads_heap) {
                Ok((capture, filter)) => {
                    pipeline.scan();
                    let (capture, (orders, queue)) = (Arc::new(capture), mpsc::unbounded_channel());
                    let kernel = Arc::clone(&capture);
                    pipeline.name_the_kernel_with(move |address| kernel.kernel_symbol(address));
                    let controls = Controls { capture: Arc::clone(&capture), orders };
                    if report.send(Ok(Self { controls, started, updates })).is_ok() {
                        name_batches(&capture, filter, pipeline, queue, &sender);
                    }
                }
                Err(error) => _ = report.send(Err(error)),
            }
        })?;
        let profiler = start.await.map_err(|_| Error::Died)??;
        let capture = Arc::clone(&profiler.controls.capture);
        thread::Builder::new().name("standby".into()).spawn(move || capture.stand_by())?;
        Ok(profiler)
    }

    /// Waits for the next second or so. Do not call it again after the last update.
    pub async fn next(&mut self) -> Result<Update, Error> {
        self.updates.recv().await.ok_or(Error::Died)
    }

    /// Stops sampling. All that was sampled still arrives, ending in a last update.
    pub fn stop(&self) {
        self.controls.capture.stop();
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        self.stop();
    }
}

fn name_batches(
    capture: &Capture,
    mut filter: Filter,
    mut pipeline: Pipeline,
    mut orders: mpsc::UnboundedReceiver<Order>,
    updates: &mpsc::Sender<Update>,
) {
    let (mut is_last, mut pace) = (false, Pace::Prompt);
    while !is_last {
        let Some(mut batch) = capture.next_batch(pace) else {
            pipeline.note_sizes_of_maps();
            continue;
        };
        is_last = batch.is_last;
        while let Ok(order) = orders.try_recv() {
            match order {
                Order::SetPeriod(period, done) => {
                    capture.set_period(period);
                    let _ = done.send(());
                }
                Order::Label(event) => batch.events.push(event),
            }
        }
        let output = pipeline.feed(batch);
        pace = output.pace;
        output.ignore.into_iter().for_each(|(pid, time)| filter.ignore(pid, time));
        output.allow.into_iter().for_each(|pid| filter.allow(pid));
        output.layouts.into_iter().for_each(|(pid, layout)| filter.set_layout(pid, layout));
        if let Some(report) = output.report {
            let update =
                Update { chunks: output.chunks, report, cpu: clock::thread_cpu_time(), is_last };
            is_last |= updates.blocking_send(update).is_err();
        }
    }
}

/// Each CPU, renderer and library takes descriptors. Children started later inherit the new limit.
pub fn allow_many_descriptors() {
    let most = getrlimit(Resource::Nofile).maximum;
    // On failure the old limit stands.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}
