//! Recordings and rollups of each format version. SQLite has fuzzers of its own.

use crate::{file_with, profiles};
use renderprof_core::{
    analysis::{
        Selection,
        processes::ProcessList,
        top::{Grouping, Top},
    },
    profile::Chunk,
    store::{Error, Reader, RollupExtra, RollupReader},
};
use rusqlite::{Connection, MAIN_DB};
use std::ops::ControlFlow;

const RECORDING: &[u8] = include_bytes!("../../profiler-cli/tests/fixtures/version-1.rprof");
pub const SLICE: &[u8] =
    include_bytes!("../../profiler-daemon/tests/history/version-2/00000001.rprof");
const ROLLUPS: [&[u8]; 2] = [
    include_bytes!("../../profiler-daemon/tests/history/version-1/00000002.rollups"),
    include_bytes!("../../profiler-daemon/tests/history/version-2/00000001.rollups"),
];
const BLOBS: [(&[u8], &str, &str); 14] = [
    (RECORDING, "frames", "frames"),
    (RECORDING, "chunks", "threads"),
    (RECORDING, "chunks", "stacks"),
    (SLICE, "frames", "frames"),
    (SLICE, "chunks", "threads"),
    (SLICE, "chunks", "stacks"),
    (ROLLUPS[0], "rollups", "keys"),
    (ROLLUPS[0], "rollups", "threads"),
    (ROLLUPS[0], "rollups", "counts"),
    (ROLLUPS[0], "rollups", "functions"),
    (ROLLUPS[1], "rollups", "keys"),
    (ROLLUPS[1], "rollups", "threads"),
    (ROLLUPS[1], "rollups", "counts"),
    (ROLLUPS[1], "rollups", "functions"),
];

fn open(file: &[u8]) -> Connection {
    let mut database = Connection::open_in_memory().unwrap();
    database.deserialize_read_exact(MAIN_DB, file, file.len(), false).unwrap();
    database
}

pub fn blob_seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (which, (file, table, column)) in (0..).zip(BLOBS) {
        let database = open(file);
        let mut query = database.prepare(&format!("SELECT {column} FROM {table}")).unwrap();
        for (row, blob) in (0..).zip(query.query_map([], |it| it.get::<_, Vec<u8>>(0)).unwrap()) {
            seeds.push([vec![which, row], zstd::decode_all(&*blob.unwrap()).unwrap()].concat());
        }
    }
    seeds
}

/// Blobs have checksums, so an input is one blob, unpacked, after two bytes that pick its column and its row.
pub fn read_blob(bytes: &[u8]) {
    let [which, row, blob @ ..] = bytes else { return };
    let (file, table, column) = BLOBS[usize::from(*which) % BLOBS.len()];
    let (mut database, blob) = (open(file), zstd::bulk::compress(blob, 1).unwrap());
    let row = format!("(SELECT rowid FROM {table} LIMIT 1 OFFSET {row})");
    database.execute(&format!("DELETE FROM {table} WHERE rowid IS NOT {row}"), []).unwrap();
    database.execute(&format!("UPDATE {table} SET {column} = ?1"), [blob]).unwrap();
    let file = database.serialize(MAIN_DB).unwrap();
    if table == "rollups" {
        _ = read_rollups(&file);
    } else {
        profiles::analyse(|sink| read_recording(&file, sink));
    }
}

pub fn cut_file_seeds() -> Vec<Vec<u8>> {
    Vec::from([RECORDING, SLICE].map(|file| file[..file.len() * 2 / 3].to_vec()))
}

/// The pages of a file that was cut short are read without SQLite.
pub fn read_cut_file(bytes: &[u8]) {
    profiles::analyse(|sink| read_recording(bytes, sink));
}

pub fn read_recording(bytes: &[u8], sink: &mut dyn FnMut(Chunk)) {
    let Ok(reader) = Reader::from_bytes(bytes) else { return };
    _ = reader.annotations();
    _ = reader.read(&Selection::default(), &mut |chunk| {
        sink(chunk);
        ControlFlow::Continue(())
    });
}

fn read_rollups(bytes: &[u8]) -> Result<(), Error> {
    let (file, all) = (file_with(bytes), Selection::default());
    let (mut reader, mut processes) =
        (RollupReader::open(file.path()).unwrap(), ProcessList::new(&all));
    for entry in reader.entries()? {
        reader.keys(&entry)?;
        let [functions, vitals] =
            [RollupExtra::Functions, RollupExtra::Vitals].map(|it| reader.read(&entry, Some(it)));
        for rollup in [reader.read_sums(&entry)?, functions?, vitals?] {
            for grouping in ["function", "handler", "tier", "category", "task"] {
                Top::new(grouping.parse::<Grouping>().unwrap()).add_rollup(&rollup, &all);
            }
            processes.add_rollup(&rollup, true);
        }
    }
    Ok(())
}
