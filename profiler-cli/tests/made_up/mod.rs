//! A host with no browser and no privileges. Its daemon has the real service, history and pushers, under
//! the real confinement, but its seconds are made up from the work that a test orders.
#![allow(dead_code, unused_imports, reason = "each user takes a part")]

mod daemon;
mod seconds;

use crate::support::daemon::Daemon;
use jiff::Timestamp;
use seconds::Work;
pub use seconds::{FATAL, HOSTILE, ORIGIN, RENDERER};
use serde_json::Value;
use std::{
    collections::BTreeMap, env, fs::File, io::Write, process::Command, thread, time::Duration,
};
use tempfile::TempDir;

pub struct Host {
    pub daemon: Daemon,
}

impl Host {
    /// The config has the keys of [`daemon::Config`].
    pub fn start(name: &str, config: &str) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([
            "--exact",
            "made_up::daemon::serve",
            "--ignored",
            "--nocapture",
            "--test-threads=1",
        ]);
        Self {
            daemon: Daemon::run(
                command,
                TempDir::new().unwrap(),
                &format!("host = '{name}'\n{config}"),
            ),
        }
    }

    /// Keeps the renderer's main thread in this function, and returns when that is over.
    pub fn work(&self, function: &str, milliseconds: u64) {
        self.begin(function, milliseconds, 3);
        thread::sleep(Duration::from_millis(milliseconds));
    }

    /// Returns at once. The function has so many callers.
    pub fn begin(&self, function: &str, milliseconds: u64, depth: usize) {
        let start = Timestamp::now().as_nanosecond() as i64;
        let work = Work {
            function: function.into(),
            span: start..start + 1_000_000 * milliseconds as i64,
            depth,
        };
        let orders = File::options()
            .create(true)
            .append(true)
            .open(self.daemon.folder.path().join(Work::FILE));
        orders
            .unwrap()
            .write_all((serde_json::to_string(&work).unwrap() + "\n").as_bytes())
            .unwrap();
    }
}

/// Each row's own and total samples, and then those of the whole answer.
pub fn counts<'a>(answers: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, [u64; 2]> {
    let mut counts = BTreeMap::<_, [u64; 2]>::new();
    let mut add = |name: String, numbers: [&Value; 2]| {
        let sums = counts.entry(name).or_default();
        sums.iter_mut().zip(numbers).for_each(|(sum, number)| *sum += number.as_u64().unwrap());
    };
    for answer in answers {
        for row in answer["rows"].as_array().unwrap() {
            // A host lists an engine's function only if it has samples of its own there.
            let is_listed_by_all = !matches!(
                row["kind"].as_str(),
                Some("native" | "kernel" | "builtin" | "unknown" | "stub" | "handler")
            );
            // A process gets its names late, and ClickHouse keeps no order within a minute.
            let fields = if row["pid"].is_null() {
                ["name", "url", "line", "module"]
            } else {
                ["host", "pid", "tid", "url"]
            };
            add(
                fields.map(|field| row[field].to_string()).join(" "),
                [&row["self"], &row[if is_listed_by_all { "total" } else { "self" }]],
            );
        }
        add("all".into(), [&answer["samples"], &answer["unnamed_samples"]]);
    }
    counts
}

pub fn now() -> String {
    Timestamp::now().to_string()
}
