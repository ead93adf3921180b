//! Makes the captures that the daemon's tests replay.

#[path = "../../../../profiler-daemon/tests/captures/capture.rs"]
mod format;

use super::for_each_build;
use crate::{
    stock::oracle,
    support::{self, helper, settings, stock::Stock, web},
};
use format::{BLOCK_BYTES, CACHED_PARTS, Capture, CapturedMapping, Drain, Executable};
use prost::Message;
use renderprof_core::profile::Chunk;
use renderprof_daemon::{
    capture,
    event::{Event, Identity, Pace, RawSample},
    names::native::{Elf, holds_chrome},
    pipeline::Pipeline,
    process::{Backing, LiveHost, Memory, ProcDir, Scope, SharedHost},
    profiler::filter_changes,
};
use renderprof_ebpf::{HAS_BYTECODE, HAS_FUNCTION, IS_IDENTIFIED};
use renderprof_helper::CHROME_MARK;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    os::unix::fs::FileExt,
    sync::{Arc, Mutex},
};
use tempfile::TempDir;
use zerocopy::IntoBytes;

/// Each function called `fresh` runs once, and so in the interpreter.
const WORK: &str = "
    globalThis.kept ??= [];
    for (const end = performance.now() + 150; performance.now() < end;) {
        kept.push((0, eval)(`(function fresh(n) { while (--n % 977); }) // ${kept.length}`));
        kept.at(-1)(977);
    }
    frames[0].work(700).then(() => frames[1].run(frames[1].nested, 200, 300))";
const SYMBOL_BYTES: usize = 24;

/// Keeps each block that is read.
struct Watched(File, Arc<Mutex<BTreeMap<u64, Vec<u8>>>>);

impl Memory for Watched {
    fn read_into(&self, address: u64, bytes: &mut [u8]) -> bool {
        let end = address.saturating_add(bytes.len() as u64);
        for start in (address - address % BLOCK_BYTES..end).step_by(BLOCK_BYTES as usize) {
            let mut block = vec![0; BLOCK_BYTES as usize];
            if self.0.read_into(start, &mut block) {
                self.1.lock().unwrap().insert(start, block);
            }
        }
        self.0.read_into(address, bytes)
    }
}

/// As the sampler wrote it.
fn record_of(sample: &RawSample) -> Vec<u8> {
    let (mut record, kernel) =
        (sample.header.as_bytes().to_vec(), usize::from(sample.header.kernel_frames));
    record.extend(sample.addresses[..kernel].as_bytes());
    for (depth, &address) in sample.user_addresses().iter().enumerate() {
        let Some(function) = sample.functions.iter().find(|function| function.depth == depth)
        else {
            record.extend(address.as_bytes());
            continue;
        };
        let (flag, words) = match function.identity {
            Identity::Words(words) => (0, words),
            Identity::Known(it) => (IS_IDENTIFIED, [it.shared, it.id.script, it.id.literal, 0]),
        };
        let flags = HAS_FUNCTION | flag | (HAS_BYTECODE * u64::from(function.has_bytecode));
        record.extend([(address | flags).as_bytes(), words.as_bytes()].concat());
    }
    [&record, sample.trailer.as_bytes(), sample.stack_copy.as_bytes()].concat()
}

