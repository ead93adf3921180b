//! `diff --fail-above` passes only on evidence, and otherwise says what it needs.

use crate::{
    Desk,
    diff::{Run, USUAL, put},
    import::call_frame,
};
use serde_json::json;

#[track_caller]
fn assert_no_verdict(desk: &Desk, sides: &str, cause: &str) {
    let (status, message) = desk.outcome(&format!("diff {sides} --fail-above 5"));
    assert!(status == 1 && message.contains(cause), "{status}: {message}");
}

/// Ten functions with this count each.
fn folded(count: u64) -> String {
    String::from_iter((0..10).map(|function| format!("main;f{function} {count}\n")))
}

#[test]
fn too_few_samples_are_no_pass() {
    let desk = Desk::new();
    put(&desk, "a", &[Run { jobs: 2, ..USUAL }]);
    // Each of these is one sample of 10 ms.
    desk.put("b", "a 300000000\nb 110000000\n");
    for file in ["a", "b"] {
        let (status, message) = desk.outcome(&format!("diff {file} {file} --fail-above 5"));
        assert!(status == 1 && message.contains("too few samples"), "{message}");
    }
    assert_eq!(
        ["diff a", "diff a a --before x=1", "diff - -"].map(|line| desk.outcome(line).0),
        [2; 3]
    );
}

#[test]
fn growth_past_the_limit_that_is_within_noise_is_no_pass() {
    let desk = Desk::new();
    desk.put("a", "<module>;hot 1000\n<module>;cold 2000\n");
    desk.put("b", "<module>;hot 1170\n<module>;cold 2000\n");
    desk.put("c", "<module>;hot 3000\n<module>;cold 2000\n");
    assert_eq!(
        ["b", "c"].map(|file| desk.outcome(&format!("diff a {file} --fail-above 5")).0),
        [1, 3]
    );
}

#[test]
fn equal_files_pass_however_many_samples_each_line_has() {
    let desk = Desk::new();
    for count in [1000, 20_000, 50_000, 100_000, 200_000] {
        desk.put("a", folded(count));
        desk.run("diff a a --fail-above 5");
    }
}

#[test]
fn lost_samples_and_damage_are_no_pass() {
    let desk = Desk::new();
    put(&desk, "a", &[USUAL]);
    put(&desk, "few-lost", &[Run { lost: 10, ..USUAL }]);
    desk.run("diff a few-lost --fail-above 5");
    put(&desk, "half-lost", &[Run { lost: 10_000, ..USUAL }]);
    assert_no_verdict(&desk, "a half-lost", "after has lost 50");
    assert_no_verdict(&desk, "half-lost a", "before has lost 50");

    put(&desk, "damaged", &[USUAL]);
    let database = rusqlite::Connection::open(desk.path("damaged")).unwrap();
    database.execute("UPDATE chunks SET stacks = x'00' WHERE sequence % 3 = 0", []).unwrap();
    assert_no_verdict(&desk, "a damaged", "is damaged");
    desk.run("export damaged --format rprof -o exported");
    assert_no_verdict(&desk, "a exported", "is damaged");
}

#[test]
fn a_total_that_has_grown_is_no_pass() {
    let desk = Desk::new();
    put(&desk, "a", &[USUAL]);
    put(&desk, "doubled", &[Run { machine: 2.0, ..USUAL }]);
    assert_no_verdict(&desk, "a doubled", "several runs");
    for run in 0..3 {
        desk.put(&format!("before/{run}"), folded(700 + 300 * run));
        desk.put(&format!("after/{run}"), folded(900 + 300 * run));
    }
    assert_no_verdict(&desk, "before after", "more runs");
}

#[test]
fn idle_samples_are_no_evidence() {
    let desk = Desk::new();
    let nodes = json!([
        {"id": 1, "callFrame": call_frame("(root)", "", -1), "children": [2, 3]},
        {"id": 2, "callFrame": call_frame("(idle)", "", -1)},
        {"id": 3, "callFrame": call_frame("work", "a.js", 1)},
    ]);
    let samples = [vec![2; 5000], vec![3; 20]].concat();
    let deltas = vec![1000; samples.len()];
    desk.put("a", json!({"nodes": nodes, "samples": samples, "timeDeltas": deltas}).to_string());
    assert_no_verdict(&desk, "a a", "too few samples");
    for idle in ["(program)", "swapper;do_idle;default_idle"] {
        desk.put("b", format!("main;work 101\n{idle} 70000\n"));
        assert_no_verdict(&desk, "b b", "too few samples");
    }
}

#[test]
fn sides_with_different_units_are_no_pass() {
    let desk = Desk::new();
    desk.put("nanoseconds", "a 2000000003\nb 1999999999\n");
    desk.put("counts", "a 2001\nb 1999\n");
    put(&desk, "timed", &[USUAL]);
    desk.run("export timed --format folded -o untimed");
    desk.put("microseconds", "a 100050\nb 99951\n");
    for sides in
        ["nanoseconds counts", "microseconds counts", "counts nanoseconds", "timed untimed"]
    {
        assert_no_verdict(&desk, sides, "different units");
    }
}
