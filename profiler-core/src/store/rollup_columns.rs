//! The messages in which a rollup's counts and functions are stored.

use super::frames::FrameWriter;
use crate::{
    analysis::rollup::{Counts, FunctionCounts, Group},
    profile::{Frame, FrameId},
};
use prost::Message;
use std::sync::Arc;

#[derive(Message)]
pub struct AllCounts {
    #[prost(message, repeated, tag = "1")]
    pub groups: Vec<Counts>,
    #[prost(message, repeated, tag = "2")]
    pub sums: Vec<Counts>,
}

/// Reads [`AllCounts`] and passes over its groups, which take far longer to decode.
#[derive(Message)]
pub struct Sums {
    #[prost(message, repeated, tag = "2")]
    pub sums: Vec<Counts>,
}

/// Reads [`AllCounts`] and passes over the counts that have names, which are most of the work.
#[derive(Message)]
pub struct AllTotals {
    #[prost(message, repeated, tag = "1")]
    pub groups: Vec<GroupTotals>,
}

/// It has the tags of [`Counts`].
#[derive(Message)]
pub struct GroupTotals {
    #[prost(uint64, tag = "1")]
    duration_ns: u64,
    #[prost(uint32, tag = "2")]
    samples: u32,
    #[prost(uint32, tag = "3")]
    in_v8: u32,
    #[prost(uint32, tag = "4")]
    unnamed: u32,
    #[prost(uint32, tag = "5")]
    cut: u32,
    #[prost(uint64, tag = "11")]
    waiting_ns: u64,
    #[prost(uint64, tag = "12")]
    blocked_ns: u64,
    #[prost(uint64, tag = "13")]
    starved_ns: u64,
    #[prost(uint64, tag = "14")]
    throttled_ns: u64,
    #[prost(uint64, tag = "15")]
    off_cpu_ns: u64,
}

impl From<GroupTotals> for Counts {
    fn from(totals: GroupTotals) -> Self {
        Self {
            duration_ns: totals.duration_ns,
            samples: totals.samples,
            in_v8: totals.in_v8,
            unnamed: totals.unnamed,
            cut: totals.cut,
            waiting_ns: totals.waiting_ns,
            blocked_ns: totals.blocked_ns,
            starved_ns: totals.starved_ns,
            throttled_ns: totals.throttled_ns,
            off_cpu_ns: totals.off_cpu_ns,
            ..Self::default()
        }
    }
}

#[derive(Message)]
pub struct FunctionColumns {
    /// How many functions each group has.
    #[prost(uint32, repeated, tag = "1")]
    lengths: Vec<u32>,
    /// From the group's previous id.
    #[prost(uint32, repeated, tag = "2")]
    id_steps: Vec<u32>,
    #[prost(uint32, repeated, tag = "3")]
    own: Vec<u32>,
    /// The total, less the function's own samples.
    #[prost(uint32, repeated, tag = "4")]
    in_callees: Vec<u32>,
    /// Five for each function that has samples of its own.
    #[prost(uint32, repeated, tag = "5")]
    tiers: Vec<u32>,
}

impl FunctionColumns {
    pub fn of(groups: &[Group], frames: &mut FrameWriter) -> Self {
        let mut columns = Self::default();
        for group in groups {
            let with_id =
                |(frame, counts): &(_, FunctionCounts)| (frames.id_in_file(frame), *counts);
            let mut functions: Vec<_> = group.functions.iter().map(with_id).collect();
            functions.sort_unstable_by_key(|(id, _)| id.0);
            columns.lengths.push(functions.len() as u32);
            let mut previous = 0;
            for (FrameId(id), counts) in functions {
                columns.id_steps.push(id - std::mem::replace(&mut previous, id));
                columns.own.push(counts.own);
                columns.in_callees.push(counts.total - counts.own);
                if counts.own > 0 {
                    columns.tiers.extend(counts.tiers);
                }
            }
        }
        columns
    }

    /// `None` if the columns contradict each other.
    pub fn fill(&self, groups: &mut [Group], frames: &[Arc<Frame>]) -> Option<()> {
        let mut rows = self.id_steps.iter().zip(&self.own).zip(&self.in_callees);
        let mut tiers = self.tiers.as_chunks().0.iter();
        for (index, group) in groups.iter_mut().enumerate() {
            let mut id = 0_u32;
            for _ in 0..*self.lengths.get(index)? {
                let ((step, &own), in_callees) = rows.next()?;
                id = id.checked_add(*step)?;
                let tiers = if own > 0 { *tiers.next()? } else { Default::default() };
                let counts = FunctionCounts { own, total: own.checked_add(*in_callees)?, tiers };
                group.functions.push((Arc::clone(frames.get(id as usize)?), counts));
            }
        }
        Some(())
    }
}
