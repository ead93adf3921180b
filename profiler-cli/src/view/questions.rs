//! What the page asks, as `profiler-cli/web/src/ask.ts` spells it.

use super::{data::Data, incidents, report, start, sums::Adder, verdicts};
use crate::{
    arguments,
    output::formats::{self, Format},
};
use anyhow::{Context, anyhow};
use axum::body::Bytes;
use clap::ValueEnum;
use renderprof_core::{
    analysis::{Selection, top::Grouping},
    profile::UnixNs,
};
use renderprof_daemon::clock::Clock;
use renderprof_query::{
    Source,
    compare::{self, KeptSamples},
    export,
    pulse::{self, Pulse},
};
use serde::Deserialize;
use std::{
    collections::BTreeMap,
    fs,
    sync::{Mutex, PoisonError},
    time::Duration,
};
use tempfile::TempDir;

/// Of a source that grows, unless a time is given.
const FIRST_WINDOW: Duration = Duration::from_mins(15);
/// A source that is silent for so long is shown as not answering. Other questions wait longer.
const PULSE_PATIENCE: Duration = Duration::from_secs(2);

/// Some of one source.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Part {
    side: usize,
    /// In microseconds. The end is not included.
    span: Option<[i64; 2]>,
    pages: Vec<String>,
    pids: Vec<u32>,
    tid: Option<u32>,
    labels: Vec<(String, String)>,
    category: Option<String>,
    task: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Start,
    Pulse,
    Data { part: Part, split: Option<String> },
    Ranking { part: Part, by: String },
    Processes(Part),
    Diff { before: Part, after: Part, by: String, rates: bool },
    Export { part: Part, format: String, view: String },
}

impl Question {
    /// It must not wait behind the others.
    pub fn is_quick(&self) -> bool {
        matches!(self, Self::Start | Self::Pulse)
    }
}

/// The data of a whole file, and the version that it is of.
type Whole = (BTreeMap<String, String>, Bytes);

pub struct Subjects {
    /// They select nothing, so that the page can clear every filter.
    sources: Vec<Source>,
    given: Selection,
    words: Vec<String>,
    wholes: Mutex<BTreeMap<usize, Whole>>,
}

fn grouping(text: &str) -> anyhow::Result<Grouping> {
    Grouping::parse_one(text).map_err(anyhow::Error::msg)
}

impl Subjects {
    /// It fails if a source can't be read. `words` are the options that name it.
    pub async fn open(mut sources: Vec<Source>, words: Vec<String>) -> anyhow::Result<Self> {
        let mut given = Selection::default();
        let is_one = sources.len() == 1;
        for source in &mut sources {
            // In two files, a marker has two times.
            if is_one {
                *source = source.with_marker_resolved().await?;
            }
            given = std::mem::take(&mut source.selection);
        }
        let marker = sources.iter().take(1).filter_map(|source| source.marker.clone());
        let words = [words, crate::source::option("--marker", marker)].concat();
        let subjects = Self { sources, given, words, wholes: Mutex::default() };
        for (side, source) in subjects.sources.iter().enumerate() {
            match source.file() {
                Some(_) => _ = subjects.data(Part { side, ..Part::default() }, None).await?,
                None => _ = pulse::take(source, Duration::MAX).await?,
            }
        }
        Ok(subjects)
    }

    fn source(
        &self,
        Part { side, span, pages, pids, tid, labels, category, task }: Part,
    ) -> anyhow::Result<Source> {
        let source = self.sources.get(side).context("there is no second file")?;
        let (since, until) = match span
            .map(|span| span.map(|time| UnixNs(time.saturating_mul(1000))))
        {
            Some([start, end]) => (Some(start), Some(end.max(start))),
            None if source.file().is_some() => (None, None),
            None => (
                Some(Clock::SYSTEM.wall_time().minus(FIRST_WINDOW).floor(Duration::from_secs(1))),
                None,
            ),
        };
        let category =
            category.as_deref().map(arguments::category).transpose().map_err(anyhow::Error::msg)?;
        Ok(Source {
            selection: Selection { since, until, pids, tid, pages, labels, category, task },
            ..source.clone()
        })
    }

    async fn data(&self, part: Part, split: Option<Grouping>) -> anyhow::Result<Bytes> {
        let (side, is_whole) = (part.side, part == Part { side: part.side, ..Part::default() });
        let source = self.source(part)?;
        if !is_whole || source.file().is_none() {
            return Ok(Data::read(&source, split).await?.into_bytes().into());
        }
        let wholes = || self.wholes.lock().unwrap_or_else(PoisonError::into_inner);
        let version = pulse::take(&source, PULSE_PATIENCE).await?.versions;
        if let Some((_, bytes)) = wholes().get(&side).filter(|(known, _)| *known == version) {
            return Ok(bytes.clone());
        }
        let bytes = Bytes::from(Data::read(&source, None).await?.into_bytes());
        wholes().insert(side, (version, bytes.clone()));
        Ok(bytes)
    }

    async fn pulse(&self) -> anyhow::Result<Pulse> {
        let mut all = Pulse::default();
        for source in &self.sources {
            let Pulse { versions, missing } = pulse::take(source, PULSE_PATIENCE).await?;
            all.versions.extend(versions);
            all.missing.extend(missing);
        }
        Ok(all)
    }

    async fn export(&self, part: Part, format: &str, view: &str) -> anyhow::Result<Bytes> {
        let format = Format::from_str(format, true).map_err(|cause| anyhow!(cause))?;
        let (source, folder) = (self.source(part)?, TempDir::new()?);
        let output = folder.path().join("export");
        let coverage = if format == Format::Html {
            report::write_report(&source, view, &output).await?
        } else {
            let (profile, summary) = export::profile(&source, format.shape(), None).await?;
            formats::write(&profile, format, &output).map(|()| summary.coverage)?
        };
        // The first line says what the file lacks.
        let notes = serde_json::to_vec(&Vec::from_iter(coverage.notes))?;
        Ok([notes, b"\n".into(), fs::read(output)?].concat().into())
    }

    pub async fn answer(&self, question: Question) -> anyhow::Result<Bytes> {
        let json = match question {
            Question::Start => start::of_server(&self.sources, &self.given, &self.words),
            Question::Pulse => serde_json::to_value(self.pulse().await?)?,
            Question::Data { part, split } => {
                return self.data(part, split.as_deref().map(grouping).transpose()?).await;
            }
            Question::Ranking { part, by } => {
                let source = self.source(part)?;
                let Selection { since, until, .. } = source.selection;
                let span = since.zip(until).context("a ranking needs a range")?;
                Adder::of(&source).await?.rank(grouping(&by)?, &(span.0..span.1)).await?.to_json()
            }
            Question::Processes(part) => incidents::processes(&self.source(part)?).await,
            Question::Diff { before, after, by, rates } => {
                let question = compare::Question {
                    except: Vec::new(),
                    by: grouping(&by)?,
                    per: None,
                    as_rates: rates,
                    kept: KeptSamples::None,
                };
                verdicts::to_json(
                    &question.answer([vec![self.source(before)?], vec![self.source(after)?]])?,
                )
            }
            Question::Export { part, format, view } => {
                return self.export(part, &format, &view).await;
            }
        };
        Ok(json.to_string().into())
    }
}
