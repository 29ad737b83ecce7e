//! Fetches partitions from given offsets, and copies their records into chunks.

mod fetch_config;
mod turns;
mod watchdog;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use s3sink_api::report::Reason;
use s3sink_api::spec::Isolation;
use s3sink_engine::limits::MIB;
use s3sink_engine::{Input, Read, StreamId};
use s3sink_format::record::{Chunk, HeaderList, Record};
use s3sink_ledger::{Fault, Offset, PartitionId, TopicId};

use self::fetch_config::{fetch_config, queue_bytes};
use self::turns::{Step, Turns};
use self::watchdog::Watchdog;
use crate::connect::{Connection, KafkaContext};
use crate::native::{Message, MessageQueue};
use crate::thread::spawn;

pub struct Reader {
    connection: Arc<Connection>,
    memory_bytes: usize,
    brokers: usize,
    wake: Arc<dyn Fn() + Send + Sync>,
    records_per_turn: usize,
    /// `from` follows what has been delivered, so that a new client can go on from there.
    streams: BTreeMap<PartitionId, Read>,
    client: Option<Client>,
    watchdog: Watchdog,
    /// Streams that the client has not been told of yet.
    unassigned: Vec<PartitionId>,
    headers: HeaderList,
}

struct Client {
    queue: MessageQueue<KafkaContext>,
    consumer: Arc<BaseConsumer<KafkaContext>>,
    isolation: Isolation,
    turns: Turns,
    /// Streams that have had their turn, and are not assigned until the round ends.
    waiting: BTreeSet<PartitionId>,
    /// Streams whose last message was a notice. What Kafka has beyond it may be an open transaction's.
    at_end: BTreeSet<PartitionId>,
    /// What a client has learned about one topic must not be applied to its successor of the same name.
    topic_ids: BTreeMap<Arc<str>, TopicId>,
}

impl Reader {
    /// `wake` is called when there is something new to poll.
    pub fn new(connection: Arc<Connection>, memory_bytes: usize, wake: Arc<dyn Fn() + Send + Sync>) -> Self {
        Self {
            records_per_turn: connection.property("max.poll.records").unwrap_or(500).clamp(1, 100_000),
            watchdog: Watchdog::new(connection.fetch_wait()),
            connection,
            memory_bytes,
            brokers: 1,
            wake,
            streams: BTreeMap::new(),
            client: None,
            unassigned: Vec::new(),
            headers: HeaderList::default(),
        }
    }

    /// Every broker has a fetch in flight, so more brokers need smaller fetches.
    pub fn set_brokers(&mut self, brokers: usize) {
        if brokers > self.brokers {
            self.brokers = brokers;
            self.close();
        }
    }

    pub fn read(&mut self, read: Read) {
        self.stop(&read.partition);
        let is_outdated = |client: &Client| {
            client.isolation != read.isolation
                || client.topic_ids.get(&read.partition.topic).is_some_and(|id| *id != read.topic_id)
        };
        if self.client.as_ref().is_some_and(is_outdated) {
            self.close();
        }
        self.unassigned.push(read.partition.clone());
        self.streams.insert(read.partition.clone(), read);
    }

    pub fn stop(&mut self, partition: &PartitionId) {
        if self.streams.remove(partition).is_none() {
            return;
        }
        if let Some(at) = self.unassigned.iter().position(|id| id == partition) {
            self.unassigned.swap_remove(at);
        } else if let Some(client) = &mut self.client {
            client.turns.note_end(partition);
            client.at_end.remove(partition);
            if !client.waiting.remove(partition) {
                self.unassign(std::slice::from_ref(partition));
            }
        }
    }

    /// Once this returns, the client discards what it had fetched for the partitions.
    fn unassign(&mut self, partitions: &[PartitionId]) {
        let Some(Client { queue, consumer, .. }) = &mut self.client else { return };
        let mut list = TopicPartitionList::new();
        for id in partitions {
            list.add_partition(&id.topic, id.index);
        }
        // Unassigning detaches a partition from our queue, and a fetch in flight would then lie unread and uncounted
        // in the partition's own. The detaching is done by the time that the client answers another question.
        let is_done = consumer.incremental_unassign(&list).is_ok()
            && consumer.assignment().is_ok()
            && partitions.iter().all(|id| queue.attract(&id.topic, id.index).is_ok());
        if !is_done {
            self.close();
        }
    }

    pub fn is_idle(&self) -> bool {
        self.streams.is_empty()
    }

    /// Gives up the client with its connections and prefetch. A new one is made when it is needed.
    pub fn close(&mut self) {
        self.unassigned = self.streams.keys().cloned().collect();
        if let Some(client) = self.client.take() {
            // It can take as long as a broker takes to time out.
            spawn("kafka-close", move || drop(client));
        }
    }

