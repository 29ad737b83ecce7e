//! Reading one partition for a batch. It knows nothing of the ledger.

mod feed;

use std::time::Duration;

use s3sink_format::record::Chunk;
use s3sink_ledger::{Fault, Offset};

pub(crate) use self::feed::{Feed, Notice};
use crate::batch::Batch;
use crate::budget::Budget;
use crate::buffer::{Halt, Run, RunEnd, Task};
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
    /// The log diverged from what was read, and the ledger does not say so yet.
    pub is_cut: bool,
    /// An offset that the log did not have.
    missed: Option<Offset>,
    paused_until: Instant,
    pub registry_incident: Option<Incident>,
    /// Since when the registry has been failing, and how it first did.
    registry_fault: Option<(Instant, Fault)>,
}

impl PartitionReader {
    pub fn new(read: Read) -> Self {
        Self {
            feed: Feed::new(read),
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
        self.feed.has_records() || self.feed.is_lent()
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
        if is_blocked || now < self.paused_until {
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

    /// Returns the restart if the next record cannot be taken.
    pub fn on_collected(
        &mut self,
        RunEnd { position, rest, halt, .. }: RunEnd,
        context: &mut Context,
    ) -> Option<Restart> {
        self.feed.take_back(position, rest);
        if !matches!(halt, Some(Halt::NeedsSchema(_))) {
            self.registry_incident = None;
            self.registry_fault = None;
        }
        match halt? {
            Halt::End => {}
            Halt::NeedsSchema(fault) => self.wait_for_schema(fault, context),
            Halt::Stop(rejection) => return Some(Stop::rejected(position, rejection).into()),
            Halt::Failed(fault) => return Some(fault.into()),
        }
        None
    }

    pub fn on_out_of_range(&mut self, cut: bool) {
        self.is_cut |= cut;
        self.missed = (!cut).then_some(self.position());
    }

    /// What recovery must know of a cut that is not in the ledger yet.
    pub fn missed(&self) -> Option<Offset> {
        if self.is_cut || self.feed.has_cut() { Some(Offset::MAX) } else { self.missed }
    }

    pub fn start_over(&mut self, from: Offset, context: &mut Context) {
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

/// The records that one job is given: up to a piece from each reader. Several threads get more pieces in all than
/// they are, since no other job of the batch fills the pause after this one.
pub(crate) struct JobInput {
    runs: Vec<Run>,
    threads: usize,
    room_bytes: usize,
}

impl JobInput {
    pub fn new(budget: &Budget) -> Self {
        let threads = budget.threads_per_job.min(budget.free_threads()).max(1);
        Self { runs: Vec::new(), threads, room_bytes: threads * 3 / 2 * budget.limits.piece_bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// For a reader whose poll has found records. Returns whether there was room for them.
    pub fn take(&mut self, PartitionReader { feed, .. }: &mut PartitionReader, budget: &Budget) -> bool {
        let is_large = feed.next_chunk().is_some_and(|chunk| budget.is_large_job(chunk.memory_bytes()));
        if self.room_bytes == 0 || (is_large && !self.is_empty()) {
            return false;
        }
        let chunks = feed.lend(self.room_bytes.min(budget.limits.piece_bytes), &budget.limits);
        self.room_bytes = self.room_bytes.saturating_sub(chunks.iter().map(Chunk::memory_bytes).sum());
        // Each thread could hold a large row of its own.
        if is_large {
            (self.room_bytes, self.threads) = (0, 1);
        }
        self.runs.push(Run { partition: feed.partition(), chunks, from: feed.position() });
        true
    }

    pub fn start(self, batch: &mut Batch, context: &mut Context) {
        batch.start_job(Task::Collect { runs: self.runs, threads: self.threads }, context);
    }
}
