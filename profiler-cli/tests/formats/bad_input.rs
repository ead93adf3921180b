//! Files that are cut short, foreign or hostile.

use crate::{Desk, gzipped, import::call_frame};
use serde_json::json;
use std::fs;

#[track_caller]
fn assert_refused(desk: &Desk, contents: impl AsRef<[u8]>, cause: &str) {
    desk.put("bad", contents);
    let (status, message) = desk.outcome("export bad --format folded -o never");
    assert!(
        status == 1 && message.contains("bad") && message.contains(cause),
        "{cause}: {status} {message}"
    );
    assert!(!desk.path("never").exists());
}

#[test]
fn a_file_that_is_cut_short_says_so_and_where() {
    let desk = Desk::new();
    for (format, cause) in
        [("cpuprofile", "cut short: EOF"), ("firefox", "at line 1 column"), ("pprof", "near byte")]
    {
        desk.run(&format!("export real.rprof --format {format} -o out"));
        let bytes = fs::read(desk.path("out")).unwrap();
        assert_refused(&desk, &bytes[..bytes.len() / 2], cause);
    }
    assert_refused(&desk, "a;b 1\na;c 2\na;", "line 3");
}

#[test]
fn a_foreign_file_is_told_what_it_is() {
    let desk = Desk::new();
    for (contents, cause) in [
        (&b""[..], "empty"),
        (b"{\"name\": \"a\"}", "none of `nodes`"),
        (b"{\"version\": 3, \"mappings\": \"\"}", "--source-maps"),
        (b"[{\"name\": \"a\"}]", "cpu_profiler"),
        (b"<svg>", "markup"),
        (b"\xff\xfea\0", "UTF-16"),
        (b"a;b 1\ra;c 2\r", "carriage returns"),
        (b"\x0a\x04\x08\x01\x10\x02\x32\x00\x32\x05inuse\x32\x05bytes", "not of CPU time"),
    ] {
        assert_refused(&desk, contents, cause);
    }
}

#[test]
fn no_text_reader_takes_a_file_that_is_not_its_format() {
    let desk = Desk::new();
    let node = json!({"id": 1, "callFrame": call_frame("f", "a.js", 1)});
    let profile = json!({"nodes": [node], "samples": [1, 1, 1], "timeDeltas": [1000, 1000, 1000]});
    for contents in [
        format!("Profiling done\n{profile:#}"),
        format!("Profiling done\n{profile}"),
        "12 apples\n3 figs\n\n40 beads\n".to_owned(),
        "3f00a0 1c0 JS:~draw a.js:1:1\n3f0280 40 JS:*main a.js:2:1\n".to_owned(),
        "5e3defd Mend three wrong names\n7aa109c Tell functions apart\n".to_owned(),
        "ffffffff81000000 T _stext\nffffffff81000040 t verify_cpu\n".to_owned(),
        "10.0.0.1 - - [01/Jan/2026:12:00:00 +0000] \"GET / HTTP/1.1\" 200 545\n".to_owned(),
        "Jan  1 12:00:00 host sshd[7]: Connection from 10.0.0.1 port 4242\n".to_owned(),
        "# TYPE up gauge\nup 1\n".to_owned(),
        "a;b 1 2\na;c 3 4\n".to_owned(),
        "name,count\nada,1\nbob,2\n".to_owned(),
        "Dear Ada,\n\nadd a face\nto the feed.\n".to_owned(),
        "2026-01-01 12:00:00 INFO: started\n2026-01-01 12:00:01 WARN: slow\n".to_owned(),
    ] {
        assert_refused(&desk, contents, "line 1");
    }
}

#[test]
fn cycles_deep_nesting_and_bombs_are_refused() {
    let desk = Desk::new();
    let node = |id, children: &[u32]| json!({"id": id, "callFrame": call_frame("f", "a.js", 1), "children": children});
    for (nodes, cause) in [
        (json!([node(1, &[2]), node(2, &[1])]), "cycle"),
        (json!([node(1, &[1])]), "cycle"),
        (json!([node(1, &[2]), node(2, &[3]), node(3, &[2])]), "cycle"),
        (json!([{"id": 1, "parent": 7}]), "node 7"),
        (json!([node(2, &[])]), "sample 0"),
        (
            json!(Vec::from_iter(
                (1..70_000).map(|id| node(id, &[id + 1])).chain([node(70_000, &[])])
            )),
            "deeper than",
        ),
    ] {
        assert_refused(&desk, json!({"nodes": nodes, "samples": [1]}).to_string(), cause);
    }
    let tables = json!({"stackTable": {"frame": [0], "prefix": [0]}, "frameTable": {"func": [0]}, "funcTable": {"name": [0]}, "stringArray": ["a"]});
    assert_refused(&desk, json!({"threads": [tables]}).to_string(), "cycle");
    assert_refused(
        &desk,
        format!("{{\"head\":{}", "{\"children\":[".repeat(100_000)),
        "nests deeper",
    );
    for nesting in ["{\"profile\":", "{\"processes\":["] {
        assert_refused(&desk, nesting.repeat(100_000), "nests deeper");
    }
    assert_refused(&desk, "[".repeat(1_000_000), "cut short");

    desk.put("spaces", vec![b' '; 8 << 20]);
    desk.put("start", "{\"a\":");
    let bomb = [gzipped(&desk.path("start")), gzipped(&desk.path("spaces")).repeat(1000)].concat();
    assert_refused(&desk, bomb, "500 times");
}

#[test]
fn a_small_file_cannot_ask_for_much_memory() {
    let desk = Desk::new();
    assert_refused(
        &desk,
        format!("{{\"threads\":[{}{{}}]}}", "{},".repeat(100_000)),
        "100,000 threads",
    );
    // A type of value, and then a sample that claims 2 MiB.
    assert_refused(&desk, b"\x0a\x04\x08\x01\x10\x02\x12\x80\x80\x80\x01", "limit of 1 MiB");
}
