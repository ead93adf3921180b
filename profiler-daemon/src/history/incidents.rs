//! The processes and the stalls of a range of history.

use super::{ChunkOrRollup, Coverage, Detail, History, query::MAX_SOUGHT_PIDS};
use renderprof_core::{
    analysis::{Selection, processes::ProcessList, stalls::Stall},
    store,
};
use std::{collections::BTreeSet, ops::ControlFlow, time::Duration};

impl History {
    /// Adds all that the list needs, until `go_on` breaks off.
    pub fn list_processes(
        &self,
        selection: &Selection,
        list: &mut ProcessList,
        mut go_on: impl FnMut(usize) -> ControlFlow<()>,
    ) -> Coverage {
        let earlier =
            Selection { since: list.look_back(), until: selection.since, ..Selection::default() };
        let pids = self
            .pids_that_match(&Selection { since: earlier.since, ..selection.clone() }, &mut go_on);
        let mut read = |range: &Selection, with_samples| {
            let (since, until, pids) = (range.since, range.until, pids.clone());
            self.read(
                &Selection { since, until, pids, ..Selection::default() },
                Detail::Vitals,
                |part| {
                    match &part {
                        ChunkOrRollup::Chunk(chunk) => list.add(chunk, with_samples),
                        ChunkOrRollup::Rollup(rollup) => list.add_rollup(rollup, with_samples),
                    }
                    go_on(part.bytes() + list.bytes())
                },
            )
        };
        let lacks_earlier = earlier.since.is_some() && read(&earlier, false).incomplete;
        let coverage = read(selection, true);
        Coverage { incomplete: coverage.incomplete || lacks_earlier, ..coverage }
    }

    /// It lets a search for one job pass over the minutes that have none of its processes. Empty stands for any.
    fn pids_that_match(
        &self,
        selection: &Selection,
        go_on: &mut impl FnMut(usize) -> ControlFlow<()>,
    ) -> Vec<u32> {
        if selection.labels.is_empty() && selection.pages.is_empty() {
            return selection.pids.clone();
        }
        // No process has the pid 0, so that none may match.
        let mut pids = BTreeSet::from([0]);
        self.read(selection, Detail::Labels, |part| {
            let threads = match &part {
                ChunkOrRollup::Chunk(chunk) => Vec::from_iter(chunk.threads()),
                ChunkOrRollup::Rollup(rollup) => {
                    rollup.groups.iter().map(|it| &it.thread).collect()
                }
            };
            pids.extend(
                threads
                    .into_iter()
                    .filter(|it| selection.includes_thread(it))
                    .map(|it| it.process.pid),
            );
            if pids.len() > MAX_SOUGHT_PIDS as usize {
                ControlFlow::Break(())
            } else {
                go_on(part.bytes())
            }
        });
        if pids.len() > MAX_SOUGHT_PIDS as usize {
            selection.pids.clone()
        } else {
            pids.into_iter().collect()
        }
    }

    /// The newest first, until the sink breaks off.
    pub fn stalls(
        &self,
        selection: &Selection,
        longer_than: Duration,
        mut sink: impl FnMut(Stall) -> ControlFlow<()>,
    ) -> Result<(), store::Error> {
        let (mut cursor, times) = (i64::MAX, selection.times());
        while let Some(stalls) =
            self.ledger(|ledger| ledger.stalls(&times, longer_than, &mut cursor))?
        {
            for mut stall in stalls {
                self.redactor.stored_frame(&mut stall.function);
                self.relabel([&mut stall.thread].into_iter(), stall.span.start)?;
                if stall.is_in(selection) && sink(stall).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
