//! Optimized code's deoptimization data: its exits, and the functions that each one is in.

use super::{
    code::{Cages, CodeObject},
    exits::Exits,
    function::Function,
    layout::{CodeLayout, DeoptLayout, FunctionLayout, TranslationLayout},
    object::{ELEMENTS, LENGTH, Object, count},
    translation::Translations,
};
use crate::event::FunctionRef;
use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexSet;
use renderprof_core::profile::Tier;
use std::collections::BTreeSet;

/// For each exit: a bytecode offset, where its translation starts, and an instruction's offset.
const ENTRY_WORDS: usize = 3;
const MAX_EXITS: u32 = 1 << 15;
const MAX_TRANSLATION_BYTES: u32 = 4 << 20;
const MAX_METADATA_BYTES: u32 = 1 << 20;
/// Where the number of rows may lie, with the size of the header.
const SAFEPOINT_HEADERS: [(usize, usize); 4] = [(4, 16), (0, 16), (0, 12), (4, 20)];
/// Of the allowance, for one operation of a translation.
const OPERATION_COST: u64 = 16;
/// And for each function of a chain, which is kept.
const FUNCTION_COST: u64 = 256;

/// The functions that each exit is in, from the innermost on. Builtins are left out.
pub struct Chains {
    /// For each exit, an index into `all`.
    pub of_exit: Vec<u16>,
    pub all: Vec<Vec<FunctionRef>>,
}

pub struct DeoptData<'a> {
    pub array: Object<'a>,
    cages: Cages<'a>,
    pub exits: Exits,
    entries: Vec<[u32; ENTRY_WORDS]>,
}

impl<'a> DeoptData<'a> {
    /// `None` unless the array's length agrees with its counts of exits.
    pub fn of(code: &CodeObject<'a>, cages: Cages<'a>, layout: &DeoptLayout) -> Option<Self> {
        let array = cages.follow(code.object, layout.data)?;
        let number = |index: u32| array.count(layout.first_exit.checked_add(4 * index)?);
        let (first_exit, eager, lazy) = (number(0)?, number(1)?, number(2)?);
        let exits = eager.checked_add(lazy).filter(|exits| (1..=MAX_EXITS).contains(exits))?;
        let (first_entry, words) = (layout.first_exit.checked_add(12)?, exits * ENTRY_WORDS as u32);
        let length = (first_entry - ELEMENTS) / 4 + words;
        // Older versions of V8 double a length, like any integer.
        [length, 2 * length].contains(&array.word(LENGTH)?).then_some(())?;
        let exits = Exits::of(code, first_exit, eager, lazy)?;
        let entries = array.cage.reader.u32s(array.address(first_entry), words)?;
        let entries = entries.as_chunks().0.to_vec();
        Some(Self { array, cages, exits, entries })
    }

    /// Maglev notes where each exit is, and TurboFan the instruction that it is for.
    pub fn tier(&self) -> Tier {
        let notes_itself = |(exit, [_, _, offset]): (usize, &[u32; ENTRY_WORDS])| {
            count(*offset) == Some(self.exits.offset_of(exit))
        };
        if self.entries.iter().enumerate().all(notes_itself) {
            Tier::Maglev
        } else {
            Tier::Turbofan
        }
    }

    fn translation_bytes(&self, layout: &TranslationLayout) -> Option<Vec<u8>> {
        let array = self.cages.follow(self.array, layout.bytes)?;
        let length =
            if layout.length_is_doubled { array.count(LENGTH) } else { array.word(LENGTH) };
        let length = length.filter(|length| *length <= MAX_TRANSLATION_BYTES)?;
        array.cage.reader.bytes(array.address(ELEMENTS), length as usize)
    }

    /// Whether its translations, read to their ends, fill their array exactly.
    pub fn has_whole_translations(
        &self,
        layout: &TranslationLayout,
        operand_counts: &[u8],
    ) -> bool {
        let check = || {
            let starts = self.entries.iter().map(|[_, start, _]| Some(count(*start)? as usize));
            let (starts, bytes) =
                (starts.collect::<Option<BTreeSet<_>>>()?, self.translation_bytes(layout)?);
            let mut translations =
                Translations::new(&bytes, operand_counts.get(..layout.opcodes as usize)?);
            let found = translations.all_starts();
            self.array.cage.reader.spend(OPERATION_COST * translations.work)?;
            Some(found?.is_superset(&starts))
        };
        check() == Some(true)
    }

