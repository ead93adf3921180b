//! The heap reader, on captured memory. An input is a list of changes to it, after a byte that
//! picks the version of Chromium and says whether its layout is known.

#[path = "../../profiler-daemon/tests/heap/memory.rs"]
mod memory;
#[path = "../../profiler-daemon/tests/heap/snapshot.rs"]
pub mod snapshot;

use crate::change::Change;
use memory::Replayed;
use renderprof_daemon::names::heap::Layout;
use snapshot::SNAPSHOTS;
use std::sync::LazyLock;

const MAX_BYTES_READ: u64 = 640 << 20;

static LAYOUTS: LazyLock<[Layout; 2]> = LazyLock::new(|| {
    SNAPSHOTS.each_ref().map(|it| *it.name_all(Replayed::of(it), Layout::default()).heap.layout())
});
static WORDS: LazyLock<[Vec<(u64, u32)>; 2]> =
    LazyLock::new(|| SNAPSHOTS.each_ref().map(|snapshot| snapshot.telling_words()));

pub fn seeds() -> Vec<Vec<u8>> {
    Change::seeds(4)
}

pub fn read(bytes: &[u8]) {
    let Some((first, changes)) = bytes.split_first() else { return };
    let version = usize::from(first & 1);
    let (snapshot, words) = (&SNAPSHOTS[version], &WORDS[version]);
    let mut memory = Replayed::of(snapshot);
    for change in Change::all_in(changes) {
        let (index, word) = change.apply(words.len(), |index| words[index].1);
        memory.changed_words.insert(words[index].0, word);
    }
    let known = if first & 2 == 0 { LAYOUTS[version] } else { Layout::default() };
    let outcome = snapshot.name_all(memory.clone(), known);
    assert!(*memory.bytes_read.borrow() < MAX_BYTES_READ);
    let mut frames = outcome.stacks.iter().flat_map(|(_, frames)| frames);
    assert!(frames.all(|frame| frame.name.len() + frame.url.len() <= 24 << 10));
}
