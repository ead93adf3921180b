//! A function refers to its script, which lists it under its own number.

use super::{outline, ranked, sole};
use crate::{
    event::SampleHeader,
    names::heap::{
        failure::LayoutFailure,
        isolate,
        layout::FunctionLayout,
        object::{Cage, LENGTH, Object, fields},
        script::SCRIPT_BYTES,
    },
};
use renderprof_ebpf::FUNCTION_WORDS_OFFSET;
use std::collections::BTreeSet;

pub const SHARED_BYTES: u32 = 48;
/// The isolate's roots lie within this many bytes.
const ROOTS_BYTES: u32 = 24 << 10;
const MAX_WITNESSES: usize = 16;
const MAX_CYCLES: usize = 4;
const MAX_COMPARED: u32 = 256;
/// Of the words of a JSFunction. Only a failure's report relies on it.
const USUAL_SHARED_WORD: usize = 1;

/// A sample, and the words of a JSFunction on its stack.
pub type Witness<'a> = (&'a SampleHeader, [u32; 4]);

/// The offsets of `shared`, `script` and `infos`.
type Cycle = (u32, u32, u32);

pub fn find(cage: Cage<'_>, witnesses: &[Witness<'_>]) -> Result<FunctionLayout, LayoutFailure> {
    let in_word = |index: usize| {
        let distinct: BTreeSet<u32> = witnesses.iter().map(|(_, words)| words[index]).collect();
        let objects = distinct.into_iter().filter_map(|word| cage.strong(word)).take(MAX_WITNESSES);
        objects.flat_map(move |object| cycles(object, FUNCTION_WORDS_OFFSET + 4 * index as u32))
    };
    // A search runs past the end of an object, so a neighbour can make a false cycle. Then the
    // middle object is not in the list of scripts.
    let mut likeliest = None;
    for (cycle, _) in ranked((0..4).flat_map(in_word)).into_iter().take(MAX_CYCLES) {
        match complete(cage, witnesses, cycle) {
            Ok(layout) => return Ok(layout),
            Err(failure) => _ = likeliest.get_or_insert(failure),
        }
    }
    Err(likeliest.unwrap_or_else(|| no_cycle(cage, witnesses)))
}

fn no_cycle(cage: Cage<'_>, witnesses: &[Witness<'_>]) -> LayoutFailure {
    let shared = witnesses.first().and_then(|(_, words)| cage.strong(words[USUAL_SHARED_WORD]));
    LayoutFailure::FunctionCycle { frames: witnesses.len(), shared: outline(shared, SHARED_BYTES) }
}

