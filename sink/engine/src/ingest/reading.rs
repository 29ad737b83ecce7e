//! One partition's part in ingest.

use s3sink_ledger::Offset;

use crate::context::Context;
use crate::message::BatchId;
use crate::reader::{Notice, PartitionReader};
use crate::restart::Restart;
use crate::stop::Stop;
use crate::time::Instant;
use crate::watermark::Samples;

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
    pub samples: Samples,
    /// When Kafka last gave one, or the reading began.
    pub sampled_at: Instant,
}

impl Reading {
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
