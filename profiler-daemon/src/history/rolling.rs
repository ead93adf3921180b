//! Makes rollups from a slice's stacks, for a minute that got a late label or that a crash left over.

use super::{History, folder::Kind, slice::Slice};
use renderprof_core::{
    analysis::{Selection, rollup::RollupBuilder},
    profile::{Frame, UnixNs},
    store::{self, Damage, RollupReader, RollupWriter},
};
use std::{
    ops::{ControlFlow, RangeInclusive},
    sync::Arc,
};

impl History {
    /// `frames` are those of the stacks' file, if they are at hand.
    pub(super) fn roll_up(
        &self,
        number: u64,
        sequences: RangeInclusive<i64>,
        frames: Option<&[Arc<Frame>]>,
        writer: &mut RollupWriter,
    ) -> Result<(), store::Error> {
        let mut damage = Damage::default();
        let of_stacks = |cause| self.suspect(number, Kind::Stacks, cause);
        let reader = self.open_stacks(number).map_err(of_stacks)?;
        let frames = match frames {
            Some(frames) => frames,
            None => &reader.frames(&mut damage).map_err(of_stacks)?,
        };
        let (mut builder, mut next) = (RollupBuilder::default(), *sequences.start());
        let mut write = |builder: RollupBuilder, until: i64| {
            let sequences = std::mem::replace(&mut next, until)..=until - 1;
            let written = writer.append(sequences, builder.rollup());
            written.map_err(|cause| self.suspect(number, Kind::Rollups, cause))
        };
        let (mut outcome, end) = (Ok(()), sequences.end() + 1);
        let all = Selection::default();
        let read =
            reader.read_part(frames, sequences, &all, &mut damage, &mut |sequence, mut chunk| {
                if builder.ends_before(&chunk) {
                    outcome = write(std::mem::take(&mut builder), sequence);
                }
                let end = chunk.span.end;
                if outcome.is_ok() {
                    outcome = self.relabel(chunk.threads_mut().iter_mut(), end);
                }
                builder.add(&chunk);
                if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
        _ = read.map_err(of_stacks)?;
        outcome?;
        if builder.span().is_some() {
            write(builder, end)?;
        }
        // What could be read is rolled up.
        _ = damage.as_error().map_err(of_stacks);
        Ok(())
    }

    /// For a slice that is closed. It fails while a query reads the slice's stacks.
    pub(super) fn finish(&self, slice: &mut Slice) -> Result<(), store::Error> {
        slice.examine(&self.folder);
        if slice.is_finished || !slice.has_files() {
            return Ok(());
        } else if slice.span.is_empty() && slice.span.start == UnixNs::default() {
            return Err(std::io::Error::other("its files can't be read").into());
        }
        let [stacks, rollups] = Kind::BOTH.map(|kind| self.folder.file(slice.number, kind));
        let of_rollups = |cause| self.suspect(slice.number, Kind::Rollups, cause);
        let mut writer = RollupWriter::open(&rollups, slice.span.start).map_err(of_rollups)?;
        let entries = RollupReader::open(&rollups).and_then(|reader| reader.entries());
        let next = entries.map_err(of_rollups)?.last().map_or(1, |last| last.sequences.end() + 1);
        if next <= slice.last_sequence {
            self.roll_up(slice.number, next..=slice.last_sequence, None, &mut writer)?;
        }
        store::settle(&stacks)?;
        writer.finish(slice.span.end)?;
        slice.measure(&self.folder);
        slice.is_finished = true;
        Ok(())
    }

    /// Notes a file to be set aside, if the error says that it is damaged.
    pub(super) fn suspect(&self, number: u64, kind: Kind, cause: store::Error) -> store::Error {
        if cause.is_damage() {
            self.state().suspects.insert((number, kind), cause.to_string());
        }
        cause
    }
}
