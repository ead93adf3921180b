//! The stack in which a stall spent the most time.

use super::{Columns, Sighting};
use crate::{
    analysis::{stalls::Stall, top::Subject},
    profile::UnixNs,
};
use foldhash::HashMap;
use std::ops::Range;

/// A long stall's stack is chosen from so many of its samples, and as many of its waits.
const MAX_VOTES: usize = 200;
/// Of a deeper stack, the frames at its leaf are kept.
const MAX_FRAMES: usize = 64;

fn within<Row>(rows: &[(UnixNs, Row)], span: &Range<UnixNs>) -> Range<usize> {
    rows.partition_point(|(time, _)| *time < span.start)
        ..rows.partition_point(|(time, _)| *time <= span.end)
}

impl Columns {
    /// Its scripts' functions, leaf first. Stacks that end in the stall's own function go before others.
    /// `None` if none of its samples is here.
    pub fn stack_of(&self, stall: &Stall) -> Option<Vec<&Subject>> {
        let is_own = |sighting: &Sighting| {
            let thread = &self.threads[sighting.thread as usize];
            thread.tid == stall.thread.tid && thread.process.may_be(&stall.thread.process)
        };
        let ticks = self.rows[within(&self.rows, &stall.span)].iter().map(|(_, case)| {
            let case = self.cases[*case as usize];
            Sighting { thread: case.thread, node: case.node, duration_ns: case.duration_ns }
        });
        let waits = self.waits[within(&self.waits, &stall.span)].iter().map(|(_, wait)| *wait);
        let mut votes = HashMap::<Vec<u32>, u64>::default();
        for own in [Vec::from_iter(ticks.filter(is_own)), Vec::from_iter(waits.filter(is_own))] {
            let step = own.len().div_ceil(MAX_VOTES).max(1);
            for Sighting { node, duration_ns, .. } in own.into_iter().step_by(step) {
                let sum = votes
                    .entry(self.tree.scripts_above(node).take(MAX_FRAMES).collect())
                    .or_default();
                *sum = sum.saturating_add(duration_ns.saturating_mul(step as u64));
            }
        }
        let function =
            self.tree.functions.get_index_of(&Subject::Code(stall.function.clone().into()));
        let is_in_function = |stack: &[u32]| stack.first().map(|it| *it as usize) == function;
        let (_, _, stack) =
            votes.into_iter().map(|(stack, time)| (is_in_function(&stack), time, stack)).max()?;
        Some(stack.into_iter().map(|index| &self.tree.functions[index as usize]).collect())
    }
}
