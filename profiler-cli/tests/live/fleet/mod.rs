//! Many hosts: each is a daemon that profiles only its own browser.

mod clickhouse;
mod http;
mod pull;
mod pyroscope;

use crate::{
    always::spin,
    support::{
        build::Build,
        daemon::Daemon,
        stock::{Stock, Tab},
        web,
    },
};
use serde_json::Value;
use std::collections::BTreeMap;
use tempfile::TempDir;

/// It is a label's value.
const HOSTILE: &str = "x'); DROP TABLE samples; --\\\"} é";

struct Host {
    daemon: Daemon,
    browser: Stock,
    tab: Tab,
}

impl Host {
    fn start(name: &str, config: &str) -> Self {
        let config = format!("labels.host = '{name}'\nprocesses.only.owner = ['{name}']\n{config}");
        let daemon = Daemon::start_in(TempDir::new().unwrap(), &config, &[]);
        let switches = [format!("owner={name}"), format!("job={HOSTILE}")]
            .map(|label| format!("--renderprof-label={label}"));
        let mut browser =
            Stock::start(&Build::installed(), &switches.each_ref().map(String::as_str));
        let tab = browser.open(&web::url("idle.html"));
        Self { daemon, browser, tab }
    }

    /// Its script's URL has a query, whose hash each host makes with its own key.
    fn work(&mut self, function: &str, milliseconds: u32) {
        let script = spin(function, milliseconds) + "\n//# sourceURL=http://a.test/app.js?secret";
        self.browser.evaluate(&self.tab, &script);
    }
}

/// Each row's own and total samples, and then those of the whole answer.
fn counts<'a>(answers: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, [u64; 2]> {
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

fn now() -> String {
    jiff::Timestamp::now().to_string()
}
