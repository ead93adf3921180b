//! What a heap gives when it, or what was learned about its build, is not as expected.

use crate::{SNAPSHOTS, memory::Replayed, reading::intact, snapshot::Snapshot};
use proptest::{prelude::*, sample::Index};
use renderprof_daemon::names::heap::{Layout, Obstacle};
use serde_json::json;
use std::sync::LazyLock;

fn pages_with<'a>(snapshot: &'a Snapshot, text: &'a str) -> impl Iterator<Item = u64> {
    let has_text = |page: &[u8]| memchr::memmem::find(page, text.as_bytes()).is_some();
    snapshot.pages.iter().filter(move |(_, page)| has_text(page)).map(|(start, _)| *start)
}

#[test]
fn another_builds_layout_is_replaced() {
    let [older, newer] = &*SNAPSHOTS;
    for (snapshot, other) in [(older, newer), (newer, older)] {
        let outcome = snapshot.name_all(Replayed::of(snapshot), *intact(other).heap.layout());
        assert_eq!(outcome.heap.layout(), intact(snapshot).heap.layout());
    }
}

/// Any process of a build can teach its layout, and may lie.
#[test]
fn a_layout_with_one_wrong_field_gives_no_wrong_name() {
    let snapshot = &SNAPSHOTS[1];
    let right = json!(intact(snapshot).heap.layout());
    // A snapshot holds no list of frames.
    let is_held = |layer: &str| !["frame_list", "windows"].contains(&layer);
    for (layer, fields) in right.as_object().unwrap().iter().filter(|(layer, _)| is_held(layer)) {
        for (field, value) in fields.as_object().unwrap() {
            // A reference has its offset inside.
            let inner = if value.is_object() { "/field" } else { "" };
            let Some(value) = value.pointer(inner).unwrap().as_u64() else { continue };
            let near = [-8, -4, -1, 1, 4, 8].map(|shift| value.saturating_add_signed(shift));
            for wrong in near.into_iter().chain([0, u32::MAX.into()]) {
                let mut known = right.clone();
                *known[layer][field].pointer_mut(inner).unwrap() = wrong.into();
                let known = serde_json::from_value(known).unwrap();
                let outcome = snapshot.name_all(Replayed::of(snapshot), known);
                outcome.assert_no_wrong_name(snapshot, &format!("{layer}.{field} = {wrong}"));
            }
        }
    }
}

#[test]
fn a_heap_that_is_not_understood_names_nothing_and_says_so() {
    for snapshot in &*SNAPSHOTS {
        // No script lists its functions any more.
        let mut memory = Replayed::of(snapshot);
        let weak = snapshot.telling_words().into_iter().filter(|(_, word)| word & 3 == 3);
        memory.changed_words.extend(weak.map(|(place, _)| (place, 0)));
        for known in [Layout::default(), *intact(snapshot).heap.layout()] {
            let outcome = snapshot.name_in_rounds(memory.clone(), known, &[true; 6]);
            assert_eq!(outcome.named().count(), 0);
            assert_eq!(outcome.heap.obstacle(), Some(Obstacle::UnknownLayout));
            // Words of a page's origin look like weak pointers too, so later checks may fail as well.
            assert_eq!(outcome.failed_checks()[0], "function-cycle");
        }
    }
}

#[test]
fn in_a_build_that_is_understood_only_new_samples_can_show_that_a_check_fails() {
    for snapshot in &*SNAPSHOTS {
        let (mut gone, mut no_code) = (Replayed::of(snapshot), Replayed::of(snapshot));
        gone.missing_pages.extend(snapshot.pages.keys());
        let code =
            snapshot.generated_code.iter().flat_map(|code| snapshot.pages.range(code.clone()));
        no_code.missing_pages.extend(code.map(|(start, _)| start));
        let (unknown, known) = (Layout::default(), *intact(snapshot).heap.layout());
        let same_samples = [true, false, false, false, false, false, false, false];
        for (memory, check) in [(gone, "function-cycle"), (no_code, "code-header")] {
            let outcome = |known, rounds| snapshot.name_in_rounds(memory.clone(), known, rounds);
            assert!(!outcome(known, &same_samples).failed_checks().contains(&check));
            assert!(outcome(known, &[true; 8]).failed_checks().contains(&check));

            let mut first = outcome(unknown, &same_samples);
            assert!(first.failed_checks().contains(&check));
            first.heap.note_build(known);
            assert!(!first.failed_checks().contains(&check));
        }
    }
}

