//! The pprof profile that Parca, Alloy and `go tool pprof` pull over HTTP.

use super::{
    http_reply::{Reply, broken},
    hub::{Hub, LONGEST_USUAL_LAG},
    query_budget::{Lane, Share},
};
use crate::clock::MonotonicNs;
use axum::{
    extract::{Query, State},
    http::StatusCode,
    response::IntoResponse,
};
use renderprof_core::{
    analysis::Selection,
    format::pprof,
    profile::{Chunk, Profile},
};
use serde::Deserialize;
use std::{pin::pin, sync::Arc, time::Duration};
use tokio::{
    sync::Semaphore,
    task::spawn_blocking,
    time::{sleep, timeout},
};

/// As in Go's own endpoint.
const USUAL_SECONDS: u64 = 30;
const MAX_SECONDS: u64 = 300;
const MAX_SAMPLES: usize = 500_000;
const MAX_PULLS: usize = 4;
/// Memory is accounted after every so many.
const SAMPLES_AT_ONCE: usize = 64;

static PULLS: Semaphore = Semaphore::const_new(MAX_PULLS);

type Refusal = (StatusCode, String);

#[derive(Deserialize)]
pub struct Request {
    seconds: Option<u64>,
}

struct Pull {
    hub: Arc<Hub>,
    window: Selection,
    profile: Profile,
    memory: Share,
}

impl Pull {
    fn add(&mut self, chunk: &Chunk) -> Result<(), Refusal> {
        let Self { hub, window, profile, memory } = self;
        let samples = Vec::from_iter(window.samples(chunk));
        if profile.samples().len() + samples.len() > MAX_SAMPLES {
            let advice = format!("that is over {MAX_SAMPLES} samples: ask for fewer seconds\n");
            return Err((StatusCode::UNPROCESSABLE_ENTITY, advice));
        }
        let reduce = |thread: &_| {
            hub.with_metrics(|metrics| metrics.labels.reduce(thread)).unwrap_or_default()
        };
        samples.chunks(SAMPLES_AT_ONCE).try_for_each(|some| {
            profile.add_as(chunk, some.iter().copied(), reduce).map_err(broken)?;
            memory.resize(profile.bytes()).map_err(unavailable)
        })
    }
}

fn unavailable(status: tonic::Status) -> Refusal {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{}\n", status.message()))
}

/// Completes once all samples from before `end` have gone to the feed.
async fn sealing_of(end: MonotonicNs, hub: &Hub) -> Result<(), Refusal> {
    let mut sealed = hub.sealed_until.subscribe();
    sleep(end.since(hub.clock.now())).await;
    hub.controls.nudge();
    let is_sealed =
        timeout(2 * LONGEST_USUAL_LAG, sealed.wait_for(|until| *until >= end)).await.is_ok();
    let lags = || "the daemon lags, so the window is not complete\n".to_owned();
    is_sealed.then_some(()).ok_or_else(|| (StatusCode::SERVICE_UNAVAILABLE, lags()))
}

/// It has the samples of just so many seconds from now on, and says that it lasts that long.
pub async fn profile(State(hub): State<Arc<Hub>>, Query(request): Query<Request>) -> Reply {
    let seconds = Some(request.seconds.unwrap_or(USUAL_SECONDS))
        .filter(|seconds| (1..=MAX_SECONDS).contains(seconds));
    let length = seconds
        .map(Duration::from_secs)
        .ok_or((StatusCode::BAD_REQUEST, format!("seconds is from 1 to {MAX_SECONDS}\n")))?;
    let busy = |_| {
        (StatusCode::TOO_MANY_REQUESTS, format!("{MAX_PULLS} profiles are being pulled already\n"))
    };
    let _place = PULLS.try_acquire().map_err(busy)?;
    let (mut feed, start) = (hub.subscribe().map_err(unavailable)?, hub.clock.wall_time());
    let mut pull = Pull {
        hub: Arc::clone(&hub),
        window: Selection {
            since: Some(start),
            until: Some(start.plus(length)),
            ..Selection::default()
        },
        profile: Profile::default(),
        memory: hub.queries.share(Lane::Stacks),
    };
    let mut end = pin!(sealing_of(hub.clock.now().plus(length), &hub));
    loop {
        // A second goes to the feed before it counts as sealed, so the feed is emptied first.
        let (chunk, missed) = tokio::select! {
            biased;
            next = feed.next() => next.ok_or_else(|| unavailable(super::hub::stopping()))?,
            ended = &mut end => break ended?,
        };
        if pull.window.overlaps(&chunk.span) {
            pull.profile.lost += missed;
            pull =
                spawn_blocking(move || pull.add(&chunk).map(|()| pull)).await.map_err(broken)??;
        } else if chunk.span.start > start {
            break;
        }
    }
    let written = spawn_blocking(move || {
        let (mut bytes, Pull { mut profile, window, memory: _held, .. }) = (Vec::new(), pull);
        profile.window = Some(window.times());
        pprof::write(&profile, &mut bytes).map(|()| bytes)
    });
    Ok(written.await.map_err(broken)?.map_err(broken)?.into_response())
}
