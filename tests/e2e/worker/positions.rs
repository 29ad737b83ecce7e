//! Where a partition begins, and what becomes of offsets that others change.

use s3sink_tests::{Record, Worker, wait};
use serde_json::json;

use super::{assert_mentions, drain, fixture, mortal};

#[test]
fn latest_is_resolved_once_and_later_partitions_begin_at_their_start() {
    let (topic, sink) = fixture("latest", 2, json!({"kafka": {"start": {"from": "Latest"}}}));
    topic.send_numbered(10);
    topic.expect_left_out(0..10);
    let worker = Worker::start(&mortal(&sink));
    worker.wait_owning(2);
    worker.kill();

    topic.grow_to(3);
    topic.send_numbered(30);
    assert_eq!(drain(&sink, &topic).records, 30);
}

#[test]
fn a_timestamp_begins_at_the_first_record_from_then_on() {
    let start = json!({"from": "Timestamp", "at": "2023-11-14T22:13:20Z"});
    let (topic, sink) = fixture("timestamp", 2, json!({"kafka": {"start": start}}));
    let at = |partition, ms: i64| Record::numbered().partition(partition).timestamp_ms(1_700_000_000_000 + ms);
    topic.send([at(0, -1).left_out(), at(0, 0), at(0, -5), at(0, 1), at(1, -1).left_out()]);
    assert_eq!(drain(&sink, &topic).records, 3);
}

#[test]
fn committed_refuses_a_group_with_no_offsets_and_takes_over_from_a_connector() {
    let (topic, sink) = fixture("takeover", 2, json!({}));
    let kafka = json!({"groupId": format!("connect-{}", sink.name()), "start": {"from": "Committed"}});
    let sink = sink.with(json!({"kafka": kafka}));
    topic.send(vec![Record::numbered().partition(0); 10]);
    topic.send([Record::numbered().partition(1)]);
    let worker = Worker::start(&sink);
    assert_mentions(&worker.wait_stop("NoCommittedOffset").message, &[&sink.group_id()]);
    worker.stop();
    assert_eq!(sink.objects(&topic), []);

    // A connector commits nothing for a partition that it has yet to flush.
    sink.group().reset(&topic, 0, 4);
    topic.expect_left_out(0..4);
    assert_eq!(drain(&sink, &topic).batches(), [(4, 6), (0, 1)]);
}

#[test]
fn expired_offsets_are_restored_from_the_ledger() {
    let (topic, sink) = fixture("expired", 2, json!({"kafka": {"start": {"from": "Latest"}}}));
    let worker = Worker::start(&sink);
    worker.wait_owning(2);
    topic.send_numbered(20);
    sink.wait_exact(&topic);
    worker.stop();

    sink.group().delete();
    assert_eq!(sink.group().committed(&topic), [None, None]);
    topic.send([Record::numbered().partition(0)]);
    assert_eq!(drain(&sink, &topic).records, 21);
}

#[test]
fn a_reset_backward_is_ignored_and_logged() {
    let (topic, sink) = fixture("backward", 1, json!({}));
    topic.send_numbered(20);
    drain(&sink, &topic);

    sink.group().reset(&topic, 0, 5);
    topic.send_numbered(5);
    let worker = Worker::start(&sink);
    assert_eq!(sink.wait_exact(&topic).records, 25);
    wait::until("a warning about the reset", || {
        worker.log().lines().any(|line| line.contains("WARN") && line.contains("ignor") && line.contains(&topic.name))
    });
}

#[test]
fn a_move_forward_is_obeyed_and_outlasts_the_group() {
    let (topic, sink) = fixture("forward", 1, json!({}));
    topic.send_numbered(10);
    drain(&sink, &topic);

    topic.send_numbered(10);
    topic.expect_left_out(10..20);
    sink.group().reset(&topic, 0, 20);
    let worker = Worker::start(&mortal(&sink));
    worker.wait("the move", |status| status.partition(0).is_some_and(|partition| partition.stored == Some(20)));
    worker.kill();

    sink.group().delete();
    topic.send_numbered(5);
    assert_eq!(drain(&sink, &topic).records, 15);
}

#[test]
fn an_offset_past_the_end_of_the_log_stops_the_partition_and_skips_nothing() {
    let (topic, sink) = fixture("beyond", 1, json!({"errors": {"onOffsetLoss": "Continue"}}));
    topic.send_numbered(10);
    drain(&sink, &topic);

    sink.group().reset(&topic, 0, 5000);
    topic.send_numbered(10);
    let worker = Worker::start(&sink);
    assert_mentions(&worker.wait_stop("LogTruncated").message, &["5000"]);
    worker.stop();

    sink.group().reset(&topic, 0, 10);
    assert_eq!(drain(&sink, &topic).records, 20);
}
