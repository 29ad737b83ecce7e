//! Blocking questions to Kafka, each about many topics or partitions at once.

mod cluster;
mod coordinator;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Offset as KafkaOffset, TopicPartitionList};
use s3sink_api::report::Reason;
use s3sink_engine::{Commit, HighWatermarks, LogState, StartAt};
use s3sink_ledger::{CommitNote, Fault, Offset, PartitionId, TopicEnds, TopicId};

use self::cluster::{Cluster, LOG_END, LOG_START};
pub use self::coordinator::GroupWatch;
use crate::connect::{Connection, KafkaContext, OnRebalance, faults};
use crate::wire;

const TIMEOUT: Duration = Duration::from_secs(5);

pub type Topics = BTreeMap<String, Result<TopicDescription, Fault>>;
pub type ByPartition<T> = BTreeMap<PartitionId, Result<T, Fault>>;
/// Each partition's offset and metadata, if it has any.
type Commits = ByPartition<Option<(Offset, String)>>;

#[derive(Clone, Debug, PartialEq)]
pub struct TopicDescription {
    pub id: TopicId,
    pub partitions: i32,
    pub replicas: u32,
    pub fewest_in_sync: Option<u32>,
}

#[derive(Clone)]
pub struct Lookup {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) connection: Arc<Connection>,
    pub(crate) consumer: Arc<BaseConsumer<KafkaContext>>,
    /// Each topic asks, and the answer takes a look at all of them.
    has_seen_commit: bool,
}

impl Lookup {
    /// A client that stays out of the group.
    pub fn outsider(connection: Arc<Connection>) -> Result<Self, Fault> {
        Self::new(connection, None)
    }

    pub(crate) fn new(connection: Arc<Connection>, on_rebalance: Option<OnRebalance>) -> Result<Self, Fault> {
        let mut config = connection.consumer_config();
        // Or else reading the group's offsets would wait for any transaction that commits some.
        config.set("isolation.level", "read_uncommitted").set("partition.assignment.strategy", "cooperative-sticky");
        let poll_interval_ms = connection.property("max.poll.interval.ms").unwrap_or(300_000);
        // librdkafka refuses a session that outlasts the poll interval.
        let session_ms = connection.property("session.timeout.ms").unwrap_or(45_000).min(poll_interval_ms);
        config
            .set("max.poll.interval.ms", poll_interval_ms.to_string())
            .set("session.timeout.ms", session_ms.to_string())
            .set("heartbeat.interval.ms", (session_ms / 4).clamp(1, 1_000).to_string());
        let consumer = connection.create(&config, on_rebalance, BaseConsumer::client)?;
        Ok(Self { cluster: Arc::new(Cluster::new(connection.clone())), consumer, connection, has_seen_commit: false })
    }

    /// For an outsider, which has no thread to serve its client. Partitions that do not exist are left out.
    pub fn existing_logs(&self, partitions: &[PartitionId]) -> Result<BTreeMap<PartitionId, LogState>, Fault> {
        self.existing_logs_among(|| Ok(partitions.to_vec()))
    }

    /// As [`Self::existing_logs`], for all its partitions.
    pub fn existing_logs_of(&self, topic: &Arc<str>) -> Result<BTreeMap<PartitionId, LogState>, Fault> {
        self.existing_logs_among(|| {
            let count = self.topic(&self.describe(vec![topic])?, topic)?.partitions;
            Ok((0..count).map(|index| PartitionId { topic: topic.clone(), index }).collect())
        })
    }

    fn existing_logs_among(
        &self,
        partitions: impl Fn() -> Result<Vec<PartitionId>, Fault>,
    ) -> Result<BTreeMap<PartitionId, LogState>, Fault> {
        // A broker that has just started may not know a partition yet.
        let ask = |is_last: bool| -> Result<BTreeMap<_, _>, Fault> {
            while self.consumer.poll(Duration::from_millis(1)).is_some() {}
            let is_absent = |fault: &Fault| is_last && fault.reason == Reason::UnknownTopic;
            let partitions =
                partitions().or_else(|fault| if is_absent(&fault) { Ok(Vec::new()) } else { Err(fault) })?;
            let logs = self.logs(&partitions)?.into_iter().map(|(id, log)| Ok((id, log?)));
            logs.filter(|log| !log.as_ref().is_err_and(is_absent)).collect()
        };
        ask(false).or_else(|_| ask(false)).or_else(|_| ask(true))
    }

