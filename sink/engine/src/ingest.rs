//! Storing new records: they go into the open batch, a flush trigger closes it, and the ledger's writer takes it.

use std::time::Duration;

use s3sink_ledger::{Kind, Offset};

use crate::batch::{Batch, Stage};
use crate::buffer::Buffer;
use crate::commit::Committer;
use crate::context::Context;
use crate::flush::{FlushReason, FlushTimer};
use crate::message::{Attempt, BatchAnswer, BatchId, Commit, Lane};
use crate::pipeline::Pipeline;
use crate::reader::Notice;
use crate::restart::Restart;
use crate::stop::Stop;
use crate::time::Instant;
use crate::writer::Ledger;

/// Closed batches that may wait for the store before the partition stops collecting.
const MAX_CLOSED: usize = 2;
/// How soon a position that moved without records, as past a transaction marker, is declared.
const DRIFT_DECLARED_AFTER: Duration = Duration::from_secs(10);

/// Where recovery has put a partition.
pub(crate) struct Resumption {
    pub ledger: Ledger,
    /// They are declared before any record is read.
    pub markers: Vec<Batch>,
    /// If there is one, no record is read at all.
    pub ending: Option<Restart>,
    /// The group's offset does not settle the head yet.
    pub needs_commit: bool,
}

pub(crate) struct Ingest {
    pub pipeline: Pipeline,
    /// Taken when everything collected has been published.
    ending: Option<Restart>,
    /// Of the open batch.
    timer: FlushTimer,
    drifting_since: Option<Instant>,
    /// Records were dropped after a failure. They have waited once, so their batch closes when they are read again.
    is_rereading: bool,
    has_seen_end: bool,
    /// Whether the next batch looks for uploads that a dead worker left.
    sweeps: bool,
}

impl Ingest {
    pub fn new(
        Resumption { ledger, markers, ending, needs_commit }: Resumption,
        is_rereading: bool,
        attempt: Attempt,
        committer: &mut Committer,
        context: &Context,
    ) -> Self {
        if needs_commit && let Some(commit) = ledger.commit() {
            committer.want(commit);
        }
        let from = markers.last().map(|marker| marker.end).or(ledger.end()).unwrap_or_default();
        let sweeps = ledger.head.is_some();
        let config = &ledger.new_batches(&context.settings).config;
        let mut pipeline = Pipeline::new(ledger, Lane::Main, from, config, attempt, context.now.steady);
        pipeline.writer.queue.extend(markers);
        Self {
            pipeline,
            ending,
            timer: FlushTimer::default(),
            drifting_since: None,
            is_rereading,
            has_seen_end: false,
            sweeps,
        }
    }

    /// Whether records are being taken from the ledger's end.
    pub fn is_flowing(&self) -> bool {
        self.ending.is_none() && self.pipeline.writer.queue.iter().all(|batch| batch.kind == Kind::Records)
    }

    /// Whether the log has been read to its end, and all of it is stored.
    pub fn has_caught_up(&self) -> bool {
        self.has_seen_end && self.pipeline.is_empty()
    }

    /// Whether a batch may be in the ledger without being wholly published.
    pub fn has_unfinished_entry(&self) -> bool {
        self.pipeline.batches().any(|batch| matches!(batch.stage, Stage::Declaring | Stage::Publishing))
    }

    pub fn position(&self) -> Offset {
        self.pipeline.reader.position()
    }

    /// The commit that settles the ledger's head.
    pub fn commit(&self) -> Option<Commit> {
        self.pipeline.writer.ledger.commit()
    }

    /// Closes, declares, publishes and spills. A partition has a `deadline` once it must be handed over.
    pub fn advance(
        &mut self,
        deadline: Option<Instant>,
        committer: &mut Committer,
        context: &mut Context,
    ) -> Result<(), Restart> {
        if deadline.is_some() && self.ending.is_none() {
            self.end_with(Restart::Afresh, FlushReason::Release, context);
        }
        self.take_notices(context);
        self.close_if_due(context);
        if self.pipeline.reader.open.is_none() {
            self.is_rereading &= !self.has_seen_end;
            self.mark_position(context);
        }
        while self.pipeline.writer.advance(deadline, context)? {
            if let Some(commit) = self.commit() {
                committer.want(commit);
            }
        }
        self.pipeline.unload(context);

        if self.ending.is_none() || !self.pipeline.is_empty() {
            return Ok(());
        }
        if deadline.is_some()
            && let Some(head) = self.pipeline.writer.ledger.head.filter(|head| head.has_objects)
        {
            // It proves the head published, also to a successor that finds no commit.
            self.queue_marker(Kind::Release, head.end, head.end, context);
            return self.pipeline.writer.advance(deadline, context).map(drop);
        }
        self.ending.take().map_or(Ok(()), Err)
    }

