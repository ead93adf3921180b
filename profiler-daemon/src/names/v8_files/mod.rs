//! Names for generated code, from the perf map and the jitdump that V8 writes.

mod cleaner;
mod code_files;
mod code_map;
mod growing_file;
pub mod jitdump;
mod line_table;
pub mod perf_map;
mod stdio_buffer;

pub(crate) use code_files::CodeFiles;
pub use code_map::{CodeMap, LoggedCode, Lookup};

/// The V8 flags that name all generated code, in both files. They also turn on V8's general
/// log; `+` sends that to a nameless temporary file, whereas `/dev/null` would mean standard output.
pub const PROFILING_FLAGS: &str = "--perf-basic-prof --perf-prof \
    --interpreted-frames-native-stack --logfile=+ --no-logfile-per-isolate";

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
