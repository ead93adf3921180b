//! The stalls of any source.

use crate::{Coverage, Remote, Source, Summary, at_most};
use renderprof_core::{
    analysis::{
        Selection, Totals,
        stalls::{Stall, StallFinder, USUAL_LENGTH},
    },
    profile::Chunk,
};
use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

/// The newest so many, in order of time. A limit of 0 stands for none.
pub async fn list(
    source: &Source,
    longer_than: Duration,
    limit: usize,
) -> anyhow::Result<(Vec<Stall>, Summary)> {
    let are_stored = !source.is_added_up_here() && longer_than >= USUAL_LENGTH;
    let remote = if are_stored { Some(source.remote().await?) } else { None };
    let (mut stalls, mut summary) = if let Some(Remote::Hosts(mut hosts)) = remote {
        let (stalls, coverage) = hosts.stalls(longer_than, limit).await?;
        (stalls, Summary::of(Totals::default(), coverage))
    } else {
        find_in_stacks(source, longer_than).await?
    };
    stalls.sort_by_key(|stall| Reverse(stall.span.start));
    stalls.truncate(at_most(limit));
    stalls.reverse();
    note_limits(&stalls, &mut summary.coverage);
    Ok((stalls, summary))
}

pub fn note_limits(stalls: &[Stall], coverage: &mut Coverage) {
    for reason in stalls.iter().filter_map(|stall| stall.cause().err()) {
        coverage.note(format!("a stall's cause is left open: {reason}"));
    }
    if stalls.iter().any(|stall| stall.task.is_none()) {
        coverage.note(
            "where tasks could not be read, stalls went by CPU alone: such a one may be many short tasks, \
             and time that was blocked or waited for a CPU is missed",
        );
    }
}

async fn find_in_stacks(
    source: &Source,
    longer_than: Duration,
) -> anyhow::Result<(Vec<Stall>, Summary)> {
    // Leaving out some of a thread's samples would cut its stalls. A file is short enough to read whole.
    let selection = match source.file() {
        Some(_) => Selection::default(),
        None => Selection { pages: Vec::new(), ..source.selection.clone() },
    };
    let (wider, mut search) =
        (Source { selection, ..source.clone() }, StallSearch::new(source, longer_than));
    let mut summary = wider.read_even_if_empty(&mut |chunk, _| search.add(chunk)).await?;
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
