//! ClickHouse as a source. All SQL here runs on version 18.16 and on today's.

mod frames;
mod processes;
mod series;
mod stacks;
mod top;

use crate::{Coverage, time_text};
use anyhow::{Context, ensure};
use renderprof_core::{
    analysis::{Count, Selection, Totals, rollup::MINUTE},
    profile::{Process, Redactor, Thread, UnixNs},
};
use renderprof_daemon::{
    clock::Clock,
    fleet::clickhouse::{Database, RowReader, literal},
};
use std::{io, ops::Range, time::Duration};

/// Up to so many samples, a range that cuts a minute is answered exactly, from stacks.
const MAX_EXACT_SAMPLES: u64 = 300_000;
/// Daemons push every 10 s what they have stored by then.
const PUSH_DELAY: Duration = Duration::from_secs(14);
/// In the order in which [`read_thread`] takes them.
const THREAD: [&str; 9] = [
    "toUInt64(pid)",
    "toUInt64(tid)",
    "started_ns",
    "process_name",
    "process_type",
    "thread_name",
    "page",
    "label_keys",
    "label_values",
];

pub struct Store {
    database: Database,
    /// That of its tables, which only a daemon migrates.
    version: u64,
    selection: Selection,
    /// For frames that earlier versions pushed.
    redactor: Redactor,
    frames: frames::Frames,
    /// What its answers so far have lacked, besides gaps.
    pub(crate) notes: Coverage,
}

fn read_thread(row: &mut RowReader) -> io::Result<Thread> {
    let (pid, tid, started_ns) = (row.number()? as u32, row.number()? as u32, row.number()? as i64);
    let (process_name, process_type, name, page) =
        (row.text()?, row.text()?, row.text()?, row.text()?);
    let labels = row.array(RowReader::text)?.into_iter().zip(row.array(RowReader::text)?).collect();
    let process = Process { pid, started_ns, name: process_name, process_type, labels };
    Ok(Thread { process: process.into(), tid, name, page })
}

/// For a group of rows: a process gets its names late.
fn latest_thread() -> String {
    THREAD.map(|column| format!("argMax({column}, minute)")).join(", ")
}

/// Two columns, for [`read_count`].
fn count_of(samples: &str) -> String {
    format!("sum(toUInt64({samples}) * weight_ns), sum(toUInt64({samples}))")
}

fn read_count(row: &mut RowReader) -> io::Result<Count> {
    Ok(Count { cpu_ns: row.number()?, samples: row.number()? })
}

/// It is empty for a process that lacks the label.
fn label(key: &str) -> String {
    match key {
        Process::HOST_LABEL | Process::TYPE_LABEL => key.to_owned(),
        _ => format!("label_values[indexOf(label_keys, {})]", literal(key)),
    }
}

/// The page, or the label with this key, as a ranking names it.
fn page_or_label(key: Option<&str>) -> String {
    let (value, lack) =
        key.map_or(("page".to_owned(), Thread::NO_PAGE), |key| (label(key), Process::NO_LABEL));
    format!("if(empty({value}), {}, {value})", literal(lack))
}

fn is_one_of(expression: &str, texts: &[String]) -> String {
    format!("{expression} IN ({})", list(texts.iter().map(|text| literal(text))))
}

