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
    /// Two of the others, of which at most one is of code.
    Pair(Box<[Grouping; 2]>),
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
    /// Itself, or the two of a pair.
    pub fn keys(&self) -> &[Self] {
        if let Self::Pair(keys) = self { &**keys } else { std::slice::from_ref(self) }
    }

    /// Whether its rows are code, and so have callers.
    pub fn is_of_code(&self) -> bool {
        self.keys().iter().any(|key| matches!(key, Self::Function | Self::Frame | Self::Line))
    }

    /// Whether all of a thread's samples are in one row.
    pub fn is_of_threads(&self) -> bool {
        matches!(self, Self::Page | Self::Process | Self::Thread | Self::Label(_))
    }

    /// A rollup counts each fact of a thread's samples apart from the others.
    pub fn needs_stacks(&self) -> bool {
        match self {
            Self::Pair(keys) => {
                keys.iter().any(Self::needs_stacks) || !keys.iter().any(Self::is_of_threads)
            }
            _ => matches!(self, Self::Frame | Self::Line),
        }
    }

    pub fn parse_one(text: &str) -> Result<Self, &'static str> {
        if text.contains(',') {
            return Err("only one key can be given here");
        }
        let key = text.strip_prefix("label:").filter(|key| !key.is_empty());
        let named = WORDS.into_iter().find(|(word, _)| *word == text).map(|(_, named)| named);
        named.or(key.map(|key| Self::Label(key.to_owned()))).ok_or(
            "use function, frame, line, tier, category, handler, task, page, process, thread or label:KEY",
        )
    }
}

impl FromStr for Grouping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let keys = match Vec::from_iter(text.split(',').map(str::trim).take(3))[..] {
            [first, second] => [Self::parse_one(first)?, Self::parse_one(second)?],
            [_] => return Self::parse_one(text),
            _ => return Err("give at most two keys"),
        };
        if keys[0] == keys[1] || keys.iter().all(Self::is_of_code) {
            return Err("the two keys must differ, and only one can be function, frame or line");
        }
        Ok(Self::Pair(keys.into()))
    }
}

impl fmt::Display for Grouping {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key) => return write!(formatter, "label:{key}"),
            Self::Pair(keys) => return write!(formatter, "{},{}", keys[0], keys[1]),
            _ => {}
        }
        let word = WORDS.into_iter().find(|(_, named)| named == self).map(|(word, _)| word);
        formatter.write_str(word.unwrap_or_default())
    }
}
