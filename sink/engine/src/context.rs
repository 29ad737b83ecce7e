//! What the partitions of one engine share: the settings, the clock, the budget and the outbox.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use s3sink_api::report::{Reason, Totals};
use s3sink_ledger::{Fault, SinkFile, TopicFile, TopicId};

use crate::budget::{Budget, Charge};
use crate::buffer::BatchConfig;
use crate::incident::Incident;
use crate::jumps::Deletions;
use crate::message::{Answer, Attempt, ChainAnswer, ChainSerial, Command, RepairAnswer, Reply, Request, Ticket};
use crate::settings::Settings;
use crate::stop::Stop;
use crate::tables::Tables;
use crate::time::{Instant, Time};

const FAILED_SPOOL_REST: Duration = Duration::from_secs(30);

pub(crate) struct Context {
    pub settings: Settings,
    pub now: Time,
    pub budget: Budget,
    pub commands: Vec<Command>,
    pub totals: Totals,
    pub activity: Activity,
    /// That of the latest replay.
    pub replay_config: Weak<BatchConfig>,
    pub spool_incident: Option<Incident>,
    pub sink_file: Option<SinkFile>,
    pub topics: BTreeMap<Arc<str>, Ownership>,
    pub deletions: Deletions,
    pub tables: Tables,
    pending: BTreeMap<Ticket, Pending>,
    random: fastrand::Rng,
    last_id: u64,
}

/// When things last happened, which tells a stall from a wait that has a cause.
#[derive(Default)]
pub(crate) struct Activity {
    /// A batch, or the check of one, got any further.
    pub worked_at: Instant,
    /// Kafka or the store failed to answer.
    pub outage_at: Instant,
    /// The store answered, or was asked after a time with nothing to answer.
    pub store_heard_at: Instant,
    /// The replays' Kafka client delivered, or had no need to.
    pub replay_heard_at: Instant,
}

/// Whether a topic is this sink's.
pub(crate) enum Ownership {
    /// For as long as that claim lives.
    Claiming(Weak<()>),
    Refused {
        stop: Stop,
        until: Instant,
    },
    /// For the topic with this id.
    Owned(Arc<TopicFile>, TopicId),
}

/// Who is told if a request fails.
#[derive(Clone, Copy)]
pub(crate) enum Requester {
    FirstStart,
    Chain(Attempt),
}

struct Pending {
    requester: Requester,
    charge: Charge,
    asked_at: Instant,
    /// Set for a request to the store, as against a job that will make some.
    is_store: bool,
}

impl Context {
    pub fn new(settings: Settings, seed: u64) -> Self {
        Self {
            budget: Budget::new(settings.new_batches.config.limits.clone()),
            settings,
            now: Time::default(),
            commands: Vec::new(),
            totals: Totals::default(),
            activity: Activity::default(),
            replay_config: Weak::new(),
            spool_incident: None,
            sink_file: None,
            topics: BTreeMap::new(),
            deletions: Deletions::default(),
            tables: Tables::default(),
            pending: BTreeMap::new(),
            random: fastrand::Rng::with_seed(seed),
            last_id: 0,
        }
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn new_attempt(&mut self, chain: ChainSerial, partition: Option<i32>) -> Attempt {
        Attempt { chain, partition, id: self.next_id() }
    }

    pub fn new_token(&mut self) -> Arc<str> {
        format!("{:032x}", self.random.u128(..)).into()
    }

    /// Between half the delay and all of it, so that partitions that failed together do not return together.
    pub fn after_about(&mut self, delay: Duration) -> Instant {
        let delay_ms = delay.as_millis() as u64;
        self.now.steady + Duration::from_millis(self.random.u64(delay_ms / 2..=delay_ms))
    }

    /// Of a delay, in the same way, for several that are to return together.
    pub fn draw_share(&mut self) -> f64 {
        f64::from(self.random.u32(500..=1_000)) / 1_000.0
    }

    pub fn request(&mut self, requester: Requester, request: Request) {
        let asked_at = self.now.steady;
        if self.budget.store_requests.used() == 0 {
            self.activity.store_heard_at = asked_at;
        }
        let ticket = Ticket(self.next_id());
        let is_store = matches!(request, Request::Store(_));
        self.pending.insert(ticket, Pending { requester, charge: self.budget.charge(&request), asked_at, is_store });
        self.commands.push(Command::Request(ticket, request));
    }

    pub fn ask(&mut self, attempt: Attempt, request: Request) {
        self.request(Requester::Chain(attempt), request);
    }

    /// Gives back what the request took. `None`: this engine did not make it.
    pub fn end_request(&mut self, ticket: Ticket, result: &Result<Reply, Fault>) -> Option<Requester> {
        let Pending { requester, charge, asked_at, is_store } = self.pending.remove(&ticket)?;
        let now = self.now.steady;
        if is_store {
            self.activity.store_heard_at = now;
        }
        if is_store && result.is_ok() {
            self.budget.note_pace(&charge, now.since(asked_at));
        }
        match result {
            Ok(Reply(Answer::Chain(_, ChainAnswer::Batch(..) | ChainAnswer::Repair(RepairAnswer::Token(..))))) => {
                self.activity.worked_at = now;
            }
            Err(Fault { reason: Reason::StoreUnavailable | Reason::BrokerUnreachable, .. }) => {
                self.activity.outage_at = now;
            }
            _ => {}
        }
        Some(requester)
    }

    pub fn on_spool_failed(&mut self, fault: &Fault) {
        tracing::warn!(%fault, "the spool is left alone for a while");
        self.budget.spool_rests_until = self.now.steady + FAILED_SPOOL_REST;
        Incident::record(&mut self.spool_incident, fault, self.now);
    }
}
