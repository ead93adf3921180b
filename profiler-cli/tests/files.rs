//! The commands on files, which need no privileges.
#![cfg(test)]

mod support;

use serde_json::json;
use std::{
    fs::{self, File},
    path::PathBuf,
    process::Stdio,
};
use support::{json, renderprof, succeed, text};
use tempfile::{NamedTempFile, TempDir};

/// `record --jitdump` of `pages/graph.html`, in version 1 of the format. It must never be remade.
fn version_1() -> PathBuf {
    support::repository().join("profiler-cli/tests/fixtures/version-1.rprof")
}

fn file(contents: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    file
}

fn script() -> NamedTempFile {
    let sample = |pid, time, leaf| {
        format!(
            "chrome {pid}/{pid} {time}: 10000000 cpu-clock:\n\t1f {leaf} (/chrome)\n\t2f JS:~draw https://a.test/a.js?SECRET:12:9 (/tmp/perf-1.map)\n\n"
        )
    };
    file(
        &[
            sample(1, "1.5", "BytecodeHandler:Add"),
            sample(1, "2.5", "BytecodeHandler:Add"),
            sample(2, "2.6", "memcpy"),
        ]
        .concat(),
    )
}

/// The exit status and standard error.
fn failure(arguments: &[&str]) -> (i32, String) {
    let output = renderprof().args(arguments).output().unwrap();
    (output.status.code().unwrap(), text(&output.stderr))
}

#[test]
fn top_prints_the_documented_json() {
    let top = json(renderprof().arg("top").arg(script().path()));
    let row = json!({
        "name": "draw", "url": "https://a.test/a.js", "line": 12, "column": 9, "self": 3, "total": 3,
        "self_seconds": 0.03, "total_seconds": 0.03, "kind": "javascript", "tiers": {"interpreted": 3},
    });
    assert_eq!(
        top,
        json!({"samples": 3, "lost": 0, "cpu_seconds": 0.03, "unnamed_samples": 0, "cut_samples": 0, "rows": [row]})
    );
}

#[test]
fn handlers_hides_buckets_unless_asked_but_counts_all_samples() {
    let script = script();
    let names = |options: &[&str]| {
        let answer = json(
            renderprof().arg("handlers").args(options).arg("-").stdin(File::open(&script).unwrap()),
        );
        (
            answer["samples"].clone(),
            answer["rows"]
                .as_array()
                .unwrap()
                .iter()
                .map(|row| json!([row["name"], row["self"]]))
                .collect(),
        )
    };
    assert_eq!(names(&[]), (json!(3), json!([["Add", 2]])));
    assert_eq!(names(&["--show-all"]), (json!(3), json!([["Add", 2], ["[misattributed]", 1]])));
    assert_eq!(
        names(&["--pid", "1", "--since", "1970-01-01T00:00:02Z"]),
        (json!(1), json!([["Add", 1]]))
    );

    let steps =
        json(renderprof().args(["handlers", "--step", "1s"]).arg(script.path()))["steps"].clone();
    let second = json!({
        "start_time": "1970-01-01T00:00:02Z", "end_time": "1970-01-01T00:00:03Z", "pid": 1,
        "process_type": "", "samples": 1, "counts": [{"handler": "Add", "samples": 1}],
    });
    assert_eq!((steps.as_array().unwrap().len(), &steps[1]), (3, &second));
}

#[test]
fn a_recording_of_version_1_opens_whole_from_a_file_or_a_pipe() {
    let top = json(renderprof().args(["top", "--limit", "0"]).arg(version_1()));
    let row = support::rows(&top, "leafText").next().unwrap();
    assert_eq!(
        (&top["samples"], &row["self"], &row["line"], &row["column"]),
        (&json!(261), &json!(56), &json!(5), &json!(18))
    );
    assert_eq!(
        json(
            renderprof().args(["top", "--limit", "0", "-"]).stdin(File::open(version_1()).unwrap())
        ),
        top
    );

    for grouping in ["function", "frame", "line", "tier", "process", "thread", "label:process_type"]
    {
        let top =
            json(renderprof().args(["top", "--limit", "0", "--by", grouping]).arg(version_1()));
        let own: u64 =
            top["rows"].as_array().unwrap().iter().map(|row| row["self"].as_u64().unwrap()).sum();
        assert_eq!(own, top["samples"], "by {grouping}");
    }
}