    /// The brokers' ids, and the sink's topics. A listed topic that does not exist has an error.
    pub fn brokers_and_topics(&self) -> Result<(Vec<i32>, Topics), Fault> {
        let spec = &self.connection.spec;
        let one_topic = spec.topics.first().map(String::as_str).filter(|_| spec.topic_pattern.is_none());
        let metadata = self.consumer.fetch_metadata(one_topic, TIMEOUT);
        let metadata = metadata.map_err(|error| self.connection.explain_error("listing topics", &error))?;
        self.connection.note_answer();
        let names: Vec<&str> = if spec.topic_pattern.is_some() {
            let matcher = spec.topic_matcher().map_err(|error| Fault::new(Reason::UnknownTopic, error.to_string()))?;
            metadata.topics().iter().map(|topic| topic.name()).filter(|name| matcher.matches(name)).collect()
        } else {
            spec.topics.iter().map(String::as_str).collect()
        };
        Ok((metadata.brokers().iter().map(|broker| broker.id()).collect(), self.describe(names)?))
    }

    pub fn describe(&self, mut topics: Vec<&str>) -> Result<Topics, Fault> {
        topics.sort_unstable();
        topics.dedup();
        if topics.is_empty() {
            return Ok(Topics::new());
        }
        let describe = |topic: &MetadataResponseTopic| {
            let name = wire::name_of(topic).to_owned();
            let description = match topic.error_code {
                0 => Ok(TopicDescription {
                    id: wire::topic_id(topic.topic_id),
                    partitions: topic.partitions.len() as i32,
                    replicas: topic.partitions.iter().map(|it| it.replica_nodes.len() as u32).max().unwrap_or(0),
                    fewest_in_sync: topic.partitions.iter().map(|it| it.isr_nodes.len() as u32).min(),
                }),
                code => Err(self.connection.explain_code(&format!("describing {name}"), code)),
            };
            (name, description)
        };
        Ok(self.cluster.metadata(&topics)?.topics.iter().map(describe).collect())
    }

    /// Each log's start and end.
    pub fn ranges(&self, partitions: &[PartitionId]) -> Result<ByPartition<(Offset, Offset)>, Fault> {
        let answers = self.cluster.offsets(partitions, [LOG_START, LOG_END])?;
        let range = |id| {
            let [start, end] = self.answer_for(&answers, id)?;
            Ok((self.bound(start, id)?, self.bound(end, id)?))
        };
        Ok(partitions.iter().map(|id| (id.clone(), range(id))).collect())
    }

    /// The id is read before and after, so that the offsets cannot be those of another topic of the same name.
    pub fn logs(&self, partitions: &[PartitionId]) -> Result<ByPartition<LogState>, Fault> {
        let describe = || self.describe(partitions.iter().map(|id| &*id.topic).collect());
        let before = describe()?;
        let exists = |id: &&PartitionId| self.topic(&before, &id.topic).is_ok_and(|topic| id.index < topic.partitions);
        let existing: Vec<_> = partitions.iter().filter(exists).cloned().collect();
        let (committed, ranges) = (self.committed(&existing)?, self.ranges(&existing)?);
        let after = describe()?;
        let state = |id: &PartitionId| {
            let topic_id = self.topic(&before, &id.topic)?.id;
            if self.topic(&after, &id.topic)?.id != topic_id {
                return Err(self.connection.explain(&format!("reading {id}"), RDKafkaErrorCode::InconsistentTopicId));
            }
            let (start, end) = self.answer_for(&ranges, id)?;
            Ok(LogState { topic_id, start, end, committed: self.answer_for(&committed, id)? })
        };
        Ok(partitions.iter().map(|id| (id.clone(), state(id))).collect())
    }

