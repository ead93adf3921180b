//! Stacks from the table of samples: each with its time, or added up.

use super::{RowReader, Store, THREAD, list, read_thread};
use anyhow::{Context, ensure};
use renderprof_core::analysis::{Totals, rollup::MINUTE};
use renderprof_core::profile::{
    Category, Chunk, ChunkBuilder, FrameId, Measurement, SampleKind, Task, Thread, UnixNs,
};
use std::{io, time::Duration};

/// The server must sort or group them all.
const MAX_TIMED_SAMPLES: u64 = 5_000_000;
const MAX_SAMPLES: u64 = 200_000_000;
const FRAMES_PER_BATCH: usize = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);

/// The columns of a measurement, after its time and count: those of CPU time alone, and all.
const OF_CPU_TIME: &str = "category, toUInt64(weight_ns)";
const WHOLE: &str =
    "category, duration_ns, kind, task_id, task_kind, task_posted_from, task_interface";

struct Row {
    thread: Thread,
    stack: Vec<FrameId>,
    measurement: Measurement,
}

fn read_measurement(row: &mut RowReader, is_whole: bool) -> io::Result<Measurement> {
    let (time, count, category) = (UnixNs(row.number()? as i64), row.number()?, row.text()?);
    let category = Category::ALL.into_iter().find(|known| known.word() == category);
    let of_cpu = Measurement { count, category, ..Measurement::running(time, row.number()?) };
    if !is_whole {
        return Ok(of_cpu);
    }
    let (kind, task_id) = (row.text()?, row.number()?);
    let kind = SampleKind::ALL.into_iter().find(|known| known.word() == kind);
    let kind = kind.ok_or_else(|| io::Error::other("a sample is of an unknown kind"))?;
    let task = Task { kind: row.text()?, posted_from: row.text()?, interface: row.text()? };
    let task = (task != Task::default()).then(|| task.into());
    Ok(Measurement { kind, task, task_id, ..of_cpu })
}

impl Store {
    /// With the number of samples that still have their stacks and times.
    pub(super) fn totals_and_stacks(&mut self) -> anyhow::Result<(Totals, u64)> {
        let (totals, held) = (self.totals()?, self.count(&self.samples_of_whole_minutes())?);
        if held < totals.all.samples {
            self.notes.is_damaged = true;
            self.notes.note(format!(
                "ClickHouse holds the stacks and times of only {held} of {} samples, and of the rest only sums of whole minutes",
                totals.all.samples
            ));
        }
        Ok((totals, held))
    }

    pub fn chunks(&mut self, needs_times: bool, sink: &mut dyn FnMut(Chunk)) -> anyhow::Result<()> {
        let (_, held) = self.totals_and_stacks()?;
        // Only the rows with times have tasks.
        let needs_times = needs_times || self.selection.task.is_some();
        let limit = if needs_times { MAX_TIMED_SAMPLES } else { MAX_SAMPLES };
        ensure!(
            held <= limit,
            "those minutes have {held} stacks, and the limit is {limit}: select less"
        );
        for (minute, lost) in self.losses()? {
            sink(ChunkBuilder::new(&[]).finish(minute..minute.plus(MINUTE), lost));
        }

        let (columns, is_whole) =
            (format!("{}, stack", list(THREAD)), needs_times && self.version > 1);
        let mut answer = self.select(&match needs_times {
            true => format!(
                "SELECT {columns}, time_ns, toUInt64(1), {} {} ORDER BY host, time_ns",
                if is_whole { WHOLE } else { OF_CPU_TIME },
                self.samples_and_waits()
            ),
            false => format!(
                "SELECT {columns}, min(time_ns), count(), {OF_CPU_TIME} {} GROUP BY {columns}, {OF_CPU_TIME}",
                self.samples()
            ),
        })?;
        while answer.has_row()? {
            let rows = self
                .read_batch(&mut answer, is_whole)
                .context("the answer of ClickHouse is cut short")?;
            self.fetch_frames()?;
            let are_together = |one: &Row, other: &Row| {
                !needs_times
                    || one.measurement.time.floor(SECOND) == other.measurement.time.floor(SECOND)
                        && one.thread.process.host() == other.thread.process.host()
            };
            for rows in rows.chunk_by(are_together) {
                sink(self.chunk(rows)?);
            }
        }
        Ok(())
    }

    fn read_batch(&mut self, answer: &mut RowReader, is_whole: bool) -> io::Result<Vec<Row>> {
        let (mut rows, mut frames) = (Vec::new(), 0);
        while frames < FRAMES_PER_BATCH && answer.has_row()? {
            let thread = read_thread(answer)?;
            let stack = Vec::from_iter(
                answer.array(RowReader::number)?.into_iter().map(|id| self.frames.place(id)),
            );
            frames += 100 + stack.len();
            rows.push(Row { thread, stack, measurement: read_measurement(answer, is_whole)? });
        }
        Ok(rows)
    }

    fn chunk(&self, rows: &[Row]) -> anyhow::Result<Chunk> {
        let mut builder = ChunkBuilder::new(&self.frames.table);
        for Row { thread, stack, measurement } in rows {
            let thread = builder.thread(thread.clone());
            builder.push_measured(measurement.clone(), thread, stack)?;
        }
        let seconds = || rows.iter().map(|row| row.measurement.time.floor(SECOND));
        Ok(builder.finish(
            seconds().min().unwrap_or_default()..seconds().max().unwrap_or_default().plus(SECOND),
            0,
        ))
    }
}