/// What is read of the file besides its tables: its headers, mark and version, the symbols of these
/// functions, and this code, which tells where V8 has copied its builtins to.
fn parts_of(
    file: &File,
    functions: &BTreeSet<u64>,
    builtins: &Value,
    leaves: &[&[u8]],
) -> BTreeMap<u64, Vec<u8>> {
    let (elf, mut parts) = (Elf::open(file).unwrap(), BTreeMap::new());
    let read = |offset: u64, length: u64| {
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, offset).map(|()| bytes).unwrap()
    };
    let number = |offset, length| {
        read(offset, length).iter().rev().fold(0, |all, it| all << 8 | u64::from(*it))
    };
    let (sections, count, names) = (number(40, 8), number(60, 2), number(62, 2));
    let names = sections + 64 * names;
    let headers = [
        (0, 64 + 56 * number(56, 2)),
        (sections, 64 * count),
        (number(names + 24, 8), number(names + 32, 8)),
    ];
    parts.extend(headers.map(|(offset, length)| (offset, read(offset, length))));
    let mut keep = |address: u64, length: u64| {
        parts.insert(elf.file_offset_of(address).unwrap(), elf.read(address, length).unwrap());
    };
    let (note, constants, symbols) =
        (elf.section(".note.gnu.build-id"), elf.section(".rodata"), elf.section(".dynsym"));
    if !note.is_empty() {
        keep(note.start, note.end - note.start);
    }
    keep(elf.find(constants.clone(), CHROME_MARK).next().unwrap(), CHROME_MARK.len() as u64);
    let table = elf.read(symbols.start, symbols.end - symbols.start).unwrap();
    for (index, symbol) in table.as_chunks::<SYMBOL_BYTES>().0.iter().enumerate() {
        let [name_and_kind, address, _]: [u64; 3] = zerocopy::transmute!(*symbol);
        if functions.contains(&address) {
            keep(symbols.start + (index * SYMBOL_BYTES) as u64, SYMBOL_BYTES as u64);
            let name = elf.section(".dynstr").start + u64::from(name_and_kind as u32);
            keep(name, 1 + memchr::memchr(0, &elf.read(name, 4096).unwrap()).unwrap() as u64);
        }
    }
    let ends = builtins
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| ["start", "end"].map(|end| it[0][end].as_u64().unwrap()));
    let (start, end) = (ends.clone().min().unwrap(), ends.max().unwrap());
    let code = elf.read(start, end - start).unwrap();
    for leaf in leaves.iter().filter(|leaf| leaf.iter().any(|byte| *byte != 0)) {
        memchr::memmem::find_iter(&code, leaf)
            .take(16)
            .for_each(|it| keep(start + it as u64, leaf.len() as u64));
    }
    parts
}

/// Samples the browser until `WORK` is done. Returns each drain's horizon and samples, and the busiest renderer.
fn sample(
    browser: &mut Stock,
    tab: &support::stock::Tab,
) -> (SharedHost, Vec<(u64, Vec<RawSample>)>, u32) {
    let (scope, cache) = (Scope::Tree { root: browser.process.pid() }, TempDir::new().unwrap());
    let capture = capture::Capture::open(helper(scope), 499, true).unwrap();
    let host: SharedHost = Arc::new(LiveHost::new(Arc::clone(&capture.helper)));
    let (mut drains, mut chunks) = (Vec::new(), Vec::<Chunk>::new());
    let mut pipeline = Pipeline::new(settings(scope, cache.path()), Arc::clone(&host));
    pipeline.prepare();
    capture.begin().unwrap();
    pipeline.scan();
    std::thread::scope(|scope| {
        let work = scope.spawn(|| browser.evaluate(tab, WORK));
        let mut is_last = false;
        while !is_last {
            if work.is_finished() {
                capture.stop();
            }
            let batch = capture.next_batch(Pace::Prompt).unwrap();
            let samples = batch.events.iter().filter_map(|event| match event {
                Event::Sample(sample) => Some(RawSample::clone(sample)),
                Event::Process { .. } => None,
            });
            drains.push((batch.horizon.0, samples.collect()));
            is_last = batch.is_last;
            let output = pipeline.feed(batch);
            capture.change_filter(&filter_changes(&output));
            chunks.extend(output.chunks);
        }
    });
    let mut threads = chunks.iter().flat_map(|chunk| chunk.threads());
    (host, drains, threads.find(|thread| thread.page == web::origin()).unwrap().process.pid)
}

/// With nothing that tells of the machine: no path, and no switch but the process's type.
fn describe(process: &ProcDir, drains: &[(u64, Vec<RawSample>)]) -> (Capture, File) {
    let (host, pid) = (&process.host, process.id.pid);
    let mappings = host.image(process.id).unwrap().mappings;
    let files =
        mappings.iter().filter_map(|it| Some((it.file_id()?.inode, process.open_mapped(it)?)));
    let (inode, executable) =
        files.max_by_key(|(_, file)| (holds_chrome(file), file.metadata().unwrap().len())).unwrap();
    let mut public_files = BTreeMap::from(
        ["stat", "statm"].map(|it| (it.to_owned(), host.public_file(pid, it).unwrap())),
    );
    let line =
        format!("chromium\0--type={}\0", process.command_line().unwrap().child_type.unwrap());
    public_files.insert("cmdline".into(), line.into());
    let in_kernel = drains
        .iter()
        .flat_map(|(_, samples)| samples)
        .flat_map(|it| &it.addresses[..it.header.kernel_frames.into()]);
    let in_kernel = BTreeSet::from_iter(in_kernel.flat_map(|address| [*address, address - 1]));
    let capture = Capture {
        pid,
        is_arm64: cfg!(target_arch = "aarch64"),
        origin: web::origin(),
        wall_offset: host.clock().wall_offset().0,
        drains: Vec::from_iter(drains.iter().map(|(horizon, samples)| Drain {
            horizon: *horizon,
            records: samples.iter().map(record_of).collect(),
        })),
        public_files,
        thread_names: process.thread_names(),
        mappings: Vec::from_iter(mappings.iter().map(|it| CapturedMapping {
            start: it.range.start,
            end: it.range.end,
            offset: it.offset,
            inode: it.file_id().map_or(0, |id| id.inode),
            file_name: it.file_name(),
        })),
        kernel_symbols: in_kernel
            .into_iter()
            .map(|it| (it, host.kernel_symbols(&[it]).remove(0)))
            .collect(),
        executable: Executable {
            inode,
            bytes: executable.metadata().unwrap().len(),
            build_id: Elf::open(&executable).unwrap().build_id_text(),
            ..Executable::default()
        },
        ..Capture::default()
    };
    (capture, executable)
}

