//! Breaks each layer in turn, in ways that leave the browser running, and reads the answers.

use crate::{
    Recording, open_folder,
    support::{
        self, browser, build::Build, json, renderprof, rows, self_samples, stock::Stock, succeed,
        text, web,
    },
};
use renderprof_core::analysis::{
    Selection, Totals,
    top::{Grouping, Top},
};
use renderprof_daemon::{
    capture::Capture,
    event::{Event, Identity, Pace},
    pipeline::Pipeline,
    process::{LiveHost, Scope},
};
use serde_json::{Value, json};
use std::{fs, sync::Arc};
use tempfile::TempDir;

const ALL_LAYERS: [&str; 6] = ["handlers", "categories", "functions", "inlining", "pages", "tasks"];
const NAMELESS_ROWS: [&str; 4] =
    ["[unknown]", "[unnamed JIT code]", "[unnamed wasm code]", "[interpreted function]"];

/// A copy of the browser in which each text is replaced by another of its length.
struct Damaged {
    browser: Stock,
    recording: Recording,
    _folder: TempDir,
}

impl Damaged {
    fn run(changes: &[(&[u8], &[u8])], switches: &[&str]) -> Self {
        let (folder, original) = (open_folder(), Build::named("lambda-158"));
        succeed(
            std::process::Command::new("cp").arg("-aT").arg(&original.folder).arg(folder.path()),
        );
        let (program, mut bytes) =
            (folder.path().join("chromium"), fs::read(original.executable()).unwrap());
        for (old, new) in changes {
            let places = Vec::from_iter(memchr::memmem::find_iter(&bytes, old));
            assert!(!places.is_empty(), "no {}", text(old));
            places.into_iter().for_each(|place| bytes[place..][..old.len()].copy_from_slice(new));
        }
        fs::write(&program, bytes).unwrap();
        let mut browser = Stock::start(&Build::named(program.to_str().unwrap()), switches);
        let tab = browser.open(&web::url("parsers.html"));
        let recording = Recording::during(&mut browser, &[], |browser| {
            browser.evaluate(&tab, "new Promise((resolve) => setTimeout(resolve, 2500))");
        });
        Self { browser, recording, _folder: folder }
    }

    /// In percent of all samples.
    fn share(&self, by: &str, name: &str) -> u64 {
        let top = self.recording.ask(&["top", "--by", by]);
        100 * self_samples(&top, name) / top["samples"].as_u64().unwrap()
    }

    /// Also that `top` calls those samples unnamed that it shows in rows with no name.
    #[track_caller]
    fn assert_fails_alone(&self, layer: &str, check: &str, code: &str) -> Value {
        let pid = self.browser.process.pid().to_string();
        let doctor = || {
            let mut command = renderprof();
            command.args(["doctor", "--duration=1s", "--pid", &pid]);
            command
        };
        let findings = json(&mut doctor());
        let processes = findings["processes"].as_array().unwrap().iter();
        let renderer = processes.max_by_key(|process| process["samples"].as_u64()).unwrap();
        let others = Vec::from_iter(ALL_LAYERS.into_iter().filter(|other| *other != layer));
        let [failed] = &renderer["failed_checks"].as_array().unwrap()[..] else {
            panic!("{renderer}")
        };
        assert_eq!(
            [&renderer["layers"], &failed["layer"], &failed["check"]],
            [&json!(others), &json!(layer), &json!(check)]
        );
        assert!(
            renderer["diagnoses"].as_array().unwrap().iter().any(|it| it["code"] == code),
            "{renderer}"
        );

        let output = succeed(doctor().env("RENDERPROF_LOG", "debug"));
        let (report, log) = (text(&output.stdout), text(&output.stderr));
        let id = renderer["build"]["id"].as_str().unwrap();
        assert!(
            ["Chromium 158.0.", id, check].iter().all(|part| report.contains(part)),
            "{report}"
        );
        assert!(
            log.contains(&format!("check {check} failed")) && log.contains("FunctionLayout"),
            "{log}"
        );
        assert!(self.recording.log.contains(&format!("(check {check})")), "{}", self.recording.log);

        let top = self.recording.ask(&["top"]);
        assert_eq!(
            top["unnamed_samples"],
            NAMELESS_ROWS.iter().map(|name| self_samples(&top, name)).sum::<u64>()
        );
        assert!(rows(&top, "parse").any(|row| row["total"].as_u64() > Some(1000)), "{top}");
        renderer.clone()
    }
}

#[test]
fn without_builtins_functions_keep_their_names_and_what_they_call_is_unknown() {
    let flags = format!("--js-flags={}", browser::INTERPRETER_ONLY);
    let mut damaged =
        Damaged::run(&[(b"DeoptimizationEntry_Eager", b"DeoptimizationEntry_Early")], &[&flags]);
    assert!(damaged.share("category", "unknown") > 70 && damaged.share("category", "runtime") < 3);
    assert!(
        damaged.share("tier", "interpreted") > 70 && damaged.share("tier", "[no JavaScript]") < 15
    );
    assert!(
        damaged.share("handler", "[unknown]") > 70
            && damaged.share("handler", "[misattributed]") == 0
    );
    let cause_in = |recording: &Recording| {
        let output = renderprof().arg("handlers").arg(&recording.path).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        text(&output.stderr)
    };
    assert!(cause_in(&damaged.recording).contains("builtins were not found"));

    let tab = damaged.browser.open(&web::url("idle.html"));
    let blind = Recording::during(&mut damaged.browser, &["--no-heap"], |it| {
        _ = it.evaluate(&tab, "wait(1000)")
    });
    let top = blind.ask(&["top"]);
    assert!(
        10 * top["unnamed_samples"].as_u64().unwrap() > 8 * top["samples"].as_u64().unwrap(),
        "{top}"
    );
    assert!(cause_in(&blind).contains("builtins were not found"));
    drop(damaged);

    Damaged::run(&[(b"DeoptimizationEntry_Eager", b"DeoptimizationEntry_Early")], &[])
        .assert_fails_alone("handlers", "builtin-names", "no-builtins");
}

