//! Builds jitdump records, and files that a reader can follow.

use renderprof_daemon::clock::MonotonicNs;
use std::{fs::File, io::Write, path::Path};

const PID: u32 = 4242;

pub fn append(path: &Path, bytes: impl AsRef<[u8]>) {
    File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap()
        .write_all(bytes.as_ref())
        .unwrap();
}

fn words(narrow: &[u32], wide: &[u64]) -> Vec<u8> {
    narrow
        .iter()
        .flat_map(|word| word.to_le_bytes())
        .chain(wide.iter().flat_map(|word| word.to_le_bytes()))
        .collect()
}

pub fn header() -> Vec<u8> {
    words(&[0x4a69_5444, 1, 40, 62, 0, PID], &[0, 0])
}

pub fn record(kind: u32, time: MonotonicNs, body: &[u8]) -> Vec<u8> {
    [words(&[kind, 16 + body.len() as u32], &[time.0]), body.to_vec()].concat()
}

pub fn load(time: MonotonicNs, start: u64, size: u64, name: &str) -> Vec<u8> {
    let fields = words(&[PID, PID], &[start, start, size, 0]);
    record(0, time, &[&fields, name.as_bytes(), &[0], &vec![0xcc; size as usize]].concat())
}

pub fn moved(time: MonotonicNs, from: u64, to: u64, size: u64) -> Vec<u8> {
    record(1, time, &words(&[PID, PID], &[to, from, to, size, 0]))
}

/// Each entry is an offset and a line.
pub fn line_table(time: MonotonicNs, start: u64, url: &str, entries: &[(u64, u32)]) -> Vec<u8> {
    let mut body = words(&[], &[start, entries.len() as u64]);
    for (offset, line) in entries {
        body.extend(
            [&words(&[], &[start + 0x40 + offset]), &words(&[*line, 5], &[]), url.as_bytes(), &[0]]
                .concat(),
        );
    }
    record(2, time, &body)
}
