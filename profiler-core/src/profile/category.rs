//! What a sample was doing, in a dozen broad kinds.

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
}

impl Category {
    /// In the order of their numbers, which is part of the `.rprof` format.
    pub const ALL: [Self; 12] = [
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
    ];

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
        }
    }
}
