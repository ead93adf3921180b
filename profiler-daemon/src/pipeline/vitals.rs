//! When a process's memory is read, and what is noted of its end.

use super::{Pipeline, target::Target};
use crate::{
    clock::MonotonicNs,
    names::heap::PageClue,
    process::{Life, ProcDir},
};
use renderprof_core::{
    analysis::rollup::MINUTE,
    profile::{ExitReason, UnixNs, Vitals},
};
use renderprof_ebpf::Inspection;
use std::time::Duration;

/// A process that has used so much CPU time since its last vitals gets new ones after a second.
const BUSY_NS: u64 = 100_000_000;
const BUSY_INTERVAL: Duration = Duration::from_millis(900);
/// For one that has used less.
const CALM_INTERVAL: Duration = Duration::from_secs(5);
/// The sampler tells of an end within this long of the main thread's, unless other threads live on.
const NOTICE_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct VitalsSchedule {
    /// Since the last ones.
    pub cpu_ns: u64,
    /// Of a browser, as it was last seen.
    launchers: Option<Vec<u32>>,
    is_left_behind: bool,
    is_wanted: bool,
    last: Option<(MonotonicNs, UnixNs)>,
    peak_memory_bytes: u64,
    has_told_exit: bool,
}

impl VitalsSchedule {
    pub fn note_exit_of(&mut self, pid: u32) {
        self.is_wanted |= self.launchers.as_ref().is_some_and(|pids| pids.contains(&pid));
    }

    fn is_due(&self, now: MonotonicNs) -> bool {
        let waited = self.last.map_or(Duration::MAX, |(time, _)| now.since(time));
        (self.is_wanted || self.cpu_ns >= BUSY_NS) && waited >= BUSY_INTERVAL
            || self.cpu_ns > 0 && waited >= CALM_INTERVAL
    }

    fn read(&mut self, life: &Life) -> Option<Vitals> {
        let [memory_bytes, peak] = life.dir.memory_bytes()?;
        self.peak_memory_bytes = self.peak_memory_bytes.max(peak);
        if life.is_browser() && !self.is_left_behind {
            let launchers = life.dir.launchers();
            let has_an_orphan =
                |it: Inspection| (it.orphans.trailing_zeros() as usize) < launchers.len();
            self.is_left_behind = match &self.launchers {
                _ if is_an_entry_point(life, &launchers) => false,
                Some(earlier) => *earlier != launchers && !launchers.is_empty(),
                None => life.dir.host.inspect(life.dir.id, life.pid).is_some_and(has_an_orphan),
            };
            self.launchers = Some(launchers);
        }
        let Self { peak_memory_bytes, is_left_behind, .. } = *self;
        Some(Vitals { memory_bytes, peak_memory_bytes, is_left_behind, ..Vitals::default() })
    }

    /// Once, with the time of the end.
    fn of_end(
        &mut self,
        life: &Life,
        ended: MonotonicNs,
        now: MonotonicNs,
    ) -> Option<(MonotonicNs, Vitals)> {
        let is_known = life.fate.end_time().is_some() || life.fate.was_replaced;
        if self.has_told_exit
            || !is_known && (now.since(ended) < NOTICE_WAIT || life.dir.stat().is_some())
        {
            return None;
        }
        self.has_told_exit = true;
        let exit = life.fate.exit();
        // A browser's copy on its way to exec has left no trace that needs an end.
        (exit.reason != ExitReason::Replaced || self.last.is_some() || self.cpu_ns > 0)
            .then_some(())?;
        let peak_memory_bytes = self.peak_memory_bytes.max(life.fate.peak_memory_bytes());
        let (is_left_behind, exit) = (self.is_left_behind, Some(Box::new(exit)));
        Some((ended, Vitals { peak_memory_bytes, is_left_behind, exit, ..Vitals::default() }))
    }
}

/// Whether the browser or a wrapper of it is a container's first process, whose runtime always ends.
fn is_an_entry_point(life: &Life, launchers: &[u32]) -> bool {
    let wrappers = launchers.split_last().map_or(&[][..], |(_, wrappers)| wrappers);
    wrappers.iter().chain([&life.pid]).any(|pid| {
        let pids = ProcDir::new(&life.dir.host, *pid).status().and_then(|status| status.nspid);
        pids.is_some_and(|pids| pids.last() == Some(&1))
    })
}

impl Pipeline {
    /// Every process has vitals as it starts, as each minute does, and as sampling ends.
    pub(super) fn take_vitals(&mut self, now: MonotonicNs, is_last: bool) {
        let minute = self.timeline.wall_time(now).floor(MINUTE);
        for (id, target) in &mut self.targets {
            let Some(life) = self.processes.get(*id).filter(|life| life.is_settled()) else {
                continue;
            };
            let is_roll_call = is_last || target.vitals.last.is_none_or(|(_, last)| last != minute);
            let taken = match life.ended {
                Some(ended) => target.vitals.of_end(life, ended, now),
                None if is_roll_call || target.vitals.is_due(now) => {
                    let Target { vitals, throttling, heap, .. } = target;
                    if is_roll_call {
                        throttling.begin_afresh(life, &mut self.cgroups, now);
                        if let Some((source, layouts)) = heap.as_mut().zip(self.layouts.as_mut()) {
                            source.read_listed_pages(life, layouts, now);
                        }
                    }
                    (vitals.last, vitals.cpu_ns, vitals.is_wanted) =
                        (Some((now, minute)), 0, false);
                    vitals.read(life).map(|vitals| (now, vitals))
                }
                None => None,
            };
            if let Some((time, vitals)) = taken {
                let (tid, name) =
                    target.main_thread(life).map_or((life.pid, [0; 16]), |it| (it.tid, it.name));
                self.timeline.second_at(time).push_vitals(
                    (*id, tid, name, PageClue::None),
                    time,
                    vitals,
                );
            }
        }
    }
}
