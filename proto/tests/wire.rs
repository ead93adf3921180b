//! Chunks as gRPC messages.
#![cfg(test)]

use prost::Message;
use renderprof_core::{
    analysis::Selection,
    profile::{Chunk, ChunkBuilder, Frame, FrameId, FrameKind, Thread, Tier, UnixNs},
};
use renderprof_proto::wire::{decode_chunk, encode_chunk};
use std::sync::Arc;

/// Sends a chunk whose samples have these runs of large frames, and gives their stacks before and after.
fn send(stacks: &[std::ops::Range<u32>]) -> [Vec<Vec<Frame>>; 2] {
    let frame = |index| Frame {
        line: index,
        tier: Some(Tier::Maglev),
        ..Frame::named(FrameKind::Javascript, &"x".repeat(4000))
    };
    let frames: Vec<_> = (0..2000).map(frame).map(Arc::new).collect();
    let mut builder = ChunkBuilder::new(&frames);
    let thread = builder.thread(Thread {
        process: Default::default(),
        tid: 1,
        name: "main".into(),
        page: "https://a.test".into(),
    });
    for stack in stacks {
        builder
            .push(UnixNs(5), 7, thread, &stack.clone().map(FrameId).collect::<Vec<_>>())
            .unwrap();
    }
    let sent = builder.finish(UnixNs(0)..UnixNs(10), 0);

    let messages = Vec::from_iter(encode_chunk(&sent, &Selection::default(), 3));
    assert!(
        messages.len() > 1 && messages.iter().all(|message| message.encoded_len() < (1 << 20) - 8)
    );
    let received: Vec<_> =
        messages.into_iter().map(|message| decode_chunk(message).unwrap()).collect();
    assert_eq!(received.iter().map(|chunk| chunk.lost).sum::<u64>(), 3);
    let stacks = |chunks: &[Chunk]| {
        chunks
            .iter()
            .flat_map(|chunk| chunk.samples().map(|sample| chunk.stack(&sample).cloned().collect()))
            .collect()
    };
    [stacks(&[sent]), stacks(&received)]
}

#[test]
fn a_large_second_comes_whole_in_messages_of_at_most_a_mebibyte() {
    let [sent, received] =
        send(&(0..90).map(|index| 20 * index..20 * index + 50).collect::<Vec<_>>());
    assert!(sent == received);
}

#[test]
fn a_stack_too_large_for_any_message_keeps_its_leaf_and_its_root() {
    let [sent, received] = send(&[0..5, 0..1000, 0..5]);
    let ends = Vec::from_iter(received[1].split(|frame| frame.kind == FrameKind::Cut));
    let [leaf, root] = ends[..] else { panic!("it has {} cuts", ends.len() - 1) };
    assert!(leaf.len() > 150 && sent[1].starts_with(leaf));
    assert!(root.len() > 20 && sent[1].ends_with(root));
    assert!(received.len() == 3 && received[2] == sent[2]);
}
