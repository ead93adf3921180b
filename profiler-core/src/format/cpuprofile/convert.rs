//! Turns the nodes and samples that were read into a profile.

use super::{
    DeoptDetails, IDLE, LineTicks, ROOT, Tasks,
    read::{CallFrame, CpuProfile, Entry},
};
use crate::{
    analysis::stalls,
    format::{
        error::{Error, invalid},
        label,
    },
    profile::{
        Deopts, Frame, FrameKind, Position, Profile, ProfileSample, Redactor, StackId, Thread,
        UnixNs,
    },
};
use foldhash::{HashMap, HashSet};

impl CpuProfile {
    fn frames(&mut self, profile: &mut Profile, redactor: &Redactor) -> Vec<Frame> {
        let mut noted: HashSet<_> =
            profile.annotations.deopts.iter().map(|known| known.function.clone()).collect();
        let frames = self.nodes.call_frames.drain(..).map(|(call_frame, deopts)| {
            let frame = call_frame.frame(redactor);
            if let Some(DeoptDetails { reasons, most_in_one_isolate, disabled }) = deopts
                && noted.insert(frame.clone())
            {
                let function = frame.clone();
                profile.annotations.deopts.push(Deopts {
                    function,
                    reasons,
                    most_in_one_isolate,
                    disabled,
                });
            }
            frame
        });
        frames.collect()
    }

    /// For each node, the stack of its caller and its own.
    fn stacks(
        &self,
        places: &HashMap<i64, usize>,
        frames: &[Frame],
        profile: &mut Profile,
    ) -> Result<Vec<[Option<StackId>; 2]>, Error> {
        let entries = &self.nodes.entries;
        let mut parents = vec![None; entries.len()];
        // Some files list children that they lack, and that have no samples.
        for (child, parent) in
            self.nodes.links.iter().filter(|(child, _)| places.contains_key(child))
        {
            let place = |id| {
                places
                    .get(id)
                    .copied()
                    .ok_or_else(|| invalid(format!("node {id} is linked to, but missing")))
            };
            let parent = Some(place(parent)?);
            if std::mem::replace(&mut parents[place(child)?], parent)
                .is_some_and(|other| Some(other) != parent)
            {
                return Err(invalid(format!(
                    "node {child} has two parents, or is part of a cycle"
                )));
            }
        }
        let ids: Vec<_> = frames.iter().map(|frame| profile.frame(frame.clone())).collect();
        profile.expect_stacks(entries.len());
        let (mut stacks, mut path) = (vec![None; entries.len()], Vec::new());
        for (start, entry) in entries.iter().enumerate() {
            let mut next = Some(start);
            while let Some(place) = next.filter(|place| stacks[*place].is_none()) {
                if path.len() == entries.len() {
                    return Err(invalid(format!("the parents of node {} make a cycle", entry.id)));
                }
                path.push(place);
                next = parents[place];
            }
            while let Some(place) = path.pop() {
                let caller = parents[place]
                    .and_then(|parent| stacks[parent])
                    .and_then(|[_, own]: [_; 2]| own);
                let frame = entries[place].call_frame as usize;
                let is_root = parents[place].is_none() && frames[frame].name == ROOT;
                stacks[place] = Some([
                    caller,
                    if is_root { None } else { Some(profile.stack(caller, ids[frame])?) },
                ]);
            }
        }
        Ok(stacks.into_iter().flatten().collect())
    }

    /// Each sample's time in microseconds and its node's id, in order of time.
    fn timed_samples(&self, start: f64, end: f64) -> Result<Vec<(f64, i64)>, Error> {
        let (count, given) =
            (self.samples.len(), self.time_deltas.len().max(self.timestamps.len()));
        if (1..count).contains(&given) {
            return Err(invalid(format!("it has {count} samples, but times for only {given}")));
        }
        let mut time = start;
        let timed = self.samples.iter().enumerate().map(|(index, id)| {
            let delta =
                self.time_deltas.get(index).copied().unwrap_or((end - start) / count as f64);
            time = self.timestamps.get(index).copied().unwrap_or(time + delta);
            (time, *id)
        });
        let mut timed = Vec::from_iter(timed);
        timed.sort_by(|one, other| one.0.total_cmp(&other.0));
        Ok(timed)
    }

