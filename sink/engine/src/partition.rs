//! One owned partition. Whatever goes wrong, it drops what it holds, rests, and recovers from the ledger.

mod health;
mod intake;
mod state;

use std::sync::Arc;
use std::time::Duration;

use s3sink_api::report::{Jump, PartitionReport, Reason};
use s3sink_ledger::{Fault, Offset, PartitionId, TopicId};

use self::health::Health;
use self::intake::Intake;
pub(crate) use self::state::State;
use crate::commit::Committer;
use crate::context::Context;
use crate::incident::Incident;
use crate::ingest::Ingest;
use crate::jumps::Unstored;
use crate::message::{Attempt, BatchAnswer, BatchId, Command, Input, Lane, PartitionSerial, RecoveryAnswer, StreamId};
use crate::recover::{Recovered, Recovery};
use crate::restart::{RecoveryHints, Restart};
use crate::stall::StallWatch;
use crate::time::{Instant, Time};

const FIRST_REST: Duration = Duration::from_millis(200);
/// Also how often a stopped partition looks whether its cause is gone.
const LONGEST_REST: Duration = Duration::from_secs(15);
const PRUNE_EVERY: Duration = Duration::from_hours(6);

pub(crate) struct Partition {
    pub id: PartitionId,
    pub state: State,
    attempt: Attempt,
    health: Health,
    stall: StallWatch,
    committer: Committer,
    intake: Intake,
    hints: RecoveryHints,
    /// By when it must be handed over, once it is revoked.
    deadline: Option<Instant>,
    stored: Option<Offset>,
    unstored: Option<Unstored>,
    /// The id of a topic of this name that is known to be deleted. Late word of it is no news.
    deleted_id: Option<TopicId>,
    jumps: Arc<[Jump]>,
    /// When it last got an answer, or had nothing to wait for.
    heard_at: Instant,
    /// When the oldest record that was dropped, and is still not stored, had been read.
    dropped_since: Option<Time>,
    /// Since the last published object.
    restarts: u32,
    /// The head may lack objects, as far as the partition knew when it last dropped what it held.
    may_need_replay: bool,
    prunes_at: Instant,
}

impl Partition {
    pub fn new(id: PartitionId, context: &mut Context) -> Self {
        Self {
            unstored: context.deletions.recall(&id, context.now.steady),
            id,
            state: State::Resting { until: Instant::START },
            attempt: Attempt { partition: PartitionSerial(context.next_id()), number: 0 },
            health: Health::default(),
            stall: StallWatch::default(),
            committer: Committer::default(),
            intake: Intake::default(),
            hints: RecoveryHints::default(),
            deadline: None,
            stored: None,
            deleted_id: None,
            jumps: Arc::default(),
            heard_at: context.now.steady,
            dropped_since: None,
            restarts: 0,
            may_need_replay: true,
            prunes_at: Instant::START,
        }
    }

    pub fn serial(&self) -> PartitionSerial {
        self.attempt.partition
    }

    pub fn is_released(&self) -> bool {
        matches!(self.state, State::Released)
    }

    pub fn is_stuck(&self) -> bool {
        self.stall.is_stuck
    }

    pub fn is_leaving(&self) -> bool {
        self.deadline.is_some()
    }

    pub fn leave_by(&mut self, deadline: Instant) {
        self.deadline = Some(self.deadline.map_or(deadline, |earlier| earlier.min(deadline)));
    }

    pub fn release(&mut self, context: &mut Context) {
        if self.is_released() {
            return;
        }
        self.drop_work(context);
        self.state = State::Released;
        // If the worker ends now, it will never learn whether the topic was deleted, so its exit code must tell.
        let is_topic_unknown = self.health.incident().is_some_and(|incident| incident.reason() == Reason::UnknownTopic);
        let may_be_lost = self.dropped_since.is_some() && is_topic_unknown;
        if let Some(unstored) = self.unstored.take() {
            context.deletions.remember(self.id.clone(), unstored, context.now.steady);
        }
        let is_settled = !self.may_need_replay && self.committer.has_succeeded() && !may_be_lost;
        context.commands.push(Command::Released { partition: self.id.clone(), is_settled });
    }

