//! `verify` must find damage that is planted in a topic's ledger and in shared objects.

use s3sink_tests::sink::ALL;
use s3sink_tests::{Record, Sink, Topic};
use serde_json::json;

use super::{batches, fixture};
use crate::worker::verify::{DEEP, SHALLOW, assert_verdict};
use crate::worker::{by_tenant, drain, every, of_tenants};

/// Three batches, each of one object with five records of each of two partitions.
fn stored() -> (Topic, Sink) {
    let (topic, sink) = fixture("verify", 2, json!({"partitionBy": by_tenant(), "flush": every(10)}));
    for _ in 0..3 {
        topic.send(of_tenants(1).take(10));
        drain(&sink, &topic);
    }
    assert_verdict(
        &sink,
        DEEP,
        0,
        &["2 partitions", "3 objects, 30 records, 30 of them compared with Kafka: no findings\n"],
    );
    (topic, sink)
}

/// The keys of the second batch's entry and object.
fn second_batch(sink: &Sink, topic: &Topic) -> (String, String) {
    let entry = batches(sink, topic).swap_remove(1);
    let key = sink.ledger_keys(topic, ALL).swap_remove(entry["number"].as_u64().unwrap() as usize);
    (key, entry["objects"][0]["key"].as_str().unwrap().to_owned())
}

#[test]
fn damaged_entries_and_missing_objects_are_found() {
    let (topic, sink) = stored();
    let (entry, object) = second_batch(&sink, &topic);
    let body = sink.bucket.get(&entry);
    for (pointer, value, finding) in [
        ("/ranges/1/start", json!(4), "ends at offset 5, but the next entry starts at 4"),
        ("/positions/1/entry", json!(0), "wrong about the entry that last moved it"),
        ("/unfinished", json!([]), "calls itself finished"),
        ("/token", json!("0".repeat(32)), "does not have the token of its batch"),
        ("/ranges/1/end", json!(11), "its offsets contradict each other"),
    ] {
        sink.edit_entry(&entry, |entry| *entry.pointer_mut(pointer).unwrap() = value);
        assert_verdict(&sink, SHALLOW, 1, &[finding]);
        sink.bucket.rewrite(&entry, body.clone());
    }
    sink.bucket.delete(&entry);
    assert_verdict(&sink, SHALLOW, 1, &["1 entries are missing"]);
    sink.bucket.put(&entry, body);
    sink.bucket.delete(&object);
    assert_verdict(&sink, SHALLOW, 1, &[&format!("{object} is missing, with 10 records"), "1 finding"]);

    topic.grow_to(3);
    topic.send([Record::numbered().partition(2)]);
    sink.bucket.delete(&sink.ledger_keys(&topic, ALL).pop().unwrap());
    assert_verdict(
        &sink,
        SHALLOW,
        1,
        &[&format!("{}-2: it has no ledger", topic.name), "the group's commit names entry"],
    );
}

#[test]
fn a_deep_check_allows_any_interleaving_and_no_other_change() {
    let (topic, sink) = stored();
    let (_, key) = second_batch(&sink, &topic);
    let metadata = sink.bucket.metadata(&key);
    let verdict = |numbers: &[u32], code: i32, says: &str| {
        let rows: String = numbers.iter().map(|n| format!("{{\"n\":{n},\"tenant\":\"t0\"}}\n")).collect();
        sink.bucket.put_with_metadata(&key, rows, metadata.clone());
        assert_verdict(&sink, DEEP, code, &[says]);
    };
    // Partition 0 has the even numbers.
    verdict(&[10, 12, 14, 16, 11, 13, 15, 17, 19, 19], 1, &key);
    verdict(&[10, 12, 14, 16, 18, 11, 15, 13, 17, 19], 1, &key);
    verdict(&[10, 12, 14, 16, 18, 11, 13, 15, 17], 1, &key);
    verdict(&[10, 12, 14, 16, 18, 11, 13, 15, 17, 19, 19], 1, &key);
    verdict(&[11, 10, 12, 13, 15, 17, 14, 16, 19, 18], 0, "30 of them compared");

    topic.delete_records_before(1, 7);
    assert_verdict(&sink, DEEP, 0, &["10 of them compared with Kafka: no findings"]);
}
