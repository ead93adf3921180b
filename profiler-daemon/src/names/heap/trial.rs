//! How the attempts to learn one step of a layout have fared in one process.

use super::failure::LayoutFailure;
use crate::{clock::MonotonicNs, names::layer::Failure};
use std::{fmt::Debug, time::Duration};

const FIRST_PAUSE: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After so many failures, samples no longer wait for a step.
const PATIENCE: u32 = 6;

#[derive(Clone, Default)]
pub struct Trial {
    pub passed: bool,
    /// Why the last attempt failed, if it did.
    pub failure: Option<LayoutFailure>,
    failures: u32,
    next_attempt: MonotonicNs,
}

impl Trial {
    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn is_hopeless(&self) -> bool {
        !self.passed && self.failures >= PATIENCE
    }

    pub fn is_due(&self, now: MonotonicNs) -> bool {
        !self.passed && self.next_attempt <= now
    }

    pub fn fail(&mut self, now: MonotonicNs, failure: LayoutFailure) {
        tracing::debug!("check {} failed: {failure}", failure.check());
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.failures));
        (self.failure, self.failures) = (Some(failure), self.failures + 1);
        self.next_attempt = now.plus(pause.min(LONGEST_PAUSE));
    }

    /// Takes what is `known` of the build if it holds in this process, and else searches anew.
    pub fn run<Step: Debug>(
        &mut self,
        now: MonotonicNs,
        known: Option<Step>,
        holds: impl FnOnce(&Step) -> bool,
        find: impl FnOnce() -> Result<Step, LayoutFailure>,
    ) -> Option<Step> {
        let confirmed = known.filter(holds).inspect(|step| tracing::debug!("confirmed {step:?}"));
        let find = || find().inspect(|step| tracing::debug!("learned {step:?}"));
        let step =
            confirmed.map_or_else(find, Ok).map_err(|failure| self.fail(now, failure)).ok()?;
        (self.passed, self.failure) = (true, None);
        Some(step)
    }
}

#[derive(Default)]
pub struct Trials {
    pub functions: Trial,
    /// Never passes, since each thread has its own.
    pub isolates: Trial,
    pub strings: Trial,
    pub sources: Trial,
    pub code: Trial,
    pub deopt: Trial,
    pub translations: Trial,
    pub origins: Trial,
    pub frame_list: Trial,
    pub windows: Trial,
}

impl Trials {
    /// No function is named unless all of these have passed.
    pub fn for_names(&self) -> [&Trial; 4] {
        [&self.functions, &self.isolates, &self.strings, &self.sources]
    }

    pub fn for_inlining(&self) -> [&Trial; 3] {
        [&self.code, &self.deopt, &self.translations]
    }

    pub fn failures(&self) -> impl Iterator<Item = &LayoutFailure> {
        let for_pages = [&self.origins, &self.frame_list, &self.windows];
        let all = self.for_names().into_iter().chain(self.for_inlining()).chain(for_pages);
        all.filter_map(|trial| trial.failure.as_ref())
    }
}