    /// Returns the lane, if the input is for the current reading.
    pub fn accept(&mut self, stream: StreamId, input: Input, now: Instant) -> Option<Lane> {
        self.intake.note(&input, self.stored);
        let feed = &mut self.state.pipeline_mut()?.reader.feed;
        feed.accept(stream, input, now).then(|| feed.lane())
    }

    /// `id` is what the topic's name stands for now, if anything.
    pub fn on_topic(&mut self, id: Option<&TopicId>, context: &mut Context) {
        if self.is_released() {
            return;
        }
        if self.state.pipeline().is_some_and(|pipeline| id.is_none_or(|id| !pipeline.writer.ledger.is_for(id))) {
            tracing::warn!(partition = %self.id, "the topic is deleted or has another id");
            self.restart(Restart::Afresh, context);
        }
        let is_news = id.is_none() || id != self.deleted_id.as_ref();
        if let Some(unstored) = self.unstored.take_if(|unstored| is_news && unstored.is_deleted(id)) {
            self.deleted_id = Some(unstored.topic_id);
            self.stored = None;
            self.dropped_since = None;
            self.jumps = Arc::default();
            self.health.lift_stop();
            context.deletions.count_as_lost(&self.id, unstored.offsets, context.now, &mut context.totals);
        }
    }

    pub fn on_log_end(&mut self, end: Offset) {
        if let Some(unstored) = &mut self.unstored {
            unstored.offsets.end = unstored.offsets.end.max(end);
        }
    }

    pub fn on_recovery_answer(&mut self, attempt: Attempt, answer: RecoveryAnswer, context: &mut Context) {
        let topic_id = if let RecoveryAnswer::Log(log) = &answer { Some(&log.topic_id) } else { None };
        if self.hear(attempt, topic_id, context)
            && let State::Recovering(recovery) = &mut self.state
            && let Err(restart) = recovery.on_answer(answer, context)
        {
            self.restart(restart, context);
        }
    }

    pub fn on_batch_answer(&mut self, attempt: Attempt, batch: BatchId, answer: BatchAnswer, context: &mut Context) {
        let topic_id = if let BatchAnswer::TopicChecked(id) = &answer { Some(id) } else { None };
        if !self.hear(attempt, topic_id, context) {
            return;
        }
        let outcome = match &mut self.state {
            State::Replaying(replay) => replay.on_answer(batch, answer, context),
            State::Ingesting(ingest) => ingest.on_answer(batch, answer, context),
            State::Resting { .. } | State::Recovering(_) | State::Released => Ok(()),
        };
        if let Err(restart) = outcome {
            self.restart(restart, context);
        }
    }

    pub fn on_fault(&mut self, attempt: Attempt, fault: Fault, context: &mut Context) {
        if self.hear(attempt, None, context) {
            self.restart(fault.into(), context);
        }
    }

    pub fn on_committed(&mut self) {
        self.committer.on_committed();
    }

    pub fn on_commit_fault(&mut self, fault: &Fault, context: &mut Context) {
        self.committer.on_fault(fault, self.deadline.is_some(), context);
    }

    /// Notes a reply, and the topic's id if it has one. Returns whether its attempt is still the current one.
    fn hear(&mut self, attempt: Attempt, topic_id: Option<&TopicId>, context: &mut Context) -> bool {
        if attempt != self.attempt {
            return false;
        }
        self.heard_at = context.now.steady;
        if topic_id.is_some() {
            self.on_topic(topic_id, context);
        }
        attempt == self.attempt
    }

    /// Does all that frees memory or needs none.
    pub fn advance(&mut self, context: &mut Context) {
        if let Err(restart) = self.advance_state(context) {
            self.restart(restart, context);
        }
        self.committer.advance(self.serial(), context);

        let work = self.state.pending_work(self.heard_at);
        if work.is_none() {
            self.heard_at = context.now.steady;
        }
        self.stall.watch(&self.id, work, context);

        let is_at_work = match self.state {
            State::Replaying(_) | State::Ingesting(_) => true,
            State::Recovering(_) => self.may_need_replay,
            State::Resting { .. } | State::Released => false,
        };
        let is_done = !is_at_work && self.committer.is_idle();
        if self.deadline.is_some_and(|deadline| is_done || context.now.steady >= deadline) {
            self.release(context);
        }
    }

