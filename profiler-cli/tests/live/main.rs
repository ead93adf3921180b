//! Tests on the real kernel and a real Chromium. They need root and `scripts/setup test`, fail
//! without them, and must run one at a time, since a daemon sees every browser on the host.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod accuracy;
mod always;
mod arm64;
mod builds;
mod compare;
mod confinement;
mod discovery;
mod doctor;
mod guest;
mod incidents;
mod kubernetes;
mod names;
mod privileges;
mod record;
mod stock;
mod view;

use renderprof_core::profile::Chunk;
use serde_json::Value;
use std::{
    ffi::OsString,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};
use support::{browser, count, json, process::Running, renderprof, succeed, text, web};
use tempfile::TempDir;

const AS_NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

/// Node in its interpreter, running `pages/spin.js`, with V8's files in the current folder or `/tmp`.
fn node(v8_flags: &str, function: &str, seconds: u32) -> Vec<OsString> {
    let flags = format!(
        "node {v8_flags} --no-opt --no-sparkplug --interpreted-frames-native-stack --logfile=+ --no-logfile-per-isolate"
    );
    let mut line: Vec<OsString> = flags.split_whitespace().map(OsString::from).collect();
    // As text, since the checkout may lie under a `/tmp` that a test hides.
    line.extend(["-e", include_str!("../pages/spin.js"), "spin.js"].map(OsString::from));
    line.extend([function, "3", &seconds.to_string()].map(OsString::from));
    line
}

/// A command that runs `script` in a shell, with `command` as its arguments.
fn in_shell(prefix: &str, script: &str, command: Vec<OsString>) -> Vec<OsString> {
    let words = prefix.split_whitespace().chain(["sh", "-c", script, "sh"]);
    words.map(OsString::from).chain(command).collect()
}

fn as_nobody(line: Vec<OsString>, home: &Path) -> Running {
    Running::start(
        browser::command(&in_shell(AS_NOBODY, "exec \"$@\"", line))
            .env("HOME", home)
            .current_dir(home),
    )
}

/// A folder that any user may work in.
fn open_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    folder
}

/// A finished run of `record`.
struct Recording {
    path: PathBuf,
    /// Standard output, then standard error.
    log: String,
    _folder: TempDir,
}

impl Recording {
    fn of(options: &[&str], command: impl FnOnce(&Path) -> Vec<OsString>) -> Self {
        let folder = open_folder();
        let path = folder.path().join("test.rprof");
        let output = succeed(
            renderprof()
                .current_dir(&folder)
                .arg("record")
                .args(options)
                .arg("-o")
                .arg(&path)
                .arg("--")
                .args(command(folder.path())),
        );
        Self { path, log: text(&output.stdout) + &text(&output.stderr), _folder: folder }
    }

    /// Named from V8's files alone.
    fn of_page(page: &str, v8_flags: &str) -> Self {
        Self::of(&["--duration", "6s", "--no-heap"], |folder| {
            browser::with_flags(browser::SHELL, v8_flags, folder, &web::url(page))
        })
    }

    fn ask(&self, arguments: &[&str]) -> Value {
        json(renderprof().args(arguments).arg(&self.path).args(["--limit", "0"]))
    }

    fn chunks(&self) -> Vec<Chunk> {
        support::chunks(&self.path)
    }
}
