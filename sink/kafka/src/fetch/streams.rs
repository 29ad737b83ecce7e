//! Where each partition is read, how far, and what keeps it from being read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::messages::fetch_response::PartitionData;
use s3sink_api::report::Reason;
use s3sink_api::spec::Isolation;
use s3sink_engine::limits::Indivisible;
use s3sink_engine::{Input, Read};
use s3sink_ledger::{Fault, Offset, PartitionId, TopicId};
use tokio::sync::{Notify, OwnedSemaphorePermit};
use uuid::Uuid;

use super::decode::{self, Backlog, Batches, Decoder, Piece};
use super::session::Ask;
use crate::connect::{Connection, faults};
use crate::log::{Aborted, Extent, Halt};
use crate::wire;

/// A change of leader or a broker's restart takes less, and stays out of the status.
const WORTH_REPORTING: Duration = Duration::from_secs(10);
const MOST_FAULTS: usize = 5;
/// A broker that has just started may not know a topic yet.
const TOPIC_PATIENCE: Duration = Duration::from_secs(3);
/// How long a replica is read before the leader is asked again which one is nearest.
const REPLICA_LEASE: Duration = Duration::from_secs(300);
/// After a replica has failed, its leader is not told the rack for this long. It would only name the replica again.
const REPLICA_REST: Duration = Duration::from_secs(30);
/// A broker looks into the log of every partition that is behind, in each fetch, though it has room to serve only a few.
const MOST_BEHIND_IN_A_FETCH: usize = 64;

/// A failure that has been going on.
pub struct Trouble {
    since: Instant,
    /// Between its first and its last failure. The wait for the next attempt may be the worker's own doing.
    lasted: Duration,
    fault: Fault,
}

impl Trouble {
    /// Returns how long to pause before the next attempt.
    pub fn note(trouble: &mut Option<Self>, attempted_at: Instant, fault: Fault) -> Duration {
        let since = trouble.as_ref().map_or(attempted_at, |trouble| trouble.since);
        *trouble = Some(Self { since, lasted: since.elapsed(), fault });
        (since.elapsed() / 2).clamp(Duration::from_millis(100), Duration::from_secs(2))
    }
}

pub struct Streams {
    connection: Arc<Connection>,
    decoder: Decoder,
    streams: BTreeMap<PartitionId, Stream>,
    topics: BTreeMap<Arc<str>, Topic>,
    pub brokers: BTreeMap<i32, Broker>,
    /// No broker says who the leaders are.
    pub trouble: Option<Trouble>,
    pub looked_at: Instant,
}

struct Stream {
    backlog: Arc<Backlog>,
    next_offset: i64,
    last_epoch: Option<i32>,
    /// The end of the log that the engine was last told of.
    told_end: Option<i64>,
    is_behind: bool,
    /// When it last got records, or was first told where its log ends.
    served_at: Option<Instant>,
    /// `None` until the leader is known.
    route: Option<Route>,
    /// A follower that the leader has sent it to, and since when.
    replica: Option<(i32, Instant)>,
    trouble: Option<Trouble>,
    /// The broker has records for it, and answers without them.
    stall: Option<Trouble>,
    /// Since when its topic has been unknown, or another.
    missing_since: Option<Instant>,
    paused_until: Instant,
    /// It has had its last input.
    has_ended: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Route {
    topic_id: Uuid,
    leader: i32,
    epoch: i32,
}

struct Topic {
    id: Uuid,
    /// Each partition's leader, which is negative if there is none, and its epoch.
    leaders: Result<BTreeMap<i32, (i32, i32)>, ResponseError>,
}

pub struct Broker {
    pub address: String,
    /// There is something new to fetch from it.
    pub has_work: Arc<Notify>,
    /// Its last response had records.
    pub is_busy: bool,
    pub trouble: Option<Trouble>,
    /// When a follower that it had named last failed.
    replica_failed_at: Option<Instant>,
}

/// What to ask one broker for.
pub struct Wanted {
    pub isolation: Isolation,
    /// In order.
    pub partitions: Vec<(PartitionId, Ask)>,
    pub behind: usize,
    pub may_redirect: bool,
    /// When the next partition that is left out comes back.
    pub paused_until: Option<Instant>,
}

impl Streams {
    pub fn new(connection: Arc<Connection>, decoder: Decoder) -> Self {
        let (streams, topics, brokers) = Default::default();
        Self { connection, decoder, streams, topics, brokers, trouble: None, looked_at: Instant::now() }
    }

