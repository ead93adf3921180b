//! Adds V8's flags to a browser's command line, for `--jitdump` and `--deopts`.

use super::{caller::Caller, v8_folder::V8Folder};
use crate::{failure, output::note};
use anyhow::{Context, ensure};
use renderprof_daemon::names::{native::holds_chrome, v8_files::PROFILING_FLAGS};
use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    path::Path,
};

/// Packaged browsers start through a script, which only its name gives away.
const BROWSER_NAMES: [&str; 9] = [
    "chrome",
    "chromium",
    "headless_shell",
    "headless-shell",
    "electron",
    "msedge",
    "microsoft-edge",
    "brave",
    "vivaldi",
];

pub fn check_is_browser(program: &OsStr, option: &str, advice: &str) -> anyhow::Result<()> {
    let program = Path::new(program);
    let name = program.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_launcher = name.contains("driver") || name.contains("launcher");
    let search_path = env::var_os("PATH").unwrap_or_default();
    let file = match program.components().count() {
        1 => env::split_paths(&search_path)
            .map(|folder| folder.join(program))
            .find(|file| file.is_file()),
        _ => Some(program.to_owned()).filter(|file| file.is_file()),
    };
    if !is_launcher && BROWSER_NAMES.iter().any(|known| name.contains(known))
        || file.and_then(|file| File::open(file).ok()).is_some_and(|file| holds_chrome(&file))
    {
        return Ok(());
    }
    let message = format!(
        "{option} needs COMMAND to be a browser, and {} is not one\n{advice}",
        program.display()
    );
    Err(failure::with_status(failure::WRONG_USAGE, message))
}

/// Chrome takes only the last `--js-flags`, and V8 drops all flags after one that it does not know.
/// So `own` come first.
pub fn add(arguments: &mut Vec<OsString>, own: &str) {
    let given =
        |argument: &OsString| Some(argument.to_str()?.strip_prefix("--js-flags=")?.to_owned());
    let last_given = arguments.iter().rev().find_map(given).unwrap_or_default();
    arguments.retain(|argument| given(argument).is_none());
    arguments
        .insert(0, format!("--js-flags={own} {}", last_given.trim_matches('"')).trim_end().into());
}

/// Returns the flags, and the folder for V8's files.
pub fn for_jitdump(caller: Option<&Caller>) -> anyhow::Result<(String, V8Folder)> {
    let folder = V8Folder::create(caller).context("cannot make a folder for V8's files")?;
    let path = folder.path().display().to_string();
    ensure!(
        !path.contains([' ', ',']),
        "V8's flags can't name {path}: set TMPDIR to a path with no space or comma"
    );

    note("--jitdump adds V8's profiling flags and --no-sandbox: load only pages that you trust");
    Ok((format!("{PROFILING_FLAGS} --perf-basic-prof-path={path} --perf-prof-path={path}"), folder))
}
