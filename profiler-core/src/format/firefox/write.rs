//! Writes version 60 of the processed format, the first in which threads share their tables.
//! The crate fxprof-processed-profile writes version 55, which repeats them for each thread.

use super::{CATEGORIES, MILLISECOND};
use crate::{
    format::{
        error::Error,
        json_output::{List, write_object},
        label,
        strings::Strings,
    },
    profile::{
        Category, Frame, FrameKind, Marker, Profile, ProfileSample, StackId, Thread, Tier, UnixNs,
    },
};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};
use std::{io::Write, iter::repeat_n, time::Duration};

const VERSION: u32 = 60;
/// A library would need its build id.
const UNKNOWN_RESOURCE: u32 = 0;

/// A frame with no category takes its caller's.
fn category(frame: &Frame) -> Option<usize> {
    let category = match frame.kind {
        FrameKind::Native => frame.activity()?,
        FrameKind::Wasm => Category::Wasm,
        FrameKind::Regexp => Category::Regexp,
        _ if frame.calls_the_embedder() => Category::Dom,
        _ if frame.is_c_entry() => Category::Runtime,
        kind if kind.is_v8() || kind.is_guest_code() => Category::Javascript,
        _ => return None,
    };
    CATEGORIES.iter().position(|(known, ..)| *known == category)
}

fn meta(start: UnixNs, interval_ns: u64) -> Value {
    let categories = CATEGORIES.map(|(category, name, color)| {
        let tiers = Tier::ALL.map(Tier::word).into_iter().filter(|_| [Category::Javascript, Category::Wasm].contains(&category));
        json!({"name": name, "color": color, "subcategories": Vec::from_iter(["Other"].into_iter().chain(tiers))})
    });
    json!({
        "version": 32,
        "preprocessedProfileVersion": VERSION,
        "product": "renderprof",
        "startTime": start.0 / MILLISECOND,
        "interval": interval_ns as f64 / 1e6,
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "keepProfileThreadOrder": true,
        "categories": categories,
        "markerSchema": [{"name": "Marker", "display": ["marker-chart", "marker-table", "timeline-overview"], "fields": []}],
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns"},
    })
}

/// All that the threads share but the stacks and the strings.
fn code_tables(frames: &[&Frame], strings: &mut Strings) -> [Value; 4] {
    let known = |number: u32| Some(number).filter(|number| *number > 0);
    let mut functions = IndexSet::new();
    let function_indices: Vec<_> =
        frames.iter().map(|frame| functions.insert_full(label::plain(frame)).0).collect();
    let positions = || frames.iter().map(|frame| frame.own_position());
    let has_tier = |frame: &Frame| matches!(frame.kind, FrameKind::Javascript | FrameKind::Wasm);
    let frame_table = json!({
        "length": frames.len(),
        "func": function_indices,
        "category": List(frames.iter().map(|frame| category(frame))),
        "subcategory": List(frames.iter().map(|frame| frame.tier.filter(|_| has_tier(frame)).map_or(0, |tier| 1 + tier as u32))),
        "inlineDepth": List(frames.iter().map(|frame| u32::from(frame.inlined))),
        "line": List(positions().map(|position| known(position?.line))),
        "column": List(positions().map(|position| known(position?.column))),
        "address": vec![-1; frames.len()],
        "nativeSymbol": vec![(); frames.len()],
        "innerWindowID": vec![0; frames.len()],
    });

    let is_script = |frame: &Frame| frame.kind == FrameKind::Javascript;
    let (mut urls, mut modules) = (IndexSet::new(), IndexSet::new());
    let name = |frame: &Frame| {
        if is_script(frame) { frame.display_name().to_owned() } else { label::marked_name(frame) }
    };
    let function_table = json!({
        "length": functions.len(),
        "name": Vec::from_iter(functions.iter().map(|frame| strings.index(&name(frame)))),
        "isJS": List(functions.iter().map(is_script)),
        "relevantForJS": List(functions.iter().map(|frame| frame.kind.is_guest_code() || frame.category.is_some())),
        "source": Vec::from_iter(functions.iter().map(|frame| is_script(frame).then(|| urls.insert_full(strings.index(&frame.url)).0))),
        "resource": Vec::from_iter(functions.iter().map(|frame| match frame.module.as_str() {
            "" => -1,
            module => modules.insert_full(strings.index(module)).0 as i64,
        })),
        "lineNumber": List(functions.iter().map(|frame| known(frame.line))),
        "columnNumber": List(functions.iter().map(|frame| known(frame.column))),
    });
    let none = vec![(); modules.len()];
    let resources = json!({"length": modules.len(), "name": List(modules.iter()), "lib": none, "host": none, "type": vec![UNKNOWN_RESOURCE; modules.len()]});
    let sources =
        json!({"length": urls.len(), "filename": List(urls.iter()), "uuid": vec![(); urls.len()]});
    [frame_table, function_table, resources, sources]
}

struct Track<'a> {
    thread: &'a Thread,
    samples: Vec<&'a ProfileSample>,
}

