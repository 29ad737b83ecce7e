//! The engine's thread: it feeds the engine events and records, and carries out its commands.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::pool::Pool;
use super::{Mailbox, Message, Worker};
use crate::buffer::Spool;
use crate::engine::{Command, Engine, Event, Lane, PartitionId, Request, Settings, Time};
use crate::fault::Fault;
use crate::measure::Effort;
use crate::memory;
use crate::source::{Connection, Discovery, Inspector, Member, Reader, Requests};
use crate::status::{Board, EngineView};
use crate::store::Store;

const TICK: Duration = Duration::from_millis(50);
const POST_EVERY: Duration = Duration::from_millis(200);
/// The end of a shutdown's grace is kept for aborting uploads and leaving the group.
const FAREWELL: Duration = Duration::from_secs(3);
/// Replays come in runs after a crash, so their reader is kept for a moment.
const REPLAY_READER_LINGERS: Duration = Duration::from_secs(5);
/// Turns at a reader between two decisions.
const MAX_TURNS: usize = 8;
/// A decision looks at every partition. With many, events are left to gather for this many times as long as it took.
const GATHER_FACTOR: u32 = 20;
/// A shorter pause saves less than it costs, and a longer one would leave the pool without jobs.
const GATHER: RangeInclusive<Duration> = Duration::from_micros(500)..=Duration::from_millis(4);

