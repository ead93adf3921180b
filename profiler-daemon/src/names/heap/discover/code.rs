//! Just before its first instruction, generated code has a pointer to an object that points back.

use super::winner;
use crate::names::heap::{
    code::{
        ALIGNMENT, CODE_BYTES, MAX_INSTRUCTION_BYTES, header_words, places_before, stream_pointer,
    },
    failure::LayoutFailure,
    layout::CodeLayout,
    memory::MemoryReader,
    object::{Cage, Object, fields},
    text::is_pointer,
};

/// The base of the trusted cage lies within this many bytes of the isolate's start.
const SEARCHED_BYTES: u32 = 2 << 10;
/// Maps of this kind are among the first objects in the cage.
const MAX_MAP: u32 = 1 << 16;
const MAX_PLACES: usize = 2048;

/// Takes addresses in generated code, each with the start of its mapping.
pub fn find(
    reader: &MemoryReader,
    isolate: u64,
    addresses: &[(u64, u64)],
) -> Result<CodeLayout, LayoutFailure> {
    let mut bases: Vec<(u64, u32)> =
        (reader.u64s(isolate, SEARCHED_BYTES / 8).into_iter().flatten())
            .zip((0..).step_by(8))
            .filter(|(word, _)| is_pointer(word) && *word as u32 == 0)
            .collect();
    bases.sort_unstable();
    bases.dedup_by_key(|(base, _)| *base);
    winner(addresses.iter().filter_map(|(address, floor)| {
        let mut places = places_before(reader, *address, *floor).take(MAX_PLACES);
        places
            .find_map(|(start, header)| layout_at(reader, &bases, start, &header, address - start))
    }))
    .ok_or(LayoutFailure::CodeHeader { addresses: addresses.len(), cages: bases.len() })
}

fn layout_at(
    reader: &MemoryReader,
    bases: &[(u64, u32)],
    start: u64,
    header: &[u8],
    reach: u64,
) -> Option<CodeLayout> {
    (8..=ALIGNMENT as u32).step_by(4).find_map(|header_bytes| {
        let (stream_map, pointer) = header_words(header, header_bytes)?;
        (stream_map < MAX_MAP && stream_map & 3 == 1).then_some(())?;
        bases.iter().find_map(|&(base, trusted_base)| {
            let code = Cage { reader, base }.strong(pointer)?;
            let points_back =
                |field: &u32| code.word(*field) == Some(stream_pointer(start, header_bytes));
            let stream = fields(CODE_BYTES).find(points_back)?;
            let size = size_field(code, header, reach)?;
            Some(CodeLayout { trusted_base, header_bytes, stream_map, stream, size })
        })
    })
}

/// The header has the sum of two neighbouring fields: the sizes of instructions and metadata.
fn size_field(code: Object<'_>, header: &[u8], reach: u64) -> Option<u32> {
    let covers = |size: &u32| reach < u64::from(*size) && *size <= MAX_INSTRUCTION_BYTES;
    fields(CODE_BYTES).find(|field| {
        let sum = code
            .word(*field)
            .filter(covers)
            .and_then(|size| size.checked_add(code.word(field + 4)?));
        sum.is_some_and(|sum| header.as_chunks().0.contains(&sum.to_le_bytes()))
    })
}
