//! How quickly files are imported, compared and viewed. Run it through `scripts/bench formats`
//! or `view`. It fails past its bounds.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a benchmark stops at the first surprise"
)]

#[path = "../tests/support/mod.rs"]
mod support;

use renderprof_core::{
    format::{
        import::{self, Contents},
        label, perf_script,
    },
    profile::{Chunk, FrameKind, Profile, ProfileSample, Redactor},
    store::Writer,
};
use serde_json::json;
use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    thread,
    time::Duration,
};
use support::{
    build::Build, median_seconds, process::Running, renderprof, stock::Stock, succeed, web,
};
use tempfile::TempDir;

/// Each with the fewest megabytes a second.
const FORMATS: [(&str, f64); 6] = [
    ("trace", 75.0),
    ("cpuprofile", 80.0),
    ("firefox", 35.0),
    ("folded", 380.0),
    ("perf script", 210.0),
    ("pprof, unpacked", 25.0),
];
const MAX_DIFF_SECONDS: f64 = 1.7;
const MAX_REPORT_MEGABYTES: f64 = 1.0;
const MAX_GROWTH: f64 = 13.0;

/// Records the TypeScript page into `rprof`.
fn record(folder: &Path, frequency: &str, length: Duration) -> Stock {
    let mut browser = Stock::start(&Build::installed(), &[]);
    let pid = browser.process.pid().to_string();
    let mut record = Running::start(renderprof().current_dir(folder).args([
        "record",
        "--frequency",
        frequency,
        "--pid",
        &pid,
        "-o",
        "rprof",
    ]));
    record.wait_for_log("recording");
    browser.open(&web::url("typescript.html"));
    thread::sleep(length);
    record.interrupt();
    browser
}

/// A recording of the TypeScript page, and a trace of that and the layout page.
fn capture(folder: &Path) {
    let mut browser = record(folder, "999", Duration::from_secs(15));
    let categories = "devtools.timeline toplevel v8 blink cc disabled-by-default-devtools.timeline disabled-by-default-v8.cpu_profiler";
    browser.call(
        None,
        "Tracing.start",
        json!({"traceConfig": {"includedCategories": Vec::from_iter(categories.split(' '))}}),
    );
    browser.open(&format!("{}/layout.html", web::site(2)));
    thread::sleep(Duration::from_secs(8));
    browser.call(None, "Tracing.end", json!({}));
    browser.wait_for_event("Tracing.tracingComplete");
    let events =
        browser.events.iter().filter_map(|event| event["params"]["value"].as_array()).flatten();
    fs::write(folder.join("trace"), serde_json::to_vec(&Vec::from_iter(events)).unwrap()).unwrap();
}

fn write_perf_script(chunks: &[Chunk], path: &Path) {
    let mut output = BufWriter::new(File::create(path).unwrap());
    for (chunk, sample) in
        chunks.iter().flat_map(|chunk| chunk.samples().map(move |sample| (chunk, sample)))
    {
        writeln!(
            output,
            "chromium {} {:.6}: 1001001 cpu-clock:",
            sample.thread.tid,
            sample.time.0 as f64 / 1e9
        )
        .unwrap();
        for (id, frame) in sample.stack.iter().zip(chunk.stack(&sample)) {
            let tag = if frame.kind == FrameKind::Javascript { "JS:*" } else { "" };
            writeln!(
                output,
                "\t    55d5a84{:05x} {tag}{}+0x1f (/tmp/perf-1.map)",
                id.0,
                label(frame)
            )
            .unwrap();
        }
        writeln!(output).unwrap();
    }
}

fn measure_import(path: &Path, min_rate: f64) -> bool {
    let redactor = Redactor::with_key([1; 16]);
    let seconds = median_seconds(3, || {
        if let Contents::PerfScript(text) =
            import::read(Box::new(File::open(path).unwrap()), &redactor).unwrap()
        {
            perf_script::read(text, &redactor, &mut drop).unwrap();
        }
    });
    let megabytes = path.metadata().unwrap().len() as f64 / 1e6;
    println!(
        "| {} | {megabytes:.1} MB | {seconds:.2} s | {:.0} MB/s |",
        path.file_name().unwrap().display(),
        megabytes / seconds
    );
    megabytes / seconds >= min_rate
}

