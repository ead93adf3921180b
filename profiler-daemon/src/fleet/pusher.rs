//! The thread that sends history to one engine. It holds one batch, and history is its queue.

use super::{Delivery, Engine, Failure};
use crate::{
    clock::Clock,
    history::{Follower, History},
};
use backon::{BackoffBuilder, ExponentialBuilder};
use renderprof_core::profile::UnixNs;
use renderprof_proto::PushStatus;
use std::{
    io,
    ops::ControlFlow,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};
use tokio::sync::watch;

/// After failures. Jitter makes each up to twice as long, so the longest is a minute.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(30))
    .without_max_times()
    .with_jitter();
/// An engine that asks for a longer pause is asked again after this.
const LONGEST_THROTTLE: Duration = Duration::from_hours(1);
/// Between full batches, so that catching up leaves the host's CPU to the browsers.
const BETWEEN_FULL_BATCHES: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
struct Progress {
    sent_until: UnixNs,
    status: PushStatus,
}

pub struct Pusher {
    clock: Clock,
    progress: watch::Receiver<Progress>,
    stop: mpsc::Sender<()>,
}

struct Worker {
    engine: Box<dyn Engine>,
    history: Arc<History>,
    follower: Follower,
    progress: watch::Sender<Progress>,
    stop: mpsc::Receiver<()>,
    is_stopping: bool,
    is_prepared: bool,
    /// Of a delivery that the next one's samples depend on.
    earlier_refusal: Option<Failure>,
    last_refusal: Option<UnixNs>,
}

impl Pusher {
    pub(super) fn start(engine: Box<dyn Engine>, history: Arc<History>) -> io::Result<Self> {
        let status = PushStatus {
            engine: engine.name().to_owned(),
            url: engine.endpoint().name().to_owned(),
            ..PushStatus::default()
        };
        let clock = history.clock().clone();
        let (report, progress) = watch::channel(Progress { sent_until: clock.wall_time(), status });
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name(engine.name().into());
        let mut worker = Worker {
            follower: Follower::open(Arc::clone(&history), engine.name()),
            engine,
            history,
            progress: report,
            stop: stopped,
            is_stopping: false,
            is_prepared: false,
            earlier_refusal: None,
            last_refusal: None,
        };
        thread.spawn(move || worker.run())?;
        Ok(Self { clock, progress, stop })
    }

    pub fn status(&self) -> PushStatus {
        let Progress { sent_until, status } = self.progress.borrow().clone();
        PushStatus { lag: self.clock.wall_time().since(sent_until).try_into().ok(), ..status }
    }

    /// Has it try once more. The future ends when it has done so.
    pub fn finish(&self) -> impl Future<Output = ()> + use<> {
        let _ = self.stop.send(());
        let mut progress = self.progress.clone();
        async move { _ = progress.wait_for(|_| false).await }
    }
}

impl Worker {
    fn run(&mut self) -> ControlFlow<()> {
        if let Some(time) = self.follower.time_of_next() {
            self.progress.send_modify(|progress| progress.sent_until = time);
        }
        let _ = self.retry_until_taken(|_| Ok(()))?;
        // Hosts that start together must not push together.
        self.wait(self.engine.interval().mul_f64(fastrand::f64()))?;
        loop {
            let began = self.history.clock().uptime();
            match self.push_a_batch()? {
                Backlog::Remains if self.is_stopping => {}
                Backlog::Remains => self.wait(BETWEEN_FULL_BATCHES)?,
                Backlog::None => self.wait(
                    (began + self.engine.interval()).saturating_sub(self.history.clock().uptime()),
                )?,
            }
        }
    }

    /// The daemon's stop cuts one wait short, and breaks off the next.
    fn wait(&mut self, time: Duration) -> ControlFlow<()> {
        if self.is_stopping {
            return ControlFlow::Break(());
        }
        self.is_stopping = self.stop.recv_timeout(time) != Err(RecvTimeoutError::Timeout);
        ControlFlow::Continue(())
    }

