//! Source maps, V8's log, and the parsers of single lines.

use renderprof_core::{
    format::deopt_log::DeoptLog,
    profile::{Frame, Redactor, origin_of},
    source_maps::SourceMaps,
};
use renderprof_daemon::{
    fleet::clickhouse::RowReader,
    process::{CommandLine, Mapping, Mappings},
};
use renderprof_helper::{MappedCode, PodCgroup};
use std::{fs, io::Cursor};

fn redactor() -> Redactor {
    Redactor::with_key([1; 16])
}

pub fn source_map(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("app.js.map"), bytes).unwrap();
    let mut frames = ["a app.js:1:11", "b app.js:1:32", " app.js:2:1", "c app.js:3:7"]
        .map(|name| Frame::from_code_name(&format!("JS:~{name}"), &redactor()));
    let outcome = SourceMaps::index(folder.path()).unwrap().apply(frames.iter_mut(), &redactor());
    assert_eq!(outcome.scripts_mapped + outcome.complaints.len(), 1);
}

pub fn deopt_log(bytes: &[u8]) {
    let mut log = DeoptLog::new(redactor());
    String::from_utf8_lossy(bytes).lines().for_each(|line| _ = log.add(line));
    log.deopts().iter().for_each(|deopts| _ = deopts.summary());
}

/// Code names, symbols and URLs; a process's switches, cgroups and mappings; ClickHouse's rows.
pub fn names(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for frame in [Frame::from_code_name(&text, &redactor()), Frame::from_symbol(&text, "chrome")] {
        frame.location();
        frame.activity();
    }
    Frame::from_v8_name(&text, &redactor());
    Frame::from_name_and_place(&text, &redactor());
    redactor().words(&text);
    origin_of(&text);

    CommandLine::parse(bytes);
    PodCgroup::of(&text);
    let mut mappings = Mappings::default();
    for mapping in MappedCode::all_in(bytes).map(Mapping::from) {
        mappings.insert(mapping);
    }
    let ranges = Vec::from_iter(mappings.iter().map(|mapping| &mapping.range));
    assert!(ranges.is_sorted_by(|lower, higher| lower.end <= higher.start));
    _ = RowReader::new(Cursor::new(bytes.to_vec())).array(RowReader::text);
}
