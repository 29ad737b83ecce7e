//! Which topics are read, and topics that come, grow and go.

use s3sink_tests::env::{kafka_bootstrap, unique};
use s3sink_tests::kafka_proxy::Api;
use s3sink_tests::{Bucket, Events, KafkaProxy, Producer, Sink, Topic, Worker};
use serde_json::json;

use super::{assert_mentions, drain, fixture};

#[test]
fn a_pattern_takes_whole_names_and_notices_new_topics_and_partitions() {
    let stem = unique("app");
    let create = |name: String| {
        let topic = Topic::create_on(&kafka_bootstrap(), &name, 1, 1, &[]);
        topic.send_numbered(10);
        topic
    };
    let first = create(format!("{stem}.a"));
    let others = [create(format!("{stem}.internal")), create(format!("my{stem}.a"))];
    let pattern = format!(r"(?!.*internal){stem}\..*");
    let sink = Sink::new(&first, &Bucket::create("pattern"));
    let sink = sink.with(json!({"kafka": {"topics": null, "topicPattern": pattern}}));
    let worker = Worker::start(&sink);
    sink.wait_exact(&first);

    let second = create(format!("{stem}.b"));
    first.grow_to(3);
    first.send_numbered(30);
    assert_eq!((sink.wait_exact(&first).records, sink.wait_exact(&second).records), (40, 10));
    worker.wait("both topics to be reported with their partitions", |status| {
        let counts = status.topics.iter().flatten().map(|(name, topic)| (name, topic.partitions));
        counts.eq([(&first.name, 3), (&second.name, 1)])
    });
    assert!(others.iter().all(|topic| sink.objects(topic).is_empty()));
}

#[test]
fn a_listed_topic_that_does_not_exist_yet_is_reported_and_holds_up_no_other() {
    let (topic, sink) = fixture("listed", 2, json!({}));
    let name = unique("later");
    let sink = sink.with(json!({"kafka": {"topics": [topic.name, name]}}));
    topic.send_numbered(10);
    let worker = Worker::start(&sink);
    assert_mentions(&worker.wait_problem("UnknownTopic").message, &[&name]);
    sink.wait_exact(&topic);

    let later = Topic::create_on(&kafka_bootstrap(), &name, 1, 1, &[]);
    later.send_numbered(10);
    sink.wait_exact(&later);
    worker.wait_untroubled();
}

#[test]
fn consumer_settings_reach_the_consumer() {
    let config = json!({
        "fetch.min.bytes": "1", "fetch.max.wait.ms": "30000", "fetch.max.bytes": "100000",
        "max.partition.fetch.bytes": "1000", "max.poll.records": "7", "max.poll.interval.ms": "60000",
        "session.timeout.ms": "20000", "client.rack": "rack-a",
    });
    let (topic, sink) = fixture("settings", 1, json!({"kafka": {"config": config}}));
    Producer::new(&topic, &[("batch.num.messages", "20")]).send_all(Events::new(5).take(2000));
    let kafka = KafkaProxy::start(&topic);
    let _worker = Worker::start(&sink.through_kafka(&kafka));
    sink.wait_exact(&topic);

    // Each of the hundred batches is larger than a fetch may be, and an empty fetch waits for half a minute.
    let fetches = kafka.requests(Api::Fetch);
    assert!(fetches >= 100, "{fetches} fetches");
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert!(kafka.requests(Api::Fetch) <= fetches + 2);
}

/// **The topic is re-created.**
fn a_recreated_topic_is_stored_under_new_keys(new_records: usize, while_running: bool) {
    let (topic, sink) = fixture("recreated", 1, json!({}));
    topic.send_numbered(500);
    let worker = Worker::start(&sink);
    sink.wait_exact(&topic);
    let old_objects = sink.objects(&topic);

    // Frozen, the worker never sees the moment in which the topic is missing.
    if while_running {
        worker.freeze()
    } else {
        worker.stop()
    }
    topic.delete();
    topic.create_again();
    topic.send_numbered(new_records);
    let worker = if while_running {
        worker.thaw();
        worker
    } else {
        Worker::start(&sink)
    };

    assert_eq!(sink.wait_exact(&topic).records, 500 + new_records);
    let objects = sink.objects(&topic);
    assert!(old_objects.iter().all(|object| objects.contains(object)));
    worker.wait_untroubled();
    worker.stop();
    topic.send_numbered(5);
    drain(&sink, &topic);
}

#[test]
fn recreated_shorter_under_a_running_worker() {
    a_recreated_topic_is_stored_under_new_keys(20, true);
}

#[test]
fn recreated_longer_under_a_running_worker() {
    a_recreated_topic_is_stored_under_new_keys(800, true);
}

#[test]
fn recreated_shorter_between_two_workers() {
    a_recreated_topic_is_stored_under_new_keys(20, false);
}

#[test]
fn recreated_longer_between_two_workers() {
    a_recreated_topic_is_stored_under_new_keys(800, false);
}

#[test]
fn a_deleted_topic_is_reported_until_it_is_back() {
    let (topic, sink) = fixture("deleted", 2, json!({}));
    topic.send_numbered(10);
    let worker = Worker::start(&sink);
    sink.wait_exact(&topic);
    topic.delete();
    worker.wait_problem("UnknownTopic");

    topic.create_again();
    topic.send_numbered(30);
    sink.wait_exact(&topic);
    worker.wait_untroubled();
}
