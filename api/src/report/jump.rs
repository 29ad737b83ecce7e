//! Positions that were chosen, and not reached by reading. `s3sink-ledger` stores them in types of its own.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A partition went on at `to`, where one might have expected `from`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Jump {
    pub topic: String,
    pub partition: i32,
    pub reason: JumpReason,
    pub from: i64,
    pub to: i64,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum JumpReason {
    /// The ledger began at the first record that Kafka had. `from` is 0 if the partition is newer than the sink's start.
    FirstRecord,
    /// The ledger began as `from: Latest` says. `from` is Kafka's first record.
    Latest,
    /// The ledger began as `from: Timestamp` says. `from` is Kafka's first record.
    Timestamp,
    /// The ledger began at the first record of a topic that replaces another. What that held at its end is not known.
    TopicRecreated,
    /// The ledger began at the group's offset. `from` is where `kafka.start` would have begun.
    GroupOffset,
    /// The same, but s3sink committed that offset, for a ledger that is not there.
    UnknownLedger,
    /// The group's offset was moved forward.
    OffsetMoved,
    /// Retention removed the offsets before they were read.
    OffsetLoss,
    /// A batch of these offsets was finished without some of its records.
    Shortfall,
    /// The topic was deleted before the offsets were stored.
    TopicDeleted,
    /// The group's offset was reset to `from`, and the ledger's position won.
    ResetIgnored,
    /// One of a newer release.
    #[default]
    #[serde(other)]
    Other,
}

impl JumpReason {
    /// The labels of `s3sink_records_lost_total`.
    pub const LOSSES: [Self; 4] = [Self::OffsetMoved, Self::OffsetLoss, Self::Shortfall, Self::TopicDeleted];
}

impl fmt::Display for JumpReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

impl Jump {
    /// Whether the sink's status shows it. A beginning that left nothing out is no news.
    pub fn is_notable(&self) -> bool {
        self.from != self.to || self.reason == JumpReason::TopicRecreated
    }
}

/// What happened, to follow the partition's name.
impl fmt::Display for Jump {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to, .. } = *self;
        let offsets = format!("offsets {from} to {}", to.saturating_sub(1));
        let why = match self.reason {
            JumpReason::FirstRecord if from < to => {
                return write!(
                    formatter,
                    "began at offset {to}, the first that Kafka had; {offsets} were deleted already"
                );
            }
            JumpReason::FirstRecord => return write!(formatter, "began at offset {to}, the first that Kafka had"),
            JumpReason::Latest => "as kafka.start.from is Latest",
            JumpReason::Timestamp => "as kafka.start.at says",
            JumpReason::TopicRecreated => "in a topic with another id than the first of its name",
            JumpReason::GroupOffset => "the group's committed offset",
            JumpReason::UnknownLedger => "which s3sink committed for a ledger that is elsewhere or deleted",
            JumpReason::OffsetMoved => {
                return write!(formatter, "{offsets} were passed over by moving the group's offset");
            }
            JumpReason::OffsetLoss => {
                return write!(formatter, "{offsets} were deleted from Kafka before they were read");
            }
            JumpReason::Shortfall => {
                return write!(formatter, "some records of {offsets} were gone when their batch was finished");
            }
            JumpReason::TopicDeleted => return write!(formatter, "the topic was deleted before {offsets} were stored"),
            JumpReason::ResetIgnored => {
                return write!(formatter, "a reset to offset {from} was ignored: the sink has got to {to} already");
            }
            JumpReason::Other => return write!(formatter, "went from offset {from} to {to}"),
        };
        write!(formatter, "began at offset {to}, {why}")?;
        if matches!(self.reason, JumpReason::GroupOffset | JumpReason::UnknownLedger) && from != to {
            write!(formatter, ", and not at {from}, where kafka.start would have begun")?;
        }
        if from < to { write!(formatter, "; {offsets} were passed over") } else { Ok(()) }
    }
}
