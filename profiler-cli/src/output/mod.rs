//! How results look: on standard output as tables or JSON, with notes on standard error.

pub mod comparison;
pub mod deopts;
pub mod file;
pub mod formats;
pub mod ranking;
pub mod table;

use renderprof_core::{
    profile::{Frame, FrameKind, Process, UnixNs},
    text::{counted, percent, printable},
};
use renderprof_proto::{Build, Diagnosis, FailedCheck, NameSource};
use renderprof_query::{Coverage, Summary, time_text::rfc3339};
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::{
    collections::BTreeSet,
    io::{self, Write},
    ops::Range,
};

/// A line on standard error. Unlike `eprintln!`, it survives that being closed.
pub fn note(text: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", printable(text.as_ref()));
}

pub fn note_coverage(coverage: &Coverage) {
    coverage.notes.iter().for_each(note);
}

pub fn print(text: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(text.as_ref()))
}

/// One line of JSON.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_string(value)?;
    // JSON allows these raw inside strings, but a terminal may obey them.
    let mut line = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}' => line.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => line.push(character),
        }
    }
    writeln!(io::stdout(), "{line}")
}

/// A dash when the source does not say how long its samples are.
pub fn cpu_time(nanoseconds: u64) -> String {
    match nanoseconds {
        0 => "-".to_owned(),
        1..1_000_000_000 => format!("{:.0} ms", nanoseconds as f64 / 1e6),
        _ => format!("{:.2} s", nanoseconds as f64 / 1e9),
    }
}

/// The field names are a stable interface.
pub fn gaps_json(gaps: &[Range<UnixNs>]) -> Vec<Value> {
    gaps.iter()
        .map(|gap| json!({"start_time": rfc3339(gap.start), "end_time": rfc3339(gap.end)}))
        .collect()
}

/// The field names are a stable interface.
pub fn function_json(function: &Frame) -> Value {
    let known = |number: u32| Some(number).filter(|number| *number > 0);
    json!({
        "name": function.row_name(),
        "url": function.url,
        "line": known(function.line),
        "column": known(function.column),
        "kind": Some(function.kind).filter(|kind| *kind != FrameKind::Unknown),
    })
}

pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// An object with the items under `name`, and with what the answer lacks.
pub fn print_list_json(name: &str, items: Value, coverage: &Coverage) -> io::Result<()> {
    let mut answer = partial_json(coverage);
    answer.insert(name.into(), items);
    answer.insert("gaps".into(), gaps_json(&coverage.gaps).into());
    answer.insert("notes".into(), json!(Vec::from_iter(&coverage.notes)));
    print_json(&answer)
}

/// Whether an answer of several daemons is whole. The field names are a stable interface.
pub fn partial_json(coverage: &Coverage) -> Map<String, Value> {
    let fields =
        |hosts| [("partial", json!(coverage.lacks_a_host())), ("missing_hosts", json!(hosts))];
    let fields = coverage.missing_hosts.iter().flat_map(fields);
    fields.map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Makes the cells of a column of hosts, which is empty if they are all one.
pub fn hosts_if_several<'a>(hosts: impl Iterator<Item = &'a str>) -> impl Fn(&str) -> String {
    let are_several = BTreeSet::from_iter(hosts.filter(|host| !host.is_empty())).len() > 1;
    move |host| if are_several { host.to_owned() } else { String::new() }
}

/// The line above a table.
pub fn summary(Summary { totals, coverage, .. }: &Summary) -> String {
    let gaps = if coverage.gaps.is_empty() { "" } else { "; some of the range was not recorded" };
    let partial = match coverage.missing_hosts.as_ref().map_or(0, Vec::len) {
        0 => String::new(),
        hosts => format!("; partial, as {hosts} of the hosts failed or lag"),
    };
    let cpu = match totals.all.cpu_ns {
        0 => String::new(),
        nanoseconds => format!(", {} of CPU", cpu_time(nanoseconds)),
    };
    format!("{}{cpu}, {} lost{partial}{gaps}", counted(totals.all.samples, "sample"), totals.lost)
}

pub fn diagnosis(diagnosis: &Diagnosis, all_samples: u64) -> String {
    let Diagnosis { samples, message, .. } = diagnosis;
    format!("{} ({}): {message}", counted(*samples, "sample"), percent(*samples, all_samples))
}

/// The field names are a stable interface.
pub fn diagnoses_json(diagnoses: &[Diagnosis]) -> Value {
    let to_json = |Diagnosis { code, message, samples }: &Diagnosis| json!({"code": code, "message": message, "samples": samples});
    diagnoses.iter().map(to_json).collect()
}

/// The field names are a stable interface.
pub fn build_json(build: Option<&Build>) -> Value {
    let to_json = |Build { version, id, file_name }: &Build| json!({"version": version, "id": id, "file_name": file_name});
    build.map(to_json).into()
}

/// The field names are a stable interface.
pub fn failed_checks_json(checks: &[FailedCheck]) -> Value {
    let to_json = |FailedCheck { layer, check, message }: &FailedCheck| json!({"layer": layer, "check": check, "message": message});
    checks.iter().map(to_json).collect()
}

/// Where a process's JavaScript gets its names.
pub fn name_sources(files: &[NameSource], layers: &[impl AsRef<str>]) -> Vec<String> {
    let heap = layers.iter().any(|layer| layer.as_ref() == "functions").then(|| "heap".to_owned());
    heap.into_iter().chain(files.iter().map(|file| file.format.clone())).collect()
}

/// Without those that every process has.
pub fn own_labels(process: &Process) -> String {
    Vec::from_iter(process.own_labels().map(|(key, value)| format!("{key}={value}"))).join(" ")
}
