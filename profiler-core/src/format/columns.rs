//! Samples as the web view takes them: a tree of calls, and columns of numbers.
//! `profiler-cli/web/src/data.ts` reads them. Both sides are one build, so the format is private.

use crate::{
    analysis::{FrameMemo, Owner, Selection, handlers, top::Subject},
    profile::{Category, Chunk, Frame, FrameId, FrameKind, Sample, Thread, Tier, UnixNs},
};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use std::{iter, ops::Range, sync::Arc};

const MAX_ROWS: usize = 2_000_000;
const MAX_NODES: usize = 8_000_000;
const MAX_FUNCTIONS: usize = 200_000;
const MAX_THREADS: usize = 100_000;
/// How far toward the root a native frame looks for its category.
const CATEGORY_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Engine,
    Script,
    /// It is no frame, but the row that a sample is charged to where that is no script, such as `[gc]`.
    Charge,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Call {
    function: u32,
    category: Category,
    tier: Option<Tier>,
    role: Role,
}

impl Call {
    fn style(self) -> u64 {
        let tier = self.tier.map_or(0, |tier| tier as u64 + 1);
        self.category as u64 | tier << 4 | (self.role as u64) << 7
    }
}

struct Row {
    time: UnixNs,
    count: u64,
    weight_ns: u32,
    thread: u32,
    node: u32,
    line: u32,
    handler: u32,
    category: Category,
}

#[derive(Default)]
pub struct Columns {
    /// The rows of `top`, and the engine's functions.
    pub functions: IndexSet<Subject, RandomState>,
    pub threads: IndexSet<Thread>,
    pub handlers: IndexSet<String, RandomState>,
    /// The URL and the number of each line that ran.
    pub lines: IndexSet<(String, u32), RandomState>,
    pub losses: Vec<(Range<UnixNs>, u64)>,
    /// The root is 0 and has no entry. The others follow, each with its caller.
    nodes: IndexSet<(u32, Call), RandomState>,
    rows: Vec<Row>,
    functions_of_frames: FrameMemo<u32>,
}

impl Columns {
    /// It is more than a browser should add up, and takes no more samples.
    pub fn is_full(&self) -> bool {
        self.rows.len() > MAX_ROWS
            || self.nodes.len() > MAX_NODES
            || self.functions.len().max(self.lines.len()) > MAX_FUNCTIONS
            || self.threads.len() > MAX_THREADS
    }

    pub fn add(&mut self, chunk: &Chunk, selection: &Selection) {
        if chunk.lost > 0 && selection.overlaps(&chunk.span) {
            self.losses.push((chunk.span.clone(), chunk.lost));
        }
        let mut calls = vec![None; chunk.frames().len()];
        // For each thread, its number here and its previous stack, whose root the next one likely shares.
        let mut threads = vec![(None, Vec::<(FrameId, u32)>::new()); chunk.threads().len()];
        for sample in selection.samples(chunk) {
            if self.is_full() {
                return;
            }
            let (thread, path) = &mut threads[sample.thread_id.0 as usize];
            let thread =
                *thread.get_or_insert_with(|| self.threads.insert_full(sample.thread.clone()).0);
            let shared = path.iter().zip(sample.stack.iter().rev());
            path.truncate(shared.take_while(|((known, _), id)| known == *id).count());
            let mut node = path.last().map_or(0, |(_, node)| *node);
            for depth in (0..sample.stack.len() - path.len()).rev() {
                let (id, name) = (sample.stack[depth], &sample.thread.name);
                let frame = &chunk.frames()[id.index()];
                let mut call = *calls[id.index()].get_or_insert_with(|| self.call(frame));
                if !frame.kind.is_v8() {
                    call.category =
                        Category::of(chunk.stack(&sample).skip(depth).take(CATEGORY_DEPTH), name);
                }
                // A stripped browser has dozens of these in a row.
                let is_nameless = frame.kind == FrameKind::Native && frame.name.is_empty();
                if !(is_nameless && node > 0 && self.nodes[node as usize - 1].1 == call) {
                    node = self.node(node, call);
                }
                path.push((id, node));
            }
            self.add_row(chunk, &sample, thread as u32, node);
        }
    }

