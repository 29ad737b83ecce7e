//! Whole records through a [`Format`].

mod allocations;
mod connect;
mod framing;

use s3sink_api::layout::Layout;

use crate::testing::*;

#[test]
fn json_is_passed_through_with_only_its_line_breaks_removed() {
    let format = format(json!({}));
    let exact = r#"{"z": 1.10, "a":18446744073709551616,"e":1e400,"s":"\u00e9\n🚀","z":2}"#;
    assert_eq!(line(&format, &record(exact)).unwrap(), format!("{exact}\n"));
    assert_eq!(line(&format, &record("\u{FEFF}{\r\n  \"a\": 1\r\n}\r\n")).unwrap(), "{  \"a\": 1}\n");
}

#[test]
fn only_a_null_value_is_a_tombstone() {
    let (as_json, as_text) = (format(json!({})), format(json!({"input": {"value": {"format": "String"}}})));
    assert_eq!(line(&as_json, &Record::default()).unwrap_err(), "tombstone");
    assert_eq!(line(&as_json, &record("null")).unwrap(), "null\n");
    assert_eq!(line(&as_json, &record("")).unwrap_err(), "the value is not JSON: it is empty");
    assert_eq!(line(&as_text, &record("")).unwrap(), "\"\"\n");
}

#[test]
fn text_and_bytes_become_json_strings() {
    let text = format(json!({"input": {"value": {"format": "String"}}}));
    let all: String = (0..200).filter_map(char::from_u32).chain(['🚀']).collect();
    assert_eq!(serde_json::from_str::<String>(&line(&text, &record(&all)).unwrap()).unwrap(), all);
    assert!(line(&text, &record(b"\xFF")).unwrap_err().contains("not UTF-8"));

    let bytes = format(json!({"input": {"value": {"format": "Bytes"}}}));
    assert_eq!(line(&bytes, &record(b"\xFF\0\n\x01")).unwrap(), "\"/wAKAQ==\"\n");
}

#[test]
fn bytes_output_keeps_the_value_and_adds_the_separator() {
    let with = |output: Value| line(&format(json!({"output": output})), &record(" {\n} ")).unwrap();
    assert_eq!(with(json!({"format": "Bytes"})), " {\n} \n");
    assert_eq!(with(json!({"format": "Bytes", "separator": ""})), " {\n} ");
}

#[test]
fn objects_are_named_as_connect_names_them() {
    let key = |layout: Layout, suffix: &str| {
        let format = Format::new(&layout, &Schemas::default()).unwrap();
        let stored = store(&format, &record("1")).unwrap();
        format.object_key("t", 3, &stored.folder, 5, suffix, &*stored.file_type)
    };
    assert_eq!(key(layout(json!({})), ""), "topics/t/partition=3/t+3+0000000005.json");
    let output = json!({"format": "Bytes", "compression": "Gzip", "fileDelimiter": "_"});
    assert_eq!(key(layout(json!({"output": output})), "-ab"), "topics/t/partition=3/t_3_0000000005-ab.bin.gz");
    let bare = layout(json!({"output": {"compression": "Zstd"}, "partitionBy": []}));
    assert_eq!(key(Layout { prefix: String::new(), ..bare }, ""), "t/t+3+0000000005.json.zst");
}

#[test]
fn a_stored_layout_keeps_its_form() {
    let stored = json!({
        "prefix": "topics", "fileDelimiter": "+", "isolation": "ReadCommitted", "onBadRecord": "Stop",
        "onTombstone": "Stop", "valueFormat": "Json", "keyFormat": "String", "format": "Json",
        "compression": "Zstd", "compressionLevel": 1,
        "folders": [
            "kafkaPartition",
            {"field": {"from": "Value", "path": "/a/b", "name": "a.b", "escape": "Hive"}},
            {"time": {"pattern": "yyyy", "durationMs": 3_600_000, "timeZone": "UTC", "source": "Record"}},
        ],
    });
    let segments =
        json!([{"kafkaPartition": {}}, {"field": {"path": "/a/b"}}, {"time": {"pattern": "yyyy", "duration": "1h"}}]);
    let layout = layout(json!({"output": {"compression": "Zstd"}, "partitionBy": segments}));
    assert_eq!(serde_json::to_value(&layout).unwrap(), stored);
    assert_eq!(serde_json::from_value::<Layout>(stored).unwrap(), layout);
}

#[test]
fn a_layout_that_cannot_work_is_refused_with_the_field_and_the_fix() {
    let segment = |segment: Value| json!({"partitionBy": [segment]});
    let cases = [
        (segment(json!({})), "spec.partitionBy[0]: set exactly one"),
        (segment(json!({"time": {"pattern": "year=YYYY"}})), "put literal text in single quotes"),
        (segment(json!({"time": {"pattern": "/yyyy"}})), "cannot be empty"),
        (segment(json!({"time": {"pattern": "yyyy", "timeZone": "PST"}})), "not a time zone"),
        (segment(json!({"time": {"pattern": "yyyy", "source": "Field"}})), "time.path: is required"),
        (segment(json!({"time": {"pattern": "yyyy", "path": "ts"}})), "need source: Field"),
        (segment(json!({"field": {"from": "Key", "path": "id"}})), "spec.input.key.format is String"),
        (segment(json!({"header": {"key": "a/b"}})), "set name"),
        (segment(json!({"keyHash": {"buckets": 0}})), "at least 1"),
        (json!({"output": {"compression": "Gzip", "compressionLevel": 10}}), "levels 1 to 9"),
        (json!({"output": {"separator": ";"}}), "needs format: Bytes"),
        (json!({"output": {"fileDelimiter": "/"}}), "spec.output.fileDelimiter"),
    ];
    for (spec, expected) in cases {
        let refusal = layout(spec).validate().unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_hundred_interleaved_schemas_are_each_compiled_once() {
    let schema = |version| {
        let field = |column| json!({"name": format!("column_{version}_{column}"), "type": ["null", "string"]});
        json!({"type": "record", "name": "Row", "fields": (0..50).map(field).collect::<Vec<_>>()}).to_string()
    };
    let schemas: Vec<_> = (0..100).map(schema).collect();
    let texts: Vec<_> = schemas.iter().map(String::as_str).collect();
    let format = typed(InputFormat::Avro, &texts, json!({"output": {"format": "Parquet"}}));
    let file_type = |id| store(&format, &record(&framed(id, &[0; 50]))).unwrap().file_type;
    let first: Vec<_> = (1..=100).map(file_type).collect();
    let kept = (1..=100).map(file_type).zip(&first).filter(|(again, first)| std::sync::Arc::ptr_eq(again, first));
    assert_eq!(kept.count(), 100);
}
