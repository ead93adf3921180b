//! Wasm functions and RegExps, in a sandboxed browser that writes no files.

use super::for_each_build;
use crate::{
    Recording,
    support::{rows, self_samples, stock::Stock, web},
};

#[test]
fn wasm_functions_have_their_names_or_their_index_and_their_true_shares() {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &[]);
        let (tab, mut url) = (browser.open(&web::url("wasm.html")), None);
        let recording = Recording::during(&mut browser, &[], |browser| {
            url = Some(
                browser.evaluate(&tab, "runWasm(4000, [0, 'max'], [1, 'größe'], [2, 'lesser'])"),
            );
            browser.evaluate(&tab, "runWasm(700, [2, 'alone'])");
        });
        let top = recording.ask(&["top"]);
        let [greater, lesser] = ["größe", "lesser"].map(|name| self_samples(&top, name));
        let share = 100.0 * greater as f64 / (greater + lesser) as f64;
        println!("{}: {share:.1}% of {} samples", build.name, greater + lesser);
        assert!(greater > 1500 && (share - 70.0).abs() <= 3.0, "{top}");
        assert_eq!(Some(&rows(&top, "lesser").next().unwrap()["url"]), url.as_ref());
        assert!(self_samples(&top, "wasm-function[1]") > self_samples(&top, "alone"), "{top}");
        assert!(self_samples(&top, "alone") > 50, "{top}");
        assert!(100 * self_samples(&top, "[unnamed wasm code]") < greater, "{top}");
        assert!(!recording.log.contains("name section"), "{}", recording.log);
    });
}

#[test]
fn a_damaged_name_section_is_reported_and_names_nothing() {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &[]);
        let tab = browser.open(&web::url("wasm.html"));
        let recording = Recording::during(&mut browser, &[], |browser| {
            browser.evaluate(&tab, "runWasm(1500, [1, 'wrong'], [1, 'wrong'])");
        });
        let top = recording.ask(&["top"]);
        assert!(self_samples(&top, "wasm-function[1]") > 500, "{top}");
        assert_eq!(self_samples(&top, "wrong"), 0);
        assert!(recording.log.contains("name section is damaged"), "{}", recording.log);
    });
}

#[test]
fn each_regexp_is_a_row_under_the_name_of_the_function_that_ran_it() {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &[]);
        let tab = browser.open(&web::url("wasm.html"));
        let recording = Recording::during(&mut browser, &[], |browser| {
            browser.evaluate(&tab, "runRegExps(2000)");
        });
        let top = recording.ask(&["top"]);
        let hot = |name| rows(&top, name).filter(|row| row["self"].as_u64() > Some(20)).count();
        assert_eq!(["(regexp) in checkBoth", "(regexp) in checkOne"].map(hot), [2, 1], "{top}");
        let row = rows(&top, "(regexp) in checkOne").next().unwrap();
        assert_eq!(row["url"], web::url("wasm.html"));
        assert!(!format!("{:?}", recording.chunks()).contains("SECRET"));
    });
}
