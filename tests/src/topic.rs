//! A Kafka topic that remembers what was sent to it, and is deleted with its handle.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::env::{block_on, kafka_bootstrap, lab_var, unique};
use crate::record::{Fate, Journal, Sent};
use crate::{Producer, Record, wait};

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Topic {
    pub name: String,
    pub bootstrap: String,
    partitions: AtomicI32,
    replicas: i32,
    settings: Vec<(String, String)>,
    pub(crate) journal: Arc<Mutex<Journal>>,
}

impl Topic {
    /// A topic on the lab's broker, with a unique name that begins with `label`.
    pub fn create(label: &str, partitions: i32) -> Self {
        Self::create_with(label, partitions, &[])
    }

    pub fn create_with(label: &str, partitions: i32, settings: &[(&str, &str)]) -> Self {
        Self::create_on(&kafka_bootstrap(), &unique(label), partitions, 1, settings)
    }

    /// A topic with exactly this name.
    pub fn create_on(bootstrap: &str, name: &str, partitions: i32, replicas: i32, settings: &[(&str, &str)]) -> Self {
        let topic = Self::planned(bootstrap, name, partitions, replicas, settings);
        topic.create_again();
        topic
    }

    /// A topic with exactly this name, and a partition on each of these brokers.
    pub fn create_placed(bootstrap: &str, name: &str, brokers: &[i32]) -> Self {
        let topic = Self::planned(bootstrap, name, brokers.len() as i32, 1, &[]);
        topic.create_as(TopicReplication::Variable(&brokers.chunks(1).collect::<Vec<_>>()));
        topic
    }

    fn planned(bootstrap: &str, name: &str, partitions: i32, replicas: i32, settings: &[(&str, &str)]) -> Self {
        Self {
            name: name.to_owned(),
            bootstrap: bootstrap.to_owned(),
            partitions: AtomicI32::new(partitions),
            replicas,
            settings: settings.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
            journal: Arc::default(),
        }
    }

    /// After [`Topic::delete`]. What was sent before is still expected in the bucket.
    pub fn create_again(&self) {
        self.create_as(TopicReplication::Fixed(self.replicas));
    }

    fn create_as(&self, replication: TopicReplication<'_>) {
        let mut new = NewTopic::new(&self.name, self.partitions(), replication);
        for (key, value) in &self.settings {
            new = new.set(key, value);
        }
        let results = block_on(self.admin().create_topics([&new], &options())).expect("create a topic");
        results[0].as_ref().expect("create a topic");
        self.end_offsets();
    }

    pub fn delete(&self) {
        let results = block_on(self.admin().delete_topics(&[&self.name], &options())).expect("delete a topic");
        results[0].as_ref().expect("delete a topic");
        // The controller answers before the broker has acted.
        let admin = self.admin();
        wait::until("the topic to be gone", || {
            let metadata = admin.inner().fetch_metadata(Some(&self.name), REQUEST_TIMEOUT);
            metadata.is_ok_and(|metadata| metadata.topics().iter().all(|topic| topic.partitions().is_empty()))
        });
    }

    pub fn partitions(&self) -> i32 {
        self.partitions.load(Ordering::Relaxed)
    }

    pub fn grow_to(&self, partitions: i32) {
        let new = NewPartitions::new(&self.name, partitions as usize);
        let results = block_on(self.admin().create_partitions([&new], &options())).expect("add partitions");
        results[0].as_ref().expect("add partitions");
        self.partitions.store(partitions, Ordering::Relaxed);
        self.end_offsets();
    }