    /// One answer for each topic and its partitions. As for [`Self::logs`], the id is read before and after.
    pub fn high_watermarks(
        &self,
        topics: &[(Arc<str>, Vec<i32>)],
    ) -> Result<Vec<Result<HighWatermarks, Fault>>, Fault> {
        let ids = |(topic, indexes): &(Arc<str>, Vec<i32>)| {
            Vec::from_iter(indexes.iter().map(|&index| PartitionId { topic: topic.clone(), index }))
        };
        let describe = || self.describe(topics.iter().map(|(topic, _)| &**topic).collect());
        let before = describe()?;
        let ends = self.cluster.offsets(&Vec::from_iter(topics.iter().flat_map(ids)), [LOG_END])?;
        let after = describe()?;
        let answer = |question: &(Arc<str>, Vec<i32>)| {
            let (name, topic) = (&question.0, self.topic(&after, &question.0)?);
            if self.topic(&before, name)?.id != topic.id {
                return Err(self.connection.explain(&format!("reading {name}"), RDKafkaErrorCode::InconsistentTopicId));
            }
            let end = |id: PartitionId| Ok((id.index, self.bound(self.answer_for(&ends, &id)?[0], &id)?));
            let answers: Vec<Result<_, Fault>> = ids(question).into_iter().map(end).collect();
            if let Some(fault) = answers.iter().find_map(|answer| answer.as_ref().err()) {
                tracing::warn!(%fault, "the watermark waits for the end of a log");
            }
            let ends = answers.into_iter().flatten().collect();
            Ok(HighWatermarks { topic_id: topic.id, ends, partitions: topic.partitions })
        };
        Ok(topics.iter().map(answer).collect())
    }

    /// Where `kafka.start` puts each partition of a topic. One that is left out begins at its first record.
    pub fn start(&mut self, topic: &str, at: StartAt) -> Result<BTreeMap<i32, Offset>, Fault> {
        let StartAt::Time(ms) = at else { return self.require_commits().map(|()| BTreeMap::new()) };
        let partitions = all_partitions(topic, &self.topic(&self.describe(vec![topic])?, topic)?);
        // The ends first: a record that arrives in between must not be skipped.
        let answers = self.cluster.offsets(&partitions, [LOG_END, ms.max(0)])?;
        let offset = |id| self.answer_for(&answers, id).and_then(|[end, found]| self.bound(found.or(end), id));
        partitions.iter().map(|id| Ok((id.index, offset(id)?))).collect()
    }

    /// The ends of the topics that exist at the sink's first start.
    ///
    /// A sink that an earlier release began has had that start already. A topic for which it has no commit came later.
    pub fn first_ends(&self) -> Result<BTreeMap<String, TopicEnds>, Fault> {
        let (topics, partitions) = self.all_partitions()?;
        let ends = self.cluster.offsets(&partitions, [LOG_END])?;
        let commits = self.committed_before_joining(&partitions)?;
        let (mut logs, mut begun, mut has_run) = (BTreeMap::new(), BTreeSet::new(), false);
        for id in &partitions {
            let topic_id = self.topic(&topics, &id.topic)?.id;
            let log = logs.entry(id.topic.to_string()).or_insert(TopicEnds { topic_id, ends: BTreeMap::new() });
            log.ends.insert(id.index, self.bound(self.answer_for(&ends, id)?[0], id)?);
            if let Some((_, metadata)) = self.answer_for(&commits, id)? {
                has_run |= CommitNote::parse(&metadata).is_some_and(|note| note.ledger.is_none());
                begun.insert(&*id.topic);
            }
        }
        logs.retain(|name, _| !has_run || begun.contains(name.as_str()));
        for (name, topic) in &topics {
            if topic.as_ref().is_err_and(|fault| fault.reason != Reason::UnknownTopic) {
                logs.insert(
                    name.clone(),
                    TopicEnds { topic_id: TopicId(TopicId::UNKNOWN.into()), ends: BTreeMap::new() },
                );
            }
        }
        Ok(logs)
    }

    pub fn members(&self, group_id: &str) -> Result<usize, Fault> {
        let (brokers, _) = self.brokers_and_topics()?;
        Ok(GroupWatch::default().members(group_id, &self.connection, &self.consumer, &brokers)?.len())
    }

    /// The sink's topics, and the partitions of those that exist.
    pub fn all_partitions(&self) -> Result<(Topics, Vec<PartitionId>), Fault> {
        let (_, topics) = self.brokers_and_topics()?;
        let mut partitions = Vec::new();
        for (name, topic) in &topics {
            match topic {
                Ok(topic) => partitions.extend(all_partitions(name, topic)),
                Err(fault) if faults::is_passing(fault) => return Err(fault.clone()),
                Err(_) => {}
            }
        }
        Ok((topics, partitions))
    }

    fn require_commits(&mut self) -> Result<(), Fault> {
        if self.has_seen_commit {
            return Ok(());
        }
        for commit in self.committed_before_joining(&self.all_partitions()?.1)?.into_values() {
            if commit?.is_some() {
                self.has_seen_commit = true;
                return Ok(());
            }
        }
        let message = format!(
            "kafka.start.from is Committed, but the group {:?} has no offset for these topics; \
             check kafka.groupId, or choose another start",
            self.connection.group_id
        );
        Err(Fault::new(Reason::NoCommittedOffset, message))
    }

