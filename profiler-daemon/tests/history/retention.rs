//! What goes when history is too large or too old.

use crate::{
    ROOMY, ask, between, files, ledger::stalls, load::second, open, record, stored, time, truth,
};
use renderprof_core::{analysis::Selection, store::ledger::LateLabel};
use renderprof_daemon::{
    clock::{Clock, MonotonicNs, Reading, WallOffset},
    history::{History, Limits},
};
use std::{sync::Arc, time::Duration};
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
    assert!(frames.ranking.totals.all.samples == 0 && frames.coverage.starts_early);
}

#[test]
fn all_that_is_past_the_age_goes() {
    let folder = stored(&[0..100, 50_000..50_100]);
    let reading = Reading { now: MonotonicNs(0), wall_offset: WallOffset(time(60_020).0) };
    let (limits, clock) = (
        Limits { max_age: Duration::from_secs(35_000), ..ROOMY },
        Clock::set_by_hand(Arc::new(reading.into())),
    );
    let history = Arc::new(History::open(folder.path(), limits, clock).unwrap());
    record(&history, 60_020..60_030);
    assert_eq!(history.holdings().rollups_since, Some(time(50_000)));
    assert!(!folder.path().join("00000001.rollups").exists());
    let starts = stalls(&history, &Selection::default()).into_iter().map(|stall| stall.span.start);
    assert!(starts.min() > Some(time(50_000)));
}

#[test]
fn a_flood_of_late_labels_keeps_to_its_share_and_costs_no_stall() {
    let (folder, limits) = (stored(&[0..600]), Limits { max_bytes: 2_000_000, ..ROOMY });
    let label = |pid| LateLabel {
        identity: (pid, 0),
        span: time(0)..time(600),
        key: "job".into(),
        value: pid.to_string(),
    };
    let (history, labels) = (open(&folder, limits), Vec::from_iter((0..30_000).map(label)));
    history.ledger(|ledger| ledger.add_late_labels(&labels)).unwrap();
    record(&history, 620..630);
    assert_eq!(stalls(&history, &Selection::default()).len(), 10);
    assert_eq!(history.holdings().rollups_since, Some(time(0)));
    drop(history);
    assert!(folder.path().join("ledger.db").metadata().unwrap().len() <= limits.max_bytes / 4);
}
