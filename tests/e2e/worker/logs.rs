//! Logs with gaps: compaction, transactions, retention and cuts.

use std::time::Duration;

use rdkafka::Message;
use s3sink_tests::audit::Findings;
use s3sink_tests::servers::{Brokers, Place};
use s3sink_tests::{Action, Bucket, Launch, Producer, Proxy, Record, Sink, Topic, When, Worker, wait};
use serde_json::json;

use super::{assert_mentions, crash_while_publishing, drain, every, fixture, mortal};

/// Offsets 0 to 40, of which compaction will keep 3 and 40.
fn compactable_topic() -> Topic {
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "600000"), ("min.cleanable.dirty.ratio", "0.01")];
    let topic = Topic::create_with("compacted", 1, &settings);
    topic.send(
        (0..=40)
            .map(|offset| Record::numbered().key(if offset <= 3 { "a" } else { "b" }).timestamp_ms(1_700_000_000_000)),
    );
    topic
}

/// Adds offset 41, whose time rolls the segment and so lets the cleaner at it.
fn compact(topic: &Topic) {
    topic.send([Record::numbered().key("c")]);
    wait::until("compaction", || topic.read_all().iter().map(Message::offset).eq([3, 40, 41]));
    topic.expect_left_out(0..3);
    topic.expect_left_out(4..40);
}

#[track_caller]
fn wait_no_lag(worker: &Worker) {
    wait::until("a lag of 0", || worker.metrics().sum("s3sink_lag_records", &[]) == Some(0.0));
    assert!(worker.status().is_untroubled());
}

/// **Compacted and transactional topics.**
#[test]
fn gaps_from_compaction_raise_no_alarm() {
    let topic = compactable_topic();
    compact(&topic);
    let sink = Sink::new(&topic, &Bucket::create("compacted"));
    let worker = Worker::start(&sink);
    assert_eq!(sink.wait_exact(&topic).records, 3);
    wait_no_lag(&worker);
}

#[test]
fn a_replay_publishes_what_compaction_has_left_under_the_declared_key() {
    let topic = compactable_topic();
    let sink = Sink::new(&topic, &Bucket::create("compacted"));
    crash_while_publishing(&sink.with(json!({"flush": every(41)})), 0);
    compact(&topic);

    let worker = Worker::start(&sink);
    sink.group().wait_committed(&topic, &[42]);
    let audit = sink.audit(&topic);
    assert_eq!(audit.batches(), [(0, 2), (41, 1)]);
    // The first object keeps the name of offset 0, and now begins with offset 3.
    assert_eq!(audit.findings, Findings { wrong_object: 1, ..Findings::default() }, "{audit}");
    wait_no_lag(&worker);
    let verified = Launch::new(&sink).run(&["verify", "--deep"]);
    assert!(verified.status.success(), "{verified:?}");
}

/// **Compacted and transactional topics.**
fn transactions(isolation: &str, aborted: Record, stored: usize) {
    let (topic, sink) = fixture("transactions", 1, json!({"kafka": {"isolation": isolation}}));
    let producer = Producer::transactional(&topic);
    let transaction = |record: &Record, count, end: fn(&Producer<'_>)| {
        producer.begin();
        producer.send_all(vec![record.clone(); count]);
        end(&producer);
    };
    transaction(&Record::numbered(), 3, |producer| producer.commit());
    transaction(&aborted, 2, |producer| producer.abort());
    transaction(&Record::numbered(), 1, |producer| producer.commit());

    let worker = Worker::start(&sink);
    sink.group().wait_committed(&topic, &[9]);
    assert_eq!(sink.audit(&topic).assert_exact().records, stored);
    wait_no_lag(&worker);

    transaction(&aborted, 1, |producer| producer.abort());
    sink.group().wait_committed(&topic, &[11]);
    sink.audit(&topic).assert_exact();
    wait_no_lag(&worker);
}

#[test]
fn aborted_transactions_are_left_out_and_lag_ends_at_zero() {
    transactions("ReadCommitted", Record::numbered().left_out(), 4);
}

#[test]
fn aborted_transactions_are_stored_when_asked_for() {
    transactions("ReadUncommitted", Record::numbered(), 6);
}

#[test]
fn an_open_transaction_holds_back_what_follows_it() {
    let (topic, sink) = fixture("open", 1, json!({}));
    topic.send_numbered(2);
    let producer = Producer::transactional(&topic);
    producer.begin();
    producer.send_all([Record::numbered()]);
    topic.send_numbered(2);

    let _worker = Worker::start(&sink);
    let group = sink.group();
    group.wait_committed(&topic, &[2]);
    wait::throughout(Duration::from_secs(3), "the sink waits", || group.committed(&topic) == [Some(2)]);
    producer.commit();
    group.wait_committed(&topic, &[6]);
    assert_eq!(sink.audit(&topic).assert_exact().records, 5);
}

/// **Lag that is not work**, the first variant.
#[test]
fn a_log_that_retention_emptied_before_the_first_start_has_no_lag() {
    let (topic, sink) = fixture("emptied", 1, json!({}));
    topic.send(vec![Record::numbered().left_out(); 5000]);
    topic.delete_records_before(0, 5000);
    let worker = Worker::start(&sink);
    worker.wait_owning(1);
    wait_no_lag(&worker);

    topic.send_numbered(1);
    assert_eq!(sink.wait_exact(&topic).batches(), [(5000, 1)]);
}

