//! Processes, from the table of vitals and from sums of samples.

use super::{PUSH_DELAY, RowReader, Store, THREAD, count_of, list, read_count, read_thread};
use crate::{Coverage, processes::ensure_room};
use renderprof_core::{
    analysis::{
        Selection,
        processes::{ProcessList, ProcessSummary},
    },
    profile::{
        Exit, ExitReason, FrameId, Process, SampleKind, Sender, Thread, UnixNs, Vitals, Waits,
    },
};
use renderprof_daemon::clock::Clock;
use std::{io, time::Duration};

const EXIT: &str = "exit_reason, exit_status, toUInt64(exit_signal), toUInt64(sender_pid), sender_name, \
    toUInt64(sender_is_chrome), function_id";
/// The server keeps one row for each of these steps of a process's age, which grow with it.
const AGE_STEP: &str = "toInt64(8 * log2(1 + abs(time_ns - started_ns) / 1e9))";
/// It also keeps one for each of so many parts of the range.
const STEPS_OF_THE_RANGE: u32 = 48;
/// In the order of the fields of [`Waits`].
const WAITS: [(&str, SampleKind); 5] = [
    ("waiting_ns", SampleKind::Waiting),
    ("blocked_ns", SampleKind::Blocked),
    ("starved_ns", SampleKind::Starved),
    ("throttled_ns", SampleKind::Throttled),
    ("off_cpu_ns", SampleKind::OffCpu),
];

fn read_waits(row: &mut RowReader) -> io::Result<Waits> {
    Ok(Waits {
        waiting_ns: row.number()?,
        blocked_ns: row.number()?,
        starved_ns: row.number()?,
        throttled_ns: row.number()?,
        off_cpu_ns: row.number()?,
    })
}

impl Store {
    pub fn processes(&mut self) -> anyhow::Result<(Vec<ProcessSummary>, Coverage)> {
        let is_of_minutes = self.settles_for_rollups(&self.totals()?)?;
        let mut processes = ProcessList::new(&self.selection);
        if self.version > 1 {
            self.add_vitals(&mut processes)?;
        }
        let waits = WAITS.map(|(column, kind)| match is_of_minutes {
            _ if self.version == 1 => "toUInt64(0)".to_owned(),
            true => format!("sum({column})"),
            false => {
                let longest = Waits::LONGEST_IN_A_SUM_NS;
                format!("sumIf(least(duration_ns, {longest}), kind = '{}')", kind.word())
            }
        });
        let (time, samples, from) = match is_of_minutes {
            true => {
                let threads = self.of_threads_and(&self.within());
                let from = format!(
                    "FROM {}.rollups FINAL WHERE {threads} AND pid > 0",
                    self.database.name
                );
                ("toInt64(toUInt32(max(minute))) * 1000000000", "samples", from)
            }
            false => ("max(time_ns)", "weight_ns > 0", self.samples_and_waits()),
        };
        let (thread, count, waits) = (list(THREAD), count_of(samples), list(waits));
        let mut rows = self.select(&format!(
            "SELECT {thread}, {time}, {count}, {waits} {from} GROUP BY {thread}"
        ))?;
        while rows.has_row()? {
            let (thread, time) = (read_thread(&mut rows)?, UnixNs(rows.number()? as i64));
            let (count, waits) = (read_count(&mut rows)?, read_waits(&mut rows)?);
            if count.samples > 0 || waits.all_ns() > 0 {
                processes.add_samples(&thread, time, count, waits);
            }
            ensure_room(&processes)?;
        }
        let pushed_until = Clock::SYSTEM.wall_time().minus(PUSH_DELAY);
        Ok((processes.finish(pushed_until, |_| false), self.coverage()?))
    }

    fn add_vitals(&mut self, processes: &mut ProcessList) -> anyhow::Result<()> {
        let Selection { since, until, pids, labels, .. } = self.selection.clone();
        let labels = labels.into_iter().filter(|(key, _)| key == Process::HOST_LABEL).collect();
        let wider =
            Selection { since: processes.look_back(), until, pids, labels, ..Selection::default() };
        let own = std::mem::replace(&mut self.selection, wider);
        let (from, times) = (self.of_threads_and(&self.within()), self.selection.times());
        self.selection = own;

        let length = until.unwrap_or(Clock::SYSTEM.wall_time()).since(since.unwrap_or_default());
        let (thread, step) =
            (list(THREAD), (length / STEPS_OF_THE_RANGE).max(Duration::from_secs(1)).as_nanos());
        let mut answer = self.select(&format!(
            "SELECT {thread}, max(time_ns) AS last, argMax(memory_bytes, time_ns), max(peak_memory_bytes), \
             toUInt64(max(left_behind)), {EXIT} FROM {}.vitals WHERE {from} AND time_ns >= {} AND time_ns < {} \
             GROUP BY {thread}, {EXIT}, {AGE_STEP}, intDiv(time_ns, {step}) ORDER BY last",
            self.database.name,
            times.start.0.max(0),
            times.end.0
        ))?;
        let mut with_functions = Vec::new();
        while answer.has_row()? {
            match self.read_vitals(&mut answer)? {
                (thread, vitals, None) => processes.add_vitals(&thread, &vitals),
                (thread, vitals, Some(function)) => with_functions.push((thread, vitals, function)),
            }
            ensure_room(processes)?;
        }
        self.fetch_frames()?;
        for (thread, mut vitals, function) in with_functions {
            let function = (*self.frames.table[function.index()]).clone();
            vitals.exit.iter_mut().for_each(|exit| exit.function = Some(function.clone()));
            processes.add_vitals(&thread, &vitals);
        }
        Ok(())
    }

    /// Also returns where its exit's function will be.
    fn read_vitals(
        &mut self,
        row: &mut RowReader,
    ) -> io::Result<(Thread, Vitals, Option<FrameId>)> {
        let (thread, time) = (read_thread(row)?, UnixNs(row.number()? as i64));
        let (memory_bytes, peak_memory_bytes, is_left_behind) =
            (row.number()?, row.number()?, row.number()? > 0);
        let (reason, status, signal) = (row.text()?, row.number()?, row.number()? as u32);
        let sender =
            Sender { pid: row.number()? as u32, name: row.text()?, is_chrome: row.number()? > 0 };
        let function = row.number()?;
        let exit = (!reason.is_empty()).then(|| Exit {
            reason: ExitReason::of_word(&reason),
            status: status.try_into().ok(),
            signal: Some(signal).filter(|signal| *signal > 0),
            sender: Some(sender).filter(|sender| sender.pid > 0),
            function: None,
        });
        let vitals = Vitals {
            time,
            memory_bytes,
            peak_memory_bytes,
            is_left_behind,
            exit: exit.map(Box::new),
        };
        Ok((thread, vitals, (function != 0).then(|| self.frames.place(function))))
    }
}
