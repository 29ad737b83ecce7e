//! The model of a Kafka cluster. It forgets nothing, so that the audit can ask what became of any record.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use s3sink_ledger::{PartitionId, TopicId};

use super::plan::{Plan, one_in};
use super::registry;

/// What a cluster gives for a topic that has no id.
pub const NO_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

#[derive(Default)]
pub struct Kafka {
    pub topics: Vec<Topic>,
    /// Also those of deleted topics.
    pub logs: Vec<Log>,
    /// A record's index here is its key, and is in its value, so that an object says by itself what it holds.
    pub records: Vec<Produced>,
    last_id: usize,
}

pub struct Topic {
    pub name: Arc<str>,
    pub id: TopicId,
    /// By partition; empty while the topic does not exist.
    pub logs: Vec<usize>,
    /// How often it was created.
    pub lives: usize,
    pub began_without_id: bool,
}

pub struct Log {
    pub partition: PartitionId,
    pub topic_id: TopicId,
    pub began_without_id: bool,
    pub start: i64,
    /// The record at each offset, also below the start.
    pub slots: Vec<usize>,
    /// The offsets at which it was cut.
    pub cuts: Vec<i64>,
    /// The furthest end that it had before a cut.
    pub reused_below: i64,
    /// The furthest that any worker has read.
    pub read_to: i64,
    pub is_rerouted: bool,
    pub is_deleted: bool,
}

pub struct Produced {
    pub log: usize,
    pub offset: i64,
    pub kind: Kind,
    pub schema: Option<u32>,
    /// Without the frame that names the schema.
    pub text: String,
    pub timestamp_ms: i64,
    /// The latest that the wall clock had shown when it reached the log. After a leap back the clock shows some times
    /// again, and what a worker said of them the first time cannot cover this record.
    pub arrived_ms: i64,
    pub is_compacted: bool,
    /// It is read with another time than at first, and so goes to another folder, as after a new time zone rule.
    pub is_rerouted: bool,
    /// An earlier record had its offset.
    pub is_after_cut: bool,
    /// And a worker had read that one.
    pub is_behind_reader: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Good,
    Bad,
    Tombstone,
    Aborted,
    Marker,
}

impl Kafka {
    pub fn new(names: usize) -> Self {
        let topic = |index| Topic {
            name: format!("t{index}").into(),
            id: TopicId(NO_ID.into()),
            logs: Vec::new(),
            lives: 0,
            began_without_id: false,
        };
        Self { topics: (0..names).map(topic).collect(), ..Self::default() }
    }

    pub fn create(&mut self, topic: usize, partitions: usize, has_id: bool) {
        let id = if has_id { self.new_id() } else { TopicId(NO_ID.into()) };
        let created = &mut self.topics[topic];
        (created.id, created.began_without_id) = (id, !has_id);
        created.lives += 1;
        tracing::info!(topic = &*created.name, id = %created.id, partitions, "a topic is created");
        (0..partitions).for_each(|_| self.grow(topic));
    }

    pub fn grow(&mut self, topic: usize) {
        let topic = &mut self.topics[topic];
        let partition = PartitionId { topic: topic.name.clone(), index: topic.logs.len() as i32 };
        topic.logs.push(self.logs.len());
        self.logs.push(Log {
            partition,
            topic_id: topic.id.clone(),
            began_without_id: topic.began_without_id,
            start: 0,
            slots: Vec::new(),
            cuts: Vec::new(),
            reused_below: 0,
            read_to: 0,
            is_rerouted: false,
            is_deleted: false,
        });
    }

    pub fn delete(&mut self, topic: usize) {
        tracing::info!(topic = &*self.topics[topic].name, "a topic is deleted");
        self.topics[topic].logs.drain(..).for_each(|log| self.logs[log].is_deleted = true);
    }

    pub fn give_id(&mut self, topic: usize) {
        let id = self.new_id();
        self.topics[topic].logs.iter().for_each(|&log| self.logs[log].topic_id = id.clone());
        tracing::info!(topic = &*self.topics[topic].name, %id, "a topic gets an id");
        self.topics[topic].id = id;
    }

    fn new_id(&mut self) -> TopicId {
        self.last_id += 1;
        TopicId(format!("id{:06}", self.last_id).into())
    }

    /// `None` while there is no such topic.
    pub fn topic(&self, name: &str) -> Option<&Topic> {
        self.topics.iter().find(|topic| *topic.name == *name && !topic.logs.is_empty())
    }

