//! `--deopts`: reads V8's log from the browser's standard output, where a sandbox lets it write.

use crate::output::note;
use renderprof_core::{
    format::deopt_log::DeoptLog,
    profile::{Deopts, Redactor},
};
use std::{
    io::{self, BufRead, BufReader, PipeReader, Read, Write},
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread,
    time::Duration,
};

const MAX_LINE_BYTES: u64 = 1 << 20;
/// A process that outlives the browser may keep the pipe open.
const LAST_LINES: Duration = Duration::from_millis(500);

pub struct DeoptReader {
    log: Arc<Mutex<DeoptLog>>,
    /// It is closed when the pipe is.
    ended: mpsc::Receiver<()>,
}

impl DeoptReader {
    /// `input` leads from the browser's standard output.
    pub fn start(input: PipeReader, redactor: Redactor) -> io::Result<Self> {
        let (end, ended) = mpsc::channel();
        let log = Arc::new(Mutex::new(DeoptLog::new(redactor)));
        let own_log = Arc::clone(&log);
        thread::Builder::new().name("deopts".into()).spawn(move || {
            read(input, &own_log);
            drop(end);
        })?;
        Ok(Self { log, ended })
    }

    pub fn finish(self) -> Vec<Deopts> {
        let _ = self.ended.recv_timeout(LAST_LINES);
        let log = self.log.lock().unwrap_or_else(PoisonError::into_inner);
        if !log.has_events {
            note(
                "V8 logged nothing, so there are no deoptimizations: the browser's launcher may have replaced its flags or its standard output",
            );
        } else if log.unmatched > 0 {
            note(format!("{} events of V8's log could not be tied to one function", log.unmatched));
        }
        log.deopts()
    }
}

/// What is not V8's is passed on.
fn read(input: PipeReader, log: &Mutex<DeoptLog>) {
    let (mut input, mut line, mut continued) = (BufReader::new(input), Vec::new(), None);
    while input
        .by_ref()
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .is_ok_and(|length| length > 0)
    {
        let is_v8s = continued.unwrap_or_else(|| {
            log.lock().unwrap_or_else(PoisonError::into_inner).add(&String::from_utf8_lossy(&line))
        });
        if !is_v8s {
            // The browser must go on though nobody reads.
            let _ = io::stdout().write_all(&line);
        }
        continued = (!line.ends_with(b"\n")).then_some(is_v8s);
        line.clear();
    }
}
