//! What a worker measures of its load. Workers do the averaging, so an operator that has just started knows as much
//! as one that has run for a day.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Averages over about the last 15 seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkerLoad {
    /// The share of the time in which the worker could have taken no more. It is 1 while it is behind.
    pub busy: f64,
    /// The share of the time in which it was held up by Kafka, the store, the registry or the catalog. That time is not busy.
    pub held: f64,
    /// Uncompressed bytes read.
    pub bytes_per_second: f64,
    /// What it read when it was last behind, if that was within six hours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flat_out_bytes_per_second: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PartitionLoad {
    /// Offsets a second by which the log has grown in about the last 15 seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub arrival: f32,
    /// The same over about five minutes. `None` in the first half minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steady_arrival: Option<f32>,
    /// Uncompressed. Transaction markers and compaction make it less than the size of a record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_offset: Option<f32>,
    /// Whether most records have a key.
    #[serde(skip_serializing_if = "is_default")]
    pub keyed: bool,
    /// Kafka has said that there is no more to read. The log may end later, behind an open transaction.
    #[serde(skip_serializing_if = "is_default")]
    pub at_end: bool,
    /// The partition is waiting out a problem.
    #[serde(skip_serializing_if = "is_default")]
    pub waiting: bool,
    /// The timestamp of the oldest record that is not stored, to within a batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oldest_unstored: Option<Timestamp>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl super::PartitionReport {
    /// Whether reading faster would move it on.
    pub fn can_advance(&self) -> bool {
        self.stopped.is_none() && !self.load.waiting
    }

    /// Offsets that could be read now. Those that are read and wait for a flush are not among them.
    pub fn backlog(&self) -> i64 {
        let unread = || Some(self.log_end?.saturating_sub(self.read?.max(self.log_start?)));
        unread().filter(|_| self.can_advance() && !self.load.at_end).unwrap_or(0).max(0)
    }
}
