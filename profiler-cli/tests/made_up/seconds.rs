//! What a browser's samples might be, second by second.

use renderprof_core::profile::{
    Category, Chunk, ChunkBuilder, Exit, ExitReason, Frame, FrameKind, FrameTable, Measurement,
    Position, Process, SampleKind, Sender, Task, Thread, Tier, UnixNs, Vitals,
};
use serde::{Deserialize, Serialize};
use std::{fs, ops::Range, sync::Arc, time::Duration};

pub const ORIGIN: &str = "https://shop.test";
/// It is the value of the label `job`.
pub const HOSTILE: &str = "x'); DROP TABLE samples; --\\\"} é";
/// The renderer is killed at the end of a function with this name.
pub const FATAL: &str = "doomed";
pub const BROWSER: u32 = 70;
pub const RENDERER: u32 = 77;

/// A line of the file through which a test orders work.
#[derive(Serialize, Deserialize)]
pub struct Work {
    pub function: String,
    pub span: Range<i64>,
    pub depth: usize,
}

impl Work {
    pub const FILE: &str = "work";
}

pub struct Browser {
    pub host: String,
    /// Each host has its own hash for what was redacted.
    pub redacted_hash: u64,
}

impl Browser {
    fn thread(&self, pid: u32) -> Thread {
        let labels = [
            ("host", &*self.host),
            ("owner", &self.host),
            ("job", HOSTILE),
            ("browser_version", "150.0.1.2"),
        ];
        let (process_type, page) =
            if pid == RENDERER { (Process::RENDERER, ORIGIN) } else { ("browser", "") };
        let process = Process {
            pid,
            started_ns: 1_700_000_000_000_000_000
                + 1_000_000_000_000 * self.host.bytes().map(i64::from).sum::<i64>(),
            name: "chromium".into(),
            process_type: process_type.into(),
            labels: labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
        };
        Thread { process: Arc::new(process), tid: pid, name: "chromium".into(), page: page.into() }
    }

    /// Leaf first. Its leaf, tier and callers vary from tick to tick.
    fn stack(&self, Work { function, depth, .. }: &Work, tick: i64) -> Vec<Frame> {
        let url = "http://a.test/app.js";
        let script = |name: &str, tier| Frame {
            url: url.into(),
            redacted_hash: self.redacted_hash,
            line: name.len() as u32,
            column: 9,
            tier: Some(tier),
            ..Frame::named(FrameKind::Javascript, name)
        };
        let line = Some(Position { url: url.into(), line: 40 + tick as u32 % 3, column: 1 });
        let handler = |name| {
            vec![Frame::named(FrameKind::Handler, name), script(function, Tier::Interpreted)]
        };
        let mut stack = match tick % 10 {
            0..3 => handler("JumpLoop"),
            3 => handler("Add"),
            4 => vec![native(0x2000, Some(Category::Gc)), script(function, Tier::Maglev)],
            _ => vec![Frame { position: line, ..script(function, Tier::Turbofan) }],
        };
        let variety = (tick as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let caller =
            |level: usize| ["descend", "left", "right"][(variety >> (level % 60)) as usize % 3];
        stack.extend((0..*depth).map(|level| script(caller(level), Tier::Sparkplug)));
        stack.push(native(0x1000, None));
        stack
    }

    /// The renderer has a megabyte for each letter of the function's name.
    fn vitals_after(&self, work: &Work) -> Vitals {
        let (time, bytes) =
            (UnixNs(work.span.end / 1000 * 1000), 1_000_000 * work.function.len() as u64);
        let exit = (work.function == FATAL).then(|| Exit {
            reason: ExitReason::Signal,
            signal: Some(9),
            sender: Some(Sender { pid: 1, name: HOSTILE.into(), is_chrome: false }),
            function: Some(self.stack(work, 5)[0].function()),
            ..Exit::default()
        });
        let memory_bytes = if exit.is_some() { 0 } else { bytes };
        Vitals {
            time,
            memory_bytes,
            peak_memory_bytes: bytes,
            is_left_behind: false,
            exit: exit.map(Box::new),
        }
    }

    /// The samples of a second, from `since` on. The browser process works on each 20th tick, and then waits.
    pub fn second(&self, start: UnixNs, since: UnixNs, period: Duration) -> Chunk {
        let orders = fs::read_to_string(Work::FILE).unwrap_or_default();
        let orders = Vec::from_iter(
            orders.lines().filter_map(|line| serde_json::from_str::<Work>(line).ok()),
        );
        let (span, period_ns) =
            (start..start.plus(Duration::from_secs(1)), period.as_nanos() as i64);
        let task = Arc::new(Task {
            kind: "timer".into(),
            posted_from: "dom_timer.cc".into(),
            interface: HOSTILE.into(),
        });
        let (mut table, mut samples) = (FrameTable::default(), Vec::new());
        for tick in start.0 / period_ns..=span.end.0 / period_ns {
            let time = UnixNs(tick * period_ns / 1000 * 1000);
            let Some(work) = orders.iter().find(|work| work.span.contains(&time.0)) else {
                continue;
            };
            if !span.contains(&time) || time < since {
                continue;
            }
            let plain = Measurement::running(time, period_ns as u64);
            let in_task = Measurement {
                task: Some(Arc::clone(&task)),
                task_id: work.span.start as u64,
                ..plain.clone()
            };
            let mut add = |measurement, pid, stack: Vec<Frame>| {
                samples.push((
                    measurement,
                    pid,
                    Vec::from_iter(stack.into_iter().map(|it| table.intern(it))),
                ));
            };
            add(in_task.clone(), RENDERER, self.stack(work, tick));
            match tick % 20 {
                0 => add(plain, BROWSER, vec![native(0x3000, None)]),
                1 => add(Measurement { kind: SampleKind::Waiting, ..plain }, BROWSER, Vec::new()),
                3 => {
                    add(Measurement { kind: SampleKind::Throttled, ..plain }, RENDERER, Vec::new())
                }
                2 => {
                    let blocked =
                        Measurement { kind: SampleKind::Blocked, duration_ns: 5 << 30, ..in_task };
                    add(blocked, BROWSER, vec![native(0x4000, None)]);
                }
                _ => {}
            }
        }
        let mut builder = ChunkBuilder::new(table.frames());
        for (measurement, pid, stack) in samples {
            let thread = builder.thread(self.thread(pid));
            builder.push_measured(measurement, thread, &stack).unwrap();
        }
        for work in orders.iter().filter(|work| span.contains(&UnixNs(work.span.end))) {
            let thread = builder.thread(self.thread(RENDERER));
            builder.push_vitals(thread, self.vitals_after(work)).unwrap();
        }
        let mut chunk = builder.finish(span, 0);
        chunk.classify();
        chunk
    }
}

fn native(address: u64, category: Option<Category>) -> Frame {
    let (module, build_id) = ("chromium".into(), "0123456789abcdef".into());
    Frame {
        module,
        build_id,
        address,
        file_offset: address,
        category,
        ..Frame::unnamed(FrameKind::Native)
    }
}
