//! One partition's part in ingest.

use s3sink_ledger::{EntryShortfall, Kind, Offset};

use crate::batch::BatchRange;
use crate::context::Context;
use crate::message::{BatchId, Lane};
use crate::reader::{Notice, PartitionReader};
use crate::recover::Resumption;
use crate::restart::Restart;
use crate::stop::Stop;
use crate::time::Instant;
use crate::watermark::Samples;
use crate::writer::{Ledger, LedgerWriter};

pub(crate) struct Reading {
    pub reader: PartitionReader,
    /// Where its next range starts.
    pub queued_end: Offset,
    /// The last of the closed batches that have a range of it.
    pub last_batch: Option<BatchId>,
    /// The last of those that recovery wants declared before any record is read.
    pub last_marker: Option<BatchId>,
    /// Taken when everything collected has been published.
    pub ending: Option<Restart>,
    /// Records were dropped after a failure. They have waited once, so their batch closes when they are read again.
    pub is_rereading: bool,
    pub has_seen_end: bool,
    /// Whether the next batch looks for uploads that a dead worker left.
    pub sweeps: bool,
    pub samples: Samples,
    /// When Kafka last gave one, or the reading began.
    pub sampled_at: Instant,
}

impl Reading {
    /// For a partition that has recovered, and is read `from` an offset once its markers are declared.
    pub fn new(
        partition: i32,
        from: Offset,
        Resumption { markers, mut shortfall, ending, .. }: Resumption,
        is_rereading: bool,
        ledger: &Ledger,
        writer: &mut LedgerWriter,
        context: &mut Context,
    ) -> Self {
        let config = &ledger.new_batches(&context.settings).config;
        let mut reading = Self {
            reader: PartitionReader::new(ledger.read(writer.attempt.chain, partition, Lane::Main, from, config)),
            queued_end: from,
            last_batch: None,
            last_marker: None,
            ending,
            is_rereading,
            has_seen_end: false,
            sweeps: ledger.declared(partition).is_some(),
            samples: Samples::default(),
            sampled_at: context.now.steady,
        };
        markers.into_iter().for_each(|range| reading.queue_marker(range, shortfall.take(), writer, context));
        Self { last_marker: reading.last_batch, ..reading }
    }

    /// The offsets that it has read since its last range.
    pub fn take_range(&mut self) -> BatchRange {
        let (end, end_epoch) = (self.reader.position(), self.reader.feed.last_epoch());
        BatchRange { end_epoch, ..BatchRange::new(Kind::Records, std::mem::replace(&mut self.queued_end, end), end) }
    }

    pub fn queue_marker(
        &mut self,
        range: BatchRange,
        shortfall: Option<EntryShortfall>,
        writer: &mut LedgerWriter,
        context: &mut Context,
    ) {
        self.last_batch =
            Some(writer.queue_marker((self.reader.feed.partition(), range), shortfall, self.last_batch, context));
    }

    /// Whether records are being taken from the ledger's end.
    pub fn is_flowing(&self) -> bool {
        self.ending.is_none() && self.last_marker.is_none()
    }

    /// Whether it has moved past what the closed batches have, or may be doing so in a job.
    pub fn has_moved(&self) -> bool {
        self.reader.position() > self.queued_end || self.reader.feed.is_lent()
    }

    /// Whether the log has been read to its end, and all of it is stored.
    pub fn has_caught_up(&self) -> bool {
        self.has_seen_end && self.last_batch.is_none() && !self.has_moved() && !self.reader.has_work()
    }

    /// Stores what has been collected, and then restarts.
    pub fn end_with(&mut self, restart: Restart, context: &mut Context) {
        self.reader.feed.stop(context);
        self.ending.get_or_insert(restart);
    }

    pub fn take_notices(&mut self, context: &mut Context) {
        while let Some(notice) = self.reader.feed.take_notice() {
            match notice {
                Notice::Position(offset, leader_epoch) => {
                    self.reader.feed.advance_to(offset, leader_epoch);
                    self.has_seen_end = true;
                }
                Notice::Failed(fault) => self.end_with(fault.into(), context),
                Notice::OutOfRange { cut } => {
                    self.reader.on_out_of_range(cut);
                    let restart = if cut { Stop::log_cut(self.reader.position()).into() } else { Restart::Afresh };
                    self.end_with(restart, context);
                }
            }
        }
    }
}