#[test]
fn without_its_code_a_function_keeps_its_name_and_loses_its_inlined_ones() {
    for snapshot in &*SNAPSHOTS {
        let mut memory = Replayed::of(snapshot);
        let code =
            snapshot.generated_code.iter().flat_map(|code| snapshot.pages.range(code.clone()));
        memory.missing_pages.extend(code.map(|(start, _)| start));
        let (outcome, whole) = (snapshot.name_all(memory, Layout::default()), intact(snapshot));
        outcome.assert_no_wrong_name(snapshot, "no code");
        assert_eq!(outcome.failed_checks(), ["code-header"]);
        assert!(outcome.named().all(|frame| !frame.inlined));
        assert!(outcome.named().count() >= whole.named().filter(|frame| !frame.inlined).count());
    }
}

#[test]
fn without_its_text_a_function_has_a_character_offset() {
    let before_parameters = format!("/* {} */ function inLargeScript", "padding\n".repeat(20000));
    for snapshot in &*SNAPSHOTS {
        let mut memory = Replayed::of(snapshot);
        memory.missing_pages.extend(pages_with(snapshot, &"padding\n".repeat(511)));
        let outcome = snapshot.name_all(memory, Layout::default());
        outcome.assert_no_wrong_name(snapshot, "no text");
        let frame = outcome.named().find(|frame| frame.name == "inLargeScript").unwrap();
        assert_eq!(frame.character_offset, Some(before_parameters.len() as u32));
        assert!(frame.line == 0 && frame.url.starts_with("blob:http://"), "{frame:?}");
    }
}

#[test]
fn a_function_that_its_text_declares_with_another_name_is_not_named() {
    for snapshot in &*SNAPSHOTS {
        let mut memory = Replayed::of(snapshot);
        for (start, page) in &snapshot.pages {
            for offset in memchr::memmem::find_iter(page, "function inLargeScript") {
                let name = start + (offset + "function ".len()) as u64;
                memory.changed_words.insert(name, u32::from_le_bytes(*b"else"));
            }
        }
        let (outcome, whole) = (snapshot.name_all(memory, Layout::default()), intact(snapshot));
        let others = whole.named().filter(|frame| frame.name != "inLargeScript");
        assert!(outcome.named().eq(others) && outcome.named().count() < whole.named().count());
    }
}

/// Each with its address.
type Words = Vec<(u64, u32)>;

static TARGETS: LazyLock<[(Layout, Words); 2]> = LazyLock::new(|| {
    SNAPSHOTS.each_ref().map(|snapshot| (*intact(snapshot).heap.layout(), snapshot.telling_words()))
});

#[derive(Clone, Debug)]
enum Change {
    To(u32),
    By(i32),
    /// This makes cycles, and objects of the wrong kind.
    ToAnotherWord(Index),
}

fn changes() -> impl Strategy<Value = Vec<(Index, Change)>> {
    let extreme = prop::sample::select(&[0, 1, 3, 0x7fff_fffe, 0xffff_fffd, 0xffff_fffe, u32::MAX]);
    let change = prop_oneof![
        any::<u32>().prop_map(Change::To),
        extreme.prop_map(Change::To),
        (-16..16).prop_map(Change::By),
        any::<Index>().prop_map(Change::ToAnotherWord),
    ];
    prop::collection::vec((any::<Index>(), change), 1..4000)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn a_scrambled_heap_is_read_within_the_allowance(version in 0..2_usize, is_known: bool, changes in changes()) {
        let (snapshot, (layout, words)) = (&SNAPSHOTS[version], &TARGETS[version]);
        let mut memory = Replayed::of(snapshot);
        for (index, change) in changes {
            let (place, old) = *index.get(words);
            memory.changed_words.insert(place, match change {
                Change::To(new) => new,
                Change::By(step) => old.wrapping_add_signed(step),
                Change::ToAnotherWord(other) => other.get(words).1,
            });
        }
        let outcome = snapshot.name_all(memory.clone(), if is_known { *layout } else { Layout::default() });
        prop_assert!(*memory.bytes_read.borrow() < 640 << 20);
        prop_assert!(outcome.named().all(|frame| frame.name.len() + frame.url.len() <= 24 << 10));
    }
}
