//! Feeds one parser what libFuzzer makes up. Run it through `scripts/fuzz`.
#![no_main]
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a panic is a finding")]

mod answers;
mod change;
mod heap;
mod kernel;
mod native;
mod profiles;
mod renderer;
mod stored;
mod texts;
mod v8_files;

use std::{env, fs, path::PathBuf, sync::LazyLock};

type Reader = fn(&[u8]);
/// The first inputs that can't be kept as text in `seeds/`.
type Seeds = fn() -> Vec<Vec<u8>>;

const TARGETS: [(&str, Reader, Seeds); 18] = [
    ("cpuprofile", profiles::import, Vec::new),
    ("trace", profiles::import, Vec::new),
    ("firefox", profiles::import, profiles::processed_firefox),
    ("pprof", profiles::import, profiles::pprof),
    ("folded", profiles::import, Vec::new),
    ("perf-script", profiles::import, Vec::new),
    ("stored", stored::read_blob, stored::blob_seeds),
    ("cut-file", stored::read_cut_file, stored::cut_file_seeds),
    ("answers", answers::read, answers::seeds),
    ("source-map", texts::source_map, Vec::new),
    ("deopt-log", texts::deopt_log, Vec::new),
    ("names", texts::names, Vec::new),
    ("perf-map", v8_files::perf_map, Vec::new),
    ("jitdump", v8_files::jitdump, v8_files::jitdump_seeds),
    ("native", native::read, native::seeds),
    ("heap", heap::read, heap::seeds),
    ("renderer", renderer::read, renderer::seeds),
    ("btf", kernel::btf, kernel::btf_seeds),
];

/// Its name is the target's.
static CORPUS: LazyLock<PathBuf> =
    LazyLock::new(|| env::var_os("RENDERPROF_CORPUS").expect("RENDERPROF_CORPUS is set").into());
static TARGET: LazyLock<(&str, Reader, Seeds)> = LazyLock::new(|| {
    TARGETS.into_iter().find(|(name, ..)| CORPUS.ends_with(name)).expect("the target is known")
});

fn sow() {
    for (index, seed) in TARGET.2().iter().enumerate() {
        fs::write(CORPUS.join(format!("seed-{index}")), seed).unwrap();
    }
}

fn file_with(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

libfuzzer_sys::fuzz_target!(init: sow(), |bytes: &[u8]| TARGET.1(bytes));
