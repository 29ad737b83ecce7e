//! Storing new records: those of all a chain's partitions go into its open batch, a flush trigger closes that, and the
//! ledger's writer takes it.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use s3sink_ledger::Kind;

use crate::batch::{Batch, BatchRange, Stage};
use crate::buffer::{BatchConfig, Buffer};
use crate::context::Context;
use crate::flush::{FlushReason, FlushTimer};
use crate::guard::Guard;
use crate::message::{Attempt, BatchAnswer, BatchId, CreateOutcome};
use crate::partition::Partitions;
use crate::reader::JobInput;
use crate::reading::Reading;
use crate::restart::Restart;
use crate::time::{Instant, Time};
use crate::writer::{Ledger, LedgerWriter};

/// Closed batches that may wait for the store before the partitions stop collecting.
const MAX_CLOSED: usize = 2;
/// How soon a position that moved without records, as past a transaction marker, is declared.
const DRIFT_DECLARED_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct Ingest {
    pub writer: LedgerWriter,
    pub open: Option<Batch>,
    /// When it last got an answer.
    pub heard_at: Instant,
    /// Of the open batch.
    timer: FlushTimer,
    /// Also of the open batch.
    config: Weak<BatchConfig>,
    drifting_since: Option<Instant>,
}

impl Ingest {
    pub fn new(attempt: Attempt) -> Self {
        Self {
            writer: LedgerWriter::new(attempt),
            open: None,
            heard_at: Instant::START,
            timer: FlushTimer::default(),
            config: Weak::new(),
            drifting_since: None,
        }
    }

