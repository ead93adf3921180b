//! History answers as the samples themselves would.

use crate::{
    ROOMY, ask, between, copy_of,
    load::{second, thread},
    open, record, stored, time, truth,
};
use proptest::{prelude::*, test_runner::RngSeed};
use renderprof_core::{
    analysis::{Selection, processes::ProcessList, series::HandlerSeries},
    profile::{ChunkBuilder, Frame, FrameId, FrameKind, Redactor},
};
use renderprof_daemon::{
    clock::Clock,
    history::{ChunkOrRollup, Detail, History},
};
use std::{ops::ControlFlow, path::Path, sync::Arc, time::Duration};
use tempfile::TempDir;

const GROUPINGS: [&str; 14] = [
    "function",
    "frame",
    "line",
    "tier",
    "category",
    "handler",
    "task",
    "page",
    "process",
    "thread",
    "label:job",
    "label:job,page",
    "label:job,category",
    "page,handler",
];

#[test]
fn any_range_and_selection_gives_what_the_samples_give() {
    let folder = stored(&[3500..3790]);
    let history = open(&folder, ROOMY);
    let _still_open = record(&history, 3800..3930);
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let config = ProptestConfig { cases: config.cases / 4, ..config };
    proptest!(config, |(start in 3450..3800_i64, length in 0..500_i64, by in 0..GROUPINGS.len(), narrowing in 0..5, pick in 1..4_u32)| {
        let mut selection = between(start..start + length);
        selection.since = selection.since.map(|since| since.plus(Duration::from_millis(333 * u64::from(pick - 1))));
        match narrowing {
            0 => selection.pids = vec![pick],
            1 => selection.pages = vec![format!("https://{pick}.test")],
            2 => selection.labels = vec![("job".into(), format!("job-{}", (start + length / 2) / 25))],
            _ => {}
        }
        let expected = truth((3500..3790).chain(3800..3930), GROUPINGS[by], &selection);
        prop_assert_eq!(ask(&history, GROUPINGS[by], &selection).ranking, expected);
    });
    let all = ask(&history, "function", &Selection::default());
    assert!(all.rollups >= 7 && all.ranking.totals.all.samples > 30_000);
    assert_eq!(all.coverage.gaps, [time(3790)..time(3800)]);
    assert_eq!(all.coverage.held, Some(time(3500)..time(3930)));
}

#[test]
fn a_question_about_all_threads_reads_only_their_sums() {
    let (folder, all) = (stored(&[0..180]), Selection::default());
    let history = open(&folder, ROOMY);
    for by in ["handler", "category", "tier", "task"] {
        assert_eq!(ask(&history, by, &all).ranking, truth(0..180, by, &all));
    }
    let mut groups = Vec::new();
    history.read(&all, Detail::Sums, |part| {
        if let ChunkOrRollup::Rollup(rollup) = part {
            groups.push(rollup.groups.len());
        }
        ControlFlow::Continue(())
    });
    // Each of these minutes has two rates.
    assert_eq!(groups, [2, 2, 2]);
}

#[test]
fn a_range_before_the_start_is_a_gap() {
    let folder = stored(&[100..130]);
    let history = open(&folder, ROOMY);
    for by in ["function", "frame"] {
        let gaps = |range| ask(&history, by, &between(range)).coverage.gaps;
        assert_eq!(gaps(10..20), [time(10)..time(20)]);
        assert_eq!(gaps(90..110), [time(90)..time(100)]);
        assert_eq!(gaps(100..130), []);
    }
}

#[test]
fn secrets_that_were_stored_are_redacted_as_they_are_read() {
    let folder = TempDir::new().unwrap();
    let mut recorder = record(&open(&folder, ROOMY), 0..0);
    let url = "https://a.test/ada@example.com/app.js%3Fkey=1".to_owned();
    let frames = [Arc::new(Frame { url, ..Frame::named(FrameKind::Javascript, "spin") })];
    for number in 0..70 {
        let mut builder = ChunkBuilder::new(&frames);
        let thread = builder.thread(thread(1, 1, 0));
        for tick in
            (1..=100).take_while(|_| number < 3).map(|tick| Duration::from_millis(10 * tick - 1))
        {
            builder.push(time(number).plus(tick), 10_000_000, thread, &[FrameId(0)]).unwrap();
        }
        recorder.add(&builder.finish(time(number)..time(number + 1), 0));
    }
    recorder.close(None);
    drop(recorder);
    let mut history = History::open(folder.path(), ROOMY, Clock::SYSTEM).unwrap();
    history.redactor = Redactor::with_key([1; 16]);
    let all = Selection::default();
    let (sums, stacks) = (ask(&history, "function", &all), ask(&history, "frame", &all));
    assert!(sums.rollups > 0 && stacks.rollups == 0);
    let stalls = crate::ledger::stalls(&history, &all);
    for shown in [
        format!("{:?}", sums.ranking.rows()),
        format!("{:?}", stacks.ranking.rows()),
        format!("{stalls:?}"),
    ] {
        assert!(
            shown.contains("https://a.test/[redacted]/app.js\"") && !shown.contains("ada"),
            "{shown}"
        );
    }
}