    pub fn commit(&self, commits: &[Commit]) -> Result<(), Fault> {
        let attempt = || {
            let mut list = TopicPartitionList::new();
            for commit in commits {
                let mut element = list.add_partition(&commit.partition.topic, commit.partition.index);
                element.set_offset(KafkaOffset::Offset(commit.offset.0))?;
                element.set_metadata(&commit.metadata);
            }
            self.consumer.commit(&list, CommitMode::Sync)
        };
        attempt().map_err(|error| {
            // Kafka's answer for each partition is not to be had, so a denied topic is named with the others.
            let topics = BTreeSet::from_iter(commits.iter().map(|commit| &*commit.partition.topic));
            let more = if topics.len() > 3 { " and others" } else { "" };
            let doing =
                format!("committing offsets of {}{more}", Vec::from_iter(topics.into_iter().take(3)).join(", "));
            self.connection.explain_error(&doing, &error)
        })
    }

    /// A member's question would wait behind its request to join, which lasts as long as the rebalance.
    fn committed_before_joining(&self, partitions: &[PartitionId]) -> Result<Commits, Fault> {
        Self::outsider(self.connection.clone())?.committed(partitions)
    }

    fn committed(&self, partitions: &[PartitionId]) -> Result<Commits, Fault> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        let explain = |error| self.connection.explain_error("reading committed offsets", &error);
        let mut list = TopicPartitionList::new();
        for id in BTreeSet::from_iter(partitions) {
            list.add_partition(&id.topic, id.index);
        }
        let answer = |element: &TopicPartitionListElem<'_>| {
            // Another program's metadata need not be UTF-8, on which the crate panics.
            let metadata = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| element.metadata().to_owned()));
            let commit = absolute(element).map(|offset| (offset, metadata.unwrap_or_default()));
            let id = PartitionId { topic: element.topic().into(), index: element.partition() };
            (id, element.error().map(|()| commit).map_err(explain))
        };
        Ok(self.consumer.committed_offsets(list, 2 * TIMEOUT).map_err(explain)?.elements().iter().map(answer).collect())
    }

    /// A log always has a start and an end, so an answer without one is a fault.
    fn bound(&self, answer: Option<Offset>, id: &PartitionId) -> Result<Offset, Fault> {
        answer.ok_or_else(|| {
            self.connection.explain(&format!("listing offsets of {id}"), RDKafkaErrorCode::OffsetNotAvailable)
        })
    }

    pub fn topic(&self, topics: &Topics, name: &str) -> Result<TopicDescription, Fault> {
        let missing = || Err(self.connection.explain(&format!("describing {name}"), RDKafkaErrorCode::UnknownTopic));
        topics.get(name).cloned().unwrap_or_else(missing)
    }

    pub fn answer_for<T: Clone>(&self, answers: &ByPartition<T>, id: &PartitionId) -> Result<T, Fault> {
        let missing = || Err(self.connection.explain(&format!("reading {id}"), RDKafkaErrorCode::UnknownPartition));
        answers.get(id).cloned().unwrap_or_else(missing)
    }
}

fn absolute(element: &TopicPartitionListElem<'_>) -> Option<Offset> {
    if let KafkaOffset::Offset(offset) = element.offset() { Some(Offset(offset)) } else { None }
}

fn all_partitions(name: &str, topic: &TopicDescription) -> Vec<PartitionId> {
    let name: Arc<str> = name.into();
    (0..topic.partitions).map(|index| PartitionId { topic: name.clone(), index }).collect()
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;
    use s3sink_api::S3Sink;
    use s3sink_credentials::Secrets;

    use super::*;

    #[tokio::test]
    async fn an_answer_without_an_offset_is_asked_again_and_never_taken_for_zero() {
        let cluster = MockCluster::new(1).unwrap();
        let kafka = serde_json::json!({"bootstrapServers": [cluster.bootstrap_servers()], "topics": ["orders"]});
        let spec = serde_json::from_value(serde_json::json!({"kafka": kafka, "s3": {"bucket": "lake"}})).unwrap();
        let connection = Connection::new(&S3Sink::new("orders", spec), &Secrets::default()).await.unwrap();
        let id = PartitionId { topic: "orders".into(), index: 0 };
        let end = Lookup::outsider(connection).unwrap().bound(None, &id);
        assert!(end.is_err_and(|fault| faults::is_passing(&fault) && fault.message.contains("orders-0")));
    }
}
