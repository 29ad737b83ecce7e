//! Reads one partition at a time through librdkafka, for `verify --deep`. That gives a second opinion on the workers' own
//! client, since the two share no code.

use std::sync::Arc;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use s3sink_api::report::Reason;
use s3sink_api::spec::Isolation;
use s3sink_engine::limits::MIB;
use s3sink_engine::{Input, Read};
use s3sink_format::record::{Chunk, HeaderList, Record};
use s3sink_ledger::Fault;

use crate::connect::{Connection, KafkaContext};
use crate::native::{Message, MessageQueue};
use crate::thread::spawn;

const RECORDS_PER_POLL: usize = 500;
/// librdkafka inflates a whole response at once.
const FETCH_BYTES: usize = MIB / 2;
const QUEUE_BYTES: usize = 2 * MIB;

pub struct CrossCheckReader {
    connection: Arc<Connection>,
    wake: Arc<dyn Fn() + Send + Sync>,
    client: Option<Client>,
}

struct Client {
    queue: MessageQueue<KafkaContext>,
    consumer: Arc<BaseConsumer<KafkaContext>>,
    read: Read,
}

impl CrossCheckReader {
    /// `wake` is called when there is something new to poll.
    pub fn new(connection: Arc<Connection>, wake: Arc<dyn Fn() + Send + Sync>) -> Self {
        Self { connection, wake, client: None }
    }

    /// Ends the reading before it.
    pub fn read(&mut self, read: Read) -> Result<(), Fault> {
        let explain = |code| self.connection.explain("starting to read", code);
        let explain_error = |error| self.connection.explain_error("starting to read", &error);
        let is_reusable = |old: &Read| {
            old.isolation == read.isolation
                && (old.partition.topic != read.partition.topic || old.topic_id == read.topic_id)
        };
        if let Some(old) = self.client.take_if(|client| !is_reusable(&client.read)) {
            // It can take as long as a broker takes to time out.
            spawn("kafka-close", move || drop(old));
        }
        let (mut queue, consumer) = match self.client.take() {
            Some(Client { mut queue, consumer, read: old }) => {
                // Unassigning detaches the partition from the queue. That is done by the time that the client answers
                // another question.
                let assigned = consumer.assignment().map_err(explain_error)?;
                consumer.incremental_unassign(&assigned).and_then(|()| consumer.assignment()).map_err(explain_error)?;
                queue.attract(&old.partition.topic, old.partition.index).map_err(explain)?;
                (queue, consumer)
            }
            None => {
                let consumer = self.connection.create(&self.config(read.isolation), None, BaseConsumer::client)?;
                let wake = self.wake.clone();
                (MessageQueue::new(Arc::clone(&consumer), Box::new(move || wake())).map_err(explain)?, consumer)
            }
        };
        let (topic, index, mut list) = (&read.partition.topic, read.partition.index, TopicPartitionList::new());
        queue.attract(topic, index).map_err(explain)?;
        list.add_partition_offset(topic, index, rdkafka::Offset::Offset(read.from.0)).map_err(explain_error)?;
        consumer.incremental_assign(&list).map_err(explain_error)?;
        self.client = Some(Client { queue, consumer, read });
        Ok(())
    }

    pub fn poll(&mut self, deliver: &mut impl FnMut(Input)) {
        let Some(Client { queue, consumer, read }) = &mut self.client else { return };
        // This serves the client's own events. A record comes this way only if its queue was replaced.
        if std::iter::from_fn(|| consumer.poll(std::time::Duration::ZERO)).any(|event| event.is_ok()) {
            let message = format!("the records of {} came out of order; run verify again", read.partition);
            return deliver(Input::Failed(Fault::new(Reason::KafkaError, message)));
        }
        let mut headers = HeaderList::default();
        queue.take(RECORDS_PER_POLL, |messages| {
            let (partition, mut chunk) = (read.partition.clone(), Chunk::default());
            let is_own = |message: &&Message| {
                message.topic() == Some(&partition.topic) && message.partition() == partition.index
            };
            for message in messages.iter().filter(is_own) {
                if message.is_record() {
                    headers.clear();
                    if read.with_headers && !message.copy_headers(&mut headers) {
                        let message = format!(
                            "the record at offset {} of {partition} has headers that verify --deep cannot read, as when there are over 100,000; \
                             run verify without --deep",
                            message.offset()
                        );
                        return deliver(Input::Failed(Fault::new(Reason::KafkaError, message)));
                    }
                    chunk.push(&Record { headers: headers.headers(), ..message.record() });
                    read.from = message.offset().next();
                }
                if !chunk.is_empty() && (!message.is_record() || chunk.pushed_bytes() >= MIB) {
                    deliver(Input::Records(std::mem::take(&mut chunk)));
                }
                if !message.is_record() {
                    deliver(notice(message, read, &self.connection));
                }
            }
            if !chunk.is_empty() {
                deliver(Input::Records(chunk));
            }
        });
    }

    fn config(&self, isolation: Isolation) -> rdkafka::ClientConfig {
        let mut config = self.connection.consumer_config();
        for (name, value) in [
            ("fetch.max.bytes", FETCH_BYTES),
            ("message.max.bytes", FETCH_BYTES),
            ("max.partition.fetch.bytes", FETCH_BYTES),
            ("queued.max.messages.kbytes", QUEUE_BYTES >> 10),
            ("queued.min.messages", 10_000),
            ("fetch.wait.max.ms", self.connection.fetch_wait().as_millis().min(500) as usize),
            // The default, a second, would let the queue run dry after every fetch.
            ("fetch.queue.backoff.ms", 10),
        ] {
            config.set(name, value.to_string());
        }
        let level = if isolation == Isolation::ReadCommitted { "read_committed" } else { "read_uncommitted" };
        config.set("isolation.level", level).set("enable.partition.eof", "true").set("check.crcs", "true");
        if let Some(rack) = self.connection.spec.config.get("client.rack") {
            config.set("client.rack", rack);
        }
        config
    }
}

fn notice(message: &Message, read: &Read, connection: &Connection) -> Input {
    let (code, text) = message.notice();
    let partition = &read.partition;
    match code {
        RDKafkaErrorCode::PartitionEOF => Input::Position(message.offset(), None),
        RDKafkaErrorCode::AutoOffsetReset => Input::OutOfRange { cut: false },
        RDKafkaErrorCode::LogTruncation => Input::OutOfRange { cut: true },
        // After these the client would go on with the next batch.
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
    use std::time::{Duration, Instant};

    use rdkafka::ClientConfig;
    use rdkafka::mocking::MockCluster;
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
    use s3sink_api::S3Sink;
    use s3sink_credentials::Secrets;
    use s3sink_engine::{Lane, StreamId};
    use s3sink_ledger::{Offset, PartitionId, TopicId};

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
        let connection = Connection::new(&S3Sink::new("orders", spec), &Secrets::default()).await.unwrap();
        let mut reader = CrossCheckReader::new(connection, Arc::new(|| {}));

        for round in 0..300 {
            let read = Read {
                stream: StreamId::default(),
                lane: Lane::Replay,
                partition: PartitionId { topic: "orders".into(), index: 0 },
                topic_id: TopicId("id".into()),
                from: Offset::ZERO,
                last_epoch: None,
                isolation: Isolation::ReadUncommitted,
                with_headers: true,
            };
            reader.read(read).unwrap();
            let (started, mut is_delivered) = (Instant::now(), false);
            while !is_delivered {
                assert!(started.elapsed() < Duration::from_secs(30), "nothing came in round {round}");
                reader.poll(&mut |input| is_delivered |= matches!(input, Input::Records(_)));
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}
