//! Reads the stack of a thread that sleeps. It can't change meanwhile, so this needs no sampler.

use super::{Code, Registers, Unwinder, caller, length_without_start_up, without_signature};
use crate::{
    arch::{Arch, SMALLEST_PAGE_BYTES as PAGE_BYTES},
    event::{Identity, RawSample, SampledFunction},
    process::Memory,
};
use renderprof_ebpf::{FUNCTION_WORDS_OFFSET, Inspection, LEAF_FRAMES, ROOT_FRAMES};
use rustc_hash::FxHashMap;

/// Twice what V8's stack has room for.
const MAX_FRAMES: usize = 1 << 16;
const MAX_PAGES: usize = 1024;
/// A message loop's innermost frames lie within this.
const IDLE_STACK_BYTES: u64 = 1024;
/// The low bits of a pointer to one of V8's objects.
const TAG: u64 = 1;

/// Where the return addresses of a thread lie while it waits for work, and what they are. A thread
/// that has left that wait has overwritten one of them.
pub struct IdleStack {
    arch: Arch,
    start: u64,
    /// Each with its index among the words from `start` on.
    return_addresses: Vec<(usize, u64)>,
}

impl IdleStack {
    pub fn is_in_place(&self, memory: &dyn Memory) -> bool {
        let words =
            self.return_addresses.last().and_then(|(last, _)| memory.words(self.start, last + 1));
        words.is_some_and(|words| {
            self.return_addresses
                .iter()
                .all(|(index, it)| without_signature(self.arch, words[*index]) == *it)
        })
    }
}

/// Fills in the sample's addresses and functions. Also returns what would tell that stack again.
pub fn walk_sleeper(
    sample: &mut RawSample,
    thread: &Inspection,
    memory: &dyn Memory,
    unwinder: &mut Unwinder<'_>,
) -> IdleStack {
    let mut pages = FxHashMap::default();
    let mut read = |address: u64| {
        (pages.len() < MAX_PAGES && address.is_multiple_of(8)).then_some(())?;
        let page = pages.entry(address - address % PAGE_BYTES);
        let words = page.or_insert_with_key(|start| memory.words(*start, PAGE_BYTES as usize / 8));
        words.as_ref()?.get((address % PAGE_BYTES / 8) as usize).copied()
    };
    let (mut frames, mut codes) = (Vec::new(), Vec::new());
    let mut next =
        Some(Registers { ip: thread.ip, sp: thread.sp, bp: thread.bp, ip_lies_at: None });
    while let Some(registers) = next.filter(|_| frames.len() < MAX_FRAMES)
        && let Some(code) = unwinder.code_at(registers.ip, frames.is_empty())
    {
        next = caller(
            unwinder.arch,
            registers,
            (code, frames.is_empty().then_some(thread.link)),
            &mut read,
        );
        frames.push(registers);
        codes.push(code);
    }
    frames.truncate(length_without_start_up(&codes));
    if frames.len() > LEAF_FRAMES + ROOT_FRAMES {
        codes.drain(LEAF_FRAMES..frames.len() - ROOT_FRAMES);
        frames.drain(LEAF_FRAMES..frames.len() - ROOT_FRAMES);
        sample.header.cut = LEAF_FRAMES as u32;
    }

    sample.addresses = frames.iter().map(|frame| frame.ip).collect();
    (sample.header.leaf.sp, sample.header.leaf.bp) = (thread.sp, thread.bp);
    let own_frames = || {
        frames
            .iter()
            .zip(&codes)
            .enumerate()
            .filter(|(_, (_, code))| **code == Code::KeepsFramePointer)
    };
    for (depth, (frame, _)) in own_frames() {
        add_function(sample, depth, |slot| read(frame.bp.checked_sub(8 * slot)?), memory);
    }
    let places = own_frames().filter_map(|(_, (frame, _))| Some((frame.ip_lies_at?, frame.ip)));
    let start = places.clone().next().map_or(0, |(place, _)| place);
    let places = places.map(|(place, address)| (place.wrapping_sub(start), address));
    let near = places.take_while(|(offset, _)| *offset < IDLE_STACK_BYTES);
    IdleStack {
        arch: unwinder.arch,
        start,
        return_addresses: near.map(|(offset, it)| (offset as usize / 8, it)).collect(),
    }
}

/// Does what the sampler does for a frame that looks like a JavaScript function's. `slot` reads the
/// words below its frame pointer.
fn add_function(
    sample: &mut RawSample,
    depth: usize,
    mut slot: impl FnMut(u64) -> Option<u64>,
    memory: &dyn Memory,
) -> Option<()> {
    let (context, function, cage_of) = (slot(1)?, slot(2)?, |pointer: u64| pointer >> 32 << 32);
    let cage = cage_of(function);
    (function & context & 1 == TAG && cage as i64 > 0 && cage == cage_of(context)).then_some(())?;
    let mut words = [0; 16];
    memory.read_into(function - TAG + u64::from(FUNCTION_WORDS_OFFSET), &mut words).then_some(())?;
    let heap = &mut sample.header.heap;
    if heap.cage == 0 {
        heap.cage = cage;
        memory.read_into(context - TAG, zerocopy::IntoBytes::as_mut_bytes(&mut heap.context_map));
    }
    let (array, offset) = (slot(4)?, u64::from(slot(5)? as u32));
    let has_bytecode = offset & 1 == 0 && array & 1 == TAG && cage_of(array) != cage;
    if has_bytecode && heap.has_bytecode == 0 {
        heap.has_bytecode =
            memory.read_into(array.wrapping_add(offset / 2), &mut heap.bytecode).into();
    }
    let (identity, has_bytecode) =
        (Identity::Words(zerocopy::transmute!(words)), has_bytecode && heap.has_bytecode != 0);
    sample.functions.push(SampledFunction { depth, identity, has_bytecode });
    Some(())
}
