//! Somebody else's objects, ledgers and consumers. The worker harms none, and goes on by itself once they are gone.

use std::time::Duration;

use s3sink_tests::{Record, Store, Worker, wait};
use serde_json::json;

use super::{assert_mentions, drain, fixture, fixture_on};

fn a_foreign_object_stops_its_partition_until_it_is_moved(store: Store) {
    let (topic, sink) = fixture_on(store, "foreign", 2, json!({}));
    let key = sink.key(&topic, 1, 0);
    sink.bucket.put(&key, "not ours\n");
    topic.send_numbered(20);
    let worker = Worker::start(&sink);
    assert_mentions(&worker.wait_stop("ForeignObject").message, &[&key]);
    sink.group().wait_committed(&topic, &[10, 0]);
    assert_eq!(sink.bucket.get(&key), "not ours\n");

    sink.bucket.delete(&key);
    sink.wait_exact(&topic);
    worker.wait_untroubled();
}

#[test]
fn a_foreign_object_on_minio() {
    a_foreign_object_stops_its_partition_until_it_is_moved(Store::minio());
}

#[test]
fn a_foreign_object_on_seaweedfs() {
    a_foreign_object_stops_its_partition_until_it_is_moved(Store::seaweedfs());
}

#[test]
fn a_second_sink_on_the_same_prefix_stops_and_leaves_the_first_alone() {
    let (topic, sink) = fixture("shared", 1, json!({}));
    topic.send_numbered(10);
    let first = Worker::start(&sink);
    sink.wait_exact(&topic);

    let twin = sink.named("default", &format!("{}-twin", sink.name()));
    let second = Worker::start(&twin);
    assert_mentions(&second.wait_stop("ForeignLedger").message, &[&sink.group_id()]);
    topic.send_numbered(10);
    sink.wait_exact(&topic);
    second.stop();
    assert!(first.status().is_untroubled());
    assert!(sink.ledger(&topic, 0).iter().all(|entry| entry["groupId"] == sink.group_id()));
    assert_eq!(twin.group().committed(&topic), [None]);
}

#[test]
fn a_ledger_head_that_cannot_be_read_stops_its_partition_until_it_is_restored() {
    let (topic, sink) = fixture("unreadable", 2, json!({}));
    topic.send_numbered(10);
    drain(&sink, &topic);
    let heads = [0, 1].map(|partition| sink.ledger_keys(&topic, partition).pop().unwrap());
    let originals = heads.each_ref().map(|key| sink.bucket.get(key));
    let overwrite = |key: &str, body: &[u8]| {
        sink.bucket.delete(key);
        sink.bucket.put(key, body.to_vec());
    };
    overwrite(&heads[0], br#"{"version":99}"#);
    overwrite(&heads[1], &originals[1][..20]);

    topic.send_numbered(10);
    let worker = Worker::start(&sink);
    let status = worker.wait("both partitions to stop", |status| status.stops().count() == 2);
    for (partition, key) in heads.iter().enumerate() {
        let stop = status.partition(partition as i32).unwrap().stopped.as_ref().unwrap();
        assert_eq!(stop.reason, "UnreadableLedger");
        assert_mentions(&stop.message, &[key]);
    }
    assert_eq!(sink.audit(&topic).records, 10);

    // Frozen, it cannot look while the head is missing.
    worker.freeze();
    heads.iter().zip(&originals).for_each(|(key, body)| overwrite(key, body));
    worker.thaw();
    sink.wait_exact(&topic);
    worker.wait_untroubled();
}

fn nothing_is_stored_while_a_foreign_member_is_in_the_group(assignor: &str) {
    let (topic, sink) = fixture("foreign-member", 2, json!({}));
    let group = sink.group();
    let foreign_member = group.join_as_foreign_member(&topic, assignor);
    group.wait_members(1);
    topic.send(vec![Record::numbered(); 20]);
    let worker = Worker::start(&sink);
    assert_mentions(&worker.wait_problem("ForeignGroupMember").message, &[&sink.group_id()]);
    wait::throughout(Duration::from_secs(4), "nothing is written", || {
        sink.objects(&topic).is_empty() && (0..2).all(|partition| sink.ledger_keys(&topic, partition).is_empty())
    });

    drop(foreign_member);
    sink.wait_exact(&topic);
    worker.wait_untroubled();
}

#[test]
fn a_foreign_member_with_the_same_assignor() {
    nothing_is_stored_while_a_foreign_member_is_in_the_group("cooperative-sticky");
}

/// As a connector that is still running would be.
#[test]
fn a_foreign_member_with_another_assignor() {
    nothing_is_stored_while_a_foreign_member_is_in_the_group("range");
}

#[test]
fn a_foreign_member_that_joins_later() {
    let (topic, sink) = fixture("latecomer", 2, json!({}));
    topic.send_numbered(10);
    let worker = Worker::start(&sink);
    sink.wait_exact(&topic);
    let foreign_member = sink.group().join_as_foreign_member(&topic, "cooperative-sticky");
    worker.wait_problem("ForeignGroupMember");
    worker.wait_owning(0);
    let objects = sink.objects(&topic);
    topic.send_numbered(10);
    wait::throughout(Duration::from_secs(4), "nothing is stored", || sink.objects(&topic) == objects);

    drop(foreign_member);
    sink.wait_exact(&topic);
    worker.wait_untroubled();
}
