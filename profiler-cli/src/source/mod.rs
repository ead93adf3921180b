//! Where a command's samples come from: a file, standard input, daemons or ClickHouse.

mod clickhouse;
mod daemon;
mod file;
mod hosts;
mod marker;
mod remote;
mod stalls;

pub use daemon::Query;
pub use hosts::Absent;
pub use remote::{Remote, Split};
pub use stalls::Stalls;

use crate::{arguments, failure, output::note};
use anyhow::{Context, bail};
use file::OpenFile;
use remote::Whereabouts;
use renderprof_core::{
    analysis::{
        Selection, Totals,
        top::{Grouping, Subject, Tally, Top},
    },
    profile::{Annotations, Chunk, Frame, Marker, Profile, UnixNs},
    source_maps::SourceMaps,
};
use renderprof_daemon::service::wire;
use renderprof_proto::Coverage;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub type Rows = Vec<(Subject, Tally)>;

/// What a source says of all that was selected.
#[derive(Default)]
pub struct Reading {
    pub totals: Totals,
    pub coverage: Coverage,
    pub annotations: Annotations,
    /// The marker that was asked for.
    pub window: Option<Marker>,
    /// `None` unless several daemons were asked.
    pub absent: Option<Vec<Absent>>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Source")]
pub struct Source {
    /// A .rprof, .cpuprofile, DevTools trace, Firefox profile, pprof, folded stacks or `perf script`
    /// text; - is standard input [default: the local daemon]
    #[arg(value_name = "FILE", conflicts_with_all = ["server", "servers", "clickhouse"])]
    pub file: Option<PathBuf>,
    /// Only samples from this time on: 5m, 03:12 or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    pub since: Option<UnixNs>,
    /// Only samples before this time
    #[arg(long, value_name = "TIME", value_parser = arguments::End::parse)]
    pub until: Option<arguments::End>,
    /// Only this process (repeatable)
    #[arg(long = "pid", value_name = "PID")]
    pub pids: Vec<u32>,
    #[arg(skip)]
    pub tid: Option<u32>,
    /// Only this page: an origin such as https://example.com, or a row of `top --by page`
    /// (repeatable)
    #[arg(long = "page", value_name = "ORIGIN", value_parser = arguments::page)]
    pub pages: Vec<String>,
    /// Only processes with this label, such as process_type=renderer (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = arguments::label)]
    pub labels: Vec<(String, String)>,
    /// Only the window of a daemon's named profile, or of a file's marker on that marker's thread
    #[arg(long, value_name = "NAME")]
    pub marker: Option<String>,
    /// A folder of source maps, to give minified functions their own names and places
    #[arg(long, value_name = "DIR")]
    pub source_maps: Option<PathBuf>,
    /// Keep the secrets in other tools' files, in older recordings and in ClickHouse
    #[arg(long)]
    no_redact: bool,
    #[command(flatten)]
    pub whereabouts: Whereabouts,
    /// Like samples may then come added up.
    #[arg(skip)]
    pub needs_no_times: bool,
}

impl Source {
    pub fn selection(&self) -> anyhow::Result<Selection> {
        let (since, until) = (self.since, self.until.map(|end| end.after(self.since)));
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(failure::with_status(
                failure::WRONG_USAGE,
                "--since is later than --until",
            ));
        }
        let clashes = |(key, value): &&(String, String)| {
            self.labels.iter().any(|(other, theirs)| key == other && value != theirs)
        };
        if let Some((key, _)) = self.labels.iter().find(clashes) {
            return Err(failure::with_status(
                failure::WRONG_USAGE,
                format!("no process has two values of the label {key}"),
            ));
        }
        Ok(Selection {
            since,
            until,
            pids: self.pids.clone(),
            tid: self.tid,
            pages: self.pages.clone(),
            labels: self.labels.clone(),
        })
    }

    /// For a source that is no file.
    pub async fn remote(&self) -> anyhow::Result<Remote> {
        self.remote_with(self.selection()?).await
    }

