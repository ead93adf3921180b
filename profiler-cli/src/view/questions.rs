//! What the page asks, as `profiler-cli/web/src/ask.ts` spells it.

use super::data;
use crate::output::{
    comparison,
    formats::{self, Format},
};
use anyhow::{Context, anyhow};
use axum::body::Bytes;
use clap::ValueEnum;
use renderprof_core::profile::UnixNs;
use renderprof_daemon::clock::Clock;
use renderprof_query::{
    Source,
    compare::{self, KeptSamples},
    export,
};
use serde::Deserialize;
use std::{fs, time::Duration};
use tempfile::TempDir;

/// Of a source that grows, unless a time is given.
const FIRST_WINDOW: Duration = Duration::from_mins(15);

/// Narrows one of the sources.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    side: usize,
    /// In microseconds. The end is not included.
    span: Option<[i64; 2]>,
    page: Option<String>,
    pid: Option<u32>,
    tid: Option<u32>,
    labels: Vec<(String, String)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Data(Filter),
    Diff { before: Filter, after: Filter, by: String },
    Export { part: Filter, format: String },
}

pub struct Subjects {
    sources: Vec<Source>,
    /// The data of each whole file.
    wholes: Vec<Bytes>,
}

impl Subjects {
    /// It fails if a source can't be read.
    pub async fn open(sources: Vec<Source>) -> anyhow::Result<Self> {
        let mut subjects = Self { sources, wholes: Vec::new() };
        for side in 0..subjects.sources.len() {
            let whole = subjects.data(Filter { side, ..Filter::default() }).await?;
            subjects.wholes.extend(subjects.sources[side].file().is_some().then_some(whole));
        }
        Ok(subjects)
    }

    fn source(
        &self,
        Filter { side, span, page, pid, tid, labels }: Filter,
    ) -> anyhow::Result<Source> {
        let mut source = self.sources.get(side).context("there is no second file")?.clone();
        let is_file = source.file().is_some();
        let selection = &mut source.selection;
        if let Some([start, end]) =
            span.map(|span| span.map(|time| UnixNs(time.saturating_mul(1000))))
        {
            // The user's own range is all that the page knows of a file, but only its first view of a daemon.
            let bounds = if is_file { selection.times() } else { start..end };
            let start = start.max(bounds.start);
            (selection.since, selection.until) =
                (Some(start), Some(end.min(bounds.end).max(start)));
        } else if !is_file && selection.since.is_none() && source.marker.is_none() {
            selection.since = Some(
                selection.until.unwrap_or_else(|| Clock::SYSTEM.wall_time()).minus(FIRST_WINDOW),
            );
        }
        selection.pages = page.map_or(std::mem::take(&mut selection.pages), |page| vec![page]);
        selection.pids = pid.map_or(std::mem::take(&mut selection.pids), |pid| vec![pid]);
        selection.tid = tid;
        selection.labels.extend(labels);
        Ok(source)
    }

    async fn data(&self, part: Filter) -> anyhow::Result<Bytes> {
        let is_whole = part == Filter { side: part.side, ..Filter::default() };
        if let Some(whole) = self.wholes.get(part.side).filter(|_| is_whole) {
            return Ok(whole.clone());
        }
        Ok(data::read(&self.source(part)?, &self.sources).await?.0.into())
    }

    pub async fn answer(&self, question: Question) -> anyhow::Result<Bytes> {
        match question {
            Question::Data(part) => self.data(part).await,
            Question::Diff { before, after, by } => {
                let by = by.parse().map_err(anyhow::Error::msg)?;
                let sides = [vec![self.source(before)?], vec![self.source(after)?]];
                let answer =
                    compare::Question { by, per: None, kept: KeptSamples::None }.answer(sides)?;
                let mut json = comparison::to_json(&answer);
                json["notes"] = answer.coverage.notes.into_iter().collect();
                Ok(json.to_string().into())
            }
            Question::Export { part, format } => {
                let format = Format::from_str(&format, true).map_err(|cause| anyhow!(cause))?;
                let (source, folder) = (self.source(part)?, TempDir::new()?);
                let output = folder.path().join("export");
                let coverage = if format == Format::Html {
                    data::write_report(&source, &output).await?
                } else {
                    let (profile, summary) = export::profile(&source, format.shape(), None).await?;
                    formats::write(&profile, format, &output).map(|()| summary.coverage)?
                };
                // The first line says what the file lacks.
                let notes = serde_json::to_vec(&Vec::from_iter(coverage.notes))?;
                Ok([notes, b"\n".into(), fs::read(output)?].concat().into())
            }
        }
    }
}
