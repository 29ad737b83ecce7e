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

    /// As a report shows it. It keeps the time at which `earlier` began, if that had the same reason.
    pub fn problem(&self, earlier: Option<&Problem>, now: Timestamp) -> Problem {
        let reason = self.reason.to_string();
        let since = earlier.filter(|earlier| earlier.reason == reason).map_or(now, |earlier| earlier.since);
        Problem { reason, message: self.message.clone(), since }
    }

    /// Replaces the problem in `slot`.
    pub fn record_in(&self, slot: &mut Option<Problem>, now: Timestamp) {
        *slot = Some(self.problem(slot.as_ref(), now));
    }
}
