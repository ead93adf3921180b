//! Frames that are not on the stack: inlined functions, and handlers that have jumped away.

use super::for_each_build;
use crate::{
    Recording,
    stock::main_stacks,
    support::{build::Build, self_samples, stock::Stock, web},
};
use renderprof_core::profile::{FrameKind, Tier};
use std::collections::BTreeMap;

fn assert_known_shares(build: &Build, switches: &[&str], tier: Tier, shapes: &[&str]) {
    let mut browser = Stock::start(build, switches);
    let tab = browser.open(&web::url("inlined.html"));
    // At first `run` knows only one shape and inlines it, so that the shape itself stays cold.
    // V8 optimizes by the number of calls, and those of an older Maglev's code are slow.
    for shape in [shapes, shapes].concat() {
        browser.evaluate(&tab, &format!("run({shape}, 1, 300, 20000)"));
    }
    let recording = Recording::during(&mut browser, &["--frequency", "4999"], |browser| {
        shapes
            .iter()
            .for_each(|shape| _ = browser.evaluate(&tab, &format!("run({shape}, 200, 1500)")));
    });
    let (chunks, origin) = (recording.chunks(), web::origin());
    for &shape in shapes {
        // All that runs for the shape counts, so time left with the caller counts against.
        let (mut all, mut inlined, mut shares) = (0, 0, BTreeMap::new());
        for stack in main_stacks(&chunks, &origin)
            .filter(|stack| stack.iter().any(|frame| frame.name == shape))
        {
            let function = stack.iter().find(|frame| frame.kind.is_guest_code()).unwrap();
            all += 1;
            inlined += u32::from(function.inlined && function.tier == Some(tier));
            *shares.entry(function.name.trim_start_matches(shape)).or_insert(0) += 1;
        }
        let percent = |samples: u32| 100.0 * f64::from(samples) / f64::from(all);
        let shares =
            ["60", "30", "10"].map(|name| (name, percent(shares.get(name).copied().unwrap_or(0))));
        println!("{shape}: {shares:.1?} of {all} samples, {:.0}% inlined", percent(inlined));
        assert!(all > 4000 && percent(inlined) > 85.0);
        assert!(
            shares
                .iter()
                .all(|(truth, share)| (share - truth.parse::<f64>().unwrap()).abs() <= 3.0)
        );
    }
}

#[test]
fn known_shares_come_out_of_turbofans_inlining() {
    for_each_build(|build| {
        assert_known_shares(
            build,
            &[],
            Tier::Turbofan,
            &["loops", "fixed", "nested", "objects", "calls", "callbacks"],
        )
    });
}

/// Maglev leaves some functions of the other shapes as calls.
#[test]
fn known_shares_come_out_of_maglevs_inlining() {
    for_each_build(|build| {
        assert_known_shares(
            build,
            &["--js-flags=--no-turbofan"],
            Tier::Maglev,
            &["loops", "objects", "calls"],
        )
    });
}

#[test]
fn in_the_interpreter_nearly_every_sample_has_its_handler() {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &["--js-flags=--no-opt --no-maglev --no-sparkplug"]);
        for page in ["parsers.html", "graph.html"] {
            let tab = browser.open(&web::url("idle.html"));
            let recording = Recording::during(&mut browser, &[], |browser| {
                browser.evaluate(&tab, &format!("embed('{page}', 3000)"));
            });
            browser.close(&tab);
            let handlers = recording.ask(&["handlers", "--show-all", "--page", &web::origin()]);
            let (all, missed) =
                (handlers["samples"].as_u64().unwrap(), self_samples(&handlers, "[misattributed]"));
            println!("{page}: {missed} of {all} samples are misattributed");
            assert!(
                all > 1500 && 50 * missed <= all && 100 * self_samples(&handlers, "[jit]") <= all,
                "{handlers}"
            );

            // In `leafMap`, only a call with two arguments can be running `Map.prototype.set`.
            let (chunks, origin) = (recording.chunks(), web::origin());
            let setting = main_stacks(&chunks, &origin).filter(|stack| {
                stack.iter().any(|frame| frame.name == "MapPrototypeSet")
                    && stack.iter().any(|frame| frame.name == "leafMap")
            });
            let handlers: Vec<_> = setting
                .map(|stack| {
                    stack
                        .into_iter()
                        .find(|frame| frame.kind == FrameKind::Handler)
                        .map(|frame| &*frame.name)
                })
                .collect();
            assert!(handlers.iter().all(|name| *name == Some("CallProperty2")), "{handlers:?}");
            assert!(page != "graph.html" || handlers.len() > 5);
        }
    });
}
