//! How many samples there are, and how far they can be trusted.

use super::Selection;
use crate::profile::{Chunk, Count, FrameKind, Owner, Sample};
use std::ops::AddAssign;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub all: Count,
    /// Of any process: a lost sample can't say whose it was.
    pub lost: u64,
    /// Samples with a named V8 frame.
    pub in_v8: u64,
    /// Samples whose row among functions stands for a missing name.
    pub unnamed: u64,
    /// Samples whose stack was deeper than the limit.
    pub cut: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.all += other.all;
        let sums = [&mut self.lost, &mut self.in_v8, &mut self.unnamed, &mut self.cut];
        for (sum, more) in sums.into_iter().zip([other.lost, other.in_v8, other.unnamed, other.cut])
        {
            *sum = sum.saturating_add(more);
        }
    }
}

/// What each frame of a chunk tells of its sample, as bits: reading the frames themselves is slow.
pub(super) struct Marks<'a>(Vec<u8>, &'a Chunk);

impl<'a> Marks<'a> {
    const IN_V8: u8 = 1;
    const UNNAMED: u8 = 2;
    const CUT: u8 = 4;

    pub fn of(chunk: &'a Chunk) -> Self {
        let marks = chunk.frames().iter().map(|frame| {
            (Self::IN_V8 * u8::from(frame.kind.is_v8()))
                | (Self::UNNAMED * u8::from(Owner::may_be_unnamed_with(frame)))
                | (Self::CUT * u8::from(frame.kind == FrameKind::Cut))
        });
        Self(marks.collect(), chunk)
    }

    pub fn totals(&self, sample: &Sample<'_>) -> Totals {
        let all = sample.stack.iter().fold(0, |all, id| all | self.0[id.index()]);
        let count = |mark: u8| if mark == 0 { 0 } else { sample.count };
        let is_unnamed = all & Self::UNNAMED != 0 && self.1.owner(sample).is_unnamed();
        let (in_v8, unnamed) = (count(all & Self::IN_V8), count(is_unnamed.into()));
        Totals { all: Count::of(sample), lost: 0, in_v8, unnamed, cut: count(all & Self::CUT) }
    }
}

impl Totals {
    pub fn add(&mut self, chunk: &Chunk, selection: &Selection) {
        if selection.overlaps(&chunk.span) {
            self.lost = self.lost.saturating_add(chunk.lost);
        }
        let marks = Marks::of(chunk);
        selection.samples(chunk).for_each(|sample| *self += marks.totals(&sample));
    }
}
