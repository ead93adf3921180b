//! Limits the new names that one process brings. Each is stored, so a page that invents them
//! without end would otherwise push everyone else out of history.

use crate::clock::MonotonicNs;
use foldhash::{HashSet, fast::RandomState};
use renderprof_core::profile::{Frame, FrameId, FrameKind, FrameTable};
use std::{hash::BuildHasher, time::Duration};

/// The TypeScript compiler takes under a tenth of it.
const FIRST_BYTES: f64 = (8 << 20) as f64;
/// History stores a name twice, with its stacks and with its rollups.
const BYTES_PER_SECOND: f64 = (128 << 10) as f64 / 60.0;
/// One renderer may serve site after site, so each new origin brings a little more.
const BYTES_PER_ORIGIN: f64 = (128 << 10) as f64;
const BETWEEN_ORIGINS: Duration = Duration::from_secs(5);
/// What the rest of a frame takes once it is compressed.
const FRAME_BYTES: usize = 8;
/// Costlier frames leave this much to the others, so that ordinary functions keep their names.
const ORDINARY_BYTES: usize = 256;
const RESERVED_BYTES: f64 = (128 << 10) as f64;
/// Each slice of history stores a name again, so only so many long ones stay free of charge.
const MAX_KNOWN_LONG_BYTES: usize = 2 << 20;
const MAX_KNOWN: usize = 1 << 17;
const MAX_ORIGINS: usize = 1024;
const SECOND: Duration = Duration::from_secs(1);
const BETWEEN_RETRIES: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Admission {
    Open,
    Admitted,
    Refused,
}

/// Frames, URLs and origins are known by their hashes.
#[derive(Default)]
pub struct NameAllowance {
    spent_bytes: f64,
    /// By the id of the frame. It saves hashing the frames of every sample.
    admissions: Vec<Admission>,
    hasher: RandomState,
    known: HashSet<u64>,
    known_long: HashSet<u64>,
    known_long_bytes: usize,
    /// Each second's new frames are compressed together, so a URL costs once in it.
    urls_of_this_second: HashSet<u64>,
    origins: HashSet<u64>,
    refilled: MonotonicNs,
    retried: MonotonicNs,
    met_origin: MonotonicNs,
}

impl NameAllowance {
    /// Replaces the frames that are past the allowance with one that says so.
    pub fn limit(&mut self, stack: &mut [FrameId], table: &mut FrameTable, time: MonotonicNs) {
        self.refill(time);
        self.admissions.resize(table.frames().len(), Admission::Open);
        for id in stack {
            let frame = &table.frames()[id.index()];
            if self.admissions[id.index()] == Admission::Open {
                self.admissions[id.index()] =
                    if self.admits(frame) { Admission::Admitted } else { Admission::Refused };
            }
            if self.admissions[id.index()] == Admission::Refused {
                let stand_in = Frame::named(FrameKind::Javascript, Frame::TOO_MANY_NAMES);
                *id = table.intern(Frame { tier: frame.tier, ..stand_in });
            }
        }
    }

    pub fn meet_origin(&mut self, origin: &str, time: MonotonicNs) {
        if time.since(self.met_origin) >= BETWEEN_ORIGINS
            && self.origins.insert(self.hasher.hash_one(origin))
        {
            self.met_origin = time;
            self.spent_bytes = (self.spent_bytes - BYTES_PER_ORIGIN).max(0.0);
            if self.origins.len() > MAX_ORIGINS {
                self.origins.clear();
            }
        }
    }

    /// For when the ids of frames are void.
    pub fn forget_frames(&mut self) {
        self.admissions.clear();
    }

    fn refill(&mut self, time: MonotonicNs) {
        let elapsed = time.since(self.refilled);
        if elapsed >= SECOND {
            self.refilled = time;
            self.spent_bytes =
                (self.spent_bytes - BYTES_PER_SECOND * elapsed.as_secs_f64()).max(0.0);
            self.urls_of_this_second.clear();
        }
        if time.since(self.retried) >= BETWEEN_RETRIES {
            self.retried = time;
            let refused =
                self.admissions.iter_mut().filter(|admission| **admission == Admission::Refused);
            refused.for_each(|admission| *admission = Admission::Open);
        }
    }

    fn admits(&mut self, frame: &Frame) -> bool {
        // A page can forge handlers and builtins too, in a perf map.
        let is_chosen_by_page = frame.kind.is_v8() || frame.kind == FrameKind::Jit;
        if !is_chosen_by_page || frame.is_past_the_allowance() {
            return true;
        }
        let hash = self.hasher.hash_one(frame);
        if self.known.contains(&hash) || self.known_long.contains(&hash) {
            return true;
        }
        let other_url = frame.position.as_ref().map(|it| &it.url).filter(|url| **url != frame.url);
        let url = self.hasher.hash_one((&frame.url, other_url));
        let url_bytes = frame.url.len() + other_url.map_or(0, String::len);
        let bytes = FRAME_BYTES
            + frame.name.len()
            + if self.urls_of_this_second.contains(&url) { 0 } else { url_bytes };
        let reserved = if bytes > ORDINARY_BYTES { RESERVED_BYTES } else { 0.0 };
        if self.spent_bytes + bytes as f64 + reserved > FIRST_BYTES {
            return false;
        }
        self.spent_bytes += bytes as f64;
        self.urls_of_this_second.insert(url);
        self.remember(hash, frame.name.len());
        true
    }

    fn remember(&mut self, hash: u64, name_bytes: usize) {
        if name_bytes <= ORDINARY_BYTES {
            if self.known.len() >= MAX_KNOWN {
                self.known.clear();
            }
            self.known.insert(hash);
            return;
        }
        self.known_long_bytes += name_bytes;
        if self.known_long_bytes > MAX_KNOWN_LONG_BYTES {
            (self.known_long, self.known_long_bytes) = Default::default();
            self.admissions.fill(Admission::Open);
        }
        self.known_long.insert(hash);
    }
}
