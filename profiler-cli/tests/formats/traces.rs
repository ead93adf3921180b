//! DevTools traces as Chrome really writes them.

use crate::{Desk, import::call_frame, rows};
use serde_json::{Value, json};

const PROGRAM: u32 = 2;
const BRIEF: u32 = 3;
const LONG: u32 = 4;

fn event(name: &str, time: u64, data: Value) -> Value {
    json!({"name": name, "ph": "P", "id": "0x1", "pid": 7, "tid": 7, "ts": time, "args": {"data": data}})
}

/// Each sample is a node, and the microseconds until the next sample.
fn trace(samples: &[(u32, u64)]) -> Vec<Value> {
    let node =
        |id, name, url| json!({"id": id, "parent": 1, "callFrame": call_frame(name, url, 1)});
    let nodes = json!([
        {"id": 1, "callFrame": call_frame("(root)", "", -1)},
        node(PROGRAM, "(program)", ""),
        node(BRIEF, "brief", "https://a.test/a.js"),
        node(LONG, "long", "https://a.test/a.js"),
    ]);
    let (ids, mut deltas): (Vec<_>, Vec<_>) = samples.iter().copied().unzip();
    deltas.rotate_right(1);
    deltas[0] = 0;
    let chunk = json!({"cpuProfile": {"nodes": nodes, "samples": ids}, "timeDeltas": deltas});
    vec![
        json!({"name": "process_name", "ph": "M", "pid": 7, "args": {"name": "Renderer"}}),
        json!({"name": "thread_name", "ph": "M", "pid": 7, "tid": 7, "args": {"name": "CrRendererMain"}}),
        event("Profile", 1000, json!({"startTime": 1000})),
        event("ProfileChunk", 2000, chunk),
    ]
}

fn task(start: u64, length: u64) -> Value {
    json!({"name": "RunTask", "ph": "X", "pid": 7, "tid": 7, "ts": start, "dur": length})
}

#[test]
fn leftover_chunks_no_closing_bracket_and_half_a_character_cost_no_sample() {
    let desk = Desk::new();
    let clean = json!(trace(&[(BRIEF, 1000), (LONG, 1000), (LONG, 1000)])).to_string();
    let inside = &clean[1..clean.len() - 1];
    let leftover =
        event("ProfileChunk", 5, json!({"cpuProfile": {"samples": [8]}, "timeDeltas": [9]}));
    let of_another = leftover.to_string().replace("0x1", "0x0");
    let half = r#"{"name": "cut \ud83d", "cat": "blink.user_timing", "ph": "I", "args": {"name": "\ude00"}}"#;
    for contents in [
        format!("[{leftover},{inside}]"),
        format!("[{of_another},{inside}]"),
        format!("[{inside}"),
        format!("[{inside},\r\n"),
        format!(r#"{{"traceEvents": [{half},{inside}]}}"#),
    ] {
        desk.put("in", &contents);
        assert_eq!(desk.own("in"), rows([("brief", 1), ("long", 2)]), "{contents}");
    }
    desk.put("in", format!("[{inside}"));
    assert!(desk.outcome("diff in in --fail-above 5").1.contains("cut short"));
    desk.put("in", &clean[..clean.len() - 20]);
    assert!(desk.outcome("top in").1.contains("cut short"));
}

#[test]
fn a_stall_is_blamed_on_the_function_with_the_most_time() {
    let desk = Desk::new();
    let round = [&[(BRIEF, 100); 9][..], &[(LONG, 9100)]].concat();
    desk.put("in", json!(trace(&round.repeat(200))).to_string());
    let function = desk.ask("stalls in")["stalls"][0]["function"].take();
    assert_eq!(function["name"], "long");
    assert!((function["self_seconds"].as_f64().unwrap() - 1.82).abs() < 0.02, "{function}");
}

#[test]
fn samples_outside_scripts_make_a_stall_only_within_a_long_task() {
    let desk = Desk::new();
    let samples = trace(&[[(PROGRAM, 1000); 3000], [(PROGRAM, 1000); 3000]].concat());
    let short_tasks = Vec::from_iter((0..25).map(|index| task(210_000 * index, 209_000)));
    let unfinished = json!({"name": "RunTask", "ph": "B", "pid": 7, "tid": 7, "ts": 3_000_000});
    for (tasks, stalls) in [
        (vec![], 0),
        (short_tasks, 0),
        (vec![task(5000, 9000), unfinished], 1),
        (vec![task(5000, 2_000_000)], 1),
    ] {
        desk.put("in", json!([samples.clone(), tasks].concat()).to_string());
        assert_eq!(desk.ask("stalls in")["stalls"].as_array().unwrap().len(), stalls);
    }
    let seconds = desk.ask("top in")["cpu_seconds"].as_f64().unwrap();
    assert!((seconds - 2.0).abs() < 0.01, "a thread between tasks uses no CPU: {seconds}");
}

#[test]
fn a_renderer_has_the_page_that_the_trace_names() {
    let desk = Desk::new();
    let (url, samples) = ("https://shop.test/cart?key=1", trace(&[(BRIEF, 1000), (LONG, 1000)]));
    let frames = json!([{"url": "about:blank", "processId": 7}, {"url": url, "processId": 7}]);
    for (name, data) in [
        ("TracingStartedInBrowser", json!({"frames": frames})),
        ("FrameCommittedInBrowser", json!({"url": url, "processId": 7})),
        ("navigationStart", json!({"documentLoaderURL": url, "isLoadingMainFrame": true})),
    ] {
        desk.put("in", json!([&samples[..], &[event(name, 5, data)]].concat()).to_string());
        assert_eq!(desk.own("in --by page"), rows([("https://shop.test", 2)]), "{name}");
    }
}
