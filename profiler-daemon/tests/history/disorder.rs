//! Rows whose damaged numbers are out of order. SQLite reads them with no complaint, so a reader
//! that goes on from the last row's number could go round for ever, or skip rows.

use crate::{ROOMY, ask, between, copy_of, ledger::stalls, open, record, stored, time, truth};
use renderprof_core::{
    analysis::Selection,
    profile::ChunkBuilder,
    store::{Damage, Reader},
};
use renderprof_daemon::history::{Follower, History, Recorder};
use std::{fs, ops::ControlFlow, path::Path, time::Duration};
use tempfile::TempDir;

/// No test stores so many of anything.
pub const ENDLESS: usize = 1000;

/// It gives up at [`ENDLESS`], and at an error.
pub fn count_stalls(history: &History) -> usize {
    let mut count = 0;
    let _ = history.stalls(&Selection::default(), Duration::ZERO, |_| {
        count += 1;
        if count < ENDLESS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    count
}

/// Changes the one byte that holds a row's number, and leaves the row where it is.
fn renumber(file: &Path, table: &str, old: u8, new: u8) {
    let leaves: Vec<(u32, u32)> = rusqlite::Connection::open(file)
        .unwrap()
        .prepare("SELECT pgoffset, ncell FROM dbstat WHERE name = ?1 AND pagetype = 'leaf'")
        .unwrap()
        .query_map([table], |row| row.try_into())
        .unwrap()
        .map(Result::unwrap)
        .collect();
    let mut bytes = fs::read(file).unwrap();
    let cells = leaves.iter().flat_map(|&(page, cells)| (0..cells).map(move |cell| (page, cell)));
    let mut numbers = cells.map(|(page, cell)| {
        let pointer = (page + 8 + 2 * cell) as usize;
        let start =
            page as usize + usize::from(u16::from_be_bytes([bytes[pointer], bytes[pointer + 1]]));
        // The number follows the row's length, which is a varint.
        start + bytes[start..].iter().position(|byte| *byte < 0x80).unwrap() + 1
    });
    let place = numbers.find(|place| bytes[*place] == old).unwrap();
    bytes[place] = new;
    fs::write(file, bytes).unwrap();
}

#[test]
fn a_ledger_with_stalls_out_of_order_is_set_aside() {
    let folder = stored(&[0..190]);
    let whole = stalls(&open(&folder, ROOMY), &Selection::default()).len();
    assert!(whole >= 3);
    renumber(&folder.path().join("ledger.db"), "stalls", 1, 55);

    let history = open(&folder, ROOMY);
    assert!(count_stalls(&history) <= whole);
    let set_aside = history.holdings().set_aside;
    assert!(set_aside.len() == 1 && set_aside[0].contains("ledger.db"), "{set_aside:?}");
}

/// Rows at the start, in the middle and at the end, each with numbers that are too low or too high.
fn renumberings() -> impl Iterator<Item = (u8, u8)> {
    let pairs = [1, 2, 15, 29, 30].map(|old| [0, 1, 3, 14, 16, 30, 31, 100].map(|new| (old, new)));
    pairs.into_iter().flatten().filter(|(old, new)| old != new)
}

fn with_a_chunk_renumbered(whole: &TempDir, old: u8, new: u8) -> TempDir {
    let folder = copy_of(whole.path());
    renumber(&folder.path().join("00000001.rprof"), "chunks", old, new);
    folder
}

#[test]
fn a_renumbered_chunk_costs_a_recording_nothing() {
    let whole = stored(&[0..30]);
    for (old, new) in renumberings() {
        let folder = with_a_chunk_renumbered(&whole, old, new);
        let (reader, mut times) = (Reader::open(&folder.path().join("00000001.rprof")), Vec::new());
        let read = reader.unwrap().read(&Selection::default(), &mut |chunk| {
            times.push(chunk.span.start);
            ControlFlow::Continue(())
        });
        assert_eq!(read.unwrap(), Damage::default(), "{old} to {new}");
        assert_eq!(times, Vec::from_iter((0..30).map(time)), "{old} to {new}");
    }
}

#[test]
fn what_a_renumbered_chunk_hides_from_a_query_is_a_gap() {
    let (whole, range) = (stored(&[0..30]), between(0..30));
    for (old, new) in renumberings() {
        let folder = with_a_chunk_renumbered(&whole, old, new);
        let answer = ask(&open(&folder, ROOMY), "frame", &range);
        let is_covered =
            |second: &i64| !answer.coverage.gaps.iter().any(|gap| gap.contains(&time(*second)));
        let expected = truth((0..30).filter(is_covered), "frame", &range);
        assert_eq!(answer.ranking, expected, "{old} to {new}");
    }
}

#[test]
fn renumbered_rollups_are_rebuilt() {
    let (whole, all) = (stored(&[0..150]), Selection::default());
    for (old, new) in [(1, 0), (1, 5), (1, 61), (61, 1), (61, 55), (61, 70), (121, 127)] {
        let folder = copy_of(whole.path());
        renumber(&folder.path().join("00000001.rollups"), "rollups", old, new);
        let history = open(&folder, ROOMY);
        for by in ["frame", "function"] {
            assert_eq!(ask(&history, by, &all).ranking, truth(0..150, by, &all), "{old} to {new}");
        }
        record(&history, 200..210);
        assert_eq!(history.holdings().set_aside.len(), 1, "{old} to {new}");
        assert!(folder.path().join("00000001.rollups").exists(), "{old} to {new}");
    }
}

#[test]
fn a_follower_repeats_nothing_and_counts_what_a_renumbered_chunk_hides() {
    let whole = TempDir::new().unwrap();
    let history = open(&whole, ROOMY);
    drop(Follower::open(history.clone(), "engine"));
    record(&history, 0..30).close(None);
    drop(history);

    for (old, new) in renumberings() {
        let folder = with_a_chunk_renumbered(&whole, old, new);
        let history = open(&folder, ROOMY);
        let (mut follower, mut passed_on) = (Follower::open(history.clone(), "engine"), Vec::new());
        let mut recorder = Recorder::new(history, time(100));
        // Each batch has one second, so that each row is searched for. The recorder sets files aside.
        for now in 100..140 {
            let _ = follower.read(&mut |_, chunk| {
                passed_on.push(chunk.span.start);
                ControlFlow::Break(())
            });
            recorder.add(&ChunkBuilder::new(&[]).finish(time(now)..time(now + 1), 0));
        }
        let count = passed_on.len() as i64;
        assert_eq!(passed_on, Vec::from_iter((0..count).map(time)), "{old} to {new}");
        let hidden = truth(count..30, "frame", &Selection::default()).totals.all.samples;
        assert!(follower.missed >= hidden, "{old} to {new}: {} of {hidden}", follower.missed);
    }
}
