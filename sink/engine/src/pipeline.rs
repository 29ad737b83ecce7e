//! A partition's reader and its ledger's writer, with what ingest and replay do alike.

use s3sink_ledger::{Kind, Offset, TopicId};

use crate::batch::Batch;
use crate::buffer::{BatchConfig, JobOutput, Outcome};
use crate::context::Context;
use crate::message::{Attempt, BatchAnswer, BatchId, Lane, Read, StreamId};
use crate::reader::PartitionReader;
use crate::restart::Restart;
use crate::stall::PendingWork;
use crate::time::Instant;
use crate::writer::{Ledger, LedgerWriter};

pub(crate) struct Pipeline {
    pub attempt: Attempt,
    pub reader: PartitionReader,
    pub writer: LedgerWriter,
}

impl Pipeline {
    pub fn new(ledger: Ledger, lane: Lane, from: Offset, config: &BatchConfig, attempt: Attempt, now: Instant) -> Self {
        let read = Read {
            stream: StreamId { partition: attempt.partition, serial: 0 },
            lane,
            partition: ledger.partition.clone(),
            topic_id: ledger.live_topic_id.clone(),
            from,
            last_epoch: ledger.epoch_at(from).filter(|_| lane == Lane::Main),
            isolation: config.layout.isolation,
            with_headers: lane == Lane::Replay || config.needs_headers(),
        };
        Self { attempt, reader: PartitionReader::new(read), writer: LedgerWriter::new(ledger, now) }
    }

    /// Oldest first.
    pub fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.writer.queue.iter().chain(&self.reader.open)
    }

    pub fn batches_mut(&mut self) -> impl Iterator<Item = &mut Batch> {
        self.writer.queue.iter_mut().chain(&mut self.reader.open)
    }

    pub fn is_empty(&self) -> bool {
        self.batches().next().is_none()
    }

    /// What recovery must know of a cut that is not in the ledger yet.
    pub fn missed(&self) -> Option<(TopicId, Offset)> {
        let is_cut = self.reader.is_cut
            || self.reader.feed.has_cut()
            || self.writer.queue.iter().any(|batch| batch.kind == Kind::LogCut);
        let offset = if is_cut { Offset::MAX } else { self.reader.missed? };
        Some((self.writer.ledger.live_topic_id.clone(), offset))
    }

    /// `None` while it has nothing to do. `reading` names the reader's work, and `heard_at` is the last answer to it.
    ///
    /// Records that Kafka has not delivered are no work. A restart of the worker would not bring them.
    pub fn pending_work(&self, reading: &'static str, heard_at: Instant) -> Option<PendingWork> {
        let publishing = self.writer.waiting_since().map(|since| PendingWork { doing: "publishing", since });
        publishing.or(self.reader.has_work().then_some(PendingWork { doing: reading, since: heard_at }))
    }

    /// Uploads or spills what it can.
    pub fn unload(&mut self, context: &mut Context) {
        self.batches_mut().for_each(|batch| batch.unload(context));
    }

    /// Returns the restart if the reader has come to a record that it cannot take.
    pub fn on_answer(
        &mut self,
        id: BatchId,
        answer: BatchAnswer,
        context: &mut Context,
    ) -> Result<Option<Restart>, Restart> {
        let Some(batch) = self.batches_mut().find(|batch| batch.id == id) else { return Ok(None) };
        if !matches!(answer, BatchAnswer::Worked(JobOutput { outcome: Outcome::Spilled(_), .. })) {
            batch.heard_at = context.now.steady;
        }
        match answer {
            BatchAnswer::Worked(output) => {
                batch.end_job(output.buffer);
                match output.outcome {
                    Outcome::Spilled(result) => batch.on_spilled(result, context),
                    Outcome::Uploads(uploads) => uploads.into_iter().for_each(|upload| batch.send(upload, context)),
                    Outcome::Collected(collected) => return Ok(self.reader.on_collected(collected, context)),
                }
            }
            BatchAnswer::Forwarded => batch.forwards_out -= 1,
            BatchAnswer::TopicChecked(_) => self.writer.on_topic_checked(),
            BatchAnswer::HeadListed(asked, listed) => self.writer.on_head_listed(asked, listed, context)?,
            BatchAnswer::Declared(outcome) => self.writer.on_declared(outcome)?,
            BatchAnswer::PartSent { object } => batch.on_part_sent(object, context),
            BatchAnswer::ObjectSent { object, outcome } => batch.on_object_sent(object, outcome, context)?,
        }
        Ok(None)
    }

    /// Stops reading, and aborts the open uploads.
    pub fn abandon(&mut self, context: &mut Context) {
        self.reader.feed.stop(context);
        self.writer.queue.drain(..).chain(self.reader.open.take()).for_each(|batch| batch.abandon(context));
    }
}
