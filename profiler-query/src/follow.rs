//! Handler counts from daemons, as they come.

use crate::{Remote, Source, client::call_failed, daemon::Host};
use anyhow::bail;
use futures_util::{StreamExt, stream::FuturesUnordered};
use renderprof_core::{
    analysis::series::{HandlerSeries, Interval},
    profile::UnixNs,
    text::counted,
};
use renderprof_proto::{
    GetHandlerCountsResponse, WatchHandlerCountsRequest, WatchHandlerCountsResponse,
    WatchProfileRequest, wire,
};
use std::{io, time::Duration};

/// A stream has no end at which to give its coverage, so its notes come in between.
pub enum News {
    Counts(Interval),
    Note(String),
}

type Sink<'a> = &'a dyn Fn(News) -> io::Result<()>;

/// Runs until the last daemon stops, or the sink fails. With no step, each second is one.
pub async fn handler_counts(
    source: &Source,
    step: Option<Duration>,
    sink: Sink<'_>,
) -> anyhow::Result<()> {
    let Remote::Hosts(all) = source.remote().await? else { bail!("only daemons can be followed") };
    all.coverage.notes.iter().try_for_each(|note| sink(News::Note(note.clone())))?;
    let follow = async |host| match step {
        Some(step) => (follow_samples(host, step, sink).await, host),
        None => (follow_seconds(host, sink).await, host),
    };
    let (mut ends, mut failures) = (FuturesUnordered::from_iter(all.hosts.iter().map(follow)), 0);
    while let Some((outcome, host)) = ends.next().await {
        match outcome {
            // An error of input or output is the sink's own, such as a closed pipe.
            Err(cause) if !host.is_one_of_many || cause.is::<io::Error>() => return Err(cause),
            Err(cause) => {
                failures += 1;
                sink(News::Note(format!("the answer is partial: {}: {cause:#}", host.address)))?;
            }
            Ok(()) if host.is_one_of_many => {
                sink(News::Note(host.about("the daemon has stopped")))?
            }
            Ok(()) => {}
        }
    }
    anyhow::ensure!(failures < all.hosts.len(), "every daemon has failed");
    Ok(())
}

fn note_lost(host: &Host, samples: u64, sink: Sink<'_>) -> io::Result<()> {
    match samples {
        0 => Ok(()),
        _ => sink(News::Note(host.about(&format!("lost: {}", counted(samples, "sample"))))),
    }
}

async fn follow_seconds(host: &Host, sink: Sink<'_>) -> anyhow::Result<()> {
    let request = WatchHandlerCountsRequest { selector: host.selector() };
    let reply = host.client.clone().watch_handler_counts(request).await;
    let mut messages = reply.map_err(call_failed)?.into_inner();
    sink(News::Note(host.about("watching the daemon's handler counts")))?;
    while let Some(message) = messages.message().await.map_err(call_failed)? {
        note_lost(host, message.lost_samples, sink)?;
        let WatchHandlerCountsResponse { start_time, end_time, counts, process, .. } = message;
        let second = GetHandlerCountsResponse {
            start_time,
            end_time,
            counts,
            process,
            ..Default::default()
        };
        sink(News::Counts(wire::decode_interval(second)))?;
    }
    Ok(())
}

async fn follow_samples(host: &Host, step: Duration, sink: Sink<'_>) -> anyhow::Result<()> {
    let request = WatchProfileRequest { selector: host.selector(), with_vitals: false };
    let mut messages =
        host.client.clone().watch_profile(request).await.map_err(call_failed)?.into_inner();
    sink(News::Note(host.about("watching the daemon's samples")))?;
    let mut series = HandlerSeries::new(step);
    loop {
        let message = messages.message().await.map_err(call_failed)?;
        let chunk =
            message.map(|it| wire::decode_chunk(it.chunk.unwrap_or_default())).transpose()?;
        // More of this chunk's second may follow, so only earlier steps are whole.
        let whole_until = chunk.as_ref().map_or(UnixNs(i64::MAX), |chunk| chunk.span.start);
        series.take_until(whole_until).into_iter().map(News::Counts).try_for_each(sink)?;
        let Some(chunk) = chunk else { return Ok(()) };
        note_lost(host, chunk.lost, sink)?;
        series.add(&chunk, &host.selection);
    }
}