    fn push_a_batch(&mut self) -> ControlFlow<(), Backlog> {
        let mut span = None;
        let read = self.follower.read(&mut |place, chunk| {
            span.get_or_insert(chunk.span.clone()).end = chunk.span.end;
            self.engine.add(place, chunk, &self.history)
        });
        if let missed @ 1.. = std::mem::take(&mut self.follower.missed) {
            self.skip(missed, "its stacks expired from history, or are damaged");
        }
        self.progress.send_modify(|progress| {
            progress.sent_until = span.as_ref().map_or(progress.sent_until, |span| span.start)
        });

        let (deliveries, unfinished) = self.engine.seal(&self.history);
        deliveries.iter().try_for_each(|delivery| self.deliver(delivery))?;
        self.follower.store(unfinished.unwrap_or(self.follower.next));
        self.set_error(read.as_ref().err().map(|cause| format!("cannot read history: {cause}")));
        let end = read.as_ref().ok().and_then(|read| read.continue_value().flatten());
        if let Some(end) = end.or(span.map(|span| span.end)) {
            self.progress.send_modify(|progress| progress.sent_until = end);
        }
        ControlFlow::Continue(if matches!(read, Ok(ControlFlow::Break(()))) {
            Backlog::Remains
        } else {
            Backlog::None
        })
    }

    fn deliver(&mut self, delivery: &Delivery) -> ControlFlow<()> {
        let clock = self.history.clock().clone();
        let outcome =
            self.retry_until_taken(|engine| engine.deliver(delivery, clock.wall_time()))?;
        let outcome = self.earlier_refusal.take().map_or(outcome, Err);
        match outcome {
            Err(cause) if delivery.samples == 0 => self.earlier_refusal = Some(cause),
            Ok(()) => self.count_as_pushed(delivery.samples),
            Err(Failure::PartlyRefused { cause, profiles, samples }) => {
                self.progress.send_modify(|progress| progress.status.rejected_profiles += profiles);
                self.count_as_pushed(delivery.samples - samples);
                self.skip(samples, &cause);
            }
            Err(cause) => self.skip(delivery.samples, &cause.to_string()),
        }
        ControlFlow::Continue(())
    }

    fn count_as_pushed(&self, samples: u64) {
        self.progress.send_modify(|progress| progress.status.pushed_samples += samples);
    }

    /// Tries until the engine takes the request, or gives its reason why it never will.
    fn retry_until_taken(
        &mut self,
        request: impl Fn(&mut dyn Engine) -> Result<(), Failure>,
    ) -> ControlFlow<(), Result<(), Failure>> {
        let mut pauses = PAUSES.build();
        loop {
            let prepared = if self.is_prepared { Ok(()) } else { self.engine.prepare() };
            let outcome = prepared.map(|()| request(&mut *self.engine));
            self.is_prepared = matches!(outcome, Ok(Ok(())));
            let cause = match outcome {
                Ok(Ok(())) => return ControlFlow::Continue(Ok(())),
                Ok(Err(cause @ (Failure::Refused(_) | Failure::PartlyRefused { .. }))) => {
                    return ControlFlow::Continue(Err(cause));
                }
                Ok(Err(cause)) | Err(cause) => cause,
            };
            self.set_error(Some(cause.to_string()));
            let pause = pauses.next().unwrap_or_default();
            if let Failure::Throttled { pause: asked, .. } = cause {
                self.wait(asked.min(LONGEST_THROTTLE) + pause)?;
                // A daemon that stops makes no last try before it is wanted.
                if self.is_stopping {
                    return ControlFlow::Break(());
                }
            } else {
                self.wait(pause)?;
            }
        }
    }

    /// The log has the start and the end of each outage.
    fn set_error(&self, error: Option<String>) {
        self.progress.send_modify(|Progress { status, .. }| {
            match (&error, status.error.is_empty()) {
                (Some(cause), true) => tracing::warn!("cannot push to {} yet: {cause}", status.url),
                (None, false) => tracing::info!("pushing to {} again", status.url),
                _ => {}
            }
            status.error = error.unwrap_or_default();
        });
    }

    fn skip(&mut self, samples: u64, cause: &str) {
        self.progress.send_modify(|Progress { status, .. }| {
            status.skipped_samples += samples;
            status.skip_reason = cause.to_owned();
        });
        let minute = Some(self.history.clock().wall_time().floor(Duration::from_mins(1)));
        if std::mem::replace(&mut self.last_refusal, minute) != minute {
            tracing::warn!("a batch for {} is skipped: {cause}", self.engine.endpoint().name());
        }
    }
}

enum Backlog {
    Remains,
    None,
}
