//! Finds a marker in a file by its name.

use crate::Coverage;
use anyhow::bail;
use renderprof_core::profile::Marker;
use std::collections::BTreeSet;

const MAX_LISTED: usize = 40;
const MAX_LISTED_CHARACTERS: usize = 60;

/// The first with that name, on a main thread if there is one.
pub fn find<'a>(
    markers: &'a [Marker],
    name: &str,
    coverage: &mut Coverage,
) -> anyhow::Result<&'a Marker> {
    let named = || {
        markers
            .iter()
            .filter(|marker| marker.name == name || marker.kind == name && !name.is_empty())
    };
    let Some(first) = named().find(|marker| marker.is_main).or(named().next()) else {
        // Those with a length are the likeliest to be meant.
        let names = BTreeSet::from_iter(
            markers.iter().map(|marker| (marker.span.is_empty(), &marker.name)),
        );
        let listed = names
            .iter()
            .take(MAX_LISTED)
            .map(|(_, name)| String::from_iter(name.chars().take(MAX_LISTED_CHARACTERS)));
        let listed = Vec::from_iter(listed.map(|name| format!("{name:?}"))).join(", ");
        match names.len() {
            0 => bail!("it has no marker {name:?}, nor any other"),
            1..=MAX_LISTED => bail!("it has no marker {name:?}; its markers are {listed}"),
            count => bail!("it has no marker {name:?}; among its {count} markers are {listed}"),
        }
    };
    let count = named().filter(|marker| marker.thread == first.thread).count();
    if count > 1 {
        coverage.note(format!("the thread has {count} markers {name:?}, and the first is taken"));
    }
    Ok(first)
}
