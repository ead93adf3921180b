//! How the attempts to learn one step of a layout have fared in one process.

use super::{failure::LayoutFailure, layout::Layout};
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
    /// Those of the failures that only tried the same samples again.
    repeats: u32,
    has_only_old_samples: bool,
    last_failure: Option<MonotonicNs>,
    next_attempt: MonotonicNs,
}

impl Trial {
    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn is_hopeless(&self) -> bool {
        !self.passed && self.failures >= PATIENCE
    }

    /// Whether its failure is the heap's fault. A few samples can fail a layout that is right: their
    /// process may be ending, or their thread may have left no trace of its isolate.
    fn keeps_failing(&self) -> bool {
        self.failures - self.repeats >= PATIENCE
    }

    pub fn is_due(&self, now: MonotonicNs) -> bool {
        !self.passed && self.next_attempt <= now
    }

    pub fn fail(&mut self, now: MonotonicNs, failure: LayoutFailure) {
        tracing::debug!("check {} failed: {failure}", failure.check());
        self.repeats += u32::from(self.has_only_old_samples);
        (self.failure, self.failures, self.last_failure) =
            (Some(failure), self.failures + 1, Some(now));
        // Once the old samples no longer wait, new ones should not pay for their failures.
        let counted = self.failures - if self.is_hopeless() { self.repeats } else { 0 };
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(counted - 1));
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

    /// Takes the time of the newest sample that the next attempts can learn from.
    pub fn note_newest_sample(&mut self, time: Option<MonotonicNs>) {
        let Self { functions, isolates, strings, sources, code, deopt, translations, .. } = self;
        for trial in [functions, isolates, strings, sources, code, deopt, translations] {
            trial.has_only_old_samples = trial.last_failure.is_some() && time <= trial.last_failure;
        }
    }

    /// A step that has passed in another process of the build is left out until it keeps failing.
    pub fn failures(&self, of_build: &Layout) -> impl Iterator<Item = &LayoutFailure> {
        let steps = [
            (&self.functions, of_build.functions.is_some()),
            // It leaves no layout of its own, but the sources need it.
            (&self.isolates, of_build.sources.is_some()),
            (&self.strings, of_build.strings.is_some()),
            (&self.sources, of_build.sources.is_some()),
            (&self.code, of_build.code.is_some()),
            (&self.deopt, of_build.deopt.is_some()),
            (&self.translations, of_build.translations.is_some()),
        ];
        let of_scripts = steps
            .into_iter()
            .filter_map(|(trial, is_known)| (!is_known || trial.keeps_failing()).then_some(trial));
        let all = of_scripts.chain([&self.origins, &self.frame_list, &self.windows]);
        all.filter_map(|trial| trial.failure.as_ref())
    }
}
