//! A sink with a new ledger, in a group that has offsets from before.

use s3sink_tests::{Bucket, Record, Sink, Topic, Worker};
use serde_json::{Value, json};

use super::verify::{DEEP, SHALLOW, assert_verdict};
use super::{drain, fixture};

/// A sink that has stored and committed 20 records.
fn earlier_sink() -> (Topic, Sink) {
    let (topic, sink) = fixture("reapplied", 1, json!({}));
    topic.send((-5..15).map(|ms| Record::numbered().timestamp_ms(1_700_000_000_000 + ms)));
    drain(&sink, &topic);
    (topic, sink)
}

fn from_offset_5() -> Value {
    json!({"kafka": {"start": {"from": "Timestamp", "at": "2023-11-14T22:13:20Z"}}})
}

fn with_new_prefix(sink: &Sink) -> Sink {
    sink.with(json!({"s3": {"prefix": "again"}}))
}

fn the_commit_is_ignored(topic: &Topic, sink: &Sink) {
    topic.expect_left_out(0..5);
    let sink = sink.with(from_offset_5());
    let worker = Worker::start(&sink);
    worker.wait_stored(0, 20);
    assert_eq!(sink.audit(topic).assert_exact().records, 15);
    assert_eq!(worker.wait_jumps("Timestamp"), [(0, 5)]);
    assert_verdict(&sink, DEEP, 0, &["15 records", &format!("began   {}-0: at offset 5", topic.name)]);
}

#[test]
fn a_commit_for_another_prefix_is_ignored() {
    let (topic, sink) = earlier_sink();
    the_commit_is_ignored(&topic, &with_new_prefix(&sink));
}

#[test]
fn a_commit_for_another_bucket_is_ignored() {
    let (topic, sink) = earlier_sink();
    let moved = Sink::new(&topic, &Bucket::create("moved")).named(sink.namespace(), sink.name());
    the_commit_is_ignored(&topic, &moved.with(json!({"kafka": {"config": null}})));
}

#[test]
fn a_commit_for_another_ledger_does_not_move_one_that_is_behind() {
    let (topic, sink) = earlier_sink();
    topic.send_numbered(10);
    let other = Worker::start(&with_new_prefix(&sink));
    sink.group().wait_committed(&topic, &[30]);
    other.stop();

    let worker = Worker::start(&sink);
    worker.wait_stored(0, 30);
    assert_eq!(sink.audit(&topic).assert_exact().records, 30);
}

#[test]
fn committed_goes_on_from_the_commit_for_another_ledger() {
    let (topic, sink) = earlier_sink();
    let sink = with_new_prefix(&sink).with(json!({"kafka": {"start": {"from": "Committed"}}}));
    topic.expect_left_out(0..20);
    topic.send_numbered(10);
    assert_eq!(drain(&sink, &topic).batches(), [(20, 10)]);
    let began = format!("began   {}-0: at offset 20", topic.name);
    assert_verdict(&sink, DEEP, 0, &[&began, "committed offset", "no findings, but 20 offsets were passed over"]);
}

/// The commit at 20 wins over the timestamp at 5, and that stays in sight.
fn the_commit_wins_and_is_shown(topic: &Topic, sink: &Sink, reason: &str) {
    let sink = with_new_prefix(sink).with(from_offset_5());
    topic.expect_left_out(0..20);
    for _ in 0..2 {
        topic.send_numbered(10);
        let worker = Worker::start(&sink);
        sink.wait_exact(topic);
        assert_eq!(worker.status().jumps(reason), [(5, 20)]);
        worker.stop();
    }
    assert_verdict(&sink, SHALLOW, 1, &[&format!("began   {}-0: at offset 20", topic.name), "offsets 5 to 19"]);
}

#[test]
fn a_commit_that_names_no_ledger_wins_and_is_shown() {
    let (topic, sink) = earlier_sink();
    let key = sink.ledger_keys(&topic, 0).pop().unwrap();
    let note = format!("s3sink:1:{}:{}", key.rsplit('/').nth(2).unwrap(), sink.head(&topic, 0)["number"]);
    sink.group().commit(&topic, 0, 20, &note);
    the_commit_wins_and_is_shown(&topic, &sink, "UnknownLedger");
}

#[test]
fn a_plain_commit_wins_and_is_shown() {
    let (topic, sink) = earlier_sink();
    sink.group().reset(&topic, 0, 20);
    the_commit_wins_and_is_shown(&topic, &sink, "GroupOffset");
}

#[test]
fn a_commit_whose_ledger_was_deleted_wins_and_is_shown() {
    let (topic, sink) = earlier_sink();
    sink.bucket.keys("").iter().for_each(|key| sink.bucket.delete(key));
    topic.expect_left_out(0..20);
    topic.send_numbered(10);
    let worker = Worker::start(&sink);
    sink.wait_exact(&topic);
    assert_eq!(worker.status().jumps("UnknownLedger"), [(0, 20)]);
    assert_verdict(&sink, SHALLOW, 1, &["offsets 0 to 19"]);
}
