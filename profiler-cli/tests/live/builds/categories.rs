//! Categories, beside the events of a DevTools trace from the same moments.

use super::for_each_build;
use crate::{
    Recording,
    support::{build::Build, stacks, stock::Stock, web},
};
use renderprof_core::profile::{Category, Chunk, Frame};
use serde_json::{Value, json};
use std::{collections::BTreeMap, fs, ops::Range};

const TRACED: &str = "devtools.timeline,disabled-by-default-devtools.timeline,v8,v8.execute,\
    disabled-by-default-v8.compile,disabled-by-default-v8.gc,cppgc,disabled-by-default-cppgc,blink_gc";

/// A trace does not tell script from the C++ that it calls.
fn class_of_category(category: Category) -> &'static str {
    match category {
        Category::Javascript
        | Category::Wasm
        | Category::Regexp
        | Category::Runtime
        | Category::Dom => "script",
        _ if category.is_a_duty() => "other",
        _ => category.word(),
    }
}

fn class_of_event(name: &str, categories: &str) -> Option<&'static str> {
    Some(match name {
        "MinorGC" | "MajorGC" => "gc",
        // It is the name for any interrupt that the heap asks for.
        "V8.GCHandleGCRequest" => return None,
        _ if name.starts_with("V8.GC") || name.starts_with("CppGC") => "gc",
        _ if categories.contains("v8.compile") => "compile",
        "v8.compile" | "v8.compileModule" | "v8.parseOnBackground" | "V8.DeoptimizeCode" => {
            "compile"
        }
        "FunctionCall" | "EvaluateScript" | "v8.evaluateModule" | "RunMicrotasks" | "TimerFire"
        | "FireAnimationFrame" | "ParseHTML" => "script",
        "UpdateLayoutTree" => "style",
        "Layout" => "layout",
        "PrePaint" | "Paint" | "Layerize" | "RasterTask" => "paint",
        _ => return None,
    })
}

/// By the thread's id inside the sandbox: spans of `CLOCK_MONOTONIC` microseconds, with their classes.
fn spans(events: &[Value], pid: u32) -> BTreeMap<u64, Vec<(Range<u64>, &'static str)>> {
    let mut spans: BTreeMap<u64, Vec<_>> = BTreeMap::new();
    let events =
        events.iter().filter_map(|message| message["params"]["value"].as_array()).flatten();
    for event in events.filter(|event| event["pid"] == pid && event["ph"] == "X") {
        let (text, number) =
            (|field| event[field].as_str().unwrap(), |field| event[field].as_u64().unwrap_or(0));
        let span = number("ts")..number("ts") + number("dur");
        spans
            .entry(number("tid"))
            .or_default()
            .extend(class_of_event(text("name"), text("cat")).map(|class| (span, class)));
    }
    spans
}

fn inner_thread_id(pid: u32, tid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/task/{tid}/status")).ok()?;
    status.lines().find(|line| line.starts_with("NSpid:"))?.split_whitespace().last()?.parse().ok()
}

