//! Where samples come from, and which of them are wanted.

use crate::{
    Coverage, Daemons, Remote, Rows, Summary, SymbolSources, WrongRequest, at_most,
    clickhouse::Store, file::OpenFile, hosts::Hosts,
};
use anyhow::{Context, bail};
use renderprof_core::{
    analysis::{
        Selection, Totals,
        top::{Grouping, Top},
    },
    profile::{Chunk, Frame, Marker, Profile, Redactor},
    source_maps::SourceMaps,
};
use renderprof_daemon::fleet::clickhouse::Database;
use std::{
    cmp::Reverse,
    path::{Path, PathBuf},
    sync::Arc,
};

#[derive(Clone)]
pub enum Backend {
    /// `-` is standard input.
    File(PathBuf),
    Daemons(Daemons),
    ClickHouse(Box<Database>),
}

#[derive(Clone)]
pub struct Source {
    pub backend: Backend,
    pub selection: Selection,
    /// The name of a daemon's named profile, or of a file's marker. It narrows the selection.
    pub marker: Option<String>,
    pub source_maps: Option<PathBuf>,
    pub symbols: Option<SymbolSources>,
    pub redactor: Redactor,
    /// Otherwise the source may merge samples that have the same stack.
    pub needs_times: bool,
}

/// It must apply the selection that comes with each chunk.
type Sink<'a> = &'a mut dyn FnMut(&Chunk, &Selection);

fn index_source_maps(folder: &Path) -> Result<SourceMaps, WrongRequest> {
    SourceMaps::index(folder).map_err(|cause| {
        WrongRequest(format!("cannot use the source maps in {}: {cause}", folder.display()))
    })
}

impl Source {
    pub fn file(&self) -> Option<&Path> {
        if let Backend::File(path) = &self.backend { Some(path) } else { None }
    }

    pub(crate) fn is_standard_input(&self) -> bool {
        self.file() == Some(Path::new("-"))
    }

    pub fn with_file(&self, file: PathBuf) -> Self {
        Self { backend: Backend::File(file), ..self.clone() }
    }

    /// Whether its samples may be of several hosts.
    pub fn is_fleet(&self) -> bool {
        match &self.backend {
            Backend::File(_) => false,
            Backend::Daemons(daemons) => daemons.are_a_fleet,
            Backend::ClickHouse(_) => true,
        }
    }

    /// For messages.
    pub fn name(&self) -> String {
        match &self.backend {
            Backend::File(_) if self.is_standard_input() => "standard input".to_owned(),
            Backend::File(path) => path.display().to_string(),
            Backend::Daemons(_) if self.is_fleet() => "the fleet".to_owned(),
            Backend::Daemons(_) => "the daemon".to_owned(),
            Backend::ClickHouse(_) => "ClickHouse".to_owned(),
        }
    }

    /// A note as it may stand in a file that goes to others: without the user's folders and symbol servers.
    pub fn without_places(&self, note: &str) -> String {
        let maps = self.source_maps.iter().map(|folder| folder.display().to_string());
        let symbols = self.symbols.iter().flat_map(|symbols| symbols.places.iter().cloned());
        // A URL is named without its password and its query.
        let places = maps.chain(symbols).map(|place| {
            let place = place.split('?').next().unwrap_or_default();
            place.rsplit('@').next().unwrap_or_default().trim_end_matches('/').to_owned()
        });
        places
            .filter(|place| place.contains('/'))
            .fold(note.to_owned(), |note, place| note.replace(&place, "…"))
    }

    /// Otherwise the source can answer by itself.
    pub(crate) fn is_added_up_here(&self) -> bool {
        self.file().is_some() || self.renames_frames() || self.selection.needs_stacks()
    }

    pub fn renames_frames(&self) -> bool {
        self.source_maps.is_some() || self.symbols.is_some()
    }

