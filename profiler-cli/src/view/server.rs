//! Serves the page and its questions to whoever has the token.

use super::{
    page::{PAGE, POLICY},
    questions::{Question, Subjects},
};
use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use renderprof_daemon::key;
use renderprof_query::threads;
use std::{io, net::IpAddr, sync::Arc};
use subtle::ConstantTimeEq;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};

const MAX_QUESTION_BYTES: usize = 64 << 10;
const MAX_WAITING: usize = 16;

type Job = (Question, oneshot::Sender<anyhow::Result<Bytes>>);

#[derive(Clone)]
struct Lanes {
    quick: mpsc::Sender<Job>,
    slow: mpsc::Sender<Job>,
}

/// It answers one question at a time, which bounds the memory.
fn open_lane(subjects: Arc<Subjects>) -> anyhow::Result<mpsc::Sender<Job>> {
    let ((jobs, mut waiting), runtime) = (mpsc::channel::<Job>(MAX_WAITING), threads::runtime()?);
    threads::reader_thread().spawn(move || {
        while let Some((question, reply)) = waiting.blocking_recv() {
            if !reply.is_closed() {
                let _ = reply.send(runtime.block_on(subjects.answer(question)));
            }
        }
    })?;
    Ok(jobs)
}

/// Returns the page's URL, and the server.
pub fn serve(
    listener: TcpListener,
    subjects: Subjects,
) -> anyhow::Result<(String, impl Future<Output = io::Result<()>>)> {
    let query = format!("token={:032x}", u128::from_le_bytes(key::random()?));
    let url = format!("http://{}/?{query}", listener.local_addr()?);
    let subjects = Arc::new(subjects);
    let lanes = Lanes { quick: open_lane(Arc::clone(&subjects))?, slow: open_lane(subjects)? };
    let routes = Router::new()
        .route("/", get(Html(PAGE)))
        .route("/ask", post(ask))
        .layer(DefaultBodyLimit::max(MAX_QUESTION_BYTES))
        .layer(middleware::from_fn_with_state(Arc::from(query), guard))
        .with_state(lanes);
    Ok((url, axum::serve(listener, routes).into_future()))
}

async fn ask(
    State(Lanes { quick, slow }): State<Lanes>,
    body: Bytes,
) -> Result<Bytes, (StatusCode, String)> {
    let question: Question = serde_json::from_slice(&body)
        .map_err(|cause| (StatusCode::BAD_REQUEST, cause.to_string()))?;
    let (reply, answer) = oneshot::channel();
    let busy = || (StatusCode::SERVICE_UNAVAILABLE, "too many questions are waiting".to_owned());
    let jobs = if question.is_quick() { quick } else { slow };
    jobs.try_send((question, reply)).map_err(|_| busy())?;
    answer
        .await
        .map_err(|_| busy())?
        .map_err(|cause| (StatusCode::UNPROCESSABLE_ENTITY, format!("{cause:#}")))
}

/// A hostile site can make its own name point here. Any port will do, as a tunnel may change it.
fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

fn refusal(request: &Request, query: &str) -> Option<&'static str> {
    let text = |name| {
        request.headers().get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default())
    };
    let host = text(header::HOST).unwrap_or_default();
    let mut given = request.uri().query().unwrap_or_default().split('&');
    if !is_loopback(host) {
        Some("the Host header must be localhost or an address on loopback")
    } else if text(header::ORIGIN).is_some_and(|origin| origin != format!("http://{host}")) {
        Some("other origins may not ask")
    } else if !given.any(|pair| pair.as_bytes().ct_eq(query.as_bytes()).into()) {
        Some("the token is missing or wrong: open the URL that `renderprof view` has printed")
    } else {
        None
    }
}

async fn guard(State(query): State<Arc<str>>, request: Request, next: Next) -> Response {
    let response = match refusal(&request, &query) {
        Some(cause) => (StatusCode::FORBIDDEN, cause).into_response(),
        None => next.run(request).await,
    };
    let headers = [
        ("content-security-policy", &*format!("{}; frame-ancestors 'none'", POLICY.trim())),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ];
    (headers, response).into_response()
}
