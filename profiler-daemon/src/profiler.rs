//! Runs capture and the pipeline on their own threads. `record` and the daemon differ
//! only in what they do with the chunks.

use crate::{
    capture::{self, Capture},
    clock::{self, Clock, MonotonicNs},
    event::{Change, Event, Labelling, Pace},
    pipeline::{Output, Pipeline, Settings},
    process::{LiveHost, SharedHost},
    seconds::{Controls, Interruption, Seconds, Update},
};
use renderprof_helper::FilterChange;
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
    #[error(transparent)]
    Interrupted(#[from] Interruption),
}

enum Order {
    SetPeriod(Duration, oneshot::Sender<()>),
    Label(Event),
}

struct SamplerControls {
    capture: Arc<Capture>,
    orders: mpsc::UnboundedSender<Order>,
}

impl SamplerControls {
    fn send(&self, order: Order) {
        let _ = self.orders.send(order);
        self.capture.nudge();
    }
}

impl Controls for SamplerControls {
    fn nudge(&self) {
        self.capture.nudge();
    }

    fn dozed_after(&self, time: MonotonicNs) -> bool {
        self.capture.dozed_after(time)
    }

    fn set_period(&self, period: Duration) -> oneshot::Receiver<()> {
        let (done, receiver) = oneshot::channel();
        self.send(Order::SetPeriod(period, done));
        receiver
    }

    fn label(&self, pid: u32, labelling: Labelling) {
        let (time, change) = (Clock::SYSTEM.now(), Change::Labelled(Box::new(labelling)));
        self.send(Order::Label(Event::Process { time, pid, change }));
    }

    fn stop(&self) {
        self.capture.stop();
    }
}

/// When this returns, sampling has begun and the running processes are known.
pub async fn start(capture: Capture, settings: Settings) -> Result<Seconds, Error> {
    let (capture, (sender, updates)) = (Arc::new(capture), mpsc::channel(QUEUED_UPDATES));
    let ((orders, queue), (report, start)) = (mpsc::unbounded_channel(), oneshot::channel());
    let host: SharedHost = Arc::new(LiveHost::new(Arc::clone(&capture.helper)));
    let for_naming = Arc::clone(&capture);
    thread::Builder::new().name("naming".into()).spawn(move || {
        let mut pipeline = Pipeline::new(settings, host);
        pipeline.prepare();
        let started = Clock::SYSTEM.wall_time().floor(Duration::from_millis(1));
        let begun = for_naming.begin().map(|()| pipeline.scan());
        let has_begun = begun.is_ok();
        if report.send(begun.map(|()| started)).is_ok() && has_begun {
            name_batches(&for_naming, pipeline, queue, &sender);
        }
    })?;
    let started = start.await.map_err(|_| Interruption::NamingDied)??;
    let helper_pid = capture.helper.pid;
    let controls = Arc::new(SamplerControls { capture: Arc::clone(&capture), orders });
    let seconds = Seconds { started, updates, controls, helper_pid };
    thread::Builder::new().name("standby".into()).spawn(move || capture.stand_by())?;
    Ok(seconds)
}

/// What the sampler is to be told after a batch.
pub fn filter_changes(Output { ignore, allow, layouts, .. }: &Output) -> Vec<FilterChange> {
    let ignored = ignore.iter().map(|(&pid, time)| FilterChange::Ignore { pid, sample_ns: time.0 });
    let allowed = allow.iter().map(|&pid| FilterChange::Allow { pid });
    let layouts = layouts.iter().map(|&(pid, layout)| FilterChange::SetLayout {
        pid,
        layout: zerocopy::transmute!(layout),
    });
    ignored.chain(allowed).chain(layouts).collect()
}

fn name_batches(
    capture: &Capture,
    mut pipeline: Pipeline,
    mut orders: mpsc::UnboundedReceiver<Order>,
    updates: &mpsc::Sender<Result<Update, Interruption>>,
) {
    let (mut is_over, mut pace) = (false, Pace::Prompt);
    while !is_over {
        let Some(mut batch) = capture.next_batch(pace) else {
            pace = pace.max(pipeline.glance());
            continue;
        };
        is_over = batch.is_last;
        let is_last = is_over && !capture.helper.has_ended();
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
        capture.change_filter(&filter_changes(&output));
        if let Some(report) = output.report {
            let (chunks, cpu) = (output.chunks, clock::thread_cpu_time());
            is_over |= updates.blocking_send(Ok(Update { chunks, report, cpu, is_last })).is_err();
        }
    }
    if capture.helper.has_ended() {
        // After a last update, nobody reads it.
        let _ = updates.blocking_send(Err(Interruption::HelperEnded));
    }
    // The process is about to end, and freeing each name would take a hundredth of a recording's cost.
    std::mem::forget(pipeline);
}

/// glibc gives each further thread a heap that grows by one page for each system call. It comes before
/// any thread is started. The daemon does without, so that its queries never hold up naming.
#[expect(unsafe_code, reason = "std can't say how memory is asked of the kernel")]
pub fn share_one_heap() {
    // SAFETY: it takes no pointer. On failure each thread keeps its own heap.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}

/// Each CPU, renderer and library takes descriptors. Children started later inherit the new limit.
pub fn allow_many_descriptors() {
    let most = getrlimit(Resource::Nofile).maximum;
    // On failure the old limit stands.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}
