//! The perf map and the jitdump, as they grow.

#[path = "../../profiler-daemon/tests/replay/records.rs"]
mod records;

use crate::file_with;
use renderprof_daemon::{
    clock::{Clock, MonotonicNs},
    names::v8_files::{LoggedCode, jitdump::Jitdump, perf_map::PerfMap},
};
use std::fs::File;

/// The reader is given half of the file, then the rest.
fn follow<Reader>(
    bytes: &[u8],
    new: fn(File, Clock) -> Reader,
    advance: impl Fn(&mut Reader, MonotonicNs, &mut dyn FnMut(&LoggedCode)),
) -> (Reader, Vec<LoggedCode>) {
    let file = file_with(b"");
    let (mut reader, mut codes) = (new(file.reopen().unwrap(), Clock::SYSTEM), Vec::new());
    for half in bytes.chunks(bytes.len() / 2 + 1) {
        records::append(file.path(), half);
        advance(&mut reader, MonotonicNs::MAX, &mut |code| codes.push(code.clone()));
    }
    assert!(codes.iter().all(LoggedCode::is_plausible));
    (reader, codes)
}

pub fn perf_map(bytes: &[u8]) {
    let (map, codes) = follow(bytes, PerfMap::new, PerfMap::advance);
    codes.iter().for_each(|code| _ = map.code.find(code.start, MonotonicNs::MAX));
}

pub fn jitdump(bytes: &[u8]) {
    let (mut dump, codes) = follow(bytes, Jitdump::new, Jitdump::advance);
    for code in codes {
        dump.code.find(code.start, MonotonicNs(2));
        if let Some(place) = code.line_table {
            dump.line_table(place, code.size).find(code.size / 2);
        }
    }
}

pub fn jitdump_seeds() -> Vec<Vec<u8>> {
    let records = [
        records::header(),
        records::load(MonotonicNs(1), 0x1000, 16, "BytecodeHandler:Add"),
        records::line_table(MonotonicNs(2), 0x2000, "a.js", &[(0, 3), (8, 4)]),
        records::load(MonotonicNs(2), 0x2000, 32, "JS:*f a.js:2:1"),
        records::moved(MonotonicNs(3), 0x2000, 0x1008, 32),
    ];
    vec![records.concat()]
}
