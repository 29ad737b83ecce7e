//! A fetch session, in which a request names only the partitions that have changed.
//!
//! Idle partitions then cost nothing, and the broker puts a partition last once it has been served, so none starves.

use std::collections::BTreeMap;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};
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
    /// It makes the question a new one, so that a response without the partition shows that the trouble is over.
    pub is_troubled: bool,
}

pub struct Asked {
    pub partition: PartitionId,
    pub ask: Ask,
    /// Where its log ends. A response leaves out the partitions for which that has not changed.
    pub end: Option<i64>,
    /// No response has been applied since this was first asked.
    pub is_new: bool,
}

#[derive(Default)]
pub struct Session {
    id: i32,
    /// Zero asks for a new session, with every partition in full.
    epoch: i32,
    /// The version and the isolation of its requests.
    kind: Option<(i16, Isolation)>,
    /// What the broker has, in order.
    pub asked: Vec<Asked>,
    /// Where the next full request begins, so that partitions take turns on a broker that grants no session.
    first: usize,
}

impl Session {
    pub fn is_open(&self) -> bool {
        self.epoch != 0
    }

    /// What the response says of each partition, with that partition's place in `asked`.
    pub fn answers(&self, response: FetchResponse) -> Vec<(usize, PartitionData)> {
        if response.responses.is_empty() {
            return Vec::new();
        }
        let has_ids = self.kind.is_some_and(|(version, _)| version >= TOPIC_IDS_SINCE);
        let topics = self.asked.chunk_by(|a, b| a.ask.topic_id == b.ask.topic_id);
        let names: BTreeMap<_, _> = topics.map(|run| (run[0].ask.topic_id, &run[0].partition.topic)).collect();
        let mut answers = Vec::new();
        for topic in response.responses {
            let name =
                if has_ids { names.get(&topic.topic_id).map(|name| &***name) } else { Some(topic.topic.as_str()) };
            let Some(name) = name else { continue };
            for data in topic.partitions {
                let wanted = (name, data.partition_index);
                let place = self.asked.binary_search_by(|it| (&*it.partition.topic, it.partition.index).cmp(&wanted));
                answers.extend(place.ok().map(|place| (place, data)));
            }
        }
        answers
    }

    /// `wanted` is in order.
    pub fn request(
        &mut self,
        version: i16,
        isolation: Isolation,
        wanted: Vec<(PartitionId, Ask)>,
        partition_bytes: i32,
    ) -> FetchRequest {
        if self.kind != Some((version, isolation)) {
            self.reset();
        }
        self.kind = Some((version, isolation));
        let gone = self.replace_asked(wanted);
        let mut named: Vec<_> = self.asked.iter().filter(|asked| asked.is_new).collect();
        if self.epoch == 0 && !named.is_empty() {
            self.first = (self.first + 1) % named.len();
            named.rotate_left(self.first);
        }
        let fetch = |Asked { partition, ask, .. }: &Asked| {
            FetchPartition::default()
                .with_partition(partition.index)
                .with_fetch_offset(ask.offset)
                .with_current_leader_epoch(ask.leader_epoch)
                .with_last_fetched_epoch(ask.last_epoch.filter(|_| version >= LAST_EPOCH_SINCE).unwrap_or(-1))
                .with_partition_max_bytes(partition_bytes)
        };
        let topics = named.chunk_by(|a, b| a.partition.topic == b.partition.topic).map(|run| {
            let topic = FetchTopic::default().with_topic(topic_name(&run[0].partition.topic));
            topic.with_topic_id(run[0].ask.topic_id).with_partitions(run.iter().copied().map(fetch).collect())
        });
        let forgotten = gone.chunk_by(|a, b| a.partition.topic == b.partition.topic).map(|run| {
            let topic = ForgottenTopic::default().with_topic(topic_name(&run[0].partition.topic));
            topic.with_topic_id(run[0].ask.topic_id).with_partitions(run.iter().map(|it| it.partition.index).collect())
        });
        let mut request = FetchRequest::default()
            .with_isolation_level((isolation == Isolation::ReadCommitted).into())
            .with_topics(topics.collect())
            .with_forgotten_topics_data(forgotten.collect());
        if version >= SESSIONS_SINCE {
            (request.session_id, request.session_epoch) = (self.id, self.epoch);
        }
        request
    }

    /// Returns what the broker is to forget. It takes one pass, since thousands of partitions may be idle.
    fn replace_asked(&mut self, wanted: Vec<(PartitionId, Ask)>) -> Vec<Asked> {
        let mut before = std::mem::replace(&mut self.asked, Vec::with_capacity(wanted.len())).into_iter().peekable();
        let (mut gone, mut is_other_topic) = (Vec::new(), false);
        for (partition, ask) in wanted {
            gone.extend(std::iter::from_fn(|| before.next_if(|old| old.partition < partition)));
            let old = before.next_if(|old| old.partition == partition);
            is_other_topic |= old.as_ref().is_some_and(|old| old.ask.topic_id != ask.topic_id);
            let (end, is_new) = old.map_or((None, true), |old| (old.end, old.is_new || old.ask != ask));
            self.asked.push(Asked { partition, ask, end, is_new });
        }
        if is_other_topic {
            self.epoch = 0;
            self.asked.iter_mut().for_each(|asked| (asked.end, asked.is_new) = (None, true));
            return Vec::new();
        }
        gone.extend(before);
        gone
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
