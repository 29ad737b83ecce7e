//! The engine's thread: it feeds the engine events and records, and carries out its commands.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use s3sink_engine::{Command, Engine, Event, Lane, Pruning, Request, Settings, Time};
use s3sink_kafka::{AdviceCollector, Connection, Discovery, GroupConsumer, KafkaEvent, ProblemSlot, Reader, Requests};
use s3sink_ledger::{Fault, PartitionId};
use s3sink_s3::Store;
use s3sink_table::Service;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::Worker;
use super::mailbox::{Mailbox, Message};
use super::pool::Pool;
use super::pruner::Pruner;
use crate::measure::BusyMeter;
use crate::memory::{self, Allocator};
use crate::status::{EngineView, StatusRegistry};

const TICK: Duration = Duration::from_millis(50);
const POST_EVERY: Duration = Duration::from_millis(200);
/// A tick and a post each look at every partition, so with many they are rarer: they slow by one for each so many.
const PARTITIONS_PER_SLOWDOWN: usize = 300;
const MOST_SLOWDOWN: usize = 10;
/// The end of a shutdown's grace is kept for aborting uploads and leaving the group.
const FAREWELL: Duration = Duration::from_secs(3);
/// A goodbye queues behind a rebalance that is under way. Without it, the group waits for the session to time out.
const LEAVE_PATIENCE: Duration = Duration::from_secs(20);
/// For a last commit to each table.
const COMMIT_PATIENCE: Duration = Duration::from_secs(15);
/// Polls of a reader between two decisions.
const MAX_POLLS: usize = 8;
/// A batch has one job at a time, so with no more than these the pool would stand still during a pause.
const FEW_LEDGERS: usize = 16;
/// A decision looks at every ledger. With many, events are left to gather for this many times as long as it took.
const GATHER_FACTOR: u32 = 20;
/// A shorter pause saves less than it costs, and a longer one would leave the pool without jobs.
const GATHER: RangeInclusive<Duration> = Duration::from_micros(500)..=Duration::from_millis(4);

pub struct Driver {
    engine: Engine,
    started: Instant,
    busy_meter: BusyMeter,
    allocator: Allocator,
    /// Above this resident size, little of the limit is left for sudden needs.
    tight_bytes: usize,
    mailbox: Mailbox,
    messages: Receiver<Message>,
    consumer: GroupConsumer,
    requests: Requests,
    reader: Reader,
    reader_problems: Vec<Box<dyn ProblemSlot>>,
    replay_reader: Reader,
    pool: Pool,
    store: Arc<Store>,
    pruner: Pruner,
    tables: Option<Service>,
    tokio: Handle,
    cleanups: JoinSet<()>,
    status: Arc<StatusRegistry>,
    /// Rebalances that wait for these partitions. Once the worker is stopping, they wait until it leaves the group.
    revocations: Vec<(BTreeSet<PartitionId>, Sender<()>)>,
    stop_by: Option<Instant>,
    is_settled: bool,
}

impl Driver {
    pub fn new(
        worker: &Worker,
        settings: Settings,
        connection: Arc<Connection>,
        store: Arc<Store>,
        tables: Option<Service>,
        (mailbox, messages): (Mailbox, Receiver<Message>),
    ) -> Result<Self, Fault> {
        let Worker { sink, limits, status, .. } = worker;
        let events = mailbox.for_kafka();
        let consumer = GroupConsumer::join(connection.clone(), events.clone(), status.clone())?;
        let (dead_letter_topic, name) = (sink.spec.errors.dead_letter_topic.as_deref(), sink.metadata.name.as_deref());
        let requests = Requests::start(&consumer.lookup, dead_letter_topic, name.unwrap_or_default(), &events)?;
        Discovery::start(&consumer, events, status.clone());
        AdviceCollector::start(&consumer, status.clone());
        status.set_fetch_wait(connection.fetch_wait());
        let waker = mailbox.clone();
        let wake: Arc<dyn Fn() + Send + Sync> = Arc::new(move || waker.send(Message::Wake));
        // `RandomState` is seeded by the operating system.
        let seed = RandomState::new().hash_one(std::process::id());
        Ok(Self {
            engine: Engine::new(settings, seed).with_totals(status.totals()),
            started: Instant::now(),
            busy_meter: BusyMeter::start(),
            allocator: Allocator::default(),
            tight_bytes: limits.memory_bytes / 8 * 7,
            pool: Pool::start(limits.threads, &mailbox),
            mailbox,
            messages,
            consumer,
            requests,
            reader: Reader::new(connection.clone(), Lane::Main, limits, wake.clone()),
            replay_reader: Reader::new(connection, Lane::Replay, limits, wake),
            reader_problems: Vec::new(),
            pruner: Pruner::start(store.clone(), status.problem_slot()),
            store,
            tables,
            tokio: Handle::current(),
            cleanups: JoinSet::new(),
            status: status.clone(),
            revocations: Vec::new(),
            stop_by: None,
            is_settled: true,
        })
    }

