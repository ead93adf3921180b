//! Each format in the forms in which it really comes.

use crate::{Desk, rows};
use serde_json::{Value, json};

pub fn call_frame(name: &str, url: &str, line: i64) -> Value {
    json!({"functionName": name, "url": url, "lineNumber": line, "columnNumber": line})
}

#[test]
fn a_cpuprofile_keeps_v8s_own_rows_and_sorts_samples_by_time() {
    let desk = Desk::new();
    let nodes = json!([
        {"id": 9, "callFrame": call_frame("draw", "https://a.test/a.js", 4), "hitCount": 99, "children": [4],
         "positionTicks": [{"line": 7, "ticks": 1}, {"line": 8, "ticks": 1}], "deoptReason": "too big"},
        {"id": 1, "callFrame": call_frame("(root)", "", -1), "children": [2, 3, 5, 9]},
        {"id": 2, "callFrame": call_frame("(idle)", "", -1)},
        {"id": 3, "callFrame": call_frame("(program)", "", -1)},
        {"id": 4, "callFrame": call_frame("appendChild", "", -1)},
        {"id": 5, "callFrame": call_frame("(garbage collector)", "", -1)},
    ]);
    let profile = json!({"nodes": nodes, "startTime": 5e6, "samples": [9, 2, 9, 3, 4, 5], "timeDeltas": [0, 2000, -1000, 2000, 1000, 1000]});
    let pretty = format!("\u{feff}{profile:#}\n\n").replace('\n', "\r\n");
    for contents in [profile.to_string(), pretty, json!({"profile": profile}).to_string()] {
        desk.put("in", contents);
        assert_eq!(
            desk.own("in"),
            rows([("draw", 2), ("(idle)", 1), ("(program)", 1), ("appendChild", 1), ("[gc]", 1)])
        );
    }
    let top = desk.ask("top in");
    let draw = &top["rows"][0];
    assert_eq!(
        json!([top["cpu_seconds"], draw["line"], draw["column"], draw["total"]]),
        json!([0.005, 5, 5, 3])
    );
    assert_eq!(draw["deoptimizations"]["optimization_disabled"], "too big");
    let lines = desk.ask("top in --by line")["rows"].take();
    assert!([7, 8].iter().all(|line| {
        lines.as_array().unwrap().iter().any(|row| row["line"] == *line && row["self"] == 1)
    }));
}

