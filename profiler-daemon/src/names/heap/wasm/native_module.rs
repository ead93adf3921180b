//! V8's `NativeModule` and `WasmCode`, which are plain C++ objects. Their fields are told by what
//! they hold: a `WasmCode` starts with a pointer to its module, and then one to its instructions.

use crate::names::heap::{memory::MemoryReader, text::is_pointer};
use std::ops::Range;

const MODULE_WORDS: u32 = 128;
/// In 32-bit fields. The sizes and the index follow at least three pointers.
const CODE_FIELDS: Range<usize> = 6..24;
/// The index of code that is no function's.
const NO_FUNCTION: u32 = u32::MAX;
const MAGIC: [u8; 4] = *b"\0asm";
/// These two are V8's own limits.
const MAX_MODULE_BYTES: u64 = 1 << 30;
const MAX_FUNCTIONS: u32 = 2_000_000;
const MAX_CODE_BYTES: u32 = 256 << 20;
const MAX_UNSORTED_CODE: u64 = 1 << 16;
const MAX_TREE_DEPTH: usize = 48;

#[derive(Clone)]
pub struct WasmCode {
    pub instructions: Range<u64>,
    /// Its index in the module, where imports count too.
    pub function: Option<u32>,
}

pub struct NativeModule {
    address: u64,
    /// The `WasmCode` of its table of jumps, which lives as long as the module.
    jump_table: u64,
    pub code_start: u64,
    /// As the page supplied them.
    pub bytes: Range<u64>,
    /// Offsets in a `WasmCode`.
    size_field: u64,
    index_field: u64,
}

impl NativeModule {
    /// `None` if no module lies there.
    pub fn at(reader: &MemoryReader, address: u64) -> Option<Self> {
        let words = reader.u64s(address, MODULE_WORDS)?;
        let pointers = || words.iter().copied().filter(is_pointer);
        let mut code = pointers().filter(|code| reader.u64(*code) == Some(address));
        let (jump_table, (size_field, index_field)) =
            code.find_map(|code| Some((code, fields_of_jump_table(reader, code)?)))?;
        let code_start = reader.u64(jump_table + 8).filter(is_pointer)?;
        let bytes = pointers().find_map(|vector| {
            let [start, length] = reader.u64s(vector, 2)?[..] else { return None };
            let is_plausible = is_pointer(&start) && (8..=MAX_MODULE_BYTES).contains(&length);
            (is_plausible && reader.array(start)? == MAGIC).then(|| start..start + length)
        })?;
        Some(Self { address, jump_table, code_start, bytes, size_field, index_field })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.address == other.address || self.code_start == other.code_start
    }

    /// In a process that has ended nothing can be read, and what is known stands.
    pub fn has_ended(&self, reader: &MemoryReader) -> bool {
        reader.u64s(self.jump_table, 2).is_some_and(|head| head != [self.address, self.code_start])
    }

    fn code(&self, reader: &MemoryReader, code: u64) -> Option<WasmCode> {
        (is_pointer(&code) && reader.u64(code)? == self.address).then_some(())?;
        let start = reader.u64(code + 8).filter(is_pointer)?;
        let size = reader.u32(code + self.size_field).filter(|size| *size <= MAX_CODE_BYTES)?;
        let function = Some(reader.u32(code + self.index_field)?).filter(|it| *it < MAX_FUNCTIONS);
        Some(WasmCode { instructions: start..start + u64::from(size), function })
    }

    /// The code that holds the address is among these, if the module has it. V8 keeps new code in a
    /// vector, and from time to time moves it into a tree that is sorted by address.
    pub fn code_near(&self, reader: &MemoryReader, address: u64) -> impl Iterator<Item = WasmCode> {
        let words = reader.u64s(self.address, MODULE_WORDS).unwrap_or_default();
        let vectors = Vec::from_iter(words.array_windows().filter_map(|&[start, end, limit]| {
            // Newer versions of libc++ keep a count in place of the end.
            let count = if is_pointer(&end) { end.checked_sub(start)? / 8 } else { end };
            let is_vector = is_pointer(&start) && end <= limit;
            (is_vector && (1..=MAX_UNSORTED_CODE).contains(&count)).then_some((start, count as u32))
        }));
        let sorted = words.into_iter().flat_map(move |root| self.descend(reader, root, address));
        let unsorted = vectors.into_iter().filter_map(move |(start, count)| {
            self.code(reader, reader.u64(start)?)?;
            reader.u64s(start, count)
        });
        let unsorted = unsorted.flat_map(|all| all.into_iter().rev());
        sorted.chain(unsorted.filter_map(move |code| self.code(reader, code)))
    }

    /// A node has its colour and three links, in an order that depends on the C++ library. Its key
    /// and its code follow.
    fn node(&self, reader: &MemoryReader, node: u64) -> Option<([u64; 4], WasmCode)> {
        let words = is_pointer(&node).then(|| reader.u64s(node, 6))??;
        let [links @ .., key, code] = <[u64; 6]>::try_from(words).ok()?;
        Some((links, self.code(reader, code).filter(|code| code.instructions.start == key)?))
    }

    fn descend(&self, reader: &MemoryReader, root: u64, address: u64) -> Vec<WasmCode> {
        let (mut way, mut parent) = (Vec::new(), 0);
        let mut next = self.node(reader, root).map(|node| (root, node));
        while let Some((node, (links, code))) = next.filter(|_| way.len() < MAX_TREE_DEPTH) {
            let start = code.instructions.start;
            let children = links.into_iter().filter(|link| *link != parent);
            next = (children.filter_map(|link| Some((link, self.node(reader, link)?))))
                .find(|(_, (_, child))| (child.instructions.start < start) == (address < start))
                .filter(|_| !code.instructions.contains(&address));
            way.push(code);
            parent = node;
        }
        way
    }
}

/// The offsets of the size and of the index. A table of jumps has no metadata, whose sizes lie
/// between the two.
fn fields_of_jump_table(reader: &MemoryReader, code: u64) -> Option<(u64, u64)> {
    let fields = reader.u32s(code, CODE_FIELDS.end as u32)?;
    let index = CODE_FIELDS.into_iter().find(|field| fields[*field] == NO_FUNCTION)?;
    let size = (CODE_FIELDS.start..index).rfind(|field| fields[*field] != 0)?;
    (size + 3 < index).then_some((4 * size as u64, 4 * index as u64))
}