impl Track<'_> {
    fn write(
        &self,
        markers: &[&Marker],
        start: UnixNs,
        is_timed: bool,
        strings: &mut Strings,
        output: &mut impl Write,
    ) -> Result<(), Error> {
        let Self { thread: thread @ Thread { process, .. }, samples } = self;
        let milliseconds = |time: UnixNs| time.0.saturating_sub(start.0) as f64 / 1e6;
        // Samples with no times of their own are laid end to end.
        let laid_out = samples.iter().scan(0.0, |time, sample| {
            let length =
                if sample.duration_ns == 0 { 1.0 } else { sample.duration_ns as f64 / 1e6 };
            *time += length * sample.count as f64;
            Some(if is_timed { milliseconds(sample.time) } else { *time })
        });
        write_object!(output, {
            "name": thread.name,
            "isMainThread": thread.is_main(),
            "processName": if process.name.is_empty() { "profile" } else { &process.name },
            "processType": if process.process_type.is_empty() { "default" } else { &process.process_type },
            "pid": process.pid.to_string(),
            "tid": thread.tid,
            "processStartupTime": 0,
            "processShutdownTime": (),
            "registerTime": 0,
            "unregisterTime": (),
            "pausedRanges": [(); 0],
            "markers": json!({
                "length": markers.len(),
                "name": Vec::from_iter(markers.iter().map(|marker| strings.index(&marker.name))),
                "startTime": List(markers.iter().map(|marker| milliseconds(marker.span.start))),
                "endTime": List(markers.iter().map(|marker| milliseconds(marker.span.end))),
                "phase": List(markers.iter().map(|marker| u32::from(!marker.span.is_empty()))),
                "category": vec![0; markers.len()],
                "data": List(repeat_n(json!({"type": "Marker"}), markers.len())),
            }),
        }, ",\"samples\":");
        write_object!(output, {
            "length": samples.len(),
            "stack": List(samples.iter().map(|sample| sample.stack.map(StackId::index))),
            "time": List(laid_out),
            "weight": List(samples.iter().map(|sample| sample.count)),
            "weightType": "samples",
            "threadCPUDelta": List(samples.iter().map(|sample| sample.total().cpu_ns)),
        }, "}}");
        Ok(())
    }
}

/// The profile must be in order of time. Each of its threads is written, with samples or without.
pub fn write(profile: &Profile, output: &mut impl Write) -> Result<(), Error> {
    // A thread that served several pages is one track, under the name that it had last.
    let mut tracks = IndexMap::new();
    let track_indices = profile.threads().iter().map(|thread| {
        let entry = tracks.entry((thread.process.identity(), thread.tid));
        let index = entry.index();
        entry.insert_entry(Track { thread, samples: Vec::new() });
        index
    });
    let track_indices: Vec<_> = track_indices.collect();
    profile
        .samples()
        .iter()
        .for_each(|sample| tracks[track_indices[sample.thread.0 as usize]].samples.push(sample));
    let mut markers = foldhash::HashMap::<_, Vec<_>>::default();
    profile
        .annotations
        .markers
        .iter()
        .for_each(|marker| markers.entry(marker.thread).or_default().push(marker));
    // A thread may have only waits or vitals, which this format has no place for.
    tracks.retain(|_, Track { thread, samples }| {
        !samples.is_empty() || markers.contains_key(&Some((thread.process.pid, thread.tid)))
    });

    let (span, mut strings) = (profile.span(), Strings::default());
    let starts = profile.annotations.markers.iter().map(|marker| marker.span.start);
    let start = starts.fold(span.start, Ord::min).floor(Duration::from_millis(1));
    let mut weights = Vec::from_iter(
        profile
            .samples()
            .iter()
            .map(|sample| sample.duration_ns)
            .filter(|weight| *weight > 0)
            .take(1000),
    );
    weights.sort_unstable();
    let interval_ns = weights.get(weights.len() / 2).copied().unwrap_or(MILLISECOND as u64);
    let mut meta = meta(start, interval_ns);
    if !profile.notes.is_empty() {
        let entry = |note| json!({"label": "Note", "format": "string", "value": note});
        let entries = Vec::from_iter(profile.notes.iter().map(entry));
        meta["extra"] = json!([{"label": "What this profile lacks", "entries": entries}]);
    }
    write_object!(output, {"meta": meta, "libs": [(); 0], "pages": [(); 0]}, ",\"threads\":[");
    for (index, track) in tracks.values().enumerate() {
        let of = |thread| markers.get(&thread).into_iter().flatten().copied();
        let of_all = of(None).filter(|_| track.thread.is_main());
        let markers =
            Vec::from_iter(of(Some((track.thread.process.pid, track.thread.tid))).chain(of_all));
        output.write_all(if index == 0 { b"" } else { b"," })?;
        track.write(
            &markers,
            start,
            !span.is_empty() || !markers.is_empty(),
            &mut strings,
            output,
        )?;
    }

    let frames = Vec::from_iter(profile.frames().iter().map(|frame| &**frame));
    let [frame_table, function_table, resources, sources] = code_tables(&frames, &mut strings);
    output.write_all(b"],\"shared\":")?;
    write_object!(output, {
        "stringArray": List(strings.0.iter()),
        "frameTable": frame_table,
        "funcTable": function_table,
        "resourceTable": resources,
        "sources": sources,
        "nativeSymbols": json!({"length": 0, "libIndex": [], "address": [], "name": [], "functionSize": []}),
    }, ",\"stackTable\":");
    write_object!(output, {
        "length": profile.stacks().len(),
        "frame": List(profile.stacks().map(|(_, frame)| frame.0)),
        "prefix": List(profile.stacks().map(|(caller, _)| caller.map(StackId::index))),
    }, "}}}");
    Ok(())
}