    /// Returns whether its leader is known.
    pub fn start(&mut self, read: Read) -> bool {
        self.stop(&read.partition);
        let route = self.topics.get(&read.partition.topic).and_then(|topic| topic.route(&read).ok());
        let stream = Stream {
            next_offset: read.from.0,
            last_epoch: read.last_epoch,
            backlog: Backlog::new(read),
            told_end: None,
            is_behind: true,
            served_at: None,
            route,
            replica: None,
            trouble: None,
            stall: None,
            missing_since: None,
            paused_until: Instant::now(),
            has_ended: false,
        };
        stream.wake(&self.brokers);
        self.streams.insert(stream.backlog.read.partition.clone(), stream);
        route.is_some()
    }

    pub fn stop(&mut self, partition: &PartitionId) {
        if let Some(stream) = self.streams.remove(partition) {
            stream.backlog.stop();
        }
    }

    pub fn topic_names(&self) -> Vec<Arc<str>> {
        let mut names: Vec<_> = self.streams.keys().map(|partition| &partition.topic).collect();
        names.dedup();
        names.into_iter().cloned().collect()
    }

    /// The brokers that partitions are read from.
    pub fn sources(&self) -> impl Iterator<Item = i32> {
        self.streams.values().filter_map(Stream::source)
    }

    pub fn busy_brokers(&self) -> usize {
        self.brokers.values().filter(|broker| broker.is_busy).count()
    }

    /// Whether a partition lacks a leader that serves it.
    pub fn is_troubled(&self) -> bool {
        self.streams.values().any(|stream| !stream.has_ended && (stream.route.is_none() || stream.trouble.is_some()))
    }

    pub fn faults(&self) -> Vec<Fault> {
        let used =
            self.brokers.iter().filter(|(id, broker)| broker.trouble.is_some() && self.sources().any(|it| it == **id));
        let troubles = (self.trouble.iter().filter(|_| self.is_troubled()))
            .chain(used.filter_map(|(_, broker)| broker.trouble.as_ref()))
            .chain(self.streams.values().filter_map(|stream| stream.trouble.as_ref().or(stream.stall.as_ref())));
        let lasting = troubles.filter(|trouble| trouble.lasted >= WORTH_REPORTING);
        lasting.take(MOST_FAULTS).map(|trouble| trouble.fault.clone()).collect()
    }

    pub fn on_metadata(&mut self, metadata: &MetadataResponse) {
        (self.trouble, self.looked_at) = (None, Instant::now());
        // A broker that is down is not listed, and keeps its last address.
        for broker in &metadata.brokers {
            let new = || Broker {
                address: String::new(),
                has_work: Arc::default(),
                is_busy: false,
                trouble: None,
                replica_failed_at: None,
            };
            self.brokers.entry(broker.node_id.0).or_insert_with(new).address = wire::address_of(broker);
        }
        self.topics.clear();
        for topic in &metadata.topics {
            let leaders = topic.partitions.iter().map(|partition| {
                let leader = Some(partition.leader_id.0).filter(|id| self.brokers.contains_key(id));
                (partition.partition_index, (leader.unwrap_or(-1), partition.leader_epoch))
            });
            let leaders = ResponseError::try_from_code(topic.error_code).map_or_else(|| Ok(leaders.collect()), Err);
            let name: Arc<str> = wire::name_of(topic).into();
            self.topics.insert(name.clone(), Topic { id: topic.topic_id, leaders });
            // A follower that has fallen behind goes on answering, with nothing new.
            for partition in &topic.partitions {
                let is_out_of_sync = |(replica, _): (i32, _)| !partition.isr_nodes.contains(&replica.into());
                let stream =
                    self.streams.get_mut(&PartitionId { topic: name.clone(), index: partition.partition_index });
                if let Some(stream) = stream.filter(|stream| stream.replica.is_some_and(is_out_of_sync)) {
                    stream.leave_replica(&mut self.brokers);
                }
            }
        }
        for (partition, stream) in self.streams.iter_mut().filter(|(_, stream)| !stream.has_ended) {
            match self.topics.get(&partition.topic).map(|topic| topic.route(&stream.backlog.read)) {
                Some(Ok(route)) if stream.route != Some(route) => {
                    (stream.route, stream.replica, stream.paused_until) = (Some(route), None, self.looked_at);
                    stream.wake(&self.brokers);
                }
                Some(Err(error)) => {
                    stream.route = None;
                    stream.on_error(error, &self.connection, &self.decoder);
                }
                _ => {}
            }
        }
    }

