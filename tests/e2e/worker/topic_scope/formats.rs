//! Shared objects in every format, and records that cannot be stored in them.

use s3sink_tests::parquet::output_for_events;
use s3sink_tests::{Record, Sink, Topic, Worker};
use serde_json::{Value, json};

use super::{batches, fixture};
use crate::worker::verify::{DEEP, assert_verdict};
use crate::worker::{by_tenant, drain, every, of_tenants};

/// One batch of four partitions: 60 records in three folders, and two dead letters of different partitions.
fn store_one_batch(spec: Value) -> (Topic, Sink) {
    let common = json!({"partitionBy": [{"header": {"key": "tenant"}}], "flush": every(60)});
    let (topic, sink) = fixture("formats", 4, common);
    // Any value is good as Bytes, unless it is listed.
    let skip =
        json!([{"topic": topic.name, "partition": 1, "offset": 0}, {"topic": topic.name, "partition": 3, "offset": 0}]);
    let errors = if spec["input"].is_null() { json!({"onBadRecord": "DeadLetter"}) } else { json!({"skip": skip}) };
    let sink = sink.with(spec).with(json!({"errors": errors}));
    topic.send([1, 3].map(|partition| Record::raw("{").header("trace", Some(b"7")).partition(partition).dead_letter()));
    let tenants = (0..3).cycle().map(|tenant| format!("t{tenant}"));
    topic
        .send(of_tenants(3).zip(tenants).take(60).map(|(record, name)| record.header("tenant", Some(name.as_bytes()))));
    let _worker = Worker::start(&sink);
    sink.group().wait_committed(&topic, &topic.end_offsets());

    assert_eq!((sink.objects(&topic).len(), batches(&sink, &topic).len()), (3, 1));
    assert_eq!((sink.bucket.keys("topics/_errors/").len(), sink.dead_letters(&topic).len()), (1, 2));
    assert_verdict(&sink, DEEP, 0, &["62 of them compared with Kafka: no findings"]);
    (topic, sink)
}

#[track_caller]
fn assert_another_objects_rows_are_noticed(topic: &Topic, sink: &Sink) {
    let objects = sink.objects(topic);
    let (key, other) = (&objects[0].key, sink.bucket.get(&objects[1].key));
    sink.bucket.put_with_metadata(key, other, sink.bucket.metadata(key));
    assert_verdict(sink, DEEP, 1, &[key, "1 finding"]);
}

#[test]
fn partitions_share_lines_parquet_and_dead_letters() {
    for spec in [
        json!({"output": {"compression": "Gzip"}}),
        json!({"input": {"value": {"format": "Bytes"}}, "output": {"format": "Bytes", "separator": "<>", "compression": "Zstd"}}),
        json!({"output": output_for_events()}),
    ] {
        let (topic, sink) = store_one_batch(spec);
        let audit = sink.audit(&topic).assert_exact();
        assert!(
            audit.objects.iter().all(|object| (object.records, object.partitions) == (20, 4)),
            "{:?}",
            audit.objects
        );
        assert_another_objects_rows_are_noticed(&topic, &sink);
    }
}

/// The auditor does not read Avro, so `verify` is the only judge of the rows.
#[test]
fn partitions_share_avro() {
    let (topic, sink) =
        store_one_batch(json!({"output": {"format": "Avro", "columns": output_for_events()["columns"]}}));
    assert_another_objects_rows_are_noticed(&topic, &sink);
}

#[test]
fn a_bad_record_stops_its_partition_after_what_it_gave_and_not_the_others() {
    let (topic, sink) = fixture("one-bad", 3, json!({"partitionBy": by_tenant()}));
    topic.send(of_tenants(2).take(6));
    topic.send([Record::raw("{").partition(1).dead_letter()]);
    topic.send(of_tenants(2).take(6));
    let worker = Worker::start(&sink);
    assert_eq!(worker.wait_stop("BadRecord").offset, Some(2));
    sink.group().wait_committed(&topic, &[4, 2, 4]);
    topic.send(of_tenants(2).take(6));
    sink.group().wait_committed(&topic, &[6, 2, 6]);
    let stopped = worker.status().partitions.into_iter().filter(|it| it.stopped.is_some()).map(|it| it.partition);
    assert_eq!(Vec::from_iter(stopped), [1]);
    worker.stop();

    let skip = json!([{"topic": topic.name, "partition": 1, "offset": 2}]);
    let audit = drain(&sink.with(json!({"errors": {"skip": skip}})), &topic);
    assert_eq!((audit.records, audit.dead_letters), (18, 1));
}

#[test]
fn a_time_span_counts_for_each_partition_by_itself() {
    const HOUR_MS: i64 = 3_600_000;
    let flush = json!({"recordTimeSpan": "1h", "interval": "1h"});
    let (topic, sink) = fixture("span", 2, json!({"partitionBy": [{"time": {"pattern": "yyyy"}}], "flush": flush}));
    let at = |partition, hours: i64| {
        Record::numbered().partition(partition).timestamp_ms(1_700_000_000_000 + hours * HOUR_MS)
    };
    topic.send([at(0, 0), at(0, 0), at(1, 240), at(1, 240)]);
    let worker = Worker::start(&sink);
    worker.wait_read(0, 2);
    worker.wait_read(1, 2);
    topic.send([at(0, 2)]);
    sink.group().wait_committed(&topic, &[2, 2]);
    let objects = sink.audit(&topic).objects;
    assert_eq!(Vec::from_iter(objects.iter().map(|object| (object.records, object.partitions))), [(4, 2)]);
    worker.stop();
    sink.wait_exact(&topic);
}