    /// Takes more records.
    pub fn collect(&mut self, context: &mut Context) {
        match &mut self.state {
            State::Replaying(replay) => replay.collect(context),
            State::Ingesting(ingest) => ingest.collect(context),
            State::Resting { .. } | State::Recovering(_) | State::Released => {}
        }
    }

    fn advance_state(&mut self, context: &mut Context) -> Result<(), Restart> {
        self.advance_recovery(context)?;
        let outcome = match &mut self.state {
            State::Replaying(replay) => replay.advance(context),
            State::Ingesting(ingest) => ingest.advance(self.deadline, &mut self.committer, context),
            State::Resting { .. } | State::Recovering(_) | State::Released => return Ok(()),
        };
        self.note_position();
        self.note_progress(matches!(outcome, Err(Restart::Stop(_))), context);
        outcome
    }

    /// A partition that is leaving still finds out whether its head is published, but does not try again.
    fn advance_recovery(&mut self, context: &mut Context) -> Result<(), Restart> {
        let is_leaving = self.is_leaving();
        let is_rested = matches!(self.state, State::Resting { until } if context.now.steady >= until);
        if is_rested && (!is_leaving || self.attempt.number == 0) {
            self.state = self.new_recovery();
            self.heard_at = context.now.steady;
        }
        let State::Recovering(recovery) = &mut self.state else { return Ok(()) };
        if is_leaving && !self.may_need_replay {
            return Ok(());
        }
        match recovery.advance(context)? {
            None => {}
            Some(Recovered::Replay(replay)) => self.state = State::Replaying(replay),
            Some(Recovered::Ingest(resumption)) => {
                let is_rereading = self.health.has_failed_in_batch();
                let ingest = Ingest::new(*resumption, is_rereading, self.attempt, &mut self.committer, context);
                self.state = State::Ingesting(Box::new(ingest));
            }
        }
        Ok(())
    }

    /// Copies what must still be known after the pipeline is dropped.
    fn note_position(&mut self) {
        let Some(pipeline) = self.state.pipeline() else { return };
        let ledger = &pipeline.writer.ledger;
        if !Arc::ptr_eq(&self.jumps, &ledger.jumps) {
            self.jumps = ledger.jumps.clone();
        }
        let Some(stored) = self.state.stored() else { return };
        let known = self.unstored.take().filter(|known| !known.is_deleted(Some(&ledger.live_topic_id)));
        let end = known.map_or(Offset::ZERO, |known| known.offsets.end).max(pipeline.reader.position());
        self.stored = Some(stored);
        self.unstored = Some(Unstored { topic_id: ledger.live_topic_id.clone(), offsets: stored..end });
    }

    fn note_progress(&mut self, is_stopping: bool, context: &mut Context) {
        let now = context.now.steady;
        if self.state.pipeline_mut().is_some_and(|pipeline| pipeline.writer.take_has_published()) {
            self.prune_if_due(context);
            self.health.on_published();
            self.forget_restarts();
        }
        let State::Ingesting(ingest) = &self.state else { return };
        if !ingest.is_flowing() {
            return;
        }
        self.committer.refresh(now, || ingest.commit());
        if !is_stopping {
            self.health.on_flowing(&self.id, ingest.position(), ingest.has_caught_up());
        }
        if ingest.has_caught_up() {
            self.forget_restarts();
        }
    }

    fn prune_if_due(&mut self, context: &mut Context) {
        let State::Ingesting(ingest) = &self.state else { return };
        if context.now.steady >= self.prunes_at {
            self.prunes_at = context.now.steady + PRUNE_EVERY;
            context.commands.extend(ingest.pipeline.writer.ledger.pruning(&context.settings).map(Command::Prune));
        }
    }

    fn forget_restarts(&mut self) {
        self.restarts = 0;
        self.stall.fresh_starts = 0;
        self.dropped_since = None;
    }