    /// Partitions that were sent to this broker as a follower go back to their leaders.
    pub fn on_broker_failed(&mut self, id: i32, attempted_at: Instant, fault: Fault) -> Duration {
        let is_its = |stream: &&mut Stream| stream.replica.is_some_and(|(replica, _)| replica == id);
        self.streams.values_mut().filter(is_its).for_each(|stream| stream.leave_replica(&mut self.brokers));
        let broker = self.broker(id);
        broker.is_busy = false;
        Trouble::note(&mut broker.trouble, attempted_at, fault)
    }

    pub fn broker(&mut self, id: i32) -> &mut Broker {
        self.brokers.get_mut(&id).expect("a broker is never forgotten")
    }

    pub fn has_work_for(&self, broker: i32) -> bool {
        let now = Instant::now();
        self.streams.values().any(|stream| stream.source() == Some(broker) && now >= stream.paused_until)
    }

    /// A request has one isolation level. The engine gives a reader one at a time.
    pub fn wanted(&mut self, broker: i32) -> Wanted {
        let now = Instant::now();
        let (mut isolation, mut partitions, mut behind, mut paused_until) = (None, Vec::new(), 0, None::<Instant>);
        let mut waiting = Vec::new();
        for (partition, stream) in self.streams.iter_mut().filter(|(_, stream)| stream.source() == Some(broker)) {
            let (read, Some(route)) = (&stream.backlog.read, stream.route) else { continue };
            if stream.replica.take_if(|(_, since)| now >= *since + REPLICA_LEASE).is_some() {
                stream.wake(&self.brokers);
            } else if now < stream.paused_until {
                paused_until = Some(paused_until.map_or(stream.paused_until, |until| until.min(stream.paused_until)));
            } else if *isolation.get_or_insert(read.isolation) == read.isolation {
                let ask = Ask {
                    stream: read.stream,
                    topic_id: route.topic_id,
                    offset: stream.next_offset,
                    leader_epoch: route.epoch,
                    last_epoch: stream.last_epoch,
                    is_troubled: stream.trouble.is_some(),
                };
                match stream.served_at.filter(|_| stream.is_behind) {
                    Some(served_at) => waiting.push((served_at, partition, ask)),
                    None => partitions.push((partition.clone(), ask)),
                }
                behind += usize::from(stream.is_behind);
            }
        }
        if waiting.len() > MOST_BEHIND_IN_A_FETCH {
            waiting.select_nth_unstable_by_key(MOST_BEHIND_IN_A_FETCH, |&(served_at, partition, _)| {
                (served_at, partition)
            });
            waiting.truncate(MOST_BEHIND_IN_A_FETCH);
        }
        partitions.extend(waiting.into_iter().map(|(_, partition, ask)| (partition.clone(), ask)));
        partitions.sort_by(|one, other| one.0.cmp(&other.0));
        Wanted {
            isolation: isolation.unwrap_or_default(),
            partitions,
            behind,
            may_redirect: self.broker(broker).replica_failed_at.is_none_or(|at| now >= at + REPLICA_REST),
            paused_until,
        }
    }

