//! Command lines for a headless Chromium that stays off the network.

use std::{ffi::OsString, path::Path, process::Command};

pub const MAP: &str = "--perf-basic-prof";
pub const DUMP: &str = "--perf-prof";
pub const BOTH: &str = "--perf-basic-prof --perf-prof";
pub const INTERPRETER_ONLY: &str = "--no-opt --no-maglev --no-sparkplug";

/// Every tab has a renderer of its own, and works as if it were in front.
pub const NO_BACKGROUND: [&str; 3] = [
    "--disable-background-timer-throttling",
    "--disable-renderer-backgrounding",
    "--renderer-process-limit=100",
];

/// The headless shell starts much faster than the full browser.
pub const SHELL: &str = "chromium-headless-shell";
pub const FULL: &str = "chromium";

/// With no V8 flags and, for root, a sandbox that must be turned off.
pub fn plain(program: impl Into<OsString>, folder: &Path, url: &str) -> Vec<OsString> {
    let switches = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
        --disable-background-networking --disable-component-update --remote-debugging-port=0";
    let mut line =
        vec![program.into(), format!("--user-data-dir={}/profile", folder.display()).into()];
    line.extend(switches.split_whitespace().chain([url]).map(OsString::from));
    line
}

/// V8 writes its files into `folder`.
pub fn switches(v8_flags: &str, folder: &Path) -> [OsString; 2] {
    let folder = folder.display();
    let flags = format!(
        "--js-flags={v8_flags} --interpreted-frames-native-stack --logfile=+ --no-logfile-per-isolate \
         --perf-basic-prof-path={folder} --perf-prof-path={folder}"
    );
    ["--no-sandbox".into(), flags.into()]
}

pub fn with_flags(
    program: impl Into<OsString>,
    v8_flags: &str,
    folder: &Path,
    url: &str,
) -> Vec<OsString> {
    let mut line = plain(program, folder, url);
    line.splice(1..1, switches(v8_flags, folder));
    line
}

pub fn command(line: &[OsString]) -> Command {
    let mut command = Command::new(&line[0]);
    command.args(&line[1..]);
    command
}