#[test]
fn without_trace_labels_cpp_has_no_category_and_doctor_counts_it_as_top_does() {
    let damaged = Damaged::run(&[(b"LocalFrameView::", b"LocalFrameLook::")], &[]);
    let renderer = damaged.assert_fails_alone("categories", "trace-labels", "no-categories");
    assert!(damaged.share("category", "unknown") > 5 && damaged.share("category", "runtime") < 5);
    assert!(damaged.share("category", "javascript") > 30);
    assert!(damaged.share("function", "[unknown]") > 3 && renderer["unnamed_samples"] != 0);
}

#[test]
fn without_runtime_functions_record_says_that_the_layer_failed() {
    let damaged = Damaged::run(&[(b"LoadIC_Miss", b"LoadIC_Mist")], &[]);
    damaged.assert_fails_alone("categories", "runtime-functions", "no-categories");
}

#[test]
fn without_translations_optimized_code_keeps_its_tier_and_says_what_it_lacks() {
    // The counts of the first four opcodes. The last is of a frame that these scripts never have.
    let counts = |last: u32| [6, 4, 3, last, 2, 1].map(u32::to_le_bytes).concat();
    let damaged = Damaged::run(&[(&counts(3), &counts(2))], &[]);
    damaged.assert_fails_alone("inlining", "operand-counts", "no-inlining");
    assert!(damaged.share("tier", "turbofan") + damaged.share("tier", "maglev") > 20);
    assert!(support::stacks(&damaged.recording.chunks()).flatten().all(|frame| !frame.inlined));
}

#[test]
fn without_security_tokens_a_renderers_only_page_is_still_known() {
    // This prints the agent cluster's id in them.
    let damaged = Damaged::run(&[(b"%016lX%016lX", b"%016lx%016lx")], &[]);
    damaged.assert_fails_alone("pages", "security-token", "no-pages");
    assert!(
        damaged.share("page", &web::origin()) > 80,
        "{}",
        damaged.recording.ask(&["top", "--by", "page"])
    );
}

/// No change to the file breaks this layer and leaves V8 whole, so the samples are changed.
#[test]
fn without_functions_scripts_are_unnamed_and_keep_their_category_and_page() {
    let (cache, mut browser) =
        (TempDir::new().unwrap(), Stock::start(&Build::named("lambda-158"), &[]));
    browser.open(&web::url("parsers.html"));
    let scope = Scope::Tree { root: browser.process.pid() };
    let capture = Capture::open(support::helper(scope), 999, true).unwrap();
    let host = Arc::new(LiveHost::new(Arc::clone(&capture.helper)));
    let mut pipeline = Pipeline::new(support::settings(scope, cache.path()), host);
    pipeline.prepare();
    capture.begin().unwrap();
    pipeline.scan();
    let (mut chunks, mut report) = (Vec::new(), None);
    while chunks.len() < 4 {
        let mut batch = capture.next_batch(Pace::Prompt).unwrap();
        for event in &mut batch.events {
            let Event::Sample(sample) = event else { continue };
            for function in &mut sample.functions {
                if let Identity::Words(words) = &mut function.identity {
                    words[1] = words[2];
                }
            }
        }
        let output = pipeline.feed(batch);
        chunks.extend(output.chunks);
        report = output.report.or(report);
    }

    let (report, everything, mut totals) =
        (report.unwrap(), Selection::default(), Totals::default());
    chunks.iter().for_each(|chunk| totals.add(chunk, &everything));
    let samples_of = |grouping, names: &[&str]| {
        let mut top = Top::new(grouping);
        chunks.iter().for_each(|chunk| top.add(chunk, &everything));
        let rows = top.all_rows().filter(|(subject, tally)| names.contains(&&*subject.name(tally)));
        rows.map(|(_, tally)| tally.own.samples).sum::<u64>()
    };
    assert_eq!(
        [report.samples.unnamed, totals.unnamed],
        [samples_of(Grouping::Function, &NAMELESS_ROWS); 2]
    );
    let half = totals.all.samples / 2;
    assert!(totals.unnamed > half && samples_of(Grouping::Tier, &["[no JavaScript]"]) < half);
    assert!(
        samples_of(Grouping::Category, &["javascript"]) > half
            && samples_of(Grouping::Page, &[&web::origin()]) > half
    );
    let renderer = report.processes.iter().max_by_key(|process| process.samples).unwrap();
    assert_eq!(renderer.layers, ["handlers", "categories", "pages", "tasks"]);
    assert_eq!(
        (&*renderer.failed_checks[0].check, &*renderer.diagnoses[0].code),
        ("function-cycle", "unknown-layout")
    );
}