    async fn remote_with(&self, selection: Selection) -> anyhow::Result<Remote> {
        let redactor = crate::sampling::redactor(self.no_redact)?;
        self.whereabouts.open(selection, self.marker.clone(), redactor).await
    }

    /// Shows each chunk to `sink`, which must apply the selection that comes with it.
    pub async fn read(&self, sink: &mut dyn FnMut(&Chunk, &Selection)) -> anyhow::Result<Reading> {
        let reading = self.read_only(self.selection()?, sink).await?;
        self.note_if_empty(&reading)?;
        Ok(reading)
    }

    pub fn of_file(&self, file: PathBuf) -> Self {
        Self { file: Some(file), ..self.clone() }
    }

    /// For messages.
    pub fn name(&self) -> String {
        match &self.file {
            Some(path) if path == Path::new("-") => "standard input".to_owned(),
            Some(path) => path.display().to_string(),
            None => self.whereabouts.name().to_owned(),
        }
    }

    /// Otherwise the source can answer by itself.
    pub fn is_added_up_here(&self) -> bool {
        self.file.is_some() || self.source_maps.is_some()
    }

    /// With the marker that was asked for.
    fn open(&self, path: &Path) -> anyhow::Result<(OpenFile, Option<Marker>)> {
        let open = || {
            let file = OpenFile::open(path, crate::sampling::redactor(self.no_redact)?)?;
            let window = self
                .marker
                .as_ref()
                .map(|name| marker::find(&file.annotations.markers, name).cloned());
            anyhow::Ok((window.transpose()?, file))
        };
        let (window, file) = open().with_context(|| format!("cannot read {}", self.name()))?;
        Ok((file, window))
    }

    /// For a source that has both a file and a marker.
    pub fn marker_in_file(&self) -> anyhow::Result<Marker> {
        Ok(self.open(&self.file.clone().unwrap_or_default())?.1.unwrap_or_default())
    }

    /// Passes on the samples as they are stored, and returns the selection as the marker narrows it.
    async fn read_stored(
        &self,
        mut selection: Selection,
        sink: &mut dyn FnMut(&Chunk, &Selection),
    ) -> anyhow::Result<(Reading, Selection)> {
        let mut reading = Reading::default();
        let file = self.file.as_deref().map(|path| self.open(path)).transpose()?;
        let file = file.map(|(file, window)| {
            window.iter().for_each(|window| selection.narrow_to(window));
            reading.window = window;
            file
        });
        let mut totals = Totals::default();
        let mut add = |chunk: Chunk| {
            totals.add(&chunk, &selection);
            sink(&chunk, &selection);
        };
        if let Some(file) = file {
            let read = file.read(&selection, &mut add);
            let read = read.with_context(|| format!("cannot read {}", self.name()))?;
            reading = Reading { window: reading.window, ..read };
        } else {
            let mut remote = self.remote_with(selection.clone()).await?;
            reading = remote.chunks(!self.needs_no_times, &mut add).await?;
            reading.window = reading
                .annotations
                .markers
                .iter()
                .rfind(|marker| Some(&marker.name) == self.marker.as_ref())
                .cloned();
        }
        Ok((Reading { totals, ..reading }, selection))
    }

    /// Like [`Self::read`], with another selection than the user's.
    pub async fn read_only(
        &self,
        selection: Selection,
        sink: &mut dyn FnMut(&Chunk, &Selection),
    ) -> anyhow::Result<Reading> {
        let Some(folder) = &self.source_maps else {
            return Ok(self.read_stored(selection, sink).await?.0);
        };
        let maps = SourceMaps::index(folder).map_err(|cause| {
            failure::with_status(
                failure::WRONG_USAGE,
                format!("cannot use the source maps in {}: {cause}", folder.display()),
            )
        })?;
        let (mut profile, mut copied) = (Profile::default(), Ok(()));
        let mut copy = |chunk: &Chunk, selection: &Selection| {
            copied = copied.and_then(|()| profile.add(chunk, selection.samples(chunk)))
        };
        let (mut reading, selection) = self.read_stored(selection, &mut copy).await?;
        copied.with_context(|| {
            format!("source maps need all of {} in memory: select less", self.name())
        })?;

        let mut frames: Vec<Frame> =
            profile.frames().iter().map(|frame| (**frame).clone()).collect();
        let deoptimized = reading.annotations.deopts.iter_mut().map(|deopts| &mut deopts.function);
        let outcome = maps.apply(
            frames.iter_mut().chain(deoptimized),
            &crate::sampling::redactor(self.no_redact)?,
        );
        outcome.complaints.iter().for_each(note);
        if outcome.scripts_mapped == 0 && outcome.complaints.is_empty() {
            note(format!(
                "{} has no map for any script that was sampled: that of app.js is app.js.map",
                folder.display()
            ));
        }
        profile.chunks(&Vec::from_iter(frames.into_iter().map(Arc::new)), &mut |chunk| {
            sink(&chunk, &selection)
        });
        Ok(reading)
    }

