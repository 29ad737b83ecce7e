//! Keeps looking at Kafka: which topics there are, who is in the group, and where the logs end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use s3sink_api::report::{Reason, TopicReport};
use s3sink_engine::Event;
use s3sink_ledger::Fault;

use super::consumer::{GroupConsumer, Membership};
use crate::admin::{Lookup, TopicDescription, Topics};
use crate::connect::faults;
use crate::events::{EventSender, KafkaEvent};
use crate::observer::{KafkaObserver, ProblemSlot};
use crate::thread::spawn;

const PAUSE: Duration = Duration::from_secs(3);
const PAUSE_UNSUBSCRIBED: Duration = Duration::from_secs(1);
/// In one look of this many, a second broker is asked for the leaders.
const SECOND_OPINION_LOOKS: usize = 4;
/// Every broker may have moved, and new clients begin at the bootstrap servers again.
const START_OVER_AFTER: Duration = Duration::from_secs(60);
/// A broker that has just started may not know a topic yet.
const GONE_AFTER_LOOKS: u32 = 3;

pub struct Discovery {
    lookup: Lookup,
    membership: Arc<Membership>,
    events: EventSender,
    observer: Arc<dyn KafkaObserver>,
    connection_problem: Box<dyn ProblemSlot>,
    topic_problem: Box<dyn ProblemSlot>,
    group_problem: Box<dyn ProblemSlot>,
    /// When a look last succeeded. Until one has, a list of brokers will do: it displaces the bootstrap servers.
    answered_at: Option<Instant>,
    looks: usize,
    /// The topics that have been seen, and for how many looks in a row each has been missing.
    known: BTreeMap<String, u32>,
    partition_counts: BTreeMap<String, i32>,
}

impl Discovery {
    /// Runs until the consumer leaves its group.
    pub fn start(consumer: &GroupConsumer, events: EventSender, observer: Arc<dyn KafkaObserver>) {
        let mut discovery = Self {
            lookup: consumer.lookup.clone(),
            membership: consumer.membership(),
            events,
            connection_problem: observer.clone().new_problem_slot(),
            topic_problem: observer.clone().new_problem_slot(),
            group_problem: observer.clone().new_problem_slot(),
            observer,
            answered_at: None,
            looks: 0,
            known: BTreeMap::new(),
            partition_counts: BTreeMap::new(),
        };
        spawn("kafka-discovery", move || {
            let mut failures = 0;
            while !discovery.membership.is_leaving.load(Ordering::Relaxed) {
                match discovery.look() {
                    Ok(()) => {
                        failures = 0;
                        discovery.answered_at = Some(Instant::now());
                        discovery.looks += 1;
                        discovery.connection_problem.clear();
                    }
                    // One failure is a coordinator that moved or a broker that restarts.
                    Err(fault) if failures == 0 && fault.reason == Reason::KafkaError => failures += 1,
                    Err(fault) => {
                        discovery.connection_problem.raise(&fault);
                        // Ends that are out of date would show a lag of 0.
                        discovery.observer.set_ranges(BTreeMap::new());
                    }
                }
                if discovery.answered_at.is_some_and(|at| at.elapsed() > START_OVER_AFTER) {
                    discovery.answered_at = None;
                    discovery
                        .events
                        .send(KafkaEvent::Broken("the known brokers have not answered for a minute".into()));
                }
                let is_subscribed = !discovery.membership.topics.lock().is_empty();
                std::thread::sleep(if is_subscribed { PAUSE } else { PAUSE_UNSUBSCRIBED });
            }
        });
    }

    fn notice_deleted(&mut self, topics: &Topics) {
        self.known.retain(|name, missing| {
            let is_unknown = |fault: &Fault| fault.reason == Reason::UnknownTopic;
            *missing += u32::from(topics.get(name).is_none_or(|topic| topic.as_ref().is_err_and(is_unknown)));
            if *missing == GONE_AFTER_LOOKS {
                // A pattern also misses a topic that the user may no longer see.
                match self.lookup.describe(vec![name]).and_then(|topics| self.lookup.topic(&topics, name)) {
                    Err(fault) if is_unknown(&fault) => {
                        self.events.send(KafkaEvent::Engine(Event::TopicGone(name.as_str().into())));
                    }
                    Err(fault) if faults::is_passing(&fault) => *missing -= 1,
                    _ => {}
                }
            }
            *missing < GONE_AFTER_LOOKS
        });
        self.known.extend(topics.iter().filter(|(_, topic)| topic.is_ok()).map(|(name, _)| (name.clone(), 0)));
    }

