//! Handler counts per process and step of time, past or live.

use super::Arguments;
use crate::{client, output};
use renderprof_core::{
    analysis::handlers::{HandlerSeries, Interval},
    profile::{Process, UnixNs},
};
use renderprof_daemon::service::wire;
use renderprof_proto::{HandlerCount, Timestamp, WatchHandlerCountsRequest, WatchProfileRequest};
use serde::Serialize;
use std::{io, ops::Range};

/// The field names are a stable interface.
#[derive(Serialize)]
pub struct Step {
    start_time: String,
    end_time: String,
    pid: u32,
    process_type: String,
    /// All of the process's samples in the step, shown or not.
    samples: u64,
    counts: Vec<Count>,
    #[serde(skip)]
    heading: String,
}

#[derive(Serialize)]
struct Count {
    handler: String,
    samples: u64,
}

impl Step {
    fn new(
        span: Range<UnixNs>,
        process: &Process,
        rows: Vec<(&str, u64)>,
        arguments: &Arguments,
    ) -> Self {
        let samples = rows.iter().map(|(_, samples)| samples).sum();
        Self {
            start_time: output::rfc3339(span.start),
            end_time: output::rfc3339(span.end),
            pid: process.pid,
            process_type: process.process_type.clone(),
            samples,
            counts: arguments
                .shown(rows)
                .map(|(handler, samples)| Count { handler, samples })
                .collect(),
            heading: format!(
                "{}  {}  {samples} samples:",
                output::local_time(span.start),
                process.title()
            ),
        }
    }

    pub fn of(interval: &Interval, arguments: &Arguments) -> Self {
        let rows = interval.counts.rows().into_iter().map(|(name, count)| (name, count.samples));
        Self::new(interval.span.clone(), &interval.process, rows.collect(), arguments)
    }

    pub fn received(
        span: [Option<Timestamp>; 2],
        process: Option<renderprof_proto::Process>,
        counts: &[HandlerCount],
        arguments: &Arguments,
    ) -> Self {
        let [start, end] = span.map(|time| wire::time(time.unwrap_or_default()));
        let rows = counts.iter().map(|count| (count.handler.as_str(), count.samples));
        let process = wire::decode_process(process.unwrap_or_default());
        Self::new(start..end, &process, rows.collect(), arguments)
    }

    /// One line, if there is a count to show.
    pub fn print(&self) -> io::Result<()> {
        let counts: Vec<_> = self
            .counts
            .iter()
            .map(|count| format!("{} {}", count.handler, count.samples))
            .collect();
        if counts.is_empty() {
            return Ok(());
        }
        output::print(output::table::fit_line(&format!("{} {}", self.heading, counts.join(", "))))
    }
}

/// Runs until the daemon stops.
pub async fn follow(arguments: &Arguments) -> anyhow::Result<()> {
    let query = arguments.source.query().await?;
    let (selector, mut client, selection) = (query.selector(), query.client, query.selection);
    let show = |step: Step| if arguments.json { output::print_json(&step) } else { step.print() };
    let note_lost = |samples| {
        if samples > 0 {
            output::note(format!("{samples} samples were lost"));
        }
    };

    let Some(step) = arguments.step else {
        let reply = client.watch_handler_counts(WatchHandlerCountsRequest { selector }).await;
        let mut messages = reply.map_err(client::call_failed)?.into_inner();
        output::note("watching the daemon's handler counts");
        while let Some(message) = messages.message().await.map_err(client::call_failed)? {
            note_lost(message.lost_samples);
            let span = [message.start_time, message.end_time];
            show(Step::received(span, message.process, &message.counts, arguments))?;
        }
        return Ok(());
    };

    let reply = client.watch_profile(WatchProfileRequest { selector }).await;
    let mut messages = reply.map_err(client::call_failed)?.into_inner();
    output::note("watching the daemon's samples");
    let mut series = HandlerSeries::new(step);
    loop {
        let message = messages.message().await.map_err(client::call_failed)?;
        let chunk = message
            .map(|message| wire::decode_chunk(message.chunk.unwrap_or_default()))
            .transpose()?;
        // More of this chunk's second may follow, so only earlier steps are whole.
        for interval in
            series.take_until(chunk.as_ref().map_or(UnixNs(i64::MAX), |chunk| chunk.span.start))
        {
            show(Step::of(&interval, arguments))?;
        }
        let Some(chunk) = chunk else { return Ok(()) };
        note_lost(chunk.lost);
        series.add(&chunk, &selection);
    }
}
