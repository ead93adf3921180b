//! The verdicts of `diff`, and source maps.

use super::{browser, bundle, script};
use crate::{
    Recording, count,
    support::{self, json, renderprof, rows, self_samples, succeed, text},
};
use std::{fs, process::Command};

fn diff(before: &Recording, after: &Recording) -> Command {
    let mut command = renderprof();
    command.arg("diff").args([&before.path, &after.path]);
    command
}

#[test]
fn a_function_that_is_a_third_slower_ranks_first_across_two_minified_builds() {
    let builds = [
        bundle(&["--minify"]),
        bundle(&["--minify", "--banner:js=\n\n/* moved */", "--format=cjs"]),
    ];
    let scripts = [(0, "3f2a9c1b"), (1, "0badcafe")].map(|(build, hash)| {
        let folder = builds[build].path();
        fs::rename(folder.join("shop.js.map"), folder.join(format!("shop.{hash}.js.map"))).unwrap();
        script(folder, &format!("http://a.test:800{build}/shop.{hash}.js"))
    });
    let (mut browser, pairs) = (browser(), count(4, 20));
    // A neighbour that slows one run of a pair by a tenth leaves the change within noise.
    let found = (0..pairs).filter(|_| {
        let [before, after] = [(0, 1.0), (1, 4.0 / 3.0)]
            .map(|(build, pricing)| Recording::of_shop(&mut browser, &scripts[build], pricing));
        let mut diff = diff(&before, &after);
        diff.arg("--before-source-maps").arg(builds[0].path());
        diff.arg("--after-source-maps").arg(builds[1].path());
        println!("{}", text(&succeed(&mut diff).stdout));
        let is_first = json(&mut diff)["regressions"][0]["name"] == "priceBasket";
        let gate = diff.args(["--fail-above", "5"]).output().unwrap();
        assert!(!is_first || gate.status.code() == Some(3), "{gate:?}");
        is_first
    });
    let found = found.count();
    println!("the slower function ranks first in {found} of {pairs} pairs");
    assert!(found >= count(2, 16));
}

#[test]
fn like_runs_seldom_report_a_regression() {
    let (mut browser, pairs) = (browser(), count(2, 40));
    let script = script(bundle(&[]).path(), "http://a.test/shop.js");
    let alarms = (0..pairs).filter(|_| {
        let [before, after] = [(); 2].map(|()| Recording::of_shop(&mut browser, &script, 1.0));
        let regressions = json(&mut diff(&before, &after))["regressions"].take();
        regressions.get(0).inspect(|first| println!("{first}")).is_some()
    });
    let alarms = alarms.count();
    println!("{alarms} of {pairs} pairs report a regression");
    assert!(alarms <= count(1, 3));
}

#[test]
fn a_source_map_gives_the_names_and_lines_of_the_source_and_one_of_another_build_is_refused() {
    let (own, other) = (bundle(&["--minify"]), bundle(&["--minify", "--keep-names"]));
    let recording = Recording::of_shop(
        &mut browser(),
        &script(own.path(), "http://a.test/js/shop.js?v=1"),
        1.0,
    );
    assert_eq!(self_samples(&recording.ask(&["top"]), "priceBasket"), 0);
    let top = recording.ask(&["top", "--source-maps", own.path().to_str().unwrap()]);
    for (name, line) in [("priceBasket", 6), ("hashCoupons", 18)] {
        let row = rows(&top, name).next().unwrap_or_else(|| panic!("no {name}: {top}"));
        assert!(
            row["line"] == line
                && row["self"].as_u64() > Some(100)
                && row["url"].as_str().unwrap().ends_with("pages/shop.js"),
            "{row}"
        );
    }
    let library =
        fs::read_to_string(support::repository().join("node_modules/acorn/dist/acorn.mjs"))
            .unwrap();
    let in_library = top["rows"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["url"].as_str().unwrap().ends_with("acorn.mjs"));
    let is_there = |row: &&serde_json::Value| {
        let name = row["name"].as_str().unwrap().rsplit(['.', ' ']).next().unwrap();
        name == "(anonymous)"
            || library
                .lines()
                .nth(row["line"].as_u64().unwrap() as usize - 1)
                .unwrap()
                .contains(name)
    };
    let (right, wrong): (Vec<_>, Vec<_>) = in_library.partition(is_there);
    assert!(right.len() > 20 && wrong.is_empty(), "{wrong:?}");

    let output =
        succeed(renderprof().args(["top", "--source-maps"]).args([other.path(), &recording.path]));
    assert!(
        text(&output.stderr).contains("does not fit")
            && !text(&output.stdout).contains("acorn.mjs"),
        "{output:?}"
    );
}
