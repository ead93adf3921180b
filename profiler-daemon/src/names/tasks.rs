//! Finds where a build keeps the task that each thread runs, from a live process.
//!
//! While `base::TaskAnnotator` runs a task, a thread-local points at its `PendingTask`. Some of that
//! object's fields are also copied onto the stack, between two marks. The thread-local is the one
//! that leads to those same values.

use super::{
    layer::{Failure, Layer},
    native::Build,
};
use crate::{
    arch::{SMALLEST_PAGE_BYTES as PAGE_BYTES, USER_ADDRESSES},
    process::Memory,
};
use renderprof_ebpf::{RawTask, TASK_HEAD_BYTES, TaskLayout};

const FIRST_MARK: u64 = 0xc001_c0de_d017_d00d;
const LAST_MARK: u64 = 0x00d0_0d1d_1d17_8119;
/// The address that posted the task, those that posted its four ancestors, and a message's hash.
const MARKED_WORDS: usize = 6;
const PAGE_WORDS: usize = PAGE_BYTES as usize / 8;
/// The thread may have been between tasks when its stack pointer was seen.
const PAGES_BELOW: u64 = 2;
/// Twice what V8 lets its stack grow to.
const STACK_PAGES: u64 = 512;
/// The libraries that an embedder loads first take the nearest places.
const THREAD_LOCAL_BYTES: u32 = 32 << 10;
const MAX_CANDIDATES: usize = 256;
const MAX_BUILD_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum TaskFailure {
    #[error("the main thread's stack has never had the marks that Chrome puts around a task")]
    TaskMarks,
    #[error(
        "of {candidates} pointers among the thread's own variables, none leads to the task that was posted at \
         {posted_at:#x}, with its source file, interface and sequence number"
    )]
    TaskObject { candidates: usize, posted_at: u64 },
}

impl Failure for TaskFailure {
    fn check(&self) -> &'static str {
        self.into()
    }

    fn layer(&self) -> Layer {
        Layer::Tasks
    }
}

/// A process, and what turns an address in it into one of its build's file.
pub struct TaskReader<'a> {
    pub memory: &'a dyn Memory,
    pub build: &'a Build,
    pub load_bias: u64,
}

