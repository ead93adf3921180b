//! A profiled process.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One life of a pid: exec begins another. Field names are part of the `.rprof` format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: u32,
    /// When this life began, by fork or exec, in Unix nanoseconds. Zero if unknown.
    pub started_ns: i64,
    /// The executable's file name.
    pub name: String,
    /// `browser`, or the value of Chrome's `--type`, such as `renderer`. Empty if unknown.
    pub process_type: String,
    pub labels: BTreeMap<String, String>,
}

impl Process {
    pub const RENDERER: &str = "renderer";
    /// A browser that runs its pages itself.
    pub const SINGLE_PROCESS: &str = "single-process";
    /// The label that every process has, with its type as the value.
    pub const TYPE_LABEL: &str = "process_type";
    pub const HOST_LABEL: &str = "host";
    pub const POD_LABEL: &str = "pod";
    /// The daemon sets these by itself.
    pub const USUAL_LABELS: [&str; 8] = [
        Self::HOST_LABEL,
        "user",
        "browser_version",
        "unit",
        "container",
        "namespace",
        Self::POD_LABEL,
        "container_name",
    ];
    /// Stands for the value of a label that a process lacks, in rankings and in selections.
    pub const NO_LABEL: &str = "[no label]";
    const SHARED: &str = "[shared: ";
    /// A daemon that met a process while it ran knows its start only roughly.
    pub const START_SLACK_NS: i64 = 1_000_000_000;

    pub fn label(&self, key: &str) -> Option<&str> {
        if key == Self::TYPE_LABEL && !self.process_type.is_empty() {
            return Some(&self.process_type);
        }
        self.labels.get(key).map(String::as_str)
    }

    pub fn label_or_its_lack(&self, key: &str) -> &str {
        self.label(key).unwrap_or(Self::NO_LABEL)
    }

    /// Those that users have set.
    pub fn own_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        all.filter(|(key, _)| !Self::USUAL_LABELS.contains(key))
    }

    /// The value of a label in a process that serves several jobs at once.
    pub fn shared_value(process_type: &str) -> String {
        format!("{}{process_type}]", Self::SHARED)
    }

    pub fn is_shared_value(value: &str) -> bool {
        value.starts_with(Self::SHARED)
    }

    /// Empty if unknown.
    pub fn host(&self) -> &str {
        self.label(Self::HOST_LABEL).unwrap_or_default()
    }

    /// An empty value removes the key.
    pub fn set_label(&mut self, key: String, value: String) {
        _ = if value.is_empty() {
            self.labels.remove(&key)
        } else {
            self.labels.insert(key, value)
        };
    }

    pub fn runs_pages(&self) -> bool {
        [Self::RENDERER, Self::SINGLE_PROCESS].contains(&self.process_type.as_str())
    }

    /// Tells this life from all others, whatever was learned about it later.
    pub fn identity(&self) -> (u32, i64) {
        (self.pid, self.started_ns)
    }

    /// Whether two runs of the daemon may have seen the same life.
    pub fn may_be(&self, other: &Self) -> bool {
        let is_near =
            self.started_ns.abs_diff(other.started_ns) <= Self::START_SLACK_NS.unsigned_abs();
        self.pid == other.pid
            && is_near
            && (&self.name, &self.process_type) == (&other.name, &other.process_type)
            && self.host() == other.host()
    }

    /// Its type, or failing that its name.
    pub fn kind(&self) -> &str {
        if matches!(self.process_type.as_str(), "" | "other") {
            &self.name
        } else {
            &self.process_type
        }
    }

    /// A short description, such as `renderer 4242`.
    pub fn title(&self) -> String {
        match self.pid {
            0 if self.kind().is_empty() => "[unknown process]".to_owned(),
            pid => format!("{} {pid}", self.kind()),
        }
    }
}
