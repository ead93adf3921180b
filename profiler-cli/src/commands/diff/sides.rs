//! Works out the two sides that the arguments name, and reads them.

use super::Arguments;
use crate::{
    arguments::{self, End},
    failure,
    output::note,
    source::{Absent, Reading, Source},
};
use anyhow::{Context, anyhow, bail, ensure};
use renderprof_core::{
    analysis::{Selection, diff::Side},
    profile::{Chunk, Marker, Profile, Sample, UnixNs},
};
use renderprof_daemon::{clock, service::wire};
use renderprof_proto::TimeRange;
use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
    str::FromStr,
    thread,
    time::Duration,
};

const MAX_RUNS: usize = 10_000;
/// Jobs that have had no sample for so long are taken to be over.
const LONGEST_PAUSE_OF_A_JOB: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub enum Narrowing {
    Label(String, String),
    Range(Option<UnixNs>, Option<End>),
    Marker(String),
}

impl FromStr for Narrowing {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let given = |text| Some(text).filter(|text| !["", "now"].contains(text));
        Ok(match text.split_once("..") {
            _ if text.contains('=') => {
                arguments::label(text).map(|(key, value)| Self::Label(key, value))?
            }
            Some((since, until)) => Self::Range(
                given(since).map(arguments::time).transpose()?,
                given(until).map(End::parse).transpose()?,
            ),
            None => Self::Marker(text.to_owned()),
        })
    }
}

impl Narrowing {
    fn apply(&self, source: &Source) -> Source {
        let mut source = source.clone();
        match self.clone() {
            Self::Label(key, value) => source.labels.push((key, value)),
            Self::Marker(name) => source.marker = Some(name),
            Self::Range(since, until) => {
                (source.since, source.until) = (since.or(source.since), until.or(source.until))
            }
        }
        source
    }
}

pub struct Read {
    pub side: Side,
    /// Empty unless a file is to be drawn from it.
    pub profile: Profile,
    /// The marker of its only run.
    pub window: Option<Marker>,
    pub lost: u64,
    pub gaps: Vec<TimeRange>,
    pub is_damaged: bool,
    /// Its range was rounded outward to minutes.
    pub is_widened: bool,
    /// From the start of its first process to its last sample.
    lifetime: Option<Range<UnixNs>>,
    pub absent: Option<Vec<Absent>>,
}

impl Read {
    async fn add_samples(
        &mut self,
        run: &Source,
        is_drawn: bool,
        arguments: &Arguments,
    ) -> anyhow::Result<Reading> {
        let mut copied = Ok(());
        let mut add = |chunk: &Chunk, selection: &Selection| {
            self.side.add(chunk, selection);
            for Sample { thread, time, .. } in selection.samples(chunk) {
                let start = UnixNs(thread.process.started_ns).min(time);
                let known = self.lifetime.get_or_insert(start..time);
                *known = known.start.min(start)..known.end.max(time);
            }
            // A marker of all threads is compared on the main ones.
            let is_kept = |sample: &Sample<'_>| {
                arguments.firefox.is_none()
                    || selection.tid.is_some()
                    || sample.thread.may_run_a_page()
            };
            if is_drawn && copied.is_ok() {
                copied = self.profile.add(chunk, selection.samples(chunk).filter(is_kept));
            }
        };
        let reading = run.read_only(run.selection()?, &mut add).await?;
        copied.with_context(|| format!("cannot draw {}", run.name())).map(|()| reading)
    }
}

/// A file, or each file of a folder but the hidden ones.
fn runs(source: &Source, path: &Path) -> anyhow::Result<Vec<Source>> {
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        let entries =
            fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))?;
        let is_run = |file: &PathBuf| {
            file.is_file()
                && file.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        };
        files =
            entries.flatten().map(|entry| entry.path()).filter(is_run).take(MAX_RUNS + 1).collect();
        ensure!(
            (1..=MAX_RUNS).contains(&files.len()),
            "{} must hold from 1 to {MAX_RUNS} runs, a file each",
            path.display()
        );
        files.sort();
    }
    Ok(files.into_iter().map(|file| source.of_file(file)).collect())
}

fn fastest_and_slowest(runs: Vec<Source>) -> anyhow::Result<[Vec<Source>; 2]> {
    let timed = runs.into_iter().map(|run| {
        let span = run.marker_in_file()?.span;
        anyhow::Ok((span.end.since(span.start), run))
    });
    let mut timed = timed.collect::<anyhow::Result<Vec<_>>>()?;
    timed.sort_by_key(|(length, _)| *length);
    let [fastest, .., slowest] = &timed[..] else {
        bail!("the folder must hold at least two runs")
    };
    Ok([("before is the fastest", fastest), ("after is the slowest", slowest)].map(
        |(role, (length, run))| {
            note(format!("{role} of {} runs: {}, with {length:.1?}", timed.len(), run.name()));
            vec![run.clone()]
        },
    ))
}

