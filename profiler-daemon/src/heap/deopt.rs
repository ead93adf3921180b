//! Optimized code's deoptimization data: its exits, and the functions that each one is in.

use super::{
    code::Code,
    function::Function,
    layout::{CodeLayout, DeoptLayout, FunctionLayout},
    object::{Cage, ELEMENTS, LENGTH, Object, count},
    translation::Translations,
};
use crate::event::FunctionRef;
use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexSet;
use renderprof_core::profile::Tier;

/// An exit is one short call.
pub const EXIT_BYTES: u32 = 4;
/// For each exit: a bytecode offset, where its translation starts, and an instruction's offset.
const ENTRY_WORDS: usize = 3;
const MAX_EXITS: u32 = 1 << 15;
const MAX_TRANSLATION_BYTES: u32 = 4 << 20;
const MAX_METADATA_BYTES: u32 = 1 << 20;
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
    array: Object<'a>,
    pub first_exit: u32,
    /// These exits are jumped to when a check fails. The others, which follow, are returned to.
    pub eager_exits: usize,
    entries: Vec<[u32; ENTRY_WORDS]>,
}

impl<'a> DeoptData<'a> {
    /// `None` unless the array's length agrees with its counts of exits.
    pub fn of(code: &Code<'a>, data_field: u32, first_exit_index: u32) -> Option<Self> {
        let array = code.object.field(data_field)?;
        let number = |index| count(array.element(first_exit_index + index)?);
        let (first_exit, eager, lazy) = (number(0)?, number(1)?, number(2)?);
        let exits = eager.checked_add(lazy).filter(|exits| (1..=MAX_EXITS).contains(exits))?;
        let (header, words) = (first_exit_index + 3, exits * ENTRY_WORDS as u32);
        if array.word(LENGTH)? != header + words || first_exit + exits * EXIT_BYTES > code.size() {
            return None;
        }
        let entries = array.cage.reader.u32s(array.address(ELEMENTS + 4 * header), words)?;
        let entries = entries.as_chunks().0.to_vec();
        Some(Self { array, first_exit, eager_exits: eager as usize, entries })
    }

    pub fn exits(&self) -> usize {
        self.entries.len()
    }

    pub fn exit_offset(&self, exit: usize) -> u32 {
        self.first_exit + EXIT_BYTES * exit as u32
    }

    /// Maglev notes where each exit is, and TurboFan the instruction that it is for.
    pub fn tier(&self) -> Tier {
        let notes_itself = |(exit, [_, _, offset]): (usize, &[u32; ENTRY_WORDS])| {
            count(*offset) == Some(self.exit_offset(exit))
        };
        if self.entries.iter().enumerate().all(notes_itself) {
            Tier::Maglev
        } else {
            Tier::Turbofan
        }
    }

    /// Those of the first `most` exits.
    pub fn chains(
        &self,
        most: usize,
        cage: Cage<'_>,
        (layout, function_layout): (&DeoptLayout, &FunctionLayout),
        operand_counts: &[u8],
    ) -> Option<Chains> {
        let (reader, part) =
            (cage.reader, |index| self.array.cage.strong(self.array.element(index)?));
        let (bytes, literals) = (part(layout.translations)?, part(layout.literals)?);
        let length = bytes.word(LENGTH).filter(|length| *length <= MAX_TRANSLATION_BYTES)?;
        let bytes = reader.bytes(bytes.address(ELEMENTS), length as usize)?;
        let mut translations = Translations::new(&bytes, operand_counts);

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
    pub fn returns(&self, code: &Code<'_>, layout: &CodeLayout) -> Option<Vec<(u32, usize)>> {
        if self.tier() == Tier::Maglev {
            return self.safepoints(code, layout);
        }
        let lazy = self.entries.iter().enumerate().skip(self.eager_exits);
        let offset = |word| count(word).filter(|offset| *offset <= self.first_exit);
        lazy.map(|(exit, [_, _, word])| Some((offset(*word)?, exit))).collect()
    }

    /// Maglev's table follows the instructions. A row has an offset, then its exit's index and
    /// offset plus 1, then what the collector needs. The header says how wide they are.
    fn safepoints(&self, code: &Code<'_>, layout: &CodeLayout) -> Option<Vec<(u32, usize)>> {
        const HEADER_BYTES: usize = 16;
        let length = code.object.word(layout.size + 4)?.min(MAX_METADATA_BYTES);
        let table = code.object.cage.reader.bytes(code.instructions.end, length as usize)?;
        let number =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u32::from(*byte));
        let (rows, widths) = (number(table.get(4..8)?), number(table.get(8..12)?) as usize);
        let [registers, offset, index] = [1, 4, 7].map(|shift| widths >> shift & 7);
        if widths & 1 == 0 {
            return (self.exits() == self.eager_exits).then(Vec::new);
        }
        let mut returns = Vec::new();
        let row_bytes = 2 * offset + index + 1 + registers;
        for row in table.get(HEADER_BYTES..)?.chunks_exact(row_bytes).take(rows as usize) {
            let Some(exit) = number(&row[offset..][..index]).checked_sub(1) else { continue };
            let exit = Some(exit as usize).filter(|exit| *exit < self.exits())?;
            if number(&row[offset + index..][..offset]) != self.exit_offset(exit) + 1 {
                return None;
            }
            returns.push((number(&row[..offset]), exit));
        }
        Some(returns)
    }
}