    fn restart(&mut self, restart: Restart, context: &mut Context) {
        let backoff = (FIRST_REST * (1 << self.restarts.min(16))).min(LONGEST_REST);
        self.restarts = self.restarts.saturating_add(1);
        let is_in_batch = self.state.pipeline().is_some();
        self.drop_work(context);
        self.state = match restart {
            Restart::Afresh => {
                self.stall.fresh_starts = self.stall.fresh_starts.saturating_add(1);
                State::Resting { until: context.after_about(backoff - FIRST_REST) }
            }
            Restart::Replayed(outcome) => {
                let missed = self.hints.missed.take();
                self.hints = RecoveryHints { replayed: Some(outcome), missed, ..RecoveryHints::default() };
                self.new_recovery()
            }
            Restart::ReplayCrowdedOut => {
                self.hints.must_lead = true;
                self.new_recovery()
            }
            Restart::ReplayDiffered(token) => {
                self.hints.differing_token = Some(token);
                self.new_recovery()
            }
            Restart::Wait(fault) if fault.reason == Reason::SpoolFailed => {
                context.on_spool_failed(&fault);
                State::Resting { until: Instant::START }
            }
            Restart::Wait(fault) => {
                let partition = &self.id;
                tracing::warn!(%partition, reason = %fault.reason, %fault, "the partition waits; what is not stored is read again if Kafka still has it");
                self.hints.silent_replays += u32::from(fault.reason == Reason::NoProgress);
                self.health.wait(&fault, is_in_batch, context.now);
                State::Resting { until: context.after_about(backoff) }
            }
            Restart::Stop(stop) => {
                if stop.precedes_ledger() {
                    self.may_need_replay = false;
                }
                self.health.stop(&self.id, stop, context.now);
                self.stall.fresh_starts = 0;
                State::Resting { until: context.now.steady + LONGEST_REST }
            }
        };
    }

    /// Ends the attempt. The caller sets the next state.
    fn drop_work(&mut self, context: &mut Context) {
        self.attempt.number += 1;
        self.dropped_since = self.unstored_since();
        match &self.state {
            State::Replaying(_) => self.may_need_replay = true,
            State::Ingesting(ingest) => self.may_need_replay = ingest.has_unfinished_entry(),
            State::Resting { .. } | State::Recovering(_) | State::Released => {}
        }
        if let Some(pipeline) = self.state.pipeline_mut() {
            self.hints.missed = pipeline.missed();
            pipeline.abandon(context);
        }
    }

    fn new_recovery(&self) -> State {
        State::Recovering(Box::new(Recovery::new(self.id.clone(), self.hints.clone(), self.attempt)))
    }

    fn unstored_since(&self) -> Option<Time> {
        let batches = self.state.pipeline().into_iter().flat_map(|pipeline| pipeline.batches());
        let mut opened = batches.filter(|batch| batch.summary.objects > 0).map(|batch| batch.opened);
        self.dropped_since.or(opened.next())
    }

    pub fn jumps(&self) -> &[Jump] {
        &self.jumps
    }

    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        let registry = self.state.pipeline().and_then(|pipeline| pipeline.reader.registry_incident.as_ref());
        [self.health.incident(), self.committer.incident.as_ref(), self.stall.incident.as_ref(), registry]
            .into_iter()
            .flatten()
    }

    pub fn report(&self) -> PartitionReport {
        let position = self.state.pipeline().map(|pipeline| pipeline.reader.position());
        let unstored_since = self.unstored_since();
        PartitionReport {
            topic: self.id.topic.to_string(),
            partition: self.id.index,
            stored: self.stored.map(|stored| stored.0),
            read: self.stored.map(|stored| position.unwrap_or(stored).max(stored).0),
            unstored_since: unstored_since.map(Time::timestamp),
            stopped: self.health.report_stop(),
            replaying: matches!(self.state, State::Replaying(_)),
            load: self.intake.report(self.stored, unstored_since.is_some(), self.health.incident().is_some()),
            ..PartitionReport::default()
        }
    }
}
