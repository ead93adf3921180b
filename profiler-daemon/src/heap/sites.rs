//! Which inlined functions an instruction belongs to. V8 says so only at its exits, so that is
//! exact at a return address and an estimate anywhere else: the nearest site in the same loop.

use super::deopt::{DeoptData, EXIT_BYTES};
use iced_x86::{Decoder, DecoderOptions, FlowControl};
use std::ops::Range;

/// A block out of line saves the registers, makes a call and restores them.
const MAX_SIDE_BLOCK_BYTES: u32 = 512;
const MAX_SIDE_BLOCK_JUMPS: usize = 8;
/// The longest.
const JUMP_BYTES: u32 = 6;
const MAX_LOOPS: usize = 256;

struct Jump {
    from: u32,
    to: u32,
    is_conditional: bool,
}

/// Offsets in the code, each with an exit's index.
pub struct Sites {
    /// Both in order of offset.
    returns: Vec<(u32, u16)>,
    all: Vec<(u32, u16)>,
    /// The shortest first.
    loops: Vec<Range<u32>>,
}

impl Sites {
    pub fn find(code: &[u8], data: &DeoptData<'_>, mut returns: Vec<(u32, usize)>) -> Self {
        returns.sort_unstable();
        let jumps = jumps(code.get(..data.first_exit as usize).unwrap_or(code));
        let mut all = returns.clone();
        let mut ways_back = Vec::new();
        for (index, jump) in jumps.iter().enumerate() {
            if let Some(past_first) = jump.to.checked_sub(data.first_exit) {
                let exit = (past_first / EXIT_BYTES) as usize;
                all.extend((exit < data.eager_exits).then_some((jump.from, exit)));
            } else if let Some(back) = way_back(index, &jumps) {
                ways_back.push(back.from);
                // All that a loop with no call and no check has is its check for interrupts.
                let call = returns.get(returns.partition_point(|(offset, _)| *offset <= jump.to));
                if let Some(&(_, exit)) = call.filter(|(offset, _)| *offset <= back.from) {
                    all.extend([(jump.from, exit), (back.to, exit)]);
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

        // A call in code that was since deoptimized returns to its exit.
        returns.extend((data.eager_exits..data.exits()).map(|exit| (data.exit_offset(exit), exit)));
        let compact = |mut sites: Vec<(u32, usize)>| {
            sites.sort_unstable();
            sites.into_iter().map(|(offset, exit)| (offset, exit as u16)).collect()
        };
        Self { returns: compact(returns), all: compact(all), loops }
    }

    pub fn bytes(&self) -> usize {
        8 * (self.returns.len() + self.all.len() + self.loops.len())
    }

    /// The exit of the call that returns to this offset.
    pub fn exit_of_return(&self, offset: u32) -> Option<usize> {
        let index = self.returns.binary_search_by_key(&offset, |(offset, _)| *offset).ok()?;
        Some(self.returns[index].1.into())
    }

    pub fn nearest_exit(&self, offset: u32) -> Option<usize> {
        let after = self.all.partition_point(|(site, _)| *site < offset);
        let (before, after) = (self.all[..after].last(), self.all.get(after));
        let inner_loop = self.loops.iter().find(|range| range.contains(&offset));
        let neighbours = before.into_iter().chain(after);
        let inside =
            neighbours.filter(|(site, _)| inner_loop.is_none_or(|range| range.contains(site)));
        // A loop with a small, fixed count has no check, but its first turn precedes it and has one.
        let (_, exit) =
            inside.min_by_key(|(site, _)| site.abs_diff(offset)).or(before).or(after)?;
        Some((*exit).into())
    }
}

/// In order of offset. Tables between instructions give a few false ones.
fn jumps(code: &[u8]) -> Vec<Jump> {
    let instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
    let jumps = instructions.filter_map(|instruction| {
        let is_conditional = match instruction.flow_control() {
            FlowControl::ConditionalBranch => true,
            FlowControl::UnconditionalBranch => false,
            _ => return None,
        };
        let to = instruction.near_branch_target().try_into().ok()?;
        Some(Jump { from: instruction.ip32(), to, is_conditional })
    });
    jumps.collect()
}

/// If this jump leaves for a block out of line, that block's jump back. It leads to where the
/// code would have gone on: to the next instruction, or where a neighbouring jump leads.
fn way_back(index: usize, jumps: &[Jump]) -> Option<&Jump> {
    let jump = jumps.get(index).filter(|jump| jump.from < jump.to)?;
    let later = jumps.get(jumps.partition_point(|later| later.from < jump.to)..)?;
    let back = later.iter().take(MAX_SIDE_BLOCK_JUMPS).find(|later| !later.is_conditional)?;
    let is_next_to_it = |other: &&Jump| other.from.abs_diff(jump.from) <= JUMP_BYTES;
    let mut neighbours = jumps.iter().skip(index.saturating_sub(1)).take(3).filter(is_next_to_it);
    let goes_on = (jump.from + 1..=jump.from + JUMP_BYTES).contains(&back.to)
        || neighbours.any(|other| other.to == back.to);
    (goes_on && back.to < jump.to && back.from - jump.to <= MAX_SIDE_BLOCK_BYTES).then_some(back)
}
