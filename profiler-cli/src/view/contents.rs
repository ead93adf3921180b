//! Reads a source for the page: its samples or, if they are too many, sums of them.

use super::{
    start,
    sums::{Adder, Ranking},
};
use anyhow::{anyhow, ensure};
use renderprof_core::{
    analysis::{
        Selection,
        stalls::{self, Stall},
        top::Grouping,
    },
    format::columns::Columns,
    profile::{Chunk, Thread, UnixNs},
};
use renderprof_daemon::clock::Clock;
use renderprof_query::{
    Backend, Remote, Rows, Source, Summary, flaws::FlawFinder, stalls::StallSearch,
};
use std::{ops::Range, sync::mpsc, thread, time::Duration};

/// A daemon sends so many in a second or two.
const MAX_REMOTE_SAMPLES: u64 = 300_000;
/// To select by category or task, all stacks have to be fetched.
const MAX_SIFTED_SAMPLES: u64 = 3_000_000;
/// The busiest are offered as filters.
const MAX_THREADS: usize = 500;
pub const MAX_STALLS: usize = 1000;
const QUEUED_CHUNKS: usize = 8;
const MICROSECOND: Duration = Duration::from_micros(1);

pub enum Detail {
    Samples(Box<Columns>),
    Sums { threads: Vec<Thread>, overview: Box<Ranking> },
}

pub struct Contents {
    pub detail: Detail,
    pub span: Range<UnixNs>,
    /// `None` if they could not be searched for.
    pub stalls: Option<Vec<Stall>>,
    pub flaws: FlawFinder,
    pub summary: Summary,
}

/// `split` is what the overview of sums is by, if the page has chosen that.
pub async fn read(source: &Source, split: Option<Grouping>) -> anyhow::Result<Contents> {
    let mut contents = match source.file() {
        Some(_) => read_samples(source, split).await?,
        None => read_remote(source, split).await?,
    };
    if let Detail::Sums { overview, .. } = &contents.detail {
        contents.summary.coverage.add_remarks(overview.summary.coverage.clone());
        contents.summary.coverage.note(
            "this range is shown as sums; a flame graph needs one with fewer samples, and with its stacks",
        );
    }
    contents.summary.note_missing_names();
    Ok(contents)
}

async fn add_up(
    adder: &mut Adder<'_>,
    threads: Rows,
    split: Option<Grouping>,
    span: &Range<UnixNs>,
) -> anyhow::Result<Detail> {
    let threads = Vec::from_iter(threads.into_iter().filter_map(|(_, tally)| Some(*tally.thread?)));
    let by = split.unwrap_or_else(|| start::usual_split(threads.iter()));
    Ok(Detail::Sums { threads, overview: adder.rank(by, span).await?.into() })
}

async fn read_samples(source: &Source, split: Option<Grouping>) -> anyhow::Result<Contents> {
    // Building the tree takes as long as reading, so it has a thread of its own.
    let (chunks, queue) = mpsc::sync_channel::<(Chunk, Selection)>(QUEUED_CHUNKS);
    let builder = thread::Builder::new().spawn(|| {
        let mut columns = Columns::default();
        queue.into_iter().for_each(|(chunk, selection)| columns.add(&chunk, &selection));
        columns.sort();
        columns
    })?;
    let (mut stalls, mut flaws) =
        (StallSearch::new(source, stalls::USUAL_LENGTH), FlawFinder::default());
    let (mut first, mut last) = (None::<UnixNs>, None);
    let mut add = |chunk: &Chunk, selection: &Selection| {
        let _ = chunks.send((chunk.clone(), selection.clone()));
        stalls.add(chunk);
        flaws.add_chunk(chunk, selection);
        let vitals =
            selection.vitals(chunk).filter(|(_, it)| it.exit.is_some()).map(|(_, it)| it.time);
        for time in selection.samples_and_waits(chunk).map(|sample| sample.time).chain(vitals) {
            first = Some(first.map_or(time, |first| first.min(time)));
            last = last.max(Some(time));
        }
    };
    let summary = source.read(&mut add).await?;
    drop(chunks);
    let columns =
        builder.join().map_err(|_| anyhow!("the thread that builds the tree has died"))?;
    // A gap at a file's edge is part of what it has to show.
    let gaps = summary.coverage.gaps.iter().filter(|gap| gap.start > UnixNs(0));
    let start = gaps.clone().map(|gap| gap.start).chain(first).min().unwrap_or_default();
    let end = gaps.map(|gap| gap.end).chain(last.map(|last| last.plus(MICROSECOND))).max();
    let span = start..end.unwrap_or(start.plus(MICROSECOND));
    let detail = if columns.is_full() {
        let mut adder = Adder::Here(source);
        let (threads, _) = adder.top(&Grouping::Thread, MAX_THREADS).await?;
        add_up(&mut adder, threads, split, &span).await?
    } else {
        Detail::Samples(columns.into())
    };
    let stalls = Some(stalls.finish(source.selection.clone(), &summary));
    Ok(Contents { detail, span, stalls, flaws, summary })
}

