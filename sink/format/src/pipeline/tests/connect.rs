//! `dialect: Connect` and side files, inside Avro and Parquet objects.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::pipeline::Row;
use crate::record::HeaderList;
use crate::testing::objects::{avro_schema, object, parquet_rows, parquet_schema};
use crate::testing::*;

fn case(name: &str) -> Value {
    let cases = include_str!("../../../../../tests/cases/sink-cases.jsonl").lines();
    cases.map(|line| serde_json::from_str::<Value>(line).unwrap()).find(|case| case["name"] == name).unwrap()
}

/// A sink for the Avro record of a case, and that record.
fn avro_case(case: &Value, output: &str) -> (Format, Vec<u8>) {
    let (step, spec) = (&case["steps"][0], json!({"output": {"format": output, "dialect": "Connect"}}));
    let datum = STANDARD.decode(step["value_avro_base64"].as_str().unwrap()).unwrap();
    (typed(InputFormat::Avro, &[&step["avro_schema"].to_string()], spec), framed(1, &datum))
}

/// The columns of a schema, in one spelling for the Java and the Rust printer.
fn columns(schema: &str) -> String {
    schema.split_once('{').unwrap().1.to_lowercase().replace("byte_array", "binary").replace(" (map_key_value)", "")
}

fn rows(format: &Format, record: &Record<'_>) -> Vec<Stored> {
    let mut decoder = format.decoder("t", 3, CLOCK_MS);
    let Verdict::Store { folder, time_ms, rows } = decoder.decode(record) else { panic!("the record is not stored") };
    let stored =
        |row: Row<'_>| Stored { folder: folder.into(), time_ms, file_type: row.shape.clone(), row: row.parts.concat() };
    rows.into_iter().flatten().map(stored).collect()
}

#[test]
fn parquet_has_connects_columns() {
    for name in ["parquet-from-avro", "parquet-optional-items"] {
        let case = case(name);
        let (format, value) = avro_case(&case, "Parquet");
        let theirs = columns(case["objects"][0]["parquet_schema"].as_str().unwrap())
            .replace("int64 us;", "int64 us (timestamp(micros,true));")
            .replace("binary m (decimal", "fixed_len_binary (4) m (decimal");
        assert_eq!(columns(&parquet_schema(&format, &record(&value))), theirs, "{name}");
    }
}

#[test]
fn two_level_lists_read_back() {
    let item = json!({"type": "record", "name": "Item", "fields": [{"name": "n", "type": "int"}]});
    let list = |items: Value| json!({"type": "array", "items": items});
    let fields = json!([{"name": "a", "type": list(json!("int"))}, {"name": "b", "type": ["null", list(item)]}]);
    let schema = json!({"type": "record", "name": "R", "fields": fields}).to_string();
    let format = typed(InputFormat::Avro, &[&schema], json!({"output": {"format": "Parquet", "dialect": "Connect"}}));
    let stored = [&[4, 2, 4, 0, 2, 4, 6, 8, 0][..], &[2, 10, 0, 0]]
        .map(|datum| store(&format, &record(&framed(1, datum))).unwrap());
    let reader = objects::reader(object(&stored, 1));
    let row_group = objects::FileReader::get_row_group(&reader, 0).unwrap();
    let column = |index| {
        let mut column = ::parquet::column::reader::get_typed_column_reader::<::parquet::data_type::Int32Type>(
            row_group.get_column_reader(index).unwrap(),
        );
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        column.read_records(2, Some(&mut definitions), Some(&mut repetitions), &mut values).unwrap();
        (definitions, repetitions, values)
    };
    assert_eq!(column(0), (vec![1, 1, 1], vec![0, 1, 0], vec![1, 2, 5]));
    assert_eq!(column(1), (vec![2, 2, 0], vec![0, 1, 0], vec![3, 4]));
}

#[test]
fn avro_has_connects_rows_and_names() {
    let (format, value) = avro_case(&case("avro-from-avro"), "Avro");
    assert_eq!(store(&format, &record(&value)).unwrap().row, value[5..]);

    for (name, input, row) in
        [("avro-from-envelope", "ConnectJson", &b"\x02"[..]), ("avro-from-string", "String", b"\x02\x0E{\"n\":0}")]
    {
        let case = case(name);
        let format = crate::testing::format(
            json!({"input": {"value": {"format": input}}, "output": {"format": "Avro", "dialect": "Connect"}}),
        );
        let record = record(case["steps"][0]["value"].as_str().unwrap());
        assert_eq!(avro_schema(&format, &record), case["objects"][0]["avro_schema"]);
        assert_eq!(store(&format, &record).unwrap().row, row);
    }
}

