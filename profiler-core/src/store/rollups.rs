//! The rollups of one slice of history, in a file that outlives the slice's stacks.

use super::{
    Damage, Error,
    codec::{self, Packer, Threads},
    database::{self, Format, Journal},
    frames::{self, FrameWriter},
    keys::Keys,
    rollup_columns::{AllCounts, AllTotals, FunctionColumns, Sums},
};
use crate::{
    analysis::rollup::{Counts, Group, Rollup},
    profile::{Frame, Redactor, Thread, UnixNs},
};
use rusqlite::{Connection, params};
use std::{
    ops::{Range, RangeInclusive},
    path::Path,
    sync::Arc,
};

pub const ROLLUPS: Format = Format {
    application_id: i32::from_be_bytes(*b"RPRU"),
    version: 2,
    schema: "
    CREATE TABLE frames (first_id INTEGER PRIMARY KEY, frames BLOB NOT NULL);
    CREATE TABLE rollups (
        first_sequence INTEGER PRIMARY KEY,
        last_sequence INTEGER NOT NULL,
        start_ns INTEGER NOT NULL,
        end_ns INTEGER NOT NULL,
        lost INTEGER NOT NULL,
        keys BLOB NOT NULL,
        threads BLOB NOT NULL,
        counts BLOB NOT NULL,
        functions BLOB NOT NULL
    );",
};

/// Fewer groups are read about as quickly as their sums.
const MIN_GROUPS_FOR_SUMS: usize = 8;

pub struct RollupWriter {
    database: Connection,
    packer: Packer,
    frames: FrameWriter,
}

impl RollupWriter {
    /// Makes the file if there is none.
    pub fn open(path: &Path, slice_start: UnixNs) -> Result<Self, Error> {
        if !path.try_exists()? {
            let times = ["start_ns", "end_ns"].map(|key| (key, slice_start.0.to_string()));
            ROLLUPS.create(path, &times)?;
        }
        let database = database::open_to_write(path, Journal::Rollback)?;
        let known = frames::read(&database, &mut Damage::default())?.len();
        Ok(Self {
            database,
            packer: Packer::new()?,
            frames: FrameWriter::starting_at(known as u32),
        })
    }

    /// `sequences` are those of the chunks that it sums up.
    pub fn append(&mut self, sequences: RangeInclusive<i64>, rollup: Rollup) -> Result<(), Error> {
        let Rollup { span, lost, groups } = rollup;
        let threads = || groups.iter().map(|group| &group.thread);
        let (keys, mut threads) = (Keys::of(threads()), Threads::of(threads()));
        let vitals = (0..)
            .zip(&groups)
            .flat_map(|(index, it)| it.vitals.iter().map(move |one| (index, one.clone())));
        threads.vitals = vitals.collect();
        let functions = FunctionColumns::of(&groups, &mut self.frames);
        let groups = Vec::from_iter(groups.into_iter().map(|group| group.counts));
        let sums = (groups.len() >= MIN_GROUPS_FOR_SUMS).then(|| Counts::sums(groups.iter()));
        let counts = AllCounts { groups, sums: sums.unwrap_or_default() };
        self.frames.commit_with(&mut self.database, &mut self.packer, |database, packer| {
            database.execute(
                "INSERT INTO rollups VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
                params![
                    sequences.start(),
                    sequences.end(),
                    span.start.0,
                    span.end.0,
                    lost as i64,
                    packer.message(&keys)?,
                    packer.threads(&threads)?,
                    packer.message(&counts)?,
                    packer.message(&functions)?,
                ],
            )?;
            database::set_meta(database, "end_ns", &span.end.0.to_string())
        })
    }

    /// Says that all of the slice is rolled up.
    pub fn finish(self, slice_end: UnixNs) -> Result<(), Error> {
        database::set_meta(&self.database, "end_ns", &slice_end.0.to_string())?;
        database::set_meta(&self.database, "finished", "1")
    }
}

/// What is known of a rollup before it is read.
pub struct RollupEntry {
    pub sequences: RangeInclusive<i64>,
    pub span: Range<UnixNs>,
    pub lost: u64,
}

/// What is read of a rollup besides its threads and their totals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RollupExtra {
    /// The counts of handlers, categories, tiers and tasks.
    NamedCounts,
    /// Those, and the counts of functions.
    Functions,
    Vitals,
}

/// It holds no lock between calls, so it never keeps the writer waiting for long.
pub struct RollupReader {
    database: Connection,
    frames: Option<Vec<Arc<Frame>>>,
    redactor: Redactor,
}