    /// Takes what a response says of one partition. `data` is `None` if that is nothing new. `end` is where the log ends.
    ///
    /// The partition may have been stopped, or read from another broker, since it was asked for. The answer is then dropped.
    pub fn on_fetched(
        &mut self,
        broker: i32,
        partition: &PartitionId,
        ask: Ask,
        data: Option<(PartitionData, &Arc<OwnedSemaphorePermit>)>,
        end: Option<i64>,
    ) {
        let Some(stream) = self.streams.get_mut(partition).filter(|stream| stream.is_at(broker, ask)) else { return };
        if let Some((data, room)) = data {
            let has_diverged = data.diverging_epoch.end_offset >= 0;
            let replica = data.preferred_read_replica.0;
            match ResponseError::try_from_code(data.error_code) {
                // A follower's log may be shorter than its leader's, at either end.
                error if stream.replica.is_some() && (error.is_some() || has_diverged) => {
                    return stream.leave_replica(&mut self.brokers);
                }
                Some(ResponseError::OffsetOutOfRange) => return stream.end_out_of_range(false, &self.decoder),
                Some(error) => return stream.on_error(error, &self.connection, &self.decoder),
                None if has_diverged => return stream.end_out_of_range(true, &self.decoder),
                None if replica != broker && self.brokers.contains_key(&replica) => {
                    stream.replica = Some((replica, Instant::now()));
                    stream.wake(&self.brokers);
                }
                None => stream.take_batches(data, room, &self.decoder),
            }
        }
        (stream.trouble, stream.missing_since) = (None, None);
        stream.is_behind = end.is_none_or(|end| stream.next_offset < end);
        if end.is_some() && (stream.served_at.is_none() || stream.next_offset > ask.offset) {
            stream.served_at = Some(Instant::now());
        }
        if !stream.is_behind || stream.next_offset > ask.offset {
            stream.stall = None;
        }
        if end == Some(stream.next_offset) && stream.told_end != end && !stream.has_ended {
            stream.told_end = end;
            self.decoder
                .push(&stream.backlog, Piece::Notice(Input::Position(Offset(stream.next_offset), stream.last_epoch)));
        }
    }

    /// The partition's next batch has more bytes than the worker may hold.
    pub fn on_too_large(&mut self, broker: i32, partition: &PartitionId, ask: Ask, bytes: usize) {
        if let Some(stream) = self.streams.get_mut(partition).filter(|stream| stream.is_at(broker, ask)) {
            stream.halt(Halt::TooLarge(Indivisible::ProducerBatch, bytes), &self.decoder);
        }
    }

    /// Whether the partition has gone on since that was asked.
    pub fn has_advanced(&self, partition: &PartitionId, ask: Ask) -> bool {
        self.streams
            .get(partition)
            .is_none_or(|stream| stream.backlog.read.stream != ask.stream || stream.next_offset != ask.offset)
    }

    /// The partition is behind, and has had no batch though the response had room for one.
    pub fn on_passed_over(&mut self, broker: i32, partition: &PartitionId, ask: Ask) {
        if let Some(stream) = self.streams.get_mut(partition).filter(|stream| stream.is_at(broker, ask)) {
            let message = format!(
                "the broker {broker} has records of {partition} from offset {} on, but sends no whole batch; \
                 see its log, or make another replica the leader",
                ask.offset
            );
            let (now, is_repeated) = (Instant::now(), stream.stall.is_some());
            let pause = Trouble::note(&mut stream.stall, now, Fault::new(Reason::KafkaError, message));
            if is_repeated && stream.replica.is_some() {
                stream.leave_replica(&mut self.brokers);
            } else if is_repeated {
                stream.paused_until = now + pause;
            }
        }
    }
}

impl Topic {
    fn route(&self, read: &Read) -> Result<Route, ResponseError> {
        let leaders = self.leaders.as_ref().map_err(|&error| error)?;
        let has_ids = !self.id.is_nil() && &*read.topic_id.0 != TopicId::UNKNOWN;
        if has_ids && read.topic_id != wire::topic_id(self.id) {
            return Err(ResponseError::InconsistentTopicId);
        }
        match *leaders.get(&read.partition.index).ok_or(ResponseError::UnknownTopicOrPartition)? {
            (..0, _) => Err(ResponseError::LeaderNotAvailable),
            (leader, epoch) => Ok(Route { topic_id: self.id, leader, epoch }),
        }
    }
}

impl Stream {
    fn source(&self) -> Option<i32> {
        let leader = self.route.filter(|_| !self.has_ended)?.leader;
        Some(self.replica.map_or(leader, |(replica, _)| replica))
    }

