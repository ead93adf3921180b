//! The log, on standard error.

use std::{env, fmt, io};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

pub fn start() {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
    if goes_to_journal() {
        log.event_format(Journal).init();
    } else {
        log.with_target(false).without_time().init();
    }
}

pub fn goes_to_journal() -> bool {
    let stream = rustix::fs::fstat(io::stderr()).map(|it| format!("{}:{}", it.st_dev, it.st_ino));
    stream.is_ok_and(|stream| env::var("JOURNAL_STREAM") == Ok(stream))
}

/// journald adds the time, and takes the priority from the start of a line.
struct Journal;

impl<Spans, Fields> FormatEvent<Spans, Fields> for Journal
where
    Spans: Subscriber + for<'a> LookupSpan<'a>,
    Fields: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, Spans, Fields>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let priority = match *event.metadata().level() {
            Level::ERROR => 3,
            Level::WARN => 4,
            _ => 6,
        };
        write!(line, "<{priority}>")?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