    pub fn add_to(
        mut self,
        profile: &mut Profile,
        thread: Thread,
        tasks: Option<&Tasks>,
        redactor: &Redactor,
    ) -> Result<(), Error> {
        let (frames, thread) = (self.frames(profile, redactor), profile.thread(thread));
        let places: HashMap<_, _> =
            self.nodes.entries.iter().enumerate().map(|(place, entry)| (entry.id, place)).collect();
        if places.len() < self.nodes.entries.len() {
            return Err(invalid("two of its nodes have the same id"));
        }
        let stacks = self.stacks(&places, &frames, profile)?;
        let [start, end] = [self.start_time, self.end_time]
            .map(|time| if self.has_head { time * 1e6 } else { time });
        let timed = self.timed_samples(start, end)?;
        let sample = |entry: &Entry, time: f64, length: f64, stack| {
            let is_idle = frames[entry.call_frame as usize].name == IDLE;
            let duration_ns = if is_idle { 0 } else { (length * 1e3).round() as u64 };
            ProfileSample {
                time: UnixNs::from_fraction(time, 1000),
                count: 1,
                duration_ns,
                thread,
                stack,
                detail: Default::default(),
            }
        };

        if timed.is_empty() {
            let hits: f64 = self.nodes.entries.iter().map(|entry| entry.hit_count as f64).sum();
            for (entry, [_, stack]) in self.nodes.entries.iter().zip(&stacks) {
                profile.push(ProfileSample {
                    count: entry.hit_count,
                    ..sample(entry, start, (end - start) / hits, *stack)
                })?;
            }
        }
        let mut lengths = Vec::from_iter(
            timed.iter().zip(timed.iter().skip(1)).map(|(this, next)| next.0 - this.0).take(1000),
        );
        lengths.sort_unstable_by(f64::total_cmp);
        let usual_length = lengths.get(lengths.len() / 2).copied().unwrap_or(end - start);
        // For each node, the first of its lines that has ticks left.
        let mut next_lines = vec![0; stacks.len()];
        for (index, (time, id)) in timed.iter().enumerate() {
            let missing = || invalid(format!("sample {index} is of node {id}, which is missing"));
            let place = *places.get(id).ok_or_else(missing)?;
            let (entry, [caller, mut stack]) = (&mut self.nodes.entries[place], stacks[place]);
            // The file does not say which sample had which line.
            if let Some(LineTicks { line, ticks }) = entry.position_ticks.get_mut(next_lines[place])
            {
                let frame = &frames[entry.call_frame as usize];
                if frame.kind == FrameKind::Javascript && *line > 0 {
                    let position =
                        Some(Position { url: frame.url.clone(), line: *line, column: 0 });
                    let frame = profile.frame(Frame { position, ..frame.clone() });
                    stack = Some(profile.stack(caller, frame)?);
                }
                *ticks = ticks.saturating_sub(1);
                next_lines[place] += usize::from(*ticks == 0);
            }
            let mut length = timed.get(index + 1).map_or(usual_length, |(next, _)| next - time);
            let frame = &frames[entry.call_frame as usize];
            match tasks.filter(|_| frame.may_be_idle()).map(|tasks| tasks.length_at(*time)) {
                Some(None) => length = 0.0,
                Some(Some(task)) if task >= stalls::USUAL_LENGTH.as_micros() as f64 => {
                    let frame = profile.frame(Frame { hint: "RunTask".into(), ..frame.clone() });
                    stack = Some(profile.stack(caller, frame)?);
                }
                _ => {}
            }
            profile.push(sample(entry, *time, length, stack))?;
        }
        Ok(())
    }
}

impl CallFrame {
    fn frame(&self, redactor: &Redactor) -> Frame {
        let Self { function_name: name, url, line_number, column_number, native } = self;
        let from_one = |number: &Option<i64>| {
            number.and_then(|number| u32::try_from(number).ok()?.checked_add(1)).unwrap_or(0)
        };
        let is_v8s_own = [ROOT, IDLE, "(program)", "(garbage collector)"].contains(&name.as_str());
        if is_v8s_own || *native || name.starts_with("RegExp: ") {
            return label::parse(name, redactor);
        }
        let frame = label::without_stand_in(Frame::of_function(name, url, redactor));
        match url.starts_with("wasm://") || url.ends_with(".wasm") {
            true => Frame { kind: FrameKind::Wasm, ..frame },
            false => {
                Frame { line: from_one(line_number), column: from_one(column_number), ..frame }
            }
        }
    }
}
