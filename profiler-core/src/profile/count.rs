//! A number of samples, with their CPU time.

use super::Sample;
use serde::{Deserialize, Serialize};
use std::ops::AddAssign;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Count {
    /// It comes first, so that counts from different rates rank by their time.
    pub cpu_ns: u64,
    pub samples: u64,
}

impl Count {
    pub fn of(sample: &Sample<'_>) -> Self {
        Self { samples: sample.count, cpu_ns: sample.count.saturating_mul(sample.duration_ns) }
    }

    pub fn add(&mut self, sample: &Sample<'_>) {
        *self += Self::of(sample);
    }

    pub fn seconds(self) -> f64 {
        self.cpu_ns as f64 / 1e9
    }

    /// Seconds where they are known, since the rate of sampling may vary. Otherwise samples.
    pub fn amount(self, is_in_seconds: bool) -> f64 {
        if is_in_seconds { self.seconds() } else { self.samples as f64 }
    }
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.cpu_ns = self.cpu_ns.saturating_add(other.cpu_ns);
    }
}
