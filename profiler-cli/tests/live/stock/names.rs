//! Names, places and times, beside those of V8's own profiler.

use super::{
    main_stacks, named_frames,
    oracle::{self, Function, function_of},
};
use crate::{
    Recording,
    support::{
        self, browser, build::Build, rows, self_samples, stacks, stock::Stock, wait_within, web,
    },
};
use renderprof_core::profile::{Category, Frame, FrameKind};
use serde_json::json;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    time::Duration,
};

pub fn counts<Key: Ord>(keys: impl IntoIterator<Item = Key>) -> BTreeMap<Key, u32> {
    let mut counts = BTreeMap::new();
    keys.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}

fn top_twenty(functions: impl Iterator<Item = Function>) -> BTreeSet<Function> {
    let mut ranked = Vec::from_iter(counts(functions));
    ranked.sort_by_key(|(_, samples)| Reverse(*samples));
    ranked.into_iter().take(20).map(|(function, _)| function).collect()
}

pub fn is_script(frame: &&&Frame) -> bool {
    frame.kind == FrameKind::Javascript
}

/// V8 can miss a function whose time is all in builtins. Then the script's text must tell.
fn is_declared_there((name, url, line, column): &Function) -> bool {
    let path = support::repository().join(url.trim_start_matches(&web::url("")));
    let script = fs::read_to_string(path).unwrap();
    let before = &script.lines().nth(*line as usize - 1).unwrap()[..*column as usize - 1];
    before.trim_end_matches([' ', '=', ':']).ends_with(name)
}

/// Two samplers miss different rare functions, but where both have a name or a place, they must
/// have the same function.
pub fn assert_same_functions(ours: &BTreeMap<Function, u32>, theirs: &BTreeSet<Function>) {
    // Neither has a line for the browser's own scripts.
    let ours: BTreeMap<_, _> = ours
        .iter()
        .filter(|((_, url, ..), _)| {
            !url.starts_with("extensions::") && !url.starts_with("chrome://")
        })
        .collect();
    let (same, others): (Vec<_>, Vec<_>) = ours
        .iter()
        .map(|(function, samples)| (*function, *samples))
        .partition(|(ours, _)| theirs.contains(*ours));
    println!("{} of {} functions are V8's too", same.len(), ours.len());
    for (function @ (_, url, line, column), samples) in others {
        let at_its_place =
            theirs.iter().find(|other| (&other.1, &other.2, &other.3) == (url, line, column));
        assert!(
            at_its_place.is_none() && (*samples < 20 || is_declared_there(function)),
            "{function:?} in {samples} samples: {at_its_place:?}"
        );
    }
}

/// What calls anything has a frame, but some builtins build one only on a rare slow path.
fn frameless_leaves<'a>(stacks: &[Vec<&'a Frame>]) -> BTreeSet<&'a str> {
    let (mut leaves, mut callers) = (Vec::new(), Vec::new());
    for stack in stacks {
        // An interrupt is no call.
        let user = stack.iter().skip_while(|frame| frame.kind == FrameKind::Kernel);
        let mut names = user.map(|frame| &*frame.name);
        leaves.extend(names.next());
        callers.extend(names);
    }
    let callers = counts(callers);
    let leaves = counts(leaves).into_iter();
    let rarely_calls = |(name, count): &(&str, u32)| callers.get(name).unwrap_or(&0) * 50 < *count;
    leaves.filter(rarely_calls).map(|(name, _)| name).collect()
}

/// V8 charges a builtin that has no frame to the caller of the function that called it.
fn as_v8_sees_it<'a>(stack: &[&'a Frame], frameless: &BTreeSet<&str>) -> Option<&'a Frame> {
    let mut user = stack.iter().skip_while(|frame| frame.kind == FrameKind::Kernel).peekable();
    let is_frameless =
        |leaf: &&&Frame| leaf.kind == FrameKind::Builtin && frameless.contains(&*leaf.name);
    if user.next_if(is_frameless).is_some() && user.peek().is_some_and(is_script) {
        user.find(|frame| !frame.inlined);
    }
    user.find(is_script).copied()
}

/// Checks the names, and returns each sample's function: V8's, ours, and ours with V8's skip.
fn beside_v8(build: &Build, page: &str, seconds: u32) -> [Vec<Function>; 3] {
    let mut browser = Stock::start(build, &[]);
    // Code that was optimized before V8's profiler started has no positions for it.
    let tab = browser.open(&web::url("idle.html"));
    oracle::start(&mut browser, &tab);
    let recording = Recording::during(&mut browser, &[], |browser| {
        browser.evaluate(&tab, &format!("embed('{page}', {seconds}000)"));
    });
    let theirs = oracle::stop(&mut browser, &tab);

    let (chunks, origin) = (recording.chunks(), web::origin());
    let mut stacks: Vec<_> = main_stacks(&chunks, &origin).collect();
    let (share, frames) = named_frames(stacks.iter().flatten().copied());
    println!("{page}: {share:.2}% of {frames} frames are named");
    assert!(share >= 99.0 && frames > 20_000);
    let ours = stacks.iter().flat_map(|stack| {
        BTreeSet::from_iter(stack.iter().filter(is_script).map(|frame| function_of(frame)))
    });
    assert_same_functions(&counts(ours), &theirs.functions);

    stacks.retain(|stack| Category::of(stack.iter().copied(), "") != Category::Gc);
    let plain = stacks.iter().filter_map(|stack| Some(function_of(stack.iter().find(is_script)?)));
    let frameless = frameless_leaves(&stacks);
    let skipping =
        stacks.iter().filter_map(|stack| Some(function_of(as_v8_sees_it(stack, &frameless)?)));
    [theirs.samples, plain.collect(), skipping.collect()]
}

