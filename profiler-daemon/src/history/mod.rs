//! The daemon's past, in a folder of slices of time. See `docs/history.md`.

mod coverage;
mod error;
mod folder;
mod follower;
mod incidents;
mod query;
mod recorder;
mod retention;
mod rolling;
mod slice;
mod writer;

pub use coverage::Coverage;
pub use error::Error;
pub use follower::{Cursor, Follower};
pub use query::{ChunkOrRollup, Detail};
pub use recorder::Recorder;
pub use retention::Limits;
pub use writer::HistoryWriter;

use crate::clock::Clock;
use folder::{Folder, Kind};
use renderprof_core::{
    profile::{Redactor, UnixNs},
    store::{
        self, Reader,
        ledger::{LateLabel, Ledger, ProcessLabels},
    },
};
use slice::Slice;
use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

#[derive(Default)]
struct State {
    /// Oldest first.
    slices: Vec<Slice>,
    /// The files that a query found damaged, with the causes, for the writer to set aside.
    suspects: BTreeMap<(u64, Kind), String>,
    /// Why nothing is being stored.
    write_error: Option<String>,
    unwritten_samples: u64,
    /// Those of running processes, if they have changed.
    unstored_labels: Option<Vec<ProcessLabels>>,
    /// Samples from before this may have got a label since they were sealed.
    labelled_late_until: Option<UnixNs>,
    relabellings: u64,
}

pub struct History {
    folder: Folder,
    pub limits: Limits,
    /// For what was stored under earlier rules, or with redaction off.
    pub redactor: Redactor,
    state: Mutex<State>,
    /// `None` while it can't be opened.
    ledger: Mutex<Option<Ledger>>,
    /// The names of files from a newer version.
    refused: Vec<String>,
}

/// What is held, and what is amiss.
pub struct Holdings {
    pub folder: PathBuf,
    pub stacks_since: Option<UnixNs>,
    pub rollups_since: Option<UnixNs>,
    pub stalls_since: Option<UnixNs>,
    pub end: Option<UnixNs>,
    pub gaps: Vec<Range<UnixNs>>,
    pub bytes: u64,
    pub write_error: Option<String>,
    pub unwritten_samples: u64,
    pub set_aside: Vec<String>,
    pub refused: Vec<String>,
    /// How often stored samples have got labels, in this run.
    pub relabellings: u64,
}

fn lock<Value>(mutex: &Mutex<Value>) -> MutexGuard<'_, Value> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl History {
    /// Makes the folder if there is none, and mends what a crash left.
    pub fn open(path: &Path, limits: Limits, clock: Clock) -> Result<Self, Error> {
        let folder = Folder::claim(path, clock)?;
        let numbers = folder.slice_numbers().map_err(|cause| Error::Folder(path.into(), cause))?;
        let mut refused = Vec::new();
        let mut slices = Vec::new();
        for number in numbers {
            match Slice::load(&folder, number) {
                Ok(slice) => slices.extend(slice),
                Err(name) => refused.push(name),
            }
        }
        let state = Mutex::new(State { slices, ..State::default() });
        let redactor = Redactor::keep_everything();
        let history = Self { folder, limits, redactor, state, ledger: Mutex::default(), refused };
        match history.ledger(|_| Ok(())) {
            Err(cause @ store::Error::Newer { .. }) => {
                Err(Error::Ledger(history.folder.ledger(), cause))
            }
            // It is tried again whenever it is needed.
            _ => Ok(history),
        }
    }

    pub fn clock(&self) -> &Clock {
        &self.folder.clock
    }

    /// It has no links in it.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// A ledger that proves damaged is set aside, and the action gets a new one.
    pub fn ledger<Value>(
        &self,
        mut action: impl FnMut(&mut Ledger) -> Result<Value, store::Error>,
    ) -> Result<Value, store::Error> {
        let (mut ledger, path) = (lock(&self.ledger), self.folder.ledger());
        let mut attempt = |ledger: &mut Option<Ledger>| match ledger {
            Some(open) => action(open),
            none => action(none.insert(Ledger::open(&path)?)),
        };
        attempt(&mut ledger).or_else(|cause| {
            if !cause.is_damage() {
                return Err(cause);
            }
            *ledger = None;
            self.folder.set_aside(&path, &cause.to_string())?;
            ledger.insert(Ledger::open(&path)?).note_missing_stalls(self.clock().wall_time())?;
            attempt(&mut ledger)
        })
    }

    pub fn add_late_labels(&self, labels: &[LateLabel]) -> Result<(), store::Error> {
        let end = labels.iter().map(|label| label.span.end).max();
        let mut state = self.state();
        state.labelled_late_until = state.labelled_late_until.max(end);
        drop(state);
        self.ledger(|ledger| ledger.add_late_labels(labels))?;
        self.state().relabellings += u64::from(!labels.is_empty());
        Ok(())
    }

    fn open_stacks(&self, slice: u64) -> Result<Reader, store::Error> {
        Ok(Reader::open_slice(&self.folder.file(slice, Kind::Stacks))?.redacting(self.redactor))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// The start of the oldest stacks, and of the oldest samples in any form.
    pub fn starts(&self) -> [Option<UnixNs>; 2] {
        let state = self.state();
        [true, false]
            .map(|needs_stacks| slice::span(&state.slices, needs_stacks).map(|all| all.start))
    }

    pub fn end(&self) -> Option<UnixNs> {
        slice::span(&self.state().slices, false).map(|all| all.end)
    }

    /// Why nothing is being stored.
    pub fn write_error(&self) -> Option<String> {
        self.state().write_error.clone()
    }

    pub fn stalls_since(&self) -> Option<UnixNs> {
        let [_, rollups_since] = self.starts();
        self.ledger(|ledger| ledger.stalls_since(rollups_since)).ok()?
    }

    pub fn holdings(&self) -> Holdings {
        let [stacks_since, rollups_since] = self.starts();
        let stalls_since = self.stalls_since();
        let set_aside = self.folder.set_aside_files();
        let state = self.state();
        Holdings {
            folder: self.folder.path().to_owned(),
            stacks_since,
            rollups_since,
            stalls_since,
            end: slice::span(&state.slices, false).map(|all| all.end),
            gaps: slice::gaps(&state.slices, false),
            bytes: state.slices.iter().map(Slice::bytes).sum::<u64>() + self.folder.ledger_bytes(),
            write_error: state.write_error.clone(),
            unwritten_samples: state.unwritten_samples,
            set_aside,
            refused: self.refused.clone(),
            relabellings: state.relabellings,
        }
    }
}