    /// Those of the first `most` exits.
    pub fn chains(
        &self,
        most: usize,
        (layout, function_layout): (&TranslationLayout, &FunctionLayout),
        operand_counts: &[u8],
    ) -> Option<Chains> {
        let (cage, reader) = (self.cages.main, self.cages.main.reader);
        let literals = self.cages.follow(self.array, layout.literals)?;
        let bytes = self.translation_bytes(layout)?;
        let mut translations =
            Translations::new(&bytes, operand_counts.get(..layout.opcodes as usize)?);

        // A hasher with a random seed, since a renderer chooses the keys.
        let mut distinct = IndexSet::<Box<[u32]>, RandomState>::default();
        let mut previous = None;
        let of_exit = self.entries.iter().take(most).map(|[_, start, _]| {
            let functions = translations.functions(count(*start)? as usize);
            let chain = functions.map(|indices| {
                // Neighbouring exits are mostly in the same functions.
                let same = previous.filter(|chain: &usize| *distinct[*chain] == *indices);
                (same.or_else(|| distinct.get_index_of(indices)))
                    .unwrap_or_else(|| distinct.insert_full(indices.into()).0)
            });
            previous = chain;
            reader.spend(OPERATION_COST * std::mem::take(&mut translations.work))?;
            Some(chain? as u16)
        });
        let of_exit = of_exit.collect::<Option<_>>()?;
        let read = |index: u32| {
            let shared = cage.strong_or_weak(literals.element(index)?)?;
            let shared = shared.with_map(function_layout.shared_map)?;
            Some(Function::at(shared, function_layout).map(Function::reference))
        };
        let mut known = HashMap::default();
        let mut function = |index: &u32| *known.entry(*index).or_insert_with(|| read(*index));
        let all = distinct.iter().map(|indices| {
            reader.spend(FUNCTION_COST * indices.len() as u64)?;
            let functions: Option<Vec<_>> = indices.iter().rev().map(&mut function).collect();
            Some(functions?.into_iter().flatten().collect())
        });
        Some(Chains { of_exit, all: all.collect::<Option<_>>()? })
    }

    /// The offset that each call returns to, with its exit.
    pub fn returns(&self, code: &CodeObject<'_>, layout: &CodeLayout) -> Option<Vec<(u32, usize)>> {
        if self.tier() == Tier::Maglev {
            return self.safepoints(code, layout);
        }
        let lazy = self.entries.iter().enumerate().skip(self.exits.eager);
        let offset = |word| count(word).filter(|offset| *offset <= self.exits.start);
        lazy.map(|(exit, [_, _, word])| Some((offset(*word)?, exit))).collect()
    }

    /// Maglev's table follows the instructions. Its header has the number of rows first, or after
    /// the size of the frame.
    fn safepoints(&self, code: &CodeObject<'_>, layout: &CodeLayout) -> Option<Vec<(u32, usize)>> {
        if self.exits.count == self.exits.eager {
            return Some(Vec::new());
        }
        let length = code.object.word(layout.size + 4)?.min(MAX_METADATA_BYTES);
        let table = code.object.cage.reader.bytes(code.instructions.end, length as usize)?;
        let mut readings =
            SAFEPOINT_HEADERS.iter().filter_map(|header| self.safepoint_rows(&table, *header));
        readings.find(|returns| !returns.is_empty())
    }

    /// A row has an offset, then its exit's index and offset plus 1, then what the collector needs.
    /// After the number of rows, the header says how wide they are.
    fn safepoint_rows(
        &self,
        table: &[u8],
        (rows, header_bytes): (usize, usize),
    ) -> Option<Vec<(u32, usize)>> {
        let number =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u32::from(*byte));
        let (rows, widths) =
            (number(table.get(rows..rows + 4)?), number(table.get(rows + 4..rows + 8)?) as usize);
        let [registers, offset, index] = [1, 4, 7].map(|shift| widths >> shift & 7);
        if widths & 1 == 0 {
            return None;
        }
        let mut returns = Vec::new();
        let row_bytes = 2 * offset + index + 1 + registers;
        for row in table.get(header_bytes..)?.chunks_exact(row_bytes).take(rows as usize) {
            let Some(exit) = number(&row[offset..][..index]).checked_sub(1) else { continue };
            let exit = Some(exit as usize).filter(|exit| *exit < self.exits.count)?;
            if number(&row[offset + index..][..offset]) != self.exits.offset_of(exit) + 1 {
                return None;
            }
            returns.push((number(&row[..offset]), exit));
        }
        Some(returns)
    }
}
