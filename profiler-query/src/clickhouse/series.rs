//! Counts for each step of time, added up by ClickHouse.

use super::{
    RowReader, Store, count_of, is_one_of, latest_thread, page_or_label, read_count, read_thread,
};
use crate::Split;
use anyhow::ensure;
use renderprof_core::{
    analysis::{
        Count,
        rollup::MINUTE,
        series::{Interval, Shares},
    },
    profile::{Process, Thread, UnixNs},
};
use std::{collections::BTreeMap, sync::Arc, time::Duration};

const MAX_ROWS: usize = 1_000_000;
const START_OF_MINUTE: &str = "toInt64(toUInt32(minute)) * 1000000000";

impl Store {
    pub fn series(&mut self, step: Duration, split: Split<'_>) -> anyhow::Result<Vec<Interval>> {
        let step_ns = i64::try_from(step.as_nanos())?;
        let has_rollups =
            step.as_nanos().is_multiple_of(MINUTE.as_nanos()) && !self.cuts_a_minute();
        let (kinds, thread, process): (&[_], _, _) = match split {
            Split::Processes => {
                (&["handler"], format!(", {}", latest_thread()), ", host, pid, started_ns")
            }
            Split::Shares(_) => (&["handler", "category"], String::new(), ""),
        };
        if !has_rollups {
            self.totals_and_stacks()?;
        }
        let mut intervals = BTreeMap::new();
        for kind in kinds {
            let (time, name, count, from) = match has_rollups {
                true => {
                    let join = format!("ARRAY JOIN {kind}_names AS name, {kind}_samples AS n");
                    (START_OF_MINUTE, "name", count_of("n"), self.rollups(&join))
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
                let thread = if matches!(split, Split::Processes) {
                    read_thread(row)?
                } else {
                    Thread::default()
                };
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
        let Split::Shares(shares) = split else { return Ok(intervals.into_values().collect()) };
        let merged = Arc::<Process>::default();
        let mut change = |time: UnixNs, change: &dyn Fn(&mut Interval)| {
            let start = time.floor(step);
            let new = || Interval::new(start..start.plus(step), Arc::clone(&merged));
            change(intervals.entry((start, merged.identity())).or_insert_with(new));
        };
        for (minute, lost) in self.losses()? {
            change(minute, &|interval| interval.lost = interval.lost.saturating_add(lost));
        }
        for (start, index, count) in self.shares(shares, step_ns, has_rollups)? {
            change(start, &|interval| interval.add_share(index, count));
        }
        Ok(intervals.into_values().collect())
    }

    /// The start of a step, the index of a name, and their count.
    fn shares(
        &self,
        Shares { label, names }: &Shares,
        step_ns: i64,
        has_rollups: bool,
    ) -> anyhow::Result<Vec<(UnixNs, usize, Count)>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let (time, count, from) = match has_rollups {
            true => (START_OF_MINUTE, count_of("samples"), self.rollups("")),
            false => ("time_ns", count_of("1"), self.samples()),
        };
        let name = page_or_label(label.as_deref());
        let query = format!(
            "SELECT toInt64(intDiv({time}, {step_ns})) AS step, {name} AS share, {count} {from} AND {} GROUP BY step, share",
            is_one_of("share", names)
        );
        let rows =
            self.rows(&query, |row| Ok((row.number()? as i64, row.text()?, read_count(row)?)))?;
        let rows = rows.into_iter().filter_map(|(step, name, count)| {
            Some((
                UnixNs(step.saturating_mul(step_ns)),
                names.iter().position(|it| *it == name)?,
                count,
            ))
        });
        Ok(rows.collect())
    }
}
