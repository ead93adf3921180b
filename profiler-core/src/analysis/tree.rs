//! The top-down tree of calls, as V8's CpuProfiler has it: a node for each path of functions.

use super::{Count, memo::FrameMemo};
use crate::profile::{Chunk, Frame, FrameId, FrameTable, Sample, UnixNs};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use std::{collections::BTreeMap, sync::Arc};

/// Nodes are numbered as they are met, so a parent comes before its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

/// It stands for no function.
pub const ROOT: NodeId = NodeId(1);

/// Of a node or a line, with its place in its map.
const ENTRY_BYTES: usize = 44;

pub struct Node<'a> {
    pub id: NodeId,
    pub parent: NodeId,
    /// An index into [`CallTree::functions`].
    pub function: FrameId,
    /// The samples whose stack ends here.
    pub own: Count,
    tree: &'a CallTree,
}

impl Node<'_> {
    /// For the samples in which it was the innermost function, as far as they have a line.
    pub fn samples_by_line(&self) -> impl Iterator<Item = (u32, u64)> {
        let lines = self.tree.lines.range((self.id, 0)..=(self.id, u32::MAX));
        lines.map(|((_, line), samples)| (*line, *samples))
    }
}

#[derive(Default)]
pub struct CallTree {
    functions: FrameTable,
    functions_of_frames: FrameMemo<FrameId>,
    /// By parent and function.
    nodes: IndexMap<(NodeId, FrameId), Count, FxBuildHasher>,
    lines: BTreeMap<(NodeId, u32), u64>,
    /// Those with no stack.
    pub root_samples: Count,
}

fn node_id(index: usize) -> NodeId {
    NodeId(ROOT.0 + 1 + index as u32)
}

impl CallTree {
    /// Shows each sample's time and node to `on_sample`.
    pub fn add<'a>(
        &mut self,
        chunk: &'a Chunk,
        samples: impl Iterator<Item = Sample<'a>>,
        on_sample: &mut dyn FnMut(UnixNs, NodeId),
    ) {
        for sample in samples {
            let (mut node, mut leaf) = (ROOT, None);
            for frame in sample.stack.iter().rev().map(|id| &chunk.frames()[id.index()]) {
                let new = || self.functions.intern(frame.function());
                let entry = self.nodes.entry((node, self.functions_of_frames.get_or(frame, new)));
                (node, leaf) = (node_id(entry.index()), Some(entry.index()));
                entry.or_default();
                if let Some(position) = frame.own_position() {
                    *self.lines.entry((node, position.line)).or_default() += sample.count;
                }
            }
            leaf.map_or(&mut self.root_samples, |leaf| &mut self.nodes[leaf]).add(&sample);
            on_sample(sample.time, node);
        }
    }

    pub fn functions(&self) -> &[Arc<Frame>] {
        self.functions.frames()
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.functions.bytes()
            + self.functions_of_frames.bytes()
            + ENTRY_BYTES * (self.nodes.capacity() + self.lines.len())
    }

    /// All but the root.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node<'_>> {
        self.nodes.iter().enumerate().map(|(index, (&(parent, function), &own))| Node {
            id: node_id(index),
            parent,
            function,
            own,
            tree: self,
        })
    }
}
