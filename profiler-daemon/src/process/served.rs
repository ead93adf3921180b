//! Whom a browser's other processes work for: the jobs that its renderers are labelled with.

use super::{Life, ProcessTable, labels::Labels};
use crate::clock::MonotonicNs;
use renderprof_core::profile::Process;
use rustc_hash::FxHashMap;
use std::{collections::BTreeSet, ops::Range, sync::Arc};

/// The renderers of each browser that count during one second, by the browser's pid.
#[derive(Default)]
pub struct Served<'a> {
    browsers: FxHashMap<u32, Clients<'a>>,
}

#[derive(Default)]
struct Clients<'a> {
    labelled: Vec<&'a Life>,
    /// A page worked for someone who has no label.
    has_stranger: bool,
    /// When their labels may have changed, in order.
    changes: Vec<MonotonicNs>,
}

impl<'a> Served<'a> {
    /// `is_at_work` is asked about renderers that have no label. Most such are spare or blank.
    pub fn during(
        span: &Range<MonotonicNs>,
        processes: &'a ProcessTable,
        is_at_work: impl Fn(&Life) -> bool,
    ) -> Self {
        let mut browsers = FxHashMap::<_, Clients<'_>>::default();
        let lives = processes.lives().take_while(|_| processes.family.has_been_labelled);
        for life in lives.filter(|life| life.runs_pages() && !life.is_single_process()) {
            let Some(browser) = life.member.browser() else { continue };
            if life.ended.is_some_and(|ended| ended < span.start) {
                continue;
            }
            let (clients, changes) =
                (browsers.entry(browser).or_default(), life.member.label_changes(span));
            if !changes.is_empty() || !life.member.job_labels_at(span.start).is_empty() {
                clients.labelled.push(life);
                clients.changes.extend(changes);
                clients.changes.extend([Some(life.first_seen), life.ended].into_iter().flatten());
            } else {
                clients.has_stranger = clients.has_stranger || is_at_work(life);
            }
        }
        browsers.retain(|_, clients| !clients.labelled.is_empty());
        browsers.values_mut().for_each(|clients| clients.changes.sort_unstable());
        Self { browsers }
    }

    fn clients_of(&self, life: &Life) -> Option<&Clients<'a>> {
        self.browsers.get(&life.member.browser()?).filter(|_| life.is_chrome && !life.runs_pages())
    }

    /// When the labels that [`Self::describe`] gives may have changed, in order.
    pub fn label_changes(&self, life: &Life, span: &Range<MonotonicNs>) -> Vec<MonotonicNs> {
        let mut changes = life.member.label_changes(span);
        changes.extend(self.clients_of(life).iter().flat_map(|clients| &clients.changes));
        changes.sort_unstable();
        changes
    }

    /// The process with its own labels, and for other keys with those of whom it served.
    pub fn describe(&self, life: &Life, time: MonotonicNs) -> Option<Arc<Process>> {
        let mut process = life.described_at(time)?;
        let Some(clients) = self.clients_of(life) else { return Some(process) };
        let runs = |it: &&&Life| it.first_seen <= time && it.ended.is_none_or(|end| time < end);
        let jobs = clients.labelled.iter().filter(runs).map(|it| it.member.job_labels_at(time));
        let jobs = Vec::from_iter(jobs.filter(|labels| !labels.is_empty()));
        let mut labels = common(&jobs, clients.has_stranger, &process.process_type);
        let own = life.member.labels_at(time);
        labels.retain(|key, _| !own.contains_key(key));
        super::labels::fill_in(&mut Arc::make_mut(&mut process).labels, labels);
        Some(process)
    }
}

/// Each key has the value that all jobs agree on, or else says that the process was shared.
fn common(jobs: &[Labels], has_stranger: bool, process_type: &str) -> Labels {
    let value = |key: &String| {
        let first = jobs.first()?.get(key).filter(|value| !Process::is_shared_value(value))?;
        (!has_stranger && jobs.iter().all(|job| job.get(key) == Some(first))).then(|| first.clone())
    };
    let keys = BTreeSet::from_iter(jobs.iter().flat_map(Labels::keys));
    let shared = || Process::shared_value(process_type);
    keys.into_iter().map(|key| (key.clone(), value(key).unwrap_or_else(shared))).collect()
}

#[cfg(test)]
mod tests {
    use super::{Labels, common};

    #[test]
    fn a_key_keeps_its_value_only_if_every_job_has_that() {
        let job = |text: &str| {
            let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
            Labels::from_iter(pairs.map(|(key, value)| (key.to_owned(), value.replace('_', " "))))
        };
        for (jobs, has_stranger, expected) in [
            (&["job=a"][..], false, "job=a"),
            (&["job=a", "job=a"], false, "job=a"),
            (&["job=a"], true, "job=[shared:_browser]"),
            (&["job=a form=x", "job=b form=x"], false, "job=[shared:_browser] form=x"),
            (&["job=a", "job=a form=x"], false, "job=a form=[shared:_browser]"),
            (&["job=[shared:_renderer]"], false, "job=[shared:_browser]"),
            (&[], true, ""),
        ] {
            let labels = Vec::from_iter(jobs.iter().copied().map(job));
            assert_eq!(common(&labels, has_stranger, "browser"), job(expected), "{jobs:?}");
        }
    }
}
