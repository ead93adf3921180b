//! The view's tree of calls. A million samples look up tens of millions of its nodes.

use crate::{
    analysis::{FrameMemo, top::Subject},
    profile::{Category, Chunk, Frame, FrameId, Sample, Tier},
};
use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexSet;
use std::{iter, sync::Arc};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Engine,
    Script,
    /// It is no frame, but the row that a sample is charged to where that is no script, such as `[gc]`.
    Charge,
}

/// All that the analyses ask of a frame but its line, so a node's samples all get the same answers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Call {
    function: u32,
    tier: Option<Tier>,
    role: Role,
    /// `None` if it takes its caller's.
    category: Option<Category>,
    /// What the native code that it calls is doing.
    passes_on: Option<Category>,
    is_nameless: bool,
    is_known_compiler: bool,
}

#[derive(Clone, Copy)]
struct Node {
    caller: u32,
    call: u32,
    /// The callee that was looked up last, with its call. Most nodes have only one.
    recent: (u32, u32),
}

pub struct Tree {
    pub functions: IndexSet<Subject, RandomState>,
    calls: IndexSet<Call, RandomState>,
    /// A frame's call, and whether it is native code with no name.
    calls_of_frames: FrameMemo<(u32, bool)>,
    /// The root comes first, and each node after its caller.
    nodes: Vec<Node>,
    /// By caller and call, for the nodes that have several callees.
    callees: HashMap<(u32, u32), u32>,
}

const NONE: u32 = u32::MAX;

impl Default for Tree {
    fn default() -> Self {
        let (functions, calls, calls_of_frames, callees) = Default::default();
        Self {
            functions,
            calls,
            calls_of_frames,
            callees,
            nodes: vec![Node { caller: 0, call: NONE, recent: (NONE, 0) }],
        }
    }
}

/// What was worked out for one chunk.
pub struct Walk<'a> {
    frames: &'a [Arc<Frame>],
    calls: Vec<(u32, bool)>,
    /// For each thread, its previous stack, whose root the next one likely shares.
    paths: Vec<Vec<(FrameId, u32)>>,
}

impl<'a> Walk<'a> {
    pub fn of(chunk: &'a Chunk) -> Self {
        let (frames, paths) = (chunk.frames(), vec![Vec::new(); chunk.threads().len()]);
        Self { frames, calls: vec![(NONE, false); frames.len()], paths }
    }
}

impl Tree {
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    fn call(&mut self, frame: &Arc<Frame>) -> (u32, bool) {
        self.calls_of_frames.get_or(frame, || {
            let is_script = frame.kind.is_guest_code();
            let own = || {
                if frame.kind.is_v8() {
                    Category::of(iter::once(&**frame), "")
                } else {
                    Category::Javascript
                }
            };
            let category = frame.activity().or_else(|| (is_script || frame.kind.is_v8()).then(own));
            let category = category.or(frame.may_be_builtin().then_some(Category::Unknown));
            let of_callees =
                if frame.calls_the_embedder() { Category::Dom } else { Category::Runtime };
            let call = Call {
                function: self.functions.insert_full(Subject::Code(frame.function().into())).0
                    as u32,
                tier: frame.tier,
                role: if is_script { Role::Script } else { Role::Engine },
                category,
                passes_on: frame.activity().or(category.map(|_| of_callees)),
                is_nameless: frame.is_unnamed_native(),
                is_known_compiler: frame.category == Some(Category::Compile),
            };
            (self.calls.insert_full(call).0 as u32, call.is_nameless)
        })
    }

    fn callee(&mut self, caller: u32, call: u32) -> u32 {
        let ((recent_call, recent_callee), new) =
            (self.nodes[caller as usize].recent, self.nodes.len() as u32);
        if recent_call == call {
            return recent_callee;
        }
        let callee = if recent_call == NONE {
            new
        } else {
            *self.callees.entry((caller, call)).or_insert(new)
        };
        if callee == new {
            // An only callee is not listed.
            self.callees
                .extend((recent_call != NONE).then_some(((caller, recent_call), recent_callee)));
            self.nodes.push(Node { caller, call, recent: (NONE, 0) });
        }
        self.nodes[caller as usize].recent = (call, callee);
        callee
    }

    pub fn leaf_of(
        &mut self,
        sample: &Sample<'_>,
        Walk { frames, calls, paths }: &mut Walk<'_>,
    ) -> u32 {
        let path = &mut paths[sample.thread_id.0 as usize];
        let shared = path.iter().zip(sample.stack.iter().rev());
        path.truncate(shared.take_while(|((known, _), id)| known == *id).count());
        let mut node = path.last().map_or(0, |(_, node)| *node);
        for id in sample.stack.iter().rev().skip(path.len()) {
            if calls[id.index()].0 == NONE {
                calls[id.index()] = self.call(&frames[id.index()]);
            }
            let (call, is_nameless) = calls[id.index()];
            // A stripped browser has dozens of these in a row.
            if !(is_nameless && self.nodes[node as usize].call == call) {
                node = self.callee(node, call);
            }
            path.push((*id, node));
        }
        node
    }

    /// The functions of the scripts from a node up to the root.
    pub fn scripts_above(&self, node: u32) -> impl Iterator<Item = u32> {
        let nodes = iter::successors(Some(node), |node| Some(self.nodes[*node as usize].caller));
        let calls = nodes
            .take_while(|node| *node > 0)
            .map(|it| self.calls[self.nodes[it as usize].call as usize]);
        calls.filter(|call| call.role == Role::Script).map(|call| call.function)
    }

    pub fn charge(&mut self, leaf: u32, subject: Subject, category: Category) -> u32 {
        let (function, role) = (self.functions.insert_full(subject).0 as u32, Role::Charge);
        let (tier, passes_on, is_nameless, is_known_compiler) = Default::default();
        let call = Call {
            function,
            role,
            category: Some(category),
            tier,
            passes_on,
            is_nameless,
            is_known_compiler,
        };
        let (call, _) = self.calls.insert_full(call);
        self.callee(leaf, call as u32)
    }

    /// Puts each node before all that it calls. Returns the place of each, and for each place how
    /// far back its caller is, its function and its style.
    pub fn in_order(&self) -> (Vec<u32>, Vec<[u32; 3]>) {
        let mut sizes = vec![1; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            sizes[node.caller as usize] += sizes[index];
        }
        let (mut places, mut ordered) = (vec![0], vec![[0; 3]; self.nodes.len()]);
        // For each node, where its next callee goes and what category that takes.
        let mut next = vec![(1, Category::Other)];
        for (node, size) in self.nodes.iter().zip(sizes).skip(1) {
            let (call, (place, inherited)) =
                (self.calls[node.call as usize], next[node.caller as usize]);
            let tier = call.tier.map_or(0, |tier| tier as u32 + 1);
            let style =
                call.category.unwrap_or(inherited) as u32 | tier << 5 | (call.role as u32) << 8;
            ordered[place as usize] = [place - places[node.caller as usize], call.function, style];
            next[node.caller as usize].0 += size;
            places.push(place);
            next.push((place + 1, call.passes_on.unwrap_or(inherited)));
        }
        (places, ordered)
    }
}
