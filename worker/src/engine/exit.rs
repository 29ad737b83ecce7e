//! The ways in which a partition drops what it holds, and the words for each.

use s3sink_api::report::Reason;

use super::message::Found;
use super::replay::Replayed;
use crate::buffer::Rejection;
use crate::fault::Fault;

pub(super) enum Exit {
    /// What the partition knew is out of date. It recovers at once.
    Recover,
    /// A replay is done. It recovers at once, knowing that.
    Replayed(Replayed),
    /// It is waited out.
    Trouble(Fault),
    /// The partition is stopped at this offset until the cause is gone.
    Stop(Option<i64>, Fault),
}

impl From<Fault> for Exit {
    fn from(fault: Fault) -> Self {
        match fault.reason {
            Reason::NoCommittedOffset | Reason::UnreadableLedger => Self::Stop(None, fault),
            _ => Self::Trouble(fault),
        }
    }
}

impl Exit {
    pub fn rejected(offset: i64, Rejection { reason, cause }: Rejection) -> Self {
        let fix = match reason {
            Reason::Tombstone => "is a tombstone; set errors.onTombstone, or list it in errors.skip".to_owned(),
            _ => format!("is bad: {cause}; list it in errors.skip, or set errors.onBadRecord to DeadLetter or Skip"),
        };
        Self::stop(offset, reason, format!("the record at offset {offset} {fix}"))
    }

    pub fn offset_loss(position: i64, log_start: i64) -> Self {
        let message = format!(
            "offsets {position} to {} were deleted from Kafka before they were stored; \
             set errors.onOffsetLoss to Continue to go on without them",
            log_start - 1
        );
        Self::stop(position, Reason::OffsetLoss, message)
    }

    pub fn log_cut(position: i64) -> Self {
        let message = format!(
            "Kafka's log was cut below offset {position}, so it may reuse offsets that are stored already; \
             suspend the sink and reset the group's offset to {position} or later to go on from there"
        );
        Self::stop(position, Reason::LogTruncated, message)
    }

    pub fn beyond_log(position: i64, log_end: i64) -> Self {
        let message = format!(
            "the sink's position is {position}, but Kafka's log ends at {log_end}; \
             check the group's committed offset, and whether the log was cut"
        );
        Self::stop(position, Reason::LogTruncated, message)
    }

    pub fn foreign_ledger(offset: i64, key: &str, group_id: &str) -> Self {
        let message = format!(
            "{key} was written by the group {group_id:?}; give this sink its own s3.prefix, \
             or that kafka.groupId if it was renamed"
        );
        Self::stop(offset, Reason::ForeignLedger, message)
    }

    pub fn replay_mismatch(offset: i64, key: &str) -> Self {
        let message = format!(
            "{key} cannot be finished as it was declared, because its records no longer decode or route as they did; \
             restore their schemas, or set errors.onOffsetLoss to Continue to store what is left"
        );
        Self::stop(offset, Reason::ReplayMismatch, message)
    }

    /// Judges what is at an object's key. `Ok(true)`: the entry's own object.
    pub fn unless_foreign(found: &Found, token: &str, key: &str, offset: i64) -> Result<bool, Self> {
        match found {
            Found::Nothing => Ok(false),
            Found::Object(other) if other.as_deref() == Some(token) => Ok(true),
            Found::Object(_) => {
                let message = format!("{key} exists, and this sink's batch did not write it; move that object away");
                Err(Self::stop(offset, Reason::ForeignObject, message))
            }
        }
    }

    fn stop(offset: i64, reason: Reason, message: String) -> Self {
        Self::Stop(Some(offset), Fault::new(reason, message))
    }
}

/// The driver broke the contract of [`super::Request`].
pub(super) fn wrong_reply() -> ! {
    unreachable!("a request got a reply of the wrong kind")
}
