//! One owned partition. Whatever goes wrong, it drops what it holds, rests, and recovers from the ledger.
//!
//! What it shares with the other partitions of its ledger is in its chain.

mod health;
mod intake;
mod list;
mod recovery;
mod report;
mod state;

use std::time::Duration;

use s3sink_api::report::{Jump, Reason};
use s3sink_ledger::{Offset, PartitionId, TopicId};

use self::health::Health;
use self::intake::Intake;
pub(crate) use self::list::Partitions;
pub(crate) use self::state::State;
use crate::commit::Committer;
use crate::context::Context;
use crate::jumps::Unstored;
use crate::message::{Attempt, ChainSerial, Command, Input};
use crate::restart::{RecoveryHints, Restart};
use crate::stall::{PendingWork, StallWatch};
use crate::time::{Instant, Time};
use crate::writer::Ledger;

const FIRST_REST: Duration = Duration::from_millis(200);
/// Also how often a stopped partition looks whether its cause is gone.
const LONGEST_REST: Duration = Duration::from_secs(15);

pub(crate) struct Partition {
    pub id: PartitionId,
    pub state: State,
    /// That of its latest question about its log.
    pub attempt: Attempt,
    pub committer: Committer,
    pub hints: RecoveryHints,
    /// By when it must be handed over, once it is revoked.
    pub deadline: Option<Instant>,
    /// When it last got an answer, or had nothing to wait for.
    pub heard_at: Instant,
    /// When the oldest record that was dropped, and is still not stored, had been read.
    pub dropped_since: Option<Time>,
    /// Its last entry may lack objects, as far as the partition knew when it last dropped what it held.
    pub may_need_replay: bool,
    /// It is in its chain's list of those that have work.
    pub is_awake: bool,
    health: Health,
    stall: StallWatch,
    intake: Intake,
    stored: Option<Offset>,
    through_ms: Option<i64>,
    unstored: Option<Unstored>,
    /// The id of a topic of this name that is known to be deleted. Late word of it is no news.
    deleted_id: Option<TopicId>,
    jumps: Vec<Jump>,
    /// Since the last published object.
    restarts: u32,
    is_first_try: bool,
}

impl Partition {
    pub fn new(id: PartitionId, chain: ChainSerial, context: &mut Context) -> Self {
        Self {
            unstored: context.deletions.recall(&id, context.now.steady),
            state: State::Resting { until: Instant::START },
            attempt: context.new_attempt(chain, Some(id.index)),
            committer: Committer::new(context.new_attempt(chain, Some(id.index))),
            id,
            hints: RecoveryHints::default(),
            deadline: None,
            heard_at: context.now.steady,
            dropped_since: None,
            may_need_replay: true,
            is_awake: false,
            health: Health::default(),
            stall: StallWatch::default(),
            intake: Intake::default(),
            stored: None,
            through_ms: None,
            deleted_id: None,
            jumps: Vec::new(),
            restarts: 0,
            is_first_try: true,
        }
    }

    /// It recovers anew in another chain, and keeps what it has to report.
    pub fn join(&mut self, chain: ChainSerial, context: &mut Context) {
        self.attempt = context.new_attempt(chain, Some(self.id.index));
        self.committer = Committer::new(context.new_attempt(chain, Some(self.id.index)));
        self.state = State::Resting { until: Instant::START };
        (self.is_awake, self.is_first_try, self.hints.replayed) = (false, true, None);
    }

    pub fn is_stuck(&self) -> bool {
        self.stall.is_stuck
    }

    pub fn is_leaving(&self) -> bool {
        self.deadline.is_some()
    }

    /// Whether it has nothing to do before Kafka delivers, its batch is published, or a second has passed.
    pub fn may_sleep(&self) -> bool {
        let is_idle = self.state.reading().is_some_and(|reading| reading.is_flowing() && reading.reader.feed.is_idle());
        is_idle && self.committer.is_idle() && !self.is_leaving()
    }

    pub fn leave_by(&mut self, deadline: Instant) {
        self.deadline = Some(self.deadline.map_or(deadline, |earlier| earlier.min(deadline)));
    }

    /// Whether it has finished its handover, or has run out of time for that.
    pub fn is_due_for_release(&self, now: Instant) -> bool {
        let is_at_work = self.state.reading().is_some() || (self.state.is_recovering() && self.may_need_replay);
        self.deadline.is_some_and(|deadline| now >= deadline || (!is_at_work && self.committer.is_idle()))
    }

