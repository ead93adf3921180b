//! A sample is named by the code that held its address at its time.

use crate::{
    host::{Host, PID, UNNAMED, next_file_tick},
    records::{append, line_table, load, moved},
};
use renderprof_core::profile::{Frame, Position};
use renderprof_daemon::clock::{Clock, MonotonicNs};
use std::time::Duration;

const A: &str = "JS:*a a.js:1:1";
const B: &str = "JS:*b a.js:2:1";

/// The clock is read once, so that a test which is held up keeps the order of its times.
fn milliseconds_before_now() -> impl Fn(u64) -> MonotonicNs {
    let now = Clock::SYSTEM.now();
    move |milliseconds| now.minus(Duration::from_millis(milliseconds))
}

#[test]
fn a_map_line_never_renames_an_earlier_sample() {
    let mut host = Host::new();
    append(&host.map(PID), format!("1000 100 {A}\n"));
    host.sample(0x1050);
    host.drain();
    host.sample(0x1050);
    next_file_tick();
    append(&host.map(PID), format!("1040 20 {B}\n"));
    next_file_tick();
    host.sample(0x1050);
    host.sample(0x1010);
    assert_eq!(host.leaf_names(), ["a", "a", "b", UNNAMED]);
}

#[test]
fn a_sample_that_either_of_two_map_lines_might_own_gets_neither() {
    let mut host = Host::new();
    append(&host.map(PID), format!("1000 100 {A}\n"));
    host.sample(0x1050);
    host.drain();
    host.sample(0x1050);
    host.sample(0x2000);
    next_file_tick();
    append(&host.map(PID), format!("1040 20 {B}\n2000 10 JS:*fresh a.js:3:1\n3000 10 {A}\n"));
    assert_eq!(host.leaf_names(), ["a", UNNAMED, "fresh"]);
    assert!(
        host.report
            .diagnoses
            .iter()
            .any(|diagnosis| diagnosis.code == "unsure-code" && diagnosis.samples == 1)
    );
}

#[test]
fn a_glance_between_two_batches_tells_which_lines_came_later() {
    let mut host = Host::new();
    append(&host.map(PID), format!("1000 100 {A}\n"));
    host.sample(0x1050);
    host.drain();
    host.sample(0x1050);
    host.pipeline.glance();
    next_file_tick();
    append(&host.map(PID), format!("1040 20 {B}\n3000 10 {A}\n"));
    next_file_tick();
    host.sample(0x1050);
    assert_eq!(host.leaf_names(), ["a", "a", "b"]);
}

#[test]
fn the_jitdump_follows_loads_moves_and_reuse() {
    let (mut host, ago) = (Host::new(), milliseconds_before_now());
    let records = [
        load(ago(900), 0x1000, 0x100, A),
        load(ago(700), 0x1040, 0x20, B),
        moved(ago(500), 0x1040, 0x5000, 0x20),
    ];
    append(&host.open_dump(PID), records.concat());
    for (time, address) in
        [(800, 0x1050), (600, 0x1050), (599, 0x1010), (400, 0x5010), (399, 0x1050)]
    {
        host.sample_at(ago(time), PID, &[address]);
    }
    assert_eq!(host.leaf_names(), ["a", "b", UNNAMED, "b", UNNAMED]);
}

#[test]
fn a_stack_that_repeats_has_the_names_of_its_own_time() {
    let (mut host, ago) = (Host::new(), milliseconds_before_now());
    let [c, d] = ["JS:*c a.js:3:1", "JS:*d a.js:4:1"];
    let loads = [(900, 0x1000, A), (900, 0x2000, B), (900, 0x3000, c), (500, 0x3000, d)];
    append(
        &host.open_dump(PID),
        loads.map(|(time, start, name)| load(ago(time), start, 0x100, name)).concat(),
    );
    for (time, addresses) in [
        (800, &[0x1010, 0x2010, 0x3100, 0x1020][..]),
        (700, &[0x2010, 0x1010, 0x2010, 0x3100, 0x1020]),
        (600, &[0x1010, 0x3100, 0x1020]),
        (400, &[0x1010, 0x3100, 0x1020]),
    ] {
        host.sample_at(ago(time), PID, addresses);
    }
    let names =
        |stack: Vec<Frame>| Vec::from_iter(stack.into_iter().map(|frame| frame.name)).join(" ");
    assert_eq!(
        Vec::from_iter(host.finish().into_iter().map(names)),
        ["a b c a", "b a b c a", "a c a", "a d a"]
    );
}

