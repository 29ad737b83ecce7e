//! What a partition shows of itself.

use std::time::Duration;

use jiff::Timestamp;
use s3sink_api::report::{Holdup, Jump, PartitionReport};

use super::Partition;
use crate::incident::Incident;
use crate::reader::PartitionReader;
use crate::time::Time;

/// The log's end at a later sample than this may only be on its way.
const DELIVERY_MS: i64 = 5_000;
/// Several samples in a row have lacked the partition by then.
const SAMPLE_PATIENCE: Duration = Duration::from_secs(45);

impl Partition {
    pub fn jumps(&self) -> &[Jump] {
        &self.jumps
    }

    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        let registry = self.state.reading().and_then(|reading| reading.reader.registry_incident.as_ref());
        [self.health.incident(), self.committer.incident.as_ref(), self.stall.incident.as_ref(), registry]
            .into_iter()
            .flatten()
    }

    /// `held_since` is when the oldest batch with its records opened, and `replay` its reader in a replay.
    pub fn report(&self, held_since: Option<Time>, replay: Option<Option<&PartitionReader>>) -> PartitionReport {
        let reader = self.state.reading().map(|reading| &reading.reader).or(replay.flatten());
        let unstored_since = self.dropped_since.or(held_since);
        PartitionReport {
            topic: self.id.topic.to_string(),
            partition: self.id.index,
            stored: self.stored.map(|stored| stored.0),
            read: self.stored.map(|stored| reader.map_or(stored, PartitionReader::position).max(stored).0),
            unstored_since: unstored_since.map(Time::timestamp),
            stopped: self.health.report_stop(),
            replaying: replay.is_some(),
            load: self.intake.report(self.stored, unstored_since.is_some(), self.health.incident().is_some()),
            through: self.through_ms.and_then(|ms| Timestamp::from_millisecond(ms).ok()),
            ..PartitionReport::default()
        }
    }

    /// What keeps `through` from advancing with the next flush.
    pub fn holdup(&self, now: Time) -> Option<Holdup> {
        if self.health.is_stopped() {
            return Some(Holdup::Stopped);
        }
        let reading = self.state.reading().filter(|reading| now.steady < reading.sampled_at + SAMPLE_PATIENCE);
        let Some(reading) = reading.filter(|_| self.incidents().next().is_none()) else { return Some(Holdup::Waiting) };
        // A reader of committed records is told that the log ends where an open transaction begins.
        let is_at_end = self.intake.is_at_end() && !reading.reader.has_work();
        (reading.samples.had_passed(reading.reader.position(), now.wall_ms - DELIVERY_MS)).then_some(if is_at_end {
            Holdup::OpenTransaction
        } else {
            Holdup::Backlog
        })
    }
}
