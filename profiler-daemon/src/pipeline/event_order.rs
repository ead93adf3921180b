//! Puts the events of all CPUs in order of time.

use crate::{
    clock::MonotonicNs,
    event::{Change, Event, Occasion, Pace},
};
use std::ops::Range;

/// A ring with no room for one deep stack still takes about so many shallow ones.
const MAX_STRAGGLERS: usize = 64;

#[derive(Default)]
pub struct EventOrder {
    /// Events past the horizon, before which others may still arrive.
    early: Vec<Event>,
}

impl EventOrder {
    /// Returns those up to the horizon, in order, and keeps the rest for the next call.
    pub fn sort(&mut self, mut new: Vec<Event>, horizon: MonotonicNs) -> Vec<Event> {
        let mut events = std::mem::take(&mut self.early);
        events.append(&mut new);
        events.sort_by_key(Event::time);
        self.early = events.split_off(events.partition_point(|event| event.time() <= horizon));
        events
    }

    /// How soon the events that are kept need the next batch. The caller of a label waits for it.
    pub fn pace(&self) -> Pace {
        let pace = |event: &Event| match event {
            Event::Process { change: Change::Labelled(_), .. } => Pace::Prompt,
            _ => Pace::Relaxed,
        };
        self.early.iter().map(pace).fold(Pace::default(), Ord::max)
    }
}

/// The process and the time of each sample of CPU time.
pub fn ticks(events: &[Event]) -> Vec<(u32, MonotonicNs)> {
    Vec::from_iter(events.iter().filter_map(|event| match event {
        Event::Sample(it) if it.occasion == Occasion::Tick => Some((it.header.pid, event.time())),
        _ => None,
    }))
}

/// Lost samples have no times, and this is when a full buffer took none, or only a few small ones.
pub fn longest_silence(
    sorted_ticks: impl Iterator<Item = MonotonicNs>,
    now: MonotonicNs,
) -> Range<MonotonicNs> {
    let times = Vec::from_iter(sorted_ticks.chain([now]));
    silence_among(&times).unwrap_or(now..now)
}

fn silence_among(times: &[MonotonicNs]) -> Option<Range<MonotonicNs>> {
    let pauses = || times.array_windows().map(|[start, end]| end.since(*start)).enumerate();
    let (middle, longest) = pauses().max_by_key(|(_, length)| *length)?;
    let mut parts = pauses().filter(|(index, length)| {
        index.abs_diff(middle) <= MAX_STRAGGLERS && *length >= longest / 5
    });
    let (first, _) = parts.next()?;
    let last = parts.next_back().map_or(first, |(index, _)| index);
    Some(times[first]..times[last + 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_samples_that_got_through_do_not_end_a_silence() {
        let silence = |parts: &[Range<u64>]| {
            let times = Vec::from_iter(parts.iter().cloned().flatten().map(MonotonicNs));
            silence_among(&times).map(|found| found.start.0..found.end.0)
        };
        assert_eq!(silence(&[0..200, 6000..6200]), Some(199..6000));
        assert_eq!(silence(&[0..200, 2000..2003, 5000..5001, 6000..6200]), Some(199..6000));
        assert_eq!(silence(&[0..200, 2000..2200, 6000..6200]), Some(2199..6000));
    }
}