    fn call(&mut self, frame: &Arc<Frame>) -> Call {
        let new = || self.functions.insert_full(Subject::Code(frame.function().into())).0 as u32;
        Call {
            function: self.functions_of_frames.get_or(frame, new),
            category: Category::of(iter::once(&**frame), ""),
            tier: frame.tier,
            role: if frame.kind.is_guest_code() { Role::Script } else { Role::Engine },
        }
    }

    fn node(&mut self, caller: u32, call: Call) -> u32 {
        self.nodes.insert_full((caller, call)).0 as u32 + 1
    }

    fn add_row(&mut self, chunk: &Chunk, sample: &Sample<'_>, thread: u32, mut node: u32) {
        let (category, owner) = (chunk.category(sample), Owner::of(chunk, sample).function());
        let charged = match owner {
            Ok((_, frame)) if frame.kind.is_guest_code() => None,
            Ok((depth, _)) => {
                Some(self.call(&chunk.frames()[sample.stack[depth].index()]).function)
            }
            Err(name) => Some(self.functions.insert_full(Subject::Group(name.to_owned())).0 as u32),
        };
        if let Some(function) = charged {
            node = self.node(node, Call { function, category, tier: None, role: Role::Charge });
        }
        let position = owner.ok().and_then(|(_, frame)| frame.position.as_ref());
        let line = position
            .map(|position| self.lines.insert_full((position.url.clone(), position.line)).0);
        let handler = handlers::classify(chunk.stack(sample)).0.name();
        let handler = self
            .handlers
            .get_index_of(handler)
            .unwrap_or_else(|| self.handlers.insert_full(handler.to_owned()).0);
        let (Sample { time, count, weight_ns, .. }, handler) = (*sample, handler as u32);
        let line = line.map_or(0, |index| index as u32 + 1);
        self.rows.push(Row { time, count, weight_ns, thread, node, line, handler, category });
    }

    /// The place of each node when each is followed by all that it calls.
    fn places(&self) -> Vec<u32> {
        let mut sizes = vec![1; self.nodes.len() + 1];
        for (index, (caller, _)) in self.nodes.iter().enumerate().rev() {
            sizes[*caller as usize] += sizes[index + 1];
        }
        let (mut places, mut next) = (vec![0], vec![1]);
        for ((caller, _), size) in self.nodes.iter().zip(&sizes[1..]) {
            let place = next[*caller as usize];
            next[*caller as usize] += size;
            places.push(place);
            next.push(place + 1);
        }
        places
    }

    /// Each column is its length and then its numbers, all as varints. Times are in microseconds:
    /// the first after `start`, and each other after the one before it.
    pub fn write(mut self, start: UnixNs, output: &mut Vec<u8>) {
        let mut column = |numbers: &mut dyn ExactSizeIterator<Item = u64>| {
            let all = iter::once(numbers.len() as u64).chain(numbers);
            all.for_each(|number| prost::encoding::encode_varint(number, output));
        };
        let (places, mut nodes) = (self.places(), vec![[0; 3]; self.nodes.len() + 1]);
        for ((caller, call), place) in self.nodes.iter().zip(&places[1..]) {
            nodes[*place as usize] =
                [place - places[*caller as usize], call.function, call.style() as u32];
        }
        (0..3).for_each(|field| column(&mut nodes.iter().map(|node| node[field].into())));

        self.rows.sort_by_key(|row| row.time);
        let mut last = start.microseconds();
        column(&mut self.rows.iter().map(|row| {
            let time = row.time.microseconds();
            time.abs_diff(std::mem::replace(&mut last, time))
        }));
        column(&mut self.rows.iter().map(|row| places[row.node as usize].into()));
        let fields: [fn(&Row) -> u64; 6] = [
            |row| row.count,
            |row| row.weight_ns.into(),
            |row| row.thread.into(),
            |row| row.category as u64,
            |row| row.handler.into(),
            |row| row.line.into(),
        ];
        fields.iter().for_each(|field| column(&mut self.rows.iter().map(field)));
    }
}
