//! Stacks from the table of samples: each with its time, or added up.

use super::{RowReader, Store, THREAD, list, read_thread};
use anyhow::{Context, ensure};
use renderprof_core::analysis::Totals;
use renderprof_core::profile::{Chunk, ChunkBuilder, FrameId, Thread, UnixNs};
use std::{io, time::Duration};

/// The server must sort or group them all.
const MAX_TIMED_SAMPLES: u64 = 5_000_000;
const MAX_SAMPLES: u64 = 200_000_000;
const FRAMES_PER_BATCH: usize = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);

struct Row {
    thread: Thread,
    weight_ns: u32,
    stack: Vec<FrameId>,
    time: UnixNs,
    count: u64,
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
        let (totals, held) = self.totals_and_stacks()?;
        let limit = if needs_times { MAX_TIMED_SAMPLES } else { MAX_SAMPLES };
        ensure!(
            held <= limit,
            "those minutes have {held} stacks, and the limit is {limit}: select less"
        );
        sink(ChunkBuilder::new(&[]).finish(self.selection.times(), totals.lost));

        let columns = format!("{}, toUInt64(weight_ns), stack", list(THREAD));
        let mut answer = self.select(&match needs_times {
            true => format!(
                "SELECT {columns}, time_ns, toUInt64(1) {} ORDER BY host, time_ns",
                self.samples()
            ),
            false => format!(
                "SELECT {columns}, min(time_ns), count() {} GROUP BY {columns}",
                self.samples()
            ),
        })?;
        while answer.has_row()? {
            let rows =
                self.read_batch(&mut answer).context("the answer of ClickHouse is cut short")?;
            self.fetch_frames()?;
            let are_together = |one: &Row, other: &Row| {
                !needs_times
                    || one.time.floor(SECOND) == other.time.floor(SECOND)
                        && one.thread.process.host() == other.thread.process.host()
            };
            for rows in rows.chunk_by(are_together) {
                sink(self.chunk(rows)?);
            }
        }
        Ok(())
    }

    fn read_batch(&mut self, answer: &mut RowReader) -> io::Result<Vec<Row>> {
        let (mut rows, mut frames) = (Vec::new(), 0);
        while frames < FRAMES_PER_BATCH && answer.has_row()? {
            let (thread, weight_ns) = (read_thread(answer)?, answer.number()? as u32);
            let stack = Vec::from_iter(
                answer.array(RowReader::number)?.into_iter().map(|id| self.frames.place(id)),
            );
            frames += 100 + stack.len();
            rows.push(Row {
                thread,
                weight_ns,
                stack,
                time: UnixNs(answer.number()? as i64),
                count: answer.number()?,
            });
        }
        Ok(rows)
    }

    fn chunk(&self, rows: &[Row]) -> anyhow::Result<Chunk> {
        let mut builder = ChunkBuilder::new(&self.frames.table);
        for Row { thread, weight_ns, stack, time, count } in rows {
            let thread = builder.thread(thread.clone());
            builder.push(*time, *weight_ns, thread, stack)?;
            builder.set_count(*count);
        }
        let seconds = || rows.iter().map(|row| row.time.floor(SECOND));
        Ok(builder.finish(
            seconds().min().unwrap_or_default()..seconds().max().unwrap_or_default().plus(SECOND),
            0,
        ))
    }
}
