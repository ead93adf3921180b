//! What a source knows besides its samples. Field names are part of the `.rprof` format.

use super::{Frame, UnixNs};
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

/// So many deoptimizations in one isolate are no longer part of warming up.
const REOPTIMIZING: u32 = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Annotations {
    pub markers: Vec<Marker>,
    pub deopts: Vec<Deopts>,
    pub extent: Extent,
}

/// What its samples cover.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extent {
    /// The time that was recorded, if that is known.
    pub span: Option<Range<UnixNs>>,
    /// The parts of it that were not.
    pub gaps: Vec<Range<UnixNs>>,
    /// Its source was damaged, or lacked a host.
    pub is_partial: bool,
    /// Its file ended without saying that it was complete.
    pub may_be_cut_short: bool,
}

impl Extent {
    /// The parts of a range that were not recorded. An end that is not given is the extent's own.
    pub fn gaps_between(&self, since: Option<UnixNs>, until: Option<UnixNs>) -> Vec<Range<UnixNs>> {
        let (first, last) = (UnixNs(i64::MIN), UnixNs(i64::MAX));
        let span = self.span.clone().unwrap_or(first..last);
        let start = since.unwrap_or(if until.is_some_and(|it| it <= span.start) {
            UnixNs(0)
        } else {
            span.start
        });
        let end = until.unwrap_or(span.end);
        let all = [first..span.start].into_iter().chain(self.gaps.clone()).chain([span.end..last]);
        all.map(|gap| gap.start.max(start)..gap.end.min(end))
            .filter(|gap| !gap.is_empty())
            .collect()
    }
}

/// A named window of time, or an instant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marker {
    pub name: String,
    /// Its other name, such as `UserTiming`. It may be empty.
    pub kind: String,
    /// The end is included.
    pub span: Range<UnixNs>,
    /// A pid and a thread's id. `None` if it is of all threads.
    pub thread: Option<(u32, u32)>,
    /// It is of a main thread, or of all.
    pub is_main: bool,
}

/// Why a function lost its optimized code, or never got any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Deopts {
    pub function: Frame,
    /// How often, by V8's reason.
    pub reasons: BTreeMap<String, u32>,
    /// The most that one isolate had.
    pub most_in_one_isolate: u32,
    /// V8's reason for not optimizing it at all. It may be empty.
    pub disabled: String,
}

impl Deopts {
    pub fn count(&self) -> u64 {
        self.reasons.values().copied().map(u64::from).sum()
    }

    pub fn keeps_reoptimizing(&self) -> bool {
        self.most_in_one_isolate >= REOPTIMIZING
    }

    /// Such as `wrong map ×7, not a Smi`.
    pub fn summary(&self) -> String {
        let mut reasons = Vec::from_iter(&self.reasons);
        reasons.sort_by_key(|(_, count)| Reverse(**count));
        let reasons = reasons.into_iter().map(|(reason, count)| match count {
            1 => reason.clone(),
            _ => format!("{reason} ×{count}"),
        });
        let disabled =
            (!self.disabled.is_empty()).then(|| format!("not optimized: {}", self.disabled));
        Vec::from_iter(disabled.into_iter().chain(reasons)).join(", ")
    }
}

impl Annotations {
    /// By [`Frame::function`].
    pub fn deopts_by_function(&self) -> foldhash::HashMap<&Frame, &Deopts> {
        self.deopts.iter().map(|deopts| (&deopts.function, deopts)).collect()
    }
}
