//! Reads a source for the page: its samples or, if they are too many, sums of them.

use super::sums::Sums;
use anyhow::anyhow;
use renderprof_core::{
    analysis::{
        Selection,
        stalls::{self, Stall},
        top::Grouping,
    },
    format::columns::Columns,
    profile::{Chunk, UnixNs},
};
use renderprof_daemon::clock::Clock;
use renderprof_query::{Remote, Source, Summary, stalls::StallSearch};
use std::{ops::Range, sync::mpsc, thread, time::Duration};

/// A daemon sends so many in a second or two.
const MAX_REMOTE_SAMPLES: u64 = 300_000;
pub const MAX_STALLS: usize = 1000;
const QUEUED_CHUNKS: usize = 8;
const MICROSECOND: Duration = Duration::from_micros(1);

pub enum Detail {
    Samples(Box<Columns>),
    Sums(Sums),
}

pub struct Contents {
    pub detail: Detail,
    pub span: Range<UnixNs>,
    pub stalls: Vec<Stall>,
    pub summary: Summary,
}

pub async fn read(source: &Source) -> anyhow::Result<Contents> {
    let mut contents = match source.file() {
        Some(_) => read_samples(source).await?,
        None => read_remote(source).await?,
    };
    if let Detail::Sums(_) = contents.detail {
        contents.summary.coverage.note(
            "this range is shown as sums; a flame graph needs one with fewer samples, and with its stacks",
        );
    }
    contents.summary.note_missing_names();
    Ok(contents)
}

async fn read_samples(source: &Source) -> anyhow::Result<Contents> {
    // Building the tree takes as long as reading, so it has a thread of its own.
    let (chunks, queue) = mpsc::sync_channel::<(Chunk, Selection)>(QUEUED_CHUNKS);
    let builder = thread::Builder::new().spawn(|| {
        let mut columns = Columns::default();
        queue.into_iter().for_each(|(chunk, selection)| columns.add(&chunk, &selection));
        columns
    })?;
    let mut stalls = StallSearch::new(source, stalls::USUAL_LENGTH);
    let (mut first, mut last) = (None::<UnixNs>, None);
    let mut add = |chunk: &Chunk, selection: &Selection| {
        let _ = chunks.send((chunk.clone(), selection.clone()));
        stalls.add(chunk);
        for sample in selection.samples(chunk) {
            first = Some(first.map_or(sample.time, |first| first.min(sample.time)));
            last = last.max(Some(sample.time));
        }
    };
    let summary = source.read(&mut add).await?;
    drop(chunks);
    let columns =
        builder.join().map_err(|_| anyhow!("the thread that builds the tree has died"))?;
    let span = first.unwrap_or_default()..last.unwrap_or_default().plus(MICROSECOND);
    let detail = match columns.is_full() {
        true => Detail::Sums(Sums::here(source, &span).await?),
        false => Detail::Samples(columns.into()),
    };
    Ok(Contents {
        detail,
        span,
        stalls: stalls.finish(source.selection.clone(), &summary),
        summary,
    })
}

async fn read_remote(source: &Source) -> anyhow::Result<Contents> {
    let (mut remote, asked) = (source.remote().await?, source.selection.clone());
    let (threads, mut summary) = remote.top(&Grouping::Thread, Sums::MAX_CHOICES).await?;
    let (mut stored_stalls, mut markers) = (None, Vec::new());
    if let Remote::Hosts(hosts) = &mut remote {
        let (stalls, coverage) = hosts.stalls(stalls::USUAL_LENGTH, MAX_STALLS).await?;
        summary.coverage.notes.extend(coverage.notes);
        stored_stalls = Some(stalls);
        markers = hosts.markers().await?;
    }
    let marker = markers.iter().rfind(|marker| Some(&marker.name) == source.marker.as_ref());
    let mut times = Selection { until: asked.until.or(Some(Clock::SYSTEM.wall_time())), ..asked };
    marker.iter().for_each(|marker| times.narrow_to(marker));
    let held = summary.coverage.held.clone().unwrap_or_default();
    let span = times.since.unwrap_or(held.start)..times.times().end;

    let has_stacks =
        summary.totals.all.samples <= MAX_REMOTE_SAMPLES && !summary.coverage.is_widened;
    let read = if has_stacks { Some(read_samples(source).await?) } else { None };
    // Rollups outlast stacks, and in ClickHouse they are of whole minutes.
    let lacks_stacks = |read: &Contents| {
        read.summary.coverage.starts_early
            && read.summary.totals.all.samples < summary.totals.all.samples
            || read.summary.totals.all.samples == 0 && summary.totals.all.samples > 0
    };
    let notes = summary.coverage.notes.clone();
    let mut contents = match read.filter(|read| !lacks_stacks(read)) {
        Some(read) if read.summary.totals.all.samples == 0 => Contents { span, ..read },
        Some(read) if times.since.is_none() => read,
        Some(read) => Contents { span: span.start..span.end.max(read.span.end), ..read },
        None => {
            if source.renames_frames() {
                summary.coverage.note(
                    "source maps and symbols apply only to ranges that are short enough for a flame graph",
                );
            }
            let detail =
                Detail::Sums(Sums::at_the_source(&mut remote, threads, &span, &mut summary).await?);
            summary.annotations.markers = markers;
            Contents { detail, span, stalls: Vec::new(), summary }
        }
    };
    contents.summary.coverage.notes.extend(notes);
    contents.stalls = stored_stalls.unwrap_or(contents.stalls);
    Ok(contents)
}
