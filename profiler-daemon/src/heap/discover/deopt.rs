//! Deoptimization data is an array whose length follows from two of its own numbers, and whose
//! translations name the function that the code was sampled in.

use super::winner;
use crate::{
    event::FunctionId,
    heap::{
        code::{CODE_BYTES, Code},
        deopt::DeoptData,
        layout::{DeoptLayout, FunctionLayout},
        object::{Cage, fields},
    },
};

const MAX_HEADER_ELEMENTS: u32 = 20;

pub struct Witnesses<'a> {
    /// Code that may be optimized, with the function of its frame.
    pub code: Vec<(Code<'a>, FunctionId)>,
    pub cage: Cage<'a>,
    pub functions: FunctionLayout,
    pub operand_counts: &'a [u8],
}

impl Witnesses<'_> {
    pub fn find(&self) -> Option<DeoptLayout> {
        winner(self.code.iter().filter_map(|(code, function)| {
            let (data, first_exit, found) = fields(CODE_BYTES).find_map(|field| {
                (2..MAX_HEADER_ELEMENTS)
                    .find_map(|index| Some((field, index, DeoptData::of(code, field, index)?)))
            })?;
            let pairs = (0..first_exit).flat_map(|translations| {
                (0..first_exit).map(move |literals| DeoptLayout {
                    data,
                    first_exit,
                    translations,
                    literals,
                })
            });
            pairs.into_iter().find(|layout| self.names(&found, layout, *function))
        }))
    }

    pub fn confirm(&self, layout: &DeoptLayout) -> bool {
        self.code.iter().any(|(code, function)| {
            let data = DeoptData::of(code, layout.data, layout.first_exit);
            data.is_some_and(|data| self.names(&data, layout, *function))
        })
    }

    fn names(&self, data: &DeoptData<'_>, layout: &DeoptLayout, function: FunctionId) -> bool {
        let chains = data.chains(8, self.cage, (layout, &self.functions), self.operand_counts);
        chains.is_some_and(|chains| {
            chains.all.iter().all(|chain| chain.last().is_some_and(|last| last.id == function))
        })
    }
}
