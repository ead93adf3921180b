//! Learns a [`super::layout::Layout`] from what samples point at. Each step tries every offset
//! against a fact that holds in any V8, and says which check failed rather than guess.

pub mod code;
pub mod deopt;
pub mod frame_list;
pub mod functions;
pub mod origins;
pub mod sources;
pub mod strings;

use super::object::{Object, Outline};
use std::{cmp::Reverse, collections::BTreeMap};

/// Of an object in the main cage, for a failure to show.
fn outline(object: Option<Object<'_>>, bytes: u32) -> Outline {
    object.map(|object| object.outline(bytes, object.cage)).unwrap_or_default()
}

/// Each candidate with its votes, the most first.
fn ranked<Candidate: Ord>(votes: impl IntoIterator<Item = Candidate>) -> Vec<(Candidate, usize)> {
    let mut counts: BTreeMap<Candidate, usize> = BTreeMap::new();
    for vote in votes {
        *counts.entry(vote).or_default() += 1;
    }
    let mut ranked: Vec<_> = counts.into_iter().collect();
    ranked.sort_by_key(|(_, votes)| Reverse(*votes));
    ranked
}

/// The candidate with the most votes, unless another has more than half as many.
fn winner<Candidate: Ord>(votes: impl IntoIterator<Item = Candidate>) -> Option<Candidate> {
    let mut ranked = ranked(votes).into_iter();
    let (first, votes) = ranked.next()?;
    ranked.next().is_none_or(|(_, rival)| 2 * rival <= votes).then_some(first)
}

/// The one candidate, if there is no other.
fn sole<Candidate>(mut candidates: impl Iterator<Item = Candidate>) -> Option<Candidate> {
    candidates.next().filter(|_| candidates.next().is_none())
}
