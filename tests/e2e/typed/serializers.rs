//! `tests/python/produce.py` writes each case, and `check.py` reads back what the sink made of it.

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
        let _worker = Worker::start(&sink);
        wait_stored(&sink, &topic);
        arguments.push(download(&sink, &topic, &folder.path().join(index.to_string())));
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

/// **Values that change silently.**
#[test]
fn avro_values_survive_in_every_format_and_verify_agrees() {
    let specs = [to("Parquet", "Snappy"), to("Avro", "Snappy"), to("Json", "None")];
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
    round_trip("Protobuf", "Protobuf", &[to("Parquet", "Zstd"), to("Avro", "Zstd"), to("Json", "None")]);
}

#[test]
fn json_schema_values_survive_in_every_format() {
    round_trip("JsonSchema", "JsonSchema", &[to("Parquet", "Gzip"), to("Avro", "Deflate"), to("Json", "None")]);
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
    let to = |format: &str| in_hive_folders(json!({"format": format, "compression": "None", "columns": columns}));
    round_trip("Json", "Json", &[to("Parquet"), to("Avro")]);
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