fn complete(
    cage: Cage<'_>,
    witnesses: &[Witness<'_>],
    cycle: Cycle,
) -> Result<FunctionLayout, LayoutFailure> {
    let (shared, script, infos) = cycle;
    let in_cycle = witnesses.iter().find_map(|(sample, words)| {
        let function = cage.strong(words[(shared - FUNCTION_WORDS_OFFSET) as usize / 4])?;
        cycles(function, shared).find(|found| *found == cycle)?;
        let own_script = function.field(script)?;
        Some((sample, function, own_script, function.map()?, own_script.map()?))
    });
    let (sample, function, own_script, shared_map, script_map) =
        in_cycle.ok_or_else(|| no_cycle(cage, witnesses))?;
    let script_outline = || own_script.outline(SCRIPT_BYTES, cage);

    let mut isolates = 0;
    let (isolate, script_list) = isolate::candidates(cage, sample)
        .inspect(|_| isolates += 1)
        .find_map(|isolate| Some((isolate, script_list(isolate, own_script)?)))
        .ok_or_else(|| LayoutFailure::ScriptList { isolates, script: script_outline() })?;
    let layout = FunctionLayout {
        shared,
        shared_map,
        script,
        literal_id: 0,
        script_map,
        script_id: 0,
        infos,
        script_list,
    };
    let [literal_id, script_id] = id_fields(own_script, isolate, &layout);
    let literal_id = literal_id.ok_or_else(|| LayoutFailure::FunctionId {
        shared: function.outline(SHARED_BYTES, cage),
    })?;
    let script_id =
        script_id.ok_or_else(|| LayoutFailure::ScriptId { script: script_outline() })?;
    Ok(FunctionLayout { literal_id, script_id, ..layout })
}

/// Whether the function's script is in an isolate's list, and no other fields fit as the ids.
pub fn holds(layout: &FunctionLayout, script: Object<'_>, sample: &SampleHeader) -> bool {
    isolate::find(script, sample, layout.script_list).is_some_and(|isolate| {
        let known = [layout.literal_id, layout.script_id];
        let mut both = id_fields(script, isolate, layout).into_iter().zip(known);
        both.all(|(found, known)| found.is_none_or(|found| found == known))
    })
}

/// The offsets of a function's id and of a script's, each if only one fits.
fn id_fields(own_script: Object<'_>, isolate: u64, layout: &FunctionLayout) -> [Option<u32>; 2] {
    let (cage, FunctionLayout { shared_map, script_map, infos, .. }) = (own_script.cage, *layout);
    let scripts = isolate::weak_list(cage, isolate, layout.script_list, MAX_COMPARED);
    let scripts: Vec<_> = scripts.filter_map(|script| script.with_map(script_map)).collect();
    let first_lists =
        scripts.iter().take(4).filter_map(|script| script.field(infos)?.weak_elements(LENGTH, 4));
    let built_in: Vec<_> =
        first_lists.flatten().filter_map(|word| cage.weak(word)?.with_map(shared_map)).collect();
    let own_list = own_script.field(infos);
    [own_list.and_then(|list| literal_id(list, &built_in, shared_map)), script_id(&scripts)]
}

/// Each way from the object to an array that holds it, at an index that the object holds too.
fn cycles(object: Object<'_>, shared: u32) -> impl Iterator<Item = Cycle> {
    let is_listed = move |list: Object<'_>| {
        let mut indices = fields(SHARED_BYTES).filter_map(|field| object.word(field));
        indices.any(|index| list.element(index) == Some(object.weak_pointer()))
    };
    fields(SHARED_BYTES).filter_map(move |script| Some((script, object.field(script)?))).flat_map(
        move |(script_field, script)| {
            let lists = fields(SCRIPT_BYTES)
                .filter(move |infos| script.field(*infos).is_some_and(is_listed));
            // The next script's fields may lie within reach.
            lists.take(1).map(move |infos| (shared, script_field, infos))
        },
    )
}

/// The field that has each function's index in its script's list.
fn literal_id(list: Object<'_>, built_in: &[Object<'_>], shared_map: u32) -> Option<u32> {
    let functions: Vec<_> = ((0..).zip(list.weak_elements(LENGTH, 64 * MAX_COMPARED)?))
        .filter_map(|(index, word)| Some((index, list.cage.weak(word)?.with_map(shared_map)?)))
        .take(MAX_COMPARED as usize)
        .collect();
    let fits = |field: &u32| {
        functions.iter().all(|(index, function)| function.word(*field) == Some(*index))
    };
    // In a script with nothing but its top level, every field that is zero fits. V8's own
    // functions have -1 there.
    let fitting: Vec<_> = fields(SHARED_BYTES).filter(fits).collect();
    let is_unset =
        |field: &u32| built_in.iter().any(|function| function.word(*field) == Some(u32::MAX));
    sole(fitting.iter().copied()).or_else(|| sole(fitting.into_iter().filter(is_unset)))
}

/// The root that is a weak list of scripts, this one among them.
fn script_list(isolate: u64, script: Object<'_>) -> Option<u32> {
    (0..ROOTS_BYTES).step_by(8).find(|offset| {
        let mut first = isolate::weak_list(script.cage, isolate, *offset, 16);
        first.any(|listed| listed.map() == script.map())
            && isolate::scripts(script.cage, isolate, *offset)
                .any(|listed| listed.pointer() == script.pointer())
    })
}

/// The field whose numbers are distinct and mostly rise. Scripts that were compiled on another
/// thread join the list out of order.
fn script_id(scripts: &[Object<'_>]) -> Option<u32> {
    sole(fields(SCRIPT_BYTES).take_while(|field| *field < SHARED_BYTES).filter(|field| {
        let ids: Option<Vec<u32>> =
            scripts.iter().map(|script| script.count(*field).filter(|id| *id > 0)).collect();
        ids.is_some_and(|ids| {
            let rises = ids.array_windows().filter(|[id, next]| id < next).count();
            ids.len() > 1 && BTreeSet::from_iter(&ids).len() == ids.len() && 2 * rises >= ids.len()
        })
    }))
}
