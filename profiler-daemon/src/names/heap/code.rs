//! Finds the Code object that holds a generated instruction, and tells what made it.

use super::{
    layout::{CodeLayout, Reference},
    memory::MemoryReader,
    object::{Cage, Object, fields},
};
use crate::arch::Arch;
use std::ops::Range;

pub const CODE_BYTES: u32 = 64;
pub const ALIGNMENT: u64 = 32;
/// Far above what V8's compilers take on.
pub const MAX_INSTRUCTION_BYTES: u32 = 4 << 20;
const FIRST_SCAN_BYTES: u64 = 2 << 10;
const MAX_SCAN_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct CodeObject<'a> {
    pub object: Object<'a>,
    pub instructions: Range<u64>,
}

/// The aligned addresses from `address` down to `floor`, each with the bytes just before it.
pub fn places_before(
    reader: &MemoryReader,
    address: u64,
    floor: u64,
) -> impl Iterator<Item = (u64, [u8; ALIGNMENT as usize])> {
    let floor = floor.max(address.saturating_sub(MAX_SCAN_BYTES)).next_multiple_of(ALIGNMENT);
    let (mut end, mut length) = (address - address % ALIGNMENT, FIRST_SCAN_BYTES);
    let blocks =
        std::iter::from_fn(move || {
            let start = end.saturating_sub(length).max(floor);
            let bytes =
                reader.bytes(start, end.checked_sub(start).filter(|bytes| *bytes > 0)? as usize)?;
            (end, length) = (start, 2 * length);
            Some((0..bytes.len() / ALIGNMENT as usize).rev().map(move |index| {
                (start + (index as u64 + 1) * ALIGNMENT, bytes.as_chunks().0[index])
            }))
        });
    // No instructions hold so many zeros: V8 has given this memory back.
    blocks.flatten().take_while(|(_, bytes)| *bytes != [0; ALIGNMENT as usize])
}

/// The map and the pointer after it, so far before the end of `header`.
pub fn header_words(header: &[u8], header_bytes: u32) -> Option<(u32, u32)> {
    let [map, pointer, ..] =
        header.get(header.len().checked_sub(header_bytes as usize)?..)?.as_chunks().0
    else {
        return None;
    };
    Some((u32::from_le_bytes(*map), u32::from_le_bytes(*pointer)))
}

/// What a Code holds of the object that its instructions are in.
pub fn stream_pointer(start: u64, header_bytes: u32) -> u32 {
    (start as u32).wrapping_sub(header_bytes) | 1
}

/// V8 keeps what a page could use to escape its sandbox in a cage of its own.
#[derive(Clone, Copy)]
pub struct Cages<'a> {
    pub main: Cage<'a>,
    pub trusted: Cage<'a>,
}

impl<'a> Cages<'a> {
    pub fn follow(self, object: Object<'_>, reference: Reference) -> Option<Object<'a>> {
        let cage = if reference.is_trusted { self.trusted } else { self.main };
        cage.strong(object.word(reference.field)?)
    }
}

impl<'a> CodeObject<'a> {
    /// `floor` is where the mapping starts.
    pub fn holding(
        trusted: Cage<'a>,
        address: u64,
        floor: u64,
        layout: &CodeLayout,
    ) -> Option<Self> {
        let mut places = places_before(trusted.reader, address, floor);
        let nearest =
            places.find_map(|(start, header)| Self::after(trusted, start, &header, layout))?;
        nearest.instructions.contains(&address).then_some(nearest)
    }

    pub fn starting_at(trusted: Cage<'a>, start: u64, layout: &CodeLayout) -> Option<Self> {
        let header =
            trusted.reader.array::<{ ALIGNMENT as usize }>(start.checked_sub(ALIGNMENT)?)?;
        Self::after(trusted, start, &header, layout)
    }

    /// Instructions can hold any bytes, so a header counts only if its Code points back at it.
    fn after(trusted: Cage<'a>, start: u64, header: &[u8], layout: &CodeLayout) -> Option<Self> {
        let (map, pointer) = header_words(header, layout.header_bytes)?;
        let object = trusted.strong(pointer).filter(|_| map == layout.stream_map)?;
        let points_back = object.word(layout.stream)? == stream_pointer(start, layout.header_bytes);
        let size = object.word(layout.size).filter(|size| *size <= MAX_INSTRUCTION_BYTES)?;
        points_back.then(|| Self { object, instructions: start..start + u64::from(size) })
    }

    pub fn size(&self) -> u32 {
        (self.instructions.end - self.instructions.start) as u32
    }

    pub fn arch(&self) -> Arch {
        self.object.cage.reader.arch
    }

    /// So many bytes of its instructions, from an offset.
    pub fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        self.object.cage.reader.bytes(self.instructions.start.checked_add(offset)?, length)
    }

    /// Sparkplug code starts by loading the address of its bytecode, which its Code holds too.
    pub fn is_sparkplug(&self) -> bool {
        let constants = self.arch().first_constants(&|offset, length| self.read(offset, length));
        let mut held = fields(CODE_BYTES).filter_map(|field| self.object.field(field));
        held.any(|object| constants.contains(&object.address(1)))
    }

    /// A RegExp's code starts with a jump to its set-up, which is generated last.
    pub fn is_regexp(&self) -> bool {
        self.arch().starts_with_a_jump(&|offset, length| self.read(offset, length))
    }
}
