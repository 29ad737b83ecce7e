//! The engine's entry points: `apply` takes an event, and `decide` gives the commands that follow.

#[cfg(test)]
mod gauges;
mod pressure;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use s3sink_api::report::{Jump, PartitionReport, Problem, Reason, Totals, TypeChange, UnmatchedPaths};
use s3sink_api::spec::Scope;
use s3sink_ledger::{Fault, LedgerName, PartitionId, TopicId};

#[cfg(test)]
pub use self::gauges::Gauges;
use crate::chain::Chain;
use crate::context::{Context, Requester};
use crate::first_start::FirstStart;
use crate::incident::Incident;
use crate::message::{Answer, ChainSerial, Command, Event, Input, Lane, Reply, StreamId};
use crate::partition::Partition;
use crate::settings::Settings;
use crate::tables::TableDemand;
use crate::time::Time;

/// A store that answers none of its requests for this long is down. One that answers slowly is just work.
const STORE_SILENCE: Duration = Duration::from_secs(10);
/// More workers would have these too.
const SHARED_PROBLEMS: [Reason; 7] = [
    Reason::BucketNotFound,
    Reason::StoreAccessDenied,
    Reason::StoreCredentialsFailed,
    Reason::StoreUnavailable,
    Reason::StoreRefused,
    Reason::RegistryUnavailable,
    Reason::DeadLetterTopicFailed,
];

pub struct Engine {
    context: Context,
    first_start: FirstStart,
    /// In the order of their serial numbers.
    chains: Vec<Chain>,
    /// Where the next round of decisions begins, so that no chain always asks the budget last.
    first: usize,
    /// The same for collecting. It moves on even while `first` stays with a chain that waits to upload.
    first_to_collect: usize,
}

impl Engine {
    /// `seed` must differ between workers: tokens come from it.
    pub fn new(settings: Settings, seed: u64) -> Self {
        let first_start = FirstStart::new(&settings);
        Self { context: Context::new(settings, seed), first_start, chains: Vec::new(), first: 0, first_to_collect: 0 }
    }

    /// Counts on from where an earlier engine of this process stopped.
    pub fn with_totals(mut self, totals: Totals) -> Self {
        self.context.totals = totals;
        self
    }

    pub fn apply(&mut self, event: Event, now: Time) {
        let context = &mut self.context;
        context.now = now;
        match event {
            Event::Assigned(ids) => self.assign(ids),
            Event::Revoked { partitions, grace } => {
                let revoked = BTreeSet::from_iter(partitions);
                for chain in &mut self.chains {
                    for index in chain.indexes_in(&revoked) {
                        chain.partitions.wake(index).into_iter().for_each(|it| it.leave_by(now.steady + grace));
                    }
                }
            }
            Event::Input(stream, input) => self.on_input(stream, input),
            Event::Reply(ticket, result) => match (context.end_request(ticket, &result), result) {
                (None, _) => {}
                (Some(_), Ok(Reply(answer))) => self.on_answer(answer),
                (Some(requester), Err(fault)) => self.on_fault(requester, fault),
            },
            Event::TopicsSeen(ids) => self.on_topics(|topic| ids.get(topic).map(Some)),
            Event::TopicGone(gone) => self.on_topics(|topic| (*topic == *gone).then_some(None)),
            Event::LogEnds(ends) => {
                for partition in self.chains.iter_mut().flat_map(|chain| chain.partitions.iter_mut()) {
                    if let Some(&end) = ends.get(&partition.id) {
                        partition.on_log_end(end);
                    }
                }
            }
            Event::Table(topic, layout) => context.tables.set(topic, layout, &context.settings),
            Event::Resident(bytes) => {
                context.budget.on_resident(bytes, context.settings.schema_cache.used_bytes(), now.steady)
            }
        }
    }

