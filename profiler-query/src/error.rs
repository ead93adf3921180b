//! The one error that a front end tells from the others.

/// The question is at fault, and not the source.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongRequest(pub String);
