//! What a partition is doing.

use crate::message::LogState;
use crate::reading::Reading;
use crate::time::Instant;

/// Recovery takes the states from `AskingLog` to `ConfirmingEnd`, in that order. A restart leads from any state to a rest.
pub(crate) enum State {
    Resting {
        until: Instant,
    },
    AskingLog,
    /// Kafka has answered, and no look at the ledger has begun since.
    NeedsHead {
        log: LogState,
        since: Instant,
    },
    FindingHead(LogState),
    /// It waits for the entry with this number.
    Repairing(LogState, u64),
    /// The position is past the log's end as first read, which may only be because the log grew since.
    ConfirmingEnd(LogState),
    Ingesting(Box<Reading>),
    /// It goes to the chain of its own ledger, which must be closed, or from there to the topic's.
    ChangingChain,
    Released,
}

impl State {
    pub fn reading(&self) -> Option<&Reading> {
        if let Self::Ingesting(reading) = self { Some(reading) } else { None }
    }

    pub fn reading_mut(&mut self) -> Option<&mut Reading> {
        if let Self::Ingesting(reading) = self { Some(reading) } else { None }
    }

    /// Whether it goes by its position in the chain's head.
    pub fn is_placed(&self) -> bool {
        matches!(self, Self::Repairing(..) | Self::ConfirmingEnd(_) | Self::Ingesting(_))
    }

    pub fn needs_ledger(&self) -> bool {
        self.is_placed() || matches!(self, Self::FindingHead(_))
    }

    pub fn is_recovering(&self) -> bool {
        !matches!(self, Self::Resting { .. } | Self::Ingesting(_) | Self::Released)
    }

    pub fn waits_for(&self, entry: u64) -> bool {
        matches!(*self, Self::Repairing(_, number) if number == entry)
    }
}
