//! Everything that the partitions of one engine compete for: memory, threads, requests and permits.
//!
//! The clients of Kafka and the store have no limit of their own, so the simulation sees every wait for them. Permits are
//! taken in one order, so that no wait is circular: memory for an entry, a permit to replay, a permit to publish, and last
//! one for a request to the store, which is held only while that request is out.

mod pace;
mod permit;

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use s3sink_api::spec::Isolation;
use s3sink_ledger::LedgerName;

pub(crate) use self::pace::Backlog;
use self::pace::Pace;
pub(crate) use self::permit::Permit;
use self::permit::Permits;
use crate::buffer::{Job, Task};
use crate::limits::Limits;
use crate::message::{KafkaRequest, Lane, Request, StoreRequest};
use crate::time::Instant;

/// Batches are declared only while those before them need fewer rounds of requests than this.
/// That keeps the store busy, and leaves little to finish at a shutdown or to replay after a crash.
const BACKLOG_ROUNDS: usize = 4;
/// With this many times the estimate left, a deadline is in no danger.
const SAFE_MARGIN: u32 = 8;
/// An entry up to this fraction of the memory for entries is not worth counting.
const SMALL_ENTRY: usize = 512;
/// A large record is copied about this often between two looks at the resident size.
const COPIES_OF_A_LARGE_RECORD: usize = 4;
const LARGE_RECORD_REMEMBERED: Duration = Duration::from_secs(30);
/// Also in a backlog, the inbox runs empty now and then.
const PILE_REMEMBERED: Duration = Duration::from_millis(200);

pub(crate) struct Budget {
    pub limits: Limits,
    pub entry_memory: Permits,
    pub replays: Permits,
    pub publishing: Permits,
    pub store_requests: Permits,
    pub upload_memory: Permits,
    jobs: Permits,
    large_jobs: Permits,
    replay_lead: Permits,
    /// That of the replays that are running.
    replay_isolation: Isolation,
    replayed_ledgers: Vec<Weak<LedgerName>>,
    /// The memory of all batches.
    pub batch_bytes: usize,
    /// What batches may hold now: less than planned while the process is larger than planned.
    pub allowed_bytes: usize,
    /// Records that are read but not yet in a batch, for each lane.
    inbox_bytes: [usize; 2],
    /// The largest of the recent large chunks and rows, and until when another is expected.
    large_record: Option<(usize, Instant)>,
    /// More than one while records pile up for fewer batches than there are threads.
    pub threads_per_job: usize,
    piles_up_until: Instant,
    /// Of the batches that have a permit to publish.
    pub backlog: Backlog,
    pace: Pace,
    pub are_all_leaving: bool,
    /// Memory is short, and uploads will free enough of it.
    pub is_waiting_for_store: bool,
    /// Set once a partition has found no room for an upload, so that smaller ones do not keep overtaking it.
    pub is_upload_queued: bool,
    /// The spool was full or failing, and is left alone until then.
    pub spool_rests_until: Instant,
}

/// What a request takes for as long as it is out.
pub(crate) struct Charge {
    upload_bytes: usize,
    _permits: [Permit; 4],
}

pub(crate) struct ReplayPermit {
    _replay: Permit,
    _ledger: Arc<LedgerName>,
    /// Held by the one replay that goes on however short memory is. The others make way for it.
    lead: Option<Permit>,
}

impl ReplayPermit {
    pub fn is_lead(&self) -> bool {
        self.lead.is_some()
    }