    /// Call it after any events, and at least twice a second for the timers.
    pub fn decide(&mut self, now: Time) -> Vec<Command> {
        let context = &mut self.context;
        context.now = now;
        context.budget.is_upload_queued = false;
        context.budget.are_all_leaving =
            self.chains.iter().flat_map(|chain| chain.partitions.iter()).all(Partition::is_leaving);
        if context.budget.inbox_bytes(Lane::Replay) > 0 {
            context.activity.replay_heard_at = now.steady;
        }
        self.first_start.advance(context);
        pressure::relieve(&mut self.chains, &mut context.budget, now.steady);

        // What frees memory goes before what takes it.
        let count = self.chains.len();
        let from = |first: usize| (first..count).chain(0..first.min(count));
        let (mut first_queued, mut movers) = (None, Vec::new());
        for index in from(self.first) {
            let chain = &mut self.chains[index];
            let was_shared = chain.name.partition.is_none();
            movers.extend(chain.advance(context).into_iter().map(|partition| (partition, !was_shared)));
            first_queued = first_queued.or(context.budget.is_upload_queued.then_some(index));
        }
        for index in from(self.first_to_collect) {
            self.chains[index].collect(context);
        }
        self.first_to_collect = (self.first_to_collect + 1) % count.max(1);
        self.first = first_queued.unwrap_or((self.first + 1) % count.max(1));

        for (mut partition, is_shared) in movers {
            let chain = chain_for(&mut self.chains, &partition.id, is_shared, context);
            partition.join(chain.serial, context);
            partition.recover_if_rested(context);
            chain.partitions.insert(partition);
        }
        self.chains.retain(|chain| !chain.partitions.is_empty());
        context.budget.recount_inboxes(self.chains.iter().map(Chain::inbox_bytes), now.steady);
        std::mem::take(&mut context.commands)
    }

    /// Whether a lane's Kafka client should deliver more. While it does not, it stops fetching by itself.
    pub fn wants_input(&self, lane: Lane) -> bool {
        !self.context.budget.is_inbox_full(lane)
    }

    /// Whether records wait to go into a batch, perhaps for a pause that is shorter than the other timers.
    pub fn has_input(&self) -> bool {
        [Lane::Main, Lane::Replay].into_iter().any(|lane| self.context.budget.inbox_bytes(lane) > 0)
    }

    /// Whether a record of megabytes has come lately.
    pub fn expects_large_records(&self) -> bool {
        self.context.budget.expects_large_records()
    }

    pub fn owned(&self) -> impl Iterator<Item = &PartitionId> {
        self.partitions().map(|partition| &partition.id)
    }

    pub fn owned_count(&self) -> usize {
        self.chains.iter().map(|chain| chain.partitions.len()).sum()
    }

    /// Each has an open batch of its own, and a decision visits them all.
    pub fn ledger_count(&self) -> usize {
        self.chains.len()
    }

    pub fn reports(&self) -> impl Iterator<Item = PartitionReport> {
        self.chains.iter().flat_map(|chain| chain.reports(self.context.now))
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.incidents().map(Incident::problem)
    }

    pub fn jumps(&self) -> impl Iterator<Item = &Jump> {
        self.partitions().flat_map(Partition::jumps).chain(self.context.deletions.jumps())
    }

    pub fn type_changes(&self) -> impl Iterator<Item = TypeChange> {
        self.context.settings.configs().flat_map(|config| config.format.type_changes())
    }

    pub fn unmatched_paths(&self) -> Option<UnmatchedPaths> {
        let configs = self.context.settings.configs().chain(self.context.tables.configs());
        UnmatchedPaths::of_all(configs.filter_map(|config| config.format.unmatched_paths()))
    }

    /// For each topic that is read into a table. It is not read before an [`Event::Table`] has come for it.
    pub fn table_demands(&self) -> impl Iterator<Item = (Arc<str>, TableDemand)> {
        let chains =
            self.chains.iter().filter(|chain| self.context.settings.has_tables && chain.name.partition.is_none());
        chains.map(|chain| {
            let topic = chain.name.topic.clone();
            let lacking = self.context.tables.lacking(&topic);
            (topic, TableDemand { lacking, ..chain.table_demand() })
        })
    }

    /// For a topic of which no more [`Event::Table`] will come, unless it is demanded anew.
    pub fn forget_table(&mut self, topic: &str) {
        self.context.tables.forget(topic);
    }

    pub fn totals(&self) -> &Totals {
        &self.context.totals
    }

    /// Whether a record that is produced from now on is sure to be after the sink's start.
    pub fn has_started(&self) -> bool {
        self.first_start.is_done()
    }

    /// Whether a partition has got nowhere for so long that the worker should be restarted.
    pub fn is_stuck(&self) -> bool {
        self.partitions().any(Partition::is_stuck)
    }

    /// Whether it waits for something that every other worker would wait for too.
    pub fn is_held(&self) -> bool {
        let Context { now, activity, budget, .. } = &self.context;
        let is_store_silent = now.steady >= activity.store_heard_at + STORE_SILENCE && budget.store_requests.used() > 0;
        let waits_for_table = |(topic, demand): (Arc<str>, TableDemand)| {
            demand.lacking.is_some() || self.context.tables.config(&topic).is_none()
        };
        is_store_silent
            || self.table_demands().any(waits_for_table)
            || self.incidents().any(|incident| SHARED_PROBLEMS.contains(&incident.reason()))
    }

