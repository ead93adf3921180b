//! Makes batches for ClickHouse. The rollup of the current minute goes with each, and replaces its
//! earlier self, so a new run begins again at the start of that minute.

use super::{
    Database,
    rows::{self, Frames, Revision},
    schema::{FRAMES, ROLLUPS, SAMPLES, VITALS},
};
use crate::{
    fleet::{Delivery, Endpoint, Engine, Failure},
    history::{Cursor, History},
};
use flate2::{Compression, write::GzEncoder};
use renderprof_core::{
    analysis::rollup::{Group, RollupBuilder},
    profile::{Chunk, Process, Thread, UnixNs},
};
use std::{io::Write, ops::ControlFlow, sync::Arc, time::Duration};

/// With the 3 s that a second may wait for names, that stays within 15 s.
const INTERVAL: Duration = Duration::from_secs(10);
const MAX_UNPACKED_BYTES: u64 = 32 << 20;

/// Rows that are packed as they come.
#[derive(Default)]
struct Packed {
    encoder: Option<GzEncoder<Vec<u8>>>,
    unpacked_bytes: u64,
}

impl Packed {
    fn add(&mut self, rows: &mut Vec<u8>) {
        if !rows.is_empty() {
            let encoder =
                self.encoder.get_or_insert_with(|| GzEncoder::new(Vec::new(), Compression::fast()));
            // Writing to memory can't fail.
            let _ = encoder.write_all(rows);
            self.unpacked_bytes += rows.len() as u64;
            rows.clear();
        }
    }
}

#[derive(Default)]
struct Batch {
    frames: Packed,
    samples: Packed,
    rollups: Packed,
    vitals: Packed,
    sample_count: u64,
}

pub(in crate::fleet) struct Push {
    database: Database,
    host: String,
    frames: Frames,
    batch: Batch,
    minute: Option<(Revision, RollupBuilder)>,
    is_minute_unsent: bool,
    rows: Vec<u8>,
}

impl Push {
    pub fn new(database: Database, host: &str) -> Self {
        let (frames, batch, minute, is_minute_unsent, rows) = Default::default();
        Self { database, host: host.to_owned(), frames, batch, minute, is_minute_unsent, rows }
    }

    fn origin(&self, slice: u64, time: UnixNs, thread: &Thread, history: &History) -> Vec<u8> {
        let mut thread = thread.clone();
        // Without the ledger, it keeps the labels that it was stored with.
        let _ = history.relabel([&mut thread].into_iter(), time);
        if thread.process.host() != self.host {
            // Queries take the column for the label, so a process can't claim another host.
            Arc::make_mut(&mut thread.process)
                .set_label(Process::HOST_LABEL.into(), self.host.clone());
        }
        rows::origin(&self.host, slice, time, &thread)
    }

    fn add_the_minute(&mut self, history: &History) {
        let is_unsent = std::mem::take(&mut self.is_minute_unsent);
        let Some((revision, builder)) = self.minute.as_ref().filter(|_| is_unsent) else { return };
        let rollup = builder.rollup();
        // Lost samples are no thread's.
        let nobody = Group {
            thread: Thread::default(),
            counts: Default::default(),
            functions: Vec::new(),
            vitals: Vec::new(),
        };
        let groups = rollup.groups.iter().map(|group| (group, 0));
        for (group, lost) in groups.chain((rollup.lost > 0).then_some((&nobody, rollup.lost))) {
            let origin =
                self.origin(revision.first.slice, rollup.span.start, &group.thread, history);
            self.rows.extend(origin);
            rows::rollup(revision, group, lost, &mut self.frames, &mut self.rows);
        }
        self.batch.rollups.add(&mut self.rows);
    }
}

impl Engine for Push {
    fn name(&self) -> &'static str {
        "clickhouse"
    }

    fn endpoint(&self) -> &Endpoint {
        &self.database.endpoint
    }

    fn interval(&self) -> Duration {
        INTERVAL
    }

    fn add(&mut self, place: Cursor, mut chunk: Chunk, history: &History) -> ControlFlow<()> {
        chunk.classify();
        self.frames.now = history.clock().wall_time();
        if let Some((revision, builder)) = &self.minute {
            let is_another_slice = revision.first.slice != place.slice;
            if is_another_slice || builder.ends_before(&chunk) {
                self.add_the_minute(history);
                self.minute = None;
            }
            if is_another_slice {
                // So `last_seen` tells which frames are still in use.
                self.frames.forget();
            }
        }
        let new = || (Revision { first: place, last_sequence: 0 }, RollupBuilder::default());
        let (revision, builder) = self.minute.get_or_insert_with(new);
        (revision.last_sequence, self.is_minute_unsent) = (place.sequence, true);
        builder.add(&chunk);

        let origin = |thread| self.origin(place.slice, chunk.span.start, thread, history);
        let origins = Vec::from_iter(chunk.threads().iter().map(origin));
        rows::samples(&chunk, &origins, &mut self.frames, &mut self.rows);
        let Batch { frames, samples, rollups, vitals, sample_count } = &mut self.batch;
        samples.add(&mut self.rows);
        rows::vitals(&chunk, &origins, &mut self.frames, &mut self.rows);
        vitals.add(&mut self.rows);
        frames.add(&mut self.frames.rows);
        *sample_count += chunk.samples().len() as u64;
        match [frames, samples, rollups, vitals].iter().map(|rows| rows.unpacked_bytes).sum() {
            ..MAX_UNPACKED_BYTES => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        }
    }

    fn seal(&mut self, history: &History) -> (Vec<Delivery>, Option<Cursor>) {
        self.add_the_minute(history);
        self.batch.frames.add(&mut std::mem::take(&mut self.frames.rows));
        let Batch { frames, samples, rollups, vitals, sample_count } =
            std::mem::take(&mut self.batch);
        // In this order, no row refers to one that has yet to come.
        let tables = [
            (FRAMES, frames, 0),
            (SAMPLES, samples, 0),
            (VITALS, vitals, 0),
            (ROLLUPS, rollups, sample_count),
        ];
        let deliveries = tables.into_iter().filter_map(|(table, rows, samples)| {
            let (statement, body) =
                (table.insert(&self.database.name), rows.encoder?.finish().ok()?);
            Some(Delivery { statement, body, samples, ..Delivery::default() })
        });
        (deliveries.collect(), self.minute.as_ref().map(|(revision, _)| revision.first))
    }

    fn prepare(&mut self) -> Result<(), Failure> {
        // The tables may be new, or a batch of frames may have been refused.
        self.frames.forget();
        self.database.migrate()
    }

    fn deliver(&mut self, delivery: &Delivery, _: UnixNs) -> Result<(), Failure> {
        self.database.insert(&delivery.statement, &delivery.body)
    }
}