    /// Hands records to a job, if there is room for them.
    pub fn collect(&mut self, context: &mut Context) {
        if !self.is_flowing() {
            return;
        }
        let Pipeline { reader, writer, .. } = &mut self.pipeline;
        let is_blocked = reader.open.is_none() && writer.queue.len() >= MAX_CLOSED;
        if !reader.poll(is_blocked, context) || !context.budget.has_memory() {
            return;
        }
        if reader.open.is_none() {
            self.open_batch(context);
        }
        self.pipeline.reader.collect(context);
    }

    pub fn on_answer(&mut self, id: BatchId, answer: BatchAnswer, context: &mut Context) -> Result<(), Restart> {
        if let Some(restart) = self.pipeline.on_answer(id, answer, context)? {
            self.end_with(restart, FlushReason::Stop, context);
        }
        Ok(())
    }

    fn open_batch(&mut self, context: &mut Context) {
        let Pipeline { attempt, reader, writer } = &mut self.pipeline;
        let (ledger, clock_ms) = (&writer.ledger, context.now.wall_ms);
        let config = &ledger.new_batches(&context.settings).config;
        self.timer = config.flush.timer(context.now, config.format.next_wallclock_boundary_ms(clock_ms));
        let buffer = Buffer::new(config.clone(), (&ledger.partition).into(), ledger.id_suffix.clone(), clock_ms, None);
        let mut batch = Batch::open(writer.end().unwrap_or_default(), clock_ms, buffer, *attempt, context);
        batch.sweeps = std::mem::take(&mut self.sweeps);
        reader.open = Some(batch);
        self.drifting_since = None;
    }

    fn take_notices(&mut self, context: &mut Context) {
        while let Some(notice) = self.pipeline.reader.feed.take_notice() {
            let reader = &mut self.pipeline.reader;
            match notice {
                Notice::Position(offset, leader_epoch) => {
                    reader.feed.advance_to(offset, leader_epoch);
                    self.has_seen_end = true;
                }
                Notice::Failed(fault) => self.end_with(fault.into(), FlushReason::Stop, context),
                Notice::OutOfRange { cut } => {
                    reader.on_out_of_range(cut);
                    let restart = if cut { Stop::log_cut(reader.position()).into() } else { Restart::Afresh };
                    self.end_with(restart, FlushReason::Stop, context);
                }
            }
        }
    }

    /// Stores what has been collected, and then restarts.
    fn end_with(&mut self, restart: Restart, reason: FlushReason, context: &mut Context) {
        self.pipeline.reader.feed.stop(context);
        self.ending.get_or_insert(restart);
        if let Some(batch) = &mut self.pipeline.reader.open {
            batch.closing.get_or_insert(reason);
        }
    }

    fn close_if_due(&mut self, context: &mut Context) {
        let Pipeline { reader, writer, .. } = &mut self.pipeline;
        let Some(batch) = &mut reader.open else { return };
        let is_reread = self.is_rereading && self.has_seen_end;
        let due = if is_reread { Some(FlushReason::Interval) } else { self.timer.due(context.now) };
        batch.closing = batch.closing.or(due);
        let Some(reason) = batch.closing.filter(|_| !batch.is_in_job) else { return };

        self.is_rereading = false;
        batch.close(reader.feed.position());
        batch.end_epoch = reader.feed.last_epoch();
        if let Some(batch) = reader.open.take().filter(|batch| batch.end > batch.start) {
            *context.totals.flushes.entry(reason.label().to_owned()).or_default() += 1;
            writer.queue.push_back(batch);
        }
    }

    /// Declares what has happened to the position with no batch open: a move past offsets without records, or a cut.
    fn mark_position(&mut self, context: &mut Context) {
        let (now, position) = (context.now.steady, self.position());
        if let Some(end) = self.pipeline.writer.end().filter(|&end| position > end) {
            let since = *self.drifting_since.get_or_insert(now);
            let is_due = now >= since + DRIFT_DECLARED_AFTER.min(context.settings.new_batches.config.flush.interval);
            if self.ending.is_some() || (is_due && self.pipeline.writer.queue.is_empty()) {
                self.drifting_since = None;
                self.queue_marker(Kind::Records, end, position, context);
            }
        }
        if std::mem::take(&mut self.pipeline.reader.is_cut) {
            self.queue_marker(Kind::LogCut, position, position, context);
        }
    }

    fn queue_marker(&mut self, kind: Kind, start: Offset, end: Offset, context: &mut Context) {
        let mut marker = Batch::marker(kind, start, end, self.pipeline.attempt, context);
        marker.end_epoch = self.pipeline.reader.feed.last_epoch().filter(|_| kind == Kind::Records);
        self.pipeline.writer.queue.push_back(marker);
    }
}
