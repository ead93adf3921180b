//! A slice is an unbroken run of time. What lies between slices is a gap.

use super::folder::{Folder, Kind};
use crate::clock::Clock;
use renderprof_core::{
    profile::UnixNs,
    store::{self, Reader, RollupReader},
};
use std::{ops::Range, path::Path, time::Duration};

#[derive(Clone, Debug, Default)]
pub struct Slice {
    pub number: u64,
    /// Empty while its files can't be read.
    pub span: Range<UnixNs>,
    pub last_sequence: i64,
    /// `None` for a file that is not there.
    pub stacks_bytes: Option<u64>,
    pub rollups_bytes: Option<u64>,
    /// It is all rolled up, and has no sidecars.
    pub is_finished: bool,
    /// Its age when it was last written or first read, and the host's uptime then. So a step of
    /// the wall clock makes nothing expire.
    age: (Duration, Duration),
}

impl Slice {
    pub fn new(number: u64, start: UnixNs, clock: &Clock) -> Self {
        let mut slice = Self { number, span: start..start, ..Self::default() };
        slice.extend_to(start, clock);
        slice
    }

    /// `None` if nothing of it is left. The error is the name of a file from a newer version.
    pub fn load(folder: &Folder, number: u64) -> Result<Option<Self>, String> {
        for kind in Kind::BOTH {
            let path = folder.file(number, kind);
            if let Err(cause @ store::Error::Newer { .. }) = kind.format().check_file(&path) {
                tracing::error!("{} is left alone: {cause}", path.display());
                return Err(path.display().to_string());
            }
        }
        let mut slice = Self::new(number, UnixNs::default(), &folder.clock);
        slice.examine(folder);
        Ok(Some(slice).filter(Self::has_files))
    }

    /// Reads what its files say of it, and sets aside those that are damaged.
    pub fn examine(&mut self, folder: &Folder) {
        let rollups = self.look_into(folder, Kind::Rollups, |path| {
            let reader = RollupReader::open(path)?;
            Ok((reader.span()?, reader.is_finished()?))
        });
        let stacks =
            self.look_into(folder, Kind::Stacks, |path| Reader::open_slice(path)?.extent());
        self.measure(folder);
        self.is_finished = match (&rollups, &stacks) {
            (Some((_, is_finished)), Some(_)) => *is_finished,
            (Some(_), None) => self.stacks_bytes.is_none(),
            (None, _) => false,
        };
        self.last_sequence = stacks.as_ref().map_or(self.last_sequence, |(_, last)| *last);
        // Without its stacks, it reaches only as far as it was rolled up.
        let has_shrunk = self.stacks_bytes.is_none();
        let span = stacks.map(|(span, _)| span).or(rollups.map(|(span, _)| span));
        if let Some(span) = span.filter(|_| self.span.is_empty() || has_shrunk) {
            self.age = (folder.clock.wall_time().since(span.end), folder.clock.uptime());
            self.span = span;
        }
    }

    fn look_into<Found>(
        &self,
        folder: &Folder,
        kind: Kind,
        read: impl FnOnce(&Path) -> Result<Found, store::Error>,
    ) -> Option<Found> {
        let path = Some(folder.file(self.number, kind)).filter(|path| path.exists())?;
        if store::SIDECARS.iter().any(|ending| store::with_ending(&path, ending).exists()) {
            // Reading may work all the same, as on a full disk.
            let _ = store::settle(&path);
        }
        let cause = match read(&path) {
            Ok(found) => return Some(found),
            Err(cause) => cause,
        };
        if !cause.is_damage() || folder.set_aside(&path, &cause.to_string()).is_err() {
            tracing::warn!("cannot read {}: {cause}", path.display());
        }
        None
    }

    pub fn measure(&mut self, folder: &Folder) {
        [self.stacks_bytes, self.rollups_bytes] = Kind::BOTH.map(|kind| {
            let path = folder.file(self.number, kind);
            path.exists().then(|| store::bytes_on_disk(&path))
        });
    }

    pub fn extend_to(&mut self, end: UnixNs, clock: &Clock) {
        (self.span.end, self.age) = (end, (Duration::ZERO, clock.uptime()));
    }

    pub fn age(&self, clock: &Clock) -> Duration {
        self.age.0.saturating_add(clock.uptime().saturating_sub(self.age.1))
    }

    pub fn has_files(&self) -> bool {
        self.stacks_bytes.or(self.rollups_bytes).is_some()
    }

    pub fn bytes(&self) -> u64 {
        self.stacks_bytes.unwrap_or(0) + self.rollups_bytes.unwrap_or(0)
    }
}

/// In order of their starts. After the clock was set back, they overlap.
fn spans(slices: &[Slice], needs_stacks: bool) -> Vec<Range<UnixNs>> {
    let held = slices.iter().filter(|slice| !needs_stacks || slice.stacks_bytes.is_some());
    let mut spans: Vec<_> = held.map(|slice| slice.span.clone()).collect();
    spans.retain(|span| !span.is_empty());
    spans.sort_unstable_by_key(|span| span.start);
    spans
}

pub fn span(slices: &[Slice], needs_stacks: bool) -> Option<Range<UnixNs>> {
    spans(slices, needs_stacks).into_iter().reduce(|all, next| all.start..all.end.max(next.end))
}

pub fn gaps(slices: &[Slice], needs_stacks: bool) -> Vec<Range<UnixNs>> {
    let mut covered_until = None;
    let gaps = spans(slices, needs_stacks).into_iter().map(|span| {
        let until = covered_until.unwrap_or(span.start);
        covered_until = Some(until.max(span.end));
        until..span.start
    });
    gaps.filter(|gap| !gap.is_empty()).collect()
}