/// The recording's stacks, over and over.
fn repeat(chunks: &[Chunk], folder: &Path, samples: usize) -> PathBuf {
    let mut profile = Profile::default();
    chunks.iter().for_each(|chunk| profile.add(chunk, chunk.samples()).unwrap());
    let (real, span) = (profile.samples().to_vec(), profile.span());
    for index in real.len()..samples {
        let (sample, round) = (real[index % real.len()], (index / real.len()) as u32);
        profile
            .push(ProfileSample {
                time: sample.time.plus(span.end.since(span.start) * round),
                ..sample
            })
            .unwrap();
    }
    let path = folder.join(samples.to_string());
    let mut writer = Writer::create(&path).unwrap();
    profile.chunks(profile.frames(), &mut |chunk| _ = writer.append(&chunk).unwrap());
    path
}

fn measure_view(folder: &Path) -> bool {
    record(folder, "999", Duration::from_mins(1));
    succeed(
        renderprof()
            .current_dir(folder)
            .args(["export", "rprof", "--format", "html", "-o", "html"]),
    );
    let megabytes = folder.join("html").metadata().unwrap().len() as f64 / 1e6;
    println!("The report of a minute at 999 Hz: {megabytes:.2} MB");
    let mut node = Command::new("node");
    node.arg("benches/view.mjs").env("RENDERPROF", renderprof().get_program());
    record(folder, "6999", Duration::from_secs(170));
    let chunks = support::chunks(&folder.join("rprof"));
    let mut times = chunks.iter().flat_map(|chunk| chunk.samples().map(|sample| sample.time));
    let end =
        jiff::Timestamp::from_nanosecond(times.nth(1_000_000).expect("too few samples").0.into())
            .unwrap();
    let cut =
        ["export", "rprof", "--format", "rprof", "-o", "million", "--until", &end.to_string()];
    succeed(renderprof().current_dir(folder).args(cut));
    node.env("RECORDING", folder.join("million"));
    node.status().unwrap().success() && megabytes < MAX_REPORT_MEGABYTES
}

fn measure_diff(chunks: &[Chunk], folder: &Path, samples: usize) -> f64 {
    let path = repeat(chunks, folder, samples);
    let seconds = median_seconds(3, || _ = succeed(renderprof().arg("diff").args([&path, &path])));
    println!("A diff of two recordings of {samples} samples: {seconds:.2} s");
    seconds
}

fn main() -> ExitCode {
    let folder = TempDir::new().unwrap();
    if std::env::args().any(|word| word == "view") {
        return ExitCode::from(u8::from(!measure_view(folder.path())));
    }
    let path = |name| folder.path().join(name);
    capture(folder.path());
    let chunks = support::chunks(&path("rprof"));
    write_perf_script(&chunks, &path("perf script"));
    for format in ["cpuprofile", "firefox", "folded", "pprof"] {
        succeed(
            renderprof()
                .current_dir(&folder)
                .args(["export", "rprof", "--format", format, "-o", format]),
        );
    }
    let mut packed = flate2::read::GzDecoder::new(File::open(path("pprof")).unwrap());
    io::copy(&mut packed, &mut File::create(path("pprof, unpacked")).unwrap()).unwrap();

    let are_quick =
        FORMATS.map(|(name, min_rate)| measure_import(&path(name), min_rate)) == [true; 6];
    let [small, large] =
        [100_000, 1_000_000].map(|samples| measure_diff(&chunks, folder.path(), samples));
    ExitCode::from(u8::from(!(are_quick && large < MAX_DIFF_SECONDS && large < MAX_GROWTH * small)))
}
