//! Other tools read our exports, and find our totals.

use super::{browser, bundle, script};
use crate::{
    Recording,
    support::{self, json, renderprof, rows, self_samples, succeed, text},
};
use serde_json::Value;
use std::{fs, process::Command};
use tempfile::TempDir;

#[test]
fn pprof_the_firefox_profiler_devtools_and_a_browser_read_them() {
    let (folder, mut browser) = (crate::open_folder(), browser());
    let recording =
        Recording::of_shop(&mut browser, &script(bundle(&[]).path(), "http://a.test/shop.js"), 1.0);
    let export = |format| {
        let file = folder.path().join(format!("out.{format}"));
        succeed(
            renderprof()
                .arg("export")
                .arg(&recording.path)
                .args(["--format", format, "-o"])
                .arg(&file),
        );
        file
    };
    let (frames, functions) = (recording.ask(&["top", "--by", "frame"]), recording.ask(&["top"]));
    let total = |name| rows(&functions, name).next().unwrap()["total"].as_u64().unwrap();
    let ours =
        ["priceBasket", "parseRules"].map(|name| (name, self_samples(&frames, name), total(name)));
    assert!(ours.iter().all(|(.., total)| *total > 100));

    let mut pprof = Command::new("go");
    pprof
        .args("tool pprof -top -sample_index=samples -nodefraction=0".split(' '))
        .env("HOME", folder.path());
    let report = text(&succeed(pprof.arg(export("pprof"))).stdout);
    assert!(report.contains(&format!("of {} total", frames["samples"])), "{report}");
    for (name, own, total) in ours {
        let row = Vec::from_iter(
            report.lines().find(|line| line.ends_with(name)).unwrap().split_whitespace(),
        );
        assert_eq!([row[0], row[3]], [own, total].map(|samples| samples.to_string()), "{name}");
    }

    let sessions = TempDir::new().unwrap();
    let firefox = |line: &str| {
        let mut command = Command::new("profiler-cli");
        command
            .args(line.split(' '))
            .env("PROFILER_CLI_SESSION_DIR", sessions.path())
            .output()
            .unwrap()
    };
    let loaded = firefox(&format!("load {}", export("firefox").display()));
    let [threads, listed] =
        ["thread list --json", "thread functions --json --limit 1000"].map(firefox);
    firefox("stop");
    assert!(loaded.status.success(), "{loaded:?}");
    let [threads, listed] =
        [threads, listed].map(|output| serde_json::from_slice::<Value>(&output.stdout).unwrap());
    assert_eq!(
        threads["threads"].as_array().unwrap().len(),
        recording.ask(&["top", "--by", "thread"])["rows"].as_array().unwrap().len()
    );
    for (name, own, total) in ours {
        let row =
            listed["functions"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
        assert_eq!([&row["selfSamples"], &row["totalSamples"]], [own, total], "{name}");
    }

    let model = support::repository().join("profiler-cli/tests/peers/devtools.mjs");
    let milliseconds = json(Command::new("node").arg(model).arg(export("cpuprofile")));
    let ratio = milliseconds["priceBasket"].as_f64().unwrap() / (ours[0].1 as f64 / 0.999);
    assert!((ratio - 1.0).abs() < 0.03, "{ratio}");

    let svg = Value::from(fs::read_to_string(export("svg")).unwrap());
    let tab = browser.open("data:,");
    let check = format!(
        "[...new DOMParser().parseFromString({svg}, 'image/svg+xml').querySelectorAll('title, parsererror')].map(it => it.textContent)"
    );
    let titles = browser.evaluate(&tab, &check).to_string();
    assert!(
        titles.contains("priceBasket http://a.test/shop.js:") && !titles.contains("error on line"),
        "{titles}"
    );
}
