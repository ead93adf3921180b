//! Files from other projects, which are not part of this one. The tests run when
//! `RENDERPROF_OUTSIDE_FILES` names a folder that holds them: see `docs/development.md`.

use renderprof_core::{format::perf_script, profile::Redactor};
use renderprof_daemon::{
    clock::{Clock, MonotonicNs},
    names::v8_files::{LoggedCode, Lookup, jitdump::Jitdump, perf_map::PerfMap},
};
use std::{
    env,
    fs::{self, File},
    io::BufReader,
    path::{Path, PathBuf},
    process::Command,
};

fn path(name: &str) -> PathBuf {
    Path::new(
        &env::var_os("RENDERPROF_OUTSIDE_FILES").expect("RENDERPROF_OUTSIDE_FILES is not set"),
    )
    .join(name)
}

fn loads(file: File) -> (Vec<LoggedCode>, Jitdump) {
    let (mut dump, mut loads) = (Jitdump::new(file, Clock::SYSTEM), Vec::new());
    dump.advance(MonotonicNs::MAX, &mut |code| loads.push(code.clone()));
    assert_eq!(dump.damaged, 0);
    (loads, dump)
}

#[test]
#[ignore = "needs other projects' files"]
fn parca_agents_perf_maps() {
    let read = |name| {
        let (mut map, mut entries) =
            (PerfMap::new(File::open(path(name)).unwrap(), Clock::SYSTEM), 0);
        map.advance(MonotonicNs::MAX, &mut |_| entries += 1);
        (entries, map)
    };
    let (entries, map) = read("perfmap/nodejs-perf-map");
    let Lookup::Found(code) = map.code.find(0x4edd_4f16, MonotonicNs::MAX) else { panic!() };
    assert_eq!(
        (entries, map.damaged, &*code.name),
        (28, 0, &b"LazyCompile:~remove internal/linkedlist.js:15"[..])
    );
    let (entries, map) = read("perfmap/nodejs-perf-map-regression");
    assert_eq!((entries, map.damaged), (2, 1));
}

#[test]
#[ignore = "needs other projects' files"]
fn parcas_node_jitdump() {
    let file = tempfile::tempfile().unwrap();
    let unpacked = Command::new("zcat")
        .arg(path("jitdump/nodejs.dump.gz"))
        .stdout(file.try_clone().unwrap())
        .status();
    assert!(unpacked.unwrap().success());
    let (loads, dump) = loads(file);
    let add = loads.iter().find(|code| &*code.name == b"BytecodeHandler:Add").unwrap();
    let fib = loads.iter().filter(|code| String::from_utf8_lossy(&code.name).contains("fib "));
    assert_eq!(
        (loads.len(), dump.line_tables, loads.iter().filter(|code| code.is_handler()).count()),
        (1740, 16, 480)
    );
    assert_eq!((add.start, add.size, fib.count()), (0x55b8_f009_c340, 1036, 3));
}

#[test]
#[ignore = "needs other projects' files"]
fn parcas_php_jitdump() {
    let listed: serde_json::Value =
        serde_json::from_slice(&fs::read(path("jitdump/php.json")).unwrap()).unwrap();
    let to_code = |load: &serde_json::Value| LoggedCode {
        start: load["CodeAddr"].as_u64().unwrap(),
        size: load["CodeSize"].as_u64().unwrap(),
        name: load["Name"].as_str().unwrap().as_bytes().into(),
        line_table: None,
    };
    let expected: Vec<_> = listed["CodeLoads"].as_array().unwrap().iter().map(to_code).collect();
    assert_eq!(expected.len(), 39);
    assert_eq!(loads(File::open(path("jitdump/php.dump")).unwrap()).0, expected);
}

#[test]
#[ignore = "needs other projects' files"]
fn flame_graph_tools_perf_script_text() {
    for (name, samples, in_v8, first_depth) in [
        ("perf-js-stacks-01.txt", 2, 2, 18),
        ("system-wide.linux-perf.txt", 556, 0, 4),
        ("sourcepawn-jitdump.txt", 1, 0, 34),
    ] {
        let mut stacks = Vec::new();
        let input = BufReader::new(File::open(path("perf-script").join(name)).unwrap());
        let damage = perf_script::read(input, &Redactor::keep_everything(), &mut |chunk| {
            let describe = |sample| {
                (chunk.stack(&sample).len(), chunk.stack(&sample).any(|frame| frame.kind.is_v8()))
            };
            stacks.extend(chunk.samples().map(describe));
        });
        let found = (
            damage.unwrap().lines,
            stacks.len(),
            stacks.iter().filter(|(_, in_v8)| *in_v8).count(),
            stacks[0].0,
        );
        assert_eq!(found, (0, samples, in_v8, first_depth), "{name}");
    }
}
