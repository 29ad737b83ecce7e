//! One of a worker's Kafka clients loses its only broker for good, while the group's member keeps it.

use s3sink_tests::kafka_proxy::Api;
use s3sink_tests::{KafkaProxy, Record, Topic, Worker, wait};
use serde_json::json;

use super::fixture;

fn recovers_after_stranding_the_client_that_sends(api: Api) {
    let letters = Topic::create("stranded-letters", 1);
    let errors = json!({"onBadRecord": "DeadLetter", "deadLetterTopic": letters.name});
    let (topic, sink) = fixture("stranded", 1, json!({"errors": errors}));
    let kafka = KafkaProxy::start(&topic);
    let send = |bad: &str| topic.send([Record::numbered(), Record::raw(bad).dead_letter()]);
    send("{first");
    let _worker = Worker::start(&sink.through_kafka(&kafka));
    sink.wait_exact(&topic);

    kafka.strand(api);
    send("{second");
    sink.wait_exact_within(wait::LIMIT * 2, &topic);
}

#[test]
fn the_reader_is_replaced() {
    recovers_after_stranding_the_client_that_sends(Api::Fetch);
}

#[test]
fn the_dead_letter_producer_is_replaced() {
    recovers_after_stranding_the_client_that_sends(Api::Produce);
}
