//! Runs the recorder on a thread of its own, so that a slow disk holds up nothing else.

use super::{History, Recorder};
use crate::clock::{self, MonotonicNs};
use renderprof_core::{
    profile::{Chunk, UnixNs},
    store::{
        self,
        ledger::{LateLabel, ProcessLabels},
    },
};
use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

/// Past this, seconds are left out of history. Those that were sealed together, as after a
/// hold-up of naming, count as one: they say nothing of the disk, and the backlog limits them.
const QUEUED_SECONDS: usize = 16;

enum Task {
    Store(Vec<Arc<Chunk>>, OwnedSemaphorePermit),
    MarkGap,
    LateLabels(Vec<LateLabel>, Box<dyn FnOnce(Result<(), store::Error>) + Send>),
    Close(oneshot::Sender<()>),
}

#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// All samples from before this time are in history, or never will be.
    pub stored_until: MonotonicNs,
    /// The thread's.
    pub cpu: Duration,
}

pub struct HistoryWriter {
    history: Arc<History>,
    tasks: mpsc::Sender<Task>,
    room: Arc<Semaphore>,
    is_behind: AtomicBool,
    pub progress: watch::Receiver<Progress>,
}

impl HistoryWriter {
    pub fn start(history: Arc<History>, sampling_since: UnixNs) -> io::Result<Self> {
        let ((tasks, queue), (report, progress)) =
            (mpsc::channel(), watch::channel(Progress::default()));
        let recorder = Recorder::new(Arc::clone(&history), sampling_since);
        let own_history = Arc::clone(&history);
        let work = move || work(&own_history, recorder, queue, &report);
        thread::Builder::new().name("history".into()).spawn(work)?;
        let room = Arc::new(Semaphore::new(QUEUED_SECONDS));
        Ok(Self { history, tasks, room, is_behind: false.into(), progress })
    }

    /// If the thread is gone, whoever waits for the task is told by its being dropped.
    fn send(&self, task: Task) {
        let _ = self.tasks.send(task);
    }

    pub fn store(&self, chunks: Vec<Arc<Chunk>>) {
        let place = Arc::clone(&self.room).try_acquire_owned();
        let was_behind = self.is_behind.swap(place.is_err(), Relaxed);
        if let Ok(place) = place {
            return self.send(Task::Store(chunks, place));
        }
        chunks.iter().for_each(|chunk| self.history.count_unwritten(chunk));
        if !was_behind {
            tracing::error!("history has a gap: the disk is {QUEUED_SECONDS} s behind");
            self.send(Task::MarkGap);
        }
    }

    pub fn set_running_labels(&self, labels: Vec<ProcessLabels>) {
        self.history.state().unstored_labels = Some(labels);
    }

    /// They are stored before any second that is handed over later, and so get into its rollup.
    pub fn add_late_labels(
        &self,
        labels: Vec<LateLabel>,
        done: impl FnOnce(Result<(), store::Error>) + Send + 'static,
    ) {
        match labels.is_empty() {
            true => done(Ok(())),
            false => self.send(Task::LateLabels(labels, Box::new(done))),
        }
    }

    /// Waits until all that was handed over is on the disk.
    pub async fn close(&self) {
        let (done, closed) = oneshot::channel();
        self.send(Task::Close(done));
        let _ = closed.await;
    }
}

fn work(
    history: &History,
    mut recorder: Recorder,
    queue: mpsc::Receiver<Task>,
    report: &watch::Sender<Progress>,
) {
    for task in queue {
        match task {
            Task::Store(chunks, _place) => {
                for chunk in chunks {
                    recorder.add(&chunk);
                    recorder.store_running_labels();
                    let length = chunk.span.end.since(chunk.span.start);
                    let stored_until = MonotonicNs(chunk.monotonic_start_ns).plus(length);
                    report.send_replace(Progress { stored_until, cpu: clock::thread_cpu_time() });
                }
            }
            Task::MarkGap => recorder.close(None),
            Task::LateLabels(labels, done) => {
                done(history.add_late_labels(&labels));
            }
            Task::Close(_done) => {
                recorder.store_running_labels();
                recorder.close(Some(history.clock().wall_time()));
                *super::lock(&history.ledger) = None;
                return;
            }
        }
    }
}