    /// Oldest first.
    pub fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.writer.queue.iter().chain(&self.open)
    }

    pub fn batches_mut(&mut self) -> impl Iterator<Item = &mut Batch> {
        self.writer.queue.iter_mut().chain(&mut self.open)
    }

    /// Those with offsets of this partition, oldest first.
    pub fn batches_of(&self, reading: &Reading) -> impl Iterator<Item = &Batch> {
        let partition = reading.reader.feed.partition();
        let closed = self.writer.queue.iter().filter(move |batch| batch.ranges.contains_key(&partition));
        closed.chain(self.open.as_ref().filter(|_| reading.has_moved()))
    }

    /// When the oldest batch with this partition's records opened.
    pub fn held_since(&self, reading: &Reading) -> Option<Time> {
        self.batches_of(reading).find(|batch| batch.summary.objects > 0).map(|batch| batch.opened)
    }

    /// Takes word from Kafka, and closes the open batch if that is due.
    pub fn close_if_due(&mut self, partitions: &mut Partitions, context: &mut Context) {
        let (mut has_reread, mut is_drifting) = (false, false);
        partitions.each_awake(|partition| {
            let is_leaving = partition.is_leaving();
            let Some(reading) = partition.state.reading_mut() else { return };
            let is_released = is_leaving && reading.ending.is_none();
            if is_released {
                reading.end_with(Restart::Afresh, context);
            }
            let had_seen_end = reading.has_seen_end;
            reading.take_notices(context);
            has_reread |= reading.is_rereading && reading.has_seen_end && !had_seen_end;
            reading.is_rereading &= self.open.is_some() || !reading.has_seen_end;
            is_drifting |= reading.has_moved();
            // A partition that has given nothing, as when it looks whether its stop is over, leaves the batch alone.
            if let Some(batch) = self.open.as_mut().filter(|_| reading.ending.is_some())
                && (reading.has_moved() || (batch.summary.objects == 0 && !batch.is_in_job))
            {
                batch.closing.get_or_insert(if is_released { FlushReason::Release } else { FlushReason::Stop });
            }
        });
        let is_reread = has_reread && partitions.readings().all(|it| it.has_seen_end || !it.is_rereading);
        let Some(batch) = &mut self.open else {
            return self.mark_drift(is_drifting, partitions, context);
        };
        batch.closing = batch.closing.or(is_reread.then_some(FlushReason::Interval)).or(self.timer.due(context.now));
        let Some(reason) = batch.closing.filter(|_| !batch.is_in_job && !batch.summary.has_pending_blocks) else {
            return;
        };

        batch.stage = Stage::Closed;
        for reading in partitions.readings_mut() {
            reading.is_rereading = false;
            if reading.has_moved() {
                batch.ranges.insert(reading.reader.feed.partition(), reading.take_range());
                reading.last_batch = Some(batch.id);
            }
        }
        if let Some(batch) = self.open.take().filter(|batch| !batch.ranges.is_empty()) {
            *context.totals.flushes.entry(reason.label().to_owned()).or_default() += 1;
            self.writer.queue.push_back(batch);
        }
    }

    /// Gives the restart of a partition that is ending, once all that it has to declare is published.
    pub fn finish(
        &mut self,
        reading: &mut Reading,
        is_leaving: bool,
        ledger: &Ledger,
        context: &mut Context,
    ) -> Option<Restart> {
        if reading.ending.is_none() || (self.open.is_some() && reading.has_moved()) {
            return None;
        }
        if reading.has_moved() {
            let range = reading.take_range();
            reading.queue_marker(range, None, &mut self.writer, context);
        }
        let stay = |kind, reading: &Reading| BatchRange::new(kind, reading.queued_end, reading.queued_end);
        if std::mem::take(&mut reading.reader.is_cut) {
            reading.queue_marker(stay(Kind::LogCut, reading), None, &mut self.writer, context);
        }
        // It proves the last entry published, also to a successor that finds no commit.
        // That is not worth waiting behind other partitions' batches, and dropping them at the deadline.
        if is_leaving
            && reading.last_batch.is_none()
            && ledger.unfinished_entry(reading.reader.feed.partition()).is_some()
            && self.writer.queue.iter().all(Batch::is_marker)
        {
            reading.queue_marker(stay(Kind::Release, reading), None, &mut self.writer, context);
        }
        reading.ending.take_if(|_| reading.last_batch.is_none())
    }

    /// Hands records to a job, if there is room for them. The partitions take turns.
    pub fn collect(&mut self, partitions: &mut Partitions, ledger: &Ledger, context: &mut Context) {
        let config = match context.settings.has_tables {
            true => context.tables.config(&ledger.name.topic).cloned(),
            false => Some(ledger.new_batches(&context.settings).config.clone()),
        };
        match (&config, &mut self.open) {
            // Whoever has paused the topic shows why, so this is no stall.
            (None, _) => self.heard_at = context.now.steady,
            (Some(config), Some(open)) if self.config.as_ptr() != Arc::as_ptr(config) => {
                open.closing.get_or_insert(FlushReason::Table);
            }
            _ => {}
        }
        let is_blocked = config.is_none()
            || self.open.as_ref().map_or(self.writer.queue.len() >= MAX_CLOSED, |open| open.forwards_out > 0);
        let mut has_room = context.budget.has_memory() && self.open.as_ref().is_none_or(Batch::takes_records);
        let (mut input, mut served) = (JobInput::new(&context.budget), 0);
        partitions.each_awake(|partition| {
            if let Some(reading) = partition.state.reading_mut().filter(|reading| reading.is_flowing())
                && reading.reader.poll(is_blocked, context)
            {
                has_room = has_room && input.take(&mut reading.reader, &context.budget);
            }
            served += usize::from(has_room);
        });
        let Some(config) = config.filter(|_| !input.is_empty()) else { return };
        partitions.send_to_back(served);
        let batch = match &mut self.open {
            Some(batch) => batch,
            None => self.open_batch(config, partitions, ledger, context),
        };
        input.start(batch, context);
    }

    pub fn on_answer(
        &mut self,
        id: BatchId,
        answer: BatchAnswer,
        partitions: &mut Partitions,
        ledger: &Ledger,
        context: &mut Context,
    ) -> Result<(), Restart> {
        self.heard_at = context.now.steady;
        let Some(batch) = self.batches_mut().find(|batch| batch.id == id) else { return Ok(()) };
        if matches!(answer, BatchAnswer::Declared(CreateOutcome::Taken)) && Guard::CreateOnly.holds() {
            return self.writer.on_taken(ledger, context);
        }
        let mut unserved = BTreeSet::new();
        for run in batch.on_answer(answer, context)? {
            let Some(reading) = partitions.wake(run.partition).and_then(|it| it.state.reading_mut()) else { continue };
            if run.position == reading.reader.position() {
                unserved.insert(run.partition);
            }
            if let Some(restart) = reading.reader.on_collected(run, context) {
                reading.end_with(restart, context);
            }
        }
        // Or else one with a backlog could fill every batch before their turn.
        partitions.send_to_front(&unserved);
        Ok(())
    }

    fn open_batch(
        &mut self,
        config: Arc<BatchConfig>,
        partitions: &mut Partitions,
        ledger: &Ledger,
        context: &mut Context,
    ) -> &mut Batch {
        let clock_ms = context.now.wall_ms;
        self.config = Arc::downgrade(&config);
        self.timer = config.flush.timer(context.now, config.format.next_wallclock_boundary_ms(clock_ms));
        let buffer = Buffer::new(config, ledger.name.clone(), ledger.id_suffix(), clock_ms, None);
        let mut batch = Batch::open(clock_ms, buffer, self.writer.attempt, context);
        partitions.readings_mut().for_each(|reading| batch.sweeps |= std::mem::take(&mut reading.sweeps));
        self.drifting_since = None;
        self.open.insert(batch)
    }

    /// Declares the moves past offsets without records, while no batch is open.
    fn mark_drift(&mut self, is_drifting: bool, partitions: &mut Partitions, context: &mut Context) {
        let now = context.now.steady;
        self.drifting_since = self.drifting_since.or(is_drifting.then_some(now));
        let patience = DRIFT_DECLARED_AFTER.min(context.settings.new_batches.config.flush.interval);
        if self.writer.queue.is_empty() && self.drifting_since.take_if(|since| now >= *since + patience).is_some() {
            for reading in partitions.readings_mut().filter(|reading| reading.has_moved()) {
                let range = reading.take_range();
                reading.queue_marker(range, None, &mut self.writer, context);
            }
        }
    }
}
