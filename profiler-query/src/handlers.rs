//! Counts samples by the interpreter's bytecode handlers.

use crate::{Rows, Source, Split, Summary};
use renderprof_core::{
    analysis::{
        series::{HandlerSeries, Interval},
        top::{Grouping, Top},
    },
    format::folded::HandlerStacks,
    profile::UnixNs,
};
use std::time::Duration;

/// What is wanted besides a row for each handler.
#[derive(Clone, Copy)]
pub enum Extra {
    Nothing,
    /// Counts for each process and step of time.
    Steps(Duration),
    Stacks {
        also_outside_handlers: bool,
    },
}

#[derive(Default)]
pub struct Counts {
    pub rows: Rows,
    pub steps: Vec<Interval>,
    pub stacks: HandlerStacks,
}

pub async fn count(source: &Source, extra: Extra) -> anyhow::Result<(Counts, Summary)> {
    let source = Source { needs_times: matches!(extra, Extra::Steps(_)), ..source.clone() };
    if source.file().is_some()
        || source.selection.needs_stacks()
        || matches!(extra, Extra::Stacks { .. })
    {
        return count_here(&source, extra).await;
    }
    let mut remote = source.remote().await?;
    let (rows, mut summary) = remote.top(&Grouping::Handler, 0).await?;
    source.explain_if_empty(&mut summary)?;
    let mut counts = Counts { rows, ..Counts::default() };
    if let Extra::Steps(step) = extra {
        counts.steps = remote.series(step, Split::Processes, &mut summary.coverage).await?;
    }
    Ok((counts, summary))
}

async fn count_here(source: &Source, extra: Extra) -> anyhow::Result<(Counts, Summary)> {
    let (mut top, mut stacks) = (Top::new(Grouping::Handler), HandlerStacks::default());
    let mut series =
        if let Extra::Steps(step) = extra { Some(HandlerSeries::new(step)) } else { None };
    let summary = source
        .read(&mut |chunk, selection| {
            top.add(chunk, selection);
            series.iter_mut().for_each(|series| series.add(chunk, selection));
            if let Extra::Stacks { also_outside_handlers } = extra {
                selection
                    .samples(chunk)
                    .for_each(|it| stacks.add(chunk, &it, also_outside_handlers));
            }
        })
        .await?;
    let steps = series.map(|mut series| series.take_until(UnixNs(i64::MAX))).unwrap_or_default();
    Ok((Counts { rows: top.first_rows(usize::MAX), steps, stacks }, summary))
}
