//! What an intact heap gives.

use crate::{
    SNAPSHOTS,
    memory::Replayed,
    snapshot::{Outcome, Snapshot},
};
use renderprof_daemon::names::heap::{Layout, PageClue};
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub fn intact(snapshot: &'static Snapshot) -> Outcome {
    snapshot.name_all(Replayed::of(snapshot), Layout::default())
}

/// Takes the fields of the layer for Chromium 150 and 156, as a debugger shows them.
#[track_caller]
fn assert_layer(name: &str, expected: [Value; 2]) {
    for (snapshot, expected) in SNAPSHOTS.iter().zip(expected) {
        let found = &json!(intact(snapshot).heap.layout())[name];
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&found[field], value, "{field} in {found}");
        }
    }
}

#[test]
fn the_cycle_through_a_functions_script_gives_its_identity() {
    let layer = |shared_map, script_map, script_list| {
        json!({"shared": 16, "script": 20, "literal_id": 36, "script_id": 32, "infos": 48,
            "shared_map": shared_map, "script_map": script_map, "script_list": script_list})
    };
    assert_layer("functions", [layer(0xd79, 0x1441, 9912), layer(0xd9d, 0x1461, 9952)]);
}

#[test]
fn the_lengths_of_external_strings_give_their_table() {
    let layer = |table| json!({"table": table, "is_indirect": true, "shift": 6});
    assert_layer("strings", [layer(672), layer(752)]);
}

#[test]
fn the_text_of_functions_gives_their_names_and_positions() {
    let layer =
        json!({"scope_info": 12, "local_count": 12, "start": 16, "locals": 24, "source": 4});
    assert_layer("sources", [layer.clone(), layer]);
}

#[test]
fn the_pointer_before_instructions_gives_their_code_object() {
    let layer = |trusted_base, stream_map| {
        json!({"header_bytes": 16, "stream": 20, "size": 40,
            "trusted_base": trusted_base, "stream_map": stream_map})
    };
    assert_layer("code", [layer(728, 0xaa1), layer(792, 0xac5)]);
}

#[test]
fn the_counts_of_exits_give_the_deoptimization_data() {
    let trusted = |field: u32| json!({"field": field, "is_trusted": true});
    let element = |index: u32| 8 + 4 * index;
    let layer = json!({"data": trusted(8), "first_exit": element(9)});
    assert_layer("deopt", [layer.clone(), layer]);
    let layer = json!({"bytes": trusted(element(0)), "literals": trusted(element(3))});
    assert_layer("translations", [layer.clone(), layer]);
}

#[test]
fn the_shape_of_a_security_token_gives_its_slot() {
    let layer = |slot| json!({"native_context": 20, "security_token": slot});
    assert_layer("origins", [layer(804), layer(796)]);
}

#[test]
fn functions_have_the_names_and_places_that_v8_gives_them() {
    for snapshot in &*SNAPSHOTS {
        let outcome = intact(snapshot);
        outcome.assert_no_wrong_name(snapshot, "intact");
        assert!(outcome.named().all(|frame| frame.character_offset.is_none()));
        let names: BTreeSet<_> = outcome.named().map(|frame| frame.name.as_str()).collect();
        let forms = ["app.ui.onTick", "manyLocals", "größe漢", "withSourceUrl", "inLargeScript"];
        assert!(names.is_superset(&forms.into()) && names.contains("inWorker"), "{names:?}");
        assert_eq!((outcome.heap.obstacle(), outcome.failed_checks()), (None, vec![]));
    }
}

#[test]
fn inlined_functions_lie_inside_their_callers() {
    for snapshot in &*SNAPSHOTS {
        let outcome = intact(snapshot);
        let chains = outcome.stacks.iter().filter_map(|(_, frames)| {
            frames.get(1).filter(|caller| caller.inlined)?;
            let names = frames.iter().map(|frame| frame.name.as_str());
            Some(names.take_while(|name| *name != "nested").collect::<Vec<_>>().join(" < "))
        });
        let mut chains: BTreeSet<_> = chains.collect();
        chains.retain(|chain| chain.starts_with("nested"));
        let expected = [
            "nested10 < viaInner < viaOuter",
            "nested30 < viaInner < viaOuter",
            "nested60 < viaOuter",
        ];
        assert_eq!(Vec::from_iter(chains), expected);
    }
}

#[test]
fn a_function_and_its_worker_have_their_pages_origin() {
    for snapshot in &*SNAPSHOTS {
        let origin = || snapshot.origin.as_str().into();
        for (page, frames) in intact(snapshot).stacks {
            match frames.first().map(|frame| frame.name.as_str()) {
                Some("inWorker") => assert_eq!(page, PageClue::Worker(origin())),
                Some("nested60" | "inLargeScript") => assert_eq!(page, PageClue::Origin(origin())),
                _ => {}
            }
        }
    }
}