#[test]
fn a_name_logged_two_seconds_late_is_used_and_a_later_one_is_not_waited_for() {
    for (delay, expected) in [(2000, "a"), (2700, UNNAMED)] {
        let mut host = Host::new();
        host.sample(0x1000);
        host.drain();
        host.skipped = Duration::from_millis(delay);
        host.drain();
        assert_eq!(host.chunks.len(), usize::from(expected == UNNAMED));
        append(&host.map(PID), format!("1000 10 {A}\n"));
        host.skipped += Duration::from_millis(300);
        assert_eq!(host.leaf_names(), [expected]);
    }
}

#[test]
fn the_map_names_what_the_jitdump_has_not_yet_written() {
    let (mut host, ago) = (Host::new(), milliseconds_before_now());
    append(&host.open_dump(PID), load(ago(900), 0x1000, 0x10, A));
    append(&host.map(PID), format!("1000 10 {A}\n1000 10 {B}\n"));
    next_file_tick();
    host.sample(0x1000);
    assert_eq!(host.leaf_names(), ["b"]);
}

#[test]
fn lines_come_from_optimized_code_only_and_lose_their_secrets() {
    let (mut host, ago) = (Host::new(), milliseconds_before_now());
    let table = |start| line_table(ago(900), start, "http://a/b.js?secret", &[(0, 7), (0x20, 8)]);
    let records = [
        table(0x1000),
        load(ago(900), 0x1000, 0x40, A),
        table(0x2000),
        load(ago(900), 0x2000, 0x40, "JS:^b a.js:1:1"),
    ];
    append(&host.open_dump(PID), records.concat());
    // A return address belongs to the call before it.
    for (time, stack) in
        [(500, [0x1020, 0x2030]), (400, [u64::MAX, 0x1020]), (300, [u64::MAX, 0x2030])]
    {
        host.sample_at(ago(time), PID, &stack);
    }
    let position = |line| Some(Position { url: "http://a/b.js".into(), line, column: 5 });
    let found: Vec<_> = host
        .finish()
        .into_iter()
        .map(|stack| stack.into_iter().find_map(|frame| frame.position))
        .collect();
    assert_eq!(found, [position(8), position(7), None]);
}

#[test]
fn a_frameless_handler_gets_its_function_back() {
    let (sp, bp, in_function) = (0x7000, 0x7040, 0x2008);
    for (sp, stack_top, frame_marker, expected) in [
        (sp, [in_function, 0], 1, &["Add", "inner", "outer"][..]),
        (sp, [bp, in_function], 1, &["Add", "inner", "outer"]),
        (sp, [in_function, 0], 2, &["Add", "outer"]),
        (bp, [in_function, 0], 1, &["Add", "outer"]),
        (sp, [u64::MAX, 0], 1, &["Add", "outer"]),
    ] {
        let mut host = Host::new();
        append(
            &host.map(PID),
            "1000 10 BytecodeHandler:Add\n2000 10 JS:~inner a.js:1:1\n3000 10 JS:~outer a.js:2:1\n",
        );
        let leaf = &mut host.sample_at(next_file_tick(), PID, &[0x1000, 0x3008]).leaf;
        (leaf.sp, leaf.bp, leaf.stack_top, leaf.frame_marker) = (sp, bp, stack_top, frame_marker);
        assert_eq!(host.finish()[0].iter().map(|frame| &frame.name).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn names_stay_right_when_the_table_of_frames_starts_afresh() {
    let mut host = Host::new();
    host.rewound = Duration::from_secs(15);
    let name = |index| format!("f{index}{}", "x".repeat(150));
    append(
        &host.map(PID),
        (1..=42_000)
            .map(|index| format!("{index:x}000 10 JS:*{} a.js:1:1\n", name(index)))
            .collect::<String>(),
    );
    // The last line takes the file's real time, which the rewound clock never reaches.
    append(&host.map(PID), "10 10 last\n");
    for index in (1..=42_000).chain(1..=10) {
        host.sample(index << 12);
        if index % 1600 == 0 {
            // Frames that wait keep several seconds open across the change.
            host.sample(0xffff_0000);
            host.skipped += Duration::from_millis(400);
            host.drain();
        }
    }
    let mut names = host.leaf_names();
    names.retain(|name| name != UNNAMED);
    assert!(names == (1..=42_000).chain(1..=10).map(name).collect::<Vec<_>>());
    let frames = host.chunks.iter().flat_map(|chunk| chunk.frames());
    let [before, after] = Vec::from_iter(frames.filter(|it| it.name == name(1)))[..] else {
        panic!()
    };
    assert!(!std::sync::Arc::ptr_eq(before, after), "the table was never full");
}
