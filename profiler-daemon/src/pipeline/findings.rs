//! How well the samples of one process, or of all, were named.

use renderprof_proto::Diagnosis;
use std::{cmp::Reverse, collections::BTreeMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Problem {
    NoFlags,
    MisplacedNoSandbox,
    Sandboxed,
    RefusedFile,
    NoFiles,
    NoHandlers,
    SharedTrampoline,
    NoOwnFrame,
    BufferedJitdump,
    UnsureCode,
    UnreadableMemory,
    OpenFileLimit,
    UnknownLayout,
    OverAllowance,
    Unidentified,
    UnnamedWasm,
    BadWasmNames,
    NoInlining,
    NoBuiltins,
    NoCategories,
    NoPages,
    TooManyNames,
}

#[derive(Default)]
pub struct Findings {
    pub samples: u64,
    pub unnamed: u64,
    diagnoses: BTreeMap<Problem, Diagnosis>,
}

impl Findings {
    /// `diagnose` is asked only for a problem that is new.
    pub fn add(
        &mut self,
        is_unnamed: bool,
        problem: Option<Problem>,
        diagnose: impl FnOnce(Problem) -> Diagnosis,
    ) {
        self.samples += 1;
        self.unnamed += u64::from(is_unnamed);
        if let Some(problem) = problem {
            self.diagnoses.entry(problem).or_insert_with(|| diagnose(problem)).samples += 1;
        }
    }

    pub fn has(&self, problem: Problem) -> bool {
        self.diagnoses.contains_key(&problem)
    }

    /// The costliest first.
    pub fn diagnoses(&self) -> Vec<Diagnosis> {
        let mut diagnoses: Vec<_> = self.diagnoses.values().cloned().collect();
        diagnoses.sort_by_key(|diagnosis| Reverse(diagnosis.samples));
        diagnoses
    }
}
