//! Which inlined functions an instruction belongs to. V8 says so only at its exits, so that is
//! exact at a return address and an estimate anywhere else: the nearest site in the same loop.

use super::deopt::{DeoptData, EXIT_BYTES};
use iced_x86::{Decoder, DecoderOptions, FlowControl};
use std::ops::Range;

/// A block that checks for interrupts makes its call within this many bytes, and returns as soon.
const SIDE_BLOCK_BYTES: u32 = 128;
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
        for jump in &jumps {
            if let Some(past_first) = jump.to.checked_sub(data.first_exit) {
                let exit = (past_first / EXIT_BYTES) as usize;
                all.extend((exit < data.eager_exits).then_some((jump.from, exit)));
            } else if let Some((exit, back)) = side_block(jump, &jumps, &returns) {
                // All that a loop with no call and no check has is its check for interrupts.
                all.extend([(jump.from, exit), (back.to, exit)]);
                ways_back.push(back.from);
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
        let neighbours = || self.all[..after].last().into_iter().chain(self.all.get(after));
        let around = self.loops.iter().filter(|range| range.contains(&offset)).cloned();
        let (_, exit) = around.chain(std::iter::once(0..u32::MAX)).find_map(|range| {
            let inside = neighbours().filter(|(site, _)| range.contains(site));
            inside.min_by_key(|(site, _)| site.abs_diff(offset))
        })?;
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

/// If the jump leaves for a block out of line that makes a call and comes back: that call's
/// exit, and the jump back.
fn side_block<'a>(
    jump: &Jump,
    jumps: &'a [Jump],
    returns: &[(u32, usize)],
) -> Option<(usize, &'a Jump)> {
    let (call, exit) = *returns.get(returns.partition_point(|(offset, _)| *offset <= jump.to))?;
    let later = jumps.get(jumps.partition_point(|later| later.from < jump.to)..)?;
    let back = later.iter().take(8).find(|later| !later.is_conditional)?;
    let comes_back = jump.from < jump.to
        && call <= back.from
        && back.to < jump.to
        && (call - jump.to).max(back.from - call) <= SIDE_BLOCK_BYTES;
    comes_back.then_some((exit, back))
}
