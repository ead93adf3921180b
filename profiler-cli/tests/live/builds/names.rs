//! Names, places and tiers, beside V8's own profiler.

use super::for_each_build;
use crate::{
    Recording,
    stock::{
        main_stacks, named_frames,
        names::{assert_same_functions, counts, is_script},
        oracle::{self, function_of},
    },
    support::{self_samples, stacks, stock::Stock, web},
};
use renderprof_core::profile::{FrameKind, Tier};
use serde_json::json;
use std::collections::BTreeSet;

#[test]
fn a_real_library_has_v8s_names_and_places_and_its_tiers() {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &[]);
        let tab = browser.open(&web::url("idle.html"));
        oracle::start(&mut browser, &tab);
        let recording = Recording::during(&mut browser, &[], |browser| {
            browser.evaluate(&tab, "embed('typescript.html', 6000)");
        });
        let theirs = oracle::stop(&mut browser, &tab);

        let (chunks, origin) = (recording.chunks(), web::origin());
        let stacks = Vec::from_iter(main_stacks(&chunks, &origin));
        let (share, frames) = named_frames(stacks.iter().flatten().copied());
        let ours = stacks.iter().flat_map(|stack| {
            BTreeSet::from_iter(stack.iter().filter(is_script).map(|frame| function_of(frame)))
        });
        let tiers =
            counts(stacks.iter().filter_map(|stack| Some(stack.iter().find(is_script)?.tier)));
        let (all, unknown) = (tiers.values().sum::<u32>(), tiers.get(&None).copied().unwrap_or(0));
        let with_tier = 100.0 * f64::from(all - unknown) / f64::from(all);
        println!(
            "{share:.2}% of {frames} frames are named, {with_tier:.1}% have a tier: {tiers:?}"
        );
        assert!(share >= 99.0 && frames > 20_000 && with_tier >= 95.0, "{}", recording.log);
        assert!(
            [Tier::Interpreted, Tier::Sparkplug]
                .iter()
                .all(|tier| tiers.contains_key(&Some(*tier)))
        );
        assert_same_functions(&counts(ours), &theirs.functions);
        assert!(stacks.iter().flatten().any(|frame| frame.inlined));
    });
}

#[test]
fn functions_are_named_though_a_top_level_ran_alone_at_first() {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &[]);
        let tab = browser.open(&web::url("idle.html"));
        let recording = Recording::during(&mut browser, &[], |browser| {
            browser.evaluate(&tab, "for (var end = Date.now() + 2000; Date.now() < end; );");
            browser.evaluate(&tab, "embed('parsers.html', 2000)");
        });
        let (chunks, origin) = (recording.chunks(), web::origin());
        let (share, frames) = named_frames(main_stacks(&chunks, &origin).flatten());
        assert!(share >= 99.0 && frames > 5000, "{share}% of {frames}: {}", recording.log);
    });
}

#[test]
fn every_form_of_function_has_v8s_name_and_place_while_the_collector_moves_them() {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &[]);
        let tab = browser.open(&web::url("forms.html?token=SECRET"));
        let worker = browser.attach_to_worker(&tab);
        [&tab, &worker].iter().for_each(|thread| oracle::start(&mut browser, thread));
        browser.evaluate(&tab, "work(1000)");
        let recording = Recording::during(&mut browser, &[], |browser| {
            for _ in 0..10 {
                browser.evaluate(&tab, "work(400)");
                browser.call(Some(&tab), "HeapProfiler.collectGarbage", json!({}));
            }
        });
        let mut theirs = oracle::stop(&mut browser, &tab).functions;
        theirs.extend(oracle::stop(&mut browser, &worker).functions);

        let chunks = recording.chunks();
        let (share, frames) = named_frames(stacks(&chunks).flatten());
        println!("{share:.2}% of {frames} frames are named");
        assert!(share >= 99.0 && frames > 5000);
        let frames = stacks(&chunks).flatten().filter(|frame| frame.kind == FrameKind::Javascript);
        let ours = counts(frames.map(function_of));
        assert_same_functions(&ours, &theirs);
        let found: BTreeSet<_> = ours.keys().map(|(name, ..)| name.as_str()).collect();
        for name in [
            "declared",
            "own",
            "arrow",
            "app.ui.onTick",
            "get size",
            "set size",
            "Box",
            "#hidden",
            "generate",
            "awaiting",
            "manyLocals",
            "captures",
            "afterCrlf",
            "größe漢",
            "inEval",
            "withSourceUrl",
            "inModule",
            "inWorker",
            "inLargeScript",
        ] {
            assert!(found.contains(name), "{name} is not in {found:?}");
        }
        assert!(!format!("{chunks:?}{}", recording.log).contains("SECRET"));
        let pages = recording.ask(&["top", "--page", &web::url("")]);
        assert!(self_samples(&pages, "inWorker") > 100, "{pages}");
    });
}
