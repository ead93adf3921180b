//! What goes when history is too large or too old.

use crate::{
    ROOMY, ask, between, files, ledger::stalls, load::second, open, record, stored, time, truth,
};
use renderprof_core::analysis::Selection;
use renderprof_daemon::{clock, history::Limits};
use tempfile::TempDir;

#[test]
fn the_oldest_stacks_go_first_while_their_rollups_and_stalls_stay() {
    let (folder, limits) = (TempDir::new().unwrap(), Limits { max_bytes: 2_000_000, ..ROOMY });
    let history = open(&folder, limits);
    let mut recorder = record(&history, 0..0);
    for number in 0..3000 {
        recorder.add(&second(number));
        let bytes: u64 =
            files(folder.path()).iter().map(|file| file.metadata().unwrap().len()).sum();
        assert!(bytes <= limits.max_bytes, "{bytes} bytes after {number} s");
    }
    let (held, all) = (history.holdings(), Selection::default());
    assert_eq!((held.rollups_since, held.stalls_since), (Some(time(0)), Some(time(0))));
    assert!((time(600)..time(2900)).contains(&held.stacks_since.unwrap()) && held.gaps.is_empty());
    assert_eq!(ask(&history, "function", &all).ranking, truth(0..3000, "function", &all));
    assert_eq!(stalls(&history, &all).len(), 50);

    let rounded = ask(&history, "function", &between(70..100));
    assert!(rounded.coverage.widened);
    assert_eq!(rounded.ranking, truth(60..120, "function", &all));
    let frames = ask(&history, "frame", &between(70..100));
    assert!(frames.ranking.totals.all.samples == 0 && frames.coverage.has_older_rollups);
}

#[test]
fn all_that_is_past_the_age_goes() {
    let folder = stored(&[0..100, 50_000..50_100]);
    let max_age = clock::wall_time().since(time(25_000));
    let history = open(&folder, Limits { max_age, ..ROOMY });
    record(&history, 60_020..60_030);
    assert_eq!(history.holdings().rollups_since, Some(time(50_000)));
    assert!(!folder.path().join("00000001.rollups").exists());
    let starts = stalls(&history, &Selection::default()).into_iter().map(|stall| stall.span.start);
    assert!(starts.min() > Some(time(50_000)));
}