async fn read_remote(source: &Source, split: Option<Grouping>) -> anyhow::Result<Contents> {
    let (mut source, now) = (source.with_marker_resolved().await?, Clock::SYSTEM.wall_time());
    if let Backend::ClickHouse(_) = source.backend {
        source.selection.until = source.selection.until.or(Some(now));
    }
    let mut remote = source.remote().await?;
    let (threads, mut summary) = remote.top(&Grouping::Thread, MAX_THREADS).await?;
    // History grows meanwhile, and all that is read must end at the same time.
    let held = summary.coverage.held.clone();
    let start = source.selection.since.or(held.as_ref().map(|it| it.start)).unwrap_or(now);
    let end =
        source.selection.until.or(held.map(|it| it.end).filter(|end| *end > start)).unwrap_or(now);
    let end = summary
        .coverage
        .gaps
        .iter()
        .map(|gap| gap.end)
        .fold(end.max(start.plus(MICROSECOND)), Ord::max);
    let span = start..end;
    source.selection.until =
        source.selection.until.or(summary.coverage.held.as_ref().map(|it| it.end.max(start)));

    let mut stored_stalls = None;
    if let Remote::Hosts(hosts) = &mut remote {
        let limit = if source.selection.task.is_some() { 0 } else { MAX_STALLS };
        let (mut stalls, coverage) = hosts.stalls(stalls::USUAL_LENGTH, limit).await?;
        stalls.retain(|stall| stall.is_in(&source.selection));
        summary.coverage.add_remarks(coverage);
        stored_stalls = Some(stalls);
        summary.annotations.markers = hosts.markers().await?;
    }
    remote.note_expiry(&span, &mut summary.coverage).await?;
    let (samples, coverage) = (summary.totals.all.samples, &summary.coverage);
    let is_sifted = source.selection.needs_stacks();
    ensure!(
        !is_sifted || samples <= MAX_SIFTED_SAMPLES,
        "a category or a task can be selected among at most {MAX_SIFTED_SAMPLES} samples, and these are \
         {samples}: take a shorter range, or clear that filter"
    );
    let has_stacks = samples <= MAX_REMOTE_SAMPLES && (!coverage.is_widened || samples == 0);
    let read = if is_sifted || has_stacks {
        Some(read_samples(&source, split.clone()).await?)
    } else {
        None
    };
    // Rollups outlast stacks.
    let is_whole =
        |read: &Contents| coverage.expired.is_empty() || read.summary.totals.all.samples >= samples;
    if let Some(mut read) = read.filter(|read| is_sifted || is_whole(read)) {
        let own = &mut read.summary.coverage;
        own.add_remarks(summary.coverage.clone());
        // History has grown since the stalls were read, and one that still hangs must reach its end.
        (own.held, own.expired) = (summary.coverage.held, summary.coverage.expired);
        if !is_sifted {
            own.gaps = summary.coverage.gaps;
        }
        // Stored stalls have the names that were sampled.
        let stalls = stored_stalls.filter(|_| !source.renames_frames()).or(read.stalls);
        return Ok(Contents { span, stalls, ..read });
    }

    if source.renames_frames() {
        summary.coverage.note(
            "source maps and symbols apply only to ranges that are short enough for a flame graph",
        );
    }
    let (detail, mut flaws) = (
        add_up(&mut Adder::AtTheSource(remote), threads, split, &span).await?,
        FlawFinder::default(),
    );
    if let Detail::Sums { overview, .. } = &detail {
        overview.intervals.iter().for_each(|interval| flaws.add_interval(interval));
    }
    Ok(Contents { detail, span, stalls: stored_stalls, flaws, summary })
}
