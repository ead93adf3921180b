//! Joins the parts of a trace's CPU profiles.

use crate::format::cpuprofile::CpuProfile;
use foldhash::HashMap;
use indexmap::IndexMap;

const MAX_SPANS_OF_A_THREAD: usize = 256;

/// A pid and an id, which a later profile of that process may have again.
pub type ProfileId = (u32, String);

#[derive(Clone, Copy, Default)]
pub struct Start {
    pub tid: u32,
    pub start_time: f64,
}

/// Each with its event's time. They may come in any order.
#[derive(Default)]
struct Events {
    starts: Vec<(f64, Start)>,
    parts: Vec<(f64, Box<CpuProfile>)>,
}

#[derive(Default)]
pub struct Profiles(IndexMap<ProfileId, Events>);

impl Events {
    /// Each with its thread. Parts that are left over from before the trace began have no start,
    /// and lack the nodes that they refer to.
    fn join(mut self) -> impl Iterator<Item = (u32, CpuProfile)> {
        self.starts.sort_by(|one, other| one.0.total_cmp(&other.0));
        self.parts.sort_by(|one, other| one.0.total_cmp(&other.0));
        let mut profiles = IndexMap::<usize, (u32, CpuProfile)>::new();
        for (time, part) in self.parts {
            let begun = self.starts.partition_point(|(start, _)| *start <= time);
            let Start { tid, start_time } =
                self.starts.get(begun.wrapping_sub(1)).map(|it| it.1).unwrap_or_default();
            let (_, whole) = profiles.entry(begun).or_insert_with(|| (tid, CpuProfile::default()));
            whole.start_time = start_time;
            whole.extend(*part);
        }
        let are_left_over = !self.starts.is_empty();
        profiles.retain(|begun, (_, whole)| *begun > 0 || !are_left_over && whole.has_its_nodes());
        profiles.into_values()
    }
}

impl Profiles {
    pub fn start(&mut self, id: ProfileId, time: f64, start: Start) {
        self.0.entry(id).or_default().starts.push((time, start));
    }

    pub fn add_part(&mut self, id: ProfileId, time: f64, part: Box<CpuProfile>) {
        self.0.entry(id).or_default().parts.push((time, part));
    }

    /// Each with its thread. Two profilers that ran at once on one thread saw the same time, so
    /// only the longer profile is kept.
    pub fn join(self) -> Vec<(ProfileId, u32, CpuProfile)> {
        let mut profiles = Vec::new();
        for (id, events) in self.0 {
            profiles.extend(events.join().map(|(tid, whole)| {
                (whole.time_deltas.iter().sum::<f64>(), (id.clone(), tid, whole))
            }));
        }
        profiles.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        let mut spans = HashMap::<_, Vec<(f64, f64)>>::default();
        profiles.retain(|(length, ((pid, _), tid, whole))| {
            let (start, end) = (whole.start_time, whole.start_time + length);
            let kept = spans.entry((*pid, *tid)).or_default();
            let is_new = kept.iter().all(|(from, to)| end <= *from || *to <= start);
            kept.extend((is_new && kept.len() < MAX_SPANS_OF_A_THREAD).then_some((start, end)));
            is_new
        });
        profiles.into_iter().map(|(_, profile)| profile).collect()
    }
}
