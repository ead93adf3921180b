//! Finds stalls in the chunks of any source.

use super::{Reading, Source};
use renderprof_core::{
    analysis::{
        Selection,
        stalls::{Stall, StallFinder},
    },
    profile::Chunk,
};
use std::{collections::BTreeMap, time::Duration};

pub struct Stalls {
    longer_than: Duration,
    is_fleet: bool,
    /// Only each host's own chunks come in order of time.
    finders: BTreeMap<Option<String>, StallFinder>,
    ended: Vec<Stall>,
}

impl Stalls {
    pub fn new(source: &Source, longer_than: Duration) -> Self {
        Self {
            longer_than,
            is_fleet: source.whereabouts.is_fleet(),
            finders: BTreeMap::new(),
            ended: Vec::new(),
        }
    }

    pub fn add(&mut self, chunk: &Chunk) {
        let host = chunk.threads().first().filter(|_| self.is_fleet);
        let finder = self.finders.entry(host.map(|thread| thread.process.host().to_owned()));
        self.ended.extend(finder.or_insert_with(|| StallFinder::new(self.longer_than)).add(chunk));
    }

    pub fn finish(self, mut selection: Selection, reading: &Reading) -> Vec<Stall> {
        reading.window.iter().for_each(|marker| selection.narrow_to(marker));
        let all = self.ended.into_iter().chain(self.finders.values().flat_map(StallFinder::open));
        all.filter(|stall| stall.is_in(&selection)).collect()
    }
}
