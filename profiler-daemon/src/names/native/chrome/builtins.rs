//! V8's builtins and bytecode handlers. One table has their names, another their sizes, and
//! their code is found as the one place where those sizes fit.

use super::{
    TableFailure,
    pointers::{Pointers, is_identifier},
};
use crate::arch::PADDING;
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
/// So many builtins sift the candidates, of which only a few are checked in full.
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
    pub(super) fn read(pointers: &Pointers<'_>) -> Result<Self, TableFailure> {
        let tables = pointers.to_string(FIRST_BUILTIN);
        let names = tables.iter().map(|first| names(pointers, *first)).max_by_key(Vec::len);
        let names =
            names.filter(|names| names.len() > SIEVE).ok_or(TableFailure::BuiltinNames {
                first: FIRST_BUILTIN,
                pointers: pointers.iter().count(),
                candidates: tables.len(),
            })?;
        let (sizes, extents) = extents(pointers, names.len())?;
        let start = code_start(pointers, &in_order(&extents))
            .map_err(|candidates| TableFailure::BuiltinCode { sizes, candidates })?;
        tracing::debug!("{} builtins have sizes at {sizes:#x} and code at {start:#x}", names.len());
        // Some builtins' names end like a handler's too.
        let handlers = names.iter().skip_while(|name| &***name != "WideHandler");
        let bytecodes =
            handlers.take_while(|name| &***name != "ShortStarHandler").cloned().collect();
        let addresses =
            |extent: Range<u32>| start + u64::from(extent.start)..start + u64::from(extent.end);
        let mut code: Vec<_> = extents.into_iter().map(addresses).zip(names).collect();
        code.sort_by_key(|(range, _)| range.start);
        Ok(Self { code, bytecodes })
    }

    pub fn is_empty(&self) -> bool {
        self.code.is_empty()
    }

    /// The addresses of all of them.
    pub(super) fn extent(&self) -> Option<Range<u64>> {
        Some(self.code.first()?.0.start..self.code.last()?.0.end)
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

fn is_likely(row: &Range<u32>) -> bool {
    row.start.is_multiple_of(ALIGNMENT / 2)
        && row.end < MAX_CODE_BYTES
        && (1..MAX_BUILTIN_BYTES).contains(&(row.end - row.start))
}

/// The address and the rows of the table whose rows, when sorted, follow each other with only
/// padding between them. A build that is optimized with a profile puts its hot builtins first, so
/// the rows are in no order.
fn extents(pointers: &Pointers<'_>, count: usize) -> Result<(u64, Vec<Range<u32>>), TableFailure> {
    const WORDS_IN_A_ROW: usize = SIZE_ROW_BYTES / 4;
    let Pointers { elf, constants, .. } = pointers;
    let follows = |[one, next]: &[Range<u32>; 2]| {
        next.start.checked_sub(one.end).is_some_and(|gap| (1..=ALIGNMENT).contains(&gap))
    };
    // The likely rows that end here, for each of the words at which a row may start.
    let (mut runs, mut longest, mut candidates) = ([0; WORDS_IN_A_ROW], (0, 0), 0);
    let aligned = constants.start.next_multiple_of(4)..constants.end;
    for (start, block) in elf.blocks(aligned, SIZE_ROW_BYTES as u64 - 4) {
        for (index, row) in block.windows(SIZE_ROW_BYTES).step_by(4).flat_map(rows).enumerate() {
            let run = &mut runs[index % WORDS_IN_A_ROW];
            *run = if is_likely(&row) { *run + 1 } else { 0 };
            let end = start + (4 * index + SIZE_ROW_BYTES) as u64;
            let first_of = |rows: usize| end - (rows * SIZE_ROW_BYTES) as u64;
            if *run > longest.0 {
                longest = (*run, first_of(*run));
            }
            if *run >= count && candidates < MAX_CANDIDATES {
                candidates += 1;
                let table = elf.read(first_of(count), (count * SIZE_ROW_BYTES) as u64);
                let extents = Vec::from_iter(rows(&table.unwrap_or_default()));
                let sorted = in_order(&extents);
                let is_whole = sorted.len() == count && sorted[0].start == 0;
                if is_whole && sorted.array_windows().all(follows) {
                    return Ok((first_of(count), extents));
                }
            }
        }
    }
    Err(TableFailure::BuiltinSizes { names: count, longest_run: longest.0, address: longest.1 })
}

fn in_order(extents: &[Range<u32>]) -> Vec<Range<u32>> {
    let mut sorted = extents.to_vec();
    sorted.sort_by_key(|extent| extent.start);
    sorted
}

/// Or else the number of places that were checked in full.
fn code_start(
    Pointers { elf, text, .. }: &Pointers<'_>,
    sorted: &[Range<u32>],
) -> Result<u64, usize> {
    let sieve = sorted.get(..SIEVE).filter(|sieve| sieve[SIEVE - 1].end < MAX_BUILTIN_BYTES);
    let (sieve, last) = sieve.zip(sorted.last()).ok_or(0_usize)?;
    let aligned = text.start.next_multiple_of(ALIGNMENT.into())..text.end;
    let candidates = elf.blocks(aligned, sieve[SIEVE - 1].end.into()).flat_map(|(start, block)| {
        let offsets = (0..block.len()).step_by(ALIGNMENT as usize);
        let likely = offsets.filter(|offset| fits(&block[*offset..], sieve));
        likely.map(|offset| start + offset as u64).collect::<Vec<_>>()
    });
    let fits_whole = |start: &u64| {
        elf.read(*start, u64::from(last.end) + 1).is_some_and(|code| fits(&code, sorted))
    };
    let mut checked = 0;
    let found = candidates.take(MAX_CANDIDATES).inspect(|_| checked += 1).find(fits_whole);
    found.ok_or(checked)
}

/// Padding follows every builtin, and few begin with it.
fn fits(code: &[u8], extents: &[Range<u32>]) -> bool {
    let is_padding = |offset: u32| code.get(offset as usize) == Some(&PADDING);
    extents.iter().all(|extent| is_padding(extent.end))
        && extents.iter().filter(|extent| is_padding(extent.start)).count() <= extents.len() / 8
}
