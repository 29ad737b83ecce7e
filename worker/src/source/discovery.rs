//! Keeps looking at Kafka: which topics there are, who is in the group, and where the logs end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use s3sink_api::report::{Reason, TopicReport};

use super::member::Shared;
use super::native::TopicDescription;
use super::{Lookup, Member};
use crate::engine::Event;
use crate::fault::Fault;
use crate::lock;
use crate::runtime::{Mailbox, Message, spawn};
use crate::status::{Board, Trouble};

const PAUSE: Duration = Duration::from_secs(3);
const PAUSE_IN_TROUBLE: Duration = Duration::from_secs(1);
/// Every broker may have moved, and new clients begin at the bootstrap servers again.
const START_OVER_AFTER: Duration = Duration::from_secs(60);

pub struct Discovery {
    lookup: Lookup,
    member: Arc<Shared>,
    mailbox: Mailbox,
    board: Arc<Board>,
    connection_trouble: Trouble,
    topic_trouble: Trouble,
    group_trouble: Trouble,
    /// When a look last succeeded. Until one has, a list of brokers will do: it displaces the bootstrap servers.
    answered_at: Option<Instant>,
    has_looked: bool,
}

impl Discovery {
    /// Runs until the member leaves.
    pub fn start(member: &Member, mailbox: Mailbox, board: Arc<Board>) {
        let mut discovery = Self {
            lookup: member.lookup.clone(),
            member: member.shared(),
            mailbox,
            connection_trouble: board.trouble(),
            topic_trouble: board.trouble(),
            group_trouble: board.trouble(),
            board,
            answered_at: None,
            has_looked: false,
        };
        spawn("kafka-discovery", move || {
            let mut failures = 0;
            while !discovery.member.is_leaving.load(Ordering::Relaxed) {
                match discovery.look() {
                    Ok(()) => {
                        (failures, discovery.answered_at, discovery.has_looked) = (0, Some(Instant::now()), true);
                        discovery.connection_trouble.clear();
                    }
                    // One failure is a coordinator that moved or a broker that restarts.
                    Err(fault) if failures == 0 && fault.reason == Reason::KafkaError => failures += 1,
                    Err(fault) => discovery.connection_trouble.raise(&fault),
                }
                if discovery.answered_at.take_if(|at| at.elapsed() > START_OVER_AFTER).is_some() {
                    discovery.mailbox.send(Message::Broken("the known brokers have not answered for a minute".into()));
                }
                let is_subscribed = !lock(&discovery.member.topics).is_empty();
                std::thread::sleep(if is_subscribed { PAUSE } else { PAUSE_IN_TROUBLE });
            }
        });
    }

    fn look(&mut self) -> Result<(), Fault> {
        let (brokers, topics) = self.lookup.survey()?;
        if !self.has_looked {
            self.answered_at = Some(Instant::now());
        }
        self.mailbox.send(Message::Brokers(brokers.len()));
        let existing = || topics.iter().filter_map(|(name, topic)| Some((name, topic.as_ref().ok()?)));
        for (name, topic) in existing() {
            self.mailbox.send(Message::Event(Event::TopicSeen(name.as_str().into(), topic.id.clone())));
        }
        let reports = existing().map(|(name, &TopicDescription { partitions, replicas, fewest_in_sync, .. })| {
            (name.clone(), TopicReport { partitions, replicas, fewest_in_sync, ..TopicReport::default() })
        });
        let partitions = existing().map(|(_, topic)| i64::from(topic.partitions)).sum();
        self.lookup.connection.probe.set_size(topics.len(), partitions);
        self.board.set_topics(reports.collect());
        match (topics.values().find_map(|topic| topic.as_ref().err()), &self.lookup.connection.spec.topic_pattern) {
            (Some(fault), _) => self.topic_trouble.raise(fault),
            (None, Some(pattern)) if topics.is_empty() => {
                let message = format!(
                    "no topic that this user may see matches {pattern:?}; create one, or correct spec.kafka.topicPattern"
                );
                self.topic_trouble.raise(&Fault::new(Reason::UnknownTopic, message));
            }
            (None, _) => self.topic_trouble.clear(),
        }

        let stranger = self.member.group.stranger(&self.lookup.connection, &self.lookup.consumer, &brokers)?;
        self.board.set_ready();
        if let Some(client_id) = stranger {
            lock(&self.member.topics).clear();
            let message = format!(
                "the group {:?} has a member that is not this sink's (client id {client_id:?}); \
                 stop it, or give this sink another kafka.groupId",
                self.lookup.connection.group_id
            );
            self.group_trouble.raise(&Fault::new(Reason::ForeignGroupMember, message));
            return Ok(());
        }
        self.group_trouble.clear();
        *lock(&self.member.topics) = existing().map(|(name, _)| name.clone()).collect();

        // A partition without a leader need not hold up the rest.
        if let Ok(ranges) = self.lookup.ranges(&self.board.owned()) {
            let ranges: BTreeMap<_, _> = ranges.into_iter().filter_map(|(id, range)| Some((id, range.ok()?))).collect();
            self.mailbox.send(Message::Ends(ranges.iter().map(|(id, &(_, end))| (id.clone(), end)).collect()));
            self.board.set_ranges(ranges);
        }
        Ok(())
    }
}
