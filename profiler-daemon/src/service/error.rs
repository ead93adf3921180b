//! Why the service can't start or go on.

use super::Address;
use crate::profiler;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: Address, cause: io::Error },
    #[error(transparent)]
    Profiler(#[from] profiler::Error),
    #[error("cannot set up reflection: {0}")]
    Reflection(#[from] tonic_reflection::server::Error),
}

impl Error {
    /// As when the network is not up yet.
    pub fn may_pass(&self) -> bool {
        use io::ErrorKind::{AddrInUse, AddrNotAvailable};
        matches!(self, Self::Listen { cause, .. } if matches!(cause.kind(), AddrInUse | AddrNotAvailable))
    }
}
