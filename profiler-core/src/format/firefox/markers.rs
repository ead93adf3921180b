//! Reads a thread's markers. One is a single record with its times, or a start and an end record.

use super::{table::Table, time_after};
use crate::profile::{Marker, Profile, ProfileError, Redactor, Thread, UnixNs};
use foldhash::HashMap;

const START_PHASE: usize = 2;
const END_PHASE: usize = 3;

pub fn read(
    table: &Table,
    strings: &[String],
    zero: UnixNs,
    thread: &Thread,
    profile: &mut Profile,
    redactor: &Redactor,
) -> Result<(), ProfileError> {
    let [names, times, starts, ends, phases] =
        ["name", "time", "startTime", "endTime", "phase"].map(|name| table.column(name));
    let (mut markers, mut open) = (Vec::<Marker>::new(), HashMap::<&str, Vec<usize>>::default());
    for row in 0..names.length() {
        let Some(kind) = names.index(row).and_then(|name| strings.get(name)) else { continue };
        let payload = table.payload(row);
        let phase = match payload.map(|payload| payload.interval.text()) {
            _ if phases.length() > 0 => phases.index(row),
            Some("start") => Some(START_PHASE),
            Some("end") => Some(END_PHASE),
            _ => None,
        };
        let start =
            starts.number(row).or_else(|| payload?.start_time.number()).or(times.number(row));
        let end = ends.number(row).filter(|_| matches!(phase, Some(1 | END_PHASE)));
        let end =
            end.or_else(|| payload?.end_time.number().filter(|_| phases.length() == 0)).or(start);
        let Some(end) = end.map(|end| time_after(zero, end)) else { continue };
        if phase == Some(END_PHASE) {
            open.get_mut(kind.as_str())
                .and_then(Vec::pop)
                .into_iter()
                .for_each(|index| markers[index].span.end = end);
            continue;
        } else if phase == Some(START_PHASE) {
            open.entry(kind).or_default().push(markers.len());
        }
        let start = start.map_or(end, |start| time_after(zero, start));
        let (name, kind) = match payload.map_or("", |payload| payload.name.text()) {
            "" => (kind.as_str(), ""),
            name => (name, kind.as_str()),
        };
        profile.charge(size_of::<Marker>() + name.len() + kind.len())?;
        markers.push(Marker {
            name: redactor.words(name),
            kind: redactor.words(kind),
            span: start..end.max(start),
            thread: Some((thread.process.pid, thread.tid)),
            is_main: thread.is_main(),
        });
    }
    profile.annotations.markers.extend(markers);
    Ok(())
}