#[test]
fn the_old_form_may_be_deep_and_may_have_only_hit_counts() {
    let desk = Desk::new();
    let node = |id| {
        format!(
            r#"{{"id":{id},"functionName":"f{id}","url":"a.js","lineNumber":3,"hitCount":{},"children":["#,
            id / 250 * 4
        )
    };
    let tree = String::from_iter((1..=250).map(node)) + &"]}".repeat(250);
    desk.put("in", format!(r#"{{"head":{tree},"startTime":1,"endTime":3}}"#));
    let top = desk.ask("top in");
    assert_eq!(
        json!([
            top["cpu_seconds"],
            top["rows"][0]["name"],
            top["rows"][0]["self"],
            top["rows"][0]["line"]
        ]),
        json!([2.0, "f250", 4, 3])
    );
}

#[test]
fn a_trace_joins_its_parts_by_process_and_id_and_has_user_timings_as_markers() {
    let desk = Desk::new();
    let event = |name, pid, time, data| json!({"args": {"data": data}, "name": name, "ph": "P", "pid": pid, "tid": 99, "id": "0x1", "ts": time});
    let chunk = |pid, time, nodes, samples: [u32; 2]| {
        event(
            "ProfileChunk",
            pid,
            time,
            json!({"cpuProfile": {"nodes": nodes, "samples": samples}, "timeDeltas": [1000, 1000]}),
        )
    };
    let node = |id, name| json!({"id": id, "parent": 1, "callFrame": call_frame(name, "https://a.test/a.js", 1)});
    let root = json!({"id": 1, "callFrame": call_frame("(root)", "", -1)});
    let timing = |phase, time| json!({"name": "load", "cat": "blink.user_timing", "ph": phase, "pid": 7, "tid": 99, "id2": {"local": "0x5"}, "ts": time});
    let events = json!([
        timing("e", 3000),
        chunk(7, 20, json!([node(3, "late")]), [3, 3]),
        event("Profile", 7, 0, json!({"startTime": 0})),
        chunk(7, 10, json!([root, node(2, "early")]), [2, 2]),
        event("Profile", 8, 0, json!({"startTime": 0})),
        chunk(8, 10, json!([root, node(2, "other")]), [2, 2]),
        timing("b", 2000),
        {"name": 5, "pid": "x", "args": {"data": [1, {"a": 2}], "name": {}}},
        {"name": "thread_name", "ph": "M", "pid": 7, "tid": 99, "args": {"name": "CrRendererMain"}},
        {},
    ]);
    for contents in
        [events.clone(), json!({"metadata": {"a": 1}, "traceEvents": events, "samples": [{}]})]
    {
        desk.put("in", contents.to_string());
        assert_eq!(desk.own("in"), rows([("early", 2), ("late", 2), ("other", 2)]));
        assert_eq!(desk.own("in --marker load"), rows([("early", 1), ("late", 1)]));
    }
}

#[test]
fn folded_stacks_may_have_any_line_ends_comments_and_huge_counts() {
    let desk = Desk::new();
    let clean = "[root];main;JS:*draw https://a.test/a.js:3:9_[j];memcpy 30000000000\n[root];main 5\n[root];mainly;read_[k] 2.0\n";
    for contents in [
        clean.to_owned(),
        format!("\u{feff}# by hand\r\n\r\n{}", clean.replace('\n', " \r\n")),
        clean.trim_end().replace(" 5", "\t5"),
    ] {
        desk.put("in", contents);
        assert_eq!(desk.own("in"), rows([("draw", 30_000_000_000), ("main", 5), ("read", 2)]));
    }
    for format in ["rprof", "pprof", "firefox"] {
        desk.run(&format!("export in --format {format} -o out"));
        assert_eq!(desk.own("out"), desk.own("in"), "{format}");
    }
}

#[test]
fn the_newest_processed_format_has_offsets_deltas_and_shared_tables() {
    let desk = Desk::new();
    let profile = json!({
        "meta": {"interval": 1, "startTime": 0, "sampleUnits": {"threadCPUDelta": "µs"}},
        "threads": [{"name": "a", "pid": "5.1", "tid": "5", "samples":
            {"stack": [1, 0, null], "timeDeltas": [1, 1, 1], "weight": [3, 1, 1], "threadCPUDelta": [3000, 0, 0]}}],
        "shared": {
            "stringArray": ["main", "draw", "https://a.test/a.js"],
            "stackTable": {"frame": [0, 1], "prefixOffset": [0, 1]},
            "frameTable": {"func": [0, 1], "lib": [-1, -1]},
            "funcTable": {"name": [0, 1], "isJS": [false, true], "source": [null, 0], "lineNumber": [null, 4]},
            "sources": {"filename": [2]},
        },
    });
    desk.put("in", profile.to_string());
    assert_eq!(desk.own("in --pid 5"), rows([("draw", 3), ("main", 1), ("[no stack]", 1)]));
    let top = desk.ask("top in");
    assert_eq!(
        json!([top["cpu_seconds"], top["rows"][0]["url"], top["rows"][0]["line"]]),
        json!([0.003, "https://a.test/a.js", 4])
    );
}

/// A thread of Firefox's processed format, with a sample in each millisecond.
fn firefox_thread(name: &str, pid: &str, cpu_deltas: &[u64]) -> Value {
    let (stacks, times) = (vec![0; cpu_deltas.len()], Vec::from_iter(0..cpu_deltas.len()));
    json!({
        "name": name, "processName": name.split(' ').next(), "pid": pid, "tid": pid,
        "samples": {"stack": stacks, "time": times, "threadCPUDelta": cpu_deltas},
        "stackTable": {"frame": [0], "prefix": [null]}, "frameTable": {"func": [0]},
        "funcTable": {"name": [0]}, "stringArray": ["work"],
    })
}

#[test]
fn samples_without_cycles_and_samplys_tracks_of_cpus_add_no_time() {
    let desk = Desk::new();
    let busy = |name, pid| firefox_thread(name, pid, &[1000; 4]);
    for (unit, threads) in [
        ("variable CPU cycles", vec![firefox_thread("app", "7", &[9, 9, 0, 0, 0, 9, 9])]),
        ("µs", vec![busy("app", "7"), busy("CPU", "0"), busy("CPU 3", "0")]),
    ] {
        let meta = json!({"interval": 1, "startTime": 0, "sampleUnits": {"threadCPUDelta": unit}});
        desk.put("in", json!({"meta": meta, "threads": threads}).to_string());
        assert_eq!(desk.ask("top in")["cpu_seconds"], 0.004, "{unit}");
    }
}

#[test]
fn perfs_lone_number_is_a_thread_of_an_unknown_process() {
    let desk = Desk::new();
    let sample = |tid| format!("app {tid} 5.0{tid}: 1000 cpu-clock:\n\t11a1 work (/opt/app)\n\n");
    desk.put("in", sample(41) + &sample(42));
    assert_eq!(desk.own("in --by process"), rows([("[unknown process]", 2)]));
    assert_eq!(desk.own("in --by thread"), rows([("app 41", 1), ("app 42", 1)]));
    assert!(desk.outcome("top in").1.contains("-F +pid"));
}

#[test]
fn rows_that_are_no_function_say_what_they_stand_for_and_claim_no_callee() {
    let desk = Desk::new();
    let top = desk.ask("top real.rprof --limit 0");
    let rows = top["rows"].as_array().unwrap().iter();
    let groups = Vec::from_iter(rows.filter(|row| row["name"].as_str().unwrap().starts_with('[')));
    assert!(groups.iter().all(|row| row["stands_for"].is_string()), "{groups:?}");
    let native = groups.iter().find(|row| row["name"] == "[native code]").unwrap();
    assert_eq!(native["total"], native["self"]);
}

#[test]
fn a_recording_from_before_todays_rules_is_redacted_as_it_is_read() {
    let desk = Desk::new();
    desk.put("in", "JS:*draw https://a.test/ada@example.com/a.js:3:9 5\n");
    desk.run("export in --no-redact --format rprof -o kept");
    let url = |options: &str| desk.ask(&format!("top kept{options}"))["rows"][0]["url"].take();
    let secret = "https://a.test/ada@example.com/a.js";
    assert_eq!(url(""), secret, "its maker chose to keep them");
    let database = rusqlite::Connection::open(desk.path("kept")).unwrap();
    database.execute("DELETE FROM meta WHERE key = 'redaction_rules'", []).unwrap();
    assert_eq!([url(""), url(" --no-redact")], ["https://a.test/[redacted]/a.js", secret]);
}