#[test]
fn handler_counts_are_the_same_at_any_step() {
    let (folder, all) = (stored(&[30..400]), Selection::default());
    let history = open(&folder, ROOMY);
    for step in [250, 1000, 7000, 60_000, 90_000, 3_600_000].map(Duration::from_millis) {
        let [mut read, mut direct] = [(); 2].map(|()| HandlerSeries::new(step));
        history.read(&all, Detail::Counts { step: Some(step) }, |part| {
            match &part {
                ChunkOrRollup::Chunk(chunk) => read.add(chunk, &all),
                ChunkOrRollup::Rollup(rollup) => read.add_rollup(rollup, &all),
            }
            ControlFlow::Continue(())
        });
        (30..400).for_each(|number| direct.add(&second(number), &all));
        let [read, direct] = [read, direct].map(|mut series| {
            let intervals = series.take_until(time(1 << 20)).into_iter();
            Vec::from_iter(intervals.map(|it| (it.span, it.process.pid, it.counts)))
        });
        assert!(read == direct && read.len() >= 4, "{step:?}");
    }
}

#[test]
fn a_step_of_the_clock_moves_no_sample_and_a_suspend_is_a_gap() {
    let folder = TempDir::new().unwrap();
    let history = open(&folder, ROOMY);
    let mut recorder = record(&history, 3600..3700);
    let later = (50..150).chain(30_000..30_100);
    later.clone().for_each(|number| recorder.add(&second(number)));
    for range in [0..200, 3600..3700, 29_000..31_000] {
        let selection = between(range);
        let expected = truth(later.clone().chain(3600..3700), "function", &selection);
        assert_eq!(ask(&history, "function", &selection).ranking, expected);
    }
    assert_eq!(history.holdings().gaps, [time(150)..time(3600), time(3700)..time(30_000)]);
}

/// The fixture has stacks and rollups of the seconds from 50 to 130, only rollups of those from 0 to
/// 20, two stalls, a profile and a late label. It must never be remade.
#[test]
fn version_1_opens_whole() {
    let copy = copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/history/version-1"));
    let (history, all) = (open(&copy, ROOMY), Selection::default());
    assert_eq!(
        ask(&history, "function", &all).ranking,
        truth((0..20).chain(50..130), "function", &all)
    );
    assert_eq!(ask(&history, "frame", &all).ranking, truth(50..130, "frame", &all));
    let late = Selection { labels: vec![("pool".into(), "a".into())], ..Selection::default() };
    let of_pid = Selection { pids: vec![2], ..Selection::default() };
    assert_eq!(ask(&history, "handler", &late).ranking, ask(&history, "handler", &of_pid).ranking);
    assert_eq!(crate::ledger::stalls(&history, &all).len(), 2);
    assert_eq!(history.ledger(|ledger| ledger.profiles(None)).unwrap()[0].end, Some(time(70)));
    assert!(history.holdings().set_aside.is_empty());
}

/// A daemon made the fixture, and gave these answers. A job loops, waits for a request and is killed. It
/// must never be remade.
#[test]
fn version_2_opens_whole_with_its_stacks_and_without() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/history/version-2");
    let job = Selection { labels: vec![("job".into(), "4711".into())], ..Selection::default() };
    for has_stacks in [true, false] {
        let copy = copy_of(&fixture);
        if !has_stacks {
            std::fs::remove_file(copy.path().join("00000001.rprof")).unwrap();
        }
        let history = open(&copy, ROOMY);
        let most = |by, selection: &Selection| {
            let ranking = ask(&history, by, selection).ranking;
            (ranking.totals.all.samples, ranking.rows().values().map(|row| row.0.samples).max())
        };
        assert_eq!(most("function", &Selection::default()), (175, Some(148)));
        assert_eq!(most("task", &job), (150, Some(139)));
        assert_eq!(ask(&history, "frame", &job).ranking.totals.all.samples > 0, has_stacks);

        let stalls = crate::ledger::stalls(&history, &job);
        let told =
            stalls.iter().map(|it| (&*it.function.name, it.cause(), it.length().as_millis()));
        assert_eq!(
            Vec::from_iter(told),
            [("request", Ok("blocked"), 1487), ("loop", Ok("running"), 1404)]
        );
        let mut list = ProcessList::new(&job);
        history.list_processes(&job, &mut list, |_| ControlFlow::Continue(()));
        let [renderer] = &list.finish(time(0), |_| false)[..] else { panic!("not one process") };
        let exit = renderer.exit.as_ref().unwrap();
        assert_eq!((exit.signal, &*exit.sender.as_ref().unwrap().name), (Some(9), "node"));
        assert_eq!(
            (renderer.peak_memory_bytes, renderer.waits.blocked_ns),
            (106_090_496, 1_487_610_236)
        );
        assert_eq!(history.ledger(|ledger| ledger.profiles(None)).unwrap()[0].title, "hang");
        assert!(history.holdings().set_aside.is_empty());
    }
}

#[test]
fn a_minute_of_processes_with_the_longest_labels_is_rolled_up_and_read() {
    let folder = TempDir::new().unwrap();
    let history = open(&folder, ROOMY);
    let mut recorder = record(&history, 0..0);
    for number in 0..60 {
        let mut builder = ChunkBuilder::new(&[]);
        for pid in (0..30).map(|index| 30 * number as u32 + index) {
            let mut thread = thread(pid, pid, 0);
            Arc::make_mut(&mut thread.process).set_label("a".into(), "\u{1}".repeat(4000));
            let thread = builder.thread(thread);
            builder.push(time(number), 1000, thread, &[]).unwrap();
        }
        recorder.add(&builder.finish(time(number)..time(number + 1), 0));
    }
    recorder.close(None);
    let answer = ask(&history, "page", &Selection::default());
    assert!(answer.rollups > 1 && answer.ranking.totals.all.samples == 1800);
}
