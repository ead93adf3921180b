//! Deoptimization translations, which list the frames that optimized code stands for at one of
//! its exits. Each is opcodes with LEB128 operands, and may copy runs from an earlier one.

/// The opcodes below this start a JavaScript frame.
const JAVASCRIPT_FRAME_OPCODES: u8 = 4;
/// V8 inlines a dozen deep at most.
const MAX_FRAMES: u32 = 64;
const MAX_OPERATIONS: usize = 1 << 14;

#[derive(Clone, Copy)]
struct Operation {
    opcode: u8,
    operands: [u32; 3],
}

pub struct Translations<'a> {
    bytes: &'a [u8],
    /// By opcode. The last opcode copies, and each byte above it is a short way to say so.
    operand_counts: &'a [u8],
    /// The translation last copied from: where it starts, how far it is read, and what it holds.
    basis: (usize, usize, Vec<Operation>),
    /// Operations read or copied so far.
    pub work: u64,
}

/// A signed operand keeps its sign in the lowest bit.
fn not_negative(operand: u32) -> Option<u32> {
    (operand & 1 == 0).then_some(operand / 2)
}

impl<'a> Translations<'a> {
    pub fn new(bytes: &'a [u8], operand_counts: &'a [u8]) -> Self {
        Self { bytes, operand_counts, basis: (0, 0, Vec::new()), work: 0 }
    }

    /// For each of its JavaScript frames, outermost first, the function's index in the literals.
    pub fn functions(&mut self, start: usize) -> Option<Vec<u32>> {
        let mut position = start;
        let [lookback, frames, javascript_frames] = self.read(&mut position)?.operands;
        let wanted = not_negative(javascript_frames)?;
        if !(wanted..=MAX_FRAMES).contains(&not_negative(frames)?) {
            return None;
        }
        let (mut functions, mut to_copy) = (Vec::new(), 0);
        // Operations are copied from the same index in the other translation.
        for index in 1..MAX_OPERATIONS {
            if functions.len() == wanted as usize {
                return Some(functions);
            }
            let mut own = None;
            if to_copy == 0 {
                let operation = self.read(&mut position)?;
                let copy_opcode = self.operand_counts.len() - 1;
                match usize::from(operation.opcode).checked_sub(copy_opcode) {
                    None => own = Some(operation),
                    Some(0) => to_copy = operation.operands[0] as usize,
                    Some(above) => to_copy = above - 1,
                }
            }
            let operation = match own {
                Some(operation) => operation,
                None => {
                    to_copy = to_copy.checked_sub(1).filter(|_| lookback > 0)?;
                    self.copy(start.checked_sub(lookback as usize)?, index)?
                }
            };
            if operation.opcode < JAVASCRIPT_FRAME_OPCODES {
                functions.push(not_negative(operation.operands[1])?);
            }
        }
        None
    }

    fn copy(&mut self, basis: usize, index: usize) -> Option<Operation> {
        self.work += 1;
        if self.basis.0 != basis {
            self.basis = (basis, basis, Vec::new());
        }
        while self.basis.2.len() <= index {
            let mut position = self.basis.1;
            let operation = self.read(&mut position)?;
            self.basis.1 = position;
            self.basis.2.push(operation);
        }
        self.basis.2.get(index).copied()
    }

    fn read(&mut self, position: &mut usize) -> Option<Operation> {
        self.work += 1;
        let mut rest = self.bytes.get(*position..).filter(|_| !self.operand_counts.is_empty())?;
        let mut operation = Operation { opcode: *rest.split_off_first()?, operands: [0; 3] };
        for index in
            0..self.operand_counts.get(usize::from(operation.opcode)).map_or(0, |count| *count)
        {
            let operand = prost::encoding::decode_varint(&mut rest).ok()?;
            if let Some(slot) = operation.operands.get_mut(usize::from(index)) {
                *slot = operand.try_into().ok()?;
            }
        }
        *position = self.bytes.len() - rest.len();
        Some(operation)
    }
}
