//! Reads a profile of either format, with its threads and child processes.

use super::{
    MILLISECOND,
    frames::Tables,
    markers,
    sections::{Meta, ThreadTables},
    time_after,
};
use crate::{
    format::{
        error::{Error, invalid},
        json::{self, Any, Deep, Large},
    },
    profile::{Process, Profile, ProfileSample, Redactor, StackId, Thread, UnixNs},
};
use serde::{Deserialize, de::MapAccess};
use std::sync::Arc;

/// Processes, and in old files threads, may be whole profiles in strings.
const MAX_GENERATIONS: u32 = 4;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Document {
    meta: Meta,
    shared: ThreadTables,
    threads: Vec<Any<Large<ThreadTables>>>,
    processes: Vec<Any<Deep<Large<Document>, 64>>>,
}

/// For a file with no ids of its own. Linux has none this high.
const FIRST_MADE_UP_ID: u32 = 1 << 23;

impl Document {
    /// Reads the key's value, if the key is one of this format's.
    pub fn take<'de, Map: MapAccess<'de>>(
        &mut self,
        key: &str,
        map: &mut Map,
    ) -> Result<bool, Map::Error> {
        match key {
            "meta" => self.meta = map.next_value::<Any<Meta>>()?.object().unwrap_or_default(),
            "shared" => self.shared = map.next_value()?,
            "threads" => self.threads = map.next_value()?,
            "processes" => self.processes = map.next_value()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn has_threads(&self) -> bool {
        !self.threads.is_empty() || !self.processes.is_empty()
    }

    pub fn add_to(self, profile: &mut Profile, redactor: &Redactor) -> Result<(), Error> {
        self.add_generation(1, profile, redactor)
    }

    fn add_generation(
        self,
        generation: u32,
        profile: &mut Profile,
        redactor: &Redactor,
    ) -> Result<(), Error> {
        if generation > MAX_GENERATIONS {
            return Err(invalid(format!(
                "its processes nest deeper than the limit of {MAX_GENERATIONS}"
            )));
        }
        let Self { meta, shared, threads, processes } = self;
        let made_up_pid = FIRST_MADE_UP_ID + profile.threads().len() as u32;
        let (mut in_strings, mut shared_stacks) = (Vec::new(), None);
        for (index, thread) in threads.into_iter().enumerate() {
            let Any::Object(Large(part)) = thread else {
                in_strings.push(Any::Text(thread.text().to_owned()));
                continue;
            };
            if part.is_track_of_a_cpu() {
                continue;
            }
            let of_thread =
                |cause| invalid(format!("thread {index} ({}): {cause}", part.name.text()));
            let tables = Tables::of(&part, &shared, &meta);
            let stacks = match &mut shared_stacks {
                _ if part.stack_table.is_some() => {
                    &tables.stacks(profile, redactor).map_err(of_thread)?
                }
                Some(stacks) => stacks,
                none => &*none.insert(tables.stacks(profile, redactor)?),
            };
            let thread =
                part.thread(made_up_pid, FIRST_MADE_UP_ID + profile.threads().len() as u32);
            let start = UnixNs::from_fraction(meta.start_time.number().unwrap_or(0.0), MILLISECOND);
            markers::read(&part.markers, tables.strings, start, &thread, profile, redactor)?;
            part.add_samples(profile, thread, stacks, &meta, start).map_err(of_thread)?;
        }
        for child in in_strings.into_iter().chain(processes) {
            let child: Self = match child {
                Any::Object(Deep(Large(child))) => *child,
                Any::Text(text) if !text.is_empty() => {
                    json::read(text.as_bytes())
                        .map_err(|cause| invalid(format!("in a child process's text: {cause}")))?
                        .0
                }
                _ => continue,
            };
            child.add_generation(generation + 1, profile, redactor)?;
        }
        Ok(())
    }
}

impl ThreadTables {
    /// With `--per-cpu-threads`, samply repeats each thread's samples under the CPU that ran it.
    fn is_track_of_a_cpu(&self) -> bool {
        self.pid.id() == Some(0)
            && self.process_name.text() == "CPU"
            && self.name.text().starts_with("CPU")
    }

    fn thread(&self, made_up_pid: u32, made_up_tid: u32) -> Thread {
        // samply writes `7.1` for the second process with a pid.
        let id = |id: &Any| id.id().or_else(|| id.text().split('.').next()?.parse().ok());
        let process_type = match self.process_type.text() {
            "tab" => Process::RENDERER,
            "default" => "",
            other => other,
        };
        let process = Process {
            pid: id(&self.pid).unwrap_or(made_up_pid),
            name: self.process_name.text().to_owned(),
            process_type: process_type.to_owned(),
            ..Process::default()
        };
        let (tid, name) = (id(&self.tid).unwrap_or(made_up_tid), self.name.text().to_owned());
        Thread { process: Arc::new(process), tid, name, page: String::new() }
    }

    /// `stacks` has each stack, and whether it is idle.
    fn add_samples(
        &self,
        profile: &mut Profile,
        thread: Thread,
        stacks: &[(StackId, bool)],
        meta: &Meta,
        start: UnixNs,
    ) -> Result<(), Error> {
        let [stack, times, deltas, weights, cpu] =
            ["stack", "time", "timeDeltas", "weight", "threadCPUDelta"]
                .map(|name| self.samples.column(name));
        let cpu_unit_ns = match meta.sample_units.as_ref().map(|units| units.cpu.as_str()) {
            Some("ns") => Some(1.0),
            Some("µs") => Some(1e3),
            _ => None,
        };
        let interval_ns = 1e6 * meta.interval.number().unwrap_or(0.0);
        let (thread, mut time) = (profile.thread(thread), 0.0);
        for row in 0..stack.length() {
            let wrong = |cause| invalid(format!("sample {row} {cause}"));
            let delta = deltas.number(row).map(|delta| time + delta);
            time = times.number(row).or(delta).ok_or_else(|| wrong("has no time"))?;
            let found = stack
                .index(row)
                .map(|stack| stacks.get(stack).ok_or_else(|| wrong("has a stack that is missing")));
            let (stack, is_idle) = found
                .transpose()?
                .map_or((None, false), |(stack, is_idle)| (Some(*stack), *is_idle));
            let weight = weights.number(row).unwrap_or(1.0);
            let (count, wall_ns) = match self.samples.weight_type.as_str() {
                _ if weight < 0.0 => {
                    return Err(wrong(
                        "weighs less than nothing, as in a comparison of two profiles",
                    ));
                }
                "" | "samples" => (weight.round(), weight * interval_ns),
                "tracing-ms" => (1.0, weight * 1e6),
                other => return Err(invalid(format!("its samples count {other}, and not time"))),
            };
            // Cycles can't be turned into time, but none of them are no time.
            let measured = cpu
                .number(row)
                .and_then(|cpu| cpu_unit_ns.map(|unit| cpu * unit).or((cpu == 0.0).then_some(0.0)));
            let duration_ns =
                (measured.unwrap_or(if is_idle { 0.0 } else { wall_ns }) / count).round() as u64;
            profile.push(ProfileSample {
                time: time_after(start, time),
                count: count as u64,
                duration_ns,
                thread,
                stack,
                detail: Default::default(),
            })?;
        }
        Ok(())
    }
}
