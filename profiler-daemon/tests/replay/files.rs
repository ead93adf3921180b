//! The readers of V8's two files.

use crate::records::{append, header, load, record};
use proptest::prelude::*;
use renderprof_daemon::{
    clock::{Clock, MonotonicNs},
    names::v8_files::{CodeMap, LoggedCode, Lookup, jitdump::Jitdump, perf_map::PerfMap},
};
use std::fs::File;
use tempfile::NamedTempFile;

const EARLY: MonotonicNs = MonotonicNs(1);

fn entry(code: &LoggedCode) -> (u64, String) {
    (code.start, String::from_utf8_lossy(&code.name).into_owned())
}

/// Reads after each piece is written. Gives the entries and the count of damaged ones.
fn follow_map(pieces: &[&[u8]]) -> (Vec<(u64, String)>, u64) {
    let file = NamedTempFile::new().unwrap();
    let (mut map, mut entries) = (PerfMap::new(file.reopen().unwrap(), Clock::SYSTEM), Vec::new());
    for piece in pieces {
        append(file.path(), piece);
        map.advance(MonotonicNs::MAX, &mut |code| entries.push(entry(code)));
    }
    (entries, map.damaged)
}

fn follow_dump(pieces: &[&[u8]]) -> (Vec<(u64, String)>, u64) {
    let file = NamedTempFile::new().unwrap();
    let (mut dump, mut entries) = (Jitdump::new(file.reopen().unwrap(), Clock::SYSTEM), Vec::new());
    for piece in pieces {
        append(file.path(), piece);
        dump.advance(MonotonicNs::MAX, &mut |code| entries.push(entry(code)));
    }
    (entries, dump.damaged)
}

fn named(entries: &[(u64, &str)]) -> Vec<(u64, String)> {
    entries.iter().map(|(start, name)| (*start, name.to_string())).collect()
}

#[test]
fn half_a_line_is_held_and_a_bad_line_is_counted() {
    let long = format!("3000 10 {}\n", "x".repeat(40_000));
    let pieces = [
        &b"1000 10 fir"[..],
        b"st\nno address\n0 ffffffffffff everything\n",
        long.as_bytes(),
        b"2000 10 last\n4000 10 hel",
    ];
    assert_eq!(follow_map(&pieces), (named(&[(0x1000, "first"), (0x2000, "last")]), 3));
}

#[test]
fn a_map_reads_the_same_however_it_was_saved() {
    let saved = "\u{feff}# note\r\n0x1A00\t0X10  two words \r\n\r\n";
    assert_eq!(follow_map(&[saved.as_bytes()]), (named(&[(0x1a00, "two words")]), 0));
}

#[test]
fn a_newline_in_a_functions_name_forges_no_entry() {
    let name = "JS:~x\n1000 10 BytecodeHandler:Fake\n\ny http://a/a.js:3:4";
    let text =
        format!("5000 10 {name}\n6000 10 JS:*bare\n7000 10 Builtin:B\n8000 10 JS:*f a.js:1:1\n");
    let expected =
        [(0x5000, name), (0x6000, "JS:*bare"), (0x7000, "Builtin:B"), (0x8000, "JS:*f a.js:1:1")];
    assert_eq!(follow_map(&[text.as_bytes()]), (named(&expected), 0));
}

#[test]
fn a_map_that_is_truncated_under_its_writer_is_still_followed() {
    let file = NamedTempFile::new().unwrap();
    let (mut map, mut entries) = (PerfMap::new(file.reopen().unwrap(), Clock::SYSTEM), Vec::new());
    append(file.path(), "\n".repeat(200_000) + "1000 10 before\n");
    for length in [200_015, 0, 300_000] {
        file.as_file().set_len(length).unwrap();
        map.advance(MonotonicNs::MAX, &mut |code| entries.push(entry(code)));
    }
    append(file.path(), "2000 10 after\n");
    map.advance(MonotonicNs::MAX, &mut |code| entries.push(entry(code)));
    assert_eq!(entries, named(&[(0x1000, "before"), (0x2000, "after")]));
}

#[test]
fn a_load_counts_as_soon_as_its_name_is_written() {
    let file = [header(), load(EARLY, 0x1000, 500, "f")].concat();
    assert_eq!(follow_dump(&[&file[..file.len() - 501]]), (vec![], 0));
    assert_eq!(follow_dump(&[&file[..file.len() - 500]]), (named(&[(0x1000, "f")]), 0));
}

#[test]
fn a_name_in_the_jitdump_may_hold_nuls() {
    let name = "JS:~a\0b http://a/a.js:1:1";
    assert_eq!(
        follow_dump(&[&header(), &load(EARLY, 0x1000, 16, name)]),
        (named(&[(0x1000, name)]), 0)
    );
}

