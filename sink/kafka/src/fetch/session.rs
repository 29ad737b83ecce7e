//! A fetch session, in which a request names only the partitions that have changed.
//!
//! Idle partitions then cost nothing, and the broker puts a partition last once it has been served, so none starves.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use s3sink_api::spec::Isolation;
use s3sink_engine::StreamId;
use s3sink_ledger::PartitionId;
use uuid::Uuid;

use crate::wire::topic_name;

const SESSIONS_SINCE: i16 = 7;
const LAST_EPOCH_SINCE: i16 = 12;
pub const TOPIC_IDS_SINCE: i16 = 13;

/// What is asked for one partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ask {
    pub stream: StreamId,
    /// Nil if the topic has none.
    pub topic_id: Uuid,
    pub offset: i64,
    pub leader_epoch: i32,
    /// That of the batch before `offset`, by which the broker sees whether its log has diverged from what was read.
    pub last_epoch: Option<i32>,
}

#[derive(Default)]
pub struct Session {
    id: i32,
    /// Zero asks for a new session, with every partition in full.
    epoch: i32,
    /// The version and the isolation of its requests.
    kind: Option<(i16, Isolation)>,
    /// What the broker has.
    asked: BTreeMap<PartitionId, Ask>,
    /// Where each log ends. A response leaves out the partitions for which that has not changed.
    pub ends: BTreeMap<PartitionId, i64>,
    /// Where the next full request begins, so that partitions take turns on a broker that grants no session.
    first: usize,
}

impl Session {
    pub fn asked(&self, partition: &PartitionId) -> Option<Ask> {
        self.asked.get(partition).copied()
    }

    pub fn is_open(&self) -> bool {
        self.epoch != 0
    }

    pub fn all_asked(&self) -> impl Iterator<Item = (&PartitionId, &Ask)> {
        self.asked.iter()
    }

    pub fn topic_names(&self) -> BTreeMap<Uuid, Arc<str>> {
        self.asked.iter().map(|(partition, ask)| (ask.topic_id, partition.topic.clone())).collect()
    }

    pub fn request(
        &mut self,
        version: i16,
        isolation: Isolation,
        wanted: BTreeMap<PartitionId, Ask>,
        partition_bytes: i32,
    ) -> FetchRequest {
        let is_other_topic =
            |(partition, ask): (_, &Ask)| self.asked(partition).is_some_and(|old| old.topic_id != ask.topic_id);
        if wanted.iter().any(is_other_topic) || self.kind != Some((version, isolation)) {
            self.reset();
        }
        self.kind = Some((version, isolation));
        let mut named: Vec<_> =
            wanted.iter().filter(|&(partition, ask)| self.asked.get(partition) != Some(ask)).collect();
        if self.epoch == 0 && !named.is_empty() {
            self.first = (self.first + 1) % named.len();
            named.rotate_left(self.first);
        }
        let fetch = |&(partition, ask): &(&PartitionId, &Ask)| {
            FetchPartition::default()
                .with_partition(partition.index)
                .with_fetch_offset(ask.offset)
                .with_current_leader_epoch(ask.leader_epoch)
                .with_last_fetched_epoch(ask.last_epoch.filter(|_| version >= LAST_EPOCH_SINCE).unwrap_or(-1))
                .with_partition_max_bytes(partition_bytes)
        };
        let topics = named.chunk_by(|a, b| a.0.topic == b.0.topic).map(|run| {
            let topic = FetchTopic::default().with_topic(topic_name(&run[0].0.topic)).with_topic_id(run[0].1.topic_id);
            topic.with_partitions(run.iter().map(fetch).collect())
        });
        let gone: Vec<_> = self.asked.iter().filter(|(partition, _)| !wanted.contains_key(partition)).collect();
        let forgotten = gone.chunk_by(|a, b| a.0.topic == b.0.topic).map(|run| {
            let topic =
                ForgottenTopic::default().with_topic(topic_name(&run[0].0.topic)).with_topic_id(run[0].1.topic_id);
            topic.with_partitions(run.iter().map(|(partition, _)| partition.index).collect())
        });
        let mut request = FetchRequest::default()
            .with_isolation_level((isolation == Isolation::ReadCommitted).into())
            .with_topics(topics.collect())
            .with_forgotten_topics_data(forgotten.collect());
        if version >= SESSIONS_SINCE {
            (request.session_id, request.session_epoch) = (self.id, self.epoch);
        }
        gone.iter().for_each(|(partition, _)| _ = self.ends.remove(partition));
        self.asked = wanted;
        request
    }

    /// After a response has been applied. A broker that grants no session says 0.
    pub fn advance(&mut self, session_id: i32) {
        if session_id == 0 {
            return self.reset();
        }
        (self.id, self.epoch) = (session_id, self.epoch.checked_add(1).unwrap_or(1));
    }

    /// The next request names every partition, and closes the session that the broker may still have.
    pub fn reset(&mut self) {
        *self = Self { id: self.id, first: self.first, ..Self::default() };
    }
}