fn list<Item: ToString>(items: impl IntoIterator<Item = Item>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// As far as ClickHouse's `DateTime` reaches.
fn seconds(time: UnixNs) -> i64 {
    (time.0 / 1_000_000_000).clamp(0, i64::from(u32::MAX))
}

fn end_of_minute(time: UnixNs) -> UnixNs {
    time.plus(MINUTE - Duration::from_nanos(1)).floor(MINUTE)
}

impl Store {
    pub fn open(
        database: Database,
        selection: Selection,
        redactor: Redactor,
    ) -> anyhow::Result<Self> {
        let version = database
            .version()
            .with_context(|| format!("cannot use ClickHouse at {}", database.endpoint.name()))?;
        ensure!(
            version > 0,
            "ClickHouse has no tables of renderprof's in the database {}: start a daemon with --push clickhouse=URL",
            database.name
        );
        Ok(Self {
            database,
            version,
            selection,
            redactor,
            frames: frames::Frames::default(),
            notes: Coverage::default(),
        })
    }

    /// A host that is idle sends nothing, like one that is down. So the only gaps that are known are
    /// the time before the first row, and the time that can't have been pushed yet.
    pub fn coverage(&self) -> anyhow::Result<Coverage> {
        let Selection { since, until, .. } = self.selection;
        let (since, unpushed) =
            (since.unwrap_or_default(), Clock::SYSTEM.wall_time().minus(PUSH_DELAY));
        let early = self.later_start()?.map(|first| since..until.map_or(first, |it| it.min(first)));
        let late = until
            .map(|until| since.max(unpushed).max(early.clone().unwrap_or_default().end)..until);
        let gaps = early.iter().chain(&late).filter(|gap| !gap.is_empty());
        let (gaps, starts_early) = (gaps.cloned().collect(), early.is_some());
        let mut coverage = Coverage { starts_early, gaps, ..self.notes.clone() };
        coverage.note_gaps();
        Ok(coverage)
    }

    /// The time of the first row, if the range begins before it.
    fn later_start(&self) -> anyhow::Result<Option<UnixNs>> {
        let Some(asked) = self.selection.since.or(self.selection.until) else { return Ok(None) };
        let (rollups, seconds) = (format!("{}.rollups", self.database.name), seconds(asked));
        let earlier =
            format!("SELECT 1 FROM {rollups} WHERE minute <= toDateTime({seconds}) LIMIT 1");
        if self.count(&format!("FROM ({earlier})"))? > 0 {
            return Ok(None);
        }
        let first = format!("SELECT toUInt64(toUInt32(min(minute))) FROM {rollups}");
        let first = self.rows(&first, RowReader::number)?.pop().filter(|first| *first > 0);
        Ok(Some(first.map_or_else(
            || Clock::SYSTEM.wall_time(),
            |it| UnixNs(0).plus(Duration::from_secs(it)),
        )))
    }

    fn select(&self, query: &str) -> anyhow::Result<RowReader> {
        self.database.select(query).context("a query to ClickHouse failed")
    }

    fn rows<Row>(
        &self,
        query: &str,
        read: impl Fn(&mut RowReader) -> io::Result<Row>,
    ) -> anyhow::Result<Vec<Row>> {
        let (mut answer, mut rows) = (self.select(query)?, Vec::new());
        while answer.has_row()? {
            rows.push(read(&mut answer).context("the answer of ClickHouse is cut short")?);
        }
        Ok(rows)
    }

    /// The conditions that a table's key can answer: the host, and the minutes that the range touches.
    fn within(&self) -> String {
        let minute = |time| format!("toDateTime({})", seconds(time));
        let Selection { since, until, labels, .. } = &self.selection;
        let since = since.map(|since| format!("minute >= {}", minute(since.floor(MINUTE))));
        let until = until.map(|until| format!("minute < {}", minute(end_of_minute(until))));
        let hosts = labels.iter().filter(|(key, _)| key == Process::HOST_LABEL);
        let hosts = hosts.map(|(_, host)| format!("host = {}", literal(host)));
        Vec::from_iter(since.into_iter().chain(until).chain(hosts).chain(["slice >= 0".to_owned()]))
            .join(" AND ")
    }

    /// Of the selected threads' CPU time. The rows of waits and of lost samples have no weight.
    fn of_threads(&self) -> String {
        self.of_threads_and("weight_ns > 0")
    }

    fn of_threads_and(&self, condition: &str) -> String {
        let Selection { pids, tid, pages, labels, .. } = &self.selection;
        let mut conditions = vec![condition.to_owned()];
        conditions.extend((!pids.is_empty()).then(|| format!("pid IN ({})", list(pids))));
        conditions.extend(tid.map(|tid| format!("tid = {tid}")));
        conditions.extend((!pages.is_empty()).then(|| is_one_of(&page_or_label(None), pages)));
        for (key, value) in labels {
            conditions.push(format!("{} = {}", page_or_label(Some(key)), literal(value)));
        }
        conditions.join(" AND ")
    }

    /// `FINAL` leaves one of each row that was sent again.
    fn rollups(&self, join: &str) -> String {
        format!(
            "FROM {}.rollups FINAL {join} WHERE {} AND {}",
            self.database.name,
            self.within(),
            self.of_threads()
        )
    }

    fn samples_of_whole_minutes(&self) -> String {
        format!(
            "FROM {}.samples FINAL WHERE {} AND {}",
            self.database.name,
            self.within(),
            self.of_threads()
        )
    }

    /// Those of CPU time.
    fn samples(&self) -> String {
        self.samples_and_waits() + " AND weight_ns > 0"
    }

    fn samples_and_waits(&self) -> String {
        let (table, threads) = (&self.database.name, self.of_threads_and(&self.within()));
        let from = format!("FROM {table}.samples FINAL WHERE {threads}");
        let since = self.selection.since.map(|since| format!(" AND time_ns >= {}", since.0));
        let until = self.selection.until.map(|until| format!(" AND time_ns < {}", until.0));
        [from].into_iter().chain(since).chain(until).collect()
    }

    /// Of whole minutes.
    fn totals(&self) -> anyhow::Result<Totals> {
        let sums = [
            "toUInt64(samples) * weight_ns",
            "samples",
            "v8_samples",
            "unnamed_samples",
            "cut_samples",
        ];
        let sums = list(sums.map(|column| format!("sumIf({column}, {})", self.of_threads())));
        let query = format!(
            "SELECT {sums}, sum(lost) FROM {}.rollups FINAL WHERE {}",
            self.database.name,
            self.within()
        );
        let read = |row: &mut RowReader| {
            Ok(Totals {
                all: read_count(row)?,
                in_v8: row.number()?,
                unnamed: row.number()?,
                cut: row.number()?,
                lost: row.number()?,
            })
        };
        Ok(self.rows(&query, read)?.pop().unwrap_or_default())
    }

    /// The start of each minute that has lost samples, with their number.
    fn losses(&self) -> anyhow::Result<Vec<(UnixNs, u64)>> {
        let query = format!(
            "SELECT toUInt64(toUInt32(minute)), sum(lost) FROM {}.rollups FINAL WHERE {} AND lost > 0 GROUP BY minute ORDER BY minute",
            self.database.name,
            self.within()
        );
        self.rows(&query, |row| {
            Ok((UnixNs(0).plus(Duration::from_secs(row.number()?)), row.number()?))
        })
    }

    /// The start of `span`, if it has sums from before the oldest stacks.
    pub(crate) fn expired(&self, span: &Range<UnixNs>) -> anyhow::Result<Option<Range<UnixNs>>> {
        let first = |from: String| {
            let query = format!("SELECT toUInt64(toUInt32(minute)) {from} ORDER BY minute LIMIT 1");
            let first = self.rows(&query, RowReader::number)?.pop();
            anyhow::Ok(first.map(|seconds| UnixNs(0).plus(Duration::from_secs(seconds))))
        };
        let table = |name| {
            format!("FROM {}.{name} WHERE {} AND weight_ns > 0", self.database.name, self.within())
        };
        let [sums, stacks] = [first(table("rollups"))?, first(table("samples"))?];
        Ok(sums.map(|start| start..stacks.unwrap_or(span.end)))
    }

    fn cuts_a_minute(&self) -> bool {
        [self.selection.since, self.selection.until]
            .into_iter()
            .flatten()
            .any(|time| time != time.floor(MINUTE))
    }

    fn count(&self, from: &str) -> anyhow::Result<u64> {
        Ok(self
            .rows(&format!("SELECT count() {from}"), RowReader::number)?
            .pop()
            .unwrap_or_default())
    }

    /// Whether rollups are to answer. If so, the range is whole minutes from now on.
    fn settles_for_rollups(&mut self, totals: &Totals) -> anyhow::Result<bool> {
        if !self.cuts_a_minute() {
            return Ok(true);
        }
        let all = totals.all.samples;
        if all <= MAX_EXACT_SAMPLES && self.count(&self.samples_of_whole_minutes())? >= all {
            return Ok(false);
        }
        self.notes.is_widened = true;
        let Selection { since, until, .. } = &mut self.selection;
        (*since, *until) = (since.map(|since| since.floor(MINUTE)), until.map(end_of_minute));
        let [since, until] =
            [*since, *until].map(|time| time.map(time_text::local_time).unwrap_or_default());
        self.notes.note(format!("the range is rounded outward to minutes: {since}..{until}"));
        Ok(true)
    }
}