#[test]
fn a_damaged_record_is_counted_and_the_next_load_is_found() {
    let [first, good, last] = [0x1000, 0x2000, 0x3000].map(|start| load(EARLY, start, 64, "f"));
    let with = |offset: usize, byte| [&good[..offset], &[byte], &good[offset + 1..]].concat();
    for damaged in
        [with(0, 99), with(4, 3), with(7, 0x7f), with(47, 1), with(57, b'x'), vec![0; 50_000]]
    {
        let pieces =
            [&header()[..], &first, &record(9, EARLY, b"from a later version"), &damaged, &last];
        assert_eq!(follow_dump(&pieces), (named(&[(0x1000, "f"), (0x3000, "f")]), 1));
    }
}

#[test]
fn a_huge_file_is_read_a_share_at_a_time() {
    let file = NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 36).unwrap();
    let mut map = PerfMap::new(File::open(&file).unwrap(), Clock::SYSTEM);
    map.advance(Clock::SYSTEM.now(), &mut |_| {});
    assert!(map.is_behind());
}

fn code(start: u64, size: u64, name: &str) -> LoggedCode {
    LoggedCode { start, size, name: name.as_bytes().into(), line_table: None }
}

#[test]
fn memory_is_bounded_and_code_that_runs_keeps_its_name() {
    let mut map = CodeMap::default();
    let early =
        [code(0x10, 8, "BytecodeHandler:Add"), code(0x20, 8, "JS:*not_yet_sampled a.js:1:1")];
    early.iter().for_each(|code| map.insert(code.clone(), EARLY));
    let churned = |index: u64| code(index << 8, 16, "JS:~f a.js:1:1");
    for index in 1..400_000 {
        map.insert(churned(index), EARLY);
        map.find(100_000 << 8, EARLY);
        assert!(map.bytes() <= 16 << 20);
    }
    for kept in early.iter().chain(&[churned(100_000), churned(399_999)]) {
        assert_eq!(map.find(kept.start, EARLY), Lookup::Found(kept));
    }
    assert_eq!(map.find(100_001 << 8, EARLY), Lookup::Missing);
}

#[test]
fn handlers_outlast_any_amount_of_sampled_code() {
    let (mut map, handler) = (CodeMap::default(), code(0x10, 8, "BytecodeHandler:Add"));
    map.insert(handler.clone(), EARLY);
    for index in 1..20_000 {
        map.insert(code(index << 8, 16, &"x".repeat(4000)), EARLY);
        map.find(index << 8, EARLY);
    }
    assert_eq!(map.find(0x10, EARLY), Lookup::Found(&handler));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_code_map_agrees_with_a_list_of_all_loads(loads in prop::collection::vec((0..40_u64, 1..12_u64), 1..20), address in 0..50_u64, time in 0..20_usize) {
        let codes: Vec<_> = loads.iter().enumerate().map(|(index, (start, size))| code(*start, *size, &index.to_string())).collect();
        let mut map = CodeMap::default();
        codes.iter().enumerate().for_each(|(index, code)| map.insert(code.clone(), MonotonicNs(index as u64)));
        let covering: Vec<_> = (0..codes.len()).filter(|index| codes[*index].range().contains(&address)).collect();
        let overlap = |one: &LoggedCode, other: &LoggedCode| one.start < other.range().end && other.start < one.range().end;
        let alive = |index: usize, time: usize| !codes.iter().take(time + 1).skip(index + 1).any(|later| overlap(later, &codes[index]));
        // The owner at that time, or with none, the next one.
        let owner = covering.iter().find(|index| alive(**index, time)).map(|index| &codes[*index]);
        match map.find(address, MonotonicNs(time as u64)) {
            Lookup::Found(found) => prop_assert_eq!(Some(found), owner),
            _ => prop_assert!(time < codes.len() || owner.is_none()),
        }
    }

    #[test]
    fn where_a_file_is_split_makes_no_difference(names in prop::collection::vec("[a-z][ -~]{0,20}[a-z]", 1..8), split: prop::sample::Index) {
        let expected: Vec<_> = names.iter().enumerate().map(|(index, name)| (index as u64 * 64, name.clone())).collect();
        let map: String = expected.iter().map(|(start, name)| format!("{start:x} 10 {name}\n")).collect();
        let loads = expected.iter().flat_map(|(start, name)| load(EARLY, *start, 16, name));
        let dump: Vec<_> = header().into_iter().chain(loads).collect();
        let halves = |bytes: &[u8]| <[_; 2]>::from(bytes.split_at(split.index(bytes.len()))).map(<[u8]>::to_vec);
        let ([map_start, map_end], [dump_start, dump_end]) = (halves(map.as_bytes()), halves(&dump));
        prop_assert_eq!(follow_map(&[&map_start, &map_end]), (expected.clone(), 0));
        prop_assert_eq!(follow_dump(&[&dump_start, &dump_end]), (expected, 0));
    }

    #[test]
    fn noise_never_hides_what_came_before_it(noise in prop::collection::vec(prop_oneof![Just(0), Just(10), Just(0x20), Just(0x31), any::<u8>()], 0..200)) {
        prop_assert_eq!(&follow_map(&[b"1000 10 f\n", &noise]).0[0].1, "f");
        prop_assert_eq!(&follow_dump(&[&header(), &load(EARLY, 0x1000, 16, "f"), &noise]).0[0].1, "f");
    }
}
