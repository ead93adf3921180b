//! What the page knows before it has any data, and what it shows first.

use renderprof_core::{
    analysis::{Selection, top::Grouping},
    profile::{Process, Thread},
};
use renderprof_daemon::{clock::Clock, service::Address};
use renderprof_query::{Backend, Source, time_text};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

/// Those that users have set, with `job` first.
pub fn own_label_keys<'a>(threads: impl Iterator<Item = &'a Thread>) -> Vec<&'a str> {
    let keys = threads.flat_map(|thread| thread.process.own_labels().map(|(key, _)| key));
    let mut keys = Vec::from_iter(BTreeSet::from_iter(keys));
    keys.sort_by_key(|key| *key != "job");
    keys
}

/// What tells most about whose CPU it is: a label of the user's with several values, else the pod, the host or the page.
pub fn usual_split<'a>(threads: impl Iterator<Item = &'a Thread> + Clone) -> Grouping {
    let mut values = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (key, value) in threads.clone().flat_map(|thread| &thread.process.labels) {
        values.entry(key).or_default().insert(value);
    }
    let mut keys =
        own_label_keys(threads).into_iter().chain([Process::POD_LABEL, Process::HOST_LABEL]);
    let telling = keys.find(|key| values.get(key).is_some_and(|values| values.len() > 1));
    telling.map_or(Grouping::Page, |key| Grouping::Label(key.to_owned()))
}

fn title(source: &Source) -> String {
    match source.file().and_then(Path::file_name) {
        Some(name) if name != "-" => name.to_string_lossy().into_owned(),
        _ => source.name(),
    }
}

fn common(sources: &[Source], selection: &Selection) -> Value {
    let Selection { since, until, pids, tid, pages, labels, category, task } = selection;
    let (zone, offset) = time_text::zone(Clock::SYSTEM.wall_time());
    json!({
        "titles": Vec::from_iter(sources.iter().map(title)),
        "grows": sources.iter().any(|source| source.file().is_none()),
        "zone": {"name": zone, "offset": offset},
        "given": {
            "since": since.map(|it| it.microseconds()),
            "until": until.map(|it| it.microseconds() + i64::from(it.0 % 1000 > 0)),
            "filter": {"pages": pages, "pids": pids, "tid": tid, "labels": labels, "category": category.map(|it| it.word()), "task": task},
        },
    })
}

/// `given` is what the command line has selected, and `words` are its options that name the source.
pub fn of_server(sources: &[Source], given: &Selection, words: &[String]) -> Value {
    let mut start = common(sources, given);
    start["files"] =
        json!(Vec::from_iter(sources.iter().filter_map(Source::file).map(Path::to_string_lossy)));
    start["options"] = json!(words);
    start
}

/// A report may go anywhere, so its commands have no paths and no addresses.
pub fn of_report(source: &Source, view: &str) -> Value {
    let mut start = common(std::slice::from_ref(source), &source.selection);
    start["files"] = json!(Vec::from_iter(source.file().map(|_| title(source))));
    let mut options = match &source.backend {
        Backend::ClickHouse(_) => vec!["--clickhouse", "URL"],
        _ if source.is_fleet() => vec!["--servers", "FILE"],
        Backend::Daemons(one) if one.addresses != [Address::default()] => vec!["--server", "ADDR"],
        _ => Vec::new(),
    };
    options.extend(source.source_maps.iter().flat_map(|_| ["--source-maps", "DIR"]));
    options.extend(source.symbols.iter().flat_map(|_| ["--symbols", "DIR"]));
    options.extend(source.marker.iter().flat_map(|name| ["--marker", name]));
    (start["options"], start["view"]) = (json!(options), json!(view));
    start
}
