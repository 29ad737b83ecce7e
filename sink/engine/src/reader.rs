//! Reading one partition into an open batch. It knows nothing of the ledger.

mod feed;

use std::time::Duration;

use s3sink_ledger::{Fault, Offset};

pub(crate) use self::feed::{Feed, Notice};
use crate::batch::Batch;
use crate::buffer::{Collected, Halt, Run, RunEnd, Task};
use crate::context::Context;
use crate::incident::Incident;
use crate::message::Read;
use crate::restart::Restart;
use crate::stop::Stop;
use crate::time::Instant;

/// How long the records of a partition that cannot take them may keep the others out of a full inbox.
const INBOX_PATIENCE: Duration = Duration::from_secs(2);
const SCHEMA_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct PartitionReader {
    pub feed: Feed,
    pub open: Option<Batch>,
    /// The log diverged from what was read, and the ledger does not say so yet.
    pub is_cut: bool,
    /// An offset that the log did not have.
    pub missed: Option<Offset>,
    paused_until: Instant,
    pub registry_incident: Option<Incident>,
    /// Since when the registry has been failing, and how it first did.
    registry_fault: Option<(Instant, Fault)>,
}

impl PartitionReader {
    pub fn new(read: Read) -> Self {
        Self {
            feed: Feed::new(read),
            open: None,
            is_cut: false,
            missed: None,
            paused_until: Instant::START,
            registry_incident: None,
            registry_fault: None,
        }
    }

    pub fn position(&self) -> Offset {
        self.feed.position()
    }

    pub fn has_work(&self) -> bool {
        self.feed.has_records()
            || self.feed.is_lent()
            || self.open.as_ref().is_some_and(|batch| batch.is_in_job || batch.forwards_out > 0)
    }

    /// The registry's fault, if that has lasted for so long.
    pub fn registry_failing_for(&self, duration: Duration, now: Instant) -> Option<&Fault> {
        self.registry_fault.as_ref().filter(|(since, _)| now >= *since + duration).map(|(_, fault)| fault)
    }

    /// Keeps Kafka delivering, unless the partition `is_blocked`. Returns whether a job could take records now.
    pub fn poll(&mut self, is_blocked: bool, context: &mut Context) -> bool {
        if self.feed.is_lent() {
            return false;
        }
        let now = context.now.steady;
        if is_blocked || now < self.paused_until || self.open.as_ref().is_some_and(|batch| batch.forwards_out > 0) {
            let is_stale = self.feed.oldest_arrival().is_some_and(|arrived_at| now >= arrived_at + INBOX_PATIENCE);
            if is_stale && context.budget.is_inbox_full(self.feed.lane()) {
                self.feed.stop(context);
                self.paused_until = self.paused_until.max(now + INBOX_PATIENCE / 2);
            }
            return false;
        }
        self.feed.start(context);
        self.feed.next_chunk().is_some_and(|chunk| context.budget.may_collect(chunk.memory_bytes()))
    }

    /// Hands records to a job, if the open batch can take them.
    pub fn collect(&mut self, context: &mut Context) {
        if let Some(batch) = self.open.as_mut().filter(|batch| !batch.is_in_job && batch.closing.is_none()) {
            let (chunks, threads) = (self.feed.lend(&context.budget.limits), context.budget.threads_per_job);
            let runs = vec![Run { partition: self.feed.partition(), chunks, from: self.feed.position() }];
            batch.start_job(Task::Collect { runs, threads }, context);
        }
    }

    /// Returns the restart if the next record cannot be taken.
    pub fn on_collected(&mut self, collected: Collected, context: &mut Context) -> Option<Restart> {
        let Collected { mut runs, full, largest_row_bytes } = collected;
        let RunEnd { position, rest, halt, forward, .. } = runs.pop()?;
        context.budget.note_size(largest_row_bytes, context.now.steady);
        self.feed.take_back(position, rest);
        let batch = self.open.as_mut()?;
        if let Some(letters) = forward {
            batch.forward(letters, context);
        }
        if !matches!(halt, Some(Halt::NeedsSchema(_))) {
            self.registry_incident = None;
            self.registry_fault = None;
        }
        batch.closing = full.or(batch.closing);
        match halt? {
            Halt::End => {}
            Halt::NeedsSchema(fault) => self.wait_for_schema(fault, context),
            Halt::Stop(rejection) => return Some(Stop::rejected(position, rejection).into()),
            Halt::TooLarge(fault) => return Some(fault.into()),
        }
        None
    }

    pub fn on_out_of_range(&mut self, cut: bool) {
        self.is_cut |= cut;
        self.missed = (!cut).then_some(self.position());
    }

    /// Drops the open batch, and reads into `batch` instead.
    pub fn start_over(&mut self, batch: Batch, from: Offset, context: &mut Context) {
        if let Some(dropped) = self.open.replace(batch) {
            dropped.abandon(context);
        }
        self.is_cut |= self.feed.has_cut();
        self.feed.reset(from, context);
    }

    fn wait_for_schema(&mut self, fault: Option<Fault>, context: &mut Context) {
        self.paused_until = context.now.steady + SCHEMA_PAUSE;
        let Some(fault) = fault else { return };
        // Word of a cut must not wait for the registry behind the records.
        if self.feed.has_cut() {
            self.feed.stop(context);
        }
        Incident::record(&mut self.registry_incident, &fault, context.now);
        self.registry_fault.get_or_insert((context.now.steady, fault));
    }
}
