//! A process's memory at one moment, and how it ended. Field and variant names are part of the
//! `.rprof` format.

use super::{Frame, UnixNs};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    pub time: UnixNs,
    /// Resident. Zero once it has ended.
    pub memory_bytes: u64,
    /// The most since it began.
    pub peak_memory_bytes: u64,
    /// It is a browser, and the process that launched it has ended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_left_behind: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<Box<Exit>>,
}

impl Vitals {
    /// Even an idle process has them once in each minute, and the daemon may doze for some seconds.
    pub const LONGEST_INTERVAL: Duration = Duration::from_secs(75);
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exit {
    pub reason: ExitReason,
    /// If it called `exit`.
    pub status: Option<u32>,
    /// The number of the signal that ended it.
    pub signal: Option<u32>,
    pub sender: Option<Sender>,
    /// The JavaScript function that was running.
    pub function: Option<Frame>,
}

/// The process that sent a signal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sender {
    pub pid: u32,
    pub name: String,
    pub is_chrome: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ExitReason {
    Exited,
    /// Another process sent it.
    Signal,
    Crashed,
    /// V8 gave up.
    HeapLimit,
    /// The kernel killed it.
    OutOfMemory,
    /// It called exec, and so goes on as another process.
    Replaced,
    /// Its end was not recorded.
    #[default]
    #[serde(other)]
    Unknown,
}

impl ExitReason {
    pub const ALL: [Self; 7] = [
        Self::Exited,
        Self::Signal,
        Self::Crashed,
        Self::HeapLimit,
        Self::OutOfMemory,
        Self::Replaced,
        Self::Unknown,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Exited => "exited",
            Self::Signal => "signal",
            Self::Crashed => "crashed",
            Self::HeapLimit => "heap-limit",
            Self::OutOfMemory => "out-of-memory",
            Self::Replaced => "replaced",
            Self::Unknown => "unknown",
        }
    }

    pub fn of_word(word: &str) -> Self {
        Self::ALL.into_iter().find(|known| known.word() == word).unwrap_or_default()
    }
}

/// By Linux's numbers, from 1.
const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT \
    CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

impl Exit {
    /// A browser ends a renderer with a signal when its last page is closed.
    pub fn is_closed_by_browser(&self) -> bool {
        self.sender.as_ref().is_some_and(|sender| sender.is_chrome)
    }

    /// It is known not to be an orderly end.
    pub fn is_death(&self) -> bool {
        let is_known = ![ExitReason::Unknown, ExitReason::Replaced].contains(&self.reason);
        is_known && self.status != Some(0) && !self.is_closed_by_browser()
    }

    /// Such as `SIGTRAP`.
    pub fn signal_name(&self) -> Option<String> {
        let number = self.signal?;
        let name = SIGNALS.split(' ').nth((number as usize).wrapping_sub(1));
        Some(name.map_or_else(|| format!("SIG{number}"), |name| format!("SIG{name}")))
    }
}
