//! What a sample was doing, in a few broad kinds.

use serde::{Deserialize, Serialize};

/// The names are part of the `.rprof` format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Javascript,
    Wasm,
    Regexp,
    Gc,
    Compile,
    Runtime,
    Dom,
    Style,
    Layout,
    Paint,
    Other,
    /// The build's tables were not found, so it can't be told.
    Unknown,
    Print,
    Network,
    Gpu,
    Ipc,
    Startup,
}

impl Category {
    /// In the order of their numbers, which is part of the `.rprof` format.
    pub const ALL: [Self; 17] = [
        Self::Javascript,
        Self::Wasm,
        Self::Regexp,
        Self::Gc,
        Self::Compile,
        Self::Runtime,
        Self::Dom,
        Self::Style,
        Self::Layout,
        Self::Paint,
        Self::Other,
        Self::Unknown,
        Self::Print,
        Self::Network,
        Self::Gpu,
        Self::Ipc,
        Self::Startup,
    ];

    /// Whether it is the browser's own work, which a sample's task, thread or process can tell.
    pub fn is_a_duty(self) -> bool {
        matches!(self, Self::Print | Self::Network | Self::Gpu | Self::Ipc | Self::Startup)
    }

    pub fn word(self) -> &'static str {
        self.bracketed().trim_matches(['[', ']'])
    }

    /// Its row among functions.
    pub fn bracketed(self) -> &'static str {
        match self {
            Self::Javascript => "[javascript]",
            Self::Wasm => "[wasm]",
            Self::Regexp => "[regexp]",
            Self::Gc => "[gc]",
            Self::Compile => "[compile]",
            Self::Runtime => "[runtime]",
            Self::Dom => "[dom]",
            Self::Style => "[style]",
            Self::Layout => "[layout]",
            Self::Paint => "[paint]",
            Self::Other => "[other]",
            Self::Unknown => "[unknown]",
            Self::Print => "[print]",
            Self::Network => "[network]",
            Self::Gpu => "[gpu]",
            Self::Ipc => "[ipc]",
            Self::Startup => "[startup]",
        }
    }
}