#[test]
fn tables_fit_the_width() {
    for width in [60, 80, 120] {
        let output =
            succeed(renderprof().arg("top").arg(version_1()).env("COLUMNS", width.to_string()));
        let table = text(&output.stdout);
        assert!(
            table.lines().all(|line| line.chars().count() <= width) && table.contains("leafText"),
            "{table}"
        );
    }
}

#[test]
fn a_file_with_no_v8_samples_is_no_empty_success() {
    let native = file("1f main\n");
    let (status, message) = failure(&["handlers", native.path().to_str().unwrap()]);
    assert!(status == 1 && message.contains("no sample has a V8 frame"), "{message}");
}

#[test]
fn failures_exit_with_1_and_name_their_cause() {
    let (empty, foreign, binary) = (file(""), file("hello world\n"), file("PERFILE2 and so on"));
    let path = |file: &NamedTempFile| file.path().to_str().unwrap().to_owned();
    for (arguments, cause) in [
        (["top", "/no/such.rprof"], "No such file"),
        (["top", &path(&empty)], "no samples"),
        (["top", &path(&foreign)], "line 1"),
        (["top", &path(&binary)], "perf script"),
        (["status", "--server=unix:/no/such.sock"], "start `renderprof daemon`"),
        (["record", "--pid=4000000000"], "no process has pid"),
    ] {
        let (status, message) = failure(&arguments);
        assert!(status == 1 && message.contains(cause), "{arguments:?}: {status} {message}");
    }
}

#[test]
fn wrong_usage_exits_with_2_and_says_what_is_right() {
    let (folder, config) = (TempDir::new().unwrap(), file("frequncy = 99\n"));
    let touched = folder.path().join("touched");
    for (arguments, advice) in [
        (
            &["record", "--jitdump", "--", "touch", touched.to_str().unwrap()][..],
            "--js-flags=\"--perf-basic-prof",
        ),
        (&["record", "--duration", "10", "--", "true"], "10s"),
        (&["record", "--frequency", "0", "--", "true"], "from 1 to"),
        (&["daemon", "--listen", "/tmp/socket"], "unix:PATH"),
        (&["daemon", "--config", config.path().to_str().unwrap()], "frequncy"),
        (&["top", "--by", "colour"], "label:KEY"),
        (&["top", "--since", "1m", "--until", "5m"], "later than"),
    ] {
        let (status, message) = failure(arguments);
        assert!(status == 2 && message.contains(advice), "{arguments:?}: {status} {message}");
    }
    assert!(!touched.exists());
}

#[test]
fn a_range_may_end_at_a_time_of_day_that_has_yet_to_come() {
    let now = jiff::ZonedDateTime::now().time();
    let [since, until] = [-5, 5].map(|minutes| {
        now.wrapping_add(jiff::SignedDuration::from_mins(minutes)).strftime("%H:%M").to_string()
    });
    assert_eq!(
        failure(&["top", version_1().to_str().unwrap(), "--since", &since, "--until", &until]).0,
        0
    );
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    for options in [&["top"][..], &["top", "--json"], &["handlers", "--folded", "--show-all"]] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = renderprof()
            .args(options)
            .arg(version_1())
            .stdout(closed)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn the_variable_for_the_server_gives_way_to_a_file_and_to_the_option() {
    let top = |variable: &str, arguments: &[&str]| {
        let output =
            renderprof().env("RENDERPROF_SERVER", variable).arg("top").args(arguments).output();
        output.map(|output| (output.status.code().unwrap(), text(&output.stderr))).unwrap()
    };
    assert!(top("unix:/no/one", &[]).1.contains("at unix:/no/one"));
    assert!(top("unix:/no/one", &["--server=unix:/no/other"]).1.contains("at unix:/no/other"));
    assert_eq!(top("unix:/no/one", &[version_1().to_str().unwrap()]).0, 0);
    assert!(matches!(top("nonsense", &[]), (2, message) if message.contains("RENDERPROF_SERVER")));
}
