//! Reads a DevTools trace: its CPU profiles, which come in parts, and its user timings.

mod pages;
mod profiles;

use super::{
    cpuprofile::{CpuProfile, Tasks},
    error::{Error, invalid},
    json::{Any, Objects, each},
};
use crate::profile::{Marker, Process, Profile, Redactor, Thread, UnixNs};
use foldhash::HashMap;
use indexmap::IndexMap;
use pages::{FrameOfPage, Pages};
use profiles::{Profiles, Start};
use serde::{Deserialize, Deserializer, de::DeserializeSeed};
use std::sync::Arc;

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
    frames: Objects<FrameOfPage>,
    url: Any,
    #[serde(rename = "documentLoaderURL")]
    document_loader_url: Any,
    process_id: Any,
    parent: Any,
    is_loading_main_frame: Any,
}

#[derive(Default)]
pub struct Trace {
    profiles: Profiles,
    pages: Pages,
    /// By pid and thread.
    tasks: HashMap<(u32, u32), Tasks>,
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
        // `navigationStart` is a user timing too.
        if let Any::Object(Arguments { data: Any::Object(data), .. }) = &event.args
            && data.is_loading_main_frame.number() == Some(1.0)
        {
            let url = data.document_loader_url.clone();
            self.pages.add(&FrameOfPage { url, ..FrameOfPage::default() }, pid);
        }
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
        if name.ends_with("RunTask") {
            let tasks = self.tasks.entry((pid, tid)).or_default();
            return match event.ph.text() {
                "B" => tasks.begin(time),
                "E" => tasks.end(time),
                _ => tasks.add(time..time + event.dur.number().unwrap_or(0.0)),
            };
        }
        let id = if name.contains("Profile") { id() } else { String::new() };
        let Some(Arguments { name: given, data }) = event.args.object() else { return };
        match (name, data.object()) {
            ("thread_name", _) => _ = self.thread_names.insert((pid, tid), given.text().to_owned()),
            ("process_name", _) => _ = self.process_names.insert(pid, given.text().to_owned()),
            ("Profile", Some(data)) => {
                let start_time = data.start_time.number().unwrap_or(time);
                self.profiles.start((pid, id), time, Start { tid, start_time });
            }
            ("ProfileChunk", Some(data)) => {
                let mut part = data.cpu_profile.unwrap_or_default();
                part.time_deltas = data.time_deltas;
                self.profiles.add_part((pid, id), time, part);
            }
            // Before profiles came in parts.
            ("CpuProfile", Some(Data { cpu_profile: Some(whole), .. })) => {
                let id = (pid, format!("at {time} on thread {tid}"));
                self.profiles.start(id.clone(), time, Start { tid, start_time: whole.start_time });
                self.profiles.add_part(id, time, whole);
            }
            ("TracingStartedInBrowser" | "TracingStartedInPage", Some(data)) => {
                data.frames.0.iter().for_each(|frame| self.pages.add(frame, pid));
            }
            (
                "FrameCommittedInBrowser" | "CommitLoad",
                Some(Data { url, process_id, parent, .. }),
            ) => {
                self.pages.add(&FrameOfPage { url, process_id, parent }, pid);
            }
            _ => {}
        }
    }

    fn thread(&self, pid: u32, tid: u32) -> Thread {
        let name = self.process_names.get(&pid).cloned().unwrap_or_default();
        let process_type = if name == "Renderer" { Process::RENDERER } else { "" }.to_owned();
        let process = Arc::new(Process { pid, name, process_type, ..Process::default() });
        let name = self.thread_names.get(&(pid, tid)).cloned().unwrap_or_default();
        Thread { process, tid, name, page: self.pages.of_process(pid) }
    }

    pub fn add_to(mut self, profile: &mut Profile, redactor: &Redactor) -> Result<(), Error> {
        let profiles = std::mem::take(&mut self.profiles).join();
        if profiles.is_empty() {
            return Err(invalid(
                "the trace has no samples; record it with the category disabled-by-default-v8.cpu_profiler",
            ));
        }
        self.tasks.values_mut().for_each(Tasks::merge);
        for ((pid, id), tid, whole) in profiles {
            let tasks = self.tasks.get(&(pid, tid));
            let added = whole.add_to(profile, self.thread(pid, tid), tasks, redactor);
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
