//! The manual's way from Debezium's change events to a table.

use std::io::{BufRead, BufReader};

use s3sink_tests::bucket::decompress;
use s3sink_tests::{Record, Worker};

use super::*;

const EVENTS: &[u8] = include_bytes!("../../cases/debezium-events.tsv.gz");

#[test]
fn change_events_become_flat_parquet_from_which_the_manuals_query_gives_the_table() {
    let topic = Topic::create("changes", 3);
    topic.send(BufReader::new(decompress("events.gz", EVENTS)).lines().map(Result::unwrap).map(|line| {
        let (key, value) = line.split_once('\t').unwrap();
        let id = serde_json::from_str::<Value>(key).unwrap()["payload"]["id"].as_i64().unwrap();
        if value == "null" { Record::tombstone() } else { Record::raw(value) }.key(key).partition((id % 3) as i32)
    }));
    let example: Value = serde_saphyr::from_str(include_str!("../../../deploy/examples/debezium-table.yaml")).unwrap();
    let mut spec = example["spec"].clone();
    spec.as_object_mut().unwrap().retain(|name, _| !matches!(name.as_str(), "kafka" | "s3"));
    spec["partitionBy"][0]["topic"] = json!({"to": "orders"});
    let sink = sink(&topic, spec);
    let worker = Worker::start(&sink);
    wait_stored(&sink, &topic);
    worker.wait("every event", |status| status.totals.records_stored == 1_646);
    assert_eq!(worker.metrics().sum("s3sink_records_filtered_total", &[]), Some(290.0));
    assert_eq!(worker.metrics().sum("s3sink_unmatched_path", &[]), None);

    let folder = tempfile::tempdir().unwrap();
    for key in sink.bucket.keys("topics/orders/") {
        let path = folder.path().join(&key);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, sink.bucket.get(&key)).unwrap();
    }
    let table: Value = serde_json::from_str(&python("table.py", &[folder.path().to_str().unwrap()])).unwrap();
    let rows: Value = serde_json::from_str(include_str!("../../cases/debezium-final-rows.json")).unwrap();
    assert_eq!((&table["rows"], rows.as_array().unwrap().len()), (&rows, 266));
    for (column, expected) in [
        ("id", "BIGINT"),
        ("v", "VARCHAR"),
        ("total", "DECIMAL(10,2)"),
        ("at", "TIMESTAMP WITH TIME ZONE"),
        ("local", "TIMESTAMP"),
        ("__deleted", "BOOLEAN"),
        ("__source_ts_ms", "BIGINT"),
    ] {
        assert_eq!(table["types"][column], expected, "{}", table["types"]);
    }
}
