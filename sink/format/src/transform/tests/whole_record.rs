//! `output.fields`, the envelope and written tombstones.

use crate::avro::tests::{EVERYTHING, order};
use crate::record::HeaderList;
use crate::testing::objects::*;
use crate::testing::*;

fn edits() -> Value {
    json!({
        "drop": ["password", "tags"],
        "rename": [{"from": "zip", "to": "postal_code"}, {"from": "state", "to": "status"}],
        "add": [{"name": "_offset", "from": "Offset"}, {"name": "origin", "value": "shop"}, {"name": "_key", "from": "Key"}],
    })
}

#[test]
fn json_is_edited_before_it_is_routed_and_the_rest_is_untouched() {
    let segments = json!([{"field": {"path": "postal_code"}}, {"field": {"path": "origin"}}]);
    let format = format(json!({"output": {"fields": edits()}, "partitionBy": segments}));
    let stored =
        store(&format, &record("{\"p\\u0061ssword\":1,\"zip\":\"0150\",\"\\u00e9\":[1.10,\n2],\"origin\":7}")).unwrap();
    let expected = r#"{"postal_code":"0150","\u00e9":[1.10,2],"_offset":42,"origin":"shop","_key":null}"#;
    assert_eq!((&*stored.folder, stored.row.trim_ascii_end()), ("postal_code=0150/origin=shop", expected.as_bytes()));
    assert_eq!(store(&format, &record(r#"{"postal_code":1}"#)).unwrap().folder, "postal_code=1/origin=shop");
    assert!(line(&format, &record(r#"{"postal_code":1,"zip":2}"#)).unwrap_err().contains("has both"));
    assert!(line(&format, &record("[1]")).unwrap_err().contains("is not an object"));
}

#[test]
fn typed_values_are_edited_alike_in_every_output() {
    let value = order();
    let record = Record { key: Some(b"k"), ..record(&value) };
    let to = |output: &str| {
        let spec =
            json!({"output": {"format": output, "fields": edits()}, "partitionBy": [{"field": {"path": "status"}}]});
        typed(InputFormat::Avro, &[EVERYTHING], spec)
    };
    let from_json: Value = serde_json::from_str(&line(&to("Json"), &record).unwrap()).unwrap();
    for row in [from_json, parquet_row(&to("Parquet"), &record).unwrap()] {
        let names: Vec<_> = row.as_object().unwrap().keys().collect();
        assert_eq!(
            names,
            ["note", "price", "at", "day", "id", "status", "either", "next", "_offset", "origin", "_key"]
        );
        assert_eq!(
            json!([row["status"], row["_offset"], row["origin"], row["_key"]]),
            json!(["PAID", 42, "shop", "k"])
        );
    }
    for output in ["Json", "Avro", "Parquet"] {
        assert_eq!(store(&to(output), &record).unwrap().folder, "status=PAID");
    }
}

#[test]
fn added_fields_need_no_column_and_tombstones_fill_the_same_columns() {
    let columns = json!([{"name": "_offset", "type": "int"}, {"name": "postal_code", "type": "string"}]);
    let format = format(json!({
        "output": {"format": "Parquet", "columns": columns, "fields": edits()},
        "partitionBy": [{"field": {"path": "tenant"}}],
        "errors": {"onTombstone": "Write"},
    }));
    let record = Record { key: Some(b"k"), ..record(r#"{"zip":"0150","tenant":"a"}"#) };
    let rows = [record, Record { value: None, ..record }].map(|record| store(&format, &record).unwrap());
    let row = |postal_code: Value| json!({"_offset": 42, "postal_code": postal_code, "origin": "shop", "_key": "k"});
    assert_eq!(parquet_rows(object(&rows, 2)), [row("0150".into()), row(Value::Null)]);
    assert_eq!(rows.map(|row| row.folder), ["tenant=a", "tenant=__HIVE_DEFAULT_PARTITION__"]);

    let mut decoder = format.decoder("t", 0, 0);
    stored(decoder.decode(&crate::testing::record(r#"{"password":"x"}"#))).unwrap();
    assert!(!decoder.left_out_fields(), "dropped and added fields are not undeclared");
}

#[test]
fn nulls_in_every_place() {
    let mut headers = HeaderList::default();
    [Some(&b"\xFF"[..]), None, Some(b"")].into_iter().for_each(|value| headers.push(b"h", value));
    let records = [
        Record { key: Some(b"k1"), headers: headers.headers(), ..record("value") },
        Record { key: Some(b"k1"), value: None, ..record("") },
        Record { timestamp_ms: None, ..record("value") },
        Record { key: Some(b"k2"), ..record("null") },
        Record { key: Some(b"k3"), ..record("") },
    ];
    let to = |output: &str| {
        let (input, errors) = (json!({"value": {"format": "String"}}), json!({"onTombstone": "Write"}));
        format(json!({"input": input, "output": {"format": output, "envelope": {}}, "errors": errors}))
    };
    let row = |timestamp: Option<i64>, key: Option<&str>, value: Option<&str>| json!({"kafka_topic": "t", "kafka_partition": 3, "kafka_offset": 42, "kafka_timestamp": timestamp, "key": key, "headers": [], "value": value});
    let mut expected = [
        row(Some(CLOCK_MS), Some("k1"), Some("value")),
        row(Some(CLOCK_MS), Some("k1"), None),
        row(None, None, Some("value")),
        row(Some(CLOCK_MS), Some("k2"), Some("null")),
        row(Some(CLOCK_MS), Some("k3"), Some("")),
    ];
    let listed =
        |first: &str| json!([{"key": "h", "value": first}, {"key": "h", "value": null}, {"key": "h", "value": ""}]);

    expected[0]["headers"] = listed("/w==");
    assert_eq!(
        records.map(|record| serde_json::from_str::<Value>(&line(&to("Json"), &record).unwrap()).unwrap()),
        expected
    );
    expected[0]["headers"] = listed("\\xff");
    assert_eq!(parquet_rows(object(&records.map(|record| store(&to("Parquet"), &record).unwrap()), 5)), expected);
    assert!(to("Json").reads_headers());
}

#[test]
fn a_tombstone_has_the_keys_schema_and_no_value_column() {
    let key_schema =
        r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [{"name": "id", "type": "int"}]}"#;
    let to = |output: &str| {
        let time = json!({"pattern": "yyyy", "source": "Field", "path": "at"});
        let spec = json!({
            "input": {"key": {"format": "Avro"}}, "output": {"format": output, "envelope": {}},
            "partitionBy": [{"field": {"from": "Key", "path": "id"}}, {"time": time}], "errors": {"onTombstone": "Write"},
        });
        typed(InputFormat::Avro, &[EVERYTHING, key_schema], spec)
    };
    let (key, value) = (framed(2, &[14]), order());
    let update = Record { key: Some(&key), ..record(&value) };
    let (delete, keyless) = (Record { value: None, ..update }, Record { key: None, ..update });
    let placed = [update, delete, keyless].map(|record| store(&to("Parquet"), &record).unwrap());
    assert_eq!(placed.each_ref().map(|row| row.file_type.id()), ["1/2", "null/2", "1/null"]);
    assert_eq!([&placed[0].folder, &placed[1].folder], ["id=7/2023", "id=7/2024"]);
    let row = parquet_row(&to("Parquet"), &delete).unwrap();
    assert_eq!((&row["key"], row.get("value")), (&json!({"id": 7}), None));
    assert_eq!(parquet_row(&to("Parquet"), &keyless).unwrap()["value"]["state"], "PAID");

    let fields = &avro_schema(&to("Avro"), &update)["fields"];
    assert_eq!([&fields[4]["type"][1]["name"], &fields[6]["type"][1]["name"]], ["Order", "Order_2"]);
}
