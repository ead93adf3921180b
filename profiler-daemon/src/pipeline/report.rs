//! What became of the samples, and why names are missing.

use super::{
    diagnosis::Evidence,
    findings::{Findings, Problem},
    target::Target,
};
use crate::{
    clock::MonotonicNs,
    event::Losses,
    names::layer::Failure,
    process::{Life, LifeId, ProcessTable},
};
use renderprof_core::{profile::Process, store::ledger::ProcessLabels};
use renderprof_proto::{Build, Diagnosis, FailedCheck, NameSource, SampleCounts};
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, sync::Arc};

/// The state of a pipeline, up to its last sealed second.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub samples: SampleCounts,
    pub diagnoses: Vec<Diagnosis>,
    /// Those still running, in order of pid.
    pub processes: Vec<ProcessReport>,
    /// Whether any process, running or not, was one that runs pages.
    pub met_renderer: bool,
    /// Each check that fails in such a process, or did at its end, whether or not it has cost a name.
    pub failed_checks: Vec<FailedCheck>,
    pub damaged_records: u64,
    pub lost_process_events: u64,
    /// Present if they have changed since the previous report.
    pub running_labels: Option<Vec<ProcessLabels>>,
}

#[derive(Clone, Debug)]
pub struct ProcessReport {
    pub process: Arc<Process>,
    pub samples: u64,
    pub unnamed_samples: u64,
    pub name_sources: Vec<NameSource>,
    /// As in the API.
    pub layers: Vec<&'static str>,
    pub build: Option<Build>,
    pub failed_checks: Vec<FailedCheck>,
    pub diagnoses: Vec<Diagnosis>,
}

fn diagnosis(problem: Problem, life: &Life, target: &Target) -> Diagnosis {
    Diagnosis {
        code: problem.code().to_owned(),
        message: problem.message(life, target),
        samples: 0,
    }
}

#[derive(Default)]
pub struct Counters {
    pub taken: u64,
    pub losses: Losses,
    pub lost_process_events: u64,
    stored: Findings,
    cut: u64,
    cpu_nanoseconds: u64,
    met_renderer: bool,
    /// As of the last report.
    failing: Vec<(LifeId, FailedCheck)>,
    /// In processes that are gone, by the name of the check.
    past_failures: BTreeMap<String, FailedCheck>,
    /// In the files of processes that are gone.
    past_damage: u64,
}

fn damage(target: &Target) -> u64 {
    target.files.sources().iter().map(|source| source.damaged_records).sum()
}

fn build(life: &Life, target: &Target) -> Option<Build> {
    let build = target.build.as_ref()?;
    let mapping = life.mappings.iter().find(|mapping| mapping.file_id() == Some(build.file))?;
    let version = life.browser_version.as_deref().unwrap_or_default().to_owned();
    Some(Build { version, id: build.id.clone(), file_name: mapping.file_name() })
}

impl Counters {
    pub fn add_sample(
        &mut self,
        evidence: Evidence,
        is_unnamed: bool,
        duration_ns: u64,
        life: &Life,
        target: &mut Target,
    ) {
        let problem = Problem::of(evidence, life, target);
        self.stored.add(is_unnamed, problem, |problem| diagnosis(problem, life, target));
        let mut findings = std::mem::take(&mut target.findings);
        findings.add(is_unnamed, problem, |problem| diagnosis(problem, life, target));
        target.findings = findings;
        self.cut += u64::from(evidence.cut);
        self.cpu_nanoseconds += duration_ns;
    }

    pub fn retire(&mut self, target: &Target) {
        self.past_damage += damage(target);
    }

    pub fn report(&mut self, table: &ProcessTable, targets: &FxHashMap<LifeId, Target>) -> Report {
        let mut processes = Vec::new();
        for (_, failed) in self.failing.drain(..).filter(|(id, _)| !targets.contains_key(id)) {
            self.past_failures.entry(failed.check.clone()).or_insert(failed);
        }
        for (id, target) in targets {
            let Some(life) = table.get(*id) else { continue };
            let Some(process) = life.described_at(MonotonicNs::MAX) else { continue };
            self.met_renderer |= process.runs_pages();
            let failures = target.failures().filter(|_| process.runs_pages());
            self.failing.extend(failures.map(|failure| (*id, failure.report())));
            if life.ended.is_none() {
                let mut diagnoses = target.findings.diagnoses();
                let harmless = Problem::standing(life, target)
                    .filter(|problem| !target.findings.has(*problem));
                diagnoses.extend(harmless.map(|problem| diagnosis(problem, life, target)));
                processes.push(ProcessReport {
                    process,
                    samples: target.findings.samples,
                    unnamed_samples: target.findings.unnamed,
                    name_sources: target.files.sources(),
                    layers: target.layers().into_iter().map(Into::into).collect(),
                    build: build(life, target),
                    failed_checks: target.failures().map(Failure::report).collect(),
                    diagnoses,
                });
            }
        }
        processes.sort_by_key(|report| report.process.pid);
        let mut failed_checks = self.past_failures.clone();
        failed_checks.extend(self.failing.iter().map(|(_, it)| (it.check.clone(), it.clone())));
        let Losses { ring_full, backlog, throttled } = self.losses;
        let reasons = [("ring-full", ring_full), ("backlog", backlog), ("throttled", throttled)];
        Report {
            samples: SampleCounts {
                taken: self.taken,
                stored: self.stored.samples,
                lost: self.losses.total(),
                lost_by_reason: reasons.map(|(reason, count)| (reason.to_owned(), count)).into(),
                unnamed: self.stored.unnamed,
                cut: self.cut,
                cpu_nanoseconds: self.cpu_nanoseconds,
            },
            diagnoses: self.stored.diagnoses(),
            processes,
            met_renderer: self.met_renderer,
            failed_checks: failed_checks.into_values().collect(),
            damaged_records: self.past_damage + targets.values().map(damage).sum::<u64>(),
            lost_process_events: self.lost_process_events,
            running_labels: None,
        }
    }
}