/// The functions around the 20th place are nearly tied, so a run that falls short is added up with
/// one or two more.
fn assert_agrees_with_v8(page: &str, seconds: u32) {
    for build in Build::of_debian() {
        let mut samples: [Vec<Function>; 3] = Default::default();
        let agrees = (1..=3).any(|runs| {
            samples.iter_mut().zip(beside_v8(&build, page, seconds)).for_each(|(all, new)| all.extend(new));
            let [theirs, plain, skipping] = samples.each_ref().map(|samples| top_twenty(samples.iter().cloned()));
            let [plain, skipping] = [plain, skipping].map(|ours| ours.intersection(&theirs).count());
            println!("{page}: of V8's top 20, {plain} are ours, and {skipping} with its skip, in {runs} runs");
            plain >= 11 && skipping >= 15
        });
        assert!(agrees);
    }
}

#[test]
fn the_typescript_compiler_has_v8s_names_and_top_functions() {
    // Its time is spread thin, so its ranks take longer to settle.
    assert_agrees_with_v8("typescript.html", 30);
}

#[test]
fn acorn_and_marked_have_v8s_names_and_top_functions() {
    assert_agrees_with_v8("parsers.html", 15);
}

#[test]
fn a_script_whose_text_is_compressed_gives_character_offsets() {
    for build in Build::of_debian() {
        let mut browser = Stock::start(&build, &[]);
        let tab = browser.open(&web::url("forms.html"));
        let offset = browser.evaluate(&tab, "inLargeScript(1), largeScript.indexOf('(')");
        browser.open(&web::url("idle.html"));
        let top = wait_within(Duration::from_mins(3), "Blink to compress the script", || {
            // Blink does so by itself a minute after the tab is hidden.
            for state in ["frozen", "active"] {
                browser.call(Some(&tab), "Page.setWebLifecycleState", json!({"state": state}));
                browser.call(
                    Some(&tab),
                    "Memory.simulatePressureNotification",
                    json!({"level": "critical"}),
                );
                browser.call(Some(&tab), "HeapProfiler.collectGarbage", json!({}));
            }
            let top = Recording::during(&mut browser, &[], |browser| {
                browser.evaluate(
                    &tab,
                    "for (const end = Date.now() + 1500; Date.now() < end;) inLargeScript(1e5)",
                );
            });
            Some(top.ask(&["top"]))
                .filter(|top| rows(top, "inLargeScript").all(|row| row["line"].is_null()))
        });
        let row = rows(&top, "inLargeScript").next().unwrap();
        assert_eq!((&row["character_offset"], &row["column"]), (&offset, &json!(null)));
    }
}

#[test]
fn with_no_heap_there_are_handlers_and_categories_but_no_functions() {
    let mut browser = Stock::start(&Build::installed(), &["--js-flags=--jitless"]);
    let tab = browser.open(&web::url("forms.html"));
    let recording = Recording::during(&mut browser, &["--no-heap"], |browser| {
        _ = browser.evaluate(&tab, "work(1500)")
    });
    assert!(stacks(&recording.chunks()).flatten().all(|frame| frame.kind != FrameKind::Javascript));
    assert!(self_samples(&recording.ask(&["handlers"]), "JumpLoop") > 20);
    assert!(self_samples(&recording.ask(&["top", "--by", "category"]), "javascript") > 1000);
    let pages = recording.ask(&["top", "--by", "page"]);
    assert!(
        pages["rows"][0]["name"].as_str().unwrap().starts_with("(unknown page) pid "),
        "{pages}"
    );
    assert!(recording.log.contains("leave out --no-heap"), "{}", recording.log);
}

#[test]
fn v8s_files_give_lines_while_the_heap_gives_inlined_functions_and_pages() {
    let switches = browser::switches(browser::BOTH, Path::new("."));
    let switches = switches.each_ref().map(|switch| switch.to_str().unwrap());
    let mut browser = Stock::start(&Build::installed(), &switches);
    let tab = browser.open(&web::url("inlined.html"));
    browser.evaluate(&tab, "run(nested, 1, 400)");
    for (options, has_heap) in [(&[][..], true), (&["--no-heap"], false)] {
        let recording = Recording::during(&mut browser, options, |browser| {
            browser.evaluate(&tab, "run(nested, 200, 1500)");
        });
        let page = &recording.ask(&["top", "--by", "page"])["rows"][0]["name"];
        assert_eq!(*page == web::origin(), has_heap, "{page}");
        let chunks = recording.chunks();
        let leaves: Vec<_> = stacks(&chunks).filter_map(|stack| stack.first().copied()).collect();
        let count = |holds: fn(&Frame) -> bool| leaves.iter().filter(|leaf| holds(leaf)).count();
        assert_eq!(count(|leaf| leaf.inlined && leaf.name == "nested60") > 500, has_heap);
        assert!(count(|leaf| leaf.position.is_some()) > 1000);
    }
}
