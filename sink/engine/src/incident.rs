//! A fault that lasts, as the engine reports it.

use s3sink_api::report::{Problem, Reason};
use s3sink_ledger::Fault;

use crate::time::Time;

/// A report has its reason as text, so that any release can read it. The engine decides by the typed one.
pub(crate) struct Incident {
    reason: Reason,
    problem: Problem,
}

impl Incident {
    pub fn new(fault: &Fault, earlier: Option<&Self>, now: Time) -> Self {
        Self { reason: fault.reason, problem: fault.problem(earlier.map(Self::problem), now.timestamp()) }
    }

    /// Replaces the incident in `slot`.
    pub fn record(slot: &mut Option<Self>, fault: &Fault, now: Time) {
        *slot = Some(Self::new(fault, slot.as_ref(), now));
    }

    pub fn reason(&self) -> Reason {
        self.reason
    }

    pub fn problem(&self) -> &Problem {
        &self.problem
    }
}
