//! The whole pipeline, on a capture of a real renderer: its pages, tasks, optimized code and wasm. An
//! input is a list of changes to all that the renderer controls, after a byte that picks the capture.

#[allow(dead_code, reason = "the tests compare names, and this does not")]
#[path = "../../profiler-daemon/tests/captures/capture.rs"]
mod capture;

use crate::{change::Change, profiles};
use capture::Capture;
use prost::Message;
use renderprof_daemon::{capture::parse_record, event::SampleHeader};
use std::sync::{Arc, LazyLock};

/// The first two have wasm.
const PACKED: [&[u8]; 3] = [
    include_bytes!("../../profiler-daemon/tests/captures/builds/debian-shell.zst"),
    include_bytes!("../../profiler-daemon/tests/captures/builds/debian-shell-arm64.zst"),
    include_bytes!("../../profiler-daemon/tests/captures/builds/lambda-123.zst"),
];
static CAPTURES: LazyLock<[Capture; 3]> = LazyLock::new(|| {
    PACKED.map(|packed| Capture::decode(&*zstd::decode_all(packed).unwrap()).unwrap())
});

pub fn seeds() -> Vec<Vec<u8>> {
    Change::seeds(PACKED.len() as u8)
}

/// Its memory, and what the sampler read of its stacks. The kernel fills a record's header.
fn controlled_words(capture: &mut Capture) -> Vec<&mut [u8; 4]> {
    let records = capture.drains.iter_mut().flat_map(|drain| &mut drain.records);
    let parts = records.map(|record| &mut record[size_of::<SampleHeader>()..]);
    let parts = parts.chain(capture.memory.values_mut().map(Vec::as_mut_slice));
    parts.flat_map(|part| part.as_chunks_mut().0).filter(|word| **word != [0; 4]).collect()
}

pub fn read(bytes: &[u8]) {
    let Some((which, changes)) = bytes.split_first() else { return };
    let mut capture = CAPTURES[usize::from(*which) % PACKED.len()].clone();
    let mut words = controlled_words(&mut capture);
    for change in Change::all_in(changes) {
        let (index, word) = change.apply(words.len(), |index| u32::from_le_bytes(*words[index]));
        *words[index] = word.to_le_bytes();
    }
    for drain in &mut capture.drains {
        drain.records.retain(|record| parse_record(record).is_some());
    }
    let taken: usize = capture.drains.iter().map(|drain| drain.records.len()).sum();
    let chunks = Arc::new(capture).replay();
    let told = chunks.iter().map(|chunk| chunk.samples().count() + chunk.lost as usize);
    assert_eq!(told.sum::<usize>(), taken);
    profiles::analyse(|sink| chunks.into_iter().for_each(sink));
}
