//! One of a worker's Kafka clients loses its only broker for good, while the group's member keeps it.

use s3sink_tests::kafka_proxy::Api;
use s3sink_tests::{KafkaProxy, Producer, Record, Topic, Worker, wait};
use serde_json::json;

use super::fixture;

fn recovers_when_brokers_are_lost_to_the_client_that_sends(api: Api) {
    let letters = Topic::create("lost-brokers-letters", 1);
    let errors = json!({"onBadRecord": "DeadLetter", "deadLetterTopic": letters.name});
    let (topic, sink) = fixture("lost-brokers", 1, json!({"errors": errors}));
    let kafka = KafkaProxy::start(&topic);
    let send = |bad: &str| topic.send([Record::numbered(), Record::raw(bad).dead_letter()]);
    send("{first");
    let _worker = Worker::start(&sink.through_kafka(&kafka));
    sink.wait_exact(&topic);

    kafka.lose_brokers(api);
    send("{second");
    sink.wait_exact_within(wait::LIMIT * 2, &topic);
}

#[test]
fn the_reader_finds_its_broker_again() {
    recovers_when_brokers_are_lost_to_the_client_that_sends(Api::Fetch);
}

#[test]
fn the_dead_letter_producer_is_replaced() {
    recovers_when_brokers_are_lost_to_the_client_that_sends(Api::Produce);
}

/// Tests that restart a broker under load depend on this.
#[test]
fn the_tests_own_producer_finds_its_broker_again() {
    let topic = Topic::create("lost-producer", 1);
    let kafka = KafkaProxy::start(&topic);
    let settings = [("bootstrap.servers", kafka.address.as_str()), ("topic.metadata.refresh.interval.ms", "100")];
    let producer = Producer::new(&topic, &settings);
    producer.send_all([Record::numbered()]);
    kafka.lose_brokers(Api::Produce);
    producer.send_all([Record::numbered()]);
    assert_eq!(topic.end_offsets(), [2]);
}
