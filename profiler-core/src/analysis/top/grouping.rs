//! What a ranking is of.

use std::{fmt, str::FromStr};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grouping {
    Function,
    Frame,
    Line,
    Tier,
    Category,
    Handler,
    Task,
    Page,
    Process,
    Thread,
    Label(String),
}

const WORDS: [(&str, Grouping); 10] = [
    ("function", Grouping::Function),
    ("frame", Grouping::Frame),
    ("line", Grouping::Line),
    ("tier", Grouping::Tier),
    ("category", Grouping::Category),
    ("handler", Grouping::Handler),
    ("task", Grouping::Task),
    ("page", Grouping::Page),
    ("process", Grouping::Process),
    ("thread", Grouping::Thread),
];

impl Grouping {
    /// Whether its rows are code, and so have callers.
    pub fn is_of_code(&self) -> bool {
        matches!(self, Self::Function | Self::Frame | Self::Line)
    }

    pub fn needs_stacks(&self) -> bool {
        matches!(self, Self::Frame | Self::Line)
    }
}

impl FromStr for Grouping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = text.strip_prefix("label:").filter(|key| !key.is_empty());
        let named = WORDS.into_iter().find(|(word, _)| *word == text).map(|(_, named)| named);
        named.or(key.map(|key| Self::Label(key.to_owned()))).ok_or(
            "use function, frame, line, tier, category, handler, task, page, process, thread or label:KEY",
        )
    }
}

impl fmt::Display for Grouping {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Label(key) = self {
            return write!(formatter, "label:{key}");
        }
        let word = WORDS.into_iter().find(|(_, named)| named == self).map(|(word, _)| word);
        formatter.write_str(word.unwrap_or_default())
    }
}
