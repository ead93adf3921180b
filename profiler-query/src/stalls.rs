//! The stalls of any source.

use crate::{Coverage, Remote, Rows, Source, Summary, at_most};
use renderprof_core::{
    analysis::{
        Selection, Totals,
        stalls::{Stall, StallFinder, USUAL_LENGTH},
        top::{Grouping, Subject, Top},
    },
    profile::{Chunk, Process, Task},
};
use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

const BY_CPU_ALONE: &str = "where tasks could not be read, stalls went by CPU alone: such a one may be \
    many short tasks, and time that was blocked or waited for a CPU is missed";

/// The newest so many, in order of time. A limit of 0 stands for none.
pub async fn list(
    source: &Source,
    longer_than: Duration,
    limit: usize,
) -> anyhow::Result<(Vec<Stall>, Summary)> {
    let are_stored =
        source.file().is_none() && !source.renames_frames() && longer_than >= USUAL_LENGTH;
    let remote = if are_stored { Some(source.remote().await?) } else { None };
    let by_task =
        Grouping::Pair([Grouping::Label(Process::TYPE_LABEL.into()), Grouping::Task].into());
    let (mut stalls, mut summary, tasks) = if let Some(Remote::Hosts(mut hosts)) = remote {
        let limit = if source.selection.task.is_some() { 0 } else { limit };
        let (mut stalls, coverage) = hosts.stalls(longer_than, limit).await?;
        stalls.retain(|stall| stall.is_in(&source.selection));
        // An older daemon refuses the question, and reads no tasks.
        let tasks = match stalls.is_empty() {
            true => hosts.top(&by_task, 0).await.ok().map(|(rows, _)| rows),
            false => Some(Rows::new()),
        };
        (stalls, Summary::of(Totals::default(), coverage), tasks)
    } else {
        let mut tasks = Top::new(by_task);
        let (stalls, summary) = find_in_stacks(source, longer_than, &mut tasks).await?;
        (stalls, summary, Some(tasks.first_rows(usize::MAX)))
    };
    let Selection { labels, pages, pids, .. } = &source.selection;
    let is_narrowed = !labels.is_empty() || !pages.is_empty() || !pids.is_empty();
    if is_narrowed && stalls.is_empty() && tasks.as_ref().is_some_and(Rows::is_empty) {
        summary
            .coverage
            .note("no sample is selected at all: check the label, page or pid, and the range");
    }
    if tasks.is_none_or(|rows| lacks_tasks(&rows)) {
        summary.coverage.note(BY_CPU_ALONE);
    }
    stalls.sort_by_key(|stall| Reverse(stall.span.start));
    stalls.truncate(at_most(limit));
    stalls.reverse();
    note_limits(&stalls, &mut summary.coverage);
    if source.selection.category.is_some() {
        summary.coverage.note("a stall has no one category, so stalls are not selected by that");
    }
    Ok((stalls, summary))
}

/// Whether its task still ran at the end of what the source holds.
pub fn is_ongoing(stall: &Stall, source: &Source, coverage: &Coverage) -> bool {
    source.file().is_none()
        && coverage.held.as_ref().is_some_and(|held| stall.is_ongoing_at(held.end))
}

pub fn note_limits(stalls: &[Stall], coverage: &mut Coverage) {
    for reason in stalls.iter().filter_map(|stall| stall.cause().err()) {
        coverage.note(format!("a stall's cause is left open: {reason}"));
    }
    if stalls.iter().any(|stall| stall.task.is_none()) {
        coverage.note(BY_CPU_ALONE);
    }
}

/// By rows of process types and tasks. Even with tasks, a renderer's first samples may have none.
fn lacks_tasks(rows: &Rows) -> bool {
    let (mut unknown, mut all) = (0_u64, 0_u64);
    for (subject, tally) in rows {
        let [Subject::Group(process_type), Subject::Group(task)] = subject.keys() else { continue };
        if [Process::RENDERER, Process::SINGLE_PROCESS].contains(&&**process_type) {
            all = all.saturating_add(tally.own.samples);
            if task == Task::UNKNOWN {
                unknown = unknown.saturating_add(tally.own.samples);
            }
        }
    }
    unknown > all / 4
}

async fn find_in_stacks(
    source: &Source,
    longer_than: Duration,
    tasks: &mut Top,
) -> anyhow::Result<(Vec<Stall>, Summary)> {
    // Leaving out some of a thread's samples would cut its stalls. A file is short enough to read whole.
    let selection = match source.file() {
        Some(_) => Selection::default(),
        None => {
            Selection { pages: Vec::new(), category: None, task: None, ..source.selection.clone() }
        }
    };
    let (wider, mut search) =
        (Source { selection, ..source.clone() }, StallSearch::new(source, longer_than));
    let mut add = |chunk: &Chunk, _: &Selection| {
        search.add(chunk);
        tasks.add(chunk, &source.selection);
    };
    let mut summary = wider.read_even_if_empty(&mut add).await?;
    if source.file().is_some() {
        summary.coverage.add_extent(&summary.annotations.extent, &source.selection);
    }
    if summary.totals.all.samples > 0 && summary.totals.all.cpu_ns == 0 {
        anyhow::bail!("the file does not say how much CPU time its samples stand for");
    }
    Ok((search.finish(source.selection.clone(), &summary), summary))
}

/// Finds stalls in the chunks of one host or many.
pub struct StallSearch {
    longer_than: Duration,
    is_fleet: bool,
    /// Only each host's own chunks come in order of time.
    finders: BTreeMap<Option<String>, StallFinder>,
    ended: Vec<Stall>,
}

impl StallSearch {
    pub fn new(source: &Source, longer_than: Duration) -> Self {
        Self {
            longer_than,
            is_fleet: source.is_fleet(),
            finders: BTreeMap::new(),
            ended: Vec::new(),
        }
    }

    pub fn add(&mut self, chunk: &Chunk) {
        let host = chunk.threads().first().filter(|_| self.is_fleet);
        let finder = self.finders.entry(host.map(|thread| thread.process.host().to_owned()));
        self.ended.extend(finder.or_insert_with(|| StallFinder::new(self.longer_than)).add(chunk));
    }

    pub fn finish(self, mut selection: Selection, summary: &Summary) -> Vec<Stall> {
        summary.window.iter().for_each(|marker| selection.narrow_to(marker));
        let all = self.ended.into_iter().chain(self.finders.values().flat_map(StallFinder::open));
        all.filter(|stall| stall.is_in(&selection)).collect()
    }
}
