//! Crashes, damaged files, and files from a newer version.

use crate::{
    ROOMY, ask, copy_of,
    disorder::{ENDLESS, count_stalls},
    files,
    ledger::stalls,
    load::second,
    open, record, stored, time, truth,
};
use proptest::{prelude::*, test_runner::RngSeed};
use renderprof_core::analysis::Selection;
use renderprof_daemon::{
    clock::Clock,
    history::{History, Recorder},
};
use std::{fs, os::unix::fs::FileExt, path::Path, time::Duration};
use tempfile::TempDir;

const RUNS: [std::ops::Range<i64>; 2] = [0..90, 100..190];

fn make_newer(file: &Path) -> Vec<u8> {
    fs::File::options().write(true).open(file).unwrap().write_all_at(&[0, 0, 0, 99], 60).unwrap();
    fs::read(file).unwrap()
}

#[test]
fn what_a_crash_leaves_is_whole_and_is_finished_by_the_next_run() {
    let (folder, all) = (TempDir::new().unwrap(), Selection::default());
    let _killed = record(&open(&folder, ROOMY), 0..100);
    let left = copy_of(folder.path());
    assert!(left.path().join("00000001.rprof-wal").exists());
    let history = open(&left, ROOMY);
    assert_eq!(ask(&history, "function", &all).ranking, truth(0..100, "function", &all));

    record(&history, 200..210);
    fs::remove_file(left.path().join("00000001.rprof")).unwrap();
    drop(history);
    let answer = ask(&open(&left, ROOMY), "function", &all);
    assert_eq!(answer.ranking, truth((0..100).chain(200..210), "function", &all));
    assert_eq!(answer.coverage.gaps, [time(100)..time(200)]);
}

#[test]
fn a_crash_after_the_first_second_leaves_that_second_covered() {
    let (folder, started) = (TempDir::new().unwrap(), time(0).plus(Duration::from_millis(5)));
    Recorder::new(open(&folder, ROOMY), started).add(&second(0));
    assert_eq!(open(&folder, ROOMY).holdings().end, Some(time(1)));
}

#[test]
fn a_damaged_file_is_set_aside_and_reported_and_the_rest_answers() {
    let (whole, all) = (stored(&RUNS), Selection::default());
    let damages: [fn(&mut Vec<u8>); 4] = [
        Vec::clear,
        |bytes| bytes.fill(b'x'),
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes[1024..].fill(0),
    ];
    for (name, damage) in ["00000001.rprof", "00000001.rollups", "ledger.db"]
        .into_iter()
        .flat_map(|name| damages.map(|damage| (name, damage)))
    {
        let folder = copy_of(whole.path());
        let mut bytes = fs::read(folder.path().join(name)).unwrap();
        damage(&mut bytes);
        fs::write(folder.path().join(name), &bytes).unwrap();

        let history = open(&folder, ROOMY);
        _ = (["function", "frame"].map(|by| ask(&history, by, &all)), stalls(&history, &all));
        record(&history, 200..210);
        let set_aside = history.holdings().set_aside;
        assert!(set_aside.len() == 1 && set_aside[0].ends_with(name), "{name}: {set_aside:?}");
        assert!(fs::read(&set_aside[0]).unwrap() == bytes, "{name} was changed");
        assert_eq!(history.stalls_since() == Some(time(0)), name != "ledger.db");
        let seconds = RUNS.into_iter().flatten().chain(200..210);
        assert_eq!(
            ask(&history, "function", &all).ranking,
            truth(seconds, "function", &all),
            "{name}"
        );
    }
}

#[test]
fn a_range_whose_slice_is_damaged_is_a_gap_from_the_first_query_on() {
    let (whole, range) = (stored(&RUNS), crate::between(10..110));
    let damages: [fn(&mut Vec<u8>); 2] = [Vec::clear, |bytes| bytes[1024..].fill(0)];
    for (names, by) in [(&["rprof"][..], "frame"), (&["rprof", "rollups"], "function")] {
        for damage in damages {
            let folder = copy_of(whole.path());
            for file in names.iter().map(|name| folder.path().join(format!("00000001.{name}"))) {
                let mut bytes = fs::read(&file).unwrap();
                damage(&mut bytes);
                fs::write(file, bytes).unwrap();
            }
            let history = open(&folder, ROOMY);
            for _before_and_after_it_is_set_aside in 0..2 {
                let answer = ask(&history, by, &range);
                assert_eq!(answer.coverage.gaps, [time(10)..time(100)], "{by}");
                assert_eq!(answer.ranking, truth(100..110, by, &range));
                record(&history, 200..201);
            }
        }
    }
}

#[test]
fn scrambled_files_never_cause_a_panic_nor_cost_another_slices_samples() {
    let whole = stored(&RUNS);
    let mut names = files(whole.path());
    names.retain(|file| !file.to_string_lossy().contains("00000002"));
    names.sort();
    let second_run = crate::between(RUNS[1].clone());
    let expected = truth(RUNS[1].clone(), "function", &second_run).totals.all.samples;
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let config = ProptestConfig { cases: config.cases / 4, ..config };
    proptest!(config, |(name in prop::sample::select(names), edits: Vec<(prop::sample::Index, u8)>)| {
        let folder = copy_of(whole.path());
        let mut bytes = fs::read(&name).unwrap();
        // The header has the version, and a newer one is another matter.
        edits.iter().for_each(|(index, byte)| *index.get_mut(&mut bytes[100..]) = *byte);
        fs::write(folder.path().join(name.file_name().unwrap()), bytes).unwrap();
        let history = open(&folder, ROOMY);
        _ = ["function", "frame", "handler"].map(|by| ask(&history, by, &Selection::default()));
        prop_assert!(count_stalls(&history) < ENDLESS);
        record(&history, 200..205);
        prop_assert!(ask(&history, "function", &second_run).ranking.totals.all.samples >= expected);
    });
}

#[test]
fn a_file_from_a_newer_version_is_refused_and_left_untouched() {
    let (folder, all) = (stored(&RUNS), Selection::default());
    let [stacks, rollups, ledger] =
        ["00000001.rprof", "00000001.rollups", "ledger.db"].map(|name| folder.path().join(name));
    let before = [fs::read(&stacks).unwrap(), make_newer(&rollups)];
    let history = open(&folder, ROOMY);
    record(&history, 200..210);
    assert_eq!(history.holdings().refused, [rollups.display().to_string()]);
    assert_eq!(
        ask(&history, "function", &all).ranking,
        truth((100..190).chain(200..210), "function", &all)
    );
    assert!([stacks, rollups].map(|file| fs::read(file).unwrap()) == before);

    drop(history);
    let before = make_newer(&ledger);
    let refusal = History::open(folder.path(), ROOMY, Clock::SYSTEM).err().unwrap().to_string();
    assert!(refusal.contains("ledger.db") && refusal.contains("version 99"), "{refusal}");
    assert!(fs::read(ledger).unwrap() == before);
}

#[test]
fn two_daemons_cannot_share_a_folder() {
    let folder = TempDir::new().unwrap();
    let _first = open(&folder, ROOMY);
    let refusal = History::open(folder.path(), ROOMY, Clock::SYSTEM).err().unwrap().to_string();
    assert!(refusal.contains("another daemon"), "{refusal}");
}
