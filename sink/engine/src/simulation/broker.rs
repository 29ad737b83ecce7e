//! Kafka's answers to a worker's requests.

use std::collections::BTreeMap;

use s3sink_api::report::Reason;
use s3sink_ledger::{Fault, Offset, TopicEnds};

use super::audit::Violation;
use super::kafka::{Kafka, Topic};
use super::network::Answer;
use super::plan::one_in;
use super::sink::GroupOffset;
use super::world::World;
use crate::{HighWatermarks, KafkaRequest, LogState, StartAt};

impl World {
    pub fn ask_kafka(&mut self, sink: usize, request: &KafkaRequest) -> Result<Answer, Violation> {
        let reply = match request {
            KafkaRequest::Log(partition, responder) => self.kafka.log_of(partition).map(|log| {
                let (log, offset) = (&self.kafka.logs[log], self.sinks[sink].offsets.get(partition));
                responder.reply(LogState {
                    topic_id: log.topic_id.clone(),
                    start: Offset(log.start),
                    end: Offset(log.end()),
                    committed: offset.map(|it| (Offset(it.offset), it.metadata.clone())),
                })
            }),
            KafkaRequest::TopicId(name, responder) => {
                self.kafka.topic(name).map(|topic| responder.reply(topic.id.clone()))
            }
            KafkaRequest::Start(name, StartAt::Time(ms), responder) => {
                self.kafka.topic(name).map(|topic| responder.reply(offsets_at(&self.kafka, topic, *ms)))
            }
            KafkaRequest::Start(_, StartAt::Committed, responder) => match self.sinks[sink].has_offsets(&self.kafka) {
                true => Some(responder.reply(BTreeMap::new())),
                false => return Ok(Err(Fault::new(Reason::NoCommittedOffset, "the group has no offsets"))),
            },
            KafkaRequest::Ends(responder) => {
                let selected = self.kafka.topics[..self.sinks[sink].topics].iter().filter(|it| !it.logs.is_empty());
                let ends =
                    |it: &Topic| TopicEnds { topic_id: it.id.clone(), ends: offsets_at(&self.kafka, it, i64::MAX) };
                Some(responder.reply(selected.map(|topic| (topic.name.to_string(), ends(topic))).collect()))
            }
            KafkaRequest::Members(group, responder) => {
                let members = self.workers.iter().filter(|worker| *self.sinks[worker.sink].group == **group);
                Some(responder.reply(members.count()))
            }
            KafkaRequest::HighWatermarks(name, indexes, responder) => self.kafka.topic(name).map(|topic| {
                let end = |&index: &i32| Some((index, Offset(self.kafka.logs[*topic.logs.get(index as usize)?].end())));
                let answered = indexes.iter().filter(|_| !self.is_stormy || !one_in(&mut self.random, 10));
                let (topic_id, ends) = (topic.id.clone(), answered.filter_map(end).collect());
                responder.reply(HighWatermarks { topic_id, ends, partitions: topic.logs.len() as i32 })
            }),
            // Kafka's fencing is left out: any worker may commit anything at any time.
            KafkaRequest::Commit(commit, responder) => {
                let settles = Some(self.check_commit(commit)?);
                self.kafka.log_of(&commit.partition).map(|_| {
                    let offset = GroupOffset { offset: commit.offset.0, metadata: commit.metadata.clone(), settles };
                    self.sinks[sink].offsets.insert(commit.partition.clone(), offset);
                    responder.reply(())
                })
            }
            KafkaRequest::Forward(letters, responder) => {
                let keys = letters.records.records().filter_map(|record| str::from_utf8(record.key?).ok());
                self.audit.forwarded.extend(keys.filter_map(|key| key.parse::<usize>().ok()));
                Some(responder.reply(()))
            }
        };
        Ok(reply.ok_or_else(|| Fault::new(Reason::UnknownTopic, "there is no such topic or partition")))
    }
}

fn offsets_at(kafka: &Kafka, topic: &Topic, ms: i64) -> BTreeMap<i32, Offset> {
    kafka.offsets_at(topic, ms).into_iter().map(|(index, offset)| (index, Offset(offset))).collect()
}
