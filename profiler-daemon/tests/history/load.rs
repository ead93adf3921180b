//! Made-up seconds, the same on every call. The stored fixture has them, so they must not change.

use crate::time;
use renderprof_core::{
    analysis::{
        Count, Selection, Totals,
        top::{Subject, Top},
    },
    profile::{Category, Chunk, ChunkBuilder, Frame, FrameId, FrameKind, Process, Thread, Tier},
};
use renderprof_daemon::history::ChunkOrRollup;
use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::{Arc, LazyLock},
    time::Duration,
};

const FUNCTIONS: u32 = 60;
/// Its main thread is busy from the 10th to the 13th second of each minute.
pub const STALLING_PID: u32 = 7;

static FRAMES: LazyLock<Vec<Arc<Frame>>> = LazyLock::new(|| {
    let functions = (0..FUNCTIONS).map(|number| Frame {
        url: "https://a.test/app.js".into(),
        line: number / 3 + 1,
        column: 9,
        tier: Some([Tier::Interpreted, Tier::Maglev, Tier::Turbofan][number as usize % 3]),
        ..Frame::named(FrameKind::Javascript, &format!("f{}", number / 3))
    });
    let leaves = [
        Frame::named(FrameKind::Handler, "Add"),
        Frame::named(FrameKind::Handler, "Ldar"),
        Frame::named(FrameKind::Builtin, "LoadIC"),
        Frame::unnamed(FrameKind::UnnamedJit),
        Frame { category: Some(Category::Gc), ..Frame::named(FrameKind::Native, "Scavenge") },
        Frame { category: Some(Category::Layout), ..Frame::unnamed(FrameKind::Native) },
    ];
    functions.chain(leaves).map(Arc::new).collect()
});

pub fn thread(pid: u32, tid: u32, job: i64) -> Thread {
    let process = Process {
        pid,
        started_ns: time(0).0,
        name: "chromium".into(),
        process_type: Process::RENDERER.into(),
        labels: BTreeMap::from([("job".into(), format!("job-{job}"))]),
    };
    Thread {
        process: Arc::new(process),
        tid,
        name: "main".into(),
        page: format!("https://{pid}.test"),
    }
}

pub fn second(number: i64) -> Chunk {
    let mut state = (number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut random = |bound: u32| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as u32 % bound
    };
    let mut builder = ChunkBuilder::new(&FRAMES);
    let threads = [(1, 1), (1, 11), (2, 2), (3, 3)];
    let threads =
        threads.map(|(pid, tid)| builder.thread(thread(pid, tid, number / 25 + i64::from(pid))));
    // The rate changes within a minute.
    let weight_ms: u32 = if number % 90 < 45 { 10 } else { 20 };
    for tick in (weight_ms..1000).step_by(weight_ms as usize).chain([999]) {
        let time = time(number).plus(Duration::from_millis(tick.into()));
        let leaf = FrameId(random(FRAMES.len() as u32 + 20).saturating_sub(20).max(random(66)));
        let callers: Vec<_> = (0..random(12)).map(|_| FrameId(random(FUNCTIONS))).collect();
        let stack = [&[leaf][..], &callers].concat();
        builder
            .push(time, u64::from(weight_ms) * 1_000_000, threads[random(4) as usize], &stack)
            .unwrap();
        if (10..13).contains(&(number % 60)) {
            let stalling = builder.thread(thread(STALLING_PID, STALLING_PID, 0));
            builder
                .push(time, u64::from(weight_ms) * 1_000_000, stalling, &[FrameId(2), FrameId(5)])
                .unwrap();
        }
    }
    builder.finish(time(number)..time(number + 1), (number % 100 == 99).into())
}

pub struct Ranking {
    top: Top,
    pub totals: Totals,
}

impl Ranking {
    pub fn new(by: &str) -> Self {
        Self { top: Top::new(by.parse().unwrap()), totals: Totals::default() }
    }

    pub fn add(&mut self, part: &ChunkOrRollup, selection: &Selection) {
        part.add_to(&mut self.top, &mut self.totals, selection);
    }

    pub fn rows(&self) -> HashMap<&Subject, (Count, Count, &BTreeMap<Tier, u64>)> {
        let rows = self.top.rows().into_iter();
        rows.map(|(subject, tally)| (subject, (tally.own, tally.total, &tally.tiers))).collect()
    }
}

impl PartialEq for Ranking {
    fn eq(&self, other: &Self) -> bool {
        (self.totals, self.rows()) == (other.totals, other.rows())
    }
}

impl fmt::Debug for Ranking {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.top.rows().into_iter().take(8);
        let rows = rows
            .map(|(subject, tally)| (subject.name(tally), tally.own.samples, tally.total.samples));
        write!(formatter, "{:?} {:?}", self.totals, Vec::from_iter(rows))
    }
}
