//! Stalls and processes, from made-up chunks.
#![cfg(test)]

use renderprof_core::{
    analysis::{
        Selection,
        processes::{ProcessList, ProcessSummary},
        rollup::RollupBuilder,
        stalls::{Stall, StallFinder, USUAL_LENGTH},
    },
    profile::{
        Chunk, ChunkBuilder, Exit, ExitReason, Frame, FrameId, FrameKind, Measurement, Process,
        SampleKind::{self, Blocked, OffCpu, Running, Starved, Throttled, Waiting},
        Task, Thread, UnixNs, Vitals, Waits,
    },
};
use std::sync::Arc;

fn at(milliseconds: i64) -> UnixNs {
    UnixNs(1_000_000 * milliseconds)
}

fn thread(pid: u32, job: &str) -> Thread {
    let labels = [("job".to_owned(), job.to_owned())].into();
    let process = Process { pid, process_type: "renderer".into(), labels, ..Process::default() };
    Thread { process: process.into(), tid: pid, ..Thread::default() }
}

/// Each part has its task's id, its kind and its milliseconds. Its function is named after its kind.
fn stalls_of(parts: &[(u64, SampleKind, i64)]) -> Vec<Stall> {
    let frames =
        SampleKind::ALL.map(|kind| Arc::new(Frame::named(FrameKind::Javascript, kind.word())));
    let (mut finder, mut found, mut now) = (StallFinder::new(USUAL_LENGTH), Vec::new(), 0);
    for &(task_id, kind, milliseconds) in parts {
        let mut builder = ChunkBuilder::new(&frames);
        let (thread, task) =
            (builder.thread(thread(1, "")), Some(Arc::new(Task::of_kind("timer"))));
        let plain = Measurement::running(at(now + milliseconds), at(milliseconds).0 as u64);
        let measurement = Measurement { kind, task, task_id, ..plain };
        builder.push_measured(measurement, thread, &[FrameId(kind as u32)]).unwrap();
        found.extend(finder.add(&builder.finish(at(now)..at(now + milliseconds), 0)));
        now += milliseconds;
    }
    found.into_iter().chain(finder.open()).collect()
}

#[test]
fn a_stall_has_the_cause_and_the_function_of_most_of_its_time_or_says_why_it_has_none() {
    for (parts, cause, function) in [
        (&[(Running, 900), (Blocked, 800), (Starved, 700)][..], Ok("running"), "running"),
        (&[(Running, 900), (Throttled, 600), (Starved, 400)], Ok("throttled"), "running"),
        (&[(Running, 100), (Waiting, 300), (Starved, 900)], Ok("starved"), "starved"),
        (&[(Running, 700), (Blocked, 800)], Ok("blocked"), "blocked"),
        (&[(Running, 100), (Waiting, 900), (Starved, 300)], Err("cpu.stat"), "waiting"),
        (&[(Running, 500), (OffCpu, 900)], Err("CONFIG_SCHED_INFO"), "off-cpu"),
    ] {
        let stalls =
            stalls_of(&Vec::from_iter(parts.iter().map(|&(kind, length)| (1, kind, length))));
        let [stall] = &stalls[..] else { panic!("{stalls:?}") };
        assert_eq!((stall.cause().ok(), &*stall.function.name), (cause.ok(), function));
        assert!(
            stall.cause().err().zip(cause.err()).is_none_or(|(note, word)| note.contains(word))
        );
        assert_eq!(stall.count.cpu_ns, at(parts[0].1).0 as u64);
    }
}

#[test]
fn short_tasks_are_no_stall_and_do_not_cut_one_that_they_run_inside() {
    assert_eq!(stalls_of(&Vec::from_iter((1..1000).map(|id| (id, Running, 4)))), []);
    let nested =
        stalls_of(&[(1, Blocked, 800), (2, Running, 10), (1, Blocked, 800), (0, Running, 5000)]);
    assert_eq!(Vec::from_iter(nested.iter().map(|it| it.length().as_millis())), [1610]);
}

#[test]
fn a_task_that_waits_for_those_inside_it_is_blocked_meanwhile() {
    let polled = [[(1, Running, 10)], [(2, Running, 500)], [(3, Running, 500)], [(1, Running, 10)]];
    let [stall] = &stalls_of(polled.as_flattened())[..] else { panic!("one stall") };
    assert_eq!((stall.cause(), stall.count.cpu_ns), (Ok("blocked"), at(20).0 as u64));
}