    pub fn log_of(&self, partition: &PartitionId) -> Option<usize> {
        self.topic(&partition.topic)?.logs.get(partition.index as usize).copied()
    }

    /// The log that a ledger or a commit means, which may be deleted by now.
    pub fn log_named(&self, topic: &str, id: &str, index: i32) -> Option<usize> {
        self.logs.iter().position(|log| {
            let has_id = *log.topic_id.0 == *id || (log.began_without_id && id == NO_ID);
            log.partition.index == index && *log.partition.topic == *topic && has_id
        })
    }

    /// And of one life of it.
    pub fn are_of_one_topic(&self, one: usize, other: usize) -> bool {
        let (one, other) = (&self.logs[one], &self.logs[other]);
        one.partition.topic == other.partition.topic && one.topic_id == other.topic_id
    }

    pub fn live_logs(&self) -> impl Iterator<Item = usize> {
        self.topics.iter().flat_map(|topic| topic.logs.iter().copied())
    }

    /// For each partition, the first offset with this time or a later one, or else the end.
    pub fn offsets_at(&self, topic: &Topic, ms: i64) -> BTreeMap<i32, i64> {
        let offset_in = |log: &Log| {
            let is_it = |record: &Produced| !record.is_compacted && record.timestamp_ms >= ms;
            let found = (log.start..log.end()).find(|&offset| is_it(&self.records[log.slots[offset as usize]]));
            (log.partition.index, found.unwrap_or(log.end()))
        };
        topic.logs.iter().map(|&log| offset_in(&self.logs[log])).collect()
    }

    pub fn record_at(&self, log: usize, offset: i64) -> Option<&Produced> {
        Some(&self.records[*self.logs[log].slots.get(usize::try_from(offset).ok()?)?])
    }

    pub fn produce(&mut self, log: usize, plan: &Plan, now_ms: i64, arrived_ms: i64, random: &mut Rng) {
        // Fewer of them where each is a stop, so that such a run gets somewhere.
        let kind = match random.u8(..if plan.stops_at_records { 160 } else { 40 }) {
            0 => Kind::Bad,
            1 => Kind::Tombstone,
            2 => Kind::Aborted,
            3 | 4 => Kind::Marker,
            _ => Kind::Good,
        };
        let longest = if one_in(random, 30) { 400 } else { 40 };
        let pad: String = (0..random.usize(..longest)).map(|_| random.alphanumeric()).collect();
        let (id, tenant) = (self.records.len(), random.u32(..plan.tenants));
        let mut text = format!(r#"{{"id":{id},"tenant":{tenant},"pad":"{pad}"}}"#);
        if kind == Kind::Bad {
            text.pop();
        }
        let offset = self.logs[log].end();
        self.logs[log].slots.push(id);
        self.records.push(Produced {
            log,
            offset,
            kind,
            schema: (plan.has_schemas && kind != Kind::Tombstone).then(|| registry::draw_schema(random)),
            text,
            timestamp_ms: now_ms - random.i64(0..5_000_000) * i64::from(random.bool()),
            arrived_ms,
            is_compacted: false,
            is_rerouted: false,
            is_after_cut: offset < self.logs[log].reused_below,
            is_behind_reader: offset < self.logs[log].read_to,
        });
    }
}

impl Log {
    /// Whether some of these offsets may have been cut off.
    pub fn was_cut_within(&self, offsets: std::ops::Range<i64>) -> bool {
        offsets.start < self.reused_below && self.cuts.iter().any(|&at| at < offsets.end)
    }

    pub fn end(&self) -> i64 {
        self.slots.len() as i64
    }

    /// As after an unclean leader election.
    pub fn cut(&mut self, at: i64) {
        tracing::info!(partition = %self.partition, at, end = self.end(), "a log is cut");
        self.reused_below = self.reused_below.max(self.end());
        self.slots.truncate(at as usize);
        self.cuts.push(at);
    }
}

impl Produced {
    pub fn value(&self) -> Option<Vec<u8>> {
        let mut value = Vec::with_capacity(self.text.len() + 5);
        if let Some(schema) = self.schema {
            value.push(0);
            value.extend(schema.to_be_bytes());
        }
        value.extend(self.text.as_bytes());
        (self.kind != Kind::Tombstone).then_some(value)
    }
}