fn assert_agrees_with_a_trace(page: &str, main_category: Category, frames: &[&str]) {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &[]);
        let tab = browser.open(&web::url("idle.html"));
        browser.call(
            None,
            "Tracing.start",
            json!({"categories": TRACED, "transferMode": "ReportEvents"}),
        );
        let recording = Recording::during(&mut browser, &[], |browser| {
            browser.evaluate(&tab, &format!("embed('{page}', 4000)"));
        });
        browser.call(None, "Tracing.end", json!({}));
        browser.wait_for_event("Tracing.tracingComplete");

        let renderers = recording.ask(&["top", "--by", "process", "--page", &web::origin()]);
        let pid = renderers["rows"][0]["pid"].as_u64().unwrap() as u32;
        let (spans, chunks) = (spans(&browser.events, pid), recording.chunks());
        let (mut pairs, mut categories) = (BTreeMap::new(), BTreeMap::new());
        for chunk in &chunks {
            for sample in chunk.samples().filter(|sample| sample.thread.process.pid == pid) {
                let time =
                    (chunk.monotonic_start_ns + (sample.time.0 - chunk.span.start.0) as u64) / 1000;
                let own = inner_thread_id(pid, sample.thread.tid).and_then(|tid| spans.get(&tid));
                let around = own.into_iter().flatten().filter(|(span, _)| span.contains(&time));
                let innermost = around.min_by_key(|(span, _)| span.end - span.start);
                // DevTools shows all of the compositor's work as painting too.
                let outside = if sample.thread.name == "Compositor" { "paint" } else { "other" };
                let category = chunk.category(&sample);
                *pairs
                    .entry((
                        class_of_category(category),
                        innermost.map_or(outside, |(_, class)| *class),
                    ))
                    .or_insert(0) += 1;
                *categories.entry(category).or_insert(0) += 1;
            }
        }
        let all: u32 = pairs.values().sum();
        let percent = |samples: u32| 100.0 * f64::from(samples) / f64::from(all);
        let agreed = percent(
            pairs
                .iter()
                .filter(|((ours, theirs), _)| ours == theirs)
                .map(|(_, samples)| samples)
                .sum(),
        );
        let other = percent(categories.get(&Category::Other).copied().unwrap_or(0));
        println!("{page}: {agreed:.1}% of {all} samples agree, {other:.1}% are other: {pairs:?}");
        assert!(all > 2000 && agreed >= 90.0 && other <= 10.0);
        assert!(percent(categories[&main_category]) > 20.0, "{categories:?}");
        assert_has_frames(&chunks, frames);
        assert_only_scripts_call_bindings(&chunks);
    });
}

fn assert_has_frames(chunks: &[Chunk], names: &[&str]) {
    for name in names {
        assert!(
            stacks(chunks).flatten().any(|frame| frame.name.contains(name)),
            "no frame is {name}"
        );
    }
}

/// A name that was taken from a neighbour, or from a table of something else, shows up elsewhere.
fn assert_only_scripts_call_bindings(chunks: &[Chunk]) {
    for stack in stacks(chunks) {
        let is_binding =
            |frame: &&Frame| frame.category == Some(Category::Dom) && frame.name.contains('.');
        let Some(depth) = stack.iter().rposition(is_binding) else { continue };
        // A binding that is being entered or left may hide its callers.
        let is_called = depth == 0 || stack[depth..].iter().any(|frame| frame.kind.is_v8());
        assert!(is_called, "no script calls {}", stack[depth].name);
    }
}

#[test]
fn they_agree_on_a_page_of_script() {
    assert_agrees_with_a_trace(
        "typescript.html",
        Category::Javascript,
        &["Runtime_CompileLazy", "Runtime_LoadIC_Miss", "Builtin_"],
    );
}

#[test]
fn they_agree_on_a_page_of_layout() {
    assert_agrees_with_a_trace(
        "layout.html",
        Category::Layout,
        &["set Element.innerHTML", "HTMLElement.offsetHeight"],
    );
}

#[test]
fn the_next_run_takes_native_functions_from_the_cache() {
    let mut browser = Stock::start(&Build::installed(), &[]);
    let tab = browser.open(&web::url("idle.html"));
    let work = |browser: &mut Stock| _ = browser.evaluate(&tab, "embed('layout.html', 2000)");
    let first = Recording::during(&mut browser, &[], work);
    let chunks = first.chunks();
    let unnamed = stacks(&chunks).flatten().filter(|frame| frame.is_unnamed_native());
    let known = BTreeMap::from_iter(unnamed.map(|frame| (frame.location(), frame.category)));

    let mut files =
        fs::read_dir(first.path.with_file_name("cache")).unwrap().map(|file| file.unwrap().path());
    let file = files.find(|file| file.to_string_lossy().contains(".functions")).unwrap();
    let marked = fs::read_to_string(&file).unwrap().replace(r#""hint":""#, r#""hint":"cached"#);
    fs::write(file, marked).unwrap();
    fs::remove_file(&first.path).unwrap();
    let chunks = Recording::during_in(first._folder, &mut browser, &[], work).chunks();
    let cached =
        Vec::from_iter(stacks(&chunks).flatten().filter(|frame| frame.hint.starts_with("cached")));
    assert!(cached.iter().any(|frame| frame.category == Some(Category::Layout)));
    for frame in cached {
        assert!(
            known.get(&frame.location()).is_none_or(|known| *known == frame.category),
            "{frame:?}"
        );
    }
}
