//! Why a file could not be imported or exported.

use super::perf_script;
use crate::profile::ProfileError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{}{}", if .0.is_eof() { "its JSON is cut short: " } else { "" }, .0)]
    Json(serde_json::Error),
    #[error("it starts like pprof, but is cut short or damaged: {0}")]
    Pprof(prost::DecodeError),
    #[error("it is in no other known format, so it was read as `perf script` text: {0}")]
    PerfScript(perf_script::Error),
    #[error(transparent)]
    Limit(#[from] ProfileError),
    /// With the place and the cause.
    #[error("{0}")]
    Invalid(String),
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        if error.is_io() { Self::Io(error.into()) } else { Self::Json(error) }
    }
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::Invalid(message.into())
}