    pub async fn remote(&self) -> anyhow::Result<Remote> {
        let (selection, marker) = (self.selection.clone(), self.marker.clone());
        match &self.backend {
            Backend::File(_) => bail!("{} is a file, and this needs a daemon", self.name()),
            Backend::Daemons(daemons) => {
                Hosts::connect(daemons, selection, marker).await.map(Remote::Hosts)
            }
            Backend::ClickHouse(_) if marker.is_some() => {
                bail!(WrongRequest("ClickHouse holds no markers: select by time or label".into()))
            }
            Backend::ClickHouse(database) => {
                let store = Store::open(Database::clone(database), selection, self.redactor)?;
                Ok(Remote::ClickHouse(store.into()))
            }
        }
    }

    fn open(&self, path: &Path) -> anyhow::Result<OpenFile> {
        let opened = OpenFile::open(path, self.marker.as_deref(), self.redactor);
        opened.with_context(|| format!("cannot read {}", self.name()))
    }

    /// The same samples, selected by the marker's time and thread in place of its name.
    pub async fn with_marker_resolved(&self) -> anyhow::Result<Self> {
        let Some(name) = &self.marker else { return Ok(self.clone()) };
        let marker = match self.file() {
            Some(_) => self.marker_in_file()?,
            None => match self.remote().await? {
                Remote::Hosts(mut hosts) => {
                    hosts.markers().await?.into_iter().rfind(|it| it.name == *name)
                }
                Remote::ClickHouse(_) => None,
            },
        };
        let mut resolved = Self { marker: None, ..self.clone() };
        let missing = || {
            format!(
                "{} has no profile named {name:?}; `renderprof profile list` lists them",
                self.name()
            )
        };
        resolved.selection.narrow_to(&marker.with_context(missing)?);
        Ok(resolved)
    }

    /// `None` unless it has both a file and a marker.
    pub(crate) fn marker_in_file(&self) -> anyhow::Result<Option<Marker>> {
        Ok(self
            .file()
            .map(|path| self.open(path))
            .transpose()?
            .and_then(|file| file.summary.window))
    }

    /// Shows each chunk to `sink`. If there are no samples, the coverage says why that may be.
    pub async fn read(&self, sink: Sink<'_>) -> anyhow::Result<Summary> {
        let mut summary = self.read_even_if_empty(sink).await?;
        self.explain_if_empty(&mut summary).map(|()| summary)
    }

    pub(crate) async fn read_even_if_empty(&self, sink: Sink<'_>) -> anyhow::Result<Summary> {
        match self.renames_frames() {
            true => self.read_renamed(sink).await,
            false => Ok(self.read_as_stored(sink).await?.0),
        }
    }

    /// Also returns the selection as the marker narrows it.
    async fn read_as_stored(&self, sink: Sink<'_>) -> anyhow::Result<(Summary, Selection)> {
        let (mut selection, mut totals) = (self.selection.clone(), Totals::default());
        let file = self.file().map(|path| self.open(path)).transpose()?;
        file.iter().flat_map(|file| &file.summary.window).for_each(|it| selection.narrow_to(it));
        let mut add = |chunk: Chunk| {
            totals.add(&chunk, &selection);
            sink(&chunk, &selection);
        };
        let summary = if let Some(file) = file {
            file.read(&selection, &mut add)
                .with_context(|| format!("cannot read {}", self.name()))?
        } else {
            let summary = self.remote().await?.chunks(self.needs_times, &mut add).await?;
            let mut markers = summary.annotations.markers.iter();
            let window = markers.rfind(|marker| Some(&marker.name) == self.marker.as_ref());
            Summary { window: window.cloned(), ..summary }
        };
        Ok((Summary { totals, ..summary }, selection))
    }

