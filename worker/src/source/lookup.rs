//! Blocking questions to Kafka, each about many topics or partitions at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Offset, TopicPartitionList};
use s3sink_api::report::Reason;
use s3sink_api::spec::StartFrom;

use super::client::{Connection, Context, OnRebalance};
use super::native::{self, TopicDescription};
use crate::engine::{Commit, LogState, PartitionId};
use crate::fault::Fault;

const TIMEOUT: Duration = Duration::from_secs(5);

pub type Topics = BTreeMap<String, Result<TopicDescription, Fault>>;
pub type ByPartition<T> = BTreeMap<PartitionId, Result<T, Fault>>;

#[derive(Clone)]
pub struct Lookup {
    pub(super) connection: Arc<Connection>,
    pub(super) consumer: Arc<BaseConsumer<Context>>,
}

impl Lookup {
    /// A client that stays out of the group.
    pub fn outsider(connection: Arc<Connection>) -> Result<Self, Fault> {
        Self::new(connection, None)
    }

    pub(super) fn new(connection: Arc<Connection>, on_rebalance: Option<OnRebalance>) -> Result<Self, Fault> {
        let mut config = connection.consumer_config();
        // So that a log's end is its high watermark, as lag tools show it.
        config.set("isolation.level", "read_uncommitted").set("partition.assignment.strategy", "cooperative-sticky");
        let poll_interval_ms = connection.property("max.poll.interval.ms").unwrap_or(300_000);
        // librdkafka refuses a session that outlasts the poll interval.
        let session_ms = connection.property("session.timeout.ms").unwrap_or(45_000).min(poll_interval_ms);
        config
            .set("max.poll.interval.ms", poll_interval_ms.to_string())
            .set("session.timeout.ms", session_ms.to_string())
            .set("heartbeat.interval.ms", (session_ms / 4).clamp(1, 1_000).to_string());
        Ok(Self { consumer: Arc::new(connection.create(&config, on_rebalance)?), connection })
    }

