//! Puts the events of all CPUs in order of time.

use crate::{
    clock::MonotonicNs,
    event::{Change, Event, Occasion, Pace},
};
use std::ops::Range;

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

/// From a sample to the next, or to `now`. Lost samples have no times, and this is when a full
/// buffer took none.
pub fn longest_silence(sorted: &[Event], now: MonotonicNs) -> Range<MonotonicNs> {
    let is_tick =
        |event: &&Event| matches!(event, Event::Sample(it) if it.occasion == Occasion::Tick);
    let times = sorted.iter().filter(is_tick).map(Event::time);
    let silences = times.clone().zip(times.skip(1).chain([now]));
    let (start, end) = silences.max_by_key(|(start, end)| end.since(*start)).unwrap_or((now, now));
    start..end
}
