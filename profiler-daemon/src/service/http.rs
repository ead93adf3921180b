//! The daemon's HTTP: metrics, health, and profiles for Parca and Alloy to pull.

use super::{
    http_reply::{Reply, broken},
    hub::Hub,
    pull,
};
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use std::sync::Arc;
use tokio::task::spawn_blocking;

pub fn routes(hub: Arc<Hub>) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(health))
        .route("/debug/pprof/profile", get(pull::profile))
        .fallback(async || {
            (StatusCode::NOT_FOUND, "there are /metrics, /healthz and /debug/pprof/profile\n")
        })
        .with_state(hub)
}

async fn metrics(State(hub): State<Arc<Hub>>) -> Reply {
    let text = spawn_blocking(move || {
        let status = hub.status();
        hub.with_metrics(|metrics| metrics.render(&status)).transpose()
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
