//! Works out the two sides that the arguments name.

use crate::{
    arguments::{self, End},
    failure,
    output::note,
    source::SourceOptions,
};
use anyhow::{Context, ensure};
use renderprof_core::profile::UnixNs;
use renderprof_query::{Source, compare};
use std::{
    fs,
    path::{Path, PathBuf},
    str::FromStr,
};

const MAX_RUNS: usize = 10_000;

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
    fn apply(&self, source: &SourceOptions) -> anyhow::Result<Source> {
        let mut source = source.clone();
        match self.clone() {
            Self::Label(key, value) => source.labels.push((key, value)),
            Self::Marker(name) => source.marker = Some(name),
            Self::Range(since, until) => {
                (source.since, source.until) = (since.or(source.since), until.or(source.until))
            }
        }
        source.source()
    }
}

/// A file, or each file of a folder but the hidden ones.
fn runs_of(source: Source) -> anyhow::Result<Vec<Source>> {
    let Some(path) = source.file() else { return Ok(vec![source]) };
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
    Ok(files.into_iter().map(|file| source.with_file(file)).collect())
}

fn fastest_and_slowest(runs: Vec<Source>) -> anyhow::Result<[Vec<Source>; 2]> {
    let (count, [fastest, slowest]) = (runs.len(), compare::fastest_and_slowest(runs)?);
    let roles = [("before is the fastest", fastest), ("after is the slowest", slowest)];
    Ok(roles.map(|(role, (length, run))| {
        note(format!("{role} of {count} runs: {}, with {length:.1?}", run.name()));
        vec![run]
    }))
}

/// The runs of each side.
pub fn runs(
    options: &SourceOptions,
    second: Option<&Path>,
    parts: Option<(&Narrowing, &Narrowing)>,
) -> anyhow::Result<[Vec<Source>; 2]> {
    let usage = |message| Err(failure::with_status(failure::WRONG_USAGE, message));
    let is_piped = |path: &Path| path == Path::new("-");
    match (&options.file, second, parts) {
        (Some(first), second, _) if is_piped(first) && second.is_none_or(is_piped) => {
            usage("standard input can be only one of two sides")
        }
        (Some(_), Some(second), _) => {
            let (first, later) = match parts {
                Some((before, after)) => (before.apply(options)?, after.apply(options)?),
                None => options.source().map(|both| (both.clone(), both))?,
            };
            Ok([runs_of(first)?, runs_of(later.with_file(second.to_owned()))?])
        }
        (_, _, Some((before, after))) => {
            Ok([runs_of(before.apply(options)?)?, runs_of(after.apply(options)?)?])
        }
        (Some(folder), ..) if folder.is_dir() && options.marker.is_some() => {
            fastest_and_slowest(runs_of(options.source()?)?)
        }
        _ => usage("give two files or folders, or --before and --after, or a folder and --marker"),
    }
}