/// The runs of each side.
pub fn sources(
    Arguments { source, second, before, after, .. }: &Arguments,
) -> anyhow::Result<[Vec<Source>; 2]> {
    let usage = |message| Err(failure::with_status(failure::WRONG_USAGE, message));
    let is_piped = |path: &Path| path == Path::new("-");
    match (&source.file, second, before.as_ref().zip(after.as_ref())) {
        (Some(first), second, _) if is_piped(first) && second.as_deref().is_none_or(is_piped) => {
            usage("standard input can be only one of two sides")
        }
        (Some(first), Some(second), _) => Ok([runs(source, first)?, runs(source, second)?]),
        (file, _, Some((before, after))) => {
            let all = file
                .as_ref()
                .map_or_else(|| Ok(vec![source.clone()]), |path| runs(source, path))?;
            Ok([before, after]
                .map(|narrowing| all.iter().map(|run| narrowing.apply(run)).collect()))
        }
        (Some(folder), ..) if folder.is_dir() && source.marker.is_some() => {
            fastest_and_slowest(runs(source, folder)?)
        }
        _ => usage("give two files or folders, or --before and --after, or a folder and --marker"),
    }
}

async fn read_side(
    name: &str,
    runs: Vec<Source>,
    maps: &Option<PathBuf>,
    arguments: &Arguments,
) -> anyhow::Result<Read> {
    let side = Side::new(arguments.by.clone(), arguments.per.clone());
    let (profile, window, lost, gaps, is_damaged, is_widened, lifetime, absent) =
        Default::default();
    let mut read =
        Read { side, profile, window, lost, gaps, is_damaged, is_widened, lifetime, absent };
    let (is_drawn, is_one_run) =
        (arguments.svg.is_some() || arguments.firefox.is_some(), runs.len() == 1);
    for mut run in runs {
        run.source_maps = maps.clone().or(run.source_maps);
        let is_chosen_by_time = run.since.is_some() || run.until.is_some() || run.marker.is_some();
        // The newest seconds are waited for only if the range has an end.
        if run.file.is_none() && !run.whereabouts.is_clickhouse() {
            run.until =
                run.until.or(Some(End::at(clock::wall_time().max(run.since.unwrap_or_default()))));
        }
        read.side.begin_run();
        let known = read.side.all;
        let has_rows = run.whereabouts.is_clickhouse() && !run.is_added_up_here();
        let mut reading = if has_rows && !is_drawn && arguments.per.is_none() {
            let (rows, reading) = run.remote().await?.top(&arguments.by, 0).await?;
            read.side.add_rows(rows);
            reading
        } else {
            read.add_samples(&run, is_drawn, arguments).await?
        };
        if read.side.all == known {
            let cause = match &arguments.per {
                Some(key) if reading.totals.all.samples > 0 => format!("has the label {key}"),
                _ if !reading.coverage.gaps.is_empty() => "was recorded in that range".to_owned(),
                _ if reading.totals.all.samples > 0 => "has CPU time".to_owned(),
                _ => "is selected".to_owned(),
            };
            bail!("{name}: no sample of {} {cause}", run.name());
        }
        ensure!(
            known.samples == 0 || (known.cpu_ns > 0) == (read.side.all.cpu_ns > known.cpu_ns),
            "{name}: {} has CPU times, and an earlier run has only counts",
            run.name()
        );
        if let Some(lifetime) = read.lifetime.take().filter(|_| !is_chosen_by_time) {
            let could_hide_samples = |gap: Range<UnixNs>| {
                gap.end > lifetime.start && gap.start < lifetime.end.plus(LONGEST_PAUSE_OF_A_JOB)
            };
            reading.coverage.gaps.retain(|gap| could_hide_samples(wire::decode_range(*gap)));
        }
        read.gaps.append(&mut reading.coverage.gaps);
        read.is_damaged |=
            reading.coverage.incomplete || reading.annotations.extent.may_be_cut_short;
        read.is_widened |= reading.coverage.widened;
        read.lost = read.lost.saturating_add(reading.totals.lost);
        read.absent = reading.absent;
        read.window = reading.window.filter(|_| is_one_run);
        reading.annotations.markers.retain(|marker| {
            read.window.as_ref().is_some_and(|window| window.thread == marker.thread)
        });
        read.profile.annotations = reading.annotations;
    }
    read.profile.sort();
    Ok(read)
}

/// Both at once.
pub fn read([before, after]: [Vec<Source>; 2], arguments: &Arguments) -> anyhow::Result<[Read; 2]> {
    let sides = [
        ("before", before, &arguments.before_source_maps),
        ("after", after, &arguments.after_source_maps),
    ];
    let [before, after] = thread::scope(|scope| {
        let threads = sides.map(|(name, runs, maps)| {
            let read = move || crate::runtime()?.block_on(read_side(name, runs, maps, arguments));
            crate::reader_thread().spawn_scoped(scope, read)
        });
        threads.map(|thread| thread?.join().unwrap_or_else(|_| Err(anyhow!("a reader has died"))))
    });
    Ok([before?, after?])
}