/// Retention removes offsets 10 to 14 before they are stored.
fn retention_stops_the_partition_until_told_to_continue(topic: &Topic, sink: &Sink, worker: Worker) {
    let stop = worker.wait_stop("OffsetLoss");
    assert_mentions(&stop.message, &["10 to 14", "onOffsetLoss"]);
    assert_eq!(sink.group().committed(topic), [Some(10)]);
    assert_eq!(sink.audit(topic).records, 10);
    worker.terminate();

    topic.expect_left_out(10..15);
    let sink = sink.with(json!({"errors": {"onOffsetLoss": "Continue"}}));
    let _worker = Worker::start(&sink);
    sink.group().wait_committed(topic, &[20]);
}

#[test]
fn retention_that_overtakes_the_sink_is_never_passed_in_silence() {
    let (topic, sink) = fixture("retention", 1, json!({}));
    topic.send_numbered(10);
    drain(&sink, &topic);
    topic.send_numbered(10);
    topic.delete_records_before(0, 15);

    retention_stops_the_partition_until_told_to_continue(&topic, &sink, Worker::start(&sink));
    assert_eq!(sink.audit(&topic).assert_exact().records, 15);
    let ledger = sink.ledger(&topic, 0);
    let is_the_gap =
        |entry: &serde_json::Value| entry["kind"] == "offsetLoss" && entry["start"] == 10 && entry["end"] == 15;
    assert!(ledger.iter().any(is_the_gap), "{ledger:?}");
}

#[test]
fn retention_that_overtakes_a_running_worker_stops_the_partition() {
    let (topic, sink) = fixture("overtaken", 1, json!({}));
    topic.send_numbered(10);
    let kafka = s3sink_tests::KafkaProxy::start(&topic);
    let worker = Worker::start(&sink.through_kafka(&kafka));
    sink.wait_exact(&topic);
    kafka.cut();
    topic.send_numbered(10);
    topic.delete_records_before(0, 15);
    kafka.restore();

    retention_stops_the_partition_until_told_to_continue(&topic, &sink, worker);
    assert_eq!(sink.audit(&topic).assert_exact().records, 15);
}

#[test]
fn retention_that_overtakes_a_declared_batch_obeys_the_same_rule() {
    let (topic, sink) = fixture("shortfall", 1, json!({"flush": every(10)}));
    topic.send_numbered(20);
    let proxy = Proxy::start(&sink.bucket);
    let dropped = proxy.inject(When::publishing().key_contains("+0000000010."), Action::Drop);
    let worker = Worker::start(&mortal(&sink).through(&proxy));
    dropped.wait_hits(1);
    sink.group().wait_committed(&topic, &[10]);
    worker.kill();
    topic.delete_records_before(0, 15);

    retention_stops_the_partition_until_told_to_continue(&topic, &sink, Worker::start(&sink));
    let audit = sink.audit(&topic);
    assert_eq!(audit.batches(), [(0, 10), (10, 5)]);
    // The second object keeps the name of offset 10, and now begins with offset 15.
    assert_eq!(audit.findings, Findings { wrong_object: 1, ..Findings::default() }, "{audit}");
}

/// The broker loses the tail of its log, as in an unclean leader election.
#[test]
fn a_cut_log_stops_the_partition_even_after_it_has_grown_again() {
    let mut kafka = Brokers::start(1, Place::Shared, &[]);
    let topic = Topic::create_on(&kafka.bootstrap(), "cut", 1, 1, &[]);
    let sink = Sink::new(&topic, &Bucket::create("cut")).with(json!({"errors": {"onOffsetLoss": "Continue"}}));
    let broker = &mut kafka.servers[0];
    let segment = broker.folder().join("logs/cut-0/00000000000000000000.log");
    topic.send_numbered(10);
    let kept_bytes = segment.metadata().unwrap().len();
    topic.send_numbered(10);
    let worker = Worker::start(&sink);
    sink.wait_exact(&topic);

    broker.kill();
    std::fs::File::options().write(true).open(&segment).unwrap().set_len(kept_bytes).unwrap();
    broker.start();
    broker.wait_ready();
    assert_eq!(topic.end_offsets(), [10]);
    assert_mentions(&worker.wait_stop("LogTruncated").message, &["20"]);
    worker.stop();

    // Offsets 10 to 19 now name other records, which going on from 20 would pass over in silence.
    let objects = sink.objects(&topic);
    topic.send_numbered(15);
    let worker = Worker::start(&sink);
    worker.wait_stop("LogTruncated");
    assert_eq!(sink.objects(&topic), objects);
    worker.stop();

    sink.group().reset(&topic, 0, 20);
    topic.expect_left_out(20..30);
    assert_eq!(drain(&sink, &topic).records, 25);
}

#[test]
fn a_cut_is_seen_although_the_log_grew_past_it_while_no_worker_ran() {
    let mut kafka = Brokers::start(1, Place::Shared, &[]);
    let topic = Topic::create_on(&kafka.bootstrap(), "cut", 2, 1, &[]);
    let sink = Sink::new(&topic, &Bucket::create("cut"));
    let broker = &mut kafka.servers[0];
    let segment = broker.folder().join("logs/cut-0/00000000000000000000.log");
    topic.send_numbered(20);
    let kept_bytes = segment.metadata().unwrap().len();
    topic.send_numbered(20);
    drain(&sink, &topic);

    broker.kill();
    std::fs::File::options().write(true).open(&segment).unwrap().set_len(kept_bytes).unwrap();
    broker.start();
    broker.wait_ready();
    topic.send_numbered(30);
    assert_eq!(topic.end_offsets(), [25, 35]);

    // The other partition has a new leader epoch too, and goes on.
    let worker = Worker::start(&sink);
    assert_eq!(worker.wait_stop("LogTruncated").offset, Some(20));
    sink.group().wait_committed(&topic, &[20, 35]);
    worker.stop();

    sink.group().reset(&topic, 0, 20);
    (40..60).step_by(2).for_each(|number| topic.expect_left_out(number..number + 1));
    assert_eq!(drain(&sink, &topic).records, 60);
}
