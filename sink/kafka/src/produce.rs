//! Sends dead letters to `errors.deadLetterTopic`, at least once, with the headers that Kafka Connect adds.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{DeliveryResult, Header, Message, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, ThreadedProducer};
use s3sink_api::report::Reason;
use s3sink_api::spec::ProducerCompression;
use s3sink_engine::buffer::{DeadLetters, Rejection};
use s3sink_engine::limits::{MAX_RECORD_BYTES, MIB};
use s3sink_format::record::Record;
use s3sink_ledger::{Fault, PartitionId};

use crate::connect::{Connection, KafkaContext};

/// Set on a letter that was too large for the topic, and so carries its position and cause alone.
const OMITTED_HEADER: &str = "__s3sink.omitted";

type DeliveryErrors = Arc<Mutex<Vec<(usize, RDKafkaErrorCode)>>>;

pub struct DeadLetterTopic {
    /// Served while it is idle too, so that its logs and errors do not pile up.
    producer: Arc<ThreadedProducer<KafkaContext>>,
    connection: Arc<Connection>,
    topic: String,
    sink_name: String,
}

/// Travels with each letter, so that a failed one can be told from the others.
pub(crate) struct Receipt {
    index: usize,
    errors: DeliveryErrors,
}

impl ProducerContext for KafkaContext {
    type DeliveryOpaque = Box<Receipt>;

    fn delivery(&self, result: &DeliveryResult<'_>, receipt: Box<Receipt>) {
        if let Err((error, message)) = result {
            tracing::debug!(topic = message.topic(), %error, "a dead letter was not delivered");
            receipt.fail(error);
        }
    }
}

impl Receipt {
    fn fail(&self, error: &KafkaError) {
        self.errors.lock().push((self.index, error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail)));
    }
}

type Letter<'a> = (&'a PartitionId, Record<'a>, &'a Rejection);

impl DeadLetterTopic {
    pub fn new(connection: &Arc<Connection>, topic: &str, sink_name: &str) -> Result<Self, Fault> {
        let (topic, sink_name) = (topic.to_owned(), sink_name.to_owned());
        Ok(Self { producer: Self::connect(connection)?, connection: connection.clone(), topic, sink_name })
    }

    fn connect(connection: &Arc<Connection>) -> Result<Arc<ThreadedProducer<KafkaContext>>, Fault> {
        let codec = match connection.dead_letter_codec {
            ProducerCompression::None => "none",
            ProducerCompression::Gzip => "gzip",
            ProducerCompression::Snappy => "snappy",
            ProducerCompression::Lz4 => "lz4",
            ProducerCompression::Zstd => "zstd",
        };
        let mut config = connection.config();
        config
            .set("acks", "all")
            .set("enable.idempotence", "true")
            .set("partitioner", "murmur2_random")
            .set("compression.type", codec)
            .set("linger.ms", "10")
            .set("message.timeout.ms", "20000")
            .set("topic.metadata.propagation.max.ms", "2000")
            .set("message.max.bytes", (MAX_RECORD_BYTES + MIB).to_string())
            .set("queue.buffering.max.messages", "5000")
            .set("queue.buffering.max.kbytes", ((MAX_RECORD_BYTES + MIB) >> 10).to_string());
        let producer = connection.create::<ThreadedProducer<KafkaContext>>(&config, None, Producer::client)?;
        Ok(producer)
    }

    /// A producer that fails is replaced: it may have forgotten its brokers, or have met a fatal error.
    pub fn send(&mut self, batches: &[DeadLetters]) -> Result<(), Fault> {
        let outcome = self.try_send(batches);
        if outcome.is_err() {
            self.producer = Self::connect(&self.connection)?;
        }
        outcome
    }