    /// The chain has dropped its work.
    pub fn release(&mut self, context: &mut Context) {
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

    pub fn on_input(&mut self, input: &Input, now: Instant) {
        self.intake.note(input, self.stored);
        if !self.is_awake {
            self.heard_at = now;
        }
    }

    /// `id` is what the topic's name stands for now, if anything.
    pub fn on_topic(&mut self, id: Option<&TopicId>, context: &mut Context) {
        let is_news = id.is_none() || id != self.deleted_id.as_ref();
        if let Some(unstored) = self.unstored.take_if(|unstored| is_news && unstored.is_deleted(id)) {
            self.deleted_id = Some(unstored.topic_id);
            (self.stored, self.through_ms, self.dropped_since) = (None, None, None);
            self.jumps.clear();
            self.health.lift_stop();
            context.deletions.count_as_lost(&self.id, unstored.offsets, context.now, &mut context.totals);
        }
    }

    pub fn on_log_end(&mut self, end: Offset) {
        if let Some(unstored) = &mut self.unstored {
            unstored.offsets.end = unstored.offsets.end.max(end);
        }
    }

    /// Copies what must still be known after its work is dropped. Everything before `stored` is in the bucket.
    pub fn note_position(&mut self, stored: Offset, read: Offset, ledger: &Ledger) {
        let known = self.unstored.take().filter(|known| !known.is_deleted(Some(&ledger.live_topic_id)));
        let end = known.map_or(Offset::ZERO, |known| known.offsets.end).max(read);
        self.stored = Some(stored);
        self.through_ms = ledger.through_ms(self.id.index);
        self.unstored = Some(Unstored { topic_id: ledger.live_topic_id.clone(), offsets: stored..end });
    }

    pub fn note_jumps(&mut self, ledger: &Ledger) {
        self.jumps = ledger.jumps(self.id.index, None);
    }

    /// Objects with its records have been published.
    pub fn on_published(&mut self) {
        self.health.on_published();
        self.forget_restarts();
    }

    /// For a partition that takes records at `position`.
    pub fn on_flowing(&mut self, position: Offset, has_caught_up: bool, ledger: &Ledger, now: Instant) {
        self.committer.refresh(now, || ledger.commit(self.id.index));
        self.health.on_flowing(&self.id, position, has_caught_up);
        if has_caught_up {
            self.forget_restarts();
        }
    }

    pub fn watch(&mut self, work: Option<PendingWork>, context: &Context) {
        if work.is_none() {
            self.heard_at = context.now.steady;
        }
        self.stall.watch(&self.id, work, context);
    }

    fn forget_restarts(&mut self) {
        self.restarts = 0;
        self.stall.fresh_starts = 0;
        self.dropped_since = None;
    }

    /// The chain has dropped its work. It rests for this share of its backoff, which those that fail together have alike.
    pub fn restart(&mut self, restart: Restart, is_in_batch: bool, share: f64, context: &mut Context) {
        let backoff = (FIRST_REST * (1 << self.restarts.min(16))).min(LONGEST_REST);
        (self.restarts, self.is_first_try) = (self.restarts.saturating_add(1), false);
        let rest = match restart {
            Restart::Afresh => {
                self.stall.fresh_starts = self.stall.fresh_starts.saturating_add(1);
                (backoff - FIRST_REST).mul_f64(share)
            }
            Restart::Replayed(outcome) => {
                let replayed = Some((outcome, self.stored.unwrap_or_default()));
                let RecoveryHints { missed, closed, begun_with_id, .. } = std::mem::take(&mut self.hints);
                self.hints = RecoveryHints { replayed, missed, closed, begun_with_id, ..RecoveryHints::default() };
                return self.begin_recovery(context);
            }
            Restart::ReplayCrowdedOut => {
                self.hints.must_lead = true;
                return self.begin_recovery(context);
            }
            Restart::ReplayDiffered(token) => {
                self.hints.differing_token = Some(token);
                return self.begin_recovery(context);
            }
            Restart::Wait(fault) if fault.reason == Reason::SpoolFailed => {
                context.on_spool_failed(&fault);
                Duration::ZERO
            }
            Restart::Wait(fault) => {
                let partition = &self.id;
                tracing::warn!(%partition, reason = %fault.reason, %fault, "the partition waits; what is not stored is read again if Kafka still has it");
                self.hints.silent_replays += u32::from(fault.reason == Reason::NoProgress);
                self.health.wait(&fault, is_in_batch, context.now);
                backoff.mul_f64(share)
            }
            Restart::Stop(mut stop) => {
                if stop.precedes_ledger() {
                    self.may_need_replay = false;
                }
                stop.offset = stop.offset.or(self.stored.filter(|_| stop.is_for_batch()));
                self.health.stop(&self.id, stop, context.now);
                self.stall.fresh_starts = 0;
                LONGEST_REST
            }
        };
        self.state = State::Resting { until: context.now.steady + rest };
    }
}
