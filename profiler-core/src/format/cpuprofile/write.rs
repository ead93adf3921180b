//! Writes the form with `nodes`.

use super::{DeoptDetails, IDLE, LineTicks, ROOT};
use crate::{
    format::{
        error::{Error, invalid},
        json_output::{List, write_object},
        label,
    },
    profile::{Deopts, Frame, FrameKind, Profile, ProfileSample, StackId},
};
use foldhash::HashMap;
use serde::Serialize;
use std::{collections::BTreeMap, io::Write};

const ROOT_ID: usize = 1;
const IDLE_ID: usize = 2;
const MAX_IDLE_SAMPLES: i64 = 1_000_000;
const MAX_SAMPLES: u64 = 50_000_000;
/// For a source that does not say how long its samples are.
const USUAL_LENGTH_NS: i64 = 1_000_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CallFrame<'a> {
    function_name: String,
    script_id: String,
    url: &'a str,
    line_number: i64,
    column_number: i64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    native: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Node<'a> {
    id: usize,
    call_frame: &'a CallFrame<'a>,
    hit_count: u64,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    children: &'a [usize],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    position_ticks: Vec<LineTicks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deopt_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deoptimizations: Option<DeoptDetails>,
}

fn call_frame<'a>(frame: &'a Frame, scripts: &mut HashMap<&'a str, usize>) -> CallFrame<'a> {
    let (is_script, next_id) = (frame.kind == FrameKind::Javascript, scripts.len() + 1);
    CallFrame {
        function_name: if is_script { frame.name.clone() } else { label::marked_name(frame) },
        script_id: if is_script { *scripts.entry(&frame.url).or_insert(next_id) } else { 0 }
            .to_string(),
        url: if is_script { &frame.url } else { "" },
        line_number: i64::from(frame.line) - 1,
        column_number: i64::from(frame.column) - 1,
        native: !is_script,
    }
}

/// The tree of functions, which merges the profile's stacks that differ only in tiers and lines.
struct Tree {
    functions: Profile,
    /// For each of the profile's stacks, its node's id.
    ids: Vec<usize>,
    /// By id.
    children: Vec<Vec<usize>>,
    lines: BTreeMap<(usize, u32), u64>,
}

fn id_of(stack: Option<StackId>) -> usize {
    stack.map_or(ROOT_ID, |stack| IDLE_ID + 1 + stack.index())
}

impl Tree {
    fn of(profile: &Profile) -> Result<Self, Error> {
        let mut functions = Profile::default();
        let stacks = functions.add_stacks(profile, label::plain)?;
        let ids: Vec<_> = stacks.into_iter().map(|stack| id_of(Some(stack))).collect();
        let mut children = vec![Vec::new(); IDLE_ID + 1 + functions.stacks().len()];
        children[ROOT_ID].push(IDLE_ID);
        for (index, (caller, _)) in functions.stacks().enumerate() {
            children[id_of(caller)].push(IDLE_ID + 1 + index);
        }
        let mut lines = BTreeMap::new();
        for ((total, (_, frame)), id) in
            profile.total_counts().into_iter().zip(profile.stacks()).zip(&ids)
        {
            let frame = &profile.frames()[frame.index()];
            if let Some(position) = frame.own_position().filter(|_| total.samples > 0) {
                *lines.entry((*id, position.line)).or_default() += total.samples;
            }
        }
        Ok(Self { functions, ids, children, lines })
    }
}

/// Each sample's node and time in nanoseconds. Readers take samples to be evenly spread, so each
/// pause gets idle ones. Samples with no times of their own are laid end to end.
fn timeline(profile: &Profile, ids: &[usize]) -> (Vec<(usize, i64)>, i64) {
    let span = profile.span();
    let (mut samples, mut end) = (Vec::new(), span.start.0);
    for sample @ ProfileSample { time, count, duration_ns, .. } in profile.samples() {
        let length = if *duration_ns == 0 {
            USUAL_LENGTH_NS
        } else {
            i64::try_from(*duration_ns).unwrap_or(i64::MAX)
        };
        let leaf = profile
            .frames_of(sample.stack)
            .next()
            .map(|leaf| &*profile.frames()[leaf.index()].name);
        let id = if leaf == Some(IDLE) {
            IDLE_ID
        } else {
            sample.stack.map_or(ROOT_ID, |stack| ids[stack.index()])
        };
        let latest = samples.last().copied();
        if latest.is_some_and(|(previous, _)| previous != IDLE_ID)
            && time.0.saturating_sub(end) > length / 2
        {
            let step = length.max(span.end.0.saturating_sub(span.start.0) / MAX_IDLE_SAMPLES);
            let pause = (end..time.0.saturating_sub(length / 2)).step_by(step as usize);
            samples.extend(pause.map(|time| (IDLE_ID, time)));
        }
        let start = if span.is_empty() {
            end
        } else {
            time.0.max(latest.map_or(i64::MIN, |(_, time)| time))
        };
        let at = |index: u64| start.saturating_add(length.saturating_mul(index as i64));
        samples.extend((0..*count).map(|index| (id, at(index))));
        end = at(*count);
    }
    (samples, end)
}

/// The profile must be in order of time, and should be of one thread.
pub fn write(profile: &Profile, output: &mut impl Write) -> Result<(), Error> {
    if profile.samples().iter().map(|sample| sample.count).sum::<u64>() > MAX_SAMPLES {
        return Err(invalid(
            "a .cpuprofile lists every sample, and these are over 50 million; use pprof",
        ));
    }
    let Tree { functions, ids, children, lines } = &Tree::of(profile)?;
    let (samples, end) = timeline(profile, ids);
    let mut hits = vec![0; children.len()];
    samples.iter().for_each(|(id, _)| hits[*id] += 1);

    let [root, idle] = [ROOT, IDLE].map(|name| Frame::named(FrameKind::Native, name));
    let frames = [&root, &idle].into_iter().chain(functions.frames().iter().map(|frame| &**frame));
    let (mut scripts, deopts) = (HashMap::default(), profile.annotations.deopts_by_function());
    let frames: Vec<_> =
        frames.map(|frame| (call_frame(frame, &mut scripts), deopts.get(frame))).collect();
    let frame_indices =
        [0, 1].into_iter().chain(functions.stacks().map(|(_, frame)| 2 + frame.index()));
    let nodes = (ROOT_ID..).zip(frame_indices).map(|(id, frame)| {
        let (call_frame, deopts) = &frames[frame];
        let lines = lines.range((id, 0)..=(id, u32::MAX));
        let details = |deopts: &&Deopts| {
            let Deopts { reasons, most_in_one_isolate, disabled, .. } = (*deopts).clone();
            DeoptDetails { reasons, most_in_one_isolate, disabled }
        };
        Node {
            id,
            call_frame,
            hit_count: hits[id],
            children: &children[id],
            position_ticks: lines.map(|(&(_, line), &ticks)| LineTicks { line, ticks }).collect(),
            deopt_reason: deopts
                .map(|it| if it.disabled.is_empty() { it.summary() } else { it.disabled.clone() }),
            deoptimizations: deopts.map(details),
        }
    });
    let start = profile.span().start.0.div_euclid(1000);
    let times = samples.iter().map(|(_, time)| time.div_euclid(1000));
    let deltas =
        times.clone().zip([start].into_iter().chain(times)).map(|(time, previous)| time - previous);
    write_object!(output, {
        "nodes": List(nodes),
        "notes": profile.notes,
        "startTime": start,
        "endTime": end.div_euclid(1000),
        "samples": List(samples.iter().map(|(id, _)| id)),
        "timeDeltas": List(deltas),
    });
    Ok(())
}
