//! Stores made-up seconds in history, and reads them back. Needs no privileges.
#![cfg(test)]
#![expect(clippy::single_range_in_vec_init, reason = "a list of runs may have one")]

mod answers;
mod damage;
mod disorder;
mod ledger;
mod load;
mod retention;

use load::{Ranking, second};
use renderprof_core::{
    analysis::{Selection, top::Grouping},
    profile::UnixNs,
};
use renderprof_daemon::clock::Clock;
use renderprof_daemon::history::{ChunkOrRollup, Coverage, Detail, History, Limits, Recorder};
use std::{
    ops::{ControlFlow, Range},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use tempfile::TempDir;

/// Nothing is too old for these.
const ROOMY: Limits =
    Limits { max_age: Duration::from_secs(200 * 365 * 86_400), max_bytes: 1 << 30 };

/// Seconds count from 2026-01-01T00:00:00Z.
fn time(second: i64) -> UnixNs {
    UnixNs((1_767_225_600 + second) * 1_000_000_000)
}

fn between(seconds: Range<i64>) -> Selection {
    Selection {
        since: Some(time(seconds.start)),
        until: Some(time(seconds.end)),
        ..Selection::default()
    }
}

fn open(folder: impl AsRef<Path>, limits: Limits) -> Arc<History> {
    Arc::new(History::open(folder.as_ref(), limits, Clock::SYSTEM).unwrap())
}

/// The recorder is still open.
fn record(history: &Arc<History>, seconds: Range<i64>) -> Recorder {
    let mut recorder = Recorder::new(Arc::clone(history), time(seconds.start));
    seconds.for_each(|number| recorder.add(&second(number)));
    recorder
}

/// One run of the daemon for each range.
fn stored(runs: &[Range<i64>]) -> TempDir {
    let folder = TempDir::new().unwrap();
    runs.iter().for_each(|run| record(&open(&folder, ROOMY), run.clone()).close(None));
    folder
}

fn copy_of(folder: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    for file in files(folder) {
        std::fs::copy(&file, copy.path().join(file.file_name().unwrap())).unwrap();
    }
    copy
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).collect()
}

struct Answer {
    ranking: Ranking,
    coverage: Coverage,
    rollups: usize,
}

fn ask(history: &History, by: &str, selection: &Selection) -> Answer {
    let grouping: Grouping = by.parse().unwrap();
    let (mut ranking, mut rollups) = (Ranking::new(by), 0);
    let coverage = history.read(selection, Detail::of(&grouping), |part| {
        rollups += usize::from(matches!(part, ChunkOrRollup::Rollup(_)));
        ranking.add(&part, selection);
        ControlFlow::Continue(())
    });
    Answer { ranking, coverage, rollups }
}

/// The answer from these seconds themselves, never stored.
fn truth(seconds: impl Iterator<Item = i64>, by: &str, selection: &Selection) -> Ranking {
    let mut ranking = Ranking::new(by);
    seconds.for_each(|number| ranking.add(&ChunkOrRollup::Chunk(second(number)), selection));
    ranking
}