impl RollupReader {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self {
            database: ROLLUPS.read(path)?,
            frames: None,
            redactor: Redactor::keep_everything(),
        })
    }

    /// Has functions redacted as they are read.
    pub fn redacting(self, redactor: Redactor) -> Self {
        Self { redactor, ..self }
    }

    /// The time that it covers.
    pub fn span(&self) -> Result<Range<UnixNs>, Error> {
        let time = |key| database::meta_number(&self.database, key).map(UnixNs);
        Ok(time("start_ns")?..time("end_ns")?)
    }

    pub fn is_finished(&self) -> Result<bool, Error> {
        Ok(database::meta(&self.database, "finished")?.is_some())
    }

    /// In order. Those that are written later need a reader of their own.
    pub fn entries(&self) -> Result<Vec<RollupEntry>, Error> {
        let mut query = self.database.prepare(
            "SELECT first_sequence, last_sequence, start_ns, end_ns, lost FROM rollups ORDER BY 1",
        )?;
        let entries = query.query_map([], |row| {
            Ok(RollupEntry {
                sequences: row.get(0)?..=row.get(1)?,
                span: UnixNs(row.get(2)?)..UnixNs(row.get(3)?),
                lost: row.get::<_, i64>(4)?.unsigned_abs(),
            })
        })?;
        let entries: Vec<_> = entries.collect::<Result<_, _>>()?;
        // Each begins where the last one ended. A damaged number would lead to other chunks.
        let last = entries.iter().try_fold(0_i64, |last, RollupEntry { sequences, .. }| {
            let follows = last.checked_add(1) == Some(*sequences.start());
            (follows && !sequences.is_empty()).then_some(*sequences.end())
        });
        last.map(|_| entries).ok_or(Error::Undecodable)
    }

    fn column<Value>(
        &self,
        entry: &RollupEntry,
        name: &str,
        unpack: impl FnOnce(&[u8]) -> Option<Value>,
    ) -> Result<Value, Error> {
        let query = format!("SELECT {name} FROM rollups WHERE first_sequence = ?1");
        let mut query = self.database.prepare_cached(&query)?;
        let blob: Vec<u8> = query.query_row([entry.sequences.start()], |row| row.get(0))?;
        unpack(&blob).ok_or(Error::Undecodable)
    }

    pub fn keys(&self, entry: &RollupEntry) -> Result<Keys, Error> {
        self.column(entry, "keys", codec::unpack_message)
    }

    /// For a question about all threads together. Its groups do not say whose they are.
    pub fn read_sums(&self, entry: &RollupEntry) -> Result<Rollup, Error> {
        let Sums { mut sums } = self.column(entry, "counts", codec::unpack_message)?;
        if sums.is_empty() {
            AllCounts { groups: sums, .. } = self.column(entry, "counts", codec::unpack_message)?;
        }
        let groups = sums.into_iter().map(|counts| Group::new(Thread::default(), counts));
        Ok(Rollup { span: entry.span.clone(), lost: entry.lost, groups: groups.collect() })
    }

    pub fn read(
        &mut self,
        entry: &RollupEntry,
        extra: Option<RollupExtra>,
    ) -> Result<Rollup, Error> {
        let (threads, vitals) = self.column(entry, "threads", |blob| match extra {
            Some(RollupExtra::Vitals) => {
                Threads::unpack(blob, &self.redactor).map(|it| (it.threads, it.vitals))
            }
            _ => Some((Threads::unpack_without_vitals(blob)?, Vec::new())),
        })?;
        let counts = self.column(entry, "counts", |blob| match extra {
            Some(RollupExtra::NamedCounts | RollupExtra::Functions) => {
                Some(codec::unpack_message::<AllCounts>(blob)?.groups)
            }
            Some(RollupExtra::Vitals) | None => {
                let AllTotals { groups } = codec::unpack_message(blob)?;
                Some(groups.into_iter().map(Counts::from).collect())
            }
        })?;
        let group = |(thread, counts)| Group::new(thread, counts);
        let mut groups: Vec<_> = threads.into_iter().zip(counts).map(group).collect();
        for (index, vitals) in vitals {
            groups.get_mut(index as usize).ok_or(Error::Undecodable)?.vitals.push(vitals);
        }
        if extra == Some(RollupExtra::Functions) {
            let columns: FunctionColumns =
                self.column(entry, "functions", codec::unpack_message)?;
            let mut damage = Damage::default();
            let frames = match &mut self.frames {
                Some(frames) => frames,
                none => {
                    let frames = none.insert(frames::read(&self.database, &mut damage)?);
                    self.redactor.stored_frames(frames);
                    frames
                }
            };
            let filled = columns.fill(&mut groups, frames);
            filled.filter(|()| damage == Damage::default()).ok_or(Error::Undecodable)?;
        }
        Ok(Rollup { span: entry.span.clone(), lost: entry.lost, groups })
    }
}
