//! All that changes history's slices: storing seconds, finishing slices and setting files aside.

use super::{History, folder::Kind, slice::Slice};
use renderprof_core::{
    analysis::{
        rollup::RollupBuilder,
        stalls::{self, StallFinder},
    },
    profile::{Chunk, UnixNs},
    store::{self, RollupWriter, Writer},
};
use std::{sync::Arc, time::Duration};

/// A forward step of the clock skips seconds. A longer jump is a gap, such as a suspend.
const MAX_CLOCK_STEP: Duration = Duration::from_secs(5);
/// How often an idle slice notes its end, and the files are measured.
const SECONDS_BETWEEN_CHORES: u64 = 4;
/// A query holds all the frames of one slice in memory.
const MAX_FRAME_TABLE_BYTES: usize = 12 << 20;

struct OpenSlice {
    slice: Slice,
    stacks: Writer,
    rollups: Option<RollupWriter>,
    /// The sums of the chunks that have no rollup on disk yet, with the first one's sequence number.
    minute: Option<(i64, RollupBuilder)>,
}

impl OpenSlice {
    fn store_the_minute(&mut self, history: &History) -> Result<(), store::Error> {
        let Some((first, sums)) = self.minute.take() else { return Ok(()) };
        let (number, sequences) = (self.slice.number, first..=self.slice.last_sequence);
        let path = history.folder.file(number, Kind::Rollups);
        let rollups = match &mut self.rollups {
            Some(rollups) => rollups,
            none => none.insert(RollupWriter::open(&path, self.slice.span.start)?),
        };
        if history.state().labelled_late_until > sums.span().map(|span| span.start) {
            // Only its stacks tell which samples the label is for.
            return history.roll_up(number, sequences, self.stacks.frames(), rollups);
        }
        let written = rollups.append(sequences, sums.rollup());
        written.map_err(|cause| history.suspect(number, Kind::Rollups, cause))
    }
}

pub struct Recorder {
    history: Arc<History>,
    open: Option<OpenSlice>,
    next_number: u64,
    /// When sampling began, until a slice has been opened.
    started: Option<UnixNs>,
    stalls: StallFinder,
    seconds: u64,
    /// The chore that failed last, so that the log has it once.
    last_complaint: String,
}

impl Recorder {
    pub fn new(history: Arc<History>, started: UnixNs) -> Self {
        Self {
            next_number: history.folder.next_slice_number(),
            history,
            open: None,
            started: Some(started),
            stalls: StallFinder::new(stalls::USUAL_LENGTH),
            seconds: 0,
            last_complaint: String::new(),
        }
    }

    /// Takes every second in order, with samples or without.
    pub fn add(&mut self, chunk: &Chunk) {
        self.seconds += 1;
        // A stall counts as over once history reaches past its end, so it must grow first.
        let mut stalls = self.stalls.add(chunk);
        stalls.extend(self.stalls.open());
        if !stalls.is_empty() {
            self.complain(
                "store a stall",
                self.history.ledger(|ledger| ledger.put_stalls(&stalls)),
            );
        }
        let is_time_for_chores = self.seconds % SECONDS_BETWEEN_CHORES == 1;
        let may_try = self.history.state().write_error.is_none() || is_time_for_chores;
        match may_try.then(|| self.store(chunk, is_time_for_chores)) {
            Some(Ok(())) if self.history.state().write_error.take().is_some() => {
                tracing::info!("history is being stored again");
            }
            Some(Ok(())) => {}
            Some(Err(cause)) => self.fail(chunk, &cause),
            None => self.history.count_unwritten(chunk),
        }
        self.set_suspects_aside();
        if is_time_for_chores {
            self.finish_a_slice();
            self.complain("make room", self.history.make_room(self.open.is_some()));
        }
    }

    fn store(&mut self, chunk: &Chunk, notes_end: bool) -> Result<(), store::Error> {
        let (now, limits) = (chunk.span.start, self.history.limits);
        let continued = self.open.as_ref().map(|open| open.slice.span.end);
        let continued = continued.filter(|end| (*end..=end.plus(MAX_CLOCK_STEP)).contains(&now));
        let is_full = |open: &OpenSlice| {
            now.floor(limits.slice_length()) != open.slice.span.start.floor(limits.slice_length())
                || open.slice.stacks_bytes > Some(limits.slice_bytes())
                || open.stacks.table_bytes() > MAX_FRAME_TABLE_BYTES
        };
        if continued.is_none() || self.open.as_ref().is_some_and(is_full) {
            self.close(None);
        }
        let mut open = match self.open.take() {
            Some(open) => open,
            None => {
                let started = self.started.take().filter(|started| chunk.span.contains(started));
                self.begin(continued.or(started).unwrap_or(now))?
            }
        };
        let outcome = self.append(&mut open, chunk, notes_end);
        self.open = Some(open);
        outcome
    }

    fn begin(&mut self, start: UnixNs) -> Result<OpenSlice, store::Error> {
        // If it fails, the slices that are over the limit may be the cause.
        self.complain("make room", self.history.make_room(false));
        let path = self.history.folder.file(self.next_number, Kind::Stacks);
        let stacks =
            Writer::create_slice(&path, start).inspect_err(|_| _ = store::remove(&path))?;
        let slice = Slice::new(self.next_number, start, self.history.clock());
        self.next_number += 1;
        self.history.state().slices.push(slice.clone());
        Ok(OpenSlice { slice, stacks, rollups: None, minute: None })
    }