#[test]
fn a_connect_default_replaces_null_at_any_depth_and_only_in_the_dialect() {
    let optional = json!(["null", {"type": "int", "connect.default": 7}]);
    let fields = json!([
        {"name": "list", "type": {"type": "array", "items": optional}},
        {"name": "map", "type": {"type": "map", "values": optional}},
        {"name": "misfit", "type": ["null", {"type": "int", "connect.default": "x"}]},
    ]);
    let schema = json!({"type": "record", "name": "R", "fields": fields}).to_string();
    let value = framed(1, &[4, 0, 2, 2, 0, 2, 2, b'k', 0, 0, 0]);
    let line = |dialect| {
        line(&typed(InputFormat::Avro, &[&schema], json!({"output": {"dialect": dialect}})), &record(&value)).unwrap()
    };
    assert_eq!(line("Connect").trim(), r#"{"list":[7,1],"map":{"k":7},"misfit":null}"#);
    assert_eq!(line("Standard").trim(), r#"{"list":[null,1],"map":{"k":null},"misfit":null}"#);
}

#[test]
fn side_files_hold_keys_and_headers_of_any_kind() {
    let mut headers = HeaderList::default();
    [(&b"a"[..], Some(&b"007"[..])), (b"a", None), (b"bin", Some(b"\xFF"))]
        .into_iter()
        .for_each(|(name, value)| headers.push(name, value));
    let records = [Record { key: Some(b"k"), headers: headers.headers(), ..record("1") }, record("2")];
    let files = |side: &str| {
        let format = format(json!({"output": {"dialect": "Connect", "sideFiles": {"keys": side, "headers": side}}}));
        let mut rows = records.each_ref().map(|record| rows(&format, record));
        [(); 2].map(|()| rows.each_mut().map(|rows| rows.remove(1)))
    };
    let listed = json!([{"key": "a", "value": "007"}, {"key": "a", "value": null}, {"key": "bin", "value": "/w=="}]);

    let [keys, headers] = files("Json");
    assert_eq!(object(&keys, 1), "\"k\"\nnull\n");
    assert_eq!(object(&headers, 1), format!("{}\n{{\"headers\":[]}}\n", json!({"headers": listed})));
    let [keys, headers] = files("Avro");
    assert_eq!(keys.map(|stored| stored.row), [&b"\x02\x02k"[..], b"\0"]);
    assert_eq!(headers.map(|stored| stored.row), [&b"\x06\x02a\x02\x06007\x02a\0\x06bin\x02\x08/w==\0"[..], b"\0"]);
    let [keys, headers] = files("Parquet");
    assert_eq!(parquet_rows(object(&keys, 1)), [json!({"key": "k"}), json!({"key": null})]);
    // The parquet crate's row reader puts one more list around a two-level list; pyarrow and DuckDB do not.
    assert_eq!(parquet_rows(object(&headers[..1], 1)), [json!({"headers": [listed]})]);
}

#[test]
fn a_new_schema_on_either_side_splits_all_three_objects() {
    let spec = json!({
        "input": {"key": {"format": "Avro"}},
        "output": {"format": "Avro", "sideFiles": {"keys": "Parquet", "headers": "Json"}},
        "errors": {"onTombstone": "Write"},
    });
    let format = typed(InputFormat::Avro, &["\"int\"", "\"long\""], spec);
    let ids = |key: Option<u32>, value: Option<u32>| {
        let [key, value] = [key, value].map(|id| id.map(|id| framed(id, &[2])));
        let rows = rows(&format, &Record { key: key.as_deref(), value: value.as_deref(), ..record("") });
        rows.iter().for_each(|stored| assert!(!object(std::slice::from_ref(stored), 1).is_empty()));
        rows.iter().map(|stored| format!("{}/{}", stored.folder, stored.file_type.id())).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(ids(Some(1), Some(2)), "partition=3/2+1 partition=3/keys:2+1 partition=3/headers:2+1");
    assert_eq!(ids(Some(2), Some(2)), "partition=3/2+2 partition=3/keys:2+2 partition=3/headers:2+2");
    assert_eq!(ids(None, Some(1)), "partition=3/1+null partition=3/keys:1+null partition=3/headers:1+null");
    assert_eq!(ids(Some(1), None), "tombstone/keys:none+1 tombstone/headers:none+1");
}

#[test]
fn a_layout_that_uses_none_of_this_is_stored_as_before() {
    let stored = serde_json::to_string(&layout(json!({"output": {"dialect": "Standard"}}))).unwrap();
    assert!(
        !["connect", "sideFiles", "extension", "offsetDigits"].iter().any(|field| stored.contains(field)),
        "{stored}"
    );
}
