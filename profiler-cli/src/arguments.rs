//! Parsers for the values that several commands take.

use jiff::{Span, SpanRelativeTo, Timestamp, ZonedDateTime, civil};
use renderprof_core::profile::{Category, Nameless, Thread, UnixNs, origin_of};
use std::time::Duration;

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let span: Option<Span> = text.parse().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| Duration::try_from(duration).ok())
        .filter(|duration| !duration.is_zero() && !text.contains(':'))
        .ok_or("a duration is above zero and has a unit, such as 500ms, 10s or 2h")
}

/// In whole microseconds, which is all that the view has of a sample's time. A stall begins within a
/// microsecond of a sample, so finer bounds would make the view and the commands differ by that sample.
pub fn time(text: &str) -> Result<UnixNs, &'static str> {
    let nanoseconds = time_before(text, &ZonedDateTime::now()).map(Timestamp::as_nanosecond);
    let time = nanoseconds.map(|time| UnixNs(time.clamp(i64::MIN.into(), i64::MAX.into()) as i64));
    let time = time.map(|time| time.floor(Duration::from_micros(1)));
    time.ok_or("a time is an age such as 5m, a time of day such as 03:12, or RFC 3339")
}

/// The end of a range.
#[derive(Clone, Copy)]
pub struct End {
    time: UnixNs,
    is_time_of_day: bool,
}

impl End {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Ok(Self { time: time(text)?, is_time_of_day: text.contains(':') && !text.contains('-') })
    }

    /// A time of day that has not come yet is today's, if yesterday's is before the range's start.
    pub fn after(self, start: Option<UnixNs>) -> UnixNs {
        let is_ahead = self.is_time_of_day && start > Some(self.time);
        if is_ahead { self.time.plus(Duration::from_hours(24)) } else { self.time }
    }
}

/// A time of day is the latest one that has come.
fn time_before(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    if let Ok(age) = duration(text) {
        return now.timestamp().checked_sub(age).ok();
    }
    if let Ok(timestamp) = text.parse() {
        return Some(timestamp);
    }
    let in_zone = |local: civil::DateTime| {
        Some(local.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp())
    };
    if let Ok(local) = text.parse() {
        return in_zone(local);
    }
    let time = ["%H:%M:%S%.f", "%H:%M"]
        .iter()
        .find_map(|format| civil::Time::strptime(format, text).ok())?;
    let day = if time <= now.time() { now.date() } else { now.date().yesterday().ok()? };
    in_zone(day.to_datetime(time))
}

/// Any URL of the origin will do.
pub fn page(text: &str) -> Result<String, &'static str> {
    let nameless =
        (Nameless::is_name_of_one(text) || text == Thread::NO_PAGE).then(|| text.to_owned());
    nameless.or_else(|| origin_of(text)).ok_or(
        "a page is an origin such as https://example.com, or a row of `top --by page` such as \
         '(no origin) pid 42'",
    )
}

pub fn category(text: &str) -> Result<Category, String> {
    let found = Category::ALL
        .into_iter()
        .find(|it| it.word().eq_ignore_ascii_case(text.trim_matches(['[', ']'])));
    found.ok_or_else(|| format!("use one of {}", Category::ALL.map(Category::word).join(", ")))
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("a label is KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_ages_times_of_day_or_timestamps() {
        let now = "2026-03-02T02:00:00+01:00[+01:00]".parse().unwrap();
        let time = |text| time_before(text, &now).map(|time| time.to_string());
        assert_eq!(time("5m").unwrap(), "2026-03-02T00:55:00Z");
        assert_eq!(time("2d").unwrap(), "2026-02-28T01:00:00Z");
        assert_eq!(time("01:30").unwrap(), "2026-03-02T00:30:00Z");
        assert_eq!(time("01:30:07").unwrap(), "2026-03-02T00:30:07Z");
        assert_eq!(time("01:30:07.25").unwrap(), "2026-03-02T00:30:07.25Z");
        assert_eq!(time("03:12").unwrap(), "2026-03-01T02:12:00Z");
        assert_eq!(time("2026-01-01T00:00:00-05:00").unwrap(), "2026-01-01T05:00:00Z");
        assert_eq!(time("2026-01-01 10:00").unwrap(), "2026-01-01T09:00:00Z");
        assert_eq!(time("12"), None);
    }

    #[test]
    fn a_time_is_rounded_down_to_a_microsecond() {
        assert_eq!(time("1970-01-01T00:00:01.000002999Z"), Ok(UnixNs(1_000_002_000)));
    }
}
