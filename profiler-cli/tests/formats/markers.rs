//! Gecko files, and the comparison of their markers' windows.

use crate::{Desk, rows};
use serde_json::{Value, json};

/// A sample each millisecond from 100 on, and the marker `test` from 101 to `end`, in one of its forms.
fn gecko(stacks: &[&str], end: usize, form: usize) -> Value {
    let (mut strings, mut stack_rows) =
        (vec!["test".to_owned(), "UserTiming".to_owned(), "early".to_owned()], Vec::new());
    let samples = stacks.iter().enumerate().map(|(index, stack)| {
        let leaf = stack.split(' ').fold(None, |caller, name| {
            let is_script = name.starts_with(char::is_uppercase);
            strings.push(if is_script {
                format!("{name} (https://a.test/a.js:1:2)[0]")
            } else {
                name.to_owned()
            });
            stack_rows.push(json!([stack_rows.len(), caller]));
            Some(stack_rows.len() - 1)
        });
        json!([100 + index, leaf])
    });
    let samples = Vec::from_iter(samples);
    let old = json!({"name": 0, "time": 1, "data": 2});
    let markers = match form {
        0 => {
            json!({"schema": old, "data": [[2, 100], [0, 101, {"interval": "start"}], [0, end, {"interval": "end"}]]})
        }
        1 => {
            json!({"schema": old, "data": [[1, 999, {"name": "test", "startTime": 101, "endTime": end}]]})
        }
        _ => {
            json!({"data": [[0, 101, 0, 2], [0, 0, end, 3]], "schema": {"name": 0, "startTime": 1, "endTime": 2, "phase": 3, "data": 5}})
        }
    };
    let thread = json!({
        "name": "GeckoMain",
        "samples": {"schema": {"time": 0, "stack": 1}, "data": samples},
        "stackTable": {"schema": {"frame": 0, "prefix": 1}, "data": stack_rows},
        "frameTable": {"schema": {"location": 0}, "data": Vec::from_iter((3..strings.len()).map(|string| [string]))},
        "markers": markers,
        "stringTable": strings,
    });
    json!({"meta": {"interval": 1, "startTime": 1.5e12}, "threads": [thread]})
}

#[test]
fn a_window_includes_both_its_ends_in_each_form_of_marker_and_of_file() {
    let desk = Desk::new();
    for form in 0..3 {
        let profile = gecko(&["A", "B", "C", "D", "E"], 103, form);
        let parent = |child| json!({"meta": {}, "threads": [], "processes": [child]});
        for contents in [
            json!({"profile": profile}),
            parent(profile.clone()),
            parent(profile.to_string().into()),
        ] {
            desk.put("in", contents.to_string());
            assert_eq!(
                desk.own("in --marker test"),
                rows([("B", 1), ("C", 1), ("D", 1)]),
                "{form}"
            );
        }
    }
    desk.run("export in --format rprof -o kept");
    assert_eq!(desk.own("kept --marker test").len(), 3);
    let (status, message) = desk.outcome("top in --marker tset");
    assert!(status == 1 && message.contains(r#"its markers are "test""#), "{message}");
}

#[test]
fn like_samples_cancel_and_a_folder_gives_its_fastest_and_its_slowest_run() {
    let desk = Desk::new();
    let [deep, other_root] = ["X", "Y"].map(|root| format!("{root} A B C D E F G H I J"));
    let fast = ["Outside", "A B C native", "0x1f", "Twice", "Twice", &deep, "A B one", "Outside"];
    let slow = [
        "Outside",
        "A other B C",
        "0xabc",
        "Twice",
        &other_root,
        "A B two",
        "New",
        "New",
        "Outside",
    ];
    desk.put("runs/a", gecko(&slow, 107, 1).to_string());
    desk.put("runs/b", gecko(&["A"; 9], 107, 2).to_string().replace("107,3", "106.5,3"));
    desk.put("runs/c", gecko(&fast, 106, 0).to_string());
    let (status, message) = desk.outcome("diff runs --marker test --firefox out");
    assert!(
        status == 0
            && message.contains("fastest of 3 runs: runs/c")
            && message.contains("slowest of 3 runs: runs/a"),
        "{message}"
    );

    let profile: Value = serde_json::from_str(&desk.text("out")).unwrap();
    let threads = profile["threads"].as_array().unwrap().iter().map(|thread| {
        assert_eq!(
            (&thread["markers"]["length"], &thread["markers"]["startTime"][0]),
            (&json!(1), &json!(0.0))
        );
        json!([thread["name"], thread["samples"]["time"]])
    });
    let expected = json!([
        ["First profile", [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]],
        ["Second profile", [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]],
        ["Only first", [3.0, 5.0]],
        ["Only second", [4.0, 5.0, 6.0]],
    ]);
    assert_eq!(Value::from_iter(threads), expected);
    assert_eq!(desk.own("out --pid 4 --by frame"), rows([("New", 2), ("two", 1)]));
    assert_eq!(desk.outcome("diff runs runs --marker test --firefox out").0, 2);
}

#[test]
fn a_marker_selects_the_stalls_of_its_time() {
    let desk = Desk::new();
    let mut profile = gecko(&["A"; 3000], 103, 0);
    profile["threads"][0]["samples"]["data"].as_array_mut().unwrap().drain(1200..1700);
    desk.put("in", profile.to_string());
    let count = |line| desk.ask(line)["stalls"].as_array().unwrap().len();
    assert_eq!([count("stalls in"), count("stalls in --marker test")], [2, 1]);
}
