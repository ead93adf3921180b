//! Reads a DevTools trace: its CPU profiles, which come in parts, and its user timings.

use super::{
    cpuprofile::CpuProfile,
    error::{Error, invalid},
    json::{Any, each},
};
use crate::profile::{Marker, Process, Profile, Redactor, Thread, UnixNs};
use foldhash::HashMap;
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, de::DeserializeSeed};
use std::sync::Arc;

const MAX_SPANS_OF_A_THREAD: usize = 256;

/// Any event may have a field of any of these names, with any shape.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    name: Any,
    cat: Any,
    ph: Any,
    pid: Any,
    tid: Any,
    id: Any,
    id2: Any<ScopedId>,
    ts: Any,
    dur: Any,
    args: Any<Arguments>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScopedId {
    local: Any,
    global: Any,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    name: Any,
    data: Any<Data>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Data {
    cpu_profile: Option<Box<CpuProfile>>,
    time_deltas: Vec<f64>,
    start_time: Any,
}

#[derive(Default)]
struct Parts {
    tid: u32,
    start_time: f64,
    /// Each with its event's time.
    parts: Vec<(f64, Box<CpuProfile>)>,
}

impl Parts {
    fn length(&self) -> f64 {
        self.parts.iter().flat_map(|(_, part)| &part.time_deltas).sum()
    }
}

#[derive(Default)]
pub struct Trace {
    /// By pid and id.
    profiles: IndexMap<(u32, String), Parts>,
    thread_names: HashMap<(u32, u32), String>,
    process_names: HashMap<u32, String>,
    markers: Vec<Marker>,
    /// The starts and the ends of measures, by pid, name and id. They may come in any order.
    measures: IndexMap<(u32, String, String), [Vec<Marker>; 2]>,
}

impl<'de> Deserialize<'de> for Trace {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        let mut trace = Self::default();
        each(|event: Any<Event>| event.object().into_iter().for_each(|event| trace.add(event)))
            .deserialize(source)?;
        Ok(trace)
    }
}

impl Trace {
    fn add(&mut self, event: Event) {
        let [pid, tid] = [&event.pid, &event.tid].map(|id| id.id().unwrap_or(0));
        let (time, name) = (event.ts.number().unwrap_or(0.0), event.name.text());
        let id = || {
            event.id.key()
                + &match &event.id2 {
                    Any::Object(ScopedId { local, global }) => local.key() + &global.key(),
                    _ => String::new(),
                }
        };
        if event
            .cat
            .text()
            .split(',')
            .any(|category| ["blink.user_timing", "blink.console"].contains(&category))
        {
            let at = |time| UnixNs::from_fraction(time, 1000);
            let span = at(time)..at(time + event.dur.number().unwrap_or(0.0));
            let marker = Marker {
                name: name.to_owned(),
                kind: "UserTiming".into(),
                span,
                thread: Some((pid, tid)),
                is_main: false,
            };
            match ["b", "S", "B", "e", "F", "E"].iter().position(|phase| *phase == event.ph.text())
            {
                Some(phase) => self.measures.entry((pid, name.to_owned(), id())).or_default()
                    [phase / 3]
                    .push(marker),
                None => self.markers.push(marker),
            }
            return;
        }
        let id = if name.contains("Profile") { id() } else { String::new() };
        let Some(Arguments { name: given, data }) = event.args.object() else { return };
        match (name, data.object()) {
            ("thread_name", _) => _ = self.thread_names.insert((pid, tid), given.text().to_owned()),
            ("process_name", _) => _ = self.process_names.insert(pid, given.text().to_owned()),
            ("Profile", Some(data)) => {
                let profile = self.profiles.entry((pid, id)).or_default();
                (profile.tid, profile.start_time) = (tid, data.start_time.number().unwrap_or(time));
            }
            ("ProfileChunk", Some(data)) => {
                let mut part = data.cpu_profile.unwrap_or_default();
                part.time_deltas = data.time_deltas;
                self.profiles.entry((pid, id)).or_default().parts.push((time, part));
            }
            // Before profiles came in parts.
            ("CpuProfile", Some(Data { cpu_profile: Some(whole), .. })) => {
                let parts = Parts { tid, start_time: whole.start_time, parts: vec![(time, whole)] };
                self.profiles.insert((pid, format!("whole {}", self.profiles.len())), parts);
            }
            _ => {}
        }
    }

    fn thread(&self, pid: u32, tid: u32) -> Thread {
        let name = self.process_names.get(&pid).cloned().unwrap_or_default();
        let process_type = if name == "Renderer" { Process::RENDERER } else { "" }.to_owned();
        let process = Arc::new(Process { pid, name, process_type, ..Process::default() });
        let name = self.thread_names.get(&(pid, tid)).cloned().unwrap_or_default();
        Thread { process, tid, name, page: String::new() }
    }

    pub fn add_to(mut self, profile: &mut Profile, redactor: &Redactor) -> Result<(), Error> {
        if self.profiles.is_empty() {
            return Err(invalid(
                "the trace has no samples; record it with the category disabled-by-default-v8.cpu_profiler",
            ));
        }
        let mut profiles = Vec::from_iter(std::mem::take(&mut self.profiles));
        profiles.sort_by(|(_, one), (_, other)| other.length().total_cmp(&one.length()));
        let mut spans = HashMap::<_, Vec<(f64, f64)>>::default();
        // Two profilers that ran at once on one thread saw the same time.
        profiles.retain(|((pid, _), parts)| {
            let (kept, start, end) = (
                spans.entry((*pid, parts.tid)).or_default(),
                parts.start_time,
                parts.start_time + parts.length(),
            );
            let is_new = kept.iter().all(|(from, to)| end <= *from || *to <= start);
            kept.extend((is_new && kept.len() < MAX_SPANS_OF_A_THREAD).then_some((start, end)));
            is_new
        });
        for ((pid, id), Parts { tid, start_time, mut parts }) in profiles {
            parts.sort_by(|one, other| one.0.total_cmp(&other.0));
            let mut whole = CpuProfile::default();
            whole.start_time = start_time;
            parts.into_iter().for_each(|(_, part)| whole.extend(*part));
            let added = whole.add_to(profile, self.thread(pid, tid), redactor);
            added.map_err(|cause| invalid(format!("profile {id} of process {pid}: {cause}")))?;
        }
        let mut markers = std::mem::take(&mut self.markers);
        for mut sides in std::mem::take(&mut self.measures).into_values() {
            sides.iter_mut().for_each(|side| side.sort_by_key(|marker| marker.span.start));
            let [starts, ends] = sides;
            let pairs = starts.into_iter().zip(ends);
            markers.extend(
                pairs.map(|(start, end)| Marker { span: start.span.start..end.span.end, ..start }),
            );
        }
        markers.sort_by_key(|marker| marker.span.start);
        for marker in &mut markers {
            marker.name = redactor.words(&marker.name);
            marker.is_main =
                marker.thread.is_some_and(|(pid, tid)| self.thread(pid, tid).is_main());
        }
        profile.annotations.markers = markers;
        Ok(())
    }
}
