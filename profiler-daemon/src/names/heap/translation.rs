//! Deoptimization translations, which list the frames that optimized code stands for at one of
//! its exits. Each is opcodes with LEB128 operands, and may copy runs from an earlier one.

use std::{collections::BTreeSet, ops::Range};

/// The opcodes below this start a JavaScript frame.
const JAVASCRIPT_FRAME_OPCODES: u8 = 4;
/// V8 inlines a dozen deep at most.
const MAX_FRAMES: u32 = 64;
const MAX_OPERATIONS: usize = 1 << 14;

struct Operation {
    opcode: u8,
    operands: [u32; 3],
}

impl Operation {
    /// If it starts a JavaScript frame, the signed index of the function in the literals.
    fn function(&self) -> Option<u32> {
        (self.opcode < JAVASCRIPT_FRAME_OPCODES).then_some(self.operands[1])
    }
}

/// A translation that others copy from.
#[derive(Default)]
struct Basis {
    start: usize,
    /// How far it is read, in bytes and in operations.
    position: usize,
    operations: usize,
    /// Each after the index of its operation.
    functions: Vec<(usize, u32)>,
}

pub struct Translations<'a> {
    bytes: &'a [u8],
    /// By opcode. The last opcode copies, and each byte above it is a short way to say so.
    operand_counts: &'a [u8],
    basis: Basis,
    functions: Vec<u32>,
    /// Operations read so far.
    pub work: u64,
}

/// A signed operand keeps its sign in the lowest bit.
fn not_negative(operand: u32) -> Option<u32> {
    (operand & 1 == 0).then_some(operand / 2)
}

impl<'a> Translations<'a> {
    pub fn new(bytes: &'a [u8], operand_counts: &'a [u8]) -> Self {
        Self { bytes, operand_counts, basis: Basis::default(), functions: Vec::new(), work: 0 }
    }

    /// Where each translation starts. `None` if the bytes can't be these opcodes'.
    pub fn all_starts(&mut self) -> Option<BTreeSet<usize>> {
        // Two opcodes begin a translation, after one with no operands.
        let begin =
            1 + self.operand_counts.array_windows().position(|counts| *counts == [0, 3, 3, 1])?;
        let (mut starts, mut position, mut may_copy) = (BTreeSet::new(), 0, false);
        while position < self.bytes.len() {
            let start = position;
            let Operation { opcode, operands: [lookback, ..] } = self.read(&mut position)?;
            if (begin..begin + 2).contains(&opcode.into()) {
                may_copy = lookback > 0;
                (!may_copy || starts.contains(&start.checked_sub(lookback as usize)?))
                    .then_some(())?;
                starts.insert(start);
            } else if usize::from(opcode) + 1 >= self.operand_counts.len() && !may_copy {
                return None;
            }
        }
        Some(starts)
    }

    /// For each of its JavaScript frames, outermost first, the function's index in the literals.
    pub fn functions(&mut self, start: usize) -> Option<&[u32]> {
        let mut position = start;
        let [lookback, frames, javascript_frames] = self.read(&mut position)?.operands;
        let wanted = not_negative(javascript_frames)?;
        if !(wanted..=MAX_FRAMES).contains(&not_negative(frames)?) {
            return None;
        }
        self.functions.clear();
        let mut index = 1;
        while self.functions.len() < wanted as usize {
            let operation = self.read(&mut position).filter(|_| index < MAX_OPERATIONS)?;
            let copied =
                match usize::from(operation.opcode).checked_sub(self.operand_counts.len() - 1) {
                    None => {
                        if let Some(function) = operation.function() {
                            self.functions.push(function);
                        }
                        index += 1;
                        continue;
                    }
                    Some(0) => operation.operands[0] as usize,
                    Some(above) => above - 1,
                };
            // Operations are copied from the same index in the other translation.
            let basis =
                start.checked_sub(lookback as usize).filter(|_| lookback > 0 && copied > 0)?;
            self.copy(basis, index..index + copied)?;
            index += copied;
        }
        self.functions.truncate(wanted as usize);
        for function in &mut self.functions {
            *function = not_negative(*function)?;
        }
        Some(&self.functions)
    }

    fn copy(&mut self, start: usize, run: Range<usize>) -> Option<()> {
        if self.basis.start != start {
            self.basis.functions.clear();
            (self.basis.start, self.basis.position, self.basis.operations) = (start, start, 0);
        }
        while self.basis.operations < run.end.min(MAX_OPERATIONS) {
            let mut position = self.basis.position;
            if let Some(function) = self.read(&mut position)?.function() {
                self.basis.functions.push((self.basis.operations, function));
            }
            (self.basis.position, self.basis.operations) = (position, self.basis.operations + 1);
        }
        let all = &self.basis.functions;
        let later = all[all.partition_point(|(index, _)| *index < run.start)..].iter();
        let within = later.take_while(|(index, _)| *index < run.end).take(MAX_FRAMES as usize);
        self.functions.extend(within.map(|(_, function)| function));
        Some(())
    }

    #[inline(always)]
    fn read(&mut self, position: &mut usize) -> Option<Operation> {
        self.work += 1;
        let opcode = *self.bytes.get(*position).filter(|_| !self.operand_counts.is_empty())?;
        let count = self.operand_counts.get(usize::from(opcode)).map_or(0, |count| *count);
        // Most operations have up to three operands of one byte each. Those take no branch that
        // depends on the opcode, which the processor could not predict.
        if let Some(next) = self.bytes.get(*position + 1..).and_then(<[u8]>::first_chunk)
            && count <= 3
        {
            let operands = u32::from_le_bytes(*next) & ((1 << (8 * count)) - 1);
            if operands & 0x80_8080 == 0 {
                *position += 1 + usize::from(count);
                return Some(Operation {
                    opcode,
                    operands: [0, 8, 16].map(|shift| operands >> shift & 0xff),
                });
            }
        }
        self.read_long(opcode, count, position)
    }

    fn read_long(&self, opcode: u8, count: u8, position: &mut usize) -> Option<Operation> {
        let (mut rest, mut operands) = (self.bytes.get(*position + 1..)?, [0; 3]);
        for index in 0..count {
            let operand = prost::encoding::decode_varint(&mut rest).ok()?;
            if let Some(slot) = operands.get_mut(usize::from(index)) {
                *slot = operand.try_into().ok()?;
            }
        }
        *position = self.bytes.len() - rest.len();
        Some(Operation { opcode, operands })
    }
}
