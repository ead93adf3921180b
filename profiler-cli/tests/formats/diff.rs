//! The verdicts of `diff`, on made-up runs whose truth is known.

use crate::Desk;
use renderprof_core::{
    profile::{Frame, FrameKind, Process, Profile, ProfileSample, Thread, UnixNs},
    store::Writer,
};
use serde_json::{Value, json};
use std::{fs, sync::Arc};

/// Each with its name, its line, and its milliseconds in a job.
const FUNCTIONS: [(&str, u32, f64); 7] = [
    ("parse", 10, 30.0),
    ("", 12, 10.0),
    ("render", 20, 20.0),
    ("", 22, 15.0),
    ("sort", 30, 12.0),
    ("hash", 40, 8.0),
    ("log", 50, 5.0),
];

#[derive(Clone, Copy)]
pub struct Run {
    pub seed: u64,
    pub jobs: u64,
    /// Another build has another hash and port, and its lines are further down.
    pub build: u32,
    /// Of the function with this line.
    pub slowdown: (u32, f64),
    pub machine: f64,
    pub lost: u64,
    /// It takes this many samples in each millisecond.
    pub rate: u64,
}

pub const USUAL: Run =
    Run { seed: 0, jobs: 100, build: 0, slowdown: (0, 1.0), machine: 1.0, lost: 0, rate: 1 };

impl Run {
    fn add_to(self, profile: &mut Profile) {
        let (mut state, mut time) = (self.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15), 0.0);
        profile.lost += self.lost;
        for job in 0..self.jobs {
            let labels = [("job", job.to_string()), ("build", self.build.to_string())]
                .map(|(key, value)| (key.to_owned(), value));
            let process = Arc::new(Process { pid: 1, labels: labels.into(), ..Process::default() });
            let thread = profile.thread(Thread { process, tid: 1, ..Thread::default() });
            for (name, line, milliseconds) in FUNCTIONS {
                let url = format!("http://a.test:800{0}/app.{0}badcafe.js", self.build);
                let frame = profile.frame(Frame {
                    url,
                    line: line + 7 * self.build,
                    column: 1,
                    ..Frame::named(FrameKind::Javascript, name)
                });
                let stack = profile.stack_of([frame]).unwrap();
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                let jitter = 0.5 + (state >> 40) as f64 / f64::from(1 << 24);
                let end = time
                    + milliseconds
                        * jitter
                        * self.machine
                        * if line == self.slowdown.0 { self.slowdown.1 } else { 1.0 };
                for sample in time as i64..end as i64 {
                    let time = UnixNs((sample + 100_000 * i64::from(self.build)) * 1_000_000);
                    profile
                        .push(ProfileSample {
                            time,
                            count: self.rate,
                            duration_ns: 1_000_000 / self.rate,
                            thread,
                            stack,
                            detail: Default::default(),
                        })
                        .unwrap();
                }
                time = end;
            }
        }
    }
}

pub fn put(desk: &Desk, name: &str, runs: &[Run]) {
    let mut profile = Profile::default();
    runs.iter().for_each(|run| run.add_to(&mut profile));
    desk.put(name, "");
    let mut writer = Writer::create(&desk.path(name)).unwrap();
    profile.chunks(profile.frames(), &mut |chunk| _ = writer.append(&chunk).unwrap());
}

/// The lines of the regressions, and of the improvements.
fn lines(answer: &Value) -> Value {
    let lines = |key: &str| {
        Value::from_iter(answer[key].as_array().unwrap().iter().map(|row| row["line"].clone()))
    };
    json!([lines("regressions"), lines("improvements")])
}

#[test]
fn the_slower_function_is_found_across_hashes_ports_and_lines_even_if_it_has_no_name() {
    let desk = Desk::new();
    put(&desk, "a", &[Run { jobs: 300, ..USUAL }]);
    for (line, milliseconds) in [(20, 20.0), (22, 15.0)] {
        put(&desk, "b", &[Run { jobs: 300, seed: 1, build: 1, slowdown: (line, 1.4), ..USUAL }]);
        let answer = desk.ask("diff a b");
        assert_eq!(lines(&answer), json!([[line + 7], []]));
        let [low, high] =
            [0, 1].map(|end| answer["regressions"][0]["interval"][end].as_f64().unwrap());
        assert!((low..high).contains(&(0.3 * 0.4 * milliseconds)), "{answer}");
        assert_eq!(lines(&desk.ask("diff b a")), json!([[], [line]]));
        assert_eq!(
            ["4", "10%"].map(|limit| desk.outcome(&format!("diff a b --fail-above {limit}")).0),
            [3, 0]
        );
    }
    desk.run("diff a b --svg out");
    assert!(desk.text("out").contains("<title>render app.js:0: "));
    // Folded stacks have no times, so both sides are then in samples.
    desk.run("export a --format folded -o folded");
    desk.run("diff folded b --svg out");
    assert!(desk.text("out").contains(" samples</title>"));
}

