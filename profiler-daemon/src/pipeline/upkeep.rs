//! Frees what the pipeline holds and no longer needs.

use super::{
    layouts::Layouts,
    namer::Namer,
    open_second::{OpenSecond, Timeline},
    target::Target,
};
use crate::process::{LifeId, Mapping, ProcessTable};
use rustc_hash::FxHashMap;
use std::time::Duration;

/// Other threads may still write for so long after the main one has ended.
const LAST_WRITE: Duration = Duration::from_millis(20);
/// For all renderers together.
const MAX_HEAP_CACHE_BYTES: usize = 96 << 20;

type Targets = FxHashMap<LifeId, Target>;

/// Frees what was read of the files of running processes, and notes when the others ended.
pub fn free_v8_files(targets: &mut Targets, processes: &ProcessTable, timeline: &Timeline) {
    for (id, target) in targets {
        match processes.get(*id).and_then(|life| life.ended) {
            Some(ended) => target.ended = timeline.wall_time(ended.plus(LAST_WRITE)),
            None => target.files.free_what_was_read(),
        }
    }
}

pub fn shrink_heap_caches(targets: &mut Targets) {
    let sources = targets.values_mut().filter_map(|target| target.heap.as_mut());
    let mut heaps: Vec<_> = sources.map(|source| &mut source.heap).collect();
    if heaps.iter().map(|heap| heap.cache_bytes()).sum::<usize>() > MAX_HEAP_CACHE_BYTES {
        let share = MAX_HEAP_CACHE_BYTES / heaps.len();
        heaps.iter_mut().for_each(|heap| heap.shrink_to(share));
    }
}

pub fn empty_a_full_table_of_frames(
    targets: &mut Targets,
    namer: &mut Namer,
    timeline: &mut Timeline,
) {
    if namer.is_full() {
        namer.start_afresh(timeline.seconds_mut().flat_map(OpenSecond::frames_mut));
        targets.values_mut().for_each(Target::forget_frames);
    }
}

pub fn close_unused_binaries(targets: &Targets, processes: &ProcessTable, namer: &mut Namer) {
    let lives = targets.keys().filter_map(|id| processes.get(*id));
    let mapped = lives.flat_map(|life| life.mappings.iter()).filter_map(Mapping::file_id);
    namer.binaries.close_unused(&mapped.collect());
}

/// Another process may since have passed the checks that these failed.
pub fn tell_failed_heaps_of_their_builds(targets: &mut Targets, layouts: &mut Layouts) {
    let sources = targets.values_mut().filter_map(|target| target.heap.as_mut());
    for source in sources.filter(|source| source.heap.failures().next().is_some()) {
        source.heap.note_build(layouts.get(&source.build.key));
    }
}

/// A function may have been compiled again into the same place, and a check may pass by now.
pub fn read_heaps_anew(targets: &mut Targets) {
    for target in targets.values_mut() {
        target.heap_refusal.take_if(|refusal| refusal.is_for_lack_of_descriptors());
    }
    for source in targets.values_mut().filter_map(|target| target.heap.as_mut()) {
        source.forget_frames();
        source.heap.forget_failures();
    }
}
