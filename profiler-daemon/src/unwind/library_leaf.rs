//! Mends a sample whose leaf lies in a library. The sampler has copied the innermost part of its
//! stack, and has walked a chain of frames that may begin too early or too late.

use super::{Code, Registers, Unwinder, caller, length_without_start_up};
use crate::{event::RawSample, names::native::frame_rules::FrameRule};

/// No handler has this number.
const NO_BYTECODE: [u8; 2] = [0xff; 2];

pub fn add_callers_of_library(sample: &mut RawSample, unwinder: &mut Unwinder<'_>) -> Option<()> {
    let copy = Some(std::mem::take(&mut sample.stack_copy)).filter(|copy| !copy.is_empty())?;
    let (start, first_frame) = (sample.trailer.copy_start, sample.trailer.first_frame);
    let read = |address: u64| {
        let offset = address.checked_sub(start).filter(|offset| offset.is_multiple_of(8))?;
        copy.get(usize::try_from(offset / 8).ok()?).copied()
    };
    let (walked, leaf) = (sample.user_addresses(), &sample.header.leaf);
    let chain =
        std::iter::successors(Some(first_frame), |frame| read(*frame).filter(|next| next > frame));
    let chain = Vec::from_iter(chain.take(walked.len().saturating_sub(1)));

    let mut next =
        Some(Registers { ip: *walked.first()?, sp: leaf.sp, bp: leaf.bp, ip_lies_at: None });
    let (mut addresses, mut codes, mut joins_at) = (Vec::new(), Vec::new(), None);
    while let Some(registers) = next
        && let Some(code) = unwinder.code_at(registers.ip, codes.is_empty())
    {
        next = caller(
            unwinder.arch,
            registers,
            (code, codes.is_empty().then_some(leaf.stack_top[0])),
            read,
        );
        addresses.push(registers.ip);
        codes.push(code);
        if let (Code::KeepsFramePointer, Ok(depth)) = (code, chain.binary_search(&registers.bp)) {
            (joins_at, next) = (Some(depth), None);
        }
    }
    let reached_root = codes.last() == Some(&Code::Library(FrameRule::Root));
    match joins_at {
        Some(depth) => addresses.extend(&walked[depth + 1..]),
        // The register's own chain is sound, though it may lack a caller.
        None if !reached_root && first_frame == leaf.bp && walked.len() >= addresses.len() => {
            return None;
        }
        None if addresses.is_empty() => addresses.push(walked[0]),
        None => addresses.truncate(length_without_start_up(&codes)),
    }

    // The sampler's frames from `first_kept` on are now deeper by the unwound ones.
    let first_kept = joins_at.unwrap_or(usize::MAX);
    let moved = |depth: usize| Some(depth.checked_sub(first_kept)? + codes.len() - 1);
    let header = &mut sample.header;
    if sample.functions.first().is_some_and(|function| function.depth < first_kept) {
        (header.heap.context_map, header.heap.bytecode) = (0, NO_BYTECODE);
    }
    sample
        .functions
        .retain_mut(|function| moved(function.depth).map(|depth| function.depth = depth).is_some());
    header.cut =
        Some(header.cut as usize).filter(|cut| *cut > 0).and_then(moved).unwrap_or(0) as u32;
    if codes.first() != Some(&Code::KeepsFramePointer) {
        // No caller is skipped, so none is to be put back.
        (header.leaf.stack_top, header.leaf.frame_marker) = Default::default();
    }
    sample.addresses.truncate(header.kernel_frames.into());
    sample.addresses.extend(addresses);
    Some(())
}
