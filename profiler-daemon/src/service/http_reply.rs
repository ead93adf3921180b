//! What an HTTP handler returns.

use axum::{http::StatusCode, response::Response};

pub type Reply = Result<Response, (StatusCode, String)>;

pub fn broken(cause: impl ToString) -> (StatusCode, String) {
    (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string() + "\n")
}
