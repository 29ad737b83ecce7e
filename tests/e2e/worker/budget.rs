//! More work than there are requests, memory or seconds for.

use std::collections::BTreeSet;
use std::sync::mpsc::channel;
use std::time::Duration;

use s3sink_tests::{Action, Launch, Operation, Proxy, Record, Sink, Topic, When, Worker, wait};
use serde_json::json;

use super::{bulky, by_tenant, every, fixture, leave_declared, of_tenants};

/// A topic with one record for each folder in each partition.
fn spread(partitions: i32, folders: usize) -> (Topic, Sink) {
    let (topic, sink) = fixture("spread", partitions, json!({"partitionBy": by_tenant(), "flush": every(folders)}));
    let fill = |partition| of_tenants(folders).take(folders).map(move |record: Record| record.partition(partition));
    topic.send((0..partitions).flat_map(fill));
    (topic, sink)
}

#[test]
fn many_large_unpublished_entries_are_all_finished() {
    // What 300 long folder names come to. Spaces take as much room, and spare the store 24,000 objects.
    const ENTRY_BYTES: usize = 400_000;
    let (topic, sink) = spread(80, 2);
    leave_declared(&sink, &topic, |_| false);
    for key in sink.bucket.keys(&sink.state_prefix()).iter().filter(|key| key.ends_with("/9999999999999998.json")) {
        let mut entry = sink.bucket.get(key).to_vec();
        entry.resize(ENTRY_BYTES, b' ');
        sink.bucket.rewrite(key, entry);
    }
    let large = sink.bucket.list("").into_iter().filter(|object| object.size == ENTRY_BYTES as u64);
    assert_eq!(large.count(), 80);

    let worker = Worker::start(&sink);
    assert_eq!(sink.wait_exact(&topic).objects.len(), 160);
    worker.wait_untroubled();
}

/// Holds back every object until this many are under way, none of which may have been given up and tried again.
fn objects_go_at_once(sink: &Sink, topic: &Topic, count: usize) {
    let (proxy, (sender, arrived)) = (Proxy::start(&sink.bucket), channel());
    let publishing = When::request(move |request| {
        request.creates() && !request.is_state() && sender.send(request.key.clone()).is_ok()
    });
    let held = proxy.inject(publishing, Action::HoldRequest);
    let _worker = Worker::start(&sink.through(&proxy));
    let mut keys = BTreeSet::new();
    while keys.len() < count {
        let key = arrived.recv_timeout(wait::LIMIT).expect("another object");
        assert!(keys.insert(key), "only {} objects were under way at once", keys.len());
    }
    held.lift();
    sink.wait_exact(topic);
}

#[test]
fn a_hundred_objects_are_published_at_once() {
    let (topic, sink) = spread(1, 100);
    objects_go_at_once(&sink, &topic, 100);
}

#[test]
fn six_parts_of_one_object_are_uploaded_at_once_with_the_default_part_size() {
    let (topic, sink) = fixture("parts", 1, json!({"flush": every(1_000)}));
    topic.send(bulky(100_000).take(1_000));
    let (proxy, (sender, arrived)) = (Proxy::start(&sink.bucket), channel());
    let uploading = When::request(
        move |request| matches!(request.operation, Operation::UploadPart(number) if !request.is_state() && sender.send(number).is_ok()),
    );
    let held = proxy.inject(uploading, Action::HoldRequest);
    let _worker = Worker::start(&sink.through(&proxy));
    let mut parts = BTreeSet::new();
    while parts.len() < 6 {
        let number = arrived.recv_timeout(wait::LIMIT).expect("another part");
        assert!(parts.insert(number), "only {} parts were under way at once", parts.len());
    }
    held.lift();
    assert_eq!(sink.wait_exact(&topic).objects.len(), 1);
}

#[test]
fn replays_run_side_by_side() {
    let (topic, sink) = spread(8, 1);
    leave_declared(&sink, &topic, |_| false);
    objects_go_at_once(&sink, &topic, 8);
}

#[test]
fn sigterm_behind_a_slow_store_declares_only_what_it_finishes() {
    const PARTITIONS: i32 = 20;
    const FOLDERS: usize = 150;
    let (topic, sink) = spread(PARTITIONS, FOLDERS);
    let proxy = Proxy::start(&sink.bucket);
    proxy.delay(Duration::from_millis(100));
    let slow = sink.through(&proxy).with(json!({"flush": every(FOLDERS + 1)}));
    let worker = Launch::new(&slow).flag("--shutdown-seconds", "5").start();
    (0..PARTITIONS).for_each(|partition| _ = worker.wait_read(partition, FOLDERS as i64));
    let exit = worker.terminate();
    proxy.wait_idle();

    let entries = (0..PARTITIONS).flat_map(|partition| sink.ledger(&topic, partition));
    let declared: usize = entries.map(|entry| entry["objects"].as_array().unwrap().len()).sum();
    assert_eq!((exit.code(), sink.objects(&topic).len()), (Some(0), declared));
    assert!(declared > 0, "it left everything to its successor");

    let successor = Worker::start(&sink);
    sink.wait_exact(&topic);
    assert!(!successor.log().contains("replaying"));
}
