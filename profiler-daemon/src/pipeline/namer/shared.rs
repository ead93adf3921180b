//! Renderers run the same files, and many live only for seconds. So a place in a file is named once for all.

use crate::{names::native::PlaceInFile, pipeline::address_cache::Named};
use rustc_hash::FxHashMap;

/// They take under 1 MB.
const MAX_PLACES: usize = 14_000;
/// A recording ends, and a browser's start alone brings more.
const MAX_PLACES_OF_A_RECORDING: usize = 4 * MAX_PLACES;

#[derive(Default)]
pub struct SharedFrames(FxHashMap<PlaceInFile, Named>);

impl SharedFrames {
    pub fn get(&self, place: &PlaceInFile) -> Option<Named> {
        self.0.get(place).copied()
    }

    pub fn insert(&mut self, place: PlaceInFile, named: Named, is_for_history: bool) {
        if self.0.len() >= if is_for_history { MAX_PLACES } else { MAX_PLACES_OF_A_RECORDING } {
            self.0.clear();
        }
        self.0.insert(place, named);
    }
}