    fn append(
        &self,
        open: &mut OpenSlice,
        chunk: &Chunk,
        notes_end: bool,
    ) -> Result<(), store::Error> {
        let history = &self.history;
        if open.minute.as_ref().is_some_and(|(_, sums)| sums.ends_before(chunk)) {
            open.store_the_minute(history)?;
        }
        let is_new = open.slice.stacks_bytes.is_none();
        if !chunk.is_empty() {
            open.slice.last_sequence = open.stacks.append(chunk)?;
            let new = || (open.slice.last_sequence, RollupBuilder::default());
            open.minute.get_or_insert_with(new).1.add(chunk);
        } else if notes_end || is_new {
            open.stacks.set_end(chunk.span.end)?;
        }
        if !chunk.is_empty() || notes_end || is_new {
            open.slice.measure(&history.folder);
        }
        open.slice.extend_to(chunk.span.end, history.clock());
        history.update(&open.slice);
        Ok(())
    }

    fn fail(&mut self, chunk: &Chunk, cause: &store::Error) {
        self.close(None);
        self.history.count_unwritten(chunk);
        if self.history.state().write_error.replace(cause.to_string()).is_none() {
            let folder = self.history.folder.path().display();
            tracing::error!("history has a gap until {folder} can be written again: {cause}");
        }
    }

    /// What comes next starts another slice. `stopped` is when sampling ended, if it has.
    pub fn close(&mut self, stopped: Option<UnixNs>) {
        let Some(mut open) = self.open.take() else { return };
        // If it fails, finishing the slice makes that rollup from the stacks.
        let _ = open.store_the_minute(&self.history);
        let OpenSlice { mut slice, mut stacks, .. } = open;
        let end = stopped.filter(|stopped| slice.span.contains(stopped)).unwrap_or(slice.span.end);
        slice.extend_to(end, self.history.clock());
        // Without it, the slice ends with its last sample.
        let _ = stacks.set_end(end);
        drop(stacks);
        if slice.span.is_empty() && slice.last_sequence == 0 {
            // A full disk would otherwise leave an empty slice at each try.
            let _ = store::remove(&self.history.folder.file(slice.number, Kind::Stacks));
        }
        self.finish(slice);
    }

    /// Takes turns, so that one which always fails holds up no other.
    fn finish_a_slice(&mut self) {
        let open = self.open.as_ref().map(|open| open.slice.number);
        let state = self.history.state();
        let is_due = |slice: &&Slice| !slice.is_finished && Some(slice.number) != open;
        let due: Vec<_> = state.slices.iter().filter(is_due).collect();
        let turn = (self.seconds / SECONDS_BETWEEN_CHORES) as usize % due.len().max(1);
        let slice = due.get(turn).copied().cloned();
        drop(state);
        slice.into_iter().for_each(|slice| self.finish(slice));
    }

    fn finish(&mut self, mut slice: Slice) {
        let outcome = self.history.finish(&mut slice);
        self.history.update(&slice);
        self.complain("finish a slice of history", outcome.or_else(store::Error::unless_busy));
    }

    fn set_suspects_aside(&mut self) {
        let suspects = std::mem::take(&mut self.history.state().suspects);
        for ((number, kind), cause) in suspects {
            if self.open.as_ref().is_some_and(|open| open.slice.number == number) {
                self.close(None);
            }
            let folder = &self.history.folder;
            let path = folder.file(number, kind);
            let moved = if path.exists() { folder.set_aside(&path, &cause) } else { Ok(()) };
            let slice = self.history.state().slices.iter().find(|it| it.number == number).cloned();
            if let Some(mut slice) = slice {
                slice.examine(folder);
                self.history.update(&slice);
            }
            self.complain("set a damaged file aside", moved.map_err(Into::into));
        }
    }

    pub(super) fn store_running_labels(&mut self) {
        let Some(labels) = self.history.state().unstored_labels.take() else { return };
        let stored = self.history.ledger(|ledger| ledger.set_running_labels(&labels));
        if stored.is_err() {
            self.history.state().unstored_labels.get_or_insert(labels);
        }
        self.complain("store the labels of running processes", stored);
    }

    fn complain(&mut self, chore: &str, outcome: Result<(), store::Error>) {
        let Err(cause) = outcome else { return };
        let complaint = format!("cannot {chore}: {cause}");
        // While the disk is full, all else fails too.
        if complaint != self.last_complaint && self.history.state().write_error.is_none() {
            tracing::warn!("{complaint}");
            self.last_complaint = complaint;
        }
    }
}

impl History {
    fn update(&self, slice: &Slice) {
        let slices = &mut self.state().slices;
        match slices.binary_search_by_key(&slice.number, |known| known.number) {
            Ok(index) if slice.has_files() => slices[index] = slice.clone(),
            Ok(index) => _ = slices.remove(index),
            Err(_) => {}
        }
    }

    pub(super) fn count_unwritten(&self, chunk: &Chunk) {
        self.state().unwritten_samples += chunk.samples().len() as u64;
    }
}
