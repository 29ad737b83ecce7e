//! One owned partition. Whatever goes wrong, it drops what it holds, rests, and recovers from the ledger.

use s3sink_api::report::{PartitionReport, Problem, Reason, Stop};

use super::batch::rest_failed_spool;
use super::commit::Committer;
use super::context::{Context, Owner, Pending, Purpose};
use super::exit::Exit;
use super::feed::Feed;
use super::ledger::TopicId;
use super::load::Intake;
use super::message::{Command, Input, Lane, PartitionId, Reply, StreamId, Time};
use super::recovery::Recovery;
use super::run::Run;
use crate::fault::Fault;

const FIRST_REST_MS: u64 = 200;
/// Also how often a stopped partition looks whether its cause is gone.
const LONGEST_REST_MS: u64 = 15_000;

pub(super) struct Partition {
    pub id: PartitionId,
    owner: Owner,
    phase: Phase,
    committer: Committer,
    intake: Intake,
    leave_by_ms: Option<u64>,
    stored: Option<i64>,
    /// When the oldest record that was dropped, and is still not stored, had been read.
    dropped_since: Option<Time>,
    stop: Option<Stop>,
    trouble: Option<Problem>,
    /// Whether it arose while publishing, so that only publishing shows that it is over.
    is_trouble_in_batch: bool,
    /// Exits since the last published object.
    exits: u32,
    /// Whether all that is declared was published when the partition last ran.
    is_whole: bool,
}

enum Phase {
    Resting { until_ms: u64 },
    Recovering(Box<Recovery>),
    Running(Box<Run>),
    Released,
}

impl Partition {
    pub fn new(id: PartitionId, context: &mut Context) -> Self {
        Self {
            id,
            owner: Owner { partition: context.next_id(), attempt: 0 },
            phase: Phase::Resting { until_ms: 0 },
            committer: Committer::default(),
            intake: Intake::default(),
            leave_by_ms: None,
            stored: None,
            dropped_since: None,
            stop: None,
            trouble: None,
            is_trouble_in_batch: false,
            exits: 0,
            is_whole: false,
        }
    }

    pub fn serial(&self) -> u64 {
        self.owner.partition
    }

    pub fn is_released(&self) -> bool {
        matches!(self.phase, Phase::Released)
    }

    pub fn run(&self) -> Option<&Run> {
        if let Phase::Running(run) = &self.phase { Some(run) } else { None }
    }

    pub fn run_mut(&mut self) -> Option<&mut Run> {
        if let Phase::Running(run) = &mut self.phase { Some(run) } else { None }
    }

    pub fn feed(&self) -> Option<&Feed> {
        self.run().map(|run| &run.feed)
    }

    pub fn leave_by(&mut self, deadline_ms: u64) {
        self.leave_by_ms = Some(self.leave_by_ms.map_or(deadline_ms, |earlier| earlier.min(deadline_ms)));
    }

    pub fn release(&mut self, context: &mut Context) {
        if !self.is_released() {
            self.enter(Phase::Released, context);
            let is_settled = self.is_whole && self.committer.has_succeeded();
            context.commands.push(Command::Released { partition: self.id.clone(), is_settled });
        }
    }

    pub fn accept(&mut self, stream: StreamId, input: Input, context: &mut Context) -> Option<Lane> {
        self.intake.note(&input, self.stored);
        let feed = &mut self.run_mut()?.feed;
        feed.accept(stream, input, context.now.steady_ms).then(|| feed.lane())
    }

    pub fn on_topic_id(&mut self, id: &TopicId, context: &mut Context) {
        if self.run().is_some_and(|run| run.publisher.ledger.topic_id != *id) {
            tracing::warn!(partition = %self.id, %id, "the topic was re-created");
            self.exit(Exit::Recover, context);
        }
    }

    pub fn on_reply(&mut self, pending: &Pending, result: Result<Reply, Fault>, context: &mut Context) {
        context.owner = self.owner;
        let outcome = match (pending.purpose, &mut self.phase, result) {
            (Purpose::Commit, _, result) => {
                return self.committer.on_reply(result.err(), self.leave_by_ms.is_some(), context);
            }
            _ if pending.owner.attempt != self.owner.attempt => return,
            (_, _, Err(fault)) => Err(fault.into()),
            (Purpose::Batch(id, step), Phase::Running(run), Ok(reply)) => run.on_reply(id, step, reply, context),
            (purpose, Phase::Recovering(recovery), Ok(reply)) => recovery.on_reply(purpose, reply, context),
            _ => Ok(()),
        };
        if let Err(exit) = outcome {
            self.exit(exit, context);
        }
    }

    pub fn advance(&mut self, context: &mut Context) {
        context.owner = self.owner;
        let (now_ms, is_leaving) = (context.now.steady_ms, self.leave_by_ms.is_some());
        if let Err(exit) = self.advance_phase(is_leaving, context) {
            self.exit(exit, context);
        }
        self.committer.advance(context);
        let is_at_work = self.run().is_some() || (matches!(self.phase, Phase::Recovering(_)) && !self.is_whole);
        let is_done = !is_at_work && self.committer.is_idle();
        if self.leave_by_ms.is_some_and(|deadline_ms| is_done || now_ms >= deadline_ms) {
            self.release(context);
        }
    }

    pub fn collect(&mut self, is_inbox_full: bool, context: &mut Context) {
        context.owner = self.owner;
        if let Some(run) = self.run_mut() {
            run.collect(is_inbox_full, context);
        }
    }

