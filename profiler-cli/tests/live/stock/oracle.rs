//! V8's own CpuProfiler, as the truth about names and times.

use crate::support::stock::{Stock, Tab};
use renderprof_core::profile::Frame;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// A name, a URL without its query, a line and a column.
pub type Function = (String, String, u32, u32);

pub fn function_of(frame: &Frame) -> Function {
    (frame.name.clone(), frame.url.clone(), frame.line, frame.column)
}

pub fn start(browser: &mut Stock, tab: &Tab) {
    browser.call(Some(tab), "Profiler.enable", json!({}));
    browser.call(Some(tab), "Profiler.setSamplingInterval", json!({"interval": 1000}));
    browser.call(Some(tab), "Profiler.start", json!({}));
}

pub struct Profile {
    pub functions: BTreeSet<Function>,
    /// Each sample's innermost function.
    pub samples: Vec<Function>,
}

pub fn stop(browser: &mut Stock, tab: &Tab) -> Profile {
    let profile = browser.call(Some(tab), "Profiler.stop", json!({}))["profile"].take();
    let nodes = profile["nodes"].as_array().unwrap();
    let id = |id: &Value| id.as_u64().unwrap();
    let (mut functions, mut parents) = (BTreeMap::new(), BTreeMap::new());
    for node in nodes {
        let frame = &node["callFrame"];
        let text = |field: &str| frame[field].as_str().unwrap();
        let from_one = |field: &str| (frame[field].as_i64().unwrap() + 1) as u32;
        // The others are builtins, RegExps, bindings and such buckets as `(program)`.
        if text("scriptId") != "0" {
            let url = text("url").split(['?', '#']).next().unwrap().to_owned();
            let function = (
                text("functionName").to_owned(),
                url,
                from_one("lineNumber"),
                from_one("columnNumber"),
            );
            functions.insert(id(&node["id"]), function);
        }
        let children = node["children"].as_array().into_iter().flatten();
        parents.extend(children.map(|child| (id(child), id(&node["id"]))));
    }
    // The list of samples also has an entry for each deoptimization, which is no tick of the timer.
    let ticks = nodes.iter().flat_map(|node| (0..id(&node["hitCount"])).map(|_| &node["id"]));
    let samples = ticks.filter_map(|leaf| {
        let mut callers = std::iter::successors(Some(id(leaf)), |node| parents.get(node).copied());
        callers.find_map(|node| functions.get(&node).cloned())
    });
    Profile { samples: samples.collect(), functions: functions.values().cloned().collect() }
}
