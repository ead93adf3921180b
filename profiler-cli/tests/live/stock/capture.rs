//! Makes the snapshots that the daemon's heap tests read.

#[path = "../../../../profiler-daemon/tests/heap/snapshot.rs"]
#[allow(dead_code, reason = "the outcome matters to the readers only")]
mod snapshot;

use super::oracle;
use crate::{
    Recording,
    support::{self, build::Build, stock::Stock, web},
};
use renderprof_daemon::{
    capture::Capture,
    event::{Event, Identity, Pace, RawSample},
    names::heap::Layout,
    process::{Backing, LiveHost, Memory, ProcDir, Scope, SharedHost},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use snapshot::{PAGE_BYTES, Sample, Snapshot};
use std::{cell::RefCell, collections::BTreeMap, fs, ops::Range, rc::Rc, sync::Arc};

const WORK: &str = "frames[0].work(400).then(() => frames[1].run(frames[1].nested, 200, 100))";

/// Keeps each page that is read.
struct Watched(Box<dyn Memory>, Rc<RefCell<BTreeMap<u64, Vec<u8>>>>);

impl Memory for Watched {
    fn read_into(&self, address: u64, bytes: &mut [u8]) -> bool {
        let end = address.saturating_add(bytes.len() as u64);
        for start in (address - address % PAGE_BYTES..end).step_by(PAGE_BYTES as usize) {
            let mut page = vec![0; PAGE_BYTES as usize];
            if self.0.read_into(start, &mut page) {
                self.1.borrow_mut().insert(start, page);
            }
        }
        self.0.read_into(address, bytes)
    }
}

fn sample_of(raw: &RawSample) -> Sample {
    let (header, heap) = (raw.header, raw.header.heap);
    let functions = raw.functions.iter().map(|function| match function.identity {
        Identity::Words(words) => (function.depth, words),
        Identity::Known(_) => panic!("the sampler was given no layout"),
    });
    let depth = raw.functions.last().map_or(0, |outermost| outermost.depth + 1);
    Sample {
        pid: header.pid,
        tid: header.tid,
        thread_name: header.thread_name,
        sp: header.leaf.sp,
        cage: heap.cage,
        root: heap.root,
        context_map: heap.context_map,
        addresses: raw.user_addresses()[..depth].to_vec(),
        functions: functions.collect(),
    }
}

/// What `record` found in the executable.
fn cached_tables(recording: &Recording) -> Value {
    let files = fs::read_dir(recording.path.with_file_name("cache")).unwrap().flatten();
    let mut tables = files.filter(|file| file.file_name().to_string_lossy().contains(".tables"));
    serde_json::from_slice(&fs::read(tables.next().unwrap().path()).unwrap()).unwrap()
}

fn builtins(tables: &Value, pid: u32) -> Range<u64> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let first = maps.lines().find(|line| line.ends_with("/chromium")).unwrap();
    let base = u64::from_str_radix(first.split('-').next().unwrap(), 16).unwrap();
    let code = tables["builtins"]["code"].as_array().unwrap();
    let address = |builtin: &Value, end: &str| base + builtin[0][end].as_u64().unwrap();
    address(&code[0], "start")..address(&code[code.len() - 1], "end")
}

#[test]
#[ignore = "writes into the repository"]
fn capture_snapshots() {
    for build in Build::all_of("debian debian-older") {
        let mut browser = Stock::start(&build, &[]);
        let tab = browser.open(&web::url("idle.html"));
        browser.evaluate(&tab, "embed('forms.html').then(() => embed('inlined.html'))");
        let worker = browser.attach_to_worker(&tab);
        let threads = [&tab, &worker];
        threads.iter().for_each(|thread| oracle::start(&mut browser, thread));
        browser.evaluate(&tab, "frames[1].run(frames[1].nested, 1, 400)");
        let warm_up = Recording::during(&mut browser, &[], |browser| {
            (0..3).for_each(|_| _ = browser.evaluate(&tab, WORK));
        });
        let busiest =
            &warm_up.ask(&["top", "--by", "process", "--page", &web::origin()])["rows"][0];
        let (pid, tables) = (busiest["pid"].as_u64().unwrap() as u32, cached_tables(&warm_up));

        let capture = Capture::open(support::helper(Scope::Host), 499, true).unwrap();
        let host: SharedHost = Arc::new(LiveHost::new(Arc::clone(&capture.helper)));
        capture.begin().unwrap();
        browser.evaluate(&tab, WORK);
        let signal = |signal| kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
        signal(Signal::STOP);
        let events = capture.next_batch(Pace::Prompt).unwrap().events;
        let samples = events.iter().filter_map(|event| match event {
            Event::Sample(raw) if raw.header.pid == pid && !raw.functions.is_empty() => Some(raw),
            _ => None,
        });
        let (process, pages) = (ProcDir::new(&host, pid), Rc::default());
        let (mappings, _) = process.mappings().unwrap();
        let generated = mappings.iter().filter(|mapping| mapping.backing == Backing::Anonymous);
        let mut snapshot = Snapshot {
            origin: web::origin(),
            operand_counts: serde_json::from_value(tables["operand_counts"].clone()).unwrap(),
            builtins: builtins(&tables, pid),
            generated_code: generated.map(|mapping| mapping.range.clone()).collect(),
            samples: samples.map(|raw| sample_of(raw)).collect(),
            ..Snapshot::default()
        };
        snapshot.name_all(Watched(process.memory().unwrap(), Rc::clone(&pages)), Layout::default());
        snapshot.pages = pages.take();
        signal(Signal::CONT);

        let theirs = threads.iter().flat_map(|thread| oracle::stop(&mut browser, thread).functions);
        snapshot.functions = theirs.collect();
        let product = browser.call(None, "Browser.getVersion", json!({}))["product"].take();
        let major = product.as_str().unwrap().split(['/', '.']).nth(1).unwrap();
        let path = format!("profiler-daemon/tests/heap/snapshots/{major}.json.zst");
        let packed = zstd::encode_all(&*serde_json::to_vec(&snapshot).unwrap(), 19).unwrap();
        fs::write(support::repository().join(path), packed).unwrap();
    }
}