    fn advance_phase(&mut self, is_leaving: bool, context: &mut Context) -> Result<(), Exit> {
        // A partition that is leaving still finds out whether its head is published, but does not try again.
        let is_rested = matches!(self.phase, Phase::Resting { until_ms } if context.now.steady_ms >= until_ms);
        if is_rested && (!is_leaving || self.owner.attempt == 0) {
            self.phase = Phase::Recovering(Box::new(Recovery::new(self.id.clone(), None)));
        }
        if let Phase::Recovering(recovery) = &mut self.phase
            && !(is_leaving && self.is_whole)
            && let Some(mut run) = recovery.advance(context)?
        {
            run.is_overdue = self.trouble.is_some() && self.is_trouble_in_batch;
            self.phase = Phase::Running(Box::new(run));
        }
        let Phase::Running(run) = &mut self.phase else { return Ok(()) };
        if is_leaving {
            run.leave(context);
        }
        let outcome = run.advance(context);

        if let Some(commit) = run.commit.take() {
            self.committer.want(commit);
        }
        if run.is_flowing() {
            self.committer.refresh(context.now.steady_ms, || run.publisher.ledger.commit());
        }
        self.stored = run.stored().or(self.stored);
        if std::mem::take(&mut run.has_published) {
            (self.exits, self.trouble, self.dropped_since) = (0, None, None);
        }
        if run.has_caught_up() && run.is_flowing() {
            (self.exits, self.dropped_since) = (0, None);
        }
        if run.is_flowing() && (self.stop.is_some() || self.trouble.is_some()) {
            self.trouble.take_if(|_| !self.is_trouble_in_batch || run.has_caught_up());
            let is_at_record = |stop: &Stop| {
                [Reason::BadRecord, Reason::Tombstone].iter().any(|reason| stop.reason == reason.to_string())
                    && stop.offset >= Some(run.feed.position())
                    && !run.has_caught_up()
            };
            if self.stop.take_if(|stop| !is_at_record(stop)).is_some() {
                tracing::info!(partition = %self.id, "the partition goes on");
            }
        }
        outcome
    }

    fn exit(&mut self, exit: Exit, context: &mut Context) {
        let (partition, now) = (&self.id, context.now.timestamp());
        let backoff_ms = (FIRST_REST_MS << self.exits.min(16)).min(LONGEST_REST_MS);
        self.exits = self.exits.saturating_add(1);
        let phase = match exit {
            Exit::Replayed(replayed) => Phase::Recovering(Box::new(Recovery::new(self.id.clone(), Some(replayed)))),
            Exit::Recover => Phase::Resting { until_ms: context.after_about(backoff_ms - FIRST_REST_MS) },
            Exit::Trouble(fault) if fault.reason == Reason::SpoolFailed => {
                rest_failed_spool(&fault, context);
                Phase::Resting { until_ms: 0 }
            }
            Exit::Trouble(fault) => {
                tracing::warn!(%partition, reason = %fault.reason, %fault, "the partition waits, and will read again what is not stored");
                self.is_trouble_in_batch = self.run().is_some() || (self.is_trouble_in_batch && self.trouble.is_some());
                fault.record_in(&mut self.trouble, now);
                Phase::Resting { until_ms: context.after_about(backoff_ms) }
            }
            Exit::Stop(offset, Fault { reason, message }) => {
                // With these the sink has no ledger here, and so nothing to finish.
                self.is_whole |= matches!(reason, Reason::NoCommittedOffset | Reason::ForeignLedger);
                let reason = reason.to_string();
                let earlier = self.stop.as_ref().filter(|stop| stop.offset == offset && stop.reason == reason);
                if earlier.is_none() {
                    tracing::error!(
                        topic = &*partition.topic,
                        partition = partition.index,
                        offset,
                        reason,
                        cause = message,
                        "the partition is stopped"
                    );
                }
                let since = earlier.map_or(now, |stop| stop.since);
                (self.stop, self.trouble) = (Some(Stop { offset, reason, message, since }), None);
                Phase::Resting { until_ms: context.now.steady_ms + LONGEST_REST_MS }
            }
        };
        self.enter(phase, context);
    }

    fn enter(&mut self, phase: Phase, context: &mut Context) {
        self.owner.attempt += 1;
        context.owner = self.owner;
        self.dropped_since = self.unstored_since();
        if let Phase::Running(run) = std::mem::replace(&mut self.phase, phase) {
            self.is_whole = run.is_whole();
            run.abandon(context);
        }
    }

    fn unstored_since(&self) -> Option<Time> {
        let oldest = self.run().and_then(|run| run.batches().find(|batch| batch.summary.objects > 0));
        self.dropped_since.or(oldest.map(|batch| batch.opened))
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.trouble
            .iter()
            .chain(&self.committer.problem)
            .chain(self.run().and_then(|run| run.registry_problem.as_ref()))
    }

    pub fn report(&self) -> PartitionReport {
        PartitionReport {
            topic: self.id.topic.to_string(),
            partition: self.id.index,
            stored: self.stored,
            read: self.feed().map(Feed::position).max(self.stored).filter(|_| self.stored.is_some()),
            unstored_since: self.unstored_since().map(Time::timestamp),
            stopped: self.stop.clone(),
            load: self.intake.report(self.stored, self.unstored_since().is_some(), self.trouble.is_some()),
            ..PartitionReport::default()
        }
    }
}
