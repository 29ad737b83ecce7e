//! Telling the user that a partition's position moved over offsets that it did not read.

mod deletion;

use s3sink_api::report::{Jump, JumpReason, Totals};
use s3sink_ledger::{Offset, PartitionId};

pub(crate) use self::deletion::{Deletions, Unstored};
use crate::time::Time;

pub(crate) fn jump(partition: &PartitionId, reason: JumpReason, from: Offset, to: Offset, now: Time) -> Jump {
    let topic = partition.topic.to_string();
    Jump { topic, partition: partition.index, reason, from: from.0, to: to.0, at: now.timestamp() }
}

/// Logs a jump that has happened, and counts its `records` if they are a loss.
pub(crate) fn announce(jump: &Jump, records: u64, totals: &mut Totals) {
    let Jump { topic, partition, reason, .. } = jump;
    if JumpReason::LOSSES.contains(reason) {
        let total = totals.records_lost.entry(reason.to_string()).or_default();
        *total = total.saturating_add(records);
        tracing::error!(topic, partition, %reason, records, cause = %jump, "records will not be stored");
    } else if jump.is_notable() {
        tracing::warn!(topic, partition, %reason, cause = %jump, "a position was chosen");
    }
}
