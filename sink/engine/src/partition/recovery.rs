//! The steps of recovery that each partition takes by itself.

use s3sink_api::spec::Scope;
use s3sink_ledger::Kind;

use super::{Partition, State};
use crate::batch::BatchRange;
use crate::context::Context;
use crate::jumps::announce;
use crate::message::{ChainAnswer, KafkaRequest, LogState, Request};
use crate::reading::Reading;
use crate::recover::RecoveredState;
use crate::restart::Restart;
use crate::stop::Stop;
use crate::writer::{Ledger, LedgerWriter};

impl Partition {
    /// A partition that is leaving still finds out whether its last entry is published, but does not try again.
    pub fn recover_if_rested(&mut self, context: &mut Context) {
        let is_rested = matches!(self.state, State::Resting { until } if context.now.steady >= until);
        if is_rested && (!self.is_leaving() || self.is_first_try) {
            self.begin_recovery(context);
        }
    }

    /// Whether an answer about its log is due for this attempt.
    pub fn awaits_log(&self, id: u64) -> bool {
        self.attempt.id == id && matches!(self.state, State::AskingLog | State::ConfirmingEnd(_))
    }

    /// The first answer of a recovery.
    pub fn on_log(&mut self, log: LogState, context: &Context) {
        self.heard_at = context.now.steady;
        self.state = State::NeedsHead { log, since: context.now.steady };
    }

    /// Finds the partition in a head that was read after its log. Gives the entry that it now waits for, if any.
    pub fn place(
        &mut self,
        log: LogState,
        ledger: &mut Ledger,
        writer: &mut LedgerWriter,
        context: &mut Context,
    ) -> Option<u64> {
        let index = self.id.index;
        match ledger.declared(index) {
            None if ledger.is_shared() && !ledger.file.began_in_topic_scope() => {
                let Some((_, position)) = self.hints.closed.clone().filter(|(id, _)| *id == ledger.live_topic_id)
                else {
                    self.hints.begun_with_id = Some(ledger.topic_id.clone());
                    self.state = State::ChangingChain;
                    return None;
                };
                ledger.news.inherited.insert(index, position);
            }
            Some(position) if position.kind == Kind::Closed => {
                self.may_need_replay = false;
                if context.settings.scope == Scope::Topic {
                    self.hints.closed = Some((ledger.live_topic_id.clone(), position.clone()));
                    self.state = State::ChangingChain;
                } else {
                    self.restart(Stop::other_scope(&self.id.topic).into(), false, 1.0, context);
                }
                return None;
            }
            _ => {}
        }
        self.note_jumps(ledger);
        if let Some(entry) = ledger.unfinished_entry(index) {
            let state = RecoveredState::new(&self.id, ledger, &log, &self.hints, &context.settings);
            match state.replayed().map(|(outcome, _)| outcome.shortfall.is_empty()) {
                // Only the entry that notes the shortfall may call it finished.
                Some(false) => {}
                None if !state.is_committed() && !ledger.news.finished.contains(&entry) => {
                    self.state = State::Repairing(log, entry);
                    return Some(entry);
                }
                _ => drop(ledger.news.finished.insert(entry)),
            }
        }
        self.confirm_end(log, ledger, writer, context);
        None
    }

    /// Call it once the partition's last entry is finished.
    pub fn confirm_end(
        &mut self,
        log: LogState,
        ledger: &mut Ledger,
        writer: &mut LedgerWriter,
        context: &mut Context,
    ) {
        if RecoveredState::new(&self.id, ledger, &log, &self.hints, &context.settings).position() <= log.end {
            return self.resume(&log, ledger, writer, context);
        }
        self.ask_for_log(context);
        self.state = State::ConfirmingEnd(log);
    }

    pub fn resume(&mut self, log: &LogState, ledger: &mut Ledger, writer: &mut LedgerWriter, context: &mut Context) {
        let index = self.id.index;
        let mut resumption = RecoveredState::new(&self.id, ledger, log, &self.hints, &context.settings).resume(context);
        if let Some(jump) = resumption.ignored_reset.take() {
            announce(&jump, 0, &mut context.totals);
            ledger.news.ignored_resets.insert(index, jump);
            self.note_jumps(ledger);
        }
        if resumption.needs_commit
            && let Some(commit) = ledger.commit(index)
        {
            self.committer.want(commit);
        }
        let declared_end = ledger.position(index).map(|position| position.next);
        let from = resumption.markers.last().map(|marker| marker.end).or(declared_end).unwrap_or_default();
        if !ledger.is_shared() && context.settings.scope == Scope::Topic && resumption.ending.is_none() {
            resumption.markers.push(BatchRange::new(Kind::Closed, from, from));
            resumption.ending = Some(Restart::Afresh);
        }
        let reading = Reading::new(index, from, resumption, self.health.has_failed_in_batch(), ledger, writer, context);
        self.state = State::Ingesting(Box::new(reading));
        self.heard_at = context.now.steady;
    }

    pub(super) fn begin_recovery(&mut self, context: &mut Context) {
        self.ask_for_log(context);
        self.state = State::AskingLog;
    }

    fn ask_for_log(&mut self, context: &mut Context) {
        (self.attempt.id, self.heard_at) = (context.next_id(), context.now.steady);
        let request = KafkaRequest::Log(self.id.clone(), self.attempt.responder(ChainAnswer::Log));
        context.ask(self.attempt, Request::Kafka(request));
    }
}
