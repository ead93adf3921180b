//! Samples as the web view takes them: a tree of calls, and columns of numbers.
//! `profiler-cli/web/src/data.ts` reads them. Both sides are one build, so the format is private.

mod stall_stack;
mod tree;

use crate::{
    analysis::{Selection, top::Subject},
    profile::{Category, Chunk, Sample, SampleKind, Thread, UnixNs},
};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use std::iter;
use tree::{Tree, Walk};

const MAX_ROWS: usize = 2_000_000;
const MAX_NODES: usize = 8_000_000;
const MAX_FUNCTIONS: usize = 200_000;
const MAX_THREADS: usize = 100_000;

/// All of a sample but its time.
#[derive(Clone, Copy)]
struct Case {
    count: u64,
    duration_ns: u64,
    thread: u32,
    /// One more than its index, or 0.
    line: u32,
    node: u32,
    handler: u32,
    task: u32,
    category: Category,
}

#[derive(Clone, Copy)]
struct Sighting {
    thread: u32,
    node: u32,
    duration_ns: u64,
}

#[derive(Default)]
pub struct Columns {
    pub threads: IndexSet<Thread>,
    pub handlers: IndexSet<String, RandomState>,
    /// The URL and the number of each line that ran.
    pub lines: IndexSet<(String, u32), RandomState>,
    pub tasks: IndexSet<String, RandomState>,
    tree: Tree,
    cases: Vec<Case>,
    /// For each node, one more than the last case that ended there, or 0.
    recent_cases: Vec<u32>,
    rows: Vec<(UnixNs, u32)>,
    /// The times at which a thread was off the CPU. They count only toward the stacks of stalls.
    waits: Vec<(UnixNs, Sighting)>,
}

impl Columns {
    /// The rows of `top`, and the engine's functions.
    pub fn functions(&self) -> impl Iterator<Item = &Subject> {
        self.tree.functions.iter()
    }

    /// It is more than a browser should add up, and takes no more samples.
    pub fn is_full(&self) -> bool {
        self.rows.len() > MAX_ROWS
            || self.tree.node_count() > MAX_NODES
            || self.tree.functions.len().max(self.lines.len()) > MAX_FUNCTIONS
            || self.threads.len() > MAX_THREADS
    }

    pub fn add(&mut self, chunk: &Chunk, selection: &Selection) {
        let (mut walk, mut threads) = (Walk::of(chunk), vec![None; chunk.threads().len()]);
        let has_lines = chunk.frames().iter().any(|frame| frame.position.is_some());
        for sample in selection.samples_and_waits(chunk) {
            if self.is_full() {
                return;
            }
            let new_thread = || self.threads.insert_full(sample.thread.clone()).0 as u32;
            let thread = *threads[sample.thread_id.0 as usize].get_or_insert_with(new_thread);
            let leaf = self.tree.leaf_of(&sample, &mut walk);
            if sample.kind != SampleKind::Running {
                let wait = Sighting { thread, node: leaf, duration_ns: sample.duration_ns };
                self.waits.extend((self.waits.len() < MAX_ROWS).then_some((sample.time, wait)));
                continue;
            }
            let line = if has_lines { self.line(chunk, &sample) } else { 0 };
            self.recent_cases.resize(self.tree.node_count(), 0);
            let is_same = |case: &Case| {
                (case.count, case.duration_ns, case.thread, case.line)
                    == (sample.count, sample.duration_ns, thread, line)
                    && sample.category.is_none_or(|category| category == case.category)
                    && self.tasks[case.task as usize] == sample.task_kind()
            };
            let recent = self.recent_cases[leaf as usize].checked_sub(1);
            let case =
                recent.filter(|case| is_same(&self.cases[*case as usize])).unwrap_or_else(|| {
                    let case = self.new_case(chunk, &sample, leaf, (thread, line));
                    self.cases.push(case);
                    self.cases.len() as u32 - 1
                });
            self.recent_cases[leaf as usize] = case + 1;
            self.rows.push((sample.time, case));
        }
    }

    /// Call it once all samples are added.
    pub fn sort(&mut self) {
        self.rows.sort_by_key(|(time, _)| *time);
        self.waits.sort_by_key(|(time, _)| *time);
    }

    fn line(&mut self, chunk: &Chunk, sample: &Sample<'_>) -> u32 {
        let position =
            chunk.owner(sample).function().ok().and_then(|(_, frame)| frame.position.as_ref());
        position.map_or(0, |position| {
            self.lines.insert_full((position.url.clone(), position.line)).0 as u32 + 1
        })
    }

    fn new_case(
        &mut self,
        chunk: &Chunk,
        sample: &Sample<'_>,
        leaf: u32,
        (thread, line): (u32, u32),
    ) -> Case {
        let category = chunk.category(sample);
        let node = match chunk.owner(sample).function() {
            Ok((_, frame)) if frame.kind.is_guest_code() => leaf,
            Ok((_, frame)) => {
                self.tree.charge(leaf, Subject::Code(frame.function().into()), category)
            }
            Err(name) => self.tree.charge(leaf, Subject::Group(name.to_owned()), category),
        };
        Case {
            count: sample.count,
            duration_ns: sample.duration_ns,
            thread,
            line,
            node,
            handler: number_of(chunk.handler(sample), &mut self.handlers),
            task: number_of(sample.task_kind(), &mut self.tasks),
            category,
        }
    }

    /// Each column is its length and then its numbers, all as varints. Times are in microseconds:
    /// the first after `start`, and each other after the one before it.
    pub fn write(self, start: UnixNs, output: &mut Vec<u8>) {
        let (places, nodes) = self.tree.in_order();
        (0..3).for_each(|field| column(nodes.iter().map(|node| node[field].into()), output));

        // In the order of their nodes, the page adds them up without jumping through its memory.
        let mut order = Vec::from_iter(
            self.cases.iter().zip(0..).map(|(case, index)| (places[case.node as usize], index)),
        );
        order.sort_unstable();
        let (mut numbers, mut last) = (vec![0; order.len()], 0);
        (0..).zip(&order).for_each(|(number, (_, index))| numbers[*index] = number);
        column(
            order.iter().map(|(place, _)| (place - std::mem::replace(&mut last, *place)).into()),
            output,
        );
        let cases = Vec::from_iter(order.iter().map(|(_, index)| self.cases[*index]));
        column(cases.iter().map(|case| case.count), output);
        column(cases.iter().map(|case| case.duration_ns), output);
        for field in 0..5 {
            let fields = |case: &Case| {
                [case.thread, case.category as u32, case.handler, case.line, case.task]
            };
            column(cases.iter().map(|case| fields(case)[field].into()), output);
        }

        let (times, mut last) =
            (self.rows.iter().map(|(time, _)| time.microseconds()), start.microseconds());
        column(times.map(|time| time.abs_diff(std::mem::replace(&mut last, time))), output);
        column(self.rows.iter().map(|(_, case)| numbers[*case as usize]), output);
    }
}

fn number_of(name: &str, names: &mut IndexSet<String, RandomState>) -> u32 {
    names.get_index_of(name).unwrap_or_else(|| names.insert_full(name.to_owned()).0) as u32
}

fn column(numbers: impl ExactSizeIterator<Item = u64>, output: &mut Vec<u8>) {
    let all = iter::once(numbers.len() as u64).chain(numbers);
    all.for_each(|number| prost::encoding::encode_varint(number, output));
}
