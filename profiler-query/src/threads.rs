//! Where questions run.

use std::{io, thread};
use tokio::runtime::{Builder, Runtime};

/// With as much stack as a main thread has, for deep files.
pub fn reader_thread() -> thread::Builder {
    thread::Builder::new().stack_size(8 << 20)
}

pub fn runtime() -> io::Result<Runtime> {
    // The daemon's unit limits threads, and calls beyond these wait for one.
    Builder::new_current_thread().max_blocking_threads(64).enable_all().build()
}