#[test]
#[ignore = "writes into the repository"]
fn capture_builds() {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &[]);
        let tab = browser.open(&web::url("idle.html"));
        browser.evaluate(&tab, "embed('forms.html').then(() => embed('inlined.html'))");
        let worker = browser.attach_to_worker(&tab);
        [&tab, &worker].iter().for_each(|thread| oracle::start(&mut browser, thread));
        browser.evaluate(&tab, "frames[1].run(frames[1].nested, 1, 400)");
        (0..3).for_each(|_| _ = browser.evaluate(&tab, WORK));
        browser.call(Some(&tab), "HeapProfiler.collectGarbage", json!({}));
        let (host, mut drains, pid) = sample(&mut browser, &tab);
        let signal = |signal| kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
        signal(Signal::STOP);
        drains
            .iter_mut()
            .for_each(|(_, samples)| samples.retain(|sample| sample.header.pid == pid));

        // The names that the real executable and the real memory give are what a replay must give.
        let process = ProcDir::new(&host, pid);
        let ((mut capture, file), cache, blocks) =
            (describe(&process, &drains), TempDir::new().unwrap(), Arc::default());
        let watched = Arc::clone(&blocks);
        let memory = move || {
            Box::new(Watched(File::open(format!("/proc/{pid}/mem")).unwrap(), Arc::clone(&watched)))
                as _
        };
        let chunks =
            Arc::new(capture.clone()).replay_on(file.try_clone().unwrap(), cache.path(), memory);
        let (mappings, _) = process.mappings().unwrap();
        signal(Signal::CONT);

        capture.memory = blocks.lock().unwrap().clone();
        capture.executable.cached = Vec::from(CACHED_PARTS.map(|part| {
            let mut files = fs::read_dir(&cache).unwrap().map(|it| it.unwrap().path());
            fs::read_to_string(
                files.find(|it| it.to_str().unwrap().contains(&format!(".{part}-"))).unwrap(),
            )
            .unwrap()
        }));
        let tables: Value = serde_json::from_str(&capture.executable.cached[0]).unwrap();
        let functions = chunks
            .iter()
            .flat_map(|chunk| chunk.frames())
            .map(|it| it.address)
            .filter(|it| *it > 0);
        let is_generated = |it: &&RawSample| {
            it.user_addresses()
                .first()
                .and_then(|leaf| mappings.find(*leaf))
                .is_some_and(|it| it.backing == Backing::Anonymous)
        };
        let leaves = drains
            .iter()
            .flat_map(|(_, samples)| samples)
            .filter(is_generated)
            .map(|it| &it.header.leaf.code[..]);
        capture.executable.parts = parts_of(
            &file,
            &functions.collect(),
            &tables["builtins"]["code"],
            &Vec::from_iter(leaves),
        );
        let theirs = [&tab, &worker]
            .into_iter()
            .flat_map(|thread| oracle::stop(&mut browser, thread).functions);
        capture.v8s_functions = theirs
            .map(|(name, url, line, column)| format!("{name} {url}:{line}:{column}"))
            .collect();

        let path = |ending| {
            support::repository()
                .join(format!("profiler-daemon/tests/captures/builds/{}.{ending}", build.name))
        };
        fs::write(path("zst"), zstd::encode_all(&*capture.encode_to_vec(), 19).unwrap()).unwrap();
        fs::write(path("txt"), format::names(&chunks)).unwrap();
        format::assert_same_names(
            &Arc::new(capture).replay(),
            &format::names(&chunks),
            &build.name,
        );
    });
}
