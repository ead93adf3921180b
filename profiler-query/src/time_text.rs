//! Times, lengths and gaps in words.

use jiff::{Timestamp, tz::TimeZone};
use renderprof_core::profile::UnixNs;
use std::{ops::Range, time::Duration};

pub fn rfc3339(time: UnixNs) -> String {
    timestamp(time).to_string()
}

pub fn local_second(time: UnixNs) -> String {
    local_time(time.floor(Duration::from_secs(1)))
}

pub fn local_time(time: UnixNs) -> String {
    timestamp(time)
        .to_zoned_datetime(TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S%.f")
        .to_string()
}

fn timestamp(time: UnixNs) -> Timestamp {
    // Every `i64` of nanoseconds is within jiff's range.
    Timestamp::from_nanosecond(time.0.into()).unwrap_or_default()
}

/// Such as `2h 5m`.
pub fn length(duration: Duration) -> String {
    let unit = if duration < Duration::from_secs(10) { 100 } else { 1000 };
    let rounded = (duration.as_millis() as i64 + unit / 2) / unit * unit;
    format!("{:#}", jiff::SignedDuration::from_millis(rounded))
}

/// `None` if there are none.
pub fn gaps(gaps: &[Range<UnixNs>]) -> Option<String> {
    let (last, all) = (gaps.last()?, gaps.iter().map(|gap| gap.end.since(gap.start)).sum());
    let [start, end] = [last.start, last.end].map(local_second);
    Some(match gaps.len() {
        1 if last.start == UnixNs(0) => format!("all time before {end}"),
        1 => format!("a gap of {}, from {start} to {end}", length(all)),
        count => format!("{count} gaps of {} in all, the last from {start} to {end}", length(all)),
    })
}

/// The zone of all local times here: its name in the IANA database if it has one, and its offset in
/// seconds at this time.
pub fn zone(time: UnixNs) -> (Option<String>, i32) {
    let zone = TimeZone::system();
    (zone.iana_name().map(str::to_owned), zone.to_offset(timestamp(time)).seconds())
}