pub struct Driver {
    engine: Engine,
    started: Instant,
    effort: Effort,
    mailbox: Mailbox,
    messages: Receiver<Message>,
    member: Member,
    requests: Requests,
    reader: Reader,
    replay_reader: Reader,
    replayed_at: Instant,
    pool: Pool,
    store: Arc<Store>,
    tokio: Handle,
    cleanups: JoinSet<()>,
    board: Arc<Board>,
    spool: Arc<Spool>,
    /// Rebalances that wait for these partitions.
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
    ) -> Result<Self, Fault> {
        let Worker { sink, limits, spool, board, .. } = worker;
        let (mailbox, messages) = Mailbox::new();
        let member = Member::join(connection.clone(), mailbox.clone(), board)?;
        let (dead_letter_topic, name) = (sink.spec.errors.dead_letter_topic.as_deref(), sink.metadata.name.as_deref());
        let requests = Requests::start(&member.lookup, dead_letter_topic, name.unwrap_or_default(), &mailbox)?;
        Discovery::start(&member, mailbox.clone(), board.clone());
        Inspector::start(&member, board.clone());
        board.set_fetch_wait(connection.fetch_wait());
        let waker = mailbox.clone();
        let wake: Arc<dyn Fn() + Send + Sync> = Arc::new(move || waker.send(Message::Wake));
        // `RandomState` is seeded by the operating system.
        let seed = RandomState::new().hash_one(std::process::id());
        Ok(Self {
            engine: Engine::new(settings, seed).with_totals(board.totals()),
            started: Instant::now(),
            effort: Effort::start(),
            pool: Pool::start(limits.threads, &mailbox),
            mailbox,
            messages,
            member,
            requests,
            reader: Reader::new(connection.clone(), limits.kafka_bytes, wake.clone()),
            replay_reader: Reader::new(connection, limits.kafka_bytes / 2, wake),
            replayed_at: Instant::now(),
            store,
            tokio: Handle::current(),
            cleanups: JoinSet::new(),
            board: board.clone(),
            spool: spool.clone(),
            revocations: Vec::new(),
            stop_by: None,
            is_settled: true,
        })
    }

    pub fn mailbox(&self) -> Mailbox {
        self.mailbox.clone()
    }

    /// Runs until told to stop. Returns whether every partition that it had then was settled.
    pub fn run(mut self) -> bool {
        let (mut next_tick, mut next_post) = (self.started, self.started);
        let (mut is_busy, mut gather) = (false, Duration::ZERO);
        while self.stop_by.is_none() || self.engine.owned().next().is_some() {
            let wait = || {
                if !is_busy && gather >= *GATHER.start() {
                    std::thread::sleep(gather);
                }
                self.messages.recv_timeout(if is_busy { Duration::ZERO } else { TICK }).ok()
            };
            let mut message = self.effort.rest(self.engine.utilisation(), wait);
            let (instant, now) = (Instant::now(), self.now());
            while let Some(next) = message {
                self.receive(next, now);
                message = self.messages.try_recv().ok();
            }
            let is_tick = instant >= next_tick;
            if is_tick {
                next_tick = instant + TICK;
                self.tick(now);
            }
            let unread = [Lane::Main, Lane::Replay].map(|lane| (lane, self.read(lane, now)));
            let (mut has_new_streams, deciding) = (false, Instant::now());
            let commands = self.engine.decide(now);
            gather = (deciding.elapsed() * GATHER_FACTOR).min(*GATHER.end());
            for command in commands {
                has_new_streams |= matches!(command, Command::Read(_));
                self.carry_out(command);
            }
            if is_tick || has_new_streams {
                for reader in [&mut self.reader, &mut self.replay_reader] {
                    reader.serve(&mut |stream, input| self.engine.apply(Event::Input(stream, input), now));
                }
            }
            is_busy = unread.iter().any(|&(lane, has_more)| has_more && self.engine.wants_input(lane));
            if instant >= next_post {
                next_post = instant + POST_EVERY;
                self.post(Some(instant));
                if let Some(shift) = self.effort.end_shift_if_due() {
                    self.board.note_shift(shift, self.engine.is_held());
                }
            }
        }
        self.finish()
    }

    fn now(&self) -> Time {
        Time { steady_ms: self.started.elapsed().as_millis() as u64, wall_ms: jiff::Timestamp::now().as_millisecond() }
    }

    fn receive(&mut self, message: Message, now: Time) {
        match message {
            Message::Event(event) => self.engine.apply(event, now),
            Message::Wake => {}
            Message::Assigned(_) if self.stop_by.is_some() => {}
            Message::Assigned(partitions) => self.engine.apply(Event::Assigned(partitions), now),
            Message::Revoked { partitions, grace, released } => {
                let owned: BTreeSet<_> = self.engine.owned().filter(|id| partitions.contains(id)).cloned().collect();
                if !owned.is_empty() {
                    self.revocations.push((owned, released));
                }
                self.engine.apply(Event::Revoked { partitions, grace_ms: grace.as_millis() as u64 }, now);
            }
            Message::Brokers(brokers) => self.reader.set_brokers(brokers),
            Message::Ends(ends) => {
                self.reader.replace_if_lost(&ends);
                self.replay_reader.replace_if_lost(&ends);
            }
            Message::Broken(cause) => {
                tracing::warn!(cause, "connecting to Kafka again");
                self.stop(2 * FAREWELL, now);
            }
            Message::Stop(grace) => self.stop(grace, now),
        }
    }

    fn stop(&mut self, grace: Duration, now: Time) {
        self.stop_by.get_or_insert(Instant::now() + grace);
        let grace_ms = (grace - FAREWELL.min(grace / 4)).as_millis() as u64;
        self.engine.apply(Event::Revoked { partitions: self.engine.owned().cloned().collect(), grace_ms }, now);
    }

    fn tick(&mut self, now: Time) {
        if let Some(bytes) = memory::resident_bytes() {
            self.engine.apply(Event::Resident(bytes), now);
        }
        if !self.replay_reader.is_idle() {
            self.replayed_at = Instant::now();
        } else if self.replayed_at.elapsed() > REPLAY_READER_LINGERS {
            self.replay_reader.close();
        }
        while self.cleanups.try_join_next().is_some() {}
    }

    /// Returns whether the lane's reader may have more.
    fn read(&mut self, lane: Lane, now: Time) -> bool {
        let reader = if lane == Lane::Main { &mut self.reader } else { &mut self.replay_reader };
        for _ in 0..MAX_TURNS {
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
            Command::Request(ticket, Request::Work(job)) => self.pool.submit(ticket, job),
            Command::Request(ticket, Request::Kafka(request)) => self.requests.submit(ticket, request),
            Command::Request(ticket, Request::Store(request)) => {
                let (reply, mailbox) = (Box::pin(self.store.serve(request)), self.mailbox.clone());
                self.tokio.spawn(async move { mailbox.reply(ticket, reply.await) });
            }
            Command::Read(read) => self.reader(read.lane).read(read),
            Command::StopReading(lane, partition) => self.reader(lane).stop(&partition),
            Command::Abort(upload) => drop(self.cleanups.spawn_on(self.store.abort(upload), &self.tokio)),
            Command::Sweep(key) => {
                let store = self.store.clone();
                self.cleanups.spawn_on(async move { store.sweep(&key).await }, &self.tokio);
            }
            Command::Released { partition, is_settled } => {
                self.is_settled &= is_settled || self.stop_by.is_none();
                self.revocations.retain_mut(|(waiting, _)| !(waiting.remove(&partition) && waiting.is_empty()));
            }
        }
    }

    fn post(&self, taken_at: Option<Instant>) {
        self.board.set_engine(EngineView {
            taken_at,
            owned: self.engine.owned().cloned().collect(),
            partitions: self.engine.reports().collect(),
            problems: self.engine.problems().cloned().collect(),
            totals: self.engine.totals().clone(),
            buffered_bytes: self.engine.buffered_bytes(),
            spooled_bytes: self.spool.used_bytes(),
        });
    }

    fn finish(mut self) -> bool {
        self.post(None);
        let deadline = self.stop_by.unwrap_or_else(Instant::now).min(Instant::now() + FAREWELL);
        // With nobody to answer it, a last rebalance does not wait.
        drop(self.messages);
        self.reader.close();
        self.replay_reader.close();
        self.member.leave(deadline.saturating_duration_since(Instant::now()));
        let _ = self.tokio.block_on(async { tokio::time::timeout_at(deadline.into(), self.cleanups.join_all()).await });
        self.is_settled
    }
}
