//! A consumer group, seen from outside as Kafka's tools see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::env::block_on;
use crate::topic::{REQUEST_TIMEOUT, client_config};
use crate::{Topic, wait};

pub struct Group {
    id: String,
    config: ClientConfig,
    /// Never subscribes, so it is no member.
    observer: BaseConsumer,
}

impl Group {
    pub fn new(bootstrap: &str, id: &str) -> Self {
        let mut config = client_config(bootstrap);
        config.set("group.id", id).set("enable.auto.commit", "false");
        Self { id: id.to_owned(), observer: config.create().expect("create a consumer"), config }
    }

    /// The committed offset of each partition.
    pub fn committed(&self, topic: &Topic) -> Vec<Option<i64>> {
        let list = self.commits(topic);
        let mut offsets = vec![None; list.count()];
        for element in list.elements() {
            if let Offset::Offset(offset) = element.offset() {
                offsets[element.partition() as usize] = Some(offset);
            }
        }
        offsets
    }

    /// Costs the broker far less than asking for all of a large topic.
    pub fn committed_of_first(&self, topic: &Topic) -> Option<i64> {
        let mut first = TopicPartitionList::new();
        first.add_partition(&topic.name, 0);
        let list =
            wait::until_ok("the committed offset", || self.observer.committed_offsets(first.clone(), REQUEST_TIMEOUT));
        list.elements()[0].offset().to_raw().filter(|&offset| offset >= 0)
    }

    /// Waits until exactly these offsets are committed, one for each partition. No commit counts as 0.
    #[track_caller]
    pub fn wait_committed(&self, topic: &Topic, offsets: &[i64]) {
        self.wait_committed_within(wait::LIMIT, topic, offsets);
    }

    #[track_caller]
    pub fn wait_committed_within(&self, limit: Duration, topic: &Topic, offsets: &[i64]) {
        wait::within(limit, &format!("{} to commit {}", self.id, topic.name), || {
            let behind: Vec<_> = (self.committed(topic).into_iter().zip(offsets).enumerate())
                .filter(|(_, (committed, wanted))| committed.unwrap_or(0) != **wanted)
                .map(|(partition, (committed, wanted))| format!("partition {partition} at {committed:?}, not {wanted}"))
                .take(10)
                .collect();
            if behind.is_empty() { Ok(()) } else { Err(behind.join("; ")) }
        });
    }

    /// Sets an offset as `kafka-consumer-groups --reset-offsets` does. Waits for the group to be empty.
    pub fn reset(&self, topic: &Topic, partition: i32, offset: i64) {
        self.commit(topic, partition, offset, "");
    }

    /// Commits with `note` as the metadata. Waits for the group to be empty.
    pub fn commit(&self, topic: &Topic, partition: i32, offset: i64, note: &str) {
        let mut list = TopicPartitionList::new();
        let mut element = list.add_partition(&topic.name, partition);
        element.set_offset(Offset::Offset(offset)).expect("a valid offset");
        element.set_metadata(note);
        wait::until_ok("the offset to be committed", || self.observer.commit(&list, CommitMode::Sync));
    }

    /// The metadata of a partition's commit.
    pub fn note(&self, topic: &Topic, partition: i32) -> String {
        self.commits(topic).find_partition(&topic.name, partition).expect("a partition").metadata().to_owned()
    }

    fn commits(&self, topic: &Topic) -> TopicPartitionList {
        wait::until_ok("the committed offsets", || {
            self.observer.committed_offsets(topic.every_partition(Offset::Invalid), REQUEST_TIMEOUT)
        })
    }

    /// Drops the group's offsets, as their expiry does. Waits for the group to be empty.
    pub fn delete(&self) {
        let admin: AdminClient<DefaultClientContext> = self.config.create().expect("create an admin client");
        wait::until_ok("the group to be deleted", || {
            let results = block_on(admin.delete_groups(&[&self.id], &AdminOptions::new()))?;
            results[0].clone().map_err(|(_, code)| anyhow::anyhow!("{code}"))
        });
    }

    /// The sorted member ids, or `None` during a rebalance.
    pub fn stable_members(&self) -> Option<Vec<String>> {
        let list = wait::until_ok("the group", || self.observer.fetch_group_list(Some(&self.id), REQUEST_TIMEOUT));
        let group = list.groups().first().filter(|group| group.state() == "Stable")?;
        let mut members: Vec<_> = group.members().iter().map(|member| member.id().to_owned()).collect();
        members.sort();
        Some(members)
    }

    #[track_caller]
    pub fn wait_members(&self, count: usize) -> Vec<String> {
        wait::until_ok(&format!("{} to settle with {count} members", self.id), || match self.stable_members() {
            Some(members) if members.len() == count => Ok(members),
            other => Err(format!("{other:?}")),
        })
    }

    /// Joins as somebody else's consumer, which commits nothing, until the handle is dropped.
    pub fn join_as_foreign_member(&self, topic: &Topic, assignor: &str) -> ForeignMember {
        let mut config = self.config.clone();
        config.set("client.id", "foreign-member").set("partition.assignment.strategy", assignor);
        config.set("session.timeout.ms", "10000").set("heartbeat.interval.ms", "500");
        let consumer: BaseConsumer = config.create().expect("create a consumer");
        consumer.subscribe(&[&topic.name]).expect("subscribe");
        let leave = Arc::new(AtomicBool::new(false));
        let leaving = leave.clone();
        let thread = std::thread::spawn(move || {
            while !leaving.load(Ordering::Relaxed) {
                consumer.poll(Duration::from_millis(100));
            }
        });
        ForeignMember { leave, thread: Some(thread) }
    }
}

pub struct ForeignMember {
    leave: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for ForeignMember {
    fn drop(&mut self) {
        self.leave.store(true, Ordering::Relaxed);
        _ = self.thread.take().map(JoinHandle::join);
    }
}