    fn is_at(&self, broker: i32, ask: Ask) -> bool {
        self.backlog.read.stream == ask.stream && self.next_offset == ask.offset && self.source() == Some(broker)
    }

    fn wake(&self, brokers: &BTreeMap<i32, Broker>) {
        if let Some(broker) = self.source().and_then(|id| brokers.get(&id)) {
            broker.has_work.notify_one();
        }
    }

    fn leave_replica(&mut self, brokers: &mut BTreeMap<i32, Broker>) {
        let (partition, replica) = (&self.backlog.read.partition, self.replica.take().map(|(replica, _)| replica));
        tracing::warn!(%partition, replica, "reading from the leader, as the replica in this rack fails or is behind");
        if let Some(leader) = self.source().and_then(|id| brokers.get_mut(&id)) {
            leader.replica_failed_at = Some(Instant::now());
            leader.has_work.notify_one();
        }
    }

    fn take_batches(&mut self, data: PartitionData, room: &Arc<OwnedSemaphorePermit>, decoder: &Decoder) {
        let (bytes, from) = (data.records.unwrap_or_default(), self.next_offset);
        let extent = Extent::of(&bytes, from);
        if extent.next_offset > from {
            let aborted = data.aborted_transactions.iter().flatten();
            let is_hidden = self.backlog.read.isolation == Isolation::ReadCommitted;
            let aborted =
                Aborted::new(aborted.filter(|_| is_hidden).map(|it| (it.first_offset, it.producer_id.0)).collect());
            let batches = Batches { bytes: bytes.slice(..extent.bytes), from, aborted, _room: room.clone() };
            decoder.push(&self.backlog, Piece::Batches(batches));
            (self.next_offset, self.last_epoch) = (extent.next_offset, extent.leader_epoch);
        }
        if let Some(damage) = extent.damage {
            self.halt(damage, decoder);
        }
    }

    fn halt(&mut self, halt: Halt, decoder: &Decoder) {
        if let Some(failure) = decode::failure(&self.backlog.read, self.next_offset, halt) {
            self.end(failure, decoder);
        }
    }

    /// What a change of leader can cause is waited out here, so that the engine keeps its open batch.
    fn on_error(&mut self, error: ResponseError, connection: &Connection, decoder: &Decoder) {
        use ResponseError::*;
        let partition = &self.backlog.read.partition;
        let fault = match error {
            LeaderNotAvailable => faults::no_leader(partition),
            _ => connection.explain_code(&format!("reading {partition}"), error.code()),
        };
        let is_passing = match error {
            UnknownTopicOrPartition | UnknownTopicId | InconsistentTopicId => {
                self.missing_since.get_or_insert_with(Instant::now).elapsed() < TOPIC_PATIENCE
            }
            CorruptMessage => false,
            _ => error.is_retriable(),
        };
        if is_passing {
            let now = Instant::now();
            self.paused_until = now + Trouble::note(&mut self.trouble, now, fault);
        } else {
            self.end(Input::Failed(fault), decoder);
        }
    }

    fn end_out_of_range(&mut self, cut: bool, decoder: &Decoder) {
        let (partition, offset) = (&self.backlog.read.partition, self.next_offset);
        tracing::warn!(%partition, offset, cut, "the next offset is not in the log");
        self.end(Input::OutOfRange { cut }, decoder);
    }

    fn end(&mut self, last: Input, decoder: &Decoder) {
        (self.has_ended, self.trouble, self.stall) = (true, None, None);
        decoder.push(&self.backlog, Piece::Notice(last));
    }
}

#[cfg(test)]
mod tests;
