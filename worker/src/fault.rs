//! The one error type that crosses the worker's layers.

use jiff::Timestamp;
use s3sink_api::report::{Problem, Reason};

/// Something that keeps records from being stored. The message names the cause and the fix, and never a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub reason: Reason,
    pub message: String,
}

impl Fault {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// Replaces the problem in `slot`. One that lasts keeps the time at which it began.
    pub fn record_in(&self, slot: &mut Option<Problem>, now: Timestamp) {
        let reason = self.reason.to_string();
        let since = slot.as_ref().filter(|problem| problem.reason == reason).map_or(now, |problem| problem.since);
        *slot = Some(Problem { reason, message: self.message.clone(), since });
    }
}
