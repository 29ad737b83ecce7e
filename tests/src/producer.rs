//! Sends records, and writes each into its topic's journal for the auditor.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::Header;
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};

use crate::env::unique;
use crate::record::{Journal, Sent, Value};
use crate::{Record, Topic, wait};

pub struct Producer<'a> {
    topic: &'a Topic,
    inner: ThreadedProducer<Deliveries>,
}

struct Deliveries {
    journal: Arc<Mutex<Journal>>,
    failure: Mutex<Option<KafkaError>>,
}

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        match result {
            // A retried batch that the broker already had can come back without its offset.
            Ok(message) => {
                let offset = Some(message.offset()).filter(|offset| *offset >= 0);
                self.journal.lock().unwrap_or_else(PoisonError::into_inner).sent[number].offset = offset;
            }
            Err((error, _)) => *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error.clone()),
        }
    }
}

impl<'a> Producer<'a> {
    /// An idempotent lz4 producer, unless `settings` (librdkafka's) say otherwise.
    pub fn new(topic: &'a Topic, settings: &[(&str, &str)]) -> Self {
        let mut config = topic.client();
        config.set("enable.idempotence", "true").set("compression.type", "lz4").set("linger.ms", "20");
        config.set("message.max.bytes", "33554432").set("queue.buffering.max.kbytes", "131072");
        for (key, value) in settings {
            config.set(*key, *value);
        }
        let context = Deliveries { journal: topic.journal.clone(), failure: Mutex::default() };
        let inner: ThreadedProducer<_> = config.create_with_context(context).expect("create a producer");
        // Without a connection, the producer waits half a second before it asks for its id again.
        _ = inner.client().fetch_metadata(Some(&topic.name), Duration::from_secs(5));
        Self { topic, inner }
    }

    pub fn transactional(topic: &'a Topic) -> Self {
        let id = unique("transactions");
        let producer = Self::new(topic, &[("transactional.id", &id), ("transaction.timeout.ms", "600000")]);
        producer.inner.init_transactions(wait::LIMIT).expect("set up transactions");
        producer
    }

    pub fn begin(&self) {
        self.inner.begin_transaction().expect("begin a transaction");
    }

    pub fn commit(&self) {
        self.flush();
        self.inner.commit_transaction(wait::LIMIT).expect("commit a transaction");
    }

    /// The records reach the log first. Mark them [`Record::left_out`] unless the sink reads uncommitted ones.
    pub fn abort(&self) {
        self.flush();
        self.inner.abort_transaction(wait::LIMIT).expect("abort a transaction");
    }

    /// Sends the records and waits until Kafka has them.
    pub fn send_all(&self, records: impl IntoIterator<Item = Record>) {
        for record in records {
            self.send(record);
        }
        self.flush();
    }

    /// Queues one record.
    pub fn send(&self, record: Record) {
        let (number, partition, value) = self.write_journal(&record);
        let mut message = BaseRecord::<[u8], [u8], usize>::with_opaque_to(&self.topic.name, number);
        message.partition = Some(partition);
        message.payload = value.as_deref();
        message.key = record.key.as_deref();
        message.timestamp = record.timestamp_ms;
        for (key, value) in &record.headers {
            let headers = message.headers.take().unwrap_or_default();
            message.headers = Some(headers.insert(Header { key, value: value.as_ref() }));
        }
        loop {
            match self.inner.send(message) {
                Ok(()) => return,
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => message = refused,
                Err((error, _)) => panic!("sending to {}: {error}", self.topic.name),
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn flush(&self) {
        wait::within(wait::LIMIT * 3, "Kafka to take the records", || self.inner.flush(Duration::from_millis(100)));
        if let Some(error) = self.inner.context().failure.lock().unwrap_or_else(PoisonError::into_inner).take() {
            panic!("Kafka refused a record for {}: {error}", self.topic.name);
        }
    }

    /// Gives the record its number, partition and value.
    fn write_journal(&self, record: &Record) -> (usize, i32, Option<Vec<u8>>) {
        let mut journal = self.topic.journal();
        let number = journal.sent.len();
        let partition = record.partition.unwrap_or((number % self.topic.partitions() as usize) as i32);
        let value = match &record.value {
            Value::Numbered(fields) if fields.is_empty() => Some(format!("{{\"n\":{number}}}").into_bytes()),
            Value::Numbered(fields) => Some(format!("{{\"n\":{number},{fields}}}").into_bytes()),
            Value::Raw(bytes) => Some(bytes.clone()),
            Value::Null => None,
        };
        let row = record.stored_as.as_deref().or(value.as_deref()).unwrap_or_default();
        let checksum = crc32fast::hash(row);
        let sent = Sent { partition, offset: None, checksum, fate: record.fate, folder: record.folder.clone() };
        match record.value {
            Value::Numbered(_) => journal.sent.push(sent),
            Value::Raw(_) | Value::Null => journal.add_raw(row, sent),
        }
        (number, partition, value)
    }
}
