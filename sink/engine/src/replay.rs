//! Finishing a batch that was declared but not wholly published, by reading all its ranges again.

mod passes;
mod unfinished;

use std::collections::BTreeMap;
use std::time::Duration;

use s3sink_ledger::Offset;

use self::passes::{PassResult, Passes};
pub(crate) use self::unfinished::UnfinishedEntry;
use crate::batch::{Batch, Stage};
use crate::budget::ReplayPermit;
use crate::context::Context;
use crate::message::{Attempt, BatchAnswer, BatchId, Lane};
use crate::reader::{JobInput, Notice, PartitionReader};
use crate::restart::{RecoveryHints, Restart};
use crate::time::Time;
use crate::writer::{Ledger, account};

/// A replay has a permit and memory that others need, so it waits no longer for a failing registry, or for Kafka.
const REGISTRY_PATIENCE: Duration = Duration::from_secs(3);
const FIRST_KAFKA_PATIENCE: Duration = Duration::from_mins(2);

pub(crate) struct Replay {
    attempt: Attempt,
    /// That of the current pass.
    pub batch: Batch,
    /// By partition, each with the end of its range.
    pub readers: BTreeMap<i32, (PartitionReader, Offset)>,
    passes: Passes,
    permit: ReplayPermit,
    kafka_patience: Duration,
    /// It has finished a pass with objects since this was last taken.
    pub has_published: bool,
    /// As of the last decision, since each partition that waits for it asks.
    pub has_work: bool,
}

/// One of the partitions that wait for an entry.
pub(crate) struct Waiter<'a> {
    pub partition: i32,
    pub hints: &'a RecoveryHints,
}