    /// All that is selected, in order of time, with the markers of its time.
    pub async fn whole(&self) -> anyhow::Result<(Profile, Reading)> {
        let (mut profile, mut copied) = (Profile::default(), Ok(()));
        let mut copy = |chunk: &Chunk, selection: &Selection| {
            copied = copied.and_then(|()| profile.add(chunk, selection.samples(chunk)))
        };
        let mut reading = self.read(&mut copy).await?;
        copied.with_context(|| format!("cannot hold {} in memory: select less", self.name()))?;
        profile.sort();
        let (mut selection, span) = (self.selection()?, profile.span());
        reading.window.iter().for_each(|window| selection.narrow_to(window));
        let held = reading.coverage.held.map(wire::decode_range);
        let start = selection.since.max(held.as_ref().map(|held| held.start)).unwrap_or(span.start);
        let end = selection.until.into_iter().chain(held.map(|held| held.end)).min();
        profile.window = Some(start..end.unwrap_or(span.end));
        let extent = &mut reading.annotations.extent;
        // Other tools' files don't say when they began and ended.
        let is_known = self.file.is_none() || extent.span.is_some();
        let asked = selection.since.unwrap_or(start)..selection.until.or(end).unwrap_or(span.end);
        extent.span = is_known.then_some(asked);
        extent.gaps = reading.coverage.gaps.iter().copied().map(wire::decode_range).collect();
        extent.is_partial =
            reading.coverage.incomplete || reading.absent.iter().flatten().next().is_some();
        let times = if self.file.is_some() { selection.times() } else { span };
        reading
            .annotations
            .markers
            .retain(|marker| marker.span.start <= times.end && times.start <= marker.span.end);
        (profile.annotations, profile.lost) =
            (std::mem::take(&mut reading.annotations), reading.totals.lost);
        Ok((profile, reading))
    }

    pub async fn top(&self, grouping: &Grouping, limit: usize) -> anyhow::Result<(Rows, Reading)> {
        if !self.is_added_up_here() {
            let (rows, reading) = self.remote().await?.top(grouping, limit).await?;
            self.note_if_empty(&reading)?;
            return Ok((rows, reading));
        }
        let mut top = Top::new(grouping.clone());
        let reading = self.read(&mut |chunk, selection| top.add(chunk, selection)).await?;
        Ok((top.first_rows(arguments::at_most(limit)), reading))
    }

    pub fn note_if_empty(&self, Reading { totals, coverage, .. }: &Reading) -> anyhow::Result<()> {
        let is_selection = self.selection()? != Selection::default() || self.marker.is_some();
        match () {
            () if totals.all.samples > 0 => {}
            () if !coverage.gaps.is_empty() => {
                note("there are no samples, which says nothing of the time that was not recorded")
            }
            () if is_selection && totals.lost > 0 => {
                note("no samples match the selection, but some were lost in its range")
            }
            () if is_selection => note(
                "no samples match the selection: check its times, pids, pages and labels; a process that is blocked or idle has none",
            ),
            () if self.file.is_some() => bail!("the file holds no samples"),
            () if self.whereabouts.is_clickhouse() => note("ClickHouse holds no such samples"),
            () => note(format!(
                "{} holds no samples: no Chrome process has used the CPU lately",
                self.name()
            )),
        }
        Ok(())
    }
}
