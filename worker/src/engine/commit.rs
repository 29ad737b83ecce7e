//! Keeping the group's offset in step with the ledger. Nothing's safety rests on it.

use s3sink_api::report::{Problem, Reason};

use super::context::{Context, Purpose};
use super::message::{Commit, KafkaRequest, Request};
use crate::fault::Fault;

const REFRESH_MS: u64 = 60_000;
const RETRY_MS: u64 = 1_000;
/// Commits are refused in every rebalance, so only a run of refusals is a problem.
const QUIET_FAILURES: u32 = 10;

#[derive(Default)]
pub(super) struct Committer {
    wanted: Option<Commit>,
    in_flight: Option<Commit>,
    refreshed_ms: u64,
    retry_at_ms: u64,
    failures: u32,
    pub problem: Option<Problem>,
}

impl Committer {
    pub fn want(&mut self, commit: Commit) {
        self.wanted = Some(commit).filter(|commit| self.in_flight.as_ref() != Some(commit));
    }

    /// Undoes whatever has happened to the group's offset meanwhile, such as an evicted worker's late commit.
    pub fn refresh(&mut self, now_ms: u64, current: impl FnOnce() -> Option<Commit>) {
        if now_ms >= self.refreshed_ms + REFRESH_MS && self.is_idle() {
            (self.wanted, self.refreshed_ms) = (current(), now_ms);
        }
    }

    pub fn is_idle(&self) -> bool {
        self.wanted.is_none() && self.in_flight.is_none()
    }

    pub fn has_succeeded(&self) -> bool {
        self.is_idle() && self.failures == 0
    }

    pub fn advance(&mut self, context: &mut Context) {
        if self.in_flight.is_none()
            && context.now.steady_ms >= self.retry_at_ms
            && let Some(commit) = self.wanted.take()
        {
            (self.in_flight, self.refreshed_ms) = (Some(commit.clone()), context.now.steady_ms);
            context.request(Purpose::Commit, Request::Kafka(KafkaRequest::Commit(commit)));
        }
    }

    /// A partition that is leaving soon gives up: its successor settles the same entry.
    pub fn on_reply(&mut self, fault: Option<Fault>, is_leaving: bool, context: &mut Context) {
        let commit = self.in_flight.take();
        let Some(fault) = fault else {
            (self.failures, self.problem) = (0, None);
            return;
        };
        self.failures += 1;
        self.retry_at_ms = context.after_about(if is_leaving { RETRY_MS / 2 } else { RETRY_MS });
        if self.failures >= QUIET_FAILURES || fault.reason == Reason::KafkaAuthorizationFailed {
            fault.record_in(&mut self.problem, context.now.timestamp());
        }
        if self.wanted.is_none() && !(is_leaving && self.failures >= QUIET_FAILURES) {
            self.wanted = commit;
        }
    }
}