impl Replay {
    /// Only the ranges of the partitions in `log_starts` are read.
    pub fn new(
        entry: UnfinishedEntry,
        log_starts: BTreeMap<i32, Offset>,
        ledger: &Ledger,
        permit: ReplayPermit,
        waiters: &[Waiter<'_>],
        attempt: Attempt,
        context: &mut Context,
    ) -> Result<Self, Restart> {
        let is_only_replay = context.budget.replays.used() == 1;
        if is_only_replay {
            context.activity.replay_heard_at = context.now.steady;
        }
        let hints = || waiters.iter().map(|waiter| waiter.hints);
        let has_differed = hints().any(|it| it.differing_token.as_ref() == Some(&entry.declaration.standing.token));
        let passes = Passes::new(entry, log_starts, ledger, has_differed, context)?;
        let readers = passes.reads().map(|(partition, offsets)| {
            let read = ledger.read(attempt.chain, partition, Lane::Replay, offsets.start, passes.config());
            (partition, (PartitionReader::new(read), offsets.end))
        });
        let silent_replays = hints().map(|it| it.silent_replays).max().unwrap_or(0);
        Ok(Self {
            attempt,
            batch: passes.open_batch(ledger, attempt, context),
            readers: readers.collect(),
            passes,
            permit,
            kafka_patience: FIRST_KAFKA_PATIENCE * (1 << silent_replays.min(16)),
            has_published: false,
            has_work: false,
        })
    }

    pub fn readers(&self) -> impl Iterator<Item = &PartitionReader> {
        self.readers.values().map(|(reader, _)| reader)
    }

    /// When its pass opened, if that has records.
    pub fn held_since(&self) -> Option<Time> {
        (self.batch.summary.objects > 0).then_some(self.batch.opened)
    }

    pub fn is_lead(&self) -> bool {
        self.permit.is_lead()
    }

    /// A pass of one object cannot be made smaller, and needs no more than a part and a block.
    pub fn needs_its_memory(&self) -> bool {
        self.is_lead() && self.passes.is_smallest()
    }

    /// Ends with [`Restart::Replayed`] if all goes well.
    pub fn advance(&mut self, ledger: &Ledger, context: &mut Context) -> Result<(), Restart> {
        self.readers.values_mut().try_for_each(|(reader, end)| take_notices(reader, *end, context))?;
        self.permit.try_to_lead(&context.budget);
        if self.batch.stage == Stage::Collecting && !self.batch.is_in_job {
            self.close_pass(ledger, context)?;
        }
        match self.batch.stage {
            Stage::Closed => self.batch.check_topic(&ledger.name.topic, None, context),
            Stage::Checked => self.batch.stage = Stage::Publishing,
            _ => {}
        }
        if self.batch.is_published() {
            self.has_published |= self.batch.summary.objects > 0;
            account::for_published(&self.batch, 0, &ledger.name, context);
            self.passes.end_pass()?;
            self.open_pass(ledger, context);
        }
        self.batch.unload(context);
        self.has_work = self.batch.is_in_job || self.readers().any(PartitionReader::has_work);
        Ok(())
    }

    /// Hands records to a job, if there is room for them.
    pub fn collect(&mut self, context: &mut Context) {
        let has_memory = context.budget.has_memory() || (self.needs_its_memory() && !self.batch.summary.has_full_part);
        // The records of a replay that has no room must not keep out those of the lead.
        let is_blocked = !self.is_lead() && !has_memory;
        let mut input = JobInput::new(&context.budget);
        for (reader, _) in self.readers.values_mut().filter(|(reader, end)| reader.position() < *end) {
            if reader.poll(is_blocked, context) && has_memory && self.batch.takes_records() {
                input.take(reader, &context.budget);
            }
        }
        if !input.is_empty() {
            input.start(&mut self.batch, context);
        }
    }

    pub fn on_answer(&mut self, id: BatchId, answer: BatchAnswer, context: &mut Context) -> Result<(), Restart> {
        if id != self.batch.id {
            return Ok(());
        }
        for run in self.batch.on_answer(answer, context)? {
            // No record stops a replay. One that is refused shows when the pass is compared with the entry.
            if let Some((reader, _)) = self.readers.get_mut(&run.partition) {
                reader.on_collected(run, context);
            }
        }
        Ok(())
    }

    /// Stops reading, and aborts the open uploads.
    pub fn abandon(&mut self, context: &mut Context) {
        self.readers.values_mut().for_each(|(reader, _)| reader.feed.stop(context));
        self.batch.abandon(context);
    }

    /// A pass ends when its positions reach the ends of their ranges, and in no other way.
    fn close_pass(&mut self, ledger: &Ledger, context: &mut Context) -> Result<(), Restart> {
        let (now, heard_at) = (context.now.steady, context.activity.replay_heard_at.max(self.batch.opened.steady));
        let unread =
            || self.readers.values().filter(|(reader, end)| reader.position() < *end).map(|(reader, _)| reader);
        let Some(first_unread) = unread().next() else {
            match self.passes.check(&self.batch, context)? {
                PassResult::ReadAgain => self.open_pass(ledger, context),
                PassResult::Publish => self.batch.stage = Stage::Closed,
            }
            return Ok(());
        };
        if unread().any(|reader| reader.is_cut) {
            return Err(Restart::Afresh);
        } else if self.batch.closing.is_some() {
            // Memory is short, and a replay cannot close early.
            if !self.permit.is_lead() {
                return Err(Restart::ReplayCrowdedOut);
            }
            self.passes.shrink();
            self.open_pass(ledger, context);
        } else if let Some(fault) = unread().find_map(|reader| reader.registry_failing_for(REGISTRY_PATIENCE, now)) {
            return Err(fault.clone().into());
        } else if now >= heard_at + self.kafka_patience {
            let partition = ledger.name.partition_id(first_unread.feed.partition());
            return Err(Restart::silent_replay(&partition, first_unread.position()));
        }
        Ok(())
    }

    fn open_pass(&mut self, ledger: &Ledger, context: &mut Context) {
        self.batch.abandon(context);
        self.batch = self.passes.open_batch(ledger, self.attempt, context);
        for ((_, offsets), (reader, _)) in self.passes.reads().zip(self.readers.values_mut()) {
            reader.start_over(offsets.start, context);
        }
    }
}

fn take_notices(reader: &mut PartitionReader, end: Offset, context: &mut Context) -> Result<(), Restart> {
    while let Some(notice) = reader.feed.take_notice() {
        let has_read_all = reader.position() >= end;
        match notice {
            // The log ends inside the range. Whatever it gains now may not be what was declared.
            Notice::Position(offset, _) if offset < end => return Err(Restart::Afresh),
            Notice::Position(offset, leader_epoch) => reader.feed.advance_to(offset, leader_epoch),
            Notice::Failed(_) if has_read_all => {}
            Notice::Failed(fault) => return Err(fault.into()),
            Notice::OutOfRange { cut } if has_read_all => reader.is_cut |= cut,
            Notice::OutOfRange { cut } => {
                reader.on_out_of_range(cut);
                return Err(Restart::Afresh);
            }
        }
    }
    // What follows the range must not fill the inbox while other ranges are read.
    if reader.position() >= end {
        reader.feed.stop(context);
    }
    Ok(())
}