    /// Runs until told to stop. Returns whether every partition that it had then was settled.
    pub fn run(mut self) -> bool {
        let (mut next_tick, mut next_post) = (self.started, self.started);
        let (mut is_busy, mut gather) = (false, Duration::ZERO);
        while self.stop_by.is_none() || self.engine.owned().next().is_some() {
            let slowdown = (self.engine.owned_count() / PARTITIONS_PER_SLOWDOWN).clamp(1, MOST_SLOWDOWN) as u32;
            let tick = if self.engine.has_input() { TICK } else { TICK * slowdown };
            let wait = || {
                if !is_busy && gather >= *GATHER.start() {
                    std::thread::sleep(gather);
                }
                self.messages.recv_timeout(if is_busy { Duration::ZERO } else { tick }).ok()
            };
            let mut message = self.busy_meter.rest(self.engine.utilisation(), wait);
            let (instant, now) = (Instant::now(), self.now());
            while let Some(next) = message {
                self.receive(next, now);
                message = self.messages.try_recv().ok();
            }
            if instant >= next_tick {
                next_tick = instant + TICK;
                self.tick(now);
            }
            let unread = [Lane::Main, Lane::Replay].map(|lane| (lane, self.read(lane, now)));
            if self.engine.expects_large_records() {
                self.allocator.be_thrifty();
            }
            let deciding = Instant::now();
            let commands = self.engine.decide(now);
            let factor = if self.engine.ledger_count() > FEW_LEDGERS { GATHER_FACTOR } else { 0 };
            gather = (deciding.elapsed() * factor).min(*GATHER.end());
            for command in commands {
                self.carry_out(command);
            }
            is_busy = unread.iter().any(|&(lane, has_more)| has_more && self.engine.wants_input(lane));
            if instant >= next_post {
                next_post = instant + POST_EVERY * slowdown;
                self.show_reader_faults();
                self.demand_tables();
                self.post(Some(instant));
                if let Some(sample) = self.busy_meter.end_sample_if_due() {
                    self.status.note_busy_sample(sample, self.engine.is_held());
                }
            }
        }
        self.finish()
    }

    fn now(&self) -> Time {
        Time {
            steady: s3sink_engine::Instant::START + self.started.elapsed(),
            wall_ms: jiff::Timestamp::now().as_millisecond(),
        }
    }

    fn receive(&mut self, message: Message, now: Time) {
        match message {
            Message::Event(event) => self.engine.apply(event, now),
            Message::Wake => {}
            Message::Kafka(event) => self.on_kafka_event(event, now),
            Message::Stop(grace) => self.stop(grace, now),
        }
    }

    fn on_kafka_event(&mut self, event: KafkaEvent, now: Time) {
        match event {
            KafkaEvent::Engine(event) => self.engine.apply(event, now),
            KafkaEvent::Assigned(_) if self.stop_by.is_some() => {}
            KafkaEvent::Assigned(partitions) => self.engine.apply(Event::Assigned(partitions), now),
            KafkaEvent::Revoked { partitions, grace, released } => {
                let owned: BTreeSet<_> = self.engine.owned().filter(|id| partitions.contains(id)).cloned().collect();
                if !owned.is_empty() || self.stop_by.is_some() {
                    self.revocations.push((owned, released));
                }
                self.engine.apply(Event::Revoked { partitions, grace }, now);
            }
            KafkaEvent::Broken(cause) => {
                tracing::warn!(cause, "connecting to Kafka again");
                self.stop(2 * FAREWELL, now);
            }
        }
    }

    fn stop(&mut self, grace: Duration, now: Time) {
        self.stop_by.get_or_insert(Instant::now() + grace);
        let grace = grace - FAREWELL.min(grace / 4);
        self.engine.apply(Event::Revoked { partitions: self.engine.owned().cloned().collect(), grace }, now);
    }

    fn tick(&mut self, now: Time) {
        if let Some(bytes) = memory::resident_bytes() {
            self.engine.apply(Event::Resident(bytes), now);
            if bytes > self.tight_bytes {
                self.allocator.be_thrifty();
            }
        }
        self.allocator.relax_if_due();
        while self.cleanups.try_join_next().is_some() {}
    }

