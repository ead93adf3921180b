//! Wall-clock time.

use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};

/// Nanoseconds since the Unix epoch. Files with no wall clock count from their own origin.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct UnixNs(pub i64);

impl UnixNs {
    /// Rounded down.
    pub fn microseconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    /// From a number of units that are each so many nanoseconds, without losing its last digits.
    pub fn from_fraction(units: f64, unit_ns: i64) -> Self {
        let fraction = (units.fract() * unit_ns as f64).round() as i64;
        Self((units as i64).saturating_mul(unit_ns).saturating_add(fraction))
    }

    /// The last multiple of `step` at or before this time.
    pub fn floor(self, step: Duration) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(nanoseconds(step).max(1))))
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanoseconds(duration)))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanoseconds(duration)))
    }

    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

/// Both conversions take a time before the epoch for the epoch.
impl From<SystemTime> for UnixNs {
    fn from(time: SystemTime) -> Self {
        Self(0).plus(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
    }
}

impl From<UnixNs> for SystemTime {
    fn from(time: UnixNs) -> Self {
        Self::UNIX_EPOCH + time.since(UnixNs(0))
    }
}

fn nanoseconds(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX)
}
