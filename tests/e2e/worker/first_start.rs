//! `from: Latest` means the sink's first start, however late a worker comes to a topic.

use std::time::Duration;

use s3sink_tests::env::{kafka_bootstrap, unique};
use s3sink_tests::kafka_proxy::Api;
use s3sink_tests::{KafkaProxy, Proxy, Record, Sink, Topic, Worker};
use serde_json::json;

use super::verify::{DEEP, assert_verdict};
use super::{drain, fixture, mortal};

fn from_latest() -> (Topic, Sink) {
    let (topic, sink) = fixture("first-start", 1, json!({"kafka": {"start": {"from": "Latest"}}}));
    topic.send(vec![Record::numbered().left_out(); 10]);
    (topic, sink)
}

fn with_pattern(sink: &Sink, stem: &str) -> Sink {
    sink.with(json!({"kafka": {"topics": null, "topicPattern": format!("{stem}.*")}}))
}

/// Their times are long before the sink's, as in a copy of an older topic.
fn create_with_old_records(name: &str) -> Topic {
    let topic = Topic::create_on(&kafka_bootstrap(), name, 2, 1, &[]);
    topic.send(vec![Record::numbered().timestamp_ms(1_700_000_000_000); 100]);
    topic
}

#[test]
fn a_topic_made_under_a_running_worker_is_stored_whole() {
    let (first, sink) = from_latest();
    let sink = with_pattern(&sink, &first.name);
    let worker = Worker::start(&sink);
    worker.wait_owning(1);

    // Frozen, it cannot see the topic while that is still empty.
    worker.freeze();
    let second = Topic::create_on(&kafka_bootstrap(), &format!("{}.new", first.name), 2, 1, &[]);
    second.send_numbered(100);
    worker.thaw();
    assert_eq!((sink.wait_exact(&second).records, sink.wait_exact(&first).records), (100, 0));
    assert_verdict(&sink, DEEP, 0, &["100 records", &format!("began   {}-1: at offset 0", second.name)]);
}

#[test]
fn a_topic_made_while_no_worker_ran_is_stored_whole_though_nothing_matched_before() {
    let (_other, sink) = from_latest();
    let name = unique("suspended");
    let sink = with_pattern(&sink, &name);
    let worker = Worker::start(&sink);
    worker.wait_ready();
    worker.stop();

    assert_eq!(drain(&sink, &create_with_old_records(&name)).records, 100);
}

#[test]
fn a_listed_topic_that_comes_later_is_stored_whole() {
    let (first, sink) = from_latest();
    let name = unique("later");
    let sink = sink.with(json!({"kafka": {"topics": [first.name, name]}}));
    drain(&sink, &first);

    assert_eq!(drain(&sink, &create_with_old_records(&name)).records, 100);
}

#[test]
fn what_is_sent_once_a_worker_is_ready_is_stored_though_it_never_had_a_partition() {
    let (topic, sink) = from_latest();
    let kafka = KafkaProxy::start(&topic);
    kafka.hold(Api::JoinGroup);
    // A slow store lets the request to join go first.
    let store = Proxy::start(&sink.bucket);
    store.delay(Duration::from_secs(1));
    let worker = Worker::start(&mortal(&sink).through_kafka(&kafka).through(&store));
    worker.wait_ready();
    worker.kill();
    kafka.cut();
    assert_eq!(sink.ledger_keys(&topic, 0), [""; 0]);

    topic.send_numbered(100);
    assert_eq!(drain(&sink, &topic).batches(), [(10, 100)]);
}

#[test]
fn a_topic_that_an_edit_adds_begins_at_the_time_of_the_first_start() {
    let (first, sink) = from_latest();
    let added = Topic::create("added", 1);
    added.send(vec![Record::numbered().left_out(); 30]);
    drain(&sink, &first);

    added.send_numbered(100);
    let sink = sink.with(json!({"kafka": {"topics": [first.name, added.name]}}));
    assert_eq!(drain(&sink, &added).batches(), [(30, 100)]);
    assert_verdict(&sink, DEEP, 0, &[&format!("began   {}-0: at offset 30", added.name)]);
}
