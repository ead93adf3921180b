//! Handler counts per process and step of time, past or live.

use super::Arguments;
use crate::{
    client, output,
    source::{Query, Remote},
};
use renderprof_core::{
    analysis::series::{HandlerSeries, Interval},
    profile::UnixNs,
    text::counted,
};
use renderprof_daemon::service::wire;
use renderprof_proto::{
    Coverage, GetHandlerCountsResponse, WatchHandlerCountsRequest, WatchHandlerCountsResponse,
    WatchProfileRequest,
};
use serde::Serialize;
use std::io;

/// The field names are a stable interface.
#[derive(Serialize)]
pub struct Step {
    start_time: String,
    end_time: String,
    pid: u32,
    process_type: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    host: String,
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
    pub fn of(Interval { span, process, counts, .. }: &Interval, arguments: &Arguments) -> Self {
        let rows =
            Vec::from_iter(counts.rows().into_iter().map(|(name, count)| (name, count.samples)));
        let host = if arguments.source.whereabouts.is_fleet() {
            format!("{}  ", process.host())
        } else {
            String::new()
        };
        let samples = rows.iter().map(|(_, samples)| *samples).fold(0, u64::saturating_add);
        Self {
            start_time: output::rfc3339(span.start),
            end_time: output::rfc3339(span.end),
            pid: process.pid,
            process_type: process.process_type.clone(),
            host: process.host().to_owned(),
            samples,
            counts: arguments
                .shown(rows)
                .map(|(handler, samples)| Count { handler, samples })
                .collect(),
            heading: format!(
                "{}  {host}{}  {}:",
                output::local_time(span.start),
                process.title(),
                counted(samples, "sample")
            ),
        }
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

/// Runs until the last daemon stops.
pub async fn follow(arguments: &Arguments) -> anyhow::Result<()> {
    if let Remote::Hosts(mut hosts) = arguments.source.remote().await? {
        let follow = async |query: &mut Query| {
            follow_one(query, arguments).await?;
            query.is_one_of_many.then(|| query.note("the daemon has stopped"));
            Ok(Coverage::default())
        };
        hosts.ask(usize::MAX, follow).await?;
    }
    Ok(())
}

async fn follow_one(query: &Query, arguments: &Arguments) -> anyhow::Result<()> {
    let (selector, mut client, selection) =
        (query.selector(), query.client.clone(), &query.selection);
    let show = |step: Step| if arguments.json { output::print_json(&step) } else { step.print() };
    let note_lost = |samples| {
        if samples > 0 {
            query.note(format!("lost: {}", counted(samples, "sample")));
        }
    };

    let Some(step) = arguments.step else {
        let reply = client.watch_handler_counts(WatchHandlerCountsRequest { selector }).await;
        let mut messages = reply.map_err(client::call_failed)?.into_inner();
        query.note("watching the daemon's handler counts");
        while let Some(message) = messages.message().await.map_err(client::call_failed)? {
            note_lost(message.lost_samples);
            let WatchHandlerCountsResponse { start_time, end_time, counts, process, .. } = message;
            let past = GetHandlerCountsResponse {
                start_time,
                end_time,
                counts,
                process,
                ..Default::default()
            };
            show(Step::of(&wire::decode_interval(past), arguments))?;
        }
        return Ok(());
    };

    let reply = client.watch_profile(WatchProfileRequest { selector }).await;
    let mut messages = reply.map_err(client::call_failed)?.into_inner();
    query.note("watching the daemon's samples");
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
        series.add(&chunk, selection);
    }
}
