//! The made-up daemon. The test's own executable runs it, as a process that can be stopped and killed.

use super::seconds::Browser;
use crate::support::helper;
use renderprof_core::profile::UnixNs;
use renderprof_daemon::{
    budget::Budget,
    capture::period_of,
    clock::{Clock, MonotonicNs},
    confinement::confine_this_thread,
    event::Labelling,
    fleet::{Destinations, ExportedLabels},
    history::{History, Limits},
    pipeline::Report,
    process::{LiveHost, Scope, labels::LabelError},
    seconds::{Controls, Interruption, Seconds, Update},
    service::{
        self, Address, Listener, Outlets,
        access::{Access, AccessFiles},
    },
};
use serde::Deserialize;
use std::{
    fs, io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, oneshot},
};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    host: String,
    frequency: Option<u32>,
    max_age_seconds: Option<u64>,
    max_bytes: Option<u64>,
    http: Option<String>,
    export_labels: Vec<String>,
    access: AccessFiles,
    push: Destinations,
}

#[derive(Default)]
struct StopSwitch(AtomicBool);

impl Controls for StopSwitch {
    fn nudge(&self) {}

    fn dozed_after(&self, _: MonotonicNs) -> bool {
        false
    }

    fn set_period(&self, _: Duration) -> oneshot::Receiver<()> {
        oneshot::channel().1
    }

    fn label(&self, _: u32, labelling: Labelling) {
        (labelling.done)(Err(LabelError::NoSuchProcess));
    }

    fn stop(&self) {
        self.0.store(true, Relaxed);
    }
}

/// Sends each second once it is over.
fn feed(
    browser: &Browser,
    (started, period): (UnixNs, Duration),
    switch: &StopSwitch,
    updates: &mpsc::Sender<Result<Update, Interruption>>,
) {
    let (clock, mut start, mut report) = (Clock::SYSTEM, started.floor(SECOND), Report::default());
    report.samples.lost_by_reason.insert("backlog".into(), 0);
    loop {
        thread::sleep(start.plus(SECOND + SECOND / 50).since(clock.wall_time()));
        let (is_last, mut chunks) = (switch.0.load(Relaxed), Vec::new());
        while start.plus(SECOND) <= clock.wall_time() {
            let mut chunk = browser.second(start, started, period);
            chunk.monotonic_start_ns = clock.wall_offset().monotonic(start).0;
            report.samples.taken += chunk.samples().len() as u64;
            report.samples.stored = report.samples.taken;
            chunks.push(chunk);
            start = start.plus(SECOND);
        }
        let update = Update { chunks, report: report.clone(), cpu: Duration::ZERO, is_last };
        if updates.blocking_send(Ok(update)).is_err() || is_last {
            return;
        }
    }
}

#[tokio::test]
#[ignore = "it is no test, but the daemon that the tests start"]
async fn serve() {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let config: Config = toml::from_str(&fs::read_to_string("config.toml").unwrap()).unwrap();
    let (access, labels) = (
        Access::read(&config.access, None).unwrap(),
        ExportedLabels::new(&config.export_labels).unwrap(),
    );
    let grpc = vec![Listener::bind(&Address::Unix("socket".into()), &access).await.unwrap()];
    let mut http = Vec::new();
    if let Some(address) = config.http {
        http.push(Listener::bind(&address.parse().unwrap(), &access).await.unwrap());
    }
    let destinations = config.push.check(&config.host, &labels).unwrap();
    let limits = Limits {
        max_age: config.max_age_seconds.map_or(Limits::default().max_age, Duration::from_secs),
        max_bytes: config.max_bytes.unwrap_or(Limits::default().max_bytes),
    };
    let history = History::open("data/history".as_ref(), limits, Clock::SYSTEM).unwrap();
    let mut terminate = signal(SignalKind::terminate()).unwrap();
    // The only other thread is that of the test harness, which waits.
    confine_this_thread(&[history.path()]).unwrap();

    let (started, period) = (Clock::SYSTEM.wall_time(), period_of(config.frequency.unwrap_or(99)));
    let ((sender, updates), switch) = (mpsc::channel(4), Arc::new(StopSwitch::default()));
    let seconds = Seconds { started, updates, controls: switch.clone(), helper_pid: None };
    let browser =
        Browser { redacted_hash: config.host.bytes().map(u64::from).sum(), host: config.host };
    thread::spawn(move || feed(&browser, (started, period), &switch, &sender));
    let outlets = Outlets { grpc, http, label_socket: None, labels, destinations };
    let (host, budget) = (Arc::new(LiveHost::new(helper(Scope::Host))), Budget::new(2.0, period));
    eprintln!("listening on its socket");
    let shutdown = async { _ = terminate.recv().await };
    service::serve(outlets, seconds, host, Arc::new(history), budget, shutdown).await.unwrap();
}