    /// For functions that did not come from [`Self::read`].
    pub(crate) fn apply_source_maps<'a>(
        &self,
        functions: impl Iterator<Item = &'a mut Frame>,
        coverage: &mut Coverage,
    ) -> anyhow::Result<()> {
        let Some(folder) = &self.source_maps else { return Ok(()) };
        coverage
            .notes
            .extend(index_source_maps(folder)?.apply(functions, &self.redactor).complaints);
        Ok(())
    }

    async fn read_renamed(&self, sink: Sink<'_>) -> anyhow::Result<Summary> {
        let maps = self.source_maps.as_deref().map(index_source_maps).transpose()?;
        let symbols = self.symbols.as_ref().map(SymbolSources::open).transpose()?;
        let (mut profile, mut copied) = (Profile::default(), Ok(()));
        let mut copy = |chunk: &Chunk, selection: &Selection| {
            copied = copied.and_then(|()| profile.add(chunk, selection.samples_and_waits(chunk)));
            profile.add_vitals(selection.vitals(chunk));
        };
        let (mut summary, selection) = self.read_as_stored(&mut copy).await?;
        copied.with_context(|| {
            format!("source maps and symbols need all of {} in memory: select less", self.name())
        })?;

        let mut frames = Vec::from_iter(profile.frames().iter().map(|frame| Frame::clone(frame)));
        symbols.into_iter().for_each(|mut it| it.apply(&mut frames, &mut summary.coverage));
        if let Some((maps, folder)) = maps.zip(self.source_maps.as_ref()) {
            let deoptimized = summary.annotations.deopts.iter_mut().map(|it| &mut it.function);
            let all = frames.iter_mut().chain(deoptimized).chain(profile.last_functions_mut());
            let outcome = maps.apply(all, &self.redactor);
            if outcome.scripts_mapped == 0 && outcome.complaints.is_empty() {
                summary.coverage.note(format!(
                    "{} has no map for any script that was sampled: that of app.js is app.js.map, \
                     unless app.js is there and names another",
                    folder.display()
                ));
            }
            summary.coverage.notes.extend(outcome.complaints);
        }
        let frames = Vec::from_iter(frames.into_iter().map(Arc::new));
        profile.chunks(&frames, &mut |chunk| sink(&chunk, &selection));
        Ok(summary)
    }

    pub async fn top(&self, grouping: &Grouping, limit: usize) -> anyhow::Result<(Rows, Summary)> {
        if !self.is_added_up_here() {
            let (rows, mut summary) = self.remote().await?.top(grouping, limit).await?;
            return self.explain_if_empty(&mut summary).map(|()| (rows, summary));
        }
        let mut top = Top::new(grouping.clone());
        let summary = self.read(&mut |chunk, selection| top.add(chunk, selection)).await?;
        Ok((top.first_rows(at_most(limit)), summary))
    }

    /// The most total time first.
    pub async fn top_by_total(
        &self,
        grouping: &Grouping,
        limit: usize,
    ) -> anyhow::Result<(Rows, Summary)> {
        let (mut rows, summary) = self.top(grouping, 0).await?;
        rows.sort_by_key(|(subject, tally)| Reverse(subject.total(tally)));
        rows.truncate(at_most(limit));
        Ok((rows, summary))
    }

    pub(crate) fn explain_if_empty(&self, summary: &mut Summary) -> anyhow::Result<()> {
        let (totals, Coverage { gaps, .. }) = (summary.totals, &summary.coverage);
        let is_selection = self.selection != Selection::default() || self.marker.is_some();
        let cause = match &self.backend {
            _ if totals.all.samples > 0 => return Ok(()),
            _ if !gaps.is_empty() => {
                "there are no samples, which says nothing of the time that was not recorded"
            }
            _ if is_selection && totals.lost > 0 => {
                "no samples match the selection, but some were lost in its range"
            }
            _ if is_selection => {
                "no samples match the selection: check its times, pids, pages and labels; a process \
                 that is blocked or idle has none"
            }
            Backend::File(_) => return Err(summary.coverage.explain("the file holds no samples")),
            Backend::ClickHouse(_) => "ClickHouse holds no such samples",
            Backend::Daemons(_) => &format!(
                "{} holds no samples: no Chrome process has used the CPU lately",
                self.name()
            ),
        };
        summary.coverage.note(cause);
        Ok(())
    }
}