    /// `ends` are where the logs end, as another client has just heard.
    pub fn replace_if_lost(&mut self, ends: &BTreeMap<PartitionId, Offset>) {
        let Some(Client { queue, at_end, .. }) = &self.client else { return };
        let reached = |id: &PartitionId| {
            let from = self.streams.get(id)?.from;
            at_end.contains(id).then(|| queue.last_seen_end(&id.topic, id.index)).flatten().max(Some(from))
        };
        if self.watchdog.is_lost(Instant::now(), ends, reached) {
            tracing::warn!("replacing the Kafka reader, which gets none of the records that Kafka has");
            self.close();
        }
    }

    pub fn fault(&self) -> Option<Fault> {
        let message = "Kafka has records that it does not deliver, to a new client either; \
                       check that the worker can reach every broker at its advertised address";
        (self.watchdog.has_failed_again() && !self.is_idle()).then(|| Fault::new(Reason::NoProgress, message))
    }

    /// Starts new streams, and serves the client's own events.
    pub fn serve(&mut self, deliver: &mut impl FnMut(StreamId, Input)) {
        if let Err(fault) = self.assign() {
            self.close();
            self.unassigned.clear();
            for read in std::mem::take(&mut self.streams).into_values() {
                deliver(read.stream, Input::Failed(fault.clone()));
            }
        }
        // A record can only come this way if its partition's queue was replaced, and then the order is not certain.
        let is_broken = |client: &Client| {
            let mut events = std::iter::from_fn(|| client.consumer.poll(Duration::ZERO));
            events.any(|event| matches!(event, Ok(_) | Err(KafkaError::MessageConsumptionFatal(_))))
        };
        if self.client.as_ref().is_some_and(is_broken) {
            tracing::warn!("replacing the Kafka reader");
            self.close();
        }
    }

    /// Delivers one turn of messages. Returns whether more may be waiting.
    pub fn poll(&mut self, deliver: &mut impl FnMut(StreamId, Input)) -> bool {
        let Some(client) = &mut self.client else { return false };
        let mut delivered = Vec::new();
        let has_more = client.queue.take(self.records_per_turn, |messages| {
            for run in messages.chunk_by(|a, b| a.is_same_partition(b) && a.is_record() && b.is_record()) {
                let id = run[0].topic().map(|topic| PartitionId { topic: topic.into(), index: run[0].partition() });
                let Some(read) = id.and_then(|id| self.streams.get_mut(&id)) else { continue };
                if run[0].is_record() {
                    self.connection.stats.offer(&read.partition.topic, run);
                    let bytes = copy(run, read, &mut self.headers, deliver);
                    client.turns.note_records(&read.partition, bytes);
                    client.at_end.remove(&read.partition);
                    delivered.push((read.partition.clone(), read.from));
                } else {
                    client.turns.note_end(&read.partition);
                    client.at_end.insert(read.partition.clone());
                    deliver(read.stream, notice(&run[0], read, &self.connection));
                }
            }
            self.watchdog.note_poll(messages.len());
            messages.len() == self.records_per_turn
        });
        // One that no reply has named yet may be behind too, and would miss a round that began without it.
        let is_behind =
            |id: &PartitionId, from| client.queue.last_seen_end(&id.topic, id.index).is_none_or(|end| end > from);
        // The client tells of an end only after an empty reply, which a live partition may never get.
        delivered.iter().filter(|(id, from)| !is_behind(id, *from)).for_each(|(id, _)| client.turns.note_end(id));
        let behind =
            || self.streams.iter().filter(|(id, read)| is_behind(id, read.from)).map(|(id, _)| id.clone()).collect();
        match client.turns.step(Instant::now(), has_more, behind) {
            Some(Step::Wait(partitions)) => {
                client.waiting.extend(partitions.iter().cloned());
                self.unassign(&partitions);
            }
            Some(Step::End) => self.unassigned.extend(std::mem::take(&mut client.waiting)),
            None => {}
        }
        has_more
    }

    fn assign(&mut self) -> Result<(), Fault> {
        let Some(first) = self.unassigned.first() else { return Ok(()) };
        let explain = |code| self.connection.explain("starting to read", code);
        let client = match &mut self.client {
            Some(client) => client,
            empty => {
                let isolation = self.streams[first].isolation;
                let config = fetch_config(&self.connection, self.memory_bytes, self.brokers, isolation);
                let consumer = Arc::new(self.connection.create(&config, None)?);
                let wake = self.wake.clone();
                let queue = MessageQueue::new(Arc::clone(&consumer), Box::new(move || wake())).map_err(explain)?;
                let turns = Turns::new(queue_bytes(self.memory_bytes), self.connection.fetch_wait());
                empty.insert(Client {
                    queue,
                    consumer,
                    isolation,
                    turns,
                    waiting: BTreeSet::new(),
                    at_end: BTreeSet::new(),
                    topic_ids: BTreeMap::new(),
                })
            }
        };
        let explain_error = |error| self.connection.explain_error("starting to read", &error);
        let mut list = TopicPartitionList::new();
        for id in self.unassigned.drain(..) {
            let read = &self.streams[&id];
            client.queue.attract(&id.topic, id.index).map_err(explain)?;
            list.add_partition_offset(&id.topic, id.index, rdkafka::Offset::Offset(read.from.0))
                .map_err(explain_error)?;
            client.turns.note_start(&id);
            client.topic_ids.insert(id.topic.clone(), read.topic_id.clone());
        }
        client.consumer.incremental_assign(&list).map_err(explain_error)
    }
}

