//! What the partitions of one engine share: the clock, the outbox, and everything that is rationed.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use s3sink_api::report::{Problem, Totals};

use super::ledger::TopicFile;
use super::message::{Command, Request, Ticket, Time};
use super::settings::Settings;
use crate::buffer::Task;

/// Requests to the store in flight.
pub(super) const MAX_STORE_REQUESTS: usize = 32;
/// Batches that are declared but not yet published. A crash makes each of them a replay.
const MAX_PUBLISHING: usize = 32;

pub(super) struct Context {
    pub settings: Settings,
    pub now: Time,
    pub commands: Vec<Command>,
    pub totals: Totals,
    /// The partition on whose behalf requests are being made.
    pub owner: Owner,
    pub in_flight: Charge,
    /// When the store last answered, or was asked after a time with nothing to answer.
    pub store_heard_ms: u64,
    /// The memory of all batches.
    pub buffered_bytes: usize,
    /// What batches may hold now: less than planned while the process is larger than planned.
    pub budget_bytes: usize,
    /// Memory is short, and uploads will free enough of it.
    pub is_waiting_for_store: bool,
    /// The spool was full or failing, and is left alone until then.
    pub spool_rests_until_ms: u64,
    pub spool_problem: Option<Problem>,
    pub topic_files: BTreeMap<Arc<str>, TopicFileSlot>,
    /// Set once a partition has found no room for an upload, so that smaller ones do not keep overtaking it.
    pub is_upload_queued: bool,
    pending: BTreeMap<Ticket, Pending>,
    publishing: Arc<()>,
    replaying: Arc<()>,
    random: fastrand::Rng,
    last_id: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Owner {
    pub partition: u64,
    /// Changes when the partition drops what it holds, which outdates its requests.
    pub attempt: u64,
}

pub(super) struct Pending {
    pub owner: Owner,
    pub purpose: Purpose,
    charge: Charge,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    Recovery,
    /// The token of the head's object with this index.
    Token(usize),
    Batch(u64, Step),
    Commit,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Work,
    Forward,
    CheckTopic,
    Declare,
    Part { object: u32 },
    Publish { object: u32 },
}

#[derive(Clone, Copy, Default)]
pub(super) struct Charge {
    pub jobs: usize,
    pub store_requests: usize,
    pub upload_bytes: usize,
}

/// A turn at something rationed. Dropping it gives the turn back.
pub(super) type Turn = Arc<()>;

pub(super) enum TopicFileSlot {
    /// One partition loads the file for all, as long as it holds its turn.
    Loading(Weak<()>),
    Known(Arc<TopicFile>),
}

impl Context {
    pub fn new(settings: Settings, seed: u64) -> Self {
        Self {
            budget_bytes: settings.limits().buffer_bytes,
            settings,
            now: Time::default(),
            commands: Vec::new(),
            totals: Totals::default(),
            owner: Owner::default(),
            in_flight: Charge::default(),
            store_heard_ms: 0,
            buffered_bytes: 0,
            is_waiting_for_store: false,
            spool_rests_until_ms: 0,
            spool_problem: None,
            topic_files: BTreeMap::new(),
            is_upload_queued: false,
            pending: BTreeMap::new(),
            publishing: Arc::default(),
            replaying: Arc::default(),
            random: fastrand::Rng::with_seed(seed),
            last_id: 0,
        }
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn new_token(&mut self) -> Arc<str> {
        format!("{:032x}", self.random.u128(..)).into()
    }

    /// Between half the delay and all of it, so that partitions that failed together do not return together.
    pub fn after_about(&mut self, delay_ms: u64) -> u64 {
        self.now.steady_ms + self.random.u64(delay_ms / 2..=delay_ms)
    }

    pub fn request(&mut self, purpose: Purpose, request: Request) {
        let charge = charge_for(&request);
        if self.in_flight.store_requests == 0 {
            self.store_heard_ms = self.now.steady_ms;
        }
        self.in_flight.jobs += charge.jobs;
        self.in_flight.store_requests += charge.store_requests;
        self.in_flight.upload_bytes += charge.upload_bytes;
        let ticket = Ticket(self.next_id());
        self.pending.insert(ticket, Pending { owner: self.owner, purpose, charge });
        self.commands.push(Command::Request(ticket, request));
    }

    pub fn settle(&mut self, ticket: Ticket) -> Option<Pending> {
        let pending = self.pending.remove(&ticket)?;
        if pending.charge.store_requests > 0 && pending.charge.jobs == 0 {
            self.store_heard_ms = self.now.steady_ms;
        }
        self.in_flight.jobs -= pending.charge.jobs;
        self.in_flight.store_requests -= pending.charge.store_requests;
        self.in_flight.upload_bytes -= pending.charge.upload_bytes;
        Some(pending)
    }

    /// Two for each thread, so that none waits for the engine between jobs.
    pub fn has_free_thread(&self) -> bool {
        self.in_flight.jobs < 2 * self.settings.limits().threads
    }

    pub fn free_store_requests(&self) -> usize {
        MAX_STORE_REQUESTS.saturating_sub(self.in_flight.store_requests)
    }

    /// Batches, and the uploads that have outgrown their own share.
    pub fn held_bytes(&self) -> usize {
        self.buffered_bytes + self.in_flight.upload_bytes.saturating_sub(self.settings.limits().upload_bytes)
    }

    /// Whether an upload of `bytes` may start. Uploads borrow from the buffer while that is less than half full.
    pub fn reserve_upload(&mut self, bytes: usize) -> bool {
        let allowed = self.settings.limits().upload_bytes + (self.budget_bytes / 2).saturating_sub(self.buffered_bytes);
        let fits = self.in_flight.upload_bytes == 0 || self.in_flight.upload_bytes + bytes <= allowed;
        self.is_upload_queued |= !fits || self.free_store_requests() == 0;
        !self.is_upload_queued
    }

    pub fn turn_to_publish(&self) -> Option<Turn> {
        (Arc::strong_count(&self.publishing) <= MAX_PUBLISHING).then(|| self.publishing.clone())
    }

    pub fn turn_to_replay(&self) -> Option<Turn> {
        (Arc::strong_count(&self.replaying) == 1).then(|| self.replaying.clone())
    }
}

fn charge_for(request: &Request) -> Charge {
    use super::message::{KafkaRequest, StoreRequest};
    match request {
        Request::Work(job) => match job.task {
            Task::Upload { most_bytes, most_requests, .. } => {
                Charge { jobs: 1, store_requests: most_requests, upload_bytes: most_bytes }
            }
            Task::Collect { .. } | Task::Spill => Charge { jobs: 1, ..Charge::default() },
        },
        Request::Kafka(KafkaRequest::Forward(letters)) => {
            Charge { upload_bytes: letters.memory_bytes(), ..Charge::default() }
        }
        Request::Kafka(_) => Charge::default(),
        Request::Store(request) => {
            let upload_bytes = match request {
                StoreRequest::Create { bytes, .. } => bytes.len(),
                StoreRequest::Put { body, .. } | StoreRequest::UploadPart { body, .. } => {
                    body.iter().map(bytes::Bytes::len).sum()
                }
                _ => 0,
            };
            Charge { jobs: 0, store_requests: 1, upload_bytes }
        }
    }
}
