//! One broker of several is out of a worker's reach, or down.

use s3sink_tests::servers::{Brokers, Place};
use s3sink_tests::{Bucket, KafkaProxy, Record, Sink, Status, Topic, Worker, command};

/// The first is every group's coordinator, so that the second can be cut off.
pub fn two_brokers(properties: &[&str]) -> Brokers {
    let kafka = Brokers::start(2, Place::Shared, &[properties, &["offsets.topic.num.partitions=1"]].concat());
    let offsets = ["--topic", "__consumer_offsets", "--replica-assignment", "1", "--config", "min.insync.replicas=1"];
    command::run(&[&["kafka-topics", "--bootstrap-server", &kafka.bootstrap(), "--create"][..], &offsets].concat());
    kafka
}

fn send_to_both(topic: &Topic) {
    topic.send((0..200).map(|n| Record::numbered().partition(n % 2)));
}

fn names(status: &Status, text: &str) -> bool {
    status.problems.iter().any(|problem| problem.reason == "BrokerUnreachable" && problem.message.contains(text))
}

#[test]
fn a_broker_out_of_reach_is_named_and_holds_up_only_its_own_partitions() {
    let (kafka, other) = (two_brokers(&[]), 1);
    let topic = Topic::create_placed(&kafka.bootstrap(), "out-of-reach", &[1, 2]);
    let sink = Sink::new(&topic, &Bucket::create("out-of-reach"));
    let proxy = KafkaProxy::start(&topic);
    let worker = Worker::start(&sink.through_kafka(&proxy));
    send_to_both(&topic);
    sink.wait_exact(&topic);

    proxy.cut_broker(other);
    send_to_both(&topic);
    worker.wait_stored(0, 200);
    let status = worker.wait("the broker to be named", |status| names(status, proxy.address_of(other)));
    assert_eq!(status.partition(1).unwrap().log_end, None);
    assert_eq!(worker.metrics().sum("s3sink_lag_records", &[("partition", "1")]), None);
    worker.stop();

    send_to_both(&topic);
    let worker = Worker::start(&sink.through_kafka(&proxy));
    worker.wait_stored(0, 300);
    worker.wait("the broker to be named", |status| names(status, proxy.address_of(other)));
    proxy.restore();
    sink.wait_exact(&topic);
    worker.wait_untroubled();
}

#[test]
fn a_partition_with_no_leader_is_not_taken_for_a_missing_topic() {
    // Two of three controllers keep the cluster going.
    let mut kafka = Brokers::start(3, Place::Shared, &[]);
    let topic = Topic::create_placed(&kafka.bootstrap(), "leaderless", &[1, 3]);
    let sink = Sink::new(&topic, &Bucket::create("leaderless"));
    let worker = Worker::start(&sink);
    send_to_both(&topic);
    sink.wait_exact(&topic);
    worker.stop();
    topic.send(vec![Record::numbered().partition(0); 100]);
    kafka.servers[2].stop();

    let worker = Worker::start(&sink);
    worker.wait_stored(0, 200);
    worker.wait("the cause", |status| names(status, "leaderless-1 has no leader"));
    assert!(worker.status().problem("UnknownTopic").is_none());
}