    /// All memory that is charged to records.
    pub fn buffered_bytes(&self) -> usize {
        self.context.budget.record_bytes()
    }

    /// What a running job has just spilled is still in [`Self::buffered_bytes`], and must not count twice.
    pub fn spooled_bytes(&self) -> usize {
        let batches = || self.chains.iter().flat_map(Chain::batches);
        if batches().any(|batch| batch.is_in_job) {
            return batches().map(|batch| batch.summary.spooled_bytes).sum();
        }
        self.context.settings.new_batches.config.spool.used_bytes()
    }

    /// The share in use of whatever is scarcest now: threads, upload memory or store requests.
    pub fn utilisation(&self) -> f64 {
        self.context.budget.utilisation()
    }

    fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.chains.iter().flat_map(|chain| chain.partitions.iter())
    }

    fn assign(&mut self, ids: Vec<PartitionId>) {
        let (context, assigned) = (&mut self.context, BTreeSet::from_iter(ids));
        for chain in &mut self.chains {
            chain.release(&chain.indexes_in(&assigned), context);
        }
        for id in assigned {
            let chain = chain_for(&mut self.chains, &id, context.settings.scope == Scope::Topic, context);
            chain.partitions.insert(Partition::new(id, chain.serial, context));
        }
    }

    fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.chains
            .iter()
            .flat_map(Chain::incidents)
            .chain(&self.context.spool_incident)
            .chain(&self.first_start.incident)
    }

    fn on_input(&mut self, stream: StreamId, input: Input) {
        let Context { now, totals, budget, activity, .. } = &mut self.context;
        if let Input::Records(chunk) = &input {
            totals.records_read += chunk.pushed_records() as u64;
            totals.bytes_read += chunk.pushed_bytes() as u64;
        }
        let bytes = input.memory_bytes();
        let Some(chain) = find(&mut self.chains, stream.chain) else { return };
        let Some(lane) = chain.accept(stream, input, now.steady) else { return };
        budget.add_to_inbox(lane, bytes);
        budget.note_size(bytes, now.steady);
        if lane == Lane::Replay {
            activity.replay_heard_at = now.steady;
        }
    }

    fn on_answer(&mut self, answer: Answer) {
        let Self { context, chains, first_start, .. } = self;
        match answer {
            Answer::FirstStart(answer) => first_start.on_answer(answer, context),
            Answer::Chain(attempt, answer) => {
                if let Some(chain) = find(chains, attempt.chain) {
                    chain.on_answer(attempt, answer, context);
                }
            }
        }
    }

    fn on_fault(&mut self, requester: Requester, fault: Fault) {
        let Self { context, chains, first_start, .. } = self;
        match requester {
            Requester::FirstStart => first_start.on_fault(&fault, context),
            Requester::Chain(attempt) => {
                if let Some(chain) = find(chains, attempt.chain) {
                    chain.on_fault(attempt, fault, context);
                }
            }
        }
    }

    /// `news` gives `None` if there is no word of a topic, and else what its name stands for now, if anything.
    fn on_topics<'a>(&mut self, news: impl Fn(&str) -> Option<Option<&'a TopicId>>) {
        let context = &mut self.context;
        context.deletions.on_topics(&news, context.now, &mut context.totals);
        for chain in &mut self.chains {
            if let Some(id) = news(&chain.name.topic) {
                chain.on_topic(id, context);
            }
        }
    }
}

/// `None` once all its partitions are released.
fn find(chains: &mut [Chain], serial: ChainSerial) -> Option<&mut Chain> {
    let index = chains.binary_search_by_key(&serial, |chain| chain.serial).ok()?;
    Some(&mut chains[index])
}

/// That of the partition's topic if the ledger `is_shared`, or else a new one of its own.
fn chain_for<'a>(
    chains: &'a mut Vec<Chain>,
    id: &PartitionId,
    is_shared: bool,
    context: &mut Context,
) -> &'a mut Chain {
    let name = LedgerName { topic: id.topic.clone(), partition: (!is_shared).then_some(id.index) };
    let known = if is_shared { chains.iter().rposition(|chain| chain.name == name) } else { None };
    let at = known.unwrap_or_else(|| {
        chains.push(Chain::new(name, context));
        chains.len() - 1
    });
    &mut chains[at]
}
