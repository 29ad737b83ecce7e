//! The two clocks. The engine reads neither: it is told the time, so that a simulation can decide it.

use std::ops::{Add, AddAssign};
use std::time::Duration;

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    /// For durations and deadlines.
    pub steady: Instant,
    /// Since the Unix epoch; for folders, schedules and reports.
    pub wall_ms: i64,
}

impl Time {
    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.wall_ms).unwrap_or_default()
    }
}

/// A reading of a clock that never goes back, in whole milliseconds. Sums saturate, so any duration is a valid wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(u64);

impl Instant {
    /// No reading is earlier.
    pub const START: Self = Self(0);

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}
