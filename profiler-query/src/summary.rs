//! What comes with every answer.

use crate::coverage::Coverage;
use renderprof_core::{
    analysis::{
        Totals,
        series::Shares,
        top::{Subject, Tally},
    },
    profile::{Annotations, Marker},
    text::{counted, percent},
};

pub type Rows = Vec<(Subject, Tally)>;

/// What a source says of all that was selected.
#[derive(Default)]
#[must_use = "its coverage must be shown"]
pub struct Summary {
    pub totals: Totals,
    pub coverage: Coverage,
    pub annotations: Annotations,
    /// The marker that was asked for.
    pub window: Option<Marker>,
    /// It is another tool's file, which has no bytecode handlers whatever ran.
    pub format_lacks_handlers: bool,
}

impl Summary {
    pub(crate) fn of(totals: Totals, coverage: Coverage) -> Self {
        Self { totals, coverage, ..Self::default() }
    }

    /// For an answer that shows functions, or what they ran.
    pub fn note_missing_names(&mut self) {
        let Totals { all, in_v8, unnamed, .. } = self.totals;
        if all.samples > 0 && in_v8 == 0 {
            self.coverage.note("no sample has a V8 frame with a name");
        }
        if unnamed > 0 {
            let (samples, share) = (counted(unnamed, "sample"), percent(unnamed, all.samples));
            self.coverage
                .note(format!("unnamed: {samples} ({share}), whose function or code is not known"));
        }
        self.note_cut_stacks();
    }

    pub fn note_cut_stacks(&mut self) {
        let Totals { all, cut, .. } = self.totals;
        if cut > 0 {
            let (stacks, share) = (counted(cut, "stack"), percent(cut, all.samples));
            self.coverage.note(format!(
                "too deep: {stacks} ({share}), with [stack cut] in place of the frames left out"
            ));
        }
    }
}

/// What a series counts apart, besides its steps.
#[derive(Clone, Copy)]
pub enum Split<'a> {
    Processes,
    /// It then counts categories too, and lost samples.
    Shares(&'a Shares),
}

/// A limit of 0 stands for none.
pub fn at_most(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}
