//! The daemon's HTTP: metrics, health, and profiles for Parca and Alloy to pull.

use super::hub::Hub;
use axum::{
    Router,
    extract::{Query, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use renderprof_core::{format::pprof, profile::Profile};
use serde::Deserialize;
use std::{sync::Arc, time::Duration};
use tokio::{sync::Semaphore, task::spawn_blocking, time::Instant};

/// As in Go's own endpoint.
const USUAL_SECONDS: u64 = 30;
const MAX_SECONDS: u64 = 300;
const MAX_SAMPLES: usize = 500_000;
const MAX_PULLS: usize = 4;

static PULLS: Semaphore = Semaphore::const_new(MAX_PULLS);

type Reply = Result<Response, (StatusCode, String)>;

fn broken(cause: impl ToString) -> (StatusCode, String) {
    (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string() + "\n")
}

pub fn routes(hub: Arc<Hub>) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(health))
        .route("/debug/pprof/profile", get(profile))
        .fallback(async || {
            (StatusCode::NOT_FOUND, "there are /metrics, /healthz and /debug/pprof/profile\n")
        })
        .with_state(hub)
}

async fn metrics(State(hub): State<Arc<Hub>>) -> Reply {
    let text = spawn_blocking(move || {
        let (status, stalls) = (hub.status(), hub.keeper.progress.borrow().stalls);
        hub.with_metrics(|metrics| metrics.render(&status, stalls)).transpose()
    });
    let text = text.await.map_err(broken)?.map_err(broken)?.unwrap_or_default();
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
}

async fn health(State(hub): State<Arc<Hub>>) -> (StatusCode, String) {
    match hub.ailment() {
        Some(cause) => (StatusCode::SERVICE_UNAVAILABLE, cause + "\n"),
        None => (StatusCode::OK, "ok\n".to_owned()),
    }
}

#[derive(Deserialize)]
struct Pull {
    seconds: Option<u64>,
}

/// It has the seconds that are sealed while it waits, so one pull goes on where another ended.
async fn profile(State(hub): State<Arc<Hub>>, Query(Pull { seconds }): Query<Pull>) -> Reply {
    let seconds = Some(seconds.unwrap_or(USUAL_SECONDS))
        .filter(|seconds| (1..=MAX_SECONDS).contains(seconds));
    let seconds = seconds
        .ok_or((StatusCode::BAD_REQUEST, format!("seconds is from 1 to {MAX_SECONDS}\n")))?;
    let busy = |_| {
        (StatusCode::TOO_MANY_REQUESTS, format!("{MAX_PULLS} profiles are being pulled already\n"))
    };
    let _place = PULLS.try_acquire().map_err(busy)?;
    let mut feed = hub
        .subscribe()
        .map_err(|status| (StatusCode::SERVICE_UNAVAILABLE, status.message().to_owned()))?;
    let (end, mut profile) = (Instant::now() + Duration::from_secs(seconds), Profile::default());
    while let Ok(Some((chunk, _))) = tokio::time::timeout_at(end, feed.next()).await {
        if profile.ticks().len() + chunk.samples().len() > MAX_SAMPLES {
            let advice = format!("that is over {MAX_SAMPLES} samples: ask for fewer seconds\n");
            return Err((StatusCode::UNPROCESSABLE_ENTITY, advice));
        }
        let hub = Arc::clone(&hub);
        let added = spawn_blocking(move || {
            let reduce = |thread: &_| {
                hub.with_metrics(|metrics| metrics.labels.reduce(thread)).unwrap_or_default()
            };
            profile.add_as(&chunk, chunk.samples(), reduce).map(|()| profile)
        });
        profile = added.await.map_err(broken)?.map_err(broken)?;
    }
    let written = spawn_blocking(move || {
        let mut bytes = Vec::new();
        pprof::write(&profile, &mut bytes).map(|()| bytes)
    });
    Ok(written.await.map_err(broken)?.map_err(broken)?.into_response())
}
