//! A topic's ledger with `s3.stateRetention`.

use std::time::Duration;

use s3sink_tests::sink::ALL;
use s3sink_tests::{Action, Proxy, Record, Sink, Topic, When, Worker, wait};
use serde_json::json;

use super::{batches, fixture};
use crate::worker::verify::{DEEP, SHALLOW, assert_verdict};
use crate::worker::{crash_while_publishing, drain, every};

/// An entry for each of six records.
fn stored(label: &str) -> (Topic, Sink) {
    let (topic, sink) = fixture(label, 2, json!({"flush": every(1), "s3": {"stateRetention": "7d"}}));
    topic.send_numbered(6);
    drain(&sink, &topic);
    (topic, sink)
}

/// Makes every entry before the head 8 days old. Gives the head's number.
fn age(sink: &Sink, topic: &Topic) -> u64 {
    let keys = sink.ledger_keys(topic, ALL);
    keys[..keys.len() - 1].iter().for_each(|key| sink.bucket.backdate(key, Duration::from_hours(8 * 24)));
    sink.ledger_numbers(topic, ALL).pop().unwrap()
}

fn to_partition(partition: i32) -> [Record; 1] {
    [Record::numbered().partition(partition)]
}

#[test]
fn old_entries_go_and_verify_still_finds_one_that_is_missing() {
    let (topic, sink) = stored("pruned");
    let head = age(&sink, &topic);
    assert_verdict(&sink, &["verify", "--deep", "--since", "1d"], 0, &["2 partitions, 2 entries", "no findings"]);
    let worker = Worker::start(&sink);
    topic.send(to_partition(0));
    wait::until("the old entries to go", || sink.ledger_numbers(&topic, ALL).starts_with(&[0, head]));
    let mark = format!("/pruned/all.{}.json", 9_999_999_999_999_999 - head);
    assert!(sink.bucket.keys("").iter().any(|key| key.ends_with(&mark)), "there is no {mark}");
    worker.stop();

    topic.send_numbered(2);
    drain(&sink, &topic);
    let pruned = format!("between entry 0 and entry {head} were pruned");
    assert_verdict(&sink, DEEP, 0, &[&pruned, "3 of them compared with Kafka: no findings"]);
    sink.bucket.delete(&sink.ledger_keys(&topic, ALL)[1]);
    assert_verdict(&sink, SHALLOW, 1, &["1 entries are missing"]);
}

#[test]
fn an_unfinished_entry_outlasts_its_retention_while_the_other_partition_goes_on() {
    let (topic, sink) = stored("kept");
    topic.send(to_partition(1));
    crash_while_publishing(&sink, 0);
    let unfinished = batches(&sink, &topic).pop().unwrap()["number"].as_u64().unwrap();
    let proxy = Proxy::start(&sink.bucket);
    let refusal = proxy.inject(When::publishing().key_contains("/partition=1/"), Action::Refuse);
    let worker = Worker::start(&sink.through(&proxy));
    topic.send([to_partition(0), to_partition(0), to_partition(0)].concat());
    sink.group().wait_committed(&topic, &[6, 3]);
    worker.terminate();

    let head = age(&sink, &topic);
    let _worker = Worker::start(&sink.through(&proxy));
    topic.send(to_partition(0));
    wait::until("the old entries to go", || sink.ledger_numbers(&topic, ALL).starts_with(&[0, unfinished, head]));
    let unpublished = format!("1 objects of entry {unfinished} are not published yet");
    assert_verdict(&sink, SHALLOW, 0, &[&unpublished, "no findings"]);
    let key = sink.ledger_keys(&topic, ALL).swap_remove(1);
    let body = sink.bucket.get(&key);
    sink.bucket.delete(&key);
    assert_verdict(&sink, SHALLOW, 1, &[&format!("{key} is missing, and its batch is not finished")]);

    sink.bucket.put_aged(&key, body, Duration::from_hours(8 * 24));
    refusal.lift();
    sink.wait_exact(&topic);
    assert_verdict(&sink, DEEP, 0, &["no findings"]);
}
