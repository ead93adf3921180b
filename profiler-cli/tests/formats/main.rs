//! Import, export and `diff` on files, which need no privileges.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod diff;
mod export;
mod gate;
mod import;
mod markers;
mod outside;
mod processes;
mod traces;

use serde_json::Value;
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};
use support::{json, renderprof, succeed, text};
use tempfile::TempDir;

/// A folder to run the command in.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        let recording = support::repository().join("profiler-cli/tests/fixtures/version-1.rprof");
        fs::copy(recording, desk.path("real.rprof")).unwrap();
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = renderprof();
        command.current_dir(&self.0).args(line.split(' '));
        command
    }

    #[track_caller]
    fn run(&self, line: &str) {
        succeed(&mut self.command(line));
    }

    #[track_caller]
    fn ask(&self, line: &str) -> Value {
        json(&mut self.command(line))
    }

    /// The exit status, and standard error.
    fn outcome(&self, line: &str) -> (i32, String) {
        let output = self.command(line).output().unwrap();
        (output.status.code().unwrap(), text(&output.stderr))
    }

    /// The rows of `top` that have samples of their own.
    #[track_caller]
    fn own(&self, arguments: &str) -> BTreeMap<String, u64> {
        let mut rows = BTreeMap::new();
        for row in self.ask(&format!("top --limit 0 {arguments}"))["rows"].as_array().unwrap() {
            *rows.entry(row["name"].as_str().unwrap().to_owned()).or_default() +=
                row["self"].as_u64().unwrap();
        }
        rows.retain(|_, samples| *samples > 0);
        rows
    }
}

fn rows<const COUNT: usize>(rows: [(&str, u64); COUNT]) -> BTreeMap<String, u64> {
    rows.map(|(name, samples)| (name.to_owned(), samples)).into()
}

fn gzipped(file: &Path) -> Vec<u8> {
    succeed(Command::new("gzip").arg("-c").arg(file)).stdout
}
