//! Stalls, and labels that come after their samples.

use crate::{ROOMY, ask, between, load, open, record, stored, time, truth};
use renderprof_core::{
    analysis::{
        Selection,
        stalls::{Stall, StallFinder, USUAL_LENGTH},
    },
    profile::{ChunkBuilder, Frame, FrameId, FrameKind},
    store::ledger::LateLabel,
};
use renderprof_daemon::history::History;
use std::{ops::ControlFlow, sync::Arc, time::Duration};

pub fn stalls(history: &History, selection: &Selection) -> Vec<Stall> {
    let mut stalls = Vec::new();
    let keep = |stall| {
        stalls.push(stall);
        ControlFlow::Continue(())
    };
    history.stalls(selection, USUAL_LENGTH, keep).unwrap();
    stalls
}

#[test]
fn a_stall_is_stored_once_with_its_time_page_and_function_even_if_the_daemon_dies_in_it() {
    let folder = stored(&[0..60]);
    drop(record(&open(&folder, ROOMY), 60..72));
    let history = open(&folder, ROOMY);
    let found = stalls(&history, &Selection::default());
    let told = found.iter().map(|stall| {
        (stall.span.start, stall.length().as_millis(), &*stall.thread.page, &*stall.function.name)
    });
    let page = "https://7.test";
    assert_eq!(Vec::from_iter(told), [(time(70), 1999, page, "f0"), (time(10), 2999, page, "f0")]);
    assert_eq!(stalls(&history, &between(12..20)), found[1..]);
    assert_eq!(stalls(&history, &Selection { pids: vec![1], ..Selection::default() }), []);
}

/// The stalls' starts and ends, in milliseconds, of a thread that is on the CPU when `is_busy` says.
fn found_in(tid: u32, is_busy: impl Fn(u64) -> bool) -> Vec<(u128, u128)> {
    let frames = [Arc::new(Frame::named(FrameKind::Javascript, "spin"))];
    let (mut finder, mut found) = (StallFinder::new(USUAL_LENGTH), Vec::new());
    for second in 0..10 {
        let mut builder = ChunkBuilder::new(&frames);
        let thread = builder.thread(load::thread(1, tid, 0));
        for tick in
            (0..100).map(|tick| 1000 * second as u64 + 10 * tick).filter(|tick| is_busy(*tick))
        {
            let end = time(0).plus(Duration::from_millis(tick));
            builder.push(end, 10_000_000, thread, &[FrameId(0)]).unwrap();
        }
        found.extend(finder.add(&builder.finish(time(second)..time(second + 1), 0)));
    }
    found.extend(finder.open());
    let milliseconds =
        |time: renderprof_core::profile::UnixNs| time.since(crate::time(0)).as_millis();
    found
        .iter()
        .map(|stall| (milliseconds(stall.span.start), milliseconds(stall.span.end)))
        .collect()
}

#[test]
fn a_stall_lasts_through_preemptions_but_not_through_pauses_or_light_work() {
    let spinning = |tick| (2010..=5000).contains(&tick);
    assert_eq!(found_in(1, spinning), [(2000, 5000)]);
    assert_eq!(found_in(1, |tick| spinning(tick) && tick % 100 != 50), [(2000, 5000)]);
    assert_eq!(found_in(1, |tick| spinning(tick) || tick % 100 == 50), [(2000, 5000)]);
    let paused = |tick| spinning(tick) && !(3510..=3700).contains(&tick);
    assert_eq!(found_in(1, paused), [(2000, 3500), (3700, 5000)]);
    assert_eq!(found_in(1, |tick| tick % 1100 < 900), [], "each is under a second");
    assert_eq!(found_in(1, |tick| tick % 20 == 0), [], "it is on the CPU half the time");
    assert_eq!(found_in(2, spinning), [], "it is not the main thread");
}

#[test]
fn a_late_label_holds_in_stacks_rollups_and_stalls_within_its_span_and_replaces_no_value() {
    let folder = stored(&[0..180]);
    let history = open(&folder, ROOMY);
    let labels = ["customer", "job"].map(|key| LateLabel {
        identity: (load::STALLING_PID, time(0).0),
        span: time(45)..time(120),
        key: key.to_owned(),
        value: "late".to_owned(),
    });
    history.ledger(|ledger| ledger.add_late_labels(&labels)).unwrap();
    let [customer, job] = labels
        .map(|label| Selection { labels: vec![(label.key, label.value)], ..Selection::default() });
    let of_pid = Selection { pids: vec![load::STALLING_PID], ..between(45..120) };
    for by in ["function", "frame"] {
        assert_eq!(ask(&history, by, &customer).ranking, truth(0..180, by, &of_pid));
        assert_eq!(ask(&history, by, &job).ranking.totals.all.samples, 0);
    }
    let by_label = ask(&history, "label:customer", &Selection::default()).ranking;
    let samples = truth(0..180, "function", &of_pid).totals.all.samples;
    assert!(format!("{by_label:?}").contains(&format!("(\"late\", {samples},")), "{by_label:?}");
    assert_eq!(stalls(&history, &customer).len(), 1);
}

#[test]
fn a_label_that_comes_late_within_the_open_minute_gets_into_its_rollup() {
    let folder = stored(&[]);
    let history = open(&folder, ROOMY);
    let mut recorder = record(&history, 0..12);
    let identity = (load::STALLING_PID, time(0).0);
    let (key, value) = ("customer".to_owned(), "late".to_owned());
    let label =
        LateLabel { identity, span: time(0)..time(12), key: key.clone(), value: value.clone() };
    history.add_late_labels(&[label]).unwrap();
    (12..130).for_each(|number| recorder.add(&load::second(number)));

    let answer =
        ask(&history, "function", &Selection { labels: vec![(key, value)], ..between(0..60) });
    let of_pid = Selection { pids: vec![load::STALLING_PID], ..Selection::default() };
    assert_eq!((answer.ranking, answer.rollups), (truth(0..12, "function", &of_pid), 1));
}
