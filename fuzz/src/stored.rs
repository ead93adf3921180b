//! Recordings and rollups. Their blobs have checksums, so an input is one blob, unpacked, after a
//! byte that says which. SQLite has fuzzers of its own.

use crate::{file_with, profiles};
use renderprof_core::{
    analysis::{
        Selection,
        top::{Grouping, Top},
    },
    store::{Error, Reader, RollupReader},
};
use rusqlite::{Connection, MAIN_DB};
use std::ops::ControlFlow;

const RECORDING: &[u8] = include_bytes!("../../profiler-cli/tests/fixtures/version-1.rprof");
const ROLLUPS: &[u8] =
    include_bytes!("../../profiler-daemon/tests/history/version-1/00000002.rollups");
const BLOBS: [(&[u8], &str, &str); 7] = [
    (RECORDING, "frames", "frames"),
    (RECORDING, "chunks", "threads"),
    (RECORDING, "chunks", "stacks"),
    (ROLLUPS, "rollups", "keys"),
    (ROLLUPS, "rollups", "threads"),
    (ROLLUPS, "rollups", "counts"),
    (ROLLUPS, "rollups", "functions"),
];

/// Only the table's first row is kept.
fn open(file: &[u8], table: &str) -> Connection {
    let mut database = Connection::open_in_memory().unwrap();
    database.deserialize_read_exact(MAIN_DB, file, file.len(), false).unwrap();
    let trim = format!("DELETE FROM {table} WHERE rowid > (SELECT min(rowid) FROM {table})");
    database.execute(&trim, []).unwrap();
    database
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |(index, (file, table, column)): (u8, (&[u8], &str, &str))| {
        let query = format!("SELECT {column} FROM {table}");
        let blob: Vec<u8> = open(file, table).query_row(&query, [], |row| row.get(0)).unwrap();
        [vec![index], zstd::decode_all(&blob[..]).unwrap()].concat()
    };
    (0..).zip(BLOBS).map(seed).collect()
}

pub fn read(bytes: &[u8]) {
    let Some((which, blob)) = bytes.split_first() else { return };
    let (file, table, column) = BLOBS[usize::from(*which) % BLOBS.len()];
    let (mut database, blob) = (open(file, table), zstd::bulk::compress(blob, 1).unwrap());
    database.execute(&format!("UPDATE {table} SET {column} = ?1"), [blob]).unwrap();
    let file = database.serialize(MAIN_DB).unwrap();
    if table == "rollups" {
        _ = read_rollups(&file);
    } else {
        profiles::analyse(|sink| {
            _ = Reader::from_bytes(&file).unwrap().read(&Selection::default(), &mut |chunk| {
                sink(chunk);
                ControlFlow::Continue(())
            });
        });
    }
}

fn read_rollups(bytes: &[u8]) -> Result<(), Error> {
    let file = file_with(bytes);
    let mut reader = RollupReader::open(file.path()).unwrap();
    for entry in reader.entries()? {
        reader.keys(&entry)?;
        let rollup = reader.read(&entry, true)?;
        for grouping in [Grouping::Function, Grouping::Handler, Grouping::Tier, Grouping::Category]
        {
            Top::new(grouping).add_rollup(&rollup, &Selection::default());
        }
    }
    Ok(())
}