#[test]
fn like_runs_seldom_differ() {
    let desk = Desk::new();
    let differs = |seed: &u64| {
        put(&desk, "a", &[Run { seed: 2 * seed, ..USUAL }]);
        put(&desk, "b", &[Run { seed: 2 * seed + 1, build: 1, ..USUAL }]);
        lines(&desk.ask("diff a b")) != json!([[], []])
    };
    assert!((0..40).filter(differs).count() <= 2);
}

#[test]
fn a_change_of_all_rows_may_be_the_machine_unless_several_runs_agree() {
    let desk = Desk::new();
    for seed in 0..4 {
        put(&desk, &format!("a/{seed}"), &[Run { seed, ..USUAL }]);
        put(&desk, &format!("b/{seed}"), &[Run { seed: seed + 9, machine: 1.15, ..USUAL }]);
    }
    fs::write(desk.path("a/.notes"), "hidden").unwrap();
    let (status, message) = desk.outcome("diff a/0 b/0 --fail-above 2");
    assert!(status == 1 && message.contains("possibly the machine's speed"), "{message}");
    let (status, message) = desk.outcome("diff a b --fail-above 10");
    assert!(status == 3 && message.contains("the total grew"), "{message}");
}

#[test]
fn labels_and_ranges_of_one_source_are_compared_for_each_job() {
    let desk = Desk::new();
    put(
        &desk,
        "in",
        &[
            Run { jobs: 500, ..USUAL },
            Run { seed: 1, jobs: 200, build: 1, slowdown: (30, 1.3), ..USUAL },
        ],
    );
    let minute = "1970-01-01T00:01:30Z";
    for sides in [
        "--before build=0 --after build=1".to_owned(),
        format!("--before ..{minute} --after {minute}.."),
    ] {
        let answer = desk.ask(&format!("diff in {sides} --per label:job"));
        assert_eq!((lines(&answer), &answer["after"]["jobs"]), (json!([[37], []]), &json!(200)));
        assert!((answer["regressions"][0]["before"].as_f64().unwrap() - 0.012).abs() < 0.001);
    }
    assert!(desk.outcome("diff in in --per label:none").1.contains("has the label none"));
}

#[test]
fn a_job_that_hung_is_pointed_out_and_can_be_left_out() {
    let desk = Desk::new();
    let usual = Run { jobs: 20, ..USUAL };
    put(&desk, "a", &[usual]);
    // Jobs are numbered from 0 in each part, so this one adds to the first.
    put(&desk, "b", &[Run { seed: 1, ..usual }, Run { jobs: 1, slowdown: (40, 200.0), ..USUAL }]);
    let line = "diff a b --per label:job";
    let (_, message) = desk.outcome(line);
    assert!(message.contains("after: job=0 took") && message.contains("row is hash"), "{message}");
    assert!(!message.contains("before: job="), "{message}");

    let line = format!("{line} --except 0");
    let answer = desk.ask(&line);
    assert_eq!([&answer["before"]["jobs"], &answer["after"]["jobs"]], [19, 19]);
    assert!(answer["total"]["change"].as_f64().unwrap().abs() < 0.01, "{answer}");
    assert_eq!(desk.outcome(&format!("{line} --svg out")), (0, String::new()));
    assert!(desk.outcome(&format!("{line} --except 99")).1.contains("neither side has the job 99"));
}

#[test]
fn a_job_that_was_sampled_faster_is_not_taken_for_a_long_one() {
    let desk = Desk::new();
    // The first job takes twice the time of the others, and has eleven times their samples.
    put(&desk, "a", &[Run { jobs: 10, ..USUAL }, Run { jobs: 1, rate: 10, ..USUAL }]);
    assert_eq!(desk.outcome("diff a a --per label:job"), (0, String::new()));
}

#[test]
fn runs_with_no_times_and_hashes_of_any_form_are_compared() {
    let desk = Desk::new();
    for seed in 0..3 {
        for (side, slowdown) in [("a", 1.0), ("b", 1.4)] {
            put(
                &desk,
                "run",
                &[Run { seed, build: seed as u32, slowdown: (10, slowdown), ..USUAL }],
            );
            desk.put(&format!("{side}/{seed}"), "");
            desk.run(&format!("export run --format pprof -o {side}/{seed}"));
        }
    }
    assert_eq!(desk.outcome("diff a b --fail-above 5").0, 3);
    for (name, script) in [("one", "0cz1d0mv5g_q7.js"), ("other", "1h4kq9x2m0a3b.js")] {
        desk.put(
            name,
            format!(
                "hot http://a.test/{script}:1:5 5000\n(anonymous) http://a.test/{script}:1:9 5000\n"
            ),
        );
    }
    assert_eq!(lines(&desk.ask("diff one other")), json!([[], []]));
}
