//! Turns clients away while the daemon is at its limit on open files. A client that can't be
//! accepted would otherwise wait without an answer.

use rustix::io::Errno;
use std::{fs::File, io, sync::Once};

pub struct SpareDescriptor(Option<File>);

impl SpareDescriptor {
    pub fn new() -> Self {
        Self(File::open("/").ok())
    }

    /// At the limit it makes room for the next connection, and closes that unless there is more.
    pub fn admit<Socket>(&mut self, accepted: io::Result<Socket>) -> io::Result<Socket> {
        static WARNING: Once = Once::new();
        let socket = accepted.inspect_err(|cause| {
            if Errno::from_io_error(cause) == Some(Errno::MFILE) {
                self.0 = None;
                WARNING.call_once(|| {
                    tracing::error!(
                        "the daemon is at its limit on open files, so it turns clients away and \
                         misses names; raise it with `ulimit -n`, or LimitNOFILE= in the unit"
                    );
                });
            }
        })?;
        if self.0.is_none() {
            *self = Self::new();
        }
        if self.0.is_some() {
            return Ok(socket);
        }
        drop(socket);
        *self = Self::new();
        Err(Errno::MFILE.into())
    }
}
