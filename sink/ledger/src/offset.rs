//! A position in a Kafka partition.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The offset of a record, or as the end of a range, the one after its last record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Offset(pub i64);

impl Offset {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(i64::MAX);

    #[inline]
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn previous(self) -> Self {
        Self(self.0 - 1)
    }

    /// How many offsets there are from this one up to `end`; none if `end` is earlier.
    pub fn count_to(self, end: Self) -> u64 {
        self.distance(end.max(self))
    }

    /// How many offsets lie between the two, whichever is first.
    pub fn distance(self, other: Self) -> u64 {
        self.0.abs_diff(other.0)
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
