//! Deoptimization data is an array whose length follows from two of its own numbers, and whose
//! translations name the function that the code was sampled in.

use super::winner;
use crate::{
    event::FunctionId,
    names::heap::{
        code::{CODE_BYTES, Cages, CodeObject},
        deopt::DeoptData,
        failure::LayoutFailure,
        layout::{DeoptLayout, FunctionLayout, Reference, TranslationLayout},
        object::{ELEMENTS, fields},
    },
};

const MAX_HEADER_BYTES: u32 = 88;
/// Of each piece of code, so many exits are decoded.
const CHECKED_EXITS: usize = 8;
/// So many pieces of code choose the candidates, since each has to try them all.
const MAX_SEARCHED: usize = 3;

pub struct Witnesses<'a> {
    /// Code that may be optimized, with the function of its frame.
    pub code: Vec<(CodeObject<'a>, FunctionId)>,
    pub cages: Cages<'a>,
    pub functions: FunctionLayout,
    pub operand_counts: &'a [u8],
}

impl<'a> Witnesses<'a> {
    pub fn find_exits(&self) -> Result<DeoptLayout, LayoutFailure> {
        let layouts = fields(CODE_BYTES).flat_map(Reference::in_either_cage).flat_map(|data| {
            (ELEMENTS..MAX_HEADER_BYTES)
                .step_by(4)
                .map(move |first_exit| DeoptLayout { data, first_exit })
        });
        let fitting = self.code.iter().filter_map(|(code, _)| {
            layouts.clone().find(|layout| DeoptData::of(code, self.cages, layout).is_some())
        });
        winner(fitting).ok_or_else(|| {
            let first =
                self.code.first().map(|(code, _)| code.object.outline(CODE_BYTES, self.cages.main));
            LayoutFailure::DeoptExits { codes: self.code.len(), code: first.unwrap_or_default() }
        })
    }

    pub fn confirm_exits(&self, layout: &DeoptLayout) -> bool {
        self.data(layout).next().is_some()
    }

    /// The candidate that fits the most code. Short translations lack the opcodes that would tell
    /// where the operand counts end, and then the shortest list that fits is taken.
    pub fn find_translations(
        &self,
        exits: &DeoptLayout,
    ) -> Result<TranslationLayout, LayoutFailure> {
        let mut all = Vec::from_iter(self.data(exits));
        all.sort_by_key(|(data, _)| std::cmp::Reverse(data.exits.count));
        let candidates = all.iter().take(MAX_SEARCHED).map(|(data, function)| {
            Vec::from_iter(
                self.candidates(exits, data).filter(|layout| self.fits(data, layout, *function)),
            )
        });
        let candidates = candidates.into_iter().find(|found| !found.is_empty()).unwrap_or_default();
        let misfits = |layout: &TranslationLayout| {
            all.iter().filter(|(data, function)| !self.fits(data, layout, *function)).count()
        };
        let best = if candidates.len() > 1 {
            candidates.into_iter().min_by_key(misfits)
        } else {
            candidates.first().copied()
        };
        best.ok_or_else(|| {
            let first =
                all.first().map(|(data, _)| data.array.outline(exits.first_exit, self.cages.main));
            LayoutFailure::DeoptTranslations {
                codes: all.len(),
                operand_counts: self.operand_counts.to_vec(),
                data: first.unwrap_or_default(),
            }
        })
    }

    pub fn confirm_translations(&self, exits: &DeoptLayout, layout: &TranslationLayout) -> bool {
        self.data(exits).any(|(data, function)| self.fits(&data, layout, function))
    }

    fn data(&self, layout: &DeoptLayout) -> impl Iterator<Item = (DeoptData<'a>, FunctionId)> {
        self.code.iter().filter_map(|(code, function)| {
            Some((DeoptData::of(code, self.cages, layout)?, *function))
        })
    }

    fn candidates(
        &self,
        exits: &DeoptLayout,
        data: &DeoptData<'_>,
    ) -> impl Iterator<Item = TranslationLayout> {
        let elements = (ELEMENTS..exits.first_exit).step_by(4).flat_map(Reference::in_either_cage);
        // A word in the wrong cage seldom leads to an object, which begins with its map.
        let is_object = |reference: &Reference| {
            let map = self.cages.follow(data.array, *reference).and_then(|object| object.map());
            map.and_then(|map| self.cages.main.strong(map)).is_some_and(|map| map.is_map())
        };
        let elements = Vec::from_iter(elements.filter(is_object));
        // The last two opcodes have two operands and one.
        let ends =
            (2..).zip(self.operand_counts.array_windows()).filter(|(_, counts)| **counts == [2, 1]);
        let mut layouts = Vec::new();
        for (opcodes, _) in ends {
            for (&bytes, &literals) in
                elements.iter().flat_map(|one| elements.iter().map(move |other| (one, other)))
            {
                let layout = |length_is_doubled| TranslationLayout {
                    bytes,
                    literals,
                    length_is_doubled,
                    opcodes,
                };
                layouts.extend([true, false].map(layout));
            }
        }
        layouts.into_iter()
    }

    fn fits(&self, data: &DeoptData<'_>, layout: &TranslationLayout, function: FunctionId) -> bool {
        let chains = data.chains(CHECKED_EXITS, (layout, &self.functions), self.operand_counts);
        let is_in_function = chains.is_some_and(|chains| {
            chains.all.iter().all(|chain| chain.last().is_some_and(|last| last.id == function))
        });
        is_in_function && data.has_whole_translations(layout, self.operand_counts)
    }
}
