//! How each profiler is run, as its own docs say.

use crate::support::{browser, renderprof};
use std::{ffi::OsString, path::Path};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Tool {
    None,
    Files,
    Stock,
    PerfMap,
    PerfJitdump,
    Samply,
    V8,
}

fn words(line: &str) -> Vec<OsString> {
    line.split_whitespace().map(OsString::from).collect()
}

impl Tool {
    pub fn title(self) -> &'static str {
        match self {
            Self::None => "no profiler",
            Self::Files => "renderprof, `--no-heap`",
            Self::Stock => "renderprof, stock browser",
            Self::PerfMap => "perf, map",
            Self::PerfJitdump => "perf, jitdump",
            Self::Samply => "samply, map",
            Self::V8 => "V8's CpuProfiler",
        }
    }

    /// perf and samply look for the map in `/tmp` alone.
    pub fn v8_flags(self, folder: &Path) -> Option<String> {
        let files = match self {
            Self::None | Self::Stock | Self::V8 => return None,
            Self::Files | Self::PerfMap | Self::Samply => browser::MAP,
            Self::PerfJitdump => browser::DUMP,
        };
        Some(format!(
            "{files} --perf-prof-path={} --interpreted-frames-native-stack --logfile=+ --no-logfile-per-isolate",
            folder.display()
        ))
    }

    /// It runs its last arguments, and writes the file `output`.
    pub fn wrapper(self, rate: u32, folder: &Path) -> Vec<OsString> {
        let (folder, own) = (folder.display(), renderprof().get_program().display().to_string());
        let record = format!(
            "{own} record --cache-dir {}/cache --frequency {rate} -o {folder}/output",
            env!("CARGO_TARGET_TMPDIR")
        );
        words(&match self {
            Self::None | Self::V8 => String::new(),
            Self::Files => format!("{record} --no-heap --"),
            Self::Stock => format!("{record} --"),
            Self::PerfMap | Self::PerfJitdump => {
                format!(
                    "perf record --no-buildid-cache -e cpu-clock -F {rate} -g -k mono -o {folder}/output --"
                )
            }
            Self::Samply => {
                format!("samply record --save-only --rate {rate} -o {folder}/output --")
            }
        })
    }

    /// What turns that file into named stacks. The last one prints them.
    pub fn later_steps(self) -> Vec<Vec<OsString>> {
        let steps: &[&str] = match self {
            Self::PerfMap => &["perf script -f -i output"],
            Self::PerfJitdump => {
                &["perf inject -f --jit -i output -o injected", "perf script -f -i injected"]
            }
            _ => &[],
        };
        steps.iter().map(|step| words(step)).collect()
    }
}