    /// Moves the start of the log, as retention does.
    pub fn delete_records_before(&self, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, partition, Offset::Offset(offset)).expect("a valid offset");
        let result = block_on(self.admin().delete_records(&list, &options())).expect("delete records");
        result.elements()[0].error().expect("delete records");
    }

    /// Sends the records and waits until Kafka has them.
    pub fn send(&self, records: impl IntoIterator<Item = Record>) {
        Producer::new(self, &[]).send_all(records);
    }

    pub fn send_numbered(&self, count: usize) {
        self.send(std::iter::repeat_n(Record::numbered(), count));
    }

    /// How many records have been sent.
    pub fn sent(&self) -> usize {
        self.journal().sent.len()
    }

    /// Expects these records, counted in the order of sending, nowhere in the bucket.
    pub fn expect_left_out(&self, numbers: Range<usize>) {
        self.journal().sent[numbers].iter_mut().for_each(|sent| sent.fate = Fate::LeftOut);
    }

    /// Expects just the values that Kafka has now, whoever sent them. They must all differ.
    pub fn expect_what_kafka_has(&self) {
        let mut journal = Journal::default();
        for message in self.read_all() {
            let Some(value) = message.payload() else { continue };
            let (partition, offset) = (message.partition(), Some(message.offset()));
            let checksum = crc32fast::hash(value);
            let sent = Sent { partition, offset, acknowledged_ms: None, checksum, fate: Fate::Stored, folder: None };
            journal.add_raw(value, sent);
        }
        *self.journal() = journal;
    }

    /// The end of each partition. Waits until each has a leader.
    pub fn end_offsets(&self) -> Vec<i64> {
        wait::until_ok(&format!("the end offsets of {}", self.name), || {
            let consumer: BaseConsumer = self.client().create()?;
            let ends = consumer.offsets_for_times(self.every_partition(Offset::End), Duration::from_secs(10))?;
            let offset_of = |element: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| {
                element.error()?;
                match element.offset() {
                    Offset::Offset(offset) => Ok(offset),
                    other => anyhow::bail!("partition {} ends at {other:?}", element.partition()),
                }
            };
            ends.elements().iter().map(offset_of).collect::<anyhow::Result<Vec<_>>>()
        })
    }

    /// The codec numbers in the headers of the record batches of partition 0, as the lab's broker keeps them.
    pub fn codecs_on_disk(&self) -> BTreeSet<u8> {
        let segment = format!("state/kafka/logs/{}-0/{:020}.log", self.name, 0);
        let log = std::fs::read(PathBuf::from(lab_var("S3SINK_LAB_DIR")).join(segment)).expect("read the broker's log");
        let (mut codecs, mut rest) = (BTreeSet::new(), &log[..]);
        while !rest.is_empty() {
            codecs.insert(rest[22] & 0b111);
            rest = &rest[12 + u32::from_be_bytes(rest[8..12].try_into().expect("four bytes")) as usize..];
        }
        codecs
    }

    /// Every committed record that Kafka has now.
    pub fn read_all(&self) -> Vec<OwnedMessage> {
        self.read_all_with("read_committed")
    }

    /// The same with this `isolation.level`.
    pub fn read_all_with(&self, isolation: &str) -> Vec<OwnedMessage> {
        let mut config = self.client();
        config.set("isolation.level", isolation);
        config.set("group.id", unique("reader")).set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10");
        let consumer: BaseConsumer = config.create().expect("create a consumer");
        consumer.assign(&self.every_partition(Offset::Beginning)).expect("assign partitions");
        let (mut messages, mut ended) = (Vec::new(), std::collections::BTreeSet::new());
        let mut progress = Instant::now();
        while ended.len() < self.partitions() as usize {
            assert!(progress.elapsed() < wait::LIMIT, "reading {} has stalled", self.name);
            match consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    messages.push(message.detach());
                    progress = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => _ = ended.insert(partition),
                Some(Err(error)) => eprintln!("reading {}: {error}", self.name),
                None => {}
            }
        }
        messages
    }

    pub(crate) fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock()
    }

    pub(crate) fn every_partition(&self, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for partition in 0..self.partitions() {
            list.add_partition_offset(&self.name, partition, offset).expect("a valid offset");
        }
        list
    }

    pub(crate) fn client(&self) -> ClientConfig {
        client_config(&self.bootstrap)
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client().create().expect("create an admin client")
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        // The test may have deleted the topic or stopped the broker.
        let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(10)));
        _ = block_on(self.admin().delete_topics(&[&self.name], &options));
    }
}

pub fn client_config(bootstrap: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", bootstrap).set("enable.metrics.push", "false");
    // No broker changes its address, and librdkafka's search for new ones spins while all are down.
    config.set("metadata.recovery.strategy", "none");
    config
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(wait::LIMIT)).operation_timeout(Some(wait::LIMIT))
}
