//! Parquet from JSON: its boundaries, its bad records and its size.

use s3sink_tests::parquet::output_for_events;
use s3sink_tests::{Events, Record, Worker};

use super::*;

/// **JSON into Parquet.**
#[test]
fn only_the_value_that_does_not_fit_is_a_bad_record_and_extra_fields_are_counted() {
    let topic = Topic::create("columns", 1);
    topic.send([
        Record::raw(r#"{"id":1}"#),
        Record::raw(r#"{"id":"two"}"#).dead_letter(),
        Record::raw(r#"{"id":3,"extra":true}"#).stored_as(r#"{"id":3}"#),
        Record::raw(r#"{"id":9007199254740993}"#),
    ]);
    let columns = json!([{"name": "id", "type": "bigint"}, {"name": "note", "type": "string"}]);
    let spec = json!({"output": {"format": "Parquet", "columns": columns}, "errors": {"onBadRecord": "DeadLetter"}});
    let sink = sink(&topic, spec);
    let worker = Worker::start(&sink);
    sink.wait_exact(&topic);
    worker.wait("the totals", |status| status.totals.records_stored == 3);
    assert_eq!(worker.metrics().sum("s3sink_records_with_undeclared_fields_total", &[]), Some(1.0));
}

/// **The record on the file boundary.**
#[test]
fn count_size_and_timer_that_fire_together_lose_and_repeat_nothing() {
    let topic = Topic::create("boundary", 1);
    let flush = json!({"records": 500, "objectSize": "3Ki", "interval": "100ms"});
    let sink = sink(&topic, json!({"output": output_for_events(), "flush": flush}));
    let worker = Worker::start(&sink);
    worker.wait_owning(1);
    for _ in 0..40 {
        topic.send_numbered(250);
        std::thread::sleep(std::time::Duration::from_millis(40));
    }
    assert_eq!(sink.wait_exact(&topic).records, 10_000);
}

#[test]
fn files_are_at_most_a_tenth_larger_than_pyarrows() {
    let topic = Topic::create("sizes", 1);
    topic.send(Events::new(1).take(20_020));
    for codec in ["Snappy", "Zstd", "Gzip", "None"] {
        // A large file and a small one.
        let spec =
            json!({"output": output_for_events(), "flush": {"records": 20_000, "interval": "1h"}, "partitionBy": []});
        let sink = sink(&topic, spec).with(json!({"output": {"compression": codec}}));
        let worker = Worker::start(&sink);
        worker.wait_read(0, 20_020);
        worker.stop();
        let (audit, folder) = (sink.wait_exact(&topic), tempfile::tempdir().unwrap());
        download(&sink, &topic, folder.path());
        assert_eq!(audit.batches(), [(0, 20_000), (20_000, 20)]);
        for object in audit.objects {
            let path = folder.path().join(object.key.rsplit('/').next().unwrap());
            let theirs: u64 = python("sizes.py", &[codec, path.to_str().unwrap()]).trim().parse().unwrap();
            println!("{codec}, {} rows: {} bytes, pyarrow {theirs}", object.records, object.size);
            assert!(object.size * 10 <= theirs * 11, "{}: {} bytes against {theirs}", object.key, object.size);
        }
    }
}

#[test]
fn a_column_that_changes_type_within_a_folder_is_reported() {
    let topic = Topic::create("retyped", 1);
    let record = |kind: &str, total: Value| {
        let schema = json!({"type": "struct", "fields": [{"field": "total", "type": kind}]});
        Record::raw(json!({"schema": schema, "payload": {"total": total}}).to_string())
    };
    topic.send([record("int32", json!(1)), record("double", json!(1.5))]);
    let input = json!({"value": {"format": "ConnectJson"}});
    let sink = sink(&topic, json!({"input": input, "output": {"format": "Parquet"}, "flush": {"records": 1}}));
    let status = Worker::start(&sink).wait("the change", |status| !status.type_changes.is_empty());
    let change = ["folder", "column", "from", "to"].map(|name| status.type_changes[0][name].clone());
    assert_eq!(change, ["partition=0", "total", "int", "double"]);
}
