//! The newest leader that any broker has named for each partition.
//!
//! A broker that is cut off from its cluster goes on naming itself. Its log ends before what the new leader has served,
//! so asking it would stall the partition, or make a healthy log look truncated.

use std::collections::HashMap;

use kafka_protocol::messages::metadata_response::MetadataResponseBroker;
use kafka_protocol::messages::{BrokerId, MetadataResponse};
use uuid::Uuid;

#[derive(Default)]
pub struct Epochs {
    /// By the topic's id, since a topic that is created again counts its epochs from 0.
    leaders: HashMap<(Uuid, i32), (i32, BrokerId)>,
    brokers: HashMap<BrokerId, MetadataResponseBroker>,
}

impl Epochs {
    /// Learns what is new in the answer, and puts right what is out of date.
    pub fn update(&mut self, metadata: &mut MetadataResponse) {
        // Copied, since the original is a slice that would keep the whole response in memory.
        let own = |broker: &MetadataResponseBroker| {
            let own = MetadataResponseBroker::default().with_node_id(broker.node_id).with_port(broker.port);
            (broker.node_id, own.with_host(broker.host.to_string().into()))
        };
        self.brokers.extend(metadata.brokers.iter().map(own));
        for topic in metadata.topics.iter_mut().filter(|topic| !topic.topic_id.is_nil()) {
            for partition in &mut topic.partitions {
                let named = (partition.leader_epoch, partition.leader_id);
                let newest = self.leaders.entry((topic.topic_id, partition.partition_index)).or_insert(named);
                if named.0 >= newest.0 {
                    *newest = named;
                    continue;
                }
                (partition.leader_epoch, partition.leader_id) = *newest;
                if metadata.brokers.iter().all(|broker| broker.node_id != newest.1) {
                    metadata.brokers.extend(self.brokers.get(&newest.1).cloned());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};

    use super::*;

    #[test]
    fn an_older_leader_gives_way_unless_the_topic_is_another() {
        let mut epochs = Epochs::default();
        let mut answer = |topic: u128, leader: i32, epoch| {
            let partition = MetadataResponsePartition::default().with_leader_id(leader.into()).with_leader_epoch(epoch);
            let topic = MetadataResponseTopic::default().with_topic_id(Uuid::from_u128(topic));
            let mut metadata = MetadataResponse::default()
                .with_topics(vec![topic.with_partitions(vec![partition])])
                .with_brokers(vec![MetadataResponseBroker::default().with_node_id(leader.into())]);
            epochs.update(&mut metadata);
            let partition = &metadata.topics[0].partitions[0];
            assert!(metadata.brokers.iter().any(|broker| broker.node_id == partition.leader_id));
            (partition.leader_id.0, partition.leader_epoch)
        };
        assert_eq!([answer(1, 1, 5), answer(1, 2, 6), answer(1, 1, 5)], [(1, 5), (2, 6), (2, 6)]);
        assert_eq!([answer(2, 1, 0), answer(0, 2, 6), answer(0, 1, 0)], [(1, 0), (2, 6), (1, 0)]);
    }
}
