//! Records that will never be stored are counted, and shown by the status and by `verify`.

use s3sink_tests::{Record, Sink, Topic, Worker};
use serde_json::json;

use super::verify::{DEEP, assert_verdict};
use super::{assert_lost, drain, every, fixture};

/// A worker that has stored 500 records and holds 300 more.
fn holding_records() -> (Topic, Sink, Worker) {
    let (topic, sink) = fixture("doomed", 1, json!({"flush": every(500)}));
    topic.send_numbered(800);
    topic.expect_left_out(500..800);
    let worker = Worker::start(&sink);
    sink.group().wait_committed(&topic, &[500]);
    worker.wait_read(0, 800);
    (topic, sink, worker)
}

#[track_caller]
fn assert_the_deletion_shows(worker: &Worker, topic: &Topic) {
    assert_eq!(worker.wait_jumps("TopicDeleted"), [(500, 800)]);
    assert_lost(worker, "TopicDeleted", 300);
    let log = worker.log();
    assert!(log.lines().any(|line| ["ERROR", "deleted", &topic.name].iter().all(|part| line.contains(part))), "{log}");
}

#[test]
fn records_that_go_with_a_deleted_topic_are_counted_once() {
    let (topic, sink, worker) = holding_records();
    topic.delete();
    worker.wait_problem("UnknownTopic");
    assert_the_deletion_shows(&worker, &topic);

    topic.create_again();
    topic.send_numbered(1000);
    assert_eq!(sink.wait_exact(&topic).records, 1500);
    assert_the_deletion_shows(&worker, &topic);
}

/// Frozen, the worker never sees the moment in which the topic is missing.
fn recreate_unseen(worker: &Worker, topic: &Topic, records: usize) {
    worker.freeze();
    topic.delete();
    topic.create_again();
    topic.send_numbered(records);
    worker.thaw();
}

#[test]
fn records_that_go_with_a_recreated_topic_are_counted() {
    let (topic, sink, worker) = holding_records();
    recreate_unseen(&worker, &topic, 500);
    assert_the_deletion_shows(&worker, &topic);
    assert_eq!(sink.wait_exact(&topic).records, 1000);
}

/// Until it has checked the id, a worker takes the new topic's offsets for the old one's.
#[test]
fn a_recreated_topic_that_has_outgrown_the_old_one_may_raise_the_count_but_hides_no_loss() {
    let (topic, sink, worker) = holding_records();
    recreate_unseen(&worker, &topic, 1000);
    assert_eq!(sink.wait_exact(&topic).records, 1500);
    let jumps = worker.wait_jumps("TopicDeleted");
    assert!(matches!(jumps[..], [(500, 800..=1000)]), "{jumps:?}");
    assert_lost(&worker, "TopicDeleted", jumps[0].1 as u64 - 500);
}

#[test]
fn a_topic_that_is_recreated_shorter_when_all_is_stored_is_no_loss() {
    let (topic, sink) = fixture("no-loss", 1, json!({}));
    topic.send_numbered(500);
    let worker = Worker::start(&sink);
    sink.wait_exact(&topic);
    recreate_unseen(&worker, &topic, 20);
    assert_eq!(sink.wait_exact(&topic).records, 520);
    let status = worker.status();
    assert_eq!((status.jumps("TopicDeleted"), status.totals.records_lost.values().sum::<u64>()), (vec![], 0));
}

#[test]
fn a_topic_that_was_recreated_while_no_worker_ran_is_shown() {
    let (topic, sink) = fixture("unseen", 1, json!({}));
    topic.send_numbered(10);
    drain(&sink, &topic);
    topic.delete();
    topic.create_again();
    assert_eq!(Worker::start(&sink).wait_jumps("TopicRecreated"), [(0, 0)]);
    assert_verdict(&sink, DEEP, 0, &["with another id than the first", "its ledger ends at offset 10"]);
}

/// Has `lose` take offsets 10 to 14 away between two workers.
fn a_gap_stays_in_sight(reason: &str, lose: fn(&Sink, &Topic)) {
    let (topic, sink) = fixture("gap", 1, json!({"errors": {"onOffsetLoss": "Continue"}}));
    topic.send_numbered(10);
    drain(&sink, &topic);
    topic.send_numbered(10);
    topic.expect_left_out(10..15);
    lose(&sink, &topic);

    let worker = Worker::start(&sink);
    sink.wait_exact(&topic);
    assert_eq!(worker.status().jumps(reason), [(10, 15)]);
    assert_lost(&worker, reason, 5);
    worker.stop();

    topic.send([Record::numbered()]);
    let worker = Worker::start(&sink);
    sink.wait_exact(&topic);
    let status = worker.status();
    assert_eq!(status.jumps(reason), [(10, 15)]);
    assert_eq!(status.totals.records_lost.values().sum::<u64>(), 0, "it was counted again");
    assert_verdict(&sink, DEEP, 0, &["10 to 14", "no findings, but 5 offsets were passed over"]);
}

#[test]
fn a_move_forward_stays_in_sight() {
    a_gap_stays_in_sight("OffsetMoved", |sink, topic| sink.group().reset(topic, 0, 15));
}

#[test]
fn a_loss_to_retention_stays_in_sight() {
    a_gap_stays_in_sight("OffsetLoss", |_, topic| topic.delete_records_before(0, 15));
}
