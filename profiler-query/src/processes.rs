//! The processes of any source.

use crate::{Remote, Source, Summary};
use anyhow::ensure;
use renderprof_core::{
    analysis::{
        Selection, Totals,
        processes::{self, ProcessList, ProcessSummary},
    },
    profile::{ExitReason, UnixNs},
};

const MAX_LIST_BYTES: usize = 2 << 30;

pub(crate) fn ensure_room(list: &ProcessList) -> anyhow::Result<()> {
    ensure!(list.bytes() <= MAX_LIST_BYTES, "there are over a million processes: select less");
    Ok(())
}

/// In order of their starts.
pub async fn list(source: &Source) -> anyhow::Result<(Vec<ProcessSummary>, Summary)> {
    let (mut processes, mut summary) = if source.file().is_some() {
        of_file(source).await?
    } else {
        let selection = Selection { tid: None, ..source.selection.clone() };
        let (processes, coverage) = match (Source { selection, ..source.clone() }).remote().await? {
            Remote::Hosts(mut hosts) => hosts.processes().await?,
            Remote::ClickHouse(mut store) => store.processes()?,
        };
        (processes, Summary::of(Totals::default(), coverage))
    };
    processes::sort(&mut processes);
    let functions = processes.iter_mut().filter_map(|it| it.exit.as_mut()?.function.as_mut());
    source.apply_source_maps(functions, &mut summary.coverage)?;
    if processes.iter().any(|process| process.peak_memory_bytes == 0 && process.count.samples > 0) {
        summary.coverage.note(
            "some processes have no memory, waits or end: other tools' files and format version 1 don't have those",
        );
    }
    let mut exits = processes.iter().filter_map(|process| process.exit.as_ref());
    if exits.any(|exit| exit.reason == ExitReason::HeapLimit && exit.function.is_none()) {
        summary.coverage.note(
            "a heap-limit has no function if V8 gave up between scripts, as it collected garbage; `top --pid` shows what ran before",
        );
    }
    if source.selection.needs_stacks() || source.selection.tid.is_some() {
        summary
            .coverage
            .note("processes are listed whole, and are not selected by thread, category or task");
    }
    Ok((processes, summary))
}

async fn of_file(source: &Source) -> anyhow::Result<(Vec<ProcessSummary>, Summary)> {
    // Standard input can be read only once, and a marker is known only then.
    let mut selection = source.selection.clone();
    if source.marker.is_some() {
        ensure!(!source.is_standard_input(), "--marker needs a file here, and not standard input");
        source.marker_in_file()?.iter().for_each(|marker| selection.narrow_to(marker));
    }
    let (mut list, mut end) = (ProcessList::new(&selection), UnixNs(i64::MIN));
    let whole = Source {
        selection: Selection::default(),
        marker: None,
        source_maps: None,
        symbols: None,
        ..source.clone()
    };
    let mut summary = whole
        .read_even_if_empty(&mut |chunk, _| {
            list.add(chunk, true);
            end = end.max(chunk.span.end);
        })
        .await?;
    summary.coverage.add_extent(&summary.annotations.extent, &selection);
    Ok((list.finish(end, |_| false), summary))
}