    fn try_send(&self, batches: &[DeadLetters]) -> Result<(), Fault> {
        fn letters_of(batch: &DeadLetters) -> impl Iterator<Item = Letter<'_>> {
            batch.records.records().zip(&batch.rejections).map(|(record, why)| (&batch.partition, record, why))
        }
        let letters: Vec<_> = batches.iter().flat_map(letters_of).collect();
        let too_large = self.deliver(letters.iter(), false)?;
        // A batch is refused whole, so each of its letters gets a chance alone before it is cut down.
        for letter in too_large.into_iter().map(|index| &letters[index]) {
            let is_too_large =
                |is_cut_down| self.deliver([letter].into_iter(), is_cut_down).map(|left| !left.is_empty());
            if is_too_large(false)? && is_too_large(true)? {
                return Err(self.fault(RDKafkaErrorCode::MessageSizeTooLarge));
            }
        }
        Ok(())
    }

    /// Waits for every answer. Returns the letters that were too large.
    fn deliver<'a>(
        &self,
        letters: impl Iterator<Item = &'a Letter<'a>>,
        is_cut_down: bool,
    ) -> Result<Vec<usize>, Fault> {
        let errors = DeliveryErrors::default();
        for (index, letter) in letters.enumerate() {
            let receipt = Box::new(Receipt { index, errors: errors.clone() });
            let mut record = self.record(letter, is_cut_down, receipt);
            while let Err((error, returned)) = self.producer.send(record) {
                if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                    returned.delivery_opaque.fail(&error);
                    break;
                }
                self.producer.poll(Duration::from_millis(10));
                record = returned;
            }
        }
        while Arc::strong_count(&errors) > 1 {
            self.producer.poll(Duration::from_millis(2));
        }
        let too_large = |&(index, code): &(usize, RDKafkaErrorCode)| match code {
            RDKafkaErrorCode::MessageSizeTooLarge | RDKafkaErrorCode::MessageBatchTooLarge => Ok(index),
            code => Err(self.fault(self.producer.client().fatal_error().map_or(code, |(fatal, _)| fatal))),
        };
        errors.lock().iter().map(too_large).collect()
    }

    fn record<'a>(
        &'a self,
        letter: &Letter<'a>,
        is_cut_down: bool,
        receipt: Box<Receipt>,
    ) -> BaseRecord<'a, [u8], [u8], Box<Receipt>> {
        let (partition, original, rejection) = letter;
        let mut record = BaseRecord::with_opaque_to(&self.topic, receipt);
        record.timestamp = original.timestamp_ms;
        let mut headers = OwnedHeaders::new();
        if is_cut_down {
            headers = headers.insert(Header { key: OMITTED_HEADER, value: Some("key, value and headers") });
        } else {
            record.key = original.key;
            record.payload = original.value;
            for (name, value) in original.headers {
                headers = headers.insert(Header { key: &String::from_utf8_lossy(name), value });
            }
        }
        let stage = if rejection.reason == Reason::Tombstone { "TASK_PUT" } else { "VALUE_CONVERTER" };
        let context = [
            ("topic", &*partition.topic),
            ("partition", &partition.index.to_string()),
            ("offset", &original.offset.to_string()),
            ("connector.name", &self.sink_name),
            ("task.id", "0"),
            ("stage", stage),
            ("class.name", "s3sink"),
            ("exception.class.name", &rejection.reason.to_string()),
            ("exception.message", &rejection.cause),
        ];
        for (name, value) in context {
            headers = headers.insert(Header { key: &format!("__connect.errors.{name}"), value: Some(value) });
        }
        record.headers(headers)
    }

    fn fault(&self, code: RDKafkaErrorCode) -> Fault {
        let fix = match code {
            RDKafkaErrorCode::UnsupportedCompressionType | RDKafkaErrorCode::UnsupportedForMessageFormat => {
                "set errors.deadLetterTopicCompression to a codec that the broker takes, such as None"
            }
            _ => "create it, and grant this user Write on it",
        };
        let message = format!("the dead-letter topic {:?} does not take records: {code}; {fix}", self.topic);
        Fault::new(Reason::DeadLetterTopicFailed, message)
    }
}
