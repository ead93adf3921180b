//! Which inlined functions an instruction belongs to. V8 says so only at its exits, so that is
//! exact at a return address and an estimate anywhere else: the nearest site in the same loop.

use super::exits::Exits;
use crate::arch::{Arch, Jump};
use std::ops::Range;

/// A block out of line saves the registers, makes a call and restores them.
const MAX_SIDE_BLOCK_BYTES: u32 = 512;
const MAX_SIDE_BLOCK_JUMPS: usize = 8;
const MAX_LOOPS: usize = 256;

/// An offset in the code, with an exit's index.
type Site = (u32, u16);

pub struct Sites {
    /// In order of offset.
    returns: Vec<Site>,
    exits: Exits,
    /// Most code is only ever met as a caller, and need not be taken apart.
    estimate: Option<Estimate>,
}

struct Estimate {
    /// In order of offset.
    sites: Vec<Site>,
    /// The shortest first.
    loops: Vec<Range<u32>>,
}

impl Sites {
    pub fn new(exits: Exits, returns: Vec<(u32, usize)>) -> Self {
        let mut returns =
            Vec::from_iter(returns.into_iter().map(|(offset, exit)| (offset, exit as u16)));
        returns.sort_unstable();
        Self { returns, exits, estimate: None }
    }

    pub fn bytes(&self) -> usize {
        let estimate = self.estimate.as_ref().map_or(0, |it| it.sites.len() + it.loops.len());
        8 * (self.returns.len() + estimate)
    }

    /// The exit of the call that returns to this offset.
    pub fn exit_of_return(&self, offset: u32) -> Option<usize> {
        if let Ok(index) = self.returns.binary_search_by_key(&offset, |(offset, _)| *offset) {
            return Some(self.returns[index].1.into());
        }
        // A call in code that was since deoptimized returns to its exit.
        self.exits.lazy_at(offset)
    }

    /// `read` gives so many bytes of the instructions. Without them, only calls are sites.
    pub fn nearest_exit(
        &mut self,
        offset: u32,
        arch: Arch,
        read: impl FnOnce(u32) -> Option<Vec<u8>>,
    ) -> Option<usize> {
        if self.estimate.is_none() {
            self.estimate = read(self.exits.start).map(|code| self.estimate(&code, arch));
        }
        match &self.estimate {
            Some(Estimate { sites, loops }) => nearest(offset, sites, loops),
            None => nearest(offset, &self.returns, &[]),
        }
    }

    fn estimate(&self, code: &[u8], arch: Arch) -> Estimate {
        let (jumps, returns) = (arch.jumps(code), &self.returns);
        let mut sites = returns.clone();
        let mut ways_back = Vec::new();
        for (index, jump) in jumps.iter().enumerate() {
            if jump.to >= self.exits.start {
                sites.extend(self.exits.eager_at(jump.to).map(|exit| (jump.from, exit as u16)));
            } else if let Some(back) = way_back(index, &jumps, arch.facts().longest_jump_bytes) {
                ways_back.push(back.from);
                // All that a loop with no call and no check has is its check for interrupts.
                let call = returns.get(returns.partition_point(|(offset, _)| *offset <= jump.to));
                if let Some(&(_, exit)) = call.filter(|(offset, _)| *offset <= back.from) {
                    sites.extend([(jump.from, exit), (back.to, exit)]);
                }
            }
        }
        ways_back.sort_unstable();
        let backward = jumps.iter().filter(|jump| jump.to <= jump.from);
        let mut loops: Vec<_> = backward
            .filter(|jump| ways_back.binary_search(&jump.from).is_err())
            .map(|jump| jump.to..jump.from + 1)
            .collect();
        loops.sort_by_key(Range::len);
        loops.truncate(MAX_LOOPS);
        loops.shrink_to_fit();
        sites.sort_unstable();
        Estimate { sites, loops }
    }
}

fn nearest(offset: u32, sites: &[Site], loops: &[Range<u32>]) -> Option<usize> {
    let after = sites.partition_point(|(site, _)| *site < offset);
    let (before, after) = (sites[..after].last(), sites.get(after));
    let inner_loop = loops.iter().find(|range| range.contains(&offset));
    let neighbours = before.into_iter().chain(after);
    let inside = neighbours.filter(|(site, _)| inner_loop.is_none_or(|range| range.contains(site)));
    // A loop with a small, fixed count has no check, but its first turn precedes it and has one.
    let (_, exit) = inside.min_by_key(|(site, _)| site.abs_diff(offset)).or(before).or(after)?;
    Some((*exit).into())
}

/// If this jump leaves for a block out of line, that block's jump back. It leads to where the
/// code would have gone on: to the next instruction, or where a neighbouring jump leads.
fn way_back(index: usize, jumps: &[Jump], jump_bytes: u32) -> Option<&Jump> {
    let jump = jumps.get(index).filter(|jump| jump.from < jump.to)?;
    let later = jumps.get(jumps.partition_point(|later| later.from < jump.to)..)?;
    let back = later.iter().take(MAX_SIDE_BLOCK_JUMPS).find(|later| !later.is_conditional)?;
    let is_next_to_it = |other: &&Jump| other.from.abs_diff(jump.from) <= jump_bytes;
    let mut neighbours = jumps.iter().skip(index.saturating_sub(1)).take(3).filter(is_next_to_it);
    let goes_on = (jump.from + 1..=jump.from + jump_bytes).contains(&back.to)
        || neighbours.any(|other| other.to == back.to);
    (goes_on && back.to < jump.to && back.from - jump.to <= MAX_SIDE_BLOCK_BYTES).then_some(back)
}
