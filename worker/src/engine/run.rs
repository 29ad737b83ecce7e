//! A partition at work: records go from its feed into the open batch, and closed batches go to its publisher.

use s3sink_api::report::Problem;

use super::batch::{Batch, Stage};
use super::context::{Context, Step};
use super::exit::{Exit, wrong_reply};
use super::feed::Feed;
use super::ledger::Kind;
use super::message::{Commit, Input, Lane, Read, Reply, StreamId};
use super::publish::{Ledger, Publisher};
use super::replay::Replay;
use crate::buffer::{Buffer, Collected, FlushReason, Halt, Outcome, Rules, Task};

/// Closed batches that may wait for the store before the partition stops collecting.
const MAX_CLOSED: usize = 2;
/// How soon a position that moved without records, as past a transaction marker, is declared.
const DRIFT_MS: u64 = 10_000;
/// How long the records of a partition that cannot take them may keep the others out of a full inbox.
const INBOX_PATIENCE_MS: u64 = 2_000;
const SCHEMA_WAIT_MS: u64 = 50;

pub(super) struct Run {
    pub feed: Feed,
    pub open: Option<Batch>,
    pub publisher: Publisher,
    pub replay: Option<Replay>,
    /// Taken when everything collected has been published.
    ending: Option<Exit>,
    is_leaving: bool,
    /// The log diverged from what was read, and the ledger must say so after the last batch.
    is_cut: bool,
    /// The wall-clock time at which the open batch closes.
    alarm: Option<(i64, FlushReason)>,
    drifting_since_ms: Option<u64>,
    waits_until_ms: u64,
    pub registry_problem: Option<Problem>,
    /// For the partition to pick up.
    pub commit: Option<Commit>,
    pub has_published: bool,
    /// Records were dropped after a failure. They have waited once, so their batch closes when they are read again.
    pub is_overdue: bool,
    has_seen_end: bool,
    sweeps: bool,
}

impl Run {
    /// Declares `marks` first. Then it reads on, or takes `ending` if there is one.
    pub fn new(ledger: Ledger, marks: Vec<Batch>, ending: Option<Exit>, context: &mut Context) -> Self {
        let mut publisher = Publisher::new(ledger, false);
        publisher.queue.extend(marks);
        let feed = feed(&publisher.ledger, Lane::Main, publisher.end().unwrap_or_default(), &context.settings.rules);
        Self { ending, ..Self::with(feed, publisher) }
    }

    pub fn replaying(ledger: Ledger, replay: Replay, context: &mut Context) -> Self {
        let (batch, from) = replay.open_pass(&ledger, context);
        let feed = feed(&ledger, Lane::Replay, from, &replay.rules);
        Self { open: Some(batch), replay: Some(replay), ..Self::with(feed, Publisher::new(ledger, true)) }
    }

    fn with(feed: Feed, publisher: Publisher) -> Self {
        Self {
            feed,
            open: None,
            sweeps: publisher.ledger.head.is_some(),
            publisher,
            replay: None,
            ending: None,
            is_leaving: false,
            is_cut: false,
            alarm: None,
            drifting_since_ms: None,
            waits_until_ms: 0,
            registry_problem: None,
            commit: None,
            has_published: false,
            is_overdue: false,
            has_seen_end: false,
        }
    }

    pub fn settle(&mut self) {
        self.commit = self.publisher.ledger.commit();
    }

    /// Everything before this offset is in the bucket.
    pub fn stored(&self) -> Option<i64> {
        self.replay.as_ref().map(Replay::start).or(self.publisher.ledger.head.map(|head| head.end))
    }

    /// Whether records are being taken from the ledger's end.
    pub fn is_flowing(&self) -> bool {
        self.replay.is_none() && self.ending.is_none() && !self.has_marks()
    }

    /// Whether the log has been read to its end, and all of it is stored.
    pub fn has_caught_up(&self) -> bool {
        self.has_seen_end && self.batches().next().is_none()
    }

