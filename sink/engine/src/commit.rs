//! Keeping the group's offset in step with the ledger. Nothing's safety rests on it.

use std::time::Duration;

use s3sink_api::report::Reason;
use s3sink_ledger::Fault;

use crate::context::Context;
use crate::incident::Incident;
use crate::message::{Attempt, ChainAnswer, Commit, KafkaRequest, Request};
use crate::time::Instant;

const REFRESH_AFTER: Duration = Duration::from_mins(1);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Commits are refused in every rebalance, so only a run of refusals is a problem.
const QUIET_FAILURES: u32 = 10;
/// The Kafka client sets a commit no deadline of its own.
const PATIENCE: Duration = Duration::from_mins(2);

pub(crate) struct Committer {
    pub attempt: Attempt,
    wanted: Option<Commit>,
    in_flight: Option<Commit>,
    refreshed_at: Instant,
    retry_at: Instant,
    failures: u32,
    pub incident: Option<Incident>,
}

impl Committer {
    pub fn new(attempt: Attempt) -> Self {
        let (refreshed_at, retry_at) = (Instant::START, Instant::START);
        Self { attempt, wanted: None, in_flight: None, refreshed_at, retry_at, failures: 0, incident: None }
    }

    pub fn want(&mut self, commit: Commit) {
        self.wanted = Some(commit).filter(|commit| self.in_flight.as_ref() != Some(commit));
    }

    /// Undoes whatever has happened to the group's offset meanwhile, such as an evicted worker's late commit.
    pub fn refresh(&mut self, now: Instant, current: impl FnOnce() -> Option<Commit>) {
        if now >= self.refreshed_at + REFRESH_AFTER && self.is_idle() {
            self.wanted = current();
            self.refreshed_at = now;
        }
    }

    pub fn is_idle(&self) -> bool {
        self.wanted.is_none() && self.in_flight.is_none()
    }

    pub fn has_succeeded(&self) -> bool {
        self.is_idle() && self.failures == 0
    }

    pub fn advance(&mut self, context: &mut Context) {
        let now = context.now;
        if self.in_flight.is_some() && self.incident.is_none() && now.steady >= self.refreshed_at + PATIENCE {
            let message = "Kafka has not answered a commit for minutes, so the group's lag looks larger than it is; \
                           check the group's coordinator";
            Incident::record(&mut self.incident, &Fault::new(Reason::NoProgress, message), now);
        }
        if self.in_flight.is_none()
            && now.steady >= self.retry_at
            && let Some(commit) = self.wanted.take()
        {
            self.in_flight = Some(commit.clone());
            self.refreshed_at = now.steady;
            let request = KafkaRequest::Commit(commit, self.attempt.responder(|()| ChainAnswer::Committed));
            context.ask(self.attempt, Request::Kafka(request));
        }
    }

    pub fn on_committed(&mut self) {
        self.in_flight = None;
        self.failures = 0;
        self.incident = None;
    }

    /// A partition that is leaving soon gives up: its successor settles the same entry.
    pub fn on_fault(&mut self, fault: &Fault, is_leaving: bool, context: &mut Context) {
        let commit = self.in_flight.take();
        self.failures += 1;
        self.retry_at = context.after_about(if is_leaving { RETRY_AFTER / 2 } else { RETRY_AFTER });
        if self.failures >= QUIET_FAILURES || fault.reason == Reason::KafkaAuthorizationFailed {
            Incident::record(&mut self.incident, fault, context.now);
        }
        if self.wanted.is_none() && !(is_leaving && self.failures >= QUIET_FAILURES) {
            self.wanted = commit;
        }
    }
}
