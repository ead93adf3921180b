//! What real bundlers emit, profiled by V8 itself. The source says which name each function has.

use crate::support::{json, renderprof, repository, succeed, text};
use serde_json::Value;
use std::{collections::BTreeSet, fs, path::Path, process::Command};
use tempfile::TempDir;

const SOURCE: &str = "profiler-cli/tests/pages/shapes.js";

fn bundle(bundler: &str) -> TempDir {
    let (folder, mut node) = (TempDir::new().unwrap(), Command::new("node"));
    node.arg(repository().join("profiler-cli/tests/peers/bundle.mjs")).arg(bundler);
    succeed(node.arg(repository().join(SOURCE)).arg(folder.path()));
    folder
}

fn top(script: &Path, maps: &Path) -> Command {
    let mut node = Command::new("node");
    node.args(["--cpu-prof", "--cpu-prof-name=a.cpuprofile", "--no-turbo-inlining"]);
    succeed(node.arg(script).current_dir(maps));
    let mut top = renderprof();
    top.args(["top", "a.cpuprofile", "--limit=0", "--source-maps=."]).current_dir(maps);
    top
}

fn assert_has_own_names(top: &Value, case: &str) {
    let source = fs::read_to_string(repository().join(SOURCE)).unwrap();
    let named =
        (1..).zip(source.lines()).filter_map(|(line, it)| Some((line, it.split_once("{ // ")?.1)));
    // A constructor is placed at its class's name.
    let expected = named.map(|(line, name)| (line - u64::from(name == "Basket"), name));
    let rows = top["rows"].as_array().unwrap().iter();
    let rows = rows.filter(|row| row["url"].as_str().unwrap().ends_with("shapes.js"));
    let found = rows.map(|row| (row["line"].as_u64().unwrap(), row["name"].as_str().unwrap()));
    let (expected, found) = (BTreeSet::from_iter(expected), BTreeSet::from_iter(found));
    assert!(expected.is_subset(&found), "{case}: {found:?}");
    assert!(
        found.difference(&expected).all(|(_, name)| name.starts_with(['(', '<'])),
        "{case}: {found:?}"
    );
}

#[test]
fn each_bundlers_functions_get_their_own_names_and_lines() {
    for bundler in ["esbuild", "esbuild-keep-names", "esbuild-inline", "webpack", "vite"] {
        let folder = bundle(bundler);
        assert_has_own_names(&json(&mut top("app.js".as_ref(), folder.path())), bundler);
    }
}

#[test]
fn a_map_is_found_under_a_name_with_brackets_or_percent_signs_and_a_damaged_one_is_reported() {
    let folder = bundle("esbuild");
    let file = |name: &str| folder.path().join(name);
    let script = fs::read_to_string(file("app.js")).unwrap();
    for name in ["[id].js", "100% é.js", "a%20b.js"] {
        fs::write(file(name), script.replace("app.js.map", "none.map")).unwrap();
        fs::copy(file("app.js.map"), file(&format!("{name}.map"))).unwrap();
        assert_has_own_names(&json(&mut top(&file(name), folder.path())), name);
    }
    let inline = script.replace("app.js.map", "data:application/json;base64,e30*");
    fs::write(file("damaged.js"), inline).unwrap();
    let output = succeed(&mut top(&file("damaged.js"), folder.path()));
    assert!(text(&output.stderr).contains("cannot use ./damaged.js"), "{output:?}");
    assert!(!text(&output.stdout).contains("shapes.js"), "{output:?}");
}