impl TaskReader<'_> {
    /// The thread may run meanwhile, and then this fails. It also says whether the layout is certain: a
    /// task with no ancestors has zeros for them, and so may the fields beside those. The thread-local that
    /// is `known` of the build is tried first.
    pub fn learn(
        &self,
        thread_pointer: u64,
        stack_pointer: u64,
        known: Option<TaskLayout>,
    ) -> Result<(TaskLayout, bool), TaskFailure> {
        let marked = self.innermost_marks(stack_pointer).ok_or(TaskFailure::TaskMarks)?;
        let is_pointer = |word: u64| word.is_multiple_of(8) && USER_ADDRESSES.contains(&word);
        let mut candidates = 0;
        let known =
            known.and_then(|it| Some((it.thread_local, self.thread_local(thread_pointer, &it)?)));
        let mut pointers = (known.into_iter().chain(self.thread_locals(thread_pointer)))
            .filter(|(_, word)| is_pointer(*word))
            .take(MAX_CANDIDATES);
        let found = pointers.find_map(|(distance, address)| {
            candidates += 1;
            let layout =
                self.fields_of(&self.memory.words(address, TASK_HEAD_BYTES / 8)?, &marked)?;
            Some(TaskLayout { thread_local: distance, ..layout })
        });
        found.map(|layout| (layout, marked[1] != 0)).ok_or(TaskFailure::TaskObject {
            candidates,
            posted_at: marked[0].wrapping_sub(self.load_bias),
        })
    }

    fn thread_local(&self, thread_pointer: u64, layout: &TaskLayout) -> Option<u64> {
        let place = self.build.arch().thread_local(thread_pointer, layout.thread_local);
        self.memory.words(place, 1)?.pop()
    }

    /// Each word with its distance from the thread pointer, the nearest first.
    fn thread_locals(&self, thread_pointer: u64) -> impl Iterator<Item = (u32, u64)> {
        let mut page = (u64::MAX, Vec::new());
        (8..THREAD_LOCAL_BYTES).step_by(8).map_while(move |distance| {
            let place = self.build.arch().thread_local(thread_pointer, distance);
            let start = place - place % PAGE_BYTES;
            if page.0 != start {
                page = (start, self.memory.words(start, PAGE_WORDS)?);
            }
            Some((distance, page.1[(place - start) as usize / 8]))
        })
    }

    /// For a thread that sleeps. Chrome wipes the marks as a task ends.
    pub fn is_in_a_task(&self, stack_pointer: u64) -> bool {
        self.innermost_marks(stack_pointer).is_some()
    }

    fn innermost_marks(&self, stack_pointer: u64) -> Option<[u64; MARKED_WORDS]> {
        let (own_page, mut words) = (stack_pointer / PAGE_BYTES, Vec::new());
        for page in own_page.saturating_sub(PAGES_BELOW)..own_page + STACK_PAGES {
            words.drain(..words.len().saturating_sub(MARKED_WORDS + 1));
            match self.memory.words(page.checked_mul(PAGE_BYTES)?, PAGE_WORDS) {
                Some(more) => words.extend(more),
                None if page < own_page => continue,
                None => return None,
            }
            let marks =
                words.array_windows().find_map(|window: &[u64; MARKED_WORDS + 2]| match *window {
                    [FIRST_MARK, ref marked @ .., LAST_MARK] => Some(*marked),
                    _ => None,
                });
            if marks.is_some() {
                return marks;
            }
        }
        None
    }

    /// The ancestors, the hash, the interface and the sequence number follow each other, after the
    /// place that posted the task. The fields between those differ from build to build.
    fn fields_of(
        &self,
        object: &[u64],
        &[posted_at, ref ancestors @ .., hash]: &[u64; MARKED_WORDS],
    ) -> Option<TaskLayout> {
        let text = |word: u64| self.build.constant(word.wrapping_sub(self.load_bias));
        let points_into_build =
            |word: u64| word >= 1 << 32 && word.wrapping_sub(self.load_bias) < MAX_BUILD_BYTES;
        let posted = object.iter().position(|word| *word == posted_at)?;
        let source_file = object[..posted].iter().rposition(|word| {
            self.build.source_file(word.wrapping_sub(self.load_bias)).is_some()
        })?;
        let mut fitting = object.array_windows().enumerate().skip(posted + 1).filter(
            |(_, window): &(_, &[u64; 7])| {
                let [own @ .., own_hash, interface, sequence] = *window;
                own == ancestors
                    && *own_hash as u32 == hash as u32
                    && (*interface == 0 || text(*interface).is_some())
                    && *sequence as i32 > 0
                    && text(*sequence).is_none()
                    && !points_into_build(*sequence)
            },
        );
        let (first, _) = fitting.next()?;
        let [source_file, posted_at, interface, sequence] =
            [source_file, posted, first + 5, first + 6].map(|index| 8 * index as u8);
        fitting.next().is_none().then_some(TaskLayout {
            thread_local: 0,
            source_file,
            posted_at,
            interface,
            sequence,
        })
    }

    /// Does what the sampler does. `last_task` is where the thread's last task lay.
    pub fn read(
        &self,
        layout: &TaskLayout,
        thread_pointer: u64,
        last_task: u64,
    ) -> Option<RawTask> {
        let (address, phase) = match self.thread_local(thread_pointer, layout)? {
            0 => (last_task, RawTask::FINISHED),
            address => (address, RawTask::RUNNING),
        };
        let object = self.memory.words(address, TASK_HEAD_BYTES / 8).unwrap_or_default();
        let word = |offset: u8| object.get(usize::from(offset) / 8).copied().unwrap_or(0);
        Some(RawTask {
            address,
            source_file: word(layout.source_file),
            posted_at: word(layout.posted_at),
            interface: word(layout.interface),
            sequence: word(layout.sequence) as u32,
            phase,
        })
    }
}