    /// Whether every batch that may be in the ledger is wholly published.
    pub fn is_whole(&self) -> bool {
        let is_declared = |batch: &Batch| matches!(batch.stage, Stage::Declaring(_) | Stage::Publishing(_));
        self.replay.is_none() && !self.batches().any(is_declared)
    }

    pub fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.publisher.queue.iter().chain(&self.open)
    }

    pub fn batches_mut(&mut self) -> impl Iterator<Item = &mut Batch> {
        self.publisher.queue.iter_mut().chain(&mut self.open)
    }

    pub fn leave(&mut self, context: &mut Context) {
        if !std::mem::replace(&mut self.is_leaving, true) && self.replay.is_none() {
            self.end_with(Exit::Recover, FlushReason::Release, context);
        }
    }

    pub fn abandon(mut self, context: &mut Context) {
        self.feed.stop(context);
        self.publisher.queue.into_iter().chain(self.open).for_each(|batch| batch.abandon(context));
    }

    /// Closes, declares, publishes and spills.
    pub fn advance(&mut self, context: &mut Context) -> Result<(), Exit> {
        self.take_notices(context)?;
        match &self.replay {
            Some(_) => self.close_pass(context)?,
            None => self.close_if_due(context),
        }
        while let Some(batch) = self.publisher.advance(context) {
            self.has_published |= batch.summary.objects > 0;
            match &mut self.replay {
                Some(replay) => {
                    replay.end_pass()?;
                    self.restart_pass(context);
                }
                None => self.settle(),
            }
        }
        self.batches_mut().for_each(|batch| batch.unload(context));

        if self.ending.is_none() || self.batches().next().is_some() {
            return Ok(());
        }
        if let Some(head) = self.publisher.ledger.head.filter(|head| self.is_leaving && head.has_objects) {
            // It proves the head published, also to a successor that finds no commit.
            self.publisher.queue.push_back(Batch::mark(Kind::Release, head.end, head.end, context));
            self.publisher.advance(context);
            return Ok(());
        }
        self.ending.take().map_or(Ok(()), Err)
    }

    /// Hands records to a job, if there is room for them.
    pub fn collect(&mut self, is_inbox_full: bool, context: &mut Context) {
        let now_ms = context.now.steady_ms;
        if self.ending.is_some()
            || self.feed.is_lent()
            || self.has_marks()
            || (self.replay.is_some() && self.open.is_none())
        {
            return;
        }
        let is_blocked = now_ms < self.waits_until_ms
            || self.open.as_ref().map_or(self.publisher.queue.len() >= MAX_CLOSED, |batch| batch.forwards_out > 0);
        if is_blocked {
            let is_stale = self.feed.oldest_arrival_ms().is_some_and(|at_ms| now_ms >= at_ms + INBOX_PATIENCE_MS);
            if is_inbox_full && is_stale && self.replay.is_none() {
                self.feed.stop(context);
                self.waits_until_ms = self.waits_until_ms.max(now_ms + INBOX_PATIENCE_MS / 2);
            }
            return;
        }
        self.feed.start(context);
        if !self.feed.has_records() || !context.has_free_thread() || !self.has_memory(context) {
            return;
        }
        if self.open.is_none() {
            self.open_batch(context);
        }
        if let Some(batch) = self.open.as_mut().filter(|batch| !batch.is_in_job && batch.closing.is_none()) {
            let chunks = self.feed.lend(context.settings.limits().piece_bytes);
            batch.start_job(Task::Collect { chunks, from: self.feed.position() }, context);
        }
    }

    pub fn on_reply(&mut self, id: u64, step: Step, reply: Reply, context: &mut Context) -> Result<(), Exit> {
        let Some(batch) = self.batches_mut().find(|batch| batch.id == id) else { return Ok(()) };
        if !matches!(&reply, Reply::Worked(output) if matches!(output.outcome, Outcome::Spilled(_))) {
            batch.heard_ms = context.now.steady_ms;
        }
        match (step, reply) {
            (Step::Work, Reply::Worked(output)) => {
                batch.end_job(output.buffer);
                match output.outcome {
                    Outcome::Spilled(result) => batch.on_spilled(result, context),
                    Outcome::Uploads(uploads) => uploads.into_iter().for_each(|upload| batch.send(upload, context)),
                    Outcome::Collected(collected) => self.on_collected(collected, context),
                }
            }
            (Step::Forward, Reply::Done) => batch.forwards_out -= 1,
            (Step::CheckTopic | Step::Declare, reply) => self.publisher.on_reply(reply)?,
            (Step::Part { object }, Reply::Done) => batch.on_part_sent(object, context),
            (Step::Publish { object }, Reply::Done) => batch.on_object_sent(object, None, context)?,
            (Step::Publish { object }, Reply::Object(found)) => batch.on_object_sent(object, Some(found), context)?,
            _ => wrong_reply(),
        }
        Ok(())
    }

    fn has_marks(&self) -> bool {
        self.publisher.queue.iter().any(|batch| batch.kind != Kind::Records)
    }

    /// A replay of one object cannot be made smaller, and needs no more than a part and a block.
    fn has_memory(&self, context: &Context) -> bool {
        let is_smallest_replay = self.replay.as_ref().is_some_and(|replay| !replay.can_shrink());
        (context.held_bytes() < context.budget_bytes && !context.is_waiting_for_store)
            || (is_smallest_replay && self.open.as_ref().is_some_and(|batch| !batch.summary.has_full_part))
    }

    fn open_batch(&mut self, context: &mut Context) {
        let (ledger, settings, clock_ms) = (&self.publisher.ledger, &context.settings, context.now.wall_ms);
        let boundary =
            settings.rules.format.next_wallclock_boundary_ms(clock_ms).map(|ms| (ms, FlushReason::Wallclock));
        let scheduled = settings.schedule.as_ref().and_then(|schedule| schedule.next_ms(clock_ms));
        let alarms = scheduled.map(|ms| (ms, FlushReason::Schedule)).into_iter().chain(boundary);
        self.alarm = alarms.min_by_key(|&(ms, _)| ms);

        let buffer =
            Buffer::new(settings.rules.clone(), ledger.partition.clone(), ledger.id_suffix.clone(), clock_ms, None);
        let mut batch = Batch::open(self.publisher.end().unwrap_or_default(), clock_ms, buffer, context);
        batch.sweeps = std::mem::take(&mut self.sweeps);
        self.open = Some(batch);
        self.drifting_since_ms = None;
    }

    fn on_collected(&mut self, collected: Collected, context: &mut Context) {
        let Collected { position, rest, halt, forward } = collected;
        self.feed.take_back(position, rest);
        let Some(batch) = &mut self.open else { return };
        if let Some(letters) = forward {
            batch.forward(letters, context);
        }
        if !matches!(halt, Some(Halt::Wait(_))) {
            self.registry_problem = None;
        }
        match halt {
            None | Some(Halt::End) => {}
            Some(Halt::Full(reason)) => batch.closing = Some(reason),
            Some(Halt::Stop(rejection)) => {
                self.end_with(Exit::rejected(position, rejection), FlushReason::Stop, context)
            }
            Some(Halt::Wait(fault)) => {
                self.waits_until_ms = context.now.steady_ms + SCHEMA_WAIT_MS;
                fault.inspect(|fault| fault.record_in(&mut self.registry_problem, context.now.timestamp()));
            }
        }
    }

    fn take_notices(&mut self, context: &mut Context) -> Result<(), Exit> {
        while let Some(notice) = self.feed.take_notice() {
            match notice {
                Input::Position(offset) => {
                    self.feed.skip_to(offset);
                    self.has_seen_end = true;
                }
                _ if self.replay.as_ref().is_some_and(|replay| self.feed.position() >= replay.end()) => {}
                Input::Failed(fault) if self.replay.is_some() => return Err(fault.into()),
                Input::OutOfRange { .. } if self.replay.is_some() => return Err(Exit::Recover),
                Input::Failed(fault) => self.end_with(fault.into(), FlushReason::Stop, context),
                Input::OutOfRange { cut } => {
                    self.is_cut = cut;
                    let exit = if cut { Exit::log_cut(self.feed.position()) } else { Exit::Recover };
                    self.end_with(exit, FlushReason::Stop, context);
                }
                Input::Records(_) => unreachable!("records are not a notice"),
            }
        }
        Ok(())
    }

    /// Stores what has been collected, and then takes the exit.
    fn end_with(&mut self, exit: Exit, reason: FlushReason, context: &mut Context) {
        self.feed.stop(context);
        self.ending.get_or_insert(exit);
        if let Some(batch) = &mut self.open {
            batch.closing.get_or_insert(reason);
        }
    }

    fn close_if_due(&mut self, context: &mut Context) {
        let (now, position) = (context.now, self.feed.position());
        if let Some(batch) = &mut self.open {
            let is_due = now.steady_ms >= batch.opened.steady_ms.saturating_add(context.settings.interval_ms);
            if is_due || (self.is_overdue && self.has_seen_end) {
                batch.closing.get_or_insert(FlushReason::Interval);
            }
            if let Some((_, reason)) = self.alarm.filter(|&(at_ms, _)| now.wall_ms >= at_ms) {
                batch.closing.get_or_insert(reason);
            }
        }
        if let Some(mut batch) = self.open.take_if(|batch| batch.closing.is_some() && !batch.is_in_job) {
            (batch.end, batch.stage, self.is_overdue) = (position, Stage::Closed, false);
            if let Some(reason) = batch.closing.filter(|_| batch.end > batch.start) {
                *context.totals.flushes.entry(reason.label().to_owned()).or_default() += 1;
                self.publisher.queue.push_back(batch);
            }
        }
        if self.open.is_some() {
            return;
        }
        self.is_overdue &= !self.has_seen_end;
        if let Some(end) = self.publisher.end().filter(|&end| position > end) {
            let since_ms = *self.drifting_since_ms.get_or_insert(now.steady_ms);
            let is_due = now.steady_ms >= since_ms + DRIFT_MS.min(context.settings.interval_ms);
            if self.ending.is_some() || (is_due && self.publisher.queue.is_empty()) {
                self.drifting_since_ms = None;
                self.publisher.queue.push_back(Batch::mark(Kind::Records, end, position, context));
            }
        }
        if std::mem::take(&mut self.is_cut) {
            self.publisher.queue.push_back(Batch::mark(Kind::LogCut, position, position, context));
        }
    }

    /// A pass of a replay ends when its position reaches the entry's end, and in no other way.
    fn close_pass(&mut self, context: &mut Context) -> Result<(), Exit> {
        let Some(replay) = &mut self.replay else { return Ok(()) };
        let Some(batch) = self.open.as_mut().filter(|batch| !batch.is_in_job) else { return Ok(()) };
        if self.feed.position() >= replay.end() {
            replay.check_pass(batch, context)?;
            (batch.end, batch.stage) = (replay.end(), Stage::Closed);
            self.feed.stop(context);
            self.publisher.queue.extend(self.open.take());
        } else if batch.closing.take().is_some() {
            replay.shrink();
            self.restart_pass(context);
        }
        Ok(())
    }

    fn restart_pass(&mut self, context: &mut Context) {
        let Some(replay) = &self.replay else { return };
        let (batch, from) = replay.open_pass(&self.publisher.ledger, context);
        if let Some(dropped) = self.open.replace(batch) {
            dropped.abandon(context);
        }
        self.feed.stop(context);
        self.feed = feed(&self.publisher.ledger, Lane::Replay, from, &replay.rules);
    }
}

fn feed(ledger: &Ledger, lane: Lane, from: i64, rules: &Rules) -> Feed {
    Feed::new(Read {
        stream: StreamId::default(),
        lane,
        partition: ledger.partition.clone(),
        topic_id: ledger.topic_id.clone(),
        from,
        isolation: rules.layout.isolation,
        with_headers: lane == Lane::Replay || rules.needs_headers(),
    })
}