/// One allocation for each chunk, of about a mebibyte at most. Returns the size of them all.
fn copy(
    mut run: &[Message],
    read: &mut Read,
    headers: &mut HeaderList,
    deliver: &mut impl FnMut(StreamId, Input),
) -> usize {
    let mut copied_bytes = 0;
    while !run.is_empty() {
        let mut bytes = 0;
        let fits = |message: &&Message| {
            let has_room = bytes < MIB;
            bytes += if has_room { message.size() + Chunk::RECORD_OVERHEAD } else { 0 };
            has_room
        };
        let (messages, rest) = run.split_at(run.iter().take_while(fits).count());
        let mut chunk = Chunk::with_capacity(bytes);
        for message in messages {
            if read.with_headers {
                headers.clear();
                message.copy_headers(headers);
                chunk.push(&Record { headers: headers.headers(), ..message.record() });
            } else {
                chunk.push(&message.record());
            }
            read.from = message.offset().next();
        }
        deliver(read.stream, Input::Records(chunk));
        copied_bytes += bytes;
        run = rest;
    }
    copied_bytes
}

fn notice(message: &Message, read: &mut Read, connection: &Connection) -> Input {
    let (code, text) = message.notice();
    let partition = &read.partition;
    match code {
        RDKafkaErrorCode::PartitionEOF => {
            read.from = read.from.max(message.offset());
            Input::Position(message.offset())
        }
        // librdkafka gives both one code.
        RDKafkaErrorCode::AutoOffsetReset | RDKafkaErrorCode::LogTruncation => {
            tracing::warn!(%partition, text, "the next offset is not in the log");
            Input::OutOfRange { cut: text.contains("log truncation") }
        }
        // After these the client would go on with the next batch, and the records of this one would be lost.
        RDKafkaErrorCode::BadMessage | RDKafkaErrorCode::BadCompression | RDKafkaErrorCode::NotImplemented => {
            let message = format!(
                "{partition} cannot be read at offset {}: {text}; a batch is damaged, or inflates to more than 100 MB",
                read.from
            );
            Input::Failed(Fault::new(Reason::KafkaError, message))
        }
        code => Input::Failed(connection.explain(&format!("reading {partition}"), code)),
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::ClientConfig;
    use rdkafka::mocking::MockCluster;
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
    use s3sink_api::S3Sink;
    use s3sink_credentials::Secrets;
    use s3sink_engine::Lane;

    use super::*;

    #[tokio::test]
    async fn a_partition_that_is_read_again_at_once_is_delivered_again() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("orders", 1, 1).unwrap();
        let producer: BaseProducer =
            ClientConfig::new().set("bootstrap.servers", cluster.bootstrap_servers()).create().unwrap();
        producer.send(BaseRecord::<(), _>::to("orders").payload("{}")).unwrap();
        producer.flush(Duration::from_secs(60)).unwrap();
        let kafka = serde_json::json!({
            "bootstrapServers": [cluster.bootstrap_servers()],
            "topics": ["orders"],
            "config": {"fetch.max.wait.ms": "0"},
        });
        let spec = serde_json::from_value(serde_json::json!({"kafka": kafka, "s3": {"bucket": "lake"}})).unwrap();
        let sink = S3Sink::new("orders", spec);
        let connection = Connection::new(&sink, &Secrets::default()).await.unwrap();
        let mut reader = Reader::new(connection, 64 * MIB, Arc::new(|| {}));

        for round in 0..300 {
            reader.read(Read {
                stream: StreamId::default(),
                lane: Lane::Main,
                partition: PartitionId { topic: "orders".into(), index: 0 },
                topic_id: TopicId("id".into()),
                from: Offset::ZERO,
                isolation: Isolation::ReadUncommitted,
                with_headers: false,
            });
            reader.serve(&mut |_, _| {});
            let (started, mut is_delivered) = (Instant::now(), false);
            while !is_delivered {
                assert!(started.elapsed() < Duration::from_secs(30), "nothing came in round {round}");
                reader.poll(&mut |_, input| is_delivered |= matches!(input, Input::Records(_)));
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}
