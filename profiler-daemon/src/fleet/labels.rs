//! The labels of `/metrics` and of Pyroscope, where each new value makes a series for good.

use renderprof_core::profile::{Nameless, Process, Thread};
use std::collections::BTreeSet;

const MAX_KEYS: usize = 10;
const MAX_KEY_BYTES: usize = 128;
const MAX_VALUES_OF_A_KEY: usize = 50;
const MAX_COMBINATIONS: usize = 200;
const MAX_VALUE_BYTES: usize = 256;
const OTHER: &str = "[other]";
const PAGE: &str = "page";
const RESERVED: [&str; 9] = [
    "category",
    "wait_kind",
    "stall_cause",
    "exit_reason",
    "service_name",
    "pid",
    "tid",
    "thread",
    "process",
];

/// Each key has the values that it has given out.
#[derive(Clone)]
pub struct ExportedLabels {
    keys: Vec<(String, BTreeSet<String>)>,
    combinations: BTreeSet<Vec<String>>,
}

impl ExportedLabels {
    /// `process_type` and those that the config lists.
    pub fn new(listed: &[String]) -> Result<Self, String> {
        let is_name = |key: &String| {
            (1..=MAX_KEY_BYTES).contains(&key.len())
                && key.starts_with(|first: char| first.is_ascii_alphabetic())
                && key.chars().all(|sign| sign.is_ascii_alphanumeric() || sign == '_')
                && !RESERVED.contains(&key.as_str())
        };
        if let Some(key) = listed.iter().find(|key| !is_name(key)) {
            return Err(format!(
                "export_labels: {key:?} can't be exported: a key is a letter and then letters, digits \
                 or _, and is none of {}",
                RESERVED.join(", ")
            ));
        } else if listed.len() > MAX_KEYS {
            return Err(format!("export_labels holds at most {MAX_KEYS} keys"));
        }
        let none = Self { keys: Vec::new(), combinations: BTreeSet::new() };
        Ok(listed.iter().fold(none.with(Process::TYPE_LABEL), |labels, key| labels.with(key)))
    }

    pub fn with(mut self, key: &str) -> Self {
        if !self.keys().any(|known| known == key) {
            self.keys.push((key.to_owned(), BTreeSet::new()));
        }
        self
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|(key, _)| key.as_str())
    }

    /// One for each key, and empty if the thread has none.
    pub fn values(&mut self, thread: &Thread) -> Vec<String> {
        let mut values = Vec::from_iter(self.keys.iter_mut().map(|(key, known)| {
            let value = match key.as_str() {
                PAGE => Nameless::without_pid(&thread.page),
                key => thread.process.label(key).unwrap_or_default(),
            };
            let value = value[..value.floor_char_boundary(MAX_VALUE_BYTES)].to_owned();
            if known.len() < MAX_VALUES_OF_A_KEY {
                known.insert(value.clone());
            }
            if value.is_empty() || known.contains(&value) { value } else { OTHER.to_owned() }
        }));
        if self.combinations.len() < MAX_COMBINATIONS {
            self.combinations.insert(values.clone());
        } else if !self.combinations.contains(&values) {
            // The process's type comes first, and the host is the same for all.
            let others = values.iter_mut().zip(self.keys()).skip(1);
            others
                .filter(|(_, key)| *key != Process::HOST_LABEL)
                .for_each(|(value, _)| *value = OTHER.to_owned());
        }
        values
    }

    /// A thread that tells nothing but these labels.
    pub fn reduce(&mut self, thread: &Thread) -> Thread {
        let (mut process, values) = (Process::default(), self.values(thread));
        self.keys().zip(values).for_each(|(key, value)| process.set_label(key.to_owned(), value));
        let page = process.labels.remove(PAGE).unwrap_or_default();
        Thread { process: process.into(), page, ..Thread::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thread(job: usize, pool: usize) -> Thread {
        let labels = [("job", job), ("pool", pool), ("secret", 0)];
        let labels = labels.map(|(key, value)| (key.to_owned(), value.to_string())).into();
        let process = Process { process_type: "renderer".into(), labels, ..Process::default() };
        Thread {
            process: process.into(),
            page: format!("(no origin) pid {job}"),
            ..Thread::default()
        }
    }

    #[test]
    fn only_listed_labels_get_out_and_in_a_bounded_number() {
        let mut labels = ExportedLabels::new(&["job", "pool", "page"].map(String::from)).unwrap();
        assert_eq!(labels.values(&thread(0, 0)), ["renderer", "0", "0", "(no origin)"]);
        let jobs = BTreeSet::from_iter((0..1000).map(|job| labels.values(&thread(job, 0))));
        assert_eq!(jobs.len(), 51);
        let all =
            BTreeSet::from_iter((0..10_000).map(|at| labels.values(&thread(at / 100, at % 100))));
        assert_eq!(all.len(), 201);
        assert_eq!(labels.values(&thread(0, 0))[1], "0");
    }
}
