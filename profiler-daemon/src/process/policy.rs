//! Which processes are profiled, and the labels that all of them get.

use super::labels::Labels;
use crate::clock::Clock;
use renderprof_core::profile::Process;
use renderprof_helper::{Admission, ProcessId};
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Every Chrome process.
    Host,
    /// A process and all its descendants.
    Tree { root: u32 },
    /// The descendants of a process: those that are Chrome, or all.
    Descendants { parent: u32, all: bool },
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub scope: Scope,
    pub choice: Choice,
    pub labels: Labels,
}

/// The field names are keys of the config file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    /// The file names of executables that are profiled besides Chrome.
    pub also: Vec<String>,
    /// A process must have one of the values of each of these labels.
    pub only: BTreeMap<String, Vec<String>>,
    /// It must have none of these.
    pub except: BTreeMap<String, Vec<String>>,
}

impl Policy {
    pub fn of(scope: Scope) -> Self {
        Self { scope, choice: Choice::default(), labels: Labels::new() }
    }

    /// What the helper is to open for it. A pid in the scope stands for the process that has it now.
    pub fn admission(&self, clock: &Clock) -> Admission {
        let of = |pid| ProcessId { pid, seen: clock.uptime() };
        match self.scope {
            Scope::Host => Admission::Chrome { also: self.choice.also.clone() },
            Scope::Tree { root } => Admission::Descendants { of: of(root), and_itself: true },
            Scope::Descendants { parent, .. } => {
                Admission::Descendants { of: of(parent), and_itself: false }
            }
        }
    }

    /// `executable` is its file name, if that is known.
    pub(super) fn covers(&self, pid: u32, executable: Option<&str>, is_chrome: bool) -> bool {
        match self.scope {
            Scope::Host => {
                is_chrome || self.choice.also.iter().any(|also| Some(&**also) == executable)
            }
            Scope::Tree { .. } => true,
            Scope::Descendants { parent, all } => pid != parent && (all || is_chrome),
        }
    }
}

impl Choice {
    /// While the names of its pod are awaited, a process may be one of those that are to be left out.
    pub(super) fn accepts(&self, process: &Process, awaits_names: bool) -> bool {
        let may_match = |key: &&str| self.except.contains_key(*key) && process.label(key).is_none();
        if awaits_names && ["namespace", Process::POD_LABEL, "container_name"].iter().any(may_match)
        {
            return false;
        }
        let matches = |(key, values): (&String, &Vec<String>)| {
            values.iter().any(|value| process.label(key) == Some(value))
        };
        self.only.iter().all(matches) && !self.except.iter().any(matches)
    }
}
