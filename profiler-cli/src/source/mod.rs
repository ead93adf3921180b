//! Where a command's samples come from: a file, standard input or a daemon.

mod daemon;
mod file;

pub use daemon::Query;

use crate::{arguments, client::Server, failure, output::note};
use anyhow::{Context, bail};
use renderprof_core::{
    analysis::{
        Selection, Totals,
        top::{Grouping, Subject, Tally, Top},
    },
    profile::{Chunk, UnixNs},
};
use renderprof_proto::Coverage;
use std::path::{Path, PathBuf};

/// What a source says of all that was selected.
#[derive(Default)]
pub struct Reading {
    pub totals: Totals,
    /// Empty for a file.
    pub coverage: Coverage,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Source")]
pub struct Source {
    /// A .rprof recording or `perf script` text; - is standard input [default: the local daemon]
    #[arg(value_name = "FILE", conflicts_with = "server")]
    pub file: Option<PathBuf>,
    /// Only samples from this time on: 5m, 03:12 or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    since: Option<UnixNs>,
    /// Only samples before this time
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    until: Option<UnixNs>,
    /// Only this process (repeatable)
    #[arg(long = "pid", value_name = "PID")]
    pids: Vec<u32>,
    /// Only this page: an origin such as https://example.com, or a row of `top --by page`
    /// (repeatable)
    #[arg(long = "page", value_name = "ORIGIN", value_parser = arguments::page)]
    pages: Vec<String>,
    /// Only processes with this label, such as process_type=renderer (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = arguments::label)]
    labels: Vec<(String, String)>,
    /// Only the range of the newest named profile with this title
    #[arg(long, value_name = "NAME")]
    marker: Option<String>,
    /// Keep the secrets in the URLs and RegExps of `perf script` text
    #[arg(long)]
    no_redact: bool,
    #[command(flatten)]
    server: Server,
}

impl Source {
    pub fn selection(&self) -> anyhow::Result<Selection> {
        let Self { since, until, .. } = *self;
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
            pages: self.pages.clone(),
            labels: self.labels.clone(),
        })
    }

    /// For a source that is no file.
    pub async fn query(&self) -> anyhow::Result<Query> {
        let (selection, marker) = (self.selection()?, self.marker.clone());
        Ok(Query { client: self.server.connect().await?, selection, marker })
    }

    /// Shows each chunk to `sink`, which must apply the selection that comes with it.
    pub async fn read(&self, sink: &mut dyn FnMut(&Chunk, &Selection)) -> anyhow::Result<Reading> {
        let reading = self.read_only(self.selection()?, sink).await?;
        self.note_if_empty(&reading.totals)?;
        Ok(reading)
    }

    /// Like [`Self::read`], with another selection than the user's.
    pub async fn read_only(
        &self,
        selection: Selection,
        sink: &mut dyn FnMut(&Chunk, &Selection),
    ) -> anyhow::Result<Reading> {
        let mut totals = Totals::default();
        let mut add = |chunk: Chunk| {
            totals.add(&chunk, &selection);
            sink(&chunk, &selection);
        };
        let coverage = match (&self.file, &self.marker) {
            (Some(_), Some(marker)) => {
                bail!("the file has no marker {marker:?}: markers are a daemon's named profiles")
            }
            (Some(path), None) => {
                let name = if path == Path::new("-") { Path::new("standard input") } else { path };
                file::read(path, self.no_redact, &selection, &mut add)
                    .with_context(|| format!("cannot read {}", name.display()))?;
                Coverage::default()
            }
            (None, _) => {
                Query { selection: selection.clone(), ..self.query().await? }
                    .chunks(&mut add)
                    .await?
            }
        };
        Ok(Reading { totals, coverage })
    }

    pub async fn top(
        &self,
        grouping: &Grouping,
        limit: usize,
    ) -> anyhow::Result<(Vec<(Subject, Tally)>, Reading)> {
        if self.file.is_none() {
            let (rows, reading) = self.query().await?.top(grouping, limit).await?;
            self.note_if_empty(&reading.totals)?;
            return Ok((rows, reading));
        }
        let mut top = Top::new(grouping.clone());
        let reading = self.read(&mut |chunk, selection| top.add(chunk, selection)).await?;
        let rows = top.rows().into_iter().take(arguments::at_most(limit));
        Ok((rows.map(|(subject, tally)| (subject.clone(), tally.clone())).collect(), reading))
    }

    pub fn note_if_empty(&self, totals: &Totals) -> anyhow::Result<()> {
        match () {
            () if totals.all.samples > 0 => {}
            () if self.selection()? != Selection::default() || self.marker.is_some() => note(
                "no samples match the selection: check its times, pids, pages and labels; a process that is blocked or idle has none",
            ),
            () if self.file.is_some() => bail!("the file holds no samples"),
            () => note("the daemon holds no samples: no Chrome process has used the CPU lately"),
        }
        Ok(())
    }
}
