//! Workloads whose true profile is known.

use crate::{
    Recording,
    support::{browser, rows, self_samples, stacks},
};
use renderprof_core::profile::{Frame, FrameKind};
use std::collections::BTreeMap;

fn assert_known_shares(v8_flags: &str) {
    let top = Recording::of_page("shares.html", v8_flags).ask(&["top"]);
    let functions = [("sixty", 60.0), ("thirty", 30.0), ("ten", 10.0)];
    // Unnamed code counts against the result, so that losing names can't pass.
    let all = functions.iter().map(|(name, _)| self_samples(&top, name)).sum::<u64>()
        + self_samples(&top, "[unnamed JIT code]");
    assert!(all > 1500, "{top}");
    for (name, expected) in functions {
        let share = 100.0 * self_samples(&top, name) as f64 / all as f64;
        println!("{name}: {share:.1}% of {all} samples");
        assert!((share - expected).abs() <= 3.0, "{name} has {share:.1}%");
        assert_eq!(rows(&top, name).count(), 1, "all tiers of {name} share a row");
    }
}

#[test]
fn known_shares_come_from_the_map_alone() {
    assert_known_shares(browser::MAP);
}

#[test]
fn known_shares_come_from_the_jitdump_alone() {
    assert_known_shares(browser::DUMP);
}

#[test]
fn known_shares_hold_in_the_interpreter() {
    assert_known_shares(&format!("{} {}", browser::BOTH, browser::INTERPRETER_ONLY));
}

fn script_names<'a>(stack: &[&'a Frame]) -> Vec<&'a str> {
    let scripts = stack.iter().filter(|frame| frame.kind == FrameKind::Javascript);
    scripts.map(|frame| frame.name.as_str()).collect()
}

#[test]
fn a_stack_1050_frames_deep_is_whole() {
    let chunks = Recording::of_page("deep.html#1049", browser::BOTH).chunks();
    let spinning: Vec<_> = stacks(&chunks)
        .map(|stack| script_names(&stack))
        .filter(|names| names.first() == Some(&"spin"))
        .collect();
    let whole = [vec!["spin"], vec!["descend"; 1050], vec!["root"]].concat();
    let right = spinning.iter().filter(|names| **names == whole).count();
    assert!(right > 1000 && right * 100 >= spinning.len() * 99, "{right} of {}", spinning.len());
}

#[test]
fn a_stack_beyond_the_limit_keeps_its_leaf_and_its_root_with_the_cut_between_them() {
    for depth in [1500, 5000] {
        let recording = Recording::of_page(&format!("deep.html#{depth}"), browser::BOTH);
        let chunks = recording.chunks();
        let spinning = Vec::from_iter(stacks(&chunks).filter(|stack| stack[0].name == "spin"));
        assert!(spinning.len() > 1000);
        let is_right = |stack: &&Vec<&Frame>| {
            let ends = Vec::from_iter(stack.split(|frame| frame.kind == FrameKind::Cut));
            matches!(ends[..], [leaf, root] if leaf.len() >= 1024 && script_names(root).ends_with(&["descend", "root"]))
        };
        let right = spinning.iter().filter(is_right).count();
        assert!(right * 100 >= spinning.len() * 99, "{right} of {}", spinning.len());
        assert!(recording.ask(&["top"])["cut_samples"].as_u64().unwrap() >= right as u64);
        assert!(recording.log.contains("too deep"), "{}", recording.log);
    }
}

/// Only the call nearest the leaf can go wrong, so the share is of those and not of all calls.
fn assert_possible_calls(v8_flags: &str) {
    let callers: BTreeMap<&str, &[&str]> = BTreeMap::from([
        ("leafMath", &["left", "callback"][..]),
        ("leafText", &["left"]),
        ("leafArray", &["right"]),
        ("leafMap", &["middle"]),
        ("callback", &["right"]),
        ("left", &["root", "middle"]),
        ("middle", &["root"]),
        ("right", &["root"]),
        ("root", &[""]),
    ]);
    let chunks =
        Recording::of_page("graph.html", &format!("{} {v8_flags}", browser::BOTH)).chunks();
    let (mut samples, mut impossible) = (0, BTreeMap::new());
    for stack in stacks(&chunks) {
        let names = [script_names(&stack), vec![""]].concat();
        if callers.contains_key(names[0]) {
            samples += 1;
            if let Some([callee, caller]) =
                names.array_windows().find(|[callee, caller]| !callers[callee].contains(caller))
            {
                *impossible.entry((*caller, *callee, stack[0].name.as_str())).or_insert(0) += 1;
            }
        }
    }
    let share = 100.0 * f64::from(impossible.values().sum::<u32>()) / f64::from(samples);
    println!("{share:.2}% of {samples} samples have an impossible call: {impossible:?}");
    assert!(samples > 1500 && share < 0.5);
    // `map` gives it surplus arguments. Dropping them is too brief to show in that share.
    assert!(impossible.get(&("root", "callback", "callback")) < Some(&3));
}

#[test]
fn calls_are_possible_ones_in_the_interpreter() {
    assert_possible_calls(browser::INTERPRETER_ONLY);
}

#[test]
fn calls_are_possible_ones_in_sparkplug_code() {
    assert_possible_calls("--no-opt --no-maglev");
}

/// An inlined function has no frame, which would hide a real call between two others.
#[test]
fn calls_are_possible_ones_in_maglev_code() {
    assert_possible_calls("--no-turbofan --no-maglev-inlining");
}

#[test]
fn calls_are_possible_ones_in_turbofan_code() {
    assert_possible_calls("--no-turbo-inlining --no-maglev-inlining");
}

/// Returns the share of the made functions' samples that have a name.
fn assert_no_name_from_reused_addresses(v8_flags: &str) -> f64 {
    let flags = format!("{v8_flags} --expose-gc --no-turbo-inlining --no-maglev-inlining");
    let chunks = Recording::of_page("churn.html", &flags).chunks();
    let (mut right, mut wrong, mut unnamed) = (0, 0, 0);
    for stack in stacks(&chunks) {
        let guests: Vec<_> = stack.iter().filter(|frame| frame.kind.is_guest_code()).collect();
        let [made, caller, ..] = guests[..] else { continue };
        let Some(parity) = ["even", "odd"].iter().position(|name| *name == caller.name) else {
            continue;
        };
        match made.name.strip_prefix('f').and_then(|number| number.parse::<usize>().ok()) {
            Some(number) if number % 2 == parity => right += 1,
            Some(_) => wrong += 1,
            None => unnamed += u32::from(made.kind == FrameKind::UnnamedJit),
        }
    }
    println!("{right} right, {wrong} wrong, {unnamed} unnamed");
    assert!(right + unnamed > 500 && wrong == 0);
    f64::from(right) / f64::from(right + unnamed)
}

#[test]
fn the_jitdump_names_code_at_reused_addresses() {
    assert!(assert_no_name_from_reused_addresses(browser::BOTH) > 0.99);
}

#[test]
fn the_map_alone_gives_no_wrong_name_at_reused_addresses() {
    assert!(assert_no_name_from_reused_addresses(browser::MAP) > 0.0);
}
