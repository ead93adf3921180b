//! The log, on standard error.

use std::{env, fmt, io};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields, format::Writer},
    layer::SubscriberExt,
    registry::LookupSpan,
    util::SubscriberInitExt,
};

const LEVEL_VARIABLE: &str = "RENDERPROF_LOG";

/// The libraries' own details would drown renderprof's, so theirs stop at `info`.
pub fn start() -> Result<(), String> {
    let asked = env::var(LEVEL_VARIABLE).ok().filter(|level| !level.is_empty());
    let level = asked
        .map_or(Ok(Level::INFO), |level| level.parse())
        .map_err(|_| format!("{LEVEL_VARIABLE} takes error, warn, info or debug"))?;
    let filter =
        Targets::new().with_target("renderprof", level).with_default(level.min(Level::INFO));
    let log = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .with_max_level(level);
    if goes_to_journal() {
        log.event_format(Journal).finish().with(filter).init();
    } else {
        log.with_target(false).without_time().finish().with(filter).init();
    }
    Ok(())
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
            Level::INFO => 6,
            _ => 7,
        };
        write!(line, "<{priority}>")?;
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(fields) = span.extensions().get::<FormattedFields<Fields>>() {
                write!(line, "{}{{{fields}}}: ", span.name())?;
            }
        }
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
