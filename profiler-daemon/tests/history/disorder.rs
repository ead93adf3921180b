//! Rows whose damaged numbers are out of order. SQLite reads them with no complaint, so a reader
//! that goes on from the last row's number could go round for ever.

use crate::{ROOMY, ledger::stalls, open, record, stored, time};
use renderprof_core::analysis::Selection;
use renderprof_daemon::history::{Follower, History};
use std::{fs, iter, ops::ControlFlow, path::Path, time::Duration};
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

#[test]
fn a_follower_passes_on_each_second_once_though_one_has_an_earlier_number() {
    let folder = TempDir::new().unwrap();
    let history = open(&folder, ROOMY);
    drop(Follower::open(history.clone(), "engine"));
    record(&history, 0..30).close(None);
    drop(history);
    renumber(&folder.path().join("00000001.rprof"), "chunks", 20, 3);

    let mut follower = Follower::open(open(&folder, ROOMY), "engine");
    // Each batch has two seconds, so one ends with the damaged row.
    let batches = iter::from_fn(|| {
        let mut batch = Vec::new();
        let _ = follower
            .read(&mut |_, chunk| {
                batch.push(chunk.span.start);
                if batch.len() < 2 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })
            .unwrap();
        (!batch.is_empty()).then_some(batch)
    });
    let passed_on = Vec::from_iter(batches.take(ENDLESS).flatten());
    assert_eq!(passed_on.len(), 30);
    assert_eq!(passed_on, Vec::from_iter((0..30).map(time)));
}
