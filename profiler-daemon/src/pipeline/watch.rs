//! The pipeline's looks at main threads, which become samples like the sampler's.

use super::{
    Pipeline,
    main_thread::{MainThread, Surroundings},
    target::Target,
    wait_account::WaitAccount,
};
use crate::{
    clock::MonotonicNs,
    event::{Event, Occasion, Pace, RawSample},
    process::Life,
};
use rustc_hash::FxHashMap;
use std::time::Duration;

impl Target {
    /// Finds its main thread, or the new one of a browser that turns out to run its pages itself.
    pub fn main_thread(&mut self, life: &Life) -> Option<&mut MainThread> {
        if self.main.as_ref().is_none_or(|main| life.is_single_process() == (main.tid == life.pid))
        {
            let (tid, name) = life.main_thread()?;
            self.main = Some(MainThread::new(tid, name.as_bytes()));
            self.waits = match life.began_with_its_thread(tid) {
                true => WaitAccount::from_its_start(life.first_seen),
                false => WaitAccount::default(),
            };
        }
        self.main.as_mut()
    }
}

impl Pipeline {
    /// Says whether a second has ended since the last look, which is then due.
    fn begin_look(&mut self, now: MonotonicNs) -> bool {
        let second = self.timeline.wall_time(now).floor(Duration::from_secs(1));
        std::mem::replace(&mut self.looked, second) != second
    }

    /// For the time between two batches. Says how soon the next is needed.
    pub fn glance(&mut self) -> Pace {
        let (now, looked) = (self.clock.now(), self.looked);
        let (is_due, mut pace) = (self.begin_look(now), Pace::Drowsy);
        for (id, target) in &mut self.targets {
            target.note_sizes_of_maps(now);
            let life =
                self.processes.get(*id).filter(|life| life.ended.is_none() && life.runs_pages());
            let Some(((life, main), source)) =
                life.zip(target.main.as_mut()).zip(target.heap.as_ref())
            else {
                continue;
            };
            if main.is_blocked() && !main.check_sleep(life, now) {
                pace = Pace::Prompt;
            } else if is_due && !main.is_idle(source) {
                pace = pace.max(Pace::Relaxed);
            }
        }
        if pace > Pace::Drowsy {
            self.looked = looked;
        }
        pace
    }

    /// It comes before the batch is named, while the threads are still as they were at its end.
    pub(super) fn look_at_main_threads(&mut self, events: &mut Vec<Event>, now: MonotonicNs) {
        let is_due = self.begin_look(now);
        let Some(layouts) = &mut self.layouts else { return };
        let ticks = events.iter().filter_map(|event| match event {
            Event::Sample(sample) if sample.occasion == Occasion::Tick => {
                Some((sample.header.tid, &**sample))
            }
            _ => None,
        });
        let (last_ticks, mut looks) = (FxHashMap::<u32, &RawSample>::from_iter(ticks), Vec::new());
        for (id, target) in &mut self.targets {
            let life = self.processes.get(*id).filter(|life| life.runs_pages());
            let Some(life) = life.filter(|life| target.main_thread(life).is_some()) else {
                continue;
            };
            let Target { main: Some(main), heap: Some(source), tasks, waits, .. } = target else {
                continue;
            };
            // A sleep is reported as each second ends, and as soon as it is over.
            let has_woken = !is_due && main.is_blocked() && !main.check_sleep(life, now);
            looks.extend((is_due || has_woken).then(|| main.take_sleep(now)).flatten());
            let is_due = is_due || has_woken && main.wake(now);
            if life.ended.is_some() {
                continue;
            }
            let around = &mut Surroundings {
                life,
                source,
                tasks,
                layouts,
                binaries: &mut self.namer.binaries,
            };
            if let Some(tick) = last_ticks.get(&main.tid) {
                main.note_tick(tick);
                main.teach_tasks(around, now);
            }
            match is_due.then(|| main.look(around, waits.has_sleep_with_no_stack(), now)) {
                Some(Ok(sample)) => looks.push(sample),
                Some(Err(true)) if waits.is_in_a_task() || last_ticks.contains_key(&main.tid) => {
                    looks.push(main.absence(life.pid, now));
                }
                _ => {}
            }
        }
        events.extend(looks.into_iter().map(|sample| Event::Sample(Box::new(sample))));
    }
}
