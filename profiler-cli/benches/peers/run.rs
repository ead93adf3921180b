//! One run of one profiler on one page.

use crate::{
    meter::{self, Cost},
    support::{
        self, browser,
        build::Build,
        process::cpu_seconds_of_threads,
        renderprof,
        stock::{Stock, Tab},
        succeed,
    },
    tools::Tool,
};
use renderprof_core::profile::FrameKind;
use serde_json::{Value, json};
use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Stdio,
    thread,
    time::{Duration, Instant},
};
use tempfile::TempDir;

const RENDERERS: usize = 50;
/// Each page sets `sink` as it works. `pace()` is how often, in a second.
const PACE: &str = "{
    let first, last, count = 0;
    Object.defineProperty(window, 'sink', { set() { last = performance.now(); first ??= last; count++; } });
    window.pace = () => count > 1 ? 1000 * (count - 1) / (last - first) : 0;
}";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Page {
    Typescript,
    Layout,
    Churn,
    /// Each runs acorn and marked.
    Renderers,
}

#[derive(Default)]
pub struct Outcome {
    pub cost: Cost,
    pub output_megabytes: f64,
    pub seconds_to_answer: f64,
    /// Of the frames of script.
    pub percent_named: Option<f64>,
    pub pace: Option<f64>,
}

/// All tabs are open before any is busy.
fn load(browser: &mut Stock, page: Page, v8_rate: Option<u32>) -> Vec<Tab> {
    let (sites, file) = match page {
        Page::Typescript => (1, "typescript"),
        Page::Layout => (1, "layout"),
        Page::Churn => (1, "churn"),
        Page::Renderers => (RENDERERS, "parsers"),
    };
    let tabs = browser.open_sites(sites);
    for tab in &tabs {
        browser.call(Some(tab), "Page.addScriptToEvaluateOnNewDocument", json!({"source": PACE}));
        if let Some(rate) = v8_rate {
            browser.call(Some(tab), "Profiler.enable", json!({}));
            browser.call(
                Some(tab),
                "Profiler.setSamplingInterval",
                json!({"interval": 1_000_000 / rate}),
            );
            browser.call(Some(tab), "Profiler.start", json!({}));
        }
    }
    browser.embed(&tabs, &format!("{file}.html"));
    tabs
}

/// Its sampling thread. What its signal handler and `stop` take on the page's own thread is not seen.
fn stop_v8(browser: &mut Stock, tabs: &[Tab], pids: &[u32]) -> Outcome {
    let seconds = pids.iter().map(|pid| cpu_seconds_of_threads(*pid, "v8:ProfEvntProc")).sum();
    let profiles =
        tabs.iter().map(|tab| browser.call(Some(tab), "Profiler.stop", json!({})).to_string());
    let output_megabytes = profiles.map(|profile| profile.len() as f64 / 1e6).sum();
    Outcome { cost: Cost { seconds, ..Cost::default() }, output_megabytes, ..Outcome::default() }
}

fn percent_named(stacks: &Path) -> f64 {
    let copy = stacks.with_extension("rprof");
    succeed(renderprof().arg("export").arg(stacks).args(["--format", "rprof", "-o"]).arg(&copy));
    let (mut named, mut all) = (0, 0);
    for frame in support::stacks(&support::chunks(&copy)).flatten() {
        let is_named = matches!(frame.kind, FrameKind::Javascript | FrameKind::Regexp);
        named += u64::from(is_named);
        all += u64::from(is_named || frame.lacks_function_name());
    }
    100.0 * named as f64 / all as f64
}

fn name_stacks(tool: Tool, folder: &Path, recording: Cost, stopped: Instant) -> Outcome {
    let (mut cost, mut stacks) = (recording, folder.join("output"));
    let output_megabytes = stacks.metadata().unwrap().len() as f64 / 1e6;
    for step in tool.later_steps() {
        stacks = folder.join("stacks");
        let mut command = browser::command(&step);
        command.current_dir(folder).env("HOME", folder).stderr(Stdio::null());
        let mut child = command.stdout(File::create(&stacks).unwrap()).spawn().unwrap();
        cost = cost.then(meter::watch(child.id()));
        assert!(child.wait().unwrap().success(), "{step:?}");
    }
    let seconds_to_answer = stopped.elapsed().as_secs_f64();
    Outcome {
        cost,
        output_megabytes,
        seconds_to_answer,
        percent_named: Some(percent_named(&stacks)),
        pace: None,
    }
}

pub fn once(tool: Tool, page: Page, rate: u32, length: Duration) -> Outcome {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    let flags = tool.v8_flags(folder.path());
    let js_flags = format!("--js-flags=--expose-gc {}", flags.as_deref().unwrap_or_default());
    let switches = [&*js_flags, flags.as_ref().map_or("", |_| "--no-sandbox")]
        .into_iter()
        .chain(browser::NO_BACKGROUND);
    let switches = Vec::from_iter(switches.filter(|switch| !switch.is_empty()));
    let mut browser =
        Stock::start_under(tool.wrapper(rate, folder.path()), &Build::installed(), &switches);
    let pid = browser.process.pid();
    let meter = thread::spawn(move || meter::watch(pid));
    let tabs = load(&mut browser, page, (tool == Tool::V8).then_some(rate));
    thread::sleep(length);

    // Taking the frame out stops its work.
    let read =
        "{ const pace = frames[0]?.pace() ?? 0; document.querySelector('iframe').remove(); pace }";
    let pace: f64 = tabs.iter().filter_map(|tab| browser.evaluate(tab, read).as_f64()).sum();
    let processes =
        browser.call(None, "SystemInfo.getProcessInfo", json!({}))["processInfo"].take();
    let pid_of = |process: &Value| process["id"].as_u64().unwrap() as u32;
    let (pids, stopped) =
        (Vec::from_iter(processes.as_array().unwrap().iter().map(pid_of)), Instant::now());
    let of_v8 = (tool == Tool::V8).then(|| stop_v8(&mut browser, &tabs, &pids));
    let of_v8 = of_v8
        .map(|outcome| Outcome { seconds_to_answer: stopped.elapsed().as_secs_f64(), ..outcome });
    browser.send(None, "Browser.close", json!({}));
    let recording = meter.join().unwrap();
    assert!(browser.process.wait().success(), "{}", browser.process.log());
    let outcome = match tool {
        Tool::None | Tool::V8 => of_v8.unwrap_or_default(),
        _ => name_stacks(tool, folder.path(), recording, stopped),
    };
    pids.iter().for_each(|pid| _ = fs::remove_file(format!("/tmp/perf-{pid}.map")));
    Outcome { pace: Some(pace).filter(|pace| *pace > 0.0), ..outcome }
}
