//! Compares two windows of time sample by sample: what is left once like samples cancel each other.

use crate::{
    profile::label::label,
    profile::{
        FrameId, FrameKind, Marker, Process, Profile, ProfileError, ProfileSample, Thread, UnixNs,
    },
};
use foldhash::HashMap;
use indexmap::IndexSet;
use std::sync::Arc;

const THREADS: [&str; 4] = ["First profile", "Second profile", "Only first", "Only second"];
const KEY_FRAMES: usize = 10;
/// A sample with more than this is known by its JavaScript alone.
const FEW_SCRIPT_FRAMES: usize = 2;

/// Addresses differ from run to run.
fn without_addresses(text: &str) -> String {
    let mut parts = text.split("0x");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        text + "0x" + part.trim_start_matches(|sign: char| sign.is_ascii_hexdigit())
    })
}

/// Each side has the samples of its window, in order of time, and when that began. The result has
/// the [`THREADS`], and starts at 0.
pub fn compare(sides: [(&Profile, UnixNs); 2]) -> Result<Profile, ProfileError> {
    let (mut result, mut labels) = (Profile::default(), IndexSet::new());
    let threads = [0, 1, 2, 3].map(|index| {
        let pid = 1 + index as u32;
        let process = Arc::new(Process { pid, name: THREADS[index].into(), ..Process::default() });
        result.thread(Thread {
            process,
            tid: pid,
            name: THREADS[index].into(),
            page: String::new(),
        })
    });
    let (mut keyed, mut counts) =
        ([Vec::new(), Vec::new()], HashMap::<Vec<usize>, [u64; 2]>::default());
    for (side, (profile, start)) in sides.into_iter().enumerate() {
        let shifted = |time: UnixNs| UnixNs(time.0.saturating_sub(start.0));
        let frames = profile.frames().iter().map(|frame| {
            let key = labels.insert_full(without_addresses(&label(frame))).0;
            (result.frame((**frame).clone()), key, frame.kind == FrameKind::Javascript)
        });
        let frames: Vec<(FrameId, usize, bool)> = frames.collect();
        for sample in profile.samples() {
            let mut stack =
                Vec::from_iter(profile.frames_of(sample.stack).map(|frame| frames[frame.index()]));
            if stack.iter().filter(|(.., is_script)| *is_script).count() > FEW_SCRIPT_FRAMES {
                stack.retain(|(.., is_script)| *is_script);
            }
            let key = Vec::from_iter(stack.iter().take(KEY_FRAMES).map(|(_, key, _)| *key));
            counts.entry(key.clone()).or_default()[side] += sample.count;
            let stack = result.stack_of(stack.iter().rev().map(|(frame, ..)| *frame))?;
            keyed[side].push((
                key,
                ProfileSample {
                    time: shifted(sample.time),
                    thread: threads[side],
                    stack,
                    ..*sample
                },
            ));
        }
        for marker in profile.annotations.markers.iter().filter(|marker| marker.span.start >= start)
        {
            let span = shifted(marker.span.start)..shifted(marker.span.end);
            let copies = [1, 3].map(|first| (first + side) as u32).map(|id| Marker {
                span: span.clone(),
                thread: Some((id, id)),
                ..marker.clone()
            });
            result.annotations.markers.extend(copies);
        }
    }
    for (side, samples) in keyed.into_iter().enumerate() {
        for (key, sample) in samples {
            let others = &mut counts.entry(key).or_default()[1 - side];
            let cancelled = sample.count.min(*others);
            *others -= cancelled;
            result.push(sample)?;
            result.push(ProfileSample {
                count: sample.count - cancelled,
                thread: threads[2 + side],
                ..sample
            })?;
        }
    }
    result.sort();
    Ok(result)
}
