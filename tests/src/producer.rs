//! Sends records, and writes each into its topic's journal for the auditor.

use std::ffi::CString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::Header;
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};

use crate::env::{now_ms, unique};
use crate::record::{Journal, Sent, Value};
use crate::{Record, Topic, wait};

const SILENCE: Duration = Duration::from_secs(5);

pub struct Producer<'a> {
    topic: &'a Topic,
    bootstrap: CString,
    inner: ThreadedProducer<Deliveries>,
}

struct Deliveries {
    journal: Arc<Mutex<Journal>>,
    failure: Mutex<Option<KafkaError>>,
    heard_at: Mutex<Instant>,
}

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        *self.heard_at.lock() = Instant::now();
        match result {
            // A retried batch that the broker already had can come back without its offset.
            Ok(message) => {
                let offset = Some(message.offset()).filter(|offset| *offset >= 0);
                let sent = &mut self.journal.lock().sent[number];
                (sent.offset, sent.acknowledged_ms) = (offset, Some(now_ms()));
            }
            Err((error, _)) => *self.failure.lock() = Some(error.clone()),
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
        let context =
            Deliveries { journal: topic.journal.clone(), failure: Mutex::default(), heard_at: Instant::now().into() };
        let bootstrap = CString::new(config.get("bootstrap.servers").expect("an address")).expect("plain text");
        let inner: ThreadedProducer<_> = config.create_with_context(context).expect("create a producer");
        // Without a connection, the producer waits half a second before it asks for its id again.
        _ = inner.client().fetch_metadata(Some(&topic.name), Duration::from_secs(5));
        Self { topic, bootstrap, inner }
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
        self.remind_of_bootstrap();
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
        wait::within(wait::LIMIT * 3, "Kafka to take the records", || {
            self.remind_of_bootstrap();
            self.inner.flush(Duration::from_millis(100))
        });
        if let Some(error) = self.inner.context().failure.lock().take() {
            panic!("Kafka refused a record for {}: {error}", self.topic.name);
        }
    }

    /// The last broker to shut down can leave itself out of a reply, and librdkafka then forgets every broker for good.
    #[allow(unsafe_code)]
    fn remind_of_bootstrap(&self) {
        let heard_at = &self.inner.context().heard_at;
        if heard_at.lock().elapsed() > SILENCE && self.inner.in_flight_count() > 0 {
            *heard_at.lock() = Instant::now();
            // SAFETY: the client and the string both outlive the call, which any thread may make.
            unsafe {
                rdkafka::bindings::rd_kafka_brokers_add(self.inner.client().native_ptr(), self.bootstrap.as_ptr())
            };
            _ = self.inner.client().fetch_metadata(Some(&self.topic.name), Duration::from_secs(1));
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
        let (fate, folder) = (record.fate, record.folder.clone());
        let sent = Sent { partition, offset: None, acknowledged_ms: None, checksum, fate, folder };
        match record.value {
            Value::Numbered(_) => journal.sent.push(sent),
            Value::Raw(_) | Value::Null => journal.add_raw(row, sent),
        }
        (number, partition, value)
    }
}
