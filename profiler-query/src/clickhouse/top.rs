//! Rankings, added up by ClickHouse.

use super::{
    RowReader, Store, count_of, frames::IDS_PER_QUERY, label, latest_thread, list, read_count,
    read_thread,
};
use crate::{Rows, Summary, at_most};
use renderprof_core::{
    analysis::{
        Count, Totals,
        top::{Grouping, Subject, Tally, Top},
    },
    profile::{FrameKind, Task, Tier},
};
use std::{collections::BTreeMap, io};

const PROCESS: &str = "host, pid, started_ns";
/// A page with no origin has nothing in common with another process's.
const PAGE: &str = "page, if(substring(page, 1, 1) = '(', started_ns, 0)";

fn flat(count: Count) -> Tally {
    Tally { own: count, total: count, ..Tally::default() }
}

fn first(limit: usize, samples: &str) -> String {
    match limit {
        0 => String::new(),
        _ => format!("ORDER BY sum(toUInt64({samples}) * weight_ns) DESC LIMIT {limit}"),
    }
}

impl Store {
    pub fn top(&mut self, grouping: &Grouping, limit: usize) -> anyhow::Result<(Rows, Summary)> {
        let (mut totals, mut top) = (self.totals()?, Top::new(grouping.clone()));
        let rows = match grouping {
            _ if grouping.needs_stacks()
                || grouping.keys().len() > 1
                || !self.settles_for_rollups(&totals)? =>
            {
                let selection = self.selection.clone();
                totals = Totals::default();
                // Only the rows with times have tasks.
                self.chunks(grouping.keys().contains(&Grouping::Task), &mut |chunk| {
                    totals.add(&chunk, &selection);
                    top.add(&chunk, &selection);
                })?;
                Vec::new()
            }
            Grouping::Handler | Grouping::Category | Grouping::Tier => {
                self.named(&grouping.to_string(), limit)?
            }
            Grouping::Task => self.tasks(totals.all)?,
            Grouping::Process => self.of_thread_groups(grouping, PROCESS, limit)?,
            Grouping::Thread => {
                self.of_thread_groups(grouping, &format!("{PROCESS}, tid"), limit)?
            }
            Grouping::Page => self.of_thread_groups(grouping, PAGE, limit)?,
            Grouping::Label(key) => self.of_thread_groups(grouping, &label(key), limit)?,
            Grouping::Function | Grouping::Frame | Grouping::Line | Grouping::Pair(_) => {
                self.functions(limit)?
            }
        };
        rows.into_iter().for_each(|(subject, tally)| _ = top.add_row(subject, tally));
        Ok((top.first_rows(at_most(limit)), Summary::of(totals, self.coverage()?)))
    }

    fn named(&self, kind: &str, limit: usize) -> anyhow::Result<Rows> {
        let from = self.rollups(&format!("ARRAY JOIN {kind}_names AS name, {kind}_samples AS n"));
        let query =
            format!("SELECT name, {} {from} GROUP BY name {}", count_of("n"), first(limit, "n"));
        self.rows(&query, |row| Ok((Subject::Group(row.text()?), flat(read_count(row)?))))
    }

    /// What is left of `all` has no known task.
    fn tasks(&self, mut all: Count) -> anyhow::Result<Rows> {
        let mut rows = if self.version > 1 { self.named("task", 0)? } else { Vec::new() };
        for (_, Tally { own, .. }) in &rows {
            all.samples = all.samples.saturating_sub(own.samples);
            all.cpu_ns = all.cpu_ns.saturating_sub(own.cpu_ns);
        }
        rows.extend((all.samples > 0).then(|| (Subject::Group(Task::UNKNOWN.into()), flat(all))));
        Ok(rows)
    }

    fn of_thread_groups(
        &self,
        grouping: &Grouping,
        key: &str,
        limit: usize,
    ) -> anyhow::Result<Rows> {
        let (columns, from) =
            (format!("{}, {}", latest_thread(), count_of("samples")), self.rollups(""));
        let query = format!("SELECT {columns} {from} GROUP BY {key} {}", first(limit, "samples"));
        let rows = self.rows(&query, |row| Ok((read_thread(row)?, read_count(row)?)))?;
        let rows = rows.into_iter().filter_map(|(thread, count)| {
            let subject = Subject::of_thread(grouping, &thread)?;
            let thread = (!matches!(subject, Subject::Group(_))).then(|| Box::new(thread));
            Some((subject, Tally { thread, ..flat(count) }))
        });
        Ok(rows.collect())
    }

    /// Totals come second, so that they include all that the own samples do, though rows come in meanwhile.
    fn functions(&mut self, limit: usize) -> anyhow::Result<Rows> {
        let from =
            self.rollups("ARRAY JOIN self_functions AS id, self_tiers AS tier, self_samples AS n");
        let tiers = list((1..=Tier::ALL.len()).map(|tier| format!("sumIf(n, tier = {tier})")));
        let query = format!(
            "SELECT id, {}, {tiers} {from} GROUP BY id {}",
            count_of("n"),
            first(limit, "n")
        );
        let read = |row: &mut RowReader| {
            let (id, own) = (row.number()?, read_count(row)?);
            let tiers = Tier::ALL.into_iter().map(|tier| Ok((tier, row.number()?)));
            let mut tiers = tiers.collect::<io::Result<BTreeMap<_, _>>>()?;
            tiers.retain(|_, samples| *samples > 0);
            Ok((id, Tally { own, tiers, ..Tally::default() }))
        };
        let mut tallies = BTreeMap::from_iter(self.rows(&query, read)?);

        // Where room is left, functions with no own samples fill it.
        let is_full = (1..=IDS_PER_QUERY).contains(&limit) && tallies.len() == limit;
        let only =
            if is_full { format!("AND id IN ({})", list(tallies.keys())) } else { String::new() };
        let from = self.rollups("ARRAY JOIN total_functions AS id, total_samples AS n");
        let query = format!("SELECT id, {} {from} {only} GROUP BY id", count_of("n"));
        for (id, total) in self.rows(&query, |row| Ok((row.number()?, read_count(row)?)))? {
            tallies.entry(id).or_default().total = total;
        }

        let rows =
            Vec::from_iter(tallies.into_iter().map(|(id, tally)| (self.frames.place(id), tally)));
        self.fetch_frames()?;
        let rows =
            rows.into_iter().map(|(place, tally)| match &*self.frames.table[place.index()] {
                frame if frame.kind == FrameKind::Unknown && frame.name.starts_with('[') => {
                    (Subject::Group(frame.name.clone()), tally)
                }
                frame => (Subject::Code(frame.clone().into()), tally),
            });
        Ok(rows.collect())
    }
}