    pub fn try_to_lead(&mut self, budget: &Budget) {
        if self.lead.is_none() {
            self.lead = budget.replay_lead.try_take(1);
        }
    }
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        Self {
            entry_memory: Permits::new(limits.entry_bytes),
            replays: Permits::new(limits.replays),
            publishing: Permits::new(limits.store_requests),
            store_requests: Permits::new(limits.store_requests),
            upload_memory: Permits::new(limits.upload_bytes),
            // Two for each thread, so that none waits for the engine between jobs.
            jobs: Permits::new(2 * limits.threads),
            large_jobs: Permits::new(limits.large_jobs),
            replay_lead: Permits::new(1),
            replay_isolation: Isolation::default(),
            replayed_ledgers: Vec::new(),
            batch_bytes: 0,
            allowed_bytes: limits.buffer_bytes,
            inbox_bytes: [0; 2],
            large_record: None,
            threads_per_job: 1,
            piles_up_until: Instant::START,
            backlog: Backlog::default(),
            pace: Pace::new(limits.store_requests),
            are_all_leaving: false,
            is_waiting_for_store: false,
            is_upload_queued: false,
            spool_rests_until: Instant::START,
            limits,
        }
    }

    /// What the allocator and very large records take beyond the plan is taken from batches.
    /// So are the compiled schemas.
    pub fn on_resident(&mut self, resident_bytes: usize, schema_bytes: usize, now: Instant) {
        self.large_record.take_if(|(_, until)| now >= *until);
        let reserved_bytes = self.large_record.map_or(0, |(bytes, _)| COPIES_OF_A_LARGE_RECORD * bytes);
        let other_bytes = resident_bytes.saturating_sub(self.held_bytes());
        let left_bytes = (self.limits.memory_bytes / 16 * 13).saturating_sub(other_bytes);
        let planned_bytes = self.limits.buffer_bytes.saturating_sub(schema_bytes + reserved_bytes);
        self.allowed_bytes = left_bytes.min(planned_bytes).max(self.limits.buffer_bytes / 4);
    }

    /// Of a chunk or a row.
    pub fn note_size(&mut self, bytes: usize, now: Instant) {
        let earlier_bytes = self.large_record.map_or(0, |(bytes, _)| bytes);
        // Far smaller ones must not keep a rare giant in mind for ever.
        if bytes >= self.limits.large_bytes.max(earlier_bytes / 2) {
            self.large_record = Some((earlier_bytes.max(bytes), now + LARGE_RECORD_REMEMBERED));
        }
    }

    pub fn expects_large_records(&self) -> bool {
        self.large_record.is_some()
    }

    /// Batches, and the uploads that have outgrown their own share.
    pub fn held_bytes(&self) -> usize {
        self.batch_bytes + self.upload_memory.used().saturating_sub(self.limits.upload_bytes)
    }

    /// All memory that is charged to records.
    pub fn record_bytes(&self) -> usize {
        self.batch_bytes + self.upload_memory.used() + self.inbox_bytes.iter().sum::<usize>()
    }

    /// Whether batches may take more records.
    pub fn has_memory(&self) -> bool {
        self.held_bytes() < self.allowed_bytes && !self.is_waiting_for_store
    }

    /// What a batch of this size may grow to by choice. It is below what would have batches spilled or closed.
    pub fn spare_room_for(&self, own_bytes: usize) -> usize {
        (self.allowed_bytes / 5 * 4).saturating_sub(self.held_bytes().saturating_sub(own_bytes))
    }

    pub fn has_free_thread(&self) -> bool {
        self.jobs.free() > 0
    }

    /// How many a job may take now. Memory is set aside for the pool's number, so those beyond its own must have no job.
    pub fn free_threads(&self) -> usize {
        self.limits.threads.saturating_sub(self.jobs.used()).max(1)
    }

    /// Whether a job may begin with a chunk of this size.
    pub fn may_collect(&self, chunk_bytes: usize) -> bool {
        self.has_free_thread() && (self.large_jobs.free() > 0 || !self.is_large_job(chunk_bytes))
    }

    /// Any record may give a large row. Once rows are as large as the inbox, that is too costly to leave to chance.
    pub fn is_large_job(&self, chunk_bytes: usize) -> bool {
        chunk_bytes >= self.limits.large_bytes
            || self.large_record.is_some_and(|(bytes, _)| bytes >= self.limits.inbox_bytes)
    }

    /// The share in use of whatever is scarcest now: threads, upload memory or store requests.
    pub fn utilisation(&self) -> f64 {
        let shares = [
            (self.jobs.used(), self.limits.threads),
            (self.large_jobs.used(), self.limits.large_jobs),
            (self.upload_memory.used(), self.limits.upload_bytes),
            (self.store_requests.used(), self.limits.store_requests),
        ];
        shares.map(|(used, limit)| used as f64 / limit as f64).into_iter().fold(0.0, f64::max).min(1.0)
    }

    pub fn inbox_bytes(&self, lane: Lane) -> usize {
        self.inbox_bytes[lane as usize]
    }

    pub fn is_inbox_full(&self, lane: Lane) -> bool {
        let limit = match lane {
            Lane::Main => self.limits.inbox_bytes,
            Lane::Replay => 2 * self.limits.piece_bytes,
        };
        self.inbox_bytes(lane) >= limit
    }

    pub fn add_to_inbox(&mut self, lane: Lane, bytes: usize) {
        self.inbox_bytes[lane as usize] += bytes;
    }

    /// Takes each chain's bytes, by lane.
    pub fn recount_inboxes(&mut self, inboxes: impl Iterator<Item = [usize; 2]>, now: Instant) {
        self.inbox_bytes = [0; 2];
        let mut busy_batches = 0;
        for bytes in inboxes {
            for lane in [Lane::Main, Lane::Replay] {
                self.add_to_inbox(lane, bytes[lane as usize]);
                busy_batches += usize::from(bytes[lane as usize] > 0);
            }
        }
        if self.inbox_bytes(Lane::Main) >= self.limits.piece_bytes {
            self.piles_up_until = now + PILE_REMEMBERED;
        }
        let is_piling_up = now < self.piles_up_until;
        self.threads_per_job = if is_piling_up { (self.limits.threads / busy_batches.max(1)).max(1) } else { 1 };
    }

    pub fn permit_for_entry(&self, bytes: usize) -> Option<Permit> {
        let is_small = bytes <= self.limits.entry_bytes / SMALL_ENTRY;
        self.entry_memory.try_take(if is_small { 0 } else { bytes })
    }

    /// Replays share one Kafka client, and a client has one isolation level.
    /// It also reads a partition for one replay at a time, and that of a topic's ledger may need any.
    pub fn permit_to_replay(
        &mut self,
        ledger: &LedgerName,
        isolation: Isolation,
        must_lead: bool,
    ) -> Option<ReplayPermit> {
        self.replayed_ledgers.retain(|other| other.strong_count() > 0);
        let overlaps = |other: Arc<LedgerName>| {
            other.topic == ledger.topic && (other.partition.is_none() || ledger.partition.is_none())
        };
        if self.replayed_ledgers.iter().filter_map(Weak::upgrade).any(overlaps) {
            return None;
        }
        let is_first = self.replays.used() == 0;
        let may_join = isolation == self.replay_isolation && self.held_bytes() < self.allowed_bytes / 2 && !must_lead;
        if !is_first && !may_join {
            return None;
        }
        let replay = self.replays.try_take(1)?;
        self.replay_isolation = isolation;
        let ledger = Arc::new(ledger.clone());
        self.replayed_ledgers.push(Arc::downgrade(&ledger));
        Some(ReplayPermit { _replay: replay, _ledger: ledger, lead: self.replay_lead.try_take(1) })
    }

    pub fn permit_to_publish(&mut self, batch: Backlog, now: Instant, deadline: Option<Instant>) -> Option<Permit> {
        // A batch is encoded by one job at a time.
        let is_wanted = self.publishing.used() < 2 * self.limits.threads
            || (self.backlog.objects < BACKLOG_ROUNDS * self.limits.store_requests
                && self.backlog.bytes < BACKLOG_ROUNDS * self.limits.upload_bytes);
        // The store may turn out far slower than it has been, so with little time it gets one round of requests ahead.
        // Partitions that stay would never let the backlog get that short.
        let estimate = self.pace.estimate(self.backlog + batch);
        let is_bold = self.are_all_leaving
            && deadline.is_some_and(|deadline| now + estimate * SAFE_MARGIN > deadline)
            && batch.objects > 0
            && self.backlog.objects >= self.limits.store_requests;
        if !is_wanted || is_bold || !self.has_time_for(self.backlog + batch, now, deadline) {
            return None;
        }
        let permit = self.publishing.try_take(1)?;
        self.backlog = self.backlog + batch;
        Some(permit)
    }

    /// Whether that much would be published by the deadline, if there is one.
    pub fn has_time_for(&self, backlog: Backlog, now: Instant, deadline: Option<Instant>) -> bool {
        deadline.is_none_or(|deadline| now + self.pace.estimate(backlog) <= deadline)
    }

    /// Whether an upload of `bytes` may start. Uploads borrow from the batches' share while that is less than half full.
    pub fn may_upload(&mut self, bytes: usize) -> bool {
        let allowed_bytes = self.limits.upload_bytes + (self.allowed_bytes / 2).saturating_sub(self.batch_bytes);
        let used_bytes = self.upload_memory.used();
        let fits = used_bytes == 0 || used_bytes + bytes <= allowed_bytes;
        self.is_upload_queued |= !fits || self.store_requests.free() == 0;
        !self.is_upload_queued
    }

    /// Whoever makes a request has checked that there is room for it.
    pub fn charge(&self, request: &Request) -> Charge {
        let (jobs, upload_bytes, store_requests) = match request {
            Request::Work(job, _) => match &job.task {
                &Task::Upload { most_bytes, most_requests, threads, .. } => (threads, most_bytes, most_requests),
                &Task::Collect { threads, .. } => (threads, 0, 0),
                Task::Join | Task::Spill => (1, 0, 0),
            },
            Request::Kafka(KafkaRequest::Forward(letters, _)) => (0, letters.memory_bytes(), 0),
            Request::Kafka(_) | Request::Table(..) => (0, 0, 0),
            Request::Store(StoreRequest::Create { bytes, .. }) => (0, bytes.len(), 1),
            Request::Store(StoreRequest::Put { body, .. } | StoreRequest::UploadPart { body, .. }) => {
                (0, body.iter().map(Bytes::len).sum(), 1)
            }
            Request::Store(_) => (0, 0, 1),
        };
        let is_large = matches!(request, Request::Work(Job { task: Task::Collect { runs, .. }, .. }, _)
            if runs.first().and_then(|run| run.chunks.front()).is_some_and(|chunk| self.is_large_job(chunk.memory_bytes())));
        let permits = [
            self.jobs.take(jobs),
            self.large_jobs.take(is_large.into()),
            self.upload_memory.take(upload_bytes),
            self.store_requests.take(store_requests),
        ];
        Charge { upload_bytes, _permits: permits }
    }

    /// The store has served a request, which is still charged.
    pub fn note_pace(&mut self, charge: &Charge, took: Duration) {
        let in_flight = Backlog { objects: self.store_requests.used(), bytes: self.upload_memory.used() };
        self.pace.note(charge.upload_bytes, took, in_flight);
    }
}