    /// Returns whether the lane's reader may have more.
    fn read(&mut self, lane: Lane, now: Time) -> bool {
        let reader = if lane == Lane::Main { &mut self.reader } else { &mut self.replay_reader };
        for _ in 0..MAX_POLLS {
            if self.engine.wants_input(lane)
                && !reader.poll(&mut |stream, input| self.engine.apply(Event::Input(stream, input), now))
            {
                return false;
            }
        }
        true
    }

    fn reader(&mut self, lane: Lane) -> &mut Reader {
        if lane == Lane::Main { &mut self.reader } else { &mut self.replay_reader }
    }

    fn carry_out(&mut self, command: Command) {
        match command {
            Command::Request(ticket, Request::Work(job, responder)) => self.pool.submit(ticket, job, responder),
            Command::Request(ticket, Request::Kafka(request)) => self.requests.submit(ticket, request),
            Command::Request(ticket, Request::Store(request)) => {
                let (reply, mailbox) = (Box::pin(self.store.serve(request)), self.mailbox.clone());
                self.tokio.spawn(async move { mailbox.reply(ticket, reply.await) });
            }
            Command::Request(ticket, Request::Table(topic, id, responder)) => {
                let tables = self.tables.as_ref().expect("only a sink with tables asks");
                let (ask, mailbox) = (tables.ask_for_untaken(topic, id), self.mailbox.clone());
                self.tokio.spawn_blocking(move || mailbox.reply(ticket, ask().map(|first| responder.reply(first))));
            }
            Command::Read(read) => self.reader(read.lane).read(read),
            Command::StopReading(lane, partition) => self.reader(lane).stop(&partition),
            Command::Abort(upload) => drop(self.cleanups.spawn_on(self.store.abort(upload), &self.tokio)),
            Command::Sweep(key) => {
                let store = self.store.clone();
                self.cleanups.spawn_on(async move { store.sweep(&key).await }, &self.tokio);
            }
            Command::Prune(pruning) => {
                let end = self.tables.as_ref().map_or(pruning.end, |tables| tables.known_untaken(&pruning.folder));
                self.pruner.submit(Pruning { end, ..pruning });
            }
            Command::Released { partition, is_settled } => {
                if self.stop_by.is_some() {
                    self.is_settled &= is_settled;
                } else {
                    self.revocations.retain_mut(|(waiting, _)| !(waiting.remove(&partition) && waiting.is_empty()));
                }
            }
        }
    }

    fn demand_tables(&mut self) {
        if let Some(tables) = &self.tables {
            let gone = tables.set_demands(self.engine.table_demands().collect());
            gone.iter().for_each(|topic| self.engine.forget_table(topic));
        }
    }

    fn show_reader_faults(&mut self) {
        let faults = [self.reader.faults(), self.replay_reader.faults()].concat();
        self.reader_problems.resize_with(faults.len(), || self.status.problem_slot());
        self.reader_problems.iter_mut().zip(&faults).for_each(|(slot, fault)| slot.raise(fault));
    }

    fn post(&self, taken_at: Option<Instant>) {
        self.status.set_engine(EngineView {
            taken_at,
            owned: self.engine.owned().cloned().collect(),
            partitions: self.engine.reports().collect(),
            problems: self.engine.problems().cloned().collect(),
            jumps: self.engine.jumps().cloned().collect(),
            type_changes: self.engine.type_changes().collect(),
            unmatched_paths: self.engine.unmatched_paths(),
            has_started: self.engine.has_started(),
            is_stuck: self.engine.is_stuck(),
            totals: self.engine.totals().clone(),
            buffered_bytes: self.engine.buffered_bytes(),
            spooled_bytes: self.engine.spooled_bytes(),
        });
    }

    fn finish(self) -> bool {
        self.post(None);
        if let Some(tables) = &self.tables {
            tables.set_demands(Default::default());
        }
        let (now, stop_by) = (Instant::now(), self.stop_by.unwrap_or_else(Instant::now));
        let deadline = stop_by.min(now + FAREWELL);
        let patience = stop_by.saturating_duration_since(now).min(LEAVE_PATIENCE);
        // With nobody to answer it, a last rebalance does not wait.
        self.consumer.leave((self.revocations, self.messages, self.reader, self.replay_reader), patience);
        let _ = self.tokio.block_on(async { tokio::time::timeout_at(deadline.into(), self.cleanups.join_all()).await });
        if let Some(tables) = self.tables {
            self.tokio.block_on(tables.finish(stop_by.saturating_duration_since(Instant::now()).min(COMMIT_PATIENCE)));
        }
        self.is_settled
    }
}
