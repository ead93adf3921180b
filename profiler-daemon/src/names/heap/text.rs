//! V8's strings: flat, joined, sliced, forwarded, or with their characters in Blink's memory.

use super::{layout::StringTableLayout, memory::MemoryReader, object::Object};
use std::ops::Range;

const FIRST_OTHER_TYPE: u32 = 128;
const SHAPE_BITS: u32 = 7;
const FLAT: u32 = 0;
const JOINED: u32 = 1;
const EXTERNAL: u32 = 2;
const SLICED: u32 = 3;
const FORWARDED: u32 = 5;
const ONE_BYTE: u32 = 8;
/// An external string that is too small to point at its characters, or whose characters Blink
/// may compress.
const UNCACHED: u32 = 16;

/// In a string: its length, then the first and second fields of its shape.
const LENGTH: u32 = 8;
pub const FIRST: u32 = 12;
pub const SECOND: u32 = 16;
/// In an external string's resource. Zero if they may be compressed.
const RESOURCE_CHARACTERS: u64 = 8;
/// In Blink's StringImpl.
pub const BLINK_LENGTH: u64 = 4;
pub const BLINK_CHARACTERS: u64 = 12;

pub const ADDRESS_BITS: u64 = (1 << 48) - 1;
const MAX_PARTS: usize = 256;

/// A string's header.
#[derive(Clone, Copy)]
pub struct HeapString<'a> {
    pub object: Object<'a>,
    kind: u32,
    /// In UTF-16 units.
    pub length: u32,
}

impl<'a> HeapString<'a> {
    pub fn of(object: Object<'a>) -> Option<Self> {
        let kind = object.instance_type()?;
        (kind < FIRST_OTHER_TYPE)
            .then(|| Some(Self { object, kind, length: object.word(LENGTH)? }))?
    }

    pub fn is_external(self) -> bool {
        self.kind & SHAPE_BITS == EXTERNAL
    }

    /// `None` if its characters can't be reached.
    pub fn text(self, table: Option<StringTable>) -> Option<Text<'a>> {
        let mut runs = Vec::new();
        let mut pending = vec![(self, 0..self.length)];
        for _ in 0..MAX_PARTS {
            let Some((string, wanted)) = pending.pop() else {
                return Some(Text { reader: self.object.cage.reader, runs, length: self.length });
            };
            let part = |field| Self::of(string.object.field(field)?);
            match string.kind & SHAPE_BITS {
                _ if wanted.is_empty() => {}
                _ if wanted.end > string.length => return None,
                FLAT => runs.push(string.run(string.object.address(FIRST), wanted)),
                EXTERNAL => runs.push(string.run(string.external_characters(table?)?, wanted)),
                FORWARDED => pending.push((part(FIRST)?, wanted)),
                SLICED => {
                    let offset = string.object.count(SECOND)?;
                    pending.push((
                        part(FIRST)?,
                        offset.checked_add(wanted.start)?..offset.checked_add(wanted.end)?,
                    ));
                }
                JOINED => {
                    let (first, Range { start, end }) = (part(FIRST)?, wanted);
                    let middle = first.length;
                    pending.push((
                        part(SECOND)?,
                        start.saturating_sub(middle)..end.saturating_sub(middle),
                    ));
                    pending.push((first, start.min(middle)..end.min(middle)));
                }
                _ => return None,
            }
        }
        None
    }

    fn run(self, characters: u64, wanted: Range<u32>) -> Run {
        let width = if self.kind & ONE_BYTE == 0 { 2 } else { 1 };
        Run { address: characters, length: self.length, width }.part(wanted)
    }

    /// Blink keeps a string's length just before its characters, which confirms the way there.
    pub fn external_characters(self, table: StringTable) -> Option<u64> {
        let reader = self.object.cage.reader;
        let has_length = |blink_string: &u64| {
            reader.u32(blink_string.wrapping_add(BLINK_LENGTH)) == Some(self.length)
        };
        let before = |characters: u64| characters.checked_sub(BLINK_CHARACTERS).filter(has_length);
        if self.kind & UNCACHED == 0 {
            return Some(
                before(table.pointer(reader, self.object.word(SECOND)?)?)? + BLINK_CHARACTERS,
            );
        }
        let resource = table.pointer(reader, self.object.word(FIRST)?)?;
        let blink_string = match reader.u64(resource + RESOURCE_CHARACTERS)? {
            // Blink's part of the resource lies before V8's. It has a holder, which has the
            // string unless that is compressed.
            0 => {
                let holders = reader.u64s(resource.checked_sub(24)?, 3)?.into_iter().rev();
                let holders =
                    holders.filter(is_pointer).filter_map(|holder| reader.u64s(holder, 3));
                holders.flatten().filter(is_pointer).find(has_length)
            }
            characters => before(characters),
        };
        Some(blink_string? + BLINK_CHARACTERS)
    }
}

pub fn is_pointer(word: &u64) -> bool {
    crate::arch::USER_ADDRESSES.contains(word) && word.is_multiple_of(8)
}

/// One isolate's. Another's would give other text.
#[derive(Clone, Copy)]
pub struct StringTable {
    address: u64,
    shift: u32,
}

impl StringTable {
    pub fn of(reader: &MemoryReader, isolate: u64, layout: StringTableLayout) -> Option<Self> {
        let pointer_at = |address| reader.u64(address).filter(is_pointer);
        let address = pointer_at(isolate.checked_add(layout.table.into())?)?;
        let address = if layout.is_indirect { pointer_at(address)? } else { address };
        Some(Self { address, shift: layout.shift })
    }

    pub fn entry(self, reader: &MemoryReader, handle: u32) -> Option<u64> {
        reader.u64(self.address + 8 * u64::from(handle.checked_shr(self.shift)?))
    }

    fn pointer(self, reader: &MemoryReader, handle: u32) -> Option<u64> {
        Some(self.entry(reader, handle)? & ADDRESS_BITS)
    }
}

/// Characters that lie together, in Latin-1 or UTF-16.
#[derive(Clone, Copy)]
struct Run {
    address: u64,
    length: u32,
    width: usize,
}

impl Run {
    fn part(self, range: Range<u32>) -> Self {
        let address = self.address.wrapping_add(self.width as u64 * u64::from(range.start));
        Self { address, length: range.end.min(self.length).saturating_sub(range.start), ..self }
    }
}

pub struct Text<'a> {
    reader: &'a MemoryReader,
    runs: Vec<Run>,
    pub length: u32,
}

impl Text<'_> {
    /// The caller bounds the range. What lies past the end is left out.
    pub fn units(&self, range: Range<u32>) -> Option<Vec<u16>> {
        self.converted(range, |unit| unit)
    }

    /// The same, with each unit converted as it is read.
    pub fn converted<T>(&self, range: Range<u32>, convert: impl Fn(u16) -> T) -> Option<Vec<T>> {
        let (mut units, mut position) = (Vec::new(), 0_u32);
        for run in &self.runs {
            let part =
                run.part(range.start.saturating_sub(position)..range.end.saturating_sub(position));
            let bytes = self.reader.bytes(part.address, part.width * part.length as usize)?;
            match part.width {
                1 => units.extend(bytes.into_iter().map(|byte| convert(byte.into()))),
                _ => units
                    .extend(bytes.as_chunks().0.iter().map(|it| convert(u16::from_le_bytes(*it)))),
            }
            position = position.saturating_add(run.length);
        }
        Some(units)
    }

    /// Cut off after `most` units.
    pub fn start(&self, most: u32) -> Option<String> {
        Some(String::from_utf16_lossy(&self.units(0..most)?))
    }
}
