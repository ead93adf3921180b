//! V8's builtins and bytecode handlers. One table has their names, another their sizes, and
//! their code is found as the one place where those sizes fit.

use super::pointers::{PADDING, Pointers, is_identifier};
use crate::native::elf::Elf;
use serde::{Deserialize, Serialize};
use std::ops::Range;

const FIRST_BUILTIN: &str = "DeoptimizationEntry_Eager";
const NAME_ROW_BYTES: usize = 24;
/// The code's offset and size, and the offset of its metadata.
const SIZE_ROW_BYTES: usize = 12;
const MAX_BUILTINS: usize = 8192;
const MAX_BUILTIN_BYTES: u32 = 1 << 20;
const MAX_CODE_BYTES: u32 = 16 << 20;
const ALIGNMENT: u32 = 64;
/// So many rows or builtins sift the candidates, of which only a few are checked in full.
const SIEVE: usize = 16;
const MAX_CANDIDATES: usize = 256;

#[derive(Default, Serialize, Deserialize)]
pub struct Builtins {
    /// In order of address.
    code: Vec<(Range<u64>, Box<str>)>,
    /// The handlers of plain bytecodes, by opcode.
    bytecodes: Vec<Box<str>>,
}

impl Builtins {
    pub(super) fn read(pointers: &Pointers<'_>) -> Option<Self> {
        let tables = pointers.to_string(FIRST_BUILTIN).into_iter();
        let names = tables.map(|first| names(pointers, first)).max_by_key(Vec::len)?;
        let extents = extents(pointers, names.len())?;
        let start = code_start(pointers, &extents)?;
        // Some builtins' names end like a handler's too.
        let handlers = names.iter().skip_while(|name| &***name != "WideHandler");
        let bytecodes =
            handlers.take_while(|name| &***name != "ShortStarHandler").cloned().collect();
        let addresses =
            |extent: Range<u32>| start + u64::from(extent.start)..start + u64::from(extent.end);
        let mut code: Vec<_> = extents.into_iter().map(addresses).zip(names).collect();
        code.sort_by_key(|(range, _)| range.start);
        Some(Self { code, bytecodes })
    }

    pub fn is_empty(&self) -> bool {
        self.code.is_empty()
    }

    pub(super) fn name_at(&self, address: u64) -> Option<&str> {
        let after = self.code.partition_point(|(range, _)| range.start <= address);
        let (range, name) = self.code.get(after.checked_sub(1)?)?;
        range.contains(&address).then_some(name)
    }

    /// The builtin that handles the bytecode which starts with these bytes.
    pub fn handler_of(&self, [opcode, next]: [u8; 2]) -> Option<String> {
        let name = |opcode: u8| self.bytecodes.get(usize::from(opcode))?.strip_suffix("Handler");
        Some(match name(opcode)? {
            scale @ ("Wide" | "ExtraWide") => format!("{}{scale}Handler", name(next)?),
            plain => format!("{plain}Handler"),
        })
    }
}

/// The handlers come last.
fn names(pointers: &Pointers<'_>, first: u64) -> Vec<Box<str>> {
    let rows = (first..).step_by(NAME_ROW_BYTES).take(MAX_BUILTINS);
    let name = |row| Some(pointers.string_at(row).filter(|name| is_identifier(name))?.into());
    let mut names: Vec<Box<str>> = rows.map_while(name).collect();
    names.truncate(
        names.iter().rposition(|name| name.ends_with("Handler")).map_or(0, |last| last + 1),
    );
    names
}

fn rows(bytes: &[u8]) -> impl Iterator<Item = Range<u32>> {
    bytes.as_chunks::<SIZE_ROW_BYTES>().0.iter().map(|&[a, b, c, d, e, f, g, h, ..]| {
        let offset = u32::from_le_bytes([a, b, c, d]);
        offset..offset.saturating_add(u32::from_le_bytes([e, f, g, h]))
    })
}

/// The table whose rows, when sorted, follow each other with only padding between them.
fn extents(pointers: &Pointers<'_>, count: usize) -> Option<Vec<Range<u32>>> {
    const SIEVE_BYTES: usize = SIEVE * SIZE_ROW_BYTES;
    let is_likely = |row: Range<u32>| {
        row.start.is_multiple_of(ALIGNMENT / 2)
            && row.end < MAX_CODE_BYTES
            && (1..MAX_BUILTIN_BYTES).contains(&(row.end - row.start))
    };
    let blocks = pointers.elf.blocks(pointers.constants.clone(), SIEVE_BYTES as u64);
    let candidates = blocks.flat_map(|(start, block)| {
        let windows = (start..).zip(block.windows(SIEVE_BYTES)).step_by(4);
        let likely = windows.filter(|(_, table)| {
            table[..4] == [0; 4]
                && table[8..12] == [0; 4]
                && rows(table).all(is_likely)
                && rows(table).skip(1).all(|row| row.start > 0)
        });
        likely.map(|(address, _)| address).collect::<Vec<_>>()
    });
    candidates.take(MAX_CANDIDATES).find_map(|address| {
        let extents: Vec<_> =
            rows(&pointers.elf.read(address, (count * SIZE_ROW_BYTES) as u64)?).collect();
        let sorted = in_order(&extents);
        let follows = |[one, next]: &[Range<u32>; 2]| {
            next.start.checked_sub(one.end).is_some_and(|gap| (1..=ALIGNMENT).contains(&gap))
        };
        let is_whole =
            count > SIEVE && extents.len() == count && sorted.iter().cloned().all(is_likely);
        (is_whole && sorted.array_windows().all(follows)).then_some(extents)
    })
}

fn in_order(extents: &[Range<u32>]) -> Vec<Range<u32>> {
    let mut sorted = extents.to_vec();
    sorted.sort_by_key(|extent| extent.start);
    sorted
}

fn code_start(Pointers { elf, text, .. }: &Pointers<'_>, extents: &[Range<u32>]) -> Option<u64> {
    let sorted = in_order(extents);
    let sieve = sorted.get(..SIEVE).filter(|sieve| sieve[SIEVE - 1].end < MAX_BUILTIN_BYTES)?;
    let aligned = text.start.next_multiple_of(ALIGNMENT.into())..text.end;
    let candidates = elf.blocks(aligned, sieve.last()?.end.into()).flat_map(|(start, block)| {
        let offsets = (0..block.len()).step_by(ALIGNMENT as usize);
        let likely = offsets.filter(|offset| fits(&block[*offset..], sieve));
        likely.map(|offset| start + offset as u64).collect::<Vec<_>>()
    });
    let fits_whole = |elf: &Elf, start| {
        Some(fits(&elf.read(start, u64::from(sorted.last()?.end) + 1)?, &sorted))
    };
    candidates.take(MAX_CANDIDATES).find(|start| fits_whole(elf, *start) == Some(true))
}

/// Padding follows every builtin, and few begin with it.
fn fits(code: &[u8], extents: &[Range<u32>]) -> bool {
    let is_padding = |offset: u32| code.get(offset as usize) == Some(&PADDING);
    extents.iter().all(|extent| is_padding(extent.end))
        && extents.iter().filter(|extent| is_padding(extent.start)).count() <= extents.len() / 8
}