    /// Only a shortcut: librdkafka finds new partitions by itself, some seconds later.
    fn notice_grown(&mut self, counts: BTreeMap<String, i32>) {
        let before = std::mem::replace(&mut self.partition_counts, counts);
        let has_grown = |(name, count): &(&String, &i32)| before.get(*name).is_some_and(|before| before < count);
        if let Some((name, _)) = self.partition_counts.iter().find(has_grown)
            && self.lookup.consumer.fetch_metadata(Some(name), PAUSE).is_ok()
        {
            self.membership.has_grown.store(true, Ordering::Relaxed);
        }
    }

    fn look(&mut self) -> Result<(), Fault> {
        let (brokers, topics) = self.lookup.brokers_and_topics()?;
        if self.looks == 0 {
            self.answered_at = Some(Instant::now());
        }
        let existing = || topics.iter().filter_map(|(name, topic)| Some((name, topic.as_ref().ok()?)));
        let ids = existing().map(|(name, topic)| (name.as_str().into(), topic.id.clone()));
        self.events.send(KafkaEvent::Engine(Event::TopicsSeen(ids.collect())));
        self.notice_deleted(&topics);
        let reports = existing().map(|(name, &TopicDescription { partitions, replicas, fewest_in_sync, .. })| {
            (name.clone(), TopicReport { partitions, replicas, fewest_in_sync, ..TopicReport::default() })
        });
        self.observer.set_topics(reports.collect());
        match (topics.values().find_map(|topic| topic.as_ref().err()), &self.lookup.connection.spec.topic_pattern) {
            (Some(fault), _) => self.topic_problem.raise(fault),
            (None, Some(pattern)) if topics.is_empty() => {
                let message = format!(
                    "no topic that this user may see matches {pattern:?}; create one, or correct spec.kafka.topicPattern"
                );
                self.topic_problem.raise(&Fault::new(Reason::UnknownTopic, message));
            }
            (None, _) => self.topic_problem.clear(),
        }

        let foreign_member =
            self.membership.group.foreign_member(&self.lookup.connection, &self.lookup.consumer, &brokers)?;
        self.observer.set_reached_kafka();
        if let Some(client_id) = foreign_member {
            self.membership.topics.lock().clear();
            let message = format!(
                "the group {:?} has a member that is not this sink's (client id {client_id:?}); \
                 stop it, or give this sink another kafka.groupId",
                self.lookup.connection.group_id
            );
            self.group_problem.raise(&Fault::new(Reason::ForeignGroupMember, message));
            return Ok(());
        }
        self.group_problem.clear();
        *self.membership.topics.lock() = existing().map(|(name, _)| name.clone()).collect();
        self.notice_grown(existing().map(|(name, topic)| (name.clone(), topic.partitions)).collect());

        // A partition whose leader does not answer is left out, so that its lag is unknown. The reader says why.
        let ranges = self.lookup.ranges(&self.observer.owned())?;
        let ranges: BTreeMap<_, _> = ranges.into_iter().filter_map(|(id, range)| Some((id, range.ok()?))).collect();
        let ends = ranges.iter().map(|(id, &(_, end))| (id.clone(), end)).collect();
        self.events.send(KafkaEvent::Engine(Event::LogEnds(ends)));
        self.observer.set_ranges(ranges.into_iter().map(|(id, (start, end))| (id, (start.0, end.0))).collect());
        if (self.looks + 1).is_multiple_of(SECOND_OPINION_LOOKS) {
            let names: Vec<_> = topics.keys().map(String::as_str).collect();
            let partitions = existing().map(|(_, topic)| topic.partitions as usize).sum();
            self.lookup.cluster.hear_other_broker(&names, partitions, self.looks / SECOND_OPINION_LOOKS);
        }
        Ok(())
    }
}
