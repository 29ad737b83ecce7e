//! Why a partition stops until somebody removes the cause, and the words for each reason.
//!
//! A message names the cause and the fix. Each reason also has a section in `docs/runbook.md`.

use s3sink_api::report::Reason;
use s3sink_api::spec::SecretRef;
use s3sink_ledger::{Fault, Offset, PartitionId};

use crate::buffer::Rejection;

#[derive(Clone)]
pub(crate) struct Stop {
    /// `None` if the partition has no position yet, and in the stop of a whole batch until it reaches each partition.
    pub offset: Option<Offset>,
    pub fault: Fault,
}

impl Stop {
    /// Whether a request that fails in this way stops its partition. Other faults are waited out.
    pub fn is_caused_by(fault: &Fault) -> bool {
        matches!(fault.reason, Reason::NoCommittedOffset | Reason::UnreadableLedger)
    }

    /// Whether the sink has no ledger for the partition, and so nothing to finish.
    pub fn precedes_ledger(&self) -> bool {
        matches!(self.fault.reason, Reason::NoCommittedOffset | Reason::ForeignLedger)
    }

    /// Whether it is about an unfinished batch, and so begins for each partition where that does.
    pub fn is_for_batch(&self) -> bool {
        matches!(self.fault.reason, Reason::ForeignObject | Reason::ReplayMismatch | Reason::OffsetLoss)
    }

    /// Whether only reading the record at `offset` can show that the cause is gone.
    /// Any other stop is lifted as soon as recovery ends without finding it again.
    pub fn is_at_record(&self) -> bool {
        matches!(self.fault.reason, Reason::BadRecord | Reason::UnusableSchema | Reason::Tombstone)
    }

    pub fn rejected(offset: Offset, Rejection { reason, cause }: Rejection) -> Self {
        let fix = match reason {
            Reason::Tombstone => "is a tombstone; set errors.onTombstone, or list it in errors.skip".to_owned(),
            Reason::UnusableSchema => format!(
                "cannot be stored, nor can any other of its schema: {cause}; \
                 to keep them all as dead letters meanwhile, set errors.onBadRecord to DeadLetter"
            ),
            _ => format!("is bad: {cause}; list it in errors.skip, or set errors.onBadRecord to DeadLetter or Skip"),
        };
        Self::at(offset, reason, format!("the record at offset {offset} {fix}"))
    }

    pub fn offset_loss(position: Offset, log_start: Offset) -> Self {
        let message = format!(
            "offsets {position} to {} were deleted from Kafka before they were stored; \
             set errors.onOffsetLoss to Continue to go on without them",
            log_start.previous()
        );
        Self::at(position, Reason::OffsetLoss, message)
    }

    /// For every partition of a batch that they all share.
    pub fn offset_loss_in_batch(partition: &PartitionId, start: Offset, log_start: Offset) -> Self {
        let message = format!(
            "an unfinished batch needs offsets {start} to {} of {partition}, which were deleted from Kafka; \
             set errors.onOffsetLoss to Continue to go on without them",
            log_start.previous()
        );
        Self { offset: None, fault: Fault::new(Reason::OffsetLoss, message) }
    }

    pub fn other_scope(topic: &str) -> Self {
        let message = format!(
            "{topic} is stored with flush.scope: Topic, from which there is no way back; \
             set that scope again, or give the sink a new s3.prefix"
        );
        Self { offset: None, fault: Fault::new(Reason::UnreadableLedger, message) }
    }

    pub fn lacks_hash_key(entry: &str, SecretRef { name, key, .. }: &SecretRef) -> Self {
        let message = format!(
            "{entry} is unfinished, and hashes with the key {key} of the Secret {name}, which the sink no longer names; \
             have a hash step name that key until the partition runs again"
        );
        Self { offset: None, fault: Fault::new(Reason::UnreadableLedger, message) }
    }

    pub fn log_cut(position: Offset) -> Self {
        let message = format!(
            "Kafka's log was cut below offset {position}, so it may reuse offsets that are stored already; \
             suspend the sink and reset the group's offset to {position} or later to go on from there"
        );
        Self::at(position, Reason::LogTruncated, message)
    }

    pub fn beyond_log(position: Offset, log_end: Offset) -> Self {
        let message = format!(
            "the sink's position is {position}, but Kafka's log ends at {log_end}; \
             check the group's committed offset, and whether the log was cut"
        );
        Self::at(position, Reason::LogTruncated, message)
    }

    pub fn foreign_ledger(offset: Option<Offset>, key: &str, group_id: &str) -> Self {
        let message = format!(
            "{key} was written by the group {group_id:?}; give this sink its own s3.prefix, \
             or set s3.adopt to that group to go on with its ledger"
        );
        Self { offset, fault: Fault::new(Reason::ForeignLedger, message) }
    }

    pub fn adoption_waits(group_id: &str, members: usize) -> Self {
        let message = format!(
            "s3.adopt names the group {group_id:?}, which still has members ({members}); suspend or delete its sink"
        );
        Self { offset: None, fault: Fault::new(Reason::ForeignLedger, message) }
    }

    pub fn foreign_object(key: &str) -> Self {
        let message = format!("{key} exists, and this sink's batch did not write it; move that object away");
        Self { offset: None, fault: Fault::new(Reason::ForeignObject, message) }
    }

    pub fn replay_mismatch(key: &str) -> Self {
        let message = format!(
            "{key} cannot be finished as it was declared, because its records no longer decode or route as they did; \
             restore their schemas, or run the release that declared it, \
             or set errors.onOffsetLoss to Continue to go on without them"
        );
        Self { offset: None, fault: Fault::new(Reason::ReplayMismatch, message) }
    }

    fn at(offset: Offset, reason: Reason, message: String) -> Self {
        Self { offset: Some(offset), fault: Fault::new(reason, message) }
    }
}
