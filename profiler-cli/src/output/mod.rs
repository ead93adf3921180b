//! How results look: on standard output as tables or JSON, with notes on standard error.

pub mod deopts;
pub mod file;
pub mod ranking;
pub mod table;

use crate::source::{Absent, Reading};
use indexmap::IndexSet;
use jiff::{Timestamp, tz::TimeZone};
use renderprof_core::{
    analysis::Totals,
    profile::UnixNs,
    text::{counted, printable},
};
use renderprof_daemon::service::wire;
use renderprof_proto::{Build, Diagnosis, FailedCheck, NameSource, TimeRange};
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::{
    cell::RefCell,
    collections::BTreeSet,
    io::{self, Write},
    time::Duration,
};

tokio::task_local! {
    static COLLECTED: RefCell<IndexSet<String>>;
}

/// A line on standard error. Unlike `eprintln!`, it survives that being closed.
pub fn note(text: impl AsRef<str>) {
    if COLLECTED.try_with(|notes| notes.borrow_mut().insert(text.as_ref().to_owned())).is_err() {
        let _ = writeln!(io::stderr(), "{}", printable(text.as_ref()));
    }
}

/// Returns the distinct notes of the work, and does not print them.
pub async fn collect_notes<Outcome>(work: impl Future<Output = Outcome>) -> (Outcome, Vec<String>) {
    let with_notes = async { (work.await, Vec::from_iter(COLLECTED.with(RefCell::take))) };
    COLLECTED.scope(RefCell::default(), with_notes).await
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

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// A dash when the source does not say how long its samples are.
pub fn cpu_time(nanoseconds: u64) -> String {
    match nanoseconds {
        0 => "-".to_owned(),
        1..1_000_000_000 => format!("{:.0} ms", nanoseconds as f64 / 1e6),
        _ => format!("{:.2} s", nanoseconds as f64 / 1e9),
    }
}

pub fn rfc3339(time: UnixNs) -> String {
    timestamp(time).to_string()
}

pub fn local_second(time: UnixNs) -> String {
    local_time(time.floor(Duration::from_secs(1)))
}

pub fn local_time(time: UnixNs) -> String {
    timestamp(time)
        .to_zoned_datetime(TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S%.f")
        .to_string()
}

fn timestamp(time: UnixNs) -> Timestamp {
    // Every `i64` of nanoseconds is within jiff's range.
    Timestamp::from_nanosecond(time.0.into()).unwrap_or_default()
}

/// Such as `2h 5m`.
pub fn length(duration: Duration) -> String {
    let unit = if duration < Duration::from_secs(10) { 100 } else { 1000 };
    let rounded = (duration.as_millis() as i64 + unit / 2) / unit * unit;
    format!("{:#}", jiff::SignedDuration::from_millis(rounded))
}

/// `None` if there are none.
pub fn gaps(gaps: &[TimeRange]) -> Option<String> {
    let gaps: Vec<_> = gaps.iter().copied().map(wire::decode_range).collect();
    let (last, all) = (gaps.last()?, gaps.iter().map(|gap| gap.end.since(gap.start)).sum());
    let [start, end] = [last.start, last.end].map(local_second);
    Some(match gaps.len() {
        1 if last.start == UnixNs(0) => format!("all time before {end}"),
        1 => format!("a gap of {}, from {start} to {end}", length(all)),
        count => format!("{count} gaps of {} in all, the last from {start} to {end}", length(all)),
    })
}

pub fn note_gaps(unrecorded: &[TimeRange], note: impl FnOnce(String)) {
    if let Some(gaps) = gaps(unrecorded) {
        note(format!("not recorded: {gaps}"));
    }
}

/// The field names are a stable interface.
pub fn gaps_json(gaps: &[TimeRange]) -> Vec<Value> {
    let gaps = gaps.iter().copied().map(wire::decode_range);
    gaps.map(|gap| json!({"start_time": rfc3339(gap.start), "end_time": rfc3339(gap.end)}))
        .collect()
}

/// Whether an answer of several daemons is whole. The field names are a stable interface.
pub fn partial_json(absent: Option<&[Absent]>) -> Map<String, Value> {
    let fields = |absent: &[Absent]| {
        [("partial", json!(!absent.is_empty())), ("missing_hosts", json!(absent))]
    };
    absent.into_iter().flat_map(fields).map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Makes the cells of a column of hosts, which is empty if they are all one.
pub fn hosts_if_several<'a>(hosts: impl Iterator<Item = &'a str>) -> impl Fn(&str) -> String {
    let are_several = BTreeSet::from_iter(hosts.filter(|host| !host.is_empty())).len() > 1;
    move |host| if are_several { host.to_owned() } else { String::new() }
}

/// The line above a table.
pub fn summary(Reading { totals, absent, coverage, .. }: &Reading) -> String {
    let gaps = if coverage.gaps.is_empty() { "" } else { "; some of the range was not recorded" };
    let partial = match absent.as_ref().map_or(0, Vec::len) {
        0 => String::new(),
        hosts => format!("; partial, as {hosts} of the hosts failed or lag"),
    };
    let cpu = match totals.all.cpu_ns {
        0 => String::new(),
        nanoseconds => format!(", {} of CPU", cpu_time(nanoseconds)),
    };
    format!("{}{cpu}, {} lost{partial}{gaps}", counted(totals.all.samples, "sample"), totals.lost)
}

/// Says what limits the trust in a result.
pub fn note_caveats(totals: &Totals) {
    let share = |samples| percent(samples, totals.all.samples);
    if totals.all.samples > 0 && totals.in_v8 == 0 {
        note("no sample has a V8 frame with a name");
    }
    if totals.unnamed > 0 {
        note(format!(
            "unnamed: {} ({}), whose function or code is not known",
            counted(totals.unnamed, "sample"),
            share(totals.unnamed)
        ));
    }
    note_cut_stacks(totals);
}

pub fn note_cut_stacks(totals: &Totals) {
    if totals.cut > 0 {
        let share = percent(totals.cut, totals.all.samples);
        note(format!(
            "too deep: {} ({share}), with [stack cut] in place of the frames left out",
            counted(totals.cut, "stack")
        ));
    }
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
