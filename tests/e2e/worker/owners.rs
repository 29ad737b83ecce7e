//! A topic's ledger belongs to one sink, until another adopts it.

use s3sink_tests::{Sink, Topic, Worker};
use serde_json::json;

use super::verify::{DEEP, assert_verdict};
use super::{assert_mentions, drain, fixture};

/// A sink that has stored ten records of each partition, and another with the same topic and prefix.
fn rivals(partitions: i32) -> (Topic, Sink, Sink) {
    let (topic, sink) = fixture("owned", partitions, json!({}));
    topic.send_numbered(10 * partitions as usize);
    drain(&sink, &topic);
    let rival = sink.named("elsewhere", "rival").with(json!({"kafka": {"groupId": format!("rival-{}", sink.name())}}));
    (topic, sink, rival)
}

fn adopting(sink: &Sink, from: &Sink) -> Sink {
    sink.with(json!({"s3": {"adopt": from.group_id()}}))
}

/// The previous release wrote no such file.
fn forget_the_owner(sink: &Sink, topic: &Topic) {
    let mut keys = sink.bucket.keys(&format!("{}/{}/", sink.state_prefix(), topic.name));
    keys.retain(|key| key.contains("/owner."));
    assert!(!keys.is_empty(), "there is no owner file");
    keys.iter().for_each(|key| sink.bucket.delete(key));
}

#[track_caller]
fn assert_refused(worker: &Worker, topic: &Topic, mentions: &[&str]) {
    let status = worker.wait("every partition to begin or stop", |status| {
        let decided = status.partitions.iter().filter(|owned| owned.stored.is_some() || owned.stopped.is_some());
        decided.count() == topic.partitions() as usize
    });
    let taken: Vec<_> = status.partitions.iter().filter(|owned| owned.stopped.is_none()).collect();
    assert!(taken.is_empty(), "it has taken {taken:?}");
    for stop in status.stops() {
        assert_eq!(stop.reason, "ForeignLedger");
        assert_mentions(&stop.message, mentions);
    }
}

fn a_second_sink_gets_no_new_partition(topic: &Topic, sink: &Sink, rival: &Sink) {
    topic.grow_to(4);
    topic.send_numbered(40);
    let second = Worker::start(rival);
    assert_refused(&second, topic, &[&sink.group_id(), "s3.adopt"]);

    let first = Worker::start(sink);
    assert_eq!(sink.wait_exact(topic).records, 60);
    second.stop();
    assert!(first.status().is_untroubled());
    assert!(
        (0..4).flat_map(|partition| sink.ledger(topic, partition)).all(|entry| entry["groupId"] == sink.group_id())
    );
    assert_eq!(rival.group().committed(topic), [None; 4]);
}

#[test]
fn a_second_sink_is_refused_for_the_whole_topic() {
    let (topic, sink, rival) = rivals(2);
    a_second_sink_gets_no_new_partition(&topic, &sink, &rival);
}

#[test]
fn a_second_sink_is_refused_where_no_owner_is_on_file() {
    let (topic, sink, rival) = rivals(2);
    forget_the_owner(&sink, &topic);
    a_second_sink_gets_no_new_partition(&topic, &sink, &rival);
}

#[test]
fn a_renamed_sink_adopts_the_ledger_once_the_old_one_has_no_members() {
    let (topic, old, new) = rivals(2);
    let old_worker = Worker::start(&old);
    old_worker.wait_owning(2);
    let new_worker = Worker::start(&adopting(&new, &old));
    assert_refused(&new_worker, &topic, &[&old.group_id(), "member"]);
    topic.send_numbered(20);
    old.wait_exact(&topic);
    assert_eq!(new.group().committed(&topic), [None; 2]);

    old_worker.stop();
    topic.send_numbered(20);
    assert_eq!(new.wait_exact(&topic).records, 60);
    new_worker.wait_untroubled();
    new_worker.stop();
    for partition in 0..2 {
        let ledger = new.ledger(&topic, partition);
        let first = ledger.iter().find(|entry| entry["groupId"] == new.group_id()).unwrap();
        assert_eq!((&first["kind"], &first["start"], &first["end"]), (&json!("takeover"), &json!(20), &json!(20)));
    }

    // The topic has changed hands for good, with the partitions that it has yet to get.
    topic.grow_to(3);
    topic.send_numbered(30);
    assert_refused(&Worker::start(&old), &topic, &[&new.group_id()]);
    assert_eq!(drain(&new, &topic).records, 90);
    assert_verdict(&new, DEEP, 0, &["90 records", "no findings"]);
}

#[test]
fn adopting_one_group_gives_no_right_to_the_ledger_of_another() {
    let (topic, sink, rival) = rivals(2);
    let rival = rival.with(json!({"s3": {"adopt": format!("{}-mistyped", sink.group_id())}}));
    assert_refused(&Worker::start(&rival), &topic, &[&sink.group_id()]);
    topic.send_numbered(20);
    drain(&sink, &topic);
}

/// Partitions 0 and 1 are the first sink's and the others the second's, as the previous release could leave them.
fn split() -> (Topic, Sink, Sink) {
    let (topic, sink, rival) = rivals(4);
    forget_the_owner(&sink, &topic);
    for key in (2..4).flat_map(|partition| sink.ledger_keys(&topic, partition)) {
        sink.edit_entry(&key, |entry| entry["groupId"] = json!(rival.group_id()));
    }
    sink.group().delete();
    topic.send_numbered(40);
    (topic, sink, rival)
}

#[test]
fn a_split_ledger_is_mended_by_the_sink_that_began_it() {
    let (topic, sink, rival) = split();
    let worker = Worker::start(&sink);
    assert_mentions(&worker.wait_stop("ForeignLedger").message, &[&rival.group_id(), "s3.adopt"]);
    sink.group().wait_committed(&topic, &[20, 20, 0, 0]);
    worker.stop();

    assert_eq!(drain(&adopting(&sink, &rival), &topic).records, 80);
    assert_verdict(&sink, DEEP, 0, &["80 records", "no findings"]);
}

#[test]
fn a_split_ledger_is_mended_by_the_sink_that_came_second() {
    let (topic, sink, rival) = split();
    assert_eq!(drain(&adopting(&rival, &sink), &topic).records, 80);
    assert_verdict(&rival, DEEP, 0, &["80 records", "no findings"]);
}
