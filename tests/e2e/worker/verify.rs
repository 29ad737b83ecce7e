//! `verify` must pass a sound bucket and find damage that is planted in one.

use s3sink_tests::{Action, Launch, Proxy, Record, Sink, Topic, When, Worker};
use serde_json::json;

use super::{assert_mentions, drain, every, fixture};

pub const SHALLOW: &[&str] = &["verify"];
pub const DEEP: &[&str] = &["verify", "--deep"];

/// Three objects of ten records.
fn stored() -> (Topic, Sink) {
    let (topic, sink) = fixture("verify", 1, json!({"flush": every(10)}));
    topic.send_numbered(30);
    drain(&sink, &topic);
    (topic, sink)
}

#[track_caller]
pub fn assert_verdict(sink: &Sink, command: &[&str], code: i32, mentions: &[&str]) {
    let output = Launch::new(sink).run(command);
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert_eq!(output.status.code(), Some(code), "{command:?}:\n{stdout}{stderr}");
    assert!(!stderr.is_empty(), "{command:?} showed no progress");
    assert_mentions(if code == 2 { &stderr } else { &stdout }, mentions);
}

#[test]
fn a_sound_bucket_passes_and_is_left_as_it_was() {
    let spec = json!({
        "partitionBy": super::by_tenant(),
        "output": {"compression": "Gzip"},
        "errors": {"onBadRecord": "DeadLetter", "onTombstone": "Skip"},
    });
    let (topic, sink) = fixture("sound", 3, spec);
    topic.send(super::of_tenants(4).take(60).chain([Record::raw("{").dead_letter(), Record::tombstone()]));
    drain(&sink, &topic);
    let sink = sink.with(json!({"output": {"compression": "Zstd"}}));
    topic.send(super::of_tenants(4).take(60));
    drain(&sink, &topic);
    // Records that the sink has yet to read are no finding.
    topic.send_numbered(5);

    let before = (sink.bucket.list(""), sink.group().committed(&topic));
    assert_verdict(&sink, SHALLOW, 0, &["121 records", "no findings"]);
    assert_verdict(&sink, DEEP, 0, &["121 records", "no findings"]);
    assert_eq!((sink.bucket.list(""), sink.group().committed(&topic)), before);
}

#[test]
fn a_missing_or_replaced_object_is_found() {
    let (topic, sink) = stored();
    let key = sink.key(&topic, 0, 10);
    let body = sink.bucket.get(&key);
    sink.bucket.delete(&key);
    assert_verdict(&sink, SHALLOW, 1, &[&key]);
    sink.bucket.put(&key, body);
    assert_verdict(&sink, SHALLOW, 1, &[&key]);
}

#[test]
fn a_missing_ledger_entry_is_found() {
    let (topic, sink) = stored();
    let position = sink.ledger(&topic, 0).iter().position(|entry| entry["start"] == 10).unwrap();
    sink.bucket.delete(&sink.ledger_keys(&topic, 0)[position]);
    assert_verdict(&sink, SHALLOW, 1, &[&topic.name, "10", "20"]);
}

#[test]
fn changed_missing_repeated_and_reordered_rows_are_found_by_a_deep_check() {
    let (topic, sink) = stored();
    let key = sink.key(&topic, 0, 10);
    let (text, metadata) = (String::from_utf8(sink.bucket.read(&key)).unwrap(), sink.bucket.metadata(&key));
    let (twelve, thirteen) = ("{\"n\":12}\n", "{\"n\":13}\n");
    let damaged = [
        text.replace(twelve, "{\"n\":21}\n"),
        text.replace(twelve, ""),
        text.replace(twelve, &twelve.repeat(2)),
        text.replace(&format!("{twelve}{thirteen}"), &format!("{thirteen}{twelve}")),
        text.clone() + twelve,
    ];
    for body in damaged {
        sink.bucket.put_with_metadata(&key, body, metadata.clone());
        assert_verdict(&sink, DEEP, 1, &[&key]);
    }
    sink.bucket.put_with_metadata(&key, text, metadata);
    assert_verdict(&sink, DEEP, 0, &[]);
}

#[test]
fn records_that_retention_has_since_removed_are_no_finding() {
    let (topic, sink) = stored();
    topic.delete_records_before(0, 15);
    assert_verdict(&sink, DEEP, 0, &[]);
}

#[test]
fn a_store_that_cannot_be_read_is_neither_a_pass_nor_a_finding() {
    let (_topic, sink) = stored();
    let proxy = Proxy::start(&sink.bucket);
    proxy.inject(When::always(), Action::Refuse);
    assert_verdict(&sink.through(&proxy), SHALLOW, 2, &["AccessDenied"]);
}

#[test]
fn headers_that_cannot_be_read_again_are_neither_a_pass_nor_a_finding() {
    let (topic, sink) = fixture("headers", 1, json!({"output": {"envelope": {}}}));
    topic.send([(0..100_001).fold(Record::numbered(), |record, _| record.header("h", None))]);
    let _worker = Worker::start(&sink);
    sink.group().wait_committed(&topic, &[1]);
    assert_verdict(&sink, DEEP, 2, &["offset 0", "over 100,000"]);
}

#[test]
fn where_each_ledger_began_is_told_with_what_it_passed_over() {
    let (topic, sink) = fixture("began", 2, json!({"kafka": {"start": {"from": "Latest"}}}));
    topic.send(vec![Record::numbered().partition(0).left_out(); 7]);
    let worker = Worker::start(&sink);
    worker.wait_owning(2);
    topic.send_numbered(10);
    sink.wait_exact(&topic);

    let began = [(0, 7), (1, 0)].map(|(partition, at)| format!("began   {}-{partition}: at offset {at}", topic.name));
    for command in [SHALLOW, DEEP] {
        assert_verdict(
            &sink,
            command,
            0,
            &[&began[0], &began[1], "Latest", "no findings, but 7 offsets were passed over"],
        );
    }
}

#[test]
fn a_partition_with_records_and_no_ledger_is_found() {
    let (topic, sink) = stored();
    topic.grow_to(2);
    assert_verdict(&sink, SHALLOW, 0, &["no findings"]);
    topic.send([Record::numbered().partition(1)]);
    assert_verdict(&sink, SHALLOW, 1, &[&format!("{}-1", topic.name), "no ledger"]);
}
