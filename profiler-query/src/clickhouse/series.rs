//! Counts for each step of time, added up by ClickHouse.

use super::{RowReader, Store, count_of, latest_thread, read_count, read_thread};
use crate::Split;
use anyhow::ensure;
use renderprof_core::{
    analysis::{rollup::MINUTE, series::Interval},
    profile::{Thread, UnixNs},
};
use std::{collections::BTreeMap, time::Duration};

const MAX_ROWS: usize = 1_000_000;

impl Store {
    pub fn series(&mut self, step: Duration, split: Split) -> anyhow::Result<Vec<Interval>> {
        let step_ns = i64::try_from(step.as_nanos())?;
        let has_rollups =
            step.as_nanos().is_multiple_of(MINUTE.as_nanos()) && !self.cuts_a_minute();
        let (kinds, thread, process): (&[_], _, _) = match split {
            Split::Processes => {
                (&["handler"], format!(", {}", latest_thread()), ", host, pid, started_ns")
            }
            Split::Nothing => (&["handler", "category"], String::new(), ""),
        };
        if !has_rollups {
            self.totals_and_stacks()?;
        }
        let mut intervals = BTreeMap::new();
        for kind in kinds {
            let (time, name, count, from) = match has_rollups {
                true => {
                    let join = format!("ARRAY JOIN {kind}_names AS name, {kind}_samples AS n");
                    (
                        "toInt64(toUInt32(minute)) * 1000000000",
                        "name",
                        count_of("n"),
                        self.rollups(&join),
                    )
                }
                false => ("time_ns", *kind, count_of("1"), self.samples()),
            };
            let query = format!(
                "SELECT toInt64(intDiv({time}, {step_ns})) AS step, {name}, {count}{thread} {from} \
                 GROUP BY step, {name}{process} LIMIT {}",
                MAX_ROWS + 1
            );
            let read = |row: &mut RowReader| {
                let (start, name, count) = (
                    UnixNs((row.number()? as i64).saturating_mul(step_ns)),
                    row.text()?,
                    read_count(row)?,
                );
                let thread =
                    if split == Split::Processes { read_thread(row)? } else { Thread::default() };
                Ok((start, name, count, thread.process))
            };
            let rows = self.rows(&query, read)?;
            ensure!(
                rows.len() <= MAX_ROWS,
                "that is over {MAX_ROWS} counts: select less, or take longer steps"
            );
            for (start, name, count, process) in rows {
                let interval = intervals
                    .entry((start, process.identity()))
                    .or_insert_with(|| Interval::new(start..start.plus(step), process));
                if *kind == "handler" { &mut interval.counts } else { &mut interval.categories }
                    .add(&name, count);
            }
        }
        Ok(intervals.into_values().collect())
    }
}