#[test]
fn a_rollup_keeps_the_growth_of_memory_up_to_the_exit() {
    let (mut minute, mut list) =
        (RollupBuilder::default(), ProcessList::new(&Selection::default()));
    seconds().skip(360).take(60).for_each(|chunk| minute.add(&chunk));
    list.add_rollup(&minute.rollup(), true);
    let memory = &list.finish(at(420_000), |_| false)[0].memory;
    let bytes = Vec::from_iter(memory.iter().map(|(_, bytes)| *bytes));
    assert_eq!(bytes, [361, 366, 371, 376, 381, 386, 391, 396, 400, 401]);
}

#[test]
fn a_hang_from_before_sampling_has_its_whole_length_only_as_a_stall() {
    let hours =
        Measurement { kind: Blocked, ..Measurement::running(at(0), at(10_800_000).0 as u64) };
    assert_eq!(Waits::of(&hours).blocked_ns, at(2000).0 as u64);
    assert_eq!(stalls_of(&[(1, Blocked, 10_800_000)])[0].waits.blocked_ns, hours.duration_ns);
}

/// Process 1 leaks under job a, and dies under job b. Process 2 idles, and 3 vanishes in the first minute.
fn seconds() -> impl Iterator<Item = Chunk> {
    (0..600).map(|second| {
        let (mut builder, time) = (ChunkBuilder::new(&[]), at(1000 * second));
        let vitals = Vitals {
            time,
            memory_bytes: 1 + second as u64,
            peak_memory_bytes: 1 + second as u64,
            ..Vitals::default()
        };
        if second <= 400 {
            let busy = builder.thread(thread(1, if second < 300 { "a" } else { "b" }));
            builder.push(time, 1000, busy, &[]).unwrap();
            let exit = (second == 400)
                .then(|| Exit { reason: ExitReason::HeapLimit, ..Exit::default() }.into());
            builder.push_vitals(busy, Vitals { exit, ..vitals.clone() }).unwrap();
        }
        for pid in [2, 3].into_iter().filter(|pid| second % 60 == 0 && (*pid == 2 || second == 0)) {
            let idle = builder.thread(thread(pid, ""));
            builder.push_vitals(idle, vitals.clone()).unwrap();
        }
        builder.finish(time..at(1000 * (second + 1)), 0)
    })
}

/// Each as its pid, its samples and its end.
fn told(list: ProcessList) -> Vec<(u32, u64, Option<&'static str>)> {
    let tell = |it: ProcessSummary| {
        (it.process.pid, it.count.samples, it.exit.map(|exit| exit.reason.word()))
    };
    list.finish(at(600_000), |_| false).into_iter().map(tell).collect()
}

#[test]
fn a_process_is_listed_if_it_ran_and_matched_in_the_range_and_ends_as_it_did() {
    let range = |since: i64, until: i64| Selection {
        since: Some(at(1000 * since)),
        until: Some(at(1000 * until)),
        ..Selection::default()
    };
    let of_job = |selection| Selection { labels: vec![("job".into(), "a".into())], ..selection };
    for (selection, expected) in [
        (range(0, 600), &[(1, 401, Some("heap-limit")), (2, 0, None), (3, 0, Some("unknown"))][..]),
        (range(130, 140), &[(1, 10, None), (2, 0, None)]),
        (range(410, 415), &[(2, 0, None)]),
        (of_job(range(0, 600)), &[(1, 300, Some("heap-limit"))]),
        (of_job(range(310, 600)), &[]),
    ] {
        let mut list = ProcessList::new(&selection);
        seconds().for_each(|chunk| list.add(&chunk, true));
        assert_eq!(told(list), expected, "{selection:?}");
    }
}

#[test]
fn rollups_list_the_same_processes_and_memory_keeps_its_first_and_last_point() {
    let [mut of_stacks, mut of_rollups] = [(); 2].map(|()| ProcessList::new(&Selection::default()));
    for minute in Vec::from_iter(seconds()).chunks(60) {
        let mut sums = RollupBuilder::default();
        minute.iter().for_each(|chunk| sums.add(chunk));
        minute.iter().for_each(|chunk| of_stacks.add(chunk, true));
        of_rollups.add_rollup(&sums.rollup(), true);
    }
    let mut again = ProcessList::new(&Selection::default());
    seconds().for_each(|chunk| again.add(&chunk, true));
    assert_eq!(told(of_rollups), told(of_stacks));
    let memory = &again.finish(at(600_000), |_| false)[0].memory;
    assert!((32..=64).contains(&memory.len()), "{memory:?}");
    assert_eq!([memory[0], memory[memory.len() - 1]], [(at(0), 1), (at(400_000), 401)]);
}
