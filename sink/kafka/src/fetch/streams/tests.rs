use kafka_protocol::messages::fetch_response::EpochEndOffset;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use s3sink_api::S3Sink;
use s3sink_credentials::Secrets;
use s3sink_engine::{Lane, StreamId};

use super::*;
use crate::fetch::outbox::Outbox;
use crate::fetch::room::Room;
use crate::log::MemoryLimit;

fn partition() -> PartitionId {
    PartitionId { topic: "orders".into(), index: 0 }
}

/// Broker 1 leads, and broker 2 follows.
fn metadata(in_sync: &[i32]) -> MetadataResponse {
    let partition = MetadataResponsePartition::default().with_leader_id(1.into());
    let partition = partition.with_isr_nodes(in_sync.iter().map(|&id| id.into()).collect());
    let topic = MetadataResponseTopic::default().with_name(Some(wire::topic_name("orders")));
    let brokers = [1, 2].map(|id| MetadataResponseBroker::default().with_node_id(id.into()));
    MetadataResponse::default().with_topics(vec![topic.with_partitions(vec![partition])]).with_brokers(brokers.into())
}

/// One partition, which is read from offset 5.
async fn streams() -> Streams {
    let spec = serde_json::json!({"kafka": {"bootstrapServers": ["kafka:9092"], "topics": ["orders"]}, "s3": {"bucket": "lake"}});
    let sink = S3Sink::new("orders", serde_json::from_value(spec).unwrap());
    let connection = Connection::new(&sink, &Secrets::default()).await.unwrap();
    let (room, outbox) = (Room::new(1 << 20).into(), Outbox::new(Arc::new(|| {})).into());
    let decoder = Decoder::start(&connection, &room, &outbox, MemoryLimit(1 << 28), 1);
    let mut streams = Streams::new(connection, decoder);
    streams.start(Read {
        stream: StreamId::default(),
        lane: Lane::Main,
        partition: partition(),
        topic_id: TopicId(TopicId::UNKNOWN.into()),
        from: Offset(5),
        last_epoch: Some(3),
        isolation: Isolation::ReadCommitted,
        with_headers: false,
    });
    streams.on_metadata(&metadata(&[1, 2]));
    streams
}

impl Streams {
    fn only(&mut self) -> &mut Stream {
        self.streams.get_mut(&partition()).unwrap()
    }

    async fn answer(&mut self, broker: i32, data: PartitionData, end: i64) -> Ask {
        self.only().paused_until = Instant::now();
        let (ask, room) = (self.wanted(broker).partitions[0].1, Arc::new(Room::new(3).take(1).await));
        self.on_fetched(broker, &partition(), ask, Some((data, &room)), Some(end));
        ask
    }
}

fn refusal(error: ResponseError) -> PartitionData {
    PartitionData::default().with_error_code(error.code())
}

fn age(trouble: &mut Option<Trouble>) {
    trouble.as_mut().unwrap().since -= WORTH_REPORTING;
}

#[tokio::test]
async fn a_failure_is_reported_only_once_it_has_been_seen_to_last() {
    let mut streams = streams().await;
    streams.answer(1, refusal(ResponseError::NotLeaderOrFollower), -1).await;
    age(&mut streams.only().trouble);
    assert_eq!(streams.faults().len(), 0);

    // The time spent on the other failure is not held against the topic.
    streams.answer(1, refusal(ResponseError::UnknownTopicId), -1).await;
    assert_eq!((streams.faults().len(), streams.only().has_ended), (1, false));
    streams.answer(1, PartitionData::default(), 5).await;
    assert_eq!(streams.faults().len(), 0);
}

#[tokio::test]
async fn a_broker_that_keeps_its_records_back_is_reported() {
    let mut streams = streams().await;
    for round in 0..2 {
        let ask = streams.answer(1, PartitionData::default().with_records(Some("cut off".into())), 9).await;
        assert!(!streams.has_advanced(&partition(), ask));
        streams.on_passed_over(1, &partition(), ask);
        assert_eq!(streams.faults().len(), round);
        age(&mut streams.only().stall);
    }
    assert!(streams.faults()[0].message.contains("orders-0 from offset 5"));
}

#[tokio::test]
async fn only_the_leader_can_say_that_an_offset_is_not_in_the_log() {
    let mut streams = streams().await;
    streams.answer(1, PartitionData::default().with_preferred_read_replica(2.into()), 9).await;
    streams.answer(2, refusal(ResponseError::OffsetOutOfRange), -1).await;
    assert!(!streams.only().has_ended && !streams.wanted(1).may_redirect);
    streams.answer(1, refusal(ResponseError::OffsetOutOfRange), -1).await;
    assert!(streams.only().has_ended);
}

#[tokio::test]
async fn a_follower_that_falls_out_of_sync_is_left() {
    let mut streams = streams().await;
    streams.answer(1, PartitionData::default().with_preferred_read_replica(2.into()), 9).await;
    for (in_sync, source) in [(&[1, 2][..], 2), (&[1], 1)] {
        streams.on_metadata(&metadata(in_sync));
        assert_eq!(streams.only().source(), Some(source));
    }
}

#[tokio::test]
async fn an_epoch_that_the_leader_does_not_know_is_a_cut_however_far_the_one_before_it_goes() {
    for end_offset in [4, 5, 8] {
        let mut streams = streams().await;
        let earlier = EpochEndOffset::default().with_epoch(2).with_end_offset(end_offset);
        let ask = streams.answer(1, PartitionData::default().with_diverging_epoch(earlier), 9).await;
        assert_eq!((ask.last_epoch, streams.only().has_ended), (Some(3), true));
    }
}

#[tokio::test]
async fn an_idle_partition_is_asked_for_anew_after_its_leader_was_unknown() {
    let mut streams = streams().await;
    let before = streams.answer(1, PartitionData::default(), 5).await;
    let mut leaderless = metadata(&[1, 2]);
    leaderless.topics[0].partitions[0].leader_id = (-1).into();
    streams.on_metadata(&leaderless);
    streams.on_metadata(&metadata(&[1, 2]));
    assert_ne!(streams.wanted(1).partitions[0].1, before);
}

#[tokio::test]
async fn a_fetch_names_all_that_are_new_or_idle_and_those_behind_that_have_waited_longest() {
    let mut streams = streams().await;
    let read = streams.only().backlog.read.clone();
    streams.topics.get_mut("orders").unwrap().leaders = Ok((0..200).map(|index| (index, (1, 0))).collect());
    for index in 0..200 {
        streams.start(Read { partition: PartitionId { index, ..partition() }, ..read.clone() });
    }
    let new = streams.wanted(1).partitions;
    assert_eq!(new.len(), 200);
    for (partition, ask) in new {
        streams.on_fetched(1, &partition, ask, None, Some(if partition.index < 190 { 9 } else { 5 }));
    }
    let named = |streams: &mut Streams| Vec::from_iter(streams.wanted(1).partitions.iter().map(|(id, _)| id.index));
    assert_eq!(named(&mut streams), Vec::from_iter((0..64).chain(190..200)));
    streams.only().served_at = Some(Instant::now() + Duration::from_secs(1));
    assert_eq!(named(&mut streams), Vec::from_iter((1..65).chain(190..200)));
}
