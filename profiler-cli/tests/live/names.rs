//! What frames are called, and what is kept out of their names.

use crate::{
    Recording, node, open_folder,
    support::{browser, helper, renderprof, rows, self_samples, stacks, succeed, text, web},
};
use renderprof_core::profile::{FrameKind, Tier};
use renderprof_daemon::{
    capture::Capture,
    names::kernel::KernelNames,
    process::{LiveHost, Scope, SharedHost},
};
use renderprof_helper::MAX_KERNEL_ADDRESSES;
use std::{collections::BTreeSet, fs, process::Command, sync::Arc};

const HOSTILE_NAMES: [&str; 5] =
    ["x\n1000 10 BytecodeHandler:Fake", "a;b(<script>\x1b[2J", "*star", "two words:1:2", "é漢"];

fn assert_every_kind_is_named(v8_flags: &str) {
    let recording = Recording::of_page("kinds.html?token=SECRET#SECRET", v8_flags);
    let top = recording.ask(&["top"]);
    for name in ["get area", "set area", "countDown", "(regexp)", "inWorker", "inDataUrl"] {
        assert!(self_samples(&top, name) > 10, "{name} is missing from {top}");
    }
    let all_names: Vec<_> =
        top["rows"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect();
    for name in HOSTILE_NAMES {
        assert!(
            all_names.iter().any(|found| found.starts_with(name)),
            "{name:?} is not in {all_names:?}"
        );
    }
    let getter = rows(&top, "get area").next().unwrap();
    assert_eq!(
        (&getter["url"], &getter["line"], &getter["column"]),
        (&web::url("kinds.html").into(), &7.into(), &11.into())
    );
    assert_eq!(rows(&top, "inDataUrl").next().unwrap()["url"], "data:text/javascript");

    let chunks = recording.chunks();
    let frames: Vec<_> = chunks.iter().flat_map(|chunk| chunk.frames()).collect();
    let has = |kind, name: &str| {
        frames.iter().any(|frame| frame.kind == kind && frame.name.contains(name))
    };
    assert!(
        has(FrameKind::Builtin, "ToSorted")
            && has(FrameKind::Wasm, "countDown")
            && has(FrameKind::Handler, "")
    );
    assert!(has(FrameKind::Kernel, "syscall") && has(FrameKind::Native, "v8::internal::"));
    assert!(!has(FrameKind::Handler, "Fake"));
    assert!(!format!("{chunks:?}{}", recording.log).contains("SECRET"));

    let table = text(
        &succeed(
            renderprof().args(["top", "--limit", "0"]).arg(&recording.path).env("COLUMNS", "100"),
        )
        .stdout,
    );
    assert_eq!(table.lines().count(), all_names.len() + 2);
    assert!(!table.contains('\x1b') && table.lines().all(|line| line.chars().count() <= 100));
    let folded = text(
        &succeed(renderprof().args(["handlers", "--folded", "--show-all"]).arg(&recording.path))
            .stdout,
    );
    let counts =
        folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(counts.sum::<u64>(), top["samples"]);
}

#[test]
fn the_map_names_every_kind_of_code_and_gives_away_no_secret() {
    assert_every_kind_is_named(browser::MAP);
}

#[test]
fn the_jitdump_names_every_kind_of_code_and_gives_away_no_secret() {
    assert_every_kind_is_named(browser::DUMP);
}

#[test]
fn secrets_are_kept_when_asked_for() {
    let url = web::url("kinds.html?token=SECRET");
    let recording = Recording::of(&["--duration", "3s", "--no-redact"], |folder| {
        browser::with_flags(browser::SHELL, browser::BOTH, folder, &url)
    });
    let top = recording.ask(&["top"]);
    assert_eq!(rows(&top, "get area").next().unwrap()["url"], url);
    assert!(self_samples(&top, "/(a|b)*[^ab]SECRET/") > 0, "{top}");
}

#[test]
fn the_jitdump_gives_the_hot_line_and_a_function_has_one_row_for_its_tiers() {
    let recording = Recording::of_page("deep.html#0", browser::BOTH);
    let lines = recording.ask(&["top", "--by", "line"]);
    let hottest = lines["rows"].as_array().unwrap().iter().find(|row| row["kind"] == "javascript");
    assert!(hottest.is_some_and(|row| row["name"] == "spin" && row["line"] == 6), "{lines}");

    let top = Recording::of_page("parsers.html", browser::BOTH).ask(&["top"]);
    let mut most_tiers = 0;
    let mut places = BTreeSet::new();
    for row in top["rows"].as_array().unwrap().iter().filter(|row| row["line"].is_u64()) {
        let tiers = row["tiers"].as_object().into_iter().flatten();
        let counts: Vec<_> = tiers.map(|(_, samples)| samples.as_u64().unwrap()).collect();
        assert_eq!(counts.iter().sum::<u64>(), row["self"]);
        most_tiers = most_tiers.max(counts.len());
        let place = ["name", "url", "line", "column"].map(|field| row[field].to_string());
        assert!(row["url"] == "" || places.insert(place), "{row}");
    }
    assert!(most_tiers >= 3, "{top}");
}

#[test]
fn node_gets_handlers_and_native_names() {
    let recording = Recording::of(&["--all-processes"], |_| node(browser::DUMP, "hot", 2));
    let top = recording.ask(&["top"]);
    assert!(self_samples(&top, "hot") > 1000, "{top}");
    let handlers = recording.ask(&["handlers"]);
    assert!(
        self_samples(&handlers, "MulSmi") > 10 && self_samples(&handlers, "JumpLoop") > 10,
        "{handlers}"
    );

    let chunks = recording.chunks();
    let hot: Vec<_> =
        stacks(&chunks).filter(|stack| stack.iter().any(|frame| frame.name == "hot")).collect();
    let tiers: BTreeSet<_> = hot.iter().flatten().filter_map(|frame| frame.tier).collect();
    assert_eq!(tiers, BTreeSet::from([Tier::Interpreted]));
    assert!(hot.iter().flatten().any(|frame| frame.name == "node::Start"));
}

#[test]
fn collection_and_compiling_have_their_buckets_where_a_binary_has_symbols() {
    let script =
        "for (let i = 0; i < 30000; i++) globalThis.keep = [eval(`() => ${i}`)(), new Array(9000)]";
    let recording =
        Recording::of(&["--all-processes"], |_| ["node", "-e", script].map(Into::into).into());
    let handlers = recording.ask(&["handlers", "--show-all"]);
    assert!(
        self_samples(&handlers, "[gc]") > 5 && self_samples(&handlers, "[compiler]") > 5,
        "{handlers}"
    );
    assert!(self_samples(&recording.ask(&["top"]), "[gc]") > 5);
}

#[test]
fn each_cause_of_missing_names_has_its_own_diagnosis() {
    for (v8_flags, advice) in [
        ("", "V8 writes no names"),
        ("--perf-basic-prof-only-functions", "remove --perf-basic-prof-only-functions"),
    ] {
        let url = web::url("shares.html");
        let recording = Recording::of(&["--duration", "3s", "--no-heap"], |folder| {
            browser::with_flags(browser::SHELL, v8_flags, folder, &url)
        });
        let line = recording.log.lines().find(|line| line.contains(advice));
        assert!(line.is_some_and(|line| line.contains("%)")), "{}", recording.log);
    }
}

#[test]
fn a_stripped_program_is_named_from_a_folder_of_symbols_even_if_it_is_another_users() {
    let folder = open_folder();
    let build =
        "echo 'void spin(void) { for (;;); } int main(void) { spin(); }' | cc -xc -o spin - &&
        mkdir -m 700 symbols && objcopy --only-keep-debug spin symbols/any-name && strip spin &&
        chown -R nobody symbols";
    succeed(Command::new("sh").args(["-c", build]).current_dir(&folder));
    let symbols = format!("--symbols={}/symbols", folder.path().display());
    for (option, name) in [("--no-heap", "[native code]"), (&symbols, "spin")] {
        let recording = Recording::of(&["--duration=1s", "--all-processes", option], |_| {
            vec![folder.path().join("spin").into()]
        });
        assert_eq!(recording.ask(&["top"])["rows"][0]["name"], name);
    }
}

#[test]
fn kernel_functions_that_are_asked_for_together_get_the_names_in_kallsyms() {
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap();
    let functions =
        symbols.lines().filter_map(|line| line.split_once(" t ").or(line.split_once(" T ")));
    let functions = functions.filter(|(_, name)| name.starts_with("tcp_") && !name.contains('\t'));
    let functions =
        functions.map(|(address, name)| (u64::from_str_radix(address, 16).unwrap(), name));
    let functions = Vec::from_iter(functions.take(2 * MAX_KERNEL_ADDRESSES + 1));
    assert_eq!(functions.len(), 2 * MAX_KERNEL_ADDRESSES + 1);

    let capture = Capture::open(helper(Scope::Host), 99, true).unwrap();
    let host: SharedHost = Arc::new(LiveHost::new(Arc::clone(&capture.helper)));
    // `function_at` asks again for what is missing, which would hide a batch that failed.
    let addresses = Vec::from_iter(functions.iter().map(|(address, _)| *address));
    let symbols = host.kernel_symbols(&addresses);
    assert_eq!(
        Vec::from_iter(symbols.iter().filter_map(|symbol| symbol.split('+').next())),
        Vec::from_iter(functions.iter().map(|(_, name)| *name))
    );

    let mut names = KernelNames::new(host);
    let nameless = 8;
    names.learn([nameless].into_iter().chain(addresses));
    for (address, name) in functions {
        assert_eq!(names.function_at(address).as_deref(), Some(name));
    }
    assert_eq!(names.function_at(nameless), None);
}
