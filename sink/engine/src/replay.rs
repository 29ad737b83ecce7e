//! Finishing a batch that was declared but not wholly published, by reading its records again.

mod passes;
mod unfinished;

use std::time::Duration;

use s3sink_ledger::Offset;

use self::passes::{PassResult, Passes};
pub(crate) use self::unfinished::UnfinishedEntry;
use crate::budget::ReplayPermit;
use crate::context::Context;
use crate::message::{Attempt, BatchAnswer, BatchId, Lane, LogState};
use crate::pipeline::Pipeline;
use crate::reader::Notice;
use crate::restart::{RecoveryHints, Restart};
use crate::writer::Ledger;

/// A replay has a permit and memory that others need, so it waits no longer for a failing registry, or for Kafka.
const REGISTRY_PATIENCE: Duration = Duration::from_secs(3);
const FIRST_KAFKA_PATIENCE: Duration = Duration::from_mins(2);

pub(crate) struct Replay {
    /// It holds one pass at a time: first in its reader, then in its writer.
    pub pipeline: Pipeline,
    passes: Passes,
    permit: ReplayPermit,
    kafka_patience: Duration,
}

impl Replay {
    pub fn new(
        head: UnfinishedEntry,
        ledger: Ledger,
        log: &LogState,
        permit: ReplayPermit,
        hints: &RecoveryHints,
        attempt: Attempt,
        context: &mut Context,
    ) -> Result<Self, Restart> {
        let now = context.now.steady;
        let is_only_replay = context.budget.replays.used() == 1;
        if is_only_replay {
            context.activity.replay_heard_at = now;
        }
        let has_differed = hints.differing_token.as_ref() == Some(&head.entry.token);
        let passes = Passes::new(head, log.start, has_differed, context)?;
        let batch = passes.open_batch(&ledger, attempt, context);
        let mut pipeline = Pipeline::new(ledger, Lane::Replay, passes.read_from(), passes.config(), attempt, now);
        pipeline.reader.open = Some(batch);
        let kafka_patience = FIRST_KAFKA_PATIENCE * (1 << hints.silent_replays.min(16));
        Ok(Self { pipeline, passes, permit, kafka_patience })
    }

    /// Everything before this offset is in the bucket.
    pub fn start(&self) -> Offset {
        self.passes.entry().start
    }

    pub fn is_lead(&self) -> bool {
        self.permit.is_lead()
    }

    /// A pass of one object cannot be made smaller, and needs no more than a part and a block.
    pub fn needs_its_memory(&self) -> bool {
        self.is_lead() && self.passes.is_smallest()
    }

    /// Ends with [`Restart::Replayed`] if all goes well.
    pub fn advance(&mut self, context: &mut Context) -> Result<(), Restart> {
        self.take_notices()?;
        self.permit.try_to_lead(&context.budget);
        self.close_pass(context)?;
        if self.pipeline.writer.advance_replay(context) {
            self.passes.end_pass()?;
            self.open_pass(context);
        }
        self.pipeline.unload(context);
        Ok(())
    }

    /// Hands records to a job, if there is room for them.
    pub fn collect(&mut self, context: &mut Context) {
        let Some(batch) = &self.pipeline.reader.open else { return };
        let has_memory = context.budget.has_memory() || (self.needs_its_memory() && !batch.summary.has_full_part);
        // The records of a replay that has no room must not keep out those of the lead.
        let is_blocked = !self.is_lead() && !has_memory;
        if self.pipeline.reader.poll(is_blocked, context) && has_memory {
            self.pipeline.reader.collect(context);
        }
    }

    pub fn on_answer(&mut self, id: BatchId, answer: BatchAnswer, context: &mut Context) -> Result<(), Restart> {
        // No record stops a replay. One that is refused shows when the pass is compared with the entry.
        self.pipeline.on_answer(id, answer, context).map(drop)
    }

    fn take_notices(&mut self) -> Result<(), Restart> {
        let (reader, end) = (&mut self.pipeline.reader, self.passes.entry().end);
        while let Some(notice) = reader.feed.take_notice() {
            let has_read_all = reader.position() >= end;
            match notice {
                // The log ends inside the entry. Whatever it gains now may not be what was declared.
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
        Ok(())
    }

    /// A pass ends when its position reaches the entry's end, and in no other way.
    fn close_pass(&mut self, context: &mut Context) -> Result<(), Restart> {
        let Pipeline { reader, writer, .. } = &mut self.pipeline;
        let Some(batch) = reader.open.as_mut().filter(|batch| !batch.is_in_job) else { return Ok(()) };
        let (now, position, end) = (context.now.steady, reader.feed.position(), self.passes.entry().end);
        let heard_at = context.activity.replay_heard_at.max(batch.opened.steady);
        if position >= end {
            match self.passes.check(batch, context)? {
                PassResult::ReadAgain => self.open_pass(context),
                PassResult::Publish => {
                    batch.close(end);
                    reader.feed.stop(context);
                    writer.queue.extend(reader.open.take());
                }
            }
        } else if reader.is_cut {
            return Err(Restart::Afresh);
        } else if batch.closing.is_some() {
            // Memory is short, and a replay cannot close early.
            if !self.permit.is_lead() {
                return Err(Restart::ReplayCrowdedOut);
            }
            self.passes.shrink();
            self.open_pass(context);
        } else if let Some(fault) = reader.registry_failing_for(REGISTRY_PATIENCE, now) {
            return Err(fault.clone().into());
        } else if now >= heard_at + self.kafka_patience {
            return Err(Restart::silent_replay(&writer.ledger.partition, position));
        }
        Ok(())
    }

    fn open_pass(&mut self, context: &mut Context) {
        let Pipeline { attempt, reader, writer } = &mut self.pipeline;
        let batch = self.passes.open_batch(&writer.ledger, *attempt, context);
        reader.start_over(batch, self.passes.read_from(), context);
    }
}
