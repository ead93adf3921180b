//! What is exported reads back as it was.

use crate::{Desk, gzipped, rows};
use serde_json::{Value, json};
use std::collections::HashMap;

const FORMATS: [&str; 5] = ["pprof", "cpuprofile", "firefox", "folded", "rprof"];

#[test]
fn each_format_gives_back_the_functions_handlers_and_categories_gzipped_or_not() {
    let desk = Desk::new();
    let busiest = desk.ask("top real.rprof --by thread")["rows"][0]["tid"].clone();
    desk.run(&format!("export real.rprof --thread {busiest} --format rprof -o thread"));
    for format in FORMATS {
        let original =
            if ["cpuprofile", "folded"].contains(&format) { "thread" } else { "real.rprof" };
        // A .cpuprofile picks that thread by itself.
        let source = if format == "folded" { original } else { "real.rprof" };
        desk.run(&format!("export {source} --format {format} -o out"));
        let is_packed = format == "pprof";
        desk.put(
            "packed",
            if is_packed {
                std::fs::read(desk.path("out")).unwrap()
            } else {
                gzipped(&desk.path("out"))
            },
        );
        for by in ["function", "category"] {
            let mut found = desk.own(&format!("packed --by {by}"));
            let mut expected = desk.own(&format!("{original} --by {by}"));
            // Pauses are samples there, and code with no name comes back with its module's.
            for rows in [&mut found, &mut expected] {
                rows.retain(|name, _| !["(idle)", "other", "[unknown]"].contains(&name.as_str()));
            }
            assert_eq!(found, expected, "{format} by {by}");
        }
        let [found, expected] = ["out", original].map(|file| desk.ask(&format!("top {file}")));
        let place = |top: &Value| {
            ["name", "url", "line", "column", "total"].map(|field| {
                top["rows"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|row| row["name"] == "leafText")
                    .unwrap()[field]
                    .clone()
            })
        };
        assert_eq!(place(&found), place(&expected), "{format}");
        if format != "cpuprofile" {
            assert_eq!(found["samples"], expected["samples"], "{format}");
        }
        if format != "folded" {
            let ratio =
                found["cpu_seconds"].as_f64().unwrap() / expected["cpu_seconds"].as_f64().unwrap();
            assert!(
                (ratio - 1.0).abs() < if format == "cpuprofile" { 0.05 } else { 1e-6 },
                "{format}: {ratio}"
            );
        }
    }
    desk.run("export real.rprof --format firefox -o out");
    for by in ["tier", "thread", "line"] {
        assert_eq!(desk.own(&format!("out --by {by}")).values().sum::<u64>(), 261);
    }
    assert_eq!(desk.own("out --by thread"), desk.own("real.rprof --by thread"));
    assert_eq!(desk.own("out --by tier")["turbofan"], desk.own("real.rprof --by tier")["turbofan"]);
}

#[test]
fn a_cpuprofile_has_one_tree_with_ticks_and_times_that_never_decrease() {
    let desk = Desk::new();
    desk.run("export real.rprof --format cpuprofile -o out");
    let profile: Value = serde_json::from_str(&desk.text("out")).unwrap();
    let list = |key: &str| profile[key].as_array().unwrap();
    let deltas = Vec::from_iter(list("timeDeltas").iter().map(|delta| delta.as_u64().unwrap()));
    let length = profile["endTime"].as_u64().unwrap() - profile["startTime"].as_u64().unwrap();
    assert!(deltas.len() == list("samples").len() && deltas.iter().sum::<u64>() <= length);
    let mut parents = HashMap::new();
    for node in list("nodes") {
        assert_eq!(
            node["hitCount"],
            list("samples").iter().filter(|id| **id == node["id"]).count()
        );
        for child in node["children"].as_array().into_iter().flatten() {
            assert_eq!(parents.insert(child, &node["id"]), None);
        }
    }
    assert_eq!(parents.len() + 1, list("nodes").len());
    let leaves =
        list("nodes").iter().filter(|node| node["callFrame"]["functionName"] == "leafMath");
    let ticks = leaves.flat_map(|node| {
        assert_eq!(
            (&node["callFrame"]["lineNumber"], &node["callFrame"]["columnNumber"]),
            (&json!(3), &json!(17))
        );
        node["positionTicks"].as_array().cloned().unwrap_or_default()
    });
    assert!(
        ticks
            .filter(|tick| tick["line"] == 4)
            .map(|tick| tick["ticks"].as_u64().unwrap())
            .sum::<u64>()
            > 40
    );
}

#[test]
fn hostile_names_stay_text_and_keep_their_counts() {
    let (desk, name) = (Desk::new(), "</text><script>a;b 7\n&\"\u{1b}[2J\u{ffff}");
    let frame = |name| json!({"functionName": name, "url": "https://a.test/a;b.js?SECRET", "lineNumber": 0, "columnNumber": 0});
    let nodes = json!([{"id": 1, "callFrame": frame("outer"), "children": [2]}, {"id": 2, "callFrame": frame(name)}]);
    desk.put(
        "in",
        json!({"nodes": nodes, "samples": [2, 2, 1], "timeDeltas": [0, 1000, 1000]}).to_string(),
    );
    for format in FORMATS {
        desk.run(&format!("export in --format {format} -o out"));
        let name = if format == "folded" {
            name.replace('\n', r"\n").replace('\u{1b}', r"\u{1b}")
        } else {
            name.to_owned()
        };
        assert_eq!(desk.own("out"), rows([("outer", 1), (&name, 2)]), "{format}");
        assert!(!desk.ask("top out").to_string().contains("SECRET"));
    }
    desk.run("export in --format svg -o out");
    let svg = desk.text("out");
    assert!(
        svg.contains("&lt;/text&gt;&lt;script&gt;")
            && !svg.contains("<script")
            && !svg.contains(['\u{1b}', '\u{ffff}'])
    );
}

#[test]
fn a_failed_export_leaves_what_was_there() {
    let desk = Desk::new();
    desk.put("out/old", "old");
    desk.put("huge", "a 60000000\n");
    for (source, cause) in [
        ("huge", "over 50 million"),
        ("real.rprof --pid 1", "nothing to export"),
        ("real.rprof --thread no", "by thread"),
    ] {
        let (status, message) =
            desk.outcome(&format!("export {source} --format cpuprofile -o out/old"));
        assert!(status == 1 && message.contains(cause), "{message}");
        assert_eq!(
            (desk.text("out/old").as_str(), desk.path("out").read_dir().unwrap().count()),
            ("old", 1)
        );
    }
}