    /// For an outsider, which has no thread to serve its client. `None`: the partition does not exist.
    pub fn log(&self, partition: &PartitionId) -> Result<Option<LogState>, Fault> {
        let ask = || {
            while self.consumer.poll(Duration::from_millis(1)).is_some() {}
            self.entry(&self.logs(std::slice::from_ref(partition))?, partition)
        };
        match ask().or_else(|_| ask()).or_else(|_| ask()) {
            Err(fault) if fault.reason == Reason::UnknownTopic => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// The brokers' ids, and the sink's topics. A listed topic that does not exist has an error.
    pub fn survey(&self) -> Result<(Vec<i32>, Topics), Fault> {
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
        let described = native::describe_topics(self.consumer.client(), &topics, TIMEOUT);
        let described = described.map_err(|code| self.connection.explain("describing topics", code))?;
        let explain = |(name, description): (String, Result<_, _>)| {
            let description = description.map_err(|code| self.connection.explain(&format!("describing {name}"), code));
            (name, description)
        };
        Ok(described.into_iter().map(explain).collect())
    }

    /// Each log's start and end.
    pub fn ranges(&self, partitions: &[PartitionId]) -> Result<ByPartition<(i64, i64)>, Fault> {
        let starts = self.offsets(partitions, Offset::Beginning)?;
        let ends = self.offsets(partitions, Offset::End)?;
        let range = |id| Ok((self.entry(&starts, id)?.unwrap_or(0), self.entry(&ends, id)?.unwrap_or(0)));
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
            let (start, end) = self.entry(&ranges, id)?;
            Ok(LogState { topic_id, start, end, committed: self.entry(&committed, id)? })
        };
        Ok(partitions.iter().map(|id| (id.clone(), state(id))).collect())
    }

    /// Where `kafka.start` puts each partition of a topic. One that is left out begins at its first record.
    pub fn start(&self, topic: &str) -> Result<BTreeMap<i32, i64>, Fault> {
        let start = &self.connection.spec.start;
        let wanted = match (start.from, start.at) {
            (StartFrom::Earliest, _) => return Ok(BTreeMap::new()),
            (StartFrom::Committed, _) => return self.require_commits().map(|()| BTreeMap::new()),
            (StartFrom::Timestamp, Some(at)) => Offset::Offset(at.as_millisecond().max(0)),
            (StartFrom::Latest | StartFrom::Timestamp, _) => Offset::End,
        };
        let partitions = all_partitions(topic, &self.topic(&self.describe(vec![topic])?, topic)?);
        // The ends first: a record that arrives in between must not be skipped.
        let (ends, found) = (self.offsets(&partitions, Offset::End)?, self.offsets(&partitions, wanted)?);
        let offset = |id| Ok(self.entry(&found, id)?.or(self.entry(&ends, id)?).unwrap_or(0));
        partitions.iter().map(|id| Ok((id.index, offset(id)?))).collect()
    }

    fn require_commits(&self) -> Result<(), Fault> {
        let (_, topics) = self.survey()?;
        let existing = topics.iter().filter_map(|(name, topic)| Some(all_partitions(name, topic.as_ref().ok()?)));
        for commit in self.committed(&existing.flatten().collect::<Vec<_>>())?.into_values() {
            if commit?.is_some() {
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
                element.set_offset(Offset::Offset(commit.offset))?;
                element.set_metadata(&commit.metadata);
            }
            self.consumer.commit(&list, CommitMode::Sync)
        };
        attempt().map_err(|error| {
            // Kafka's answer for each partition is not to be had, so a denied topic is named with the others.
            let topics = std::collections::BTreeSet::from_iter(commits.iter().map(|commit| &*commit.partition.topic));
            let more = if topics.len() > 3 { " and others" } else { "" };
            let doing =
                format!("committing offsets of {}{more}", Vec::from_iter(topics.into_iter().take(3)).join(", "));
            self.connection.explain_error(&doing, &error)
        })
    }

    fn committed(&self, partitions: &[PartitionId]) -> Result<ByPartition<Option<(i64, String)>>, Fault> {
        let ask = |list| self.consumer.committed_offsets(list, 2 * TIMEOUT);
        self.ask(partitions, Offset::Invalid, "reading committed offsets", ask, |element| {
            // Another program's metadata need not be UTF-8, on which the crate panics.
            let metadata = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| element.metadata().to_owned()));
            Some((absolute(element)?, metadata.unwrap_or_default()))
        })
    }

    /// `at` is the beginning, the end, or a time.
    fn offsets(&self, partitions: &[PartitionId], at: Offset) -> Result<ByPartition<Option<i64>>, Fault> {
        self.ask(partitions, at, "listing offsets", |list| self.consumer.offsets_for_times(list, TIMEOUT), absolute)
    }

    fn ask<T>(
        &self,
        partitions: &[PartitionId],
        offset: Offset,
        doing: &str,
        ask: impl FnOnce(TopicPartitionList) -> Result<TopicPartitionList, KafkaError>,
        read: impl Fn(&TopicPartitionListElem<'_>) -> T,
    ) -> Result<ByPartition<T>, Fault> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        let explain = |error| self.connection.explain_error(doing, &error);
        let mut list = TopicPartitionList::new();
        for id in partitions.iter().collect::<std::collections::BTreeSet<_>>() {
            list.add_partition_offset(&id.topic, id.index, offset).map_err(explain)?;
        }
        let answer = |element: &TopicPartitionListElem<'_>| {
            let id = PartitionId { topic: element.topic().into(), index: element.partition() };
            (id, element.error().map(|()| read(element)).map_err(explain))
        };
        Ok(ask(list).map_err(explain)?.elements().iter().map(answer).collect())
    }

    pub fn topic(&self, topics: &Topics, name: &str) -> Result<TopicDescription, Fault> {
        let missing = || Err(self.connection.explain(&format!("describing {name}"), RDKafkaErrorCode::UnknownTopic));
        topics.get(name).cloned().unwrap_or_else(missing)
    }

    pub fn entry<T: Clone>(&self, answers: &ByPartition<T>, id: &PartitionId) -> Result<T, Fault> {
        let missing = || Err(self.connection.explain(&format!("reading {id}"), RDKafkaErrorCode::UnknownPartition));
        answers.get(id).cloned().unwrap_or_else(missing)
    }
}

fn absolute(element: &TopicPartitionListElem<'_>) -> Option<i64> {
    if let Offset::Offset(offset) = element.offset() { Some(offset) } else { None }
}

fn all_partitions(name: &str, topic: &TopicDescription) -> Vec<PartitionId> {
    let name: Arc<str> = name.into();
    (0..topic.partitions).map(|index| PartitionId { topic: name.clone(), index }).collect()
}
