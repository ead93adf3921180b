//! The signals that stop a command which runs until it is told to.

use std::{future::poll_fn, io, task::Poll};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// From the moment that this is made, SIGINT, SIGTERM and SIGHUP no longer kill the process.
pub struct StopSignals(Vec<Signal>);

impl StopSignals {
    pub fn new() -> anyhow::Result<Self> {
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
        // Under nohup it is ignored, and must stay so.
        let ignored = procfs::process::Process::myself()?.status()?.sigign;
        if ignored & 1 << (SignalKind::hangup().as_raw_value() - 1) == 0 {
            kinds.push(SignalKind::hangup());
        }
        Ok(Self(kinds.into_iter().map(signal).collect::<io::Result<_>>()?))
    }

    pub async fn received(&mut self) {
        poll_fn(|context| {
            let received = self.0.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
            if received { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
