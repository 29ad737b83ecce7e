//! `tests/python/produce.py` writes each case, and `check.py` reads back what the sink made of it.

use s3sink_tests::env::binary;
use s3sink_tests::{Launch, Worker};

use super::*;

/// Stores the case with each spec in turn, and has the readers compare. Gives the sinks.
fn round_trip(case: &str, format: &str, specs: &[Value]) -> (Topic, Vec<Sink>, Registry) {
    let (topic, registry, folder) = (Topic::create("typed", 1), Registry::start(&[]), tempfile::tempdir().unwrap());
    python("produce.py", &[case, &topic.name, &registry.url]);
    let (mut sinks, mut arguments) = (Vec::new(), vec![case.to_owned()]);
    for (index, spec) in specs.iter().enumerate() {
        let flush = json!({"records": topic.end_offsets()[0], "interval": "1h"});
        let sink = sink(&topic, json!({"input": registry.input(format), "flush": flush})).with(spec.clone());
        let types = spec["output"]["types"].as_str().unwrap_or("Portable");
        let _worker = Worker::start(&sink);
        wait_stored(&sink, &topic);
        arguments.push(download(&sink, &topic, &folder.path().join(format!("{types}-{index}"))));
        sinks.push(sink);
    }
    python("check.py", &arguments.iter().map(String::as_str).collect::<Vec<_>>());
    (topic, sinks, registry)
}

fn in_hive_folders(output: Value) -> Value {
    let day = json!({"time": {"pattern": "'dt'=yyyy-MM-dd", "source": "Field", "path": "at"}});
    json!({"output": output, "partitionBy": [{"field": {"path": "region", "name": "area"}}, day]})
}

fn to(format: &str, compression: &str) -> Value {
    in_hive_folders(json!({"format": format, "compression": compression}))
}

fn exactly(format: &str) -> Value {
    in_hive_folders(json!({"format": format, "types": "Exact"}))
}

/// **Values that change silently.**
#[test]
fn avro_values_survive_in_every_format_and_verify_agrees() {
    let specs =
        [to("Parquet", "Snappy"), to("Avro", "Snappy"), to("Json", "None"), exactly("Parquet"), exactly("Avro")];
    let (topic, sinks, _registry) = round_trip("Avro", "Avro", &specs);
    for sink in &sinks[..2] {
        let verify = || Launch::new(sink).run(&["verify", "--deep"]);
        assert!(verify().status.success(), "{:?}", verify());

        let objects = sink.objects(&topic);
        let (key, other) = (&objects[0].key, sink.bucket.get(&objects[1].key));
        sink.bucket.put_with_metadata(key, other, sink.bucket.metadata(key));
        assert_eq!(verify().status.code(), Some(1), "another object's rows are not noticed in {key}");
    }
}

#[test]
fn protobuf_values_survive_in_every_format() {
    round_trip(
        "Protobuf",
        "Protobuf",
        &[to("Parquet", "Zstd"), to("Avro", "Zstd"), to("Json", "None"), exactly("Parquet"), exactly("Avro")],
    );
}

#[test]
fn json_schema_values_survive_in_every_format() {
    round_trip(
        "JsonSchema",
        "JsonSchema",
        &[to("Parquet", "Gzip"), to("Avro", "Deflate"), to("Json", "None"), exactly("Parquet"), exactly("Avro")],
    );
}

#[test]
fn schemaless_values_survive_in_declared_columns() {
    let columns = [
        ("n", "smallint"),
        ("region", "string"),
        ("at", "timestamp"),
        ("note", "string"),
        ("big", "bigint"),
        ("paid", "boolean"),
        ("weight", "float"),
        ("score", "double"),
        ("blob", "binary"),
        ("price", "decimal(5,2)"),
        ("due", "date"),
        ("id", "uuid"),
        ("state", "varchar(4)"),
        ("counts", "map<string,array<int>>"),
        ("address", "struct<lines:array<string>,city:string>"),
        ("free", "json"),
    ];
    let columns = columns.map(|(name, column_type)| json!({"name": name, "type": column_type}));
    let mut portable = columns.clone();
    portable.iter_mut().filter(|column| column["type"] == "uuid").for_each(|column| column["type"] = "string".into());
    let to = |format: &str| {
        in_hive_folders(json!({"format": format, "compression": "None", "types": "Exact", "columns": columns}))
    };
    round_trip(
        "Json",
        "Json",
        &[to("Parquet"), to("Avro"), in_hive_folders(json!({"format": "Parquet", "columns": portable}))],
    );
}

#[test]
fn spark_opens_every_example_and_all_readers_agree_on_the_rarer_types() {
    let registry = Registry::start(&[]);
    python("previews.py", &[binary("kubectl-s3sink").to_str().unwrap(), &registry.url]);
}

/// **Two schema versions alternate.**
#[test]
fn alternating_versions_make_two_objects() {
    let (topic, sinks, _) = round_trip("alternating", "Avro", &[json!({"output": {"format": "Parquet"}})]);
    assert_eq!(sinks[0].objects(&topic).len(), 2);
}

#[test]
fn a_table_can_be_rebuilt_from_a_debezium_topic_with_deletes() {
    let spec = json!({
        "input": {"key": {"format": "Avro"}},
        "output": {"format": "Parquet", "envelope": {}},
        "errors": {"onTombstone": "Write"},
    });
    round_trip("changes", "Avro", &[spec]);
}

#[test]
fn pythons_indexes_after_a_map_are_read_from_a_header() {
    round_trip("after-a-map", "Protobuf", &[json!({"input": {"value": {"messageIndexes": "Python"}}})]);
}

#[test]
#[ignore = "needs S3SINK_PREVIOUS_WORKER"]
fn an_upgrade_changes_no_column_of_a_topic_that_has_begun() {
    let previous =
        std::env::var("S3SINK_PREVIOUS_WORKER").expect("set S3SINK_PREVIOUS_WORKER to the previous release's worker");
    let registry = Registry::start(&[]);
    for case in ["Avro", "Protobuf", "JsonSchema"] {
        for format in ["Parquet", "Avro", "Json"] {
            let (topic, folder) = (Topic::create("upgrade", 1), tempfile::tempdir().unwrap());
            let spec = json!({"input": registry.input(case), "output": {"format": format}, "flush": {"records": 60, "interval": "1h"}});
            let sink = sink(&topic, spec);
            for launch in [Launch::new(&sink).program(previous.clone().into()), Launch::new(&sink)] {
                python("produce.py", &[case, &topic.name, &registry.url]);
                let worker = launch.start();
                wait_stored(&sink, &topic);
                assert!(worker.terminate().success());
            }
            python("check.py", &["unchanged", &download(&sink, &topic, folder.path())]);
        }
    }
}
