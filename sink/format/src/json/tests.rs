//! JSON that becomes typed: by declared columns, by a JSON Schema, or by Connect's own schema.

mod columns;
mod rest;
mod schemas;

use crate::registry::Reference;
use crate::testing::objects::*;
use crate::testing::*;

fn with_columns(output: &str, columns: &[(&str, &str)]) -> Format {
    let columns: Value = columns.iter().map(|(name, column_type)| json!({"name": name, "type": column_type})).collect();
    format(json!({"output": {"format": output, "columns": columns}}))
}

#[test]
fn json_into_parquet() {
    let format = with_columns("Parquet", &[("id", "bigint"), ("note", "string")]);
    let mut decoder = format.decoder("t", 0, 0);
    let mut convert = |value: &str| {
        let row = stored(decoder.decode(&record(value)))?;
        Ok::<_, String>((parquet_rows(object(&[row], 1)).remove(0), decoder.left_out_fields()))
    };
    assert_eq!(convert(r#"{"id":1}"#).unwrap(), (json!({"id": 1, "note": null}), false));
    assert_eq!(
        convert(r#"{"id":"two"}"#).unwrap_err(),
        "the value has a field id that is a string where an integer belongs"
    );
    assert_eq!(convert(r#"{"id":3,"extra":true}"#).unwrap(), (json!({"id": 3, "note": null}), true));
    let large = json!({"id": 9_007_199_254_740_993_i64, "note": "é"});
    assert_eq!(convert(r#"{"note":"x","id":9007199254740993,"note":"\u00e9"}"#).unwrap(), (large, false));
    assert!(convert(r#"{"id":1,"extra":[1,]}"#).unwrap_err().contains("is not JSON"));
    assert!(convert(r#"{"id":1}{"id":2}"#).unwrap_err().contains("more text"));
}

#[test]
fn a_value_fits_its_column_exactly_or_not_at_all() {
    let convert = |column_type: &str, value: &str| {
        parquet_row(&with_columns("Parquet", &[("a", column_type)]), &record(&format!(r#"{{"a":{value}}}"#)))
            .map(|row| row["a"].clone())
    };
    for (column_type, value, expected) in [
        ("bigint", "-9223372036854775808", json!(i64::MIN)),
        ("int", "1.0e3", json!(1000)),
        ("decimal(5,2)", "-123.4", json!("-123.40")),
        ("decimal(38,1)", r#""9999999999999999999999999999999999999.9""#, json!("9".repeat(37) + ".9")),
        ("timestamp", r#""2023-11-15T00:13:20.000001+02:00""#, json!(1_700_000_000_000_001_i64)),
        ("timestamp", "1700000000000", json!(1_700_000_000_000_000_i64)),
        ("date", r#""1969-12-31""#, json!(-1)),
        ("binary", r#""AP8=""#, json!("\\x00\\xff")),
        ("json", "{\"b\":\n[1.10]}", json!(r#"{"b":[1.10]}"#)),
        ("map<string,int>", r#"{"k":1,"j":null,"\u006b":3}"#, json!({"j": null, "k": 3})),
        (
            "array<struct<x:int,y:int>>",
            r#"[{"y":2,"x":1},null,{}]"#,
            json!([{"x": 1, "y": 2}, null, {"x": null, "y": null}]),
        ),
    ] {
        assert_eq!(convert(column_type, value), Ok(expected), "{column_type} {value}");
    }
    for (column_type, value, expected) in [
        ("bigint", "1.9", "not a whole number"),
        ("bigint", "9223372036854775808", "at most 64 bits"),
        ("bigint", r#""1""#, "a string where an integer belongs"),
        ("tinyint", "128", "does not fit in 8 bits"),
        ("string", "1", "a number where a string belongs"),
        ("boolean", "0", "a number where a boolean belongs"),
        ("float", "1e39", "too large"),
        ("decimal(5,2)", "1.234", "more than 2 digits after the point"),
        ("decimal(5,2)", "1000", "more than 5 digits"),
        ("timestamp(3)", r#""2023-11-14T22:13:20.999999Z""#, "declare the column as timestamp"),
        ("timestamp(9)", r#""0001-01-01T00:00:00Z""#, "outside the years"),
        ("date", r#""2024-03-15T10:00:00Z""#, "not a date"),
        ("date", "20240315", "a number where an ISO 8601 string belongs"),
        ("struct<b:array<int>>", r#"{"b":[{}]}"#, "has a field a.b that is an object where"),
    ] {
        let cause = convert(column_type, value).unwrap_err();
        assert!(cause.contains(expected), "{column_type} {value}: {cause}");
    }
}

#[test]
fn names_that_avro_does_not_allow_are_changed_only_there() {
    let columns = [("@time", "int"), ("user-id", "int"), ("user_id", "int")];
    let schema = avro_schema(&with_columns("Avro", &columns), &record("{}"));
    let names: Vec<_> = schema["fields"].as_array().unwrap().iter().map(|field| &field["name"]).collect();
    assert_eq!(names, ["_time", "user_id_2", "user_id"]);
    assert!(parquet_schema(&with_columns("Parquet", &columns), &record("{}")).contains("@time"));
}

const ACCOUNT: &str = r##"{"type": "object", "required": ["id", "home"],
    "properties": {
        "id": {"type": "integer"},
        "at": {"type": ["string", "null"], "format": "date-time"},
        "size": {"oneOf": [{"type": "number"}, {"type": "integer"}, {"type": "string"}]},
        "home": {"$ref": "address.json#/$defs/a%20place"},
        "kind": {"enum": ["a", "b"]},
        "labels": {"type": "object", "additionalProperties": {"type": "boolean"}},
        "anything": {},
        "children": {"type": "array", "items": {"$ref": "#"}}},
    "allOf": [{"properties": {"extra": {"type": "boolean"}}}]}"##;

fn account_format(schema: &str, output: &str) -> Format {
    let text = r#"{"$defs": {"a place": {"properties": {"city": {"type": "string"}}}}}"#.into();
    let references = vec![Reference { name: "address.json".into(), text }];
    let schemas = Schemas::fixed([(1, Document { format: InputFormat::JsonSchema, text: schema.into(), references })]);
    Format::new(&layout(json!({"input": {"value": {"format": "JsonSchema"}}, "output": {"format": output}})), &schemas)
        .unwrap()
}

const AN_ACCOUNT: &[u8] =
    br#"{"id":1,"at":"1970-01-01T00:00:01Z","size":9007199254740993,"home":{"city":"Oslo"},"kind":"a",
    "labels":{"x":true},"anything":[1,"a"],"children":[{"id":2}],"extra":false,"undeclared":1.10}"#;

#[test]
fn a_json_schema_gives_the_columns() {
    let format = account_format(ACCOUNT, "Parquet");
    let expected = json!({
        "id": 1, "at": 1_000_000, "size": {"long": 9_007_199_254_740_993_i64, "string": null, "double": null},
        "home": {"city": "Oslo"}, "kind": "a", "labels": {"x": true}, "anything": "[1,\"a\"]", "children": ["{\"id\":2}"],
        "extra": false,
    });
    assert_eq!(parquet_row(&format, &record(&framed(1, AN_ACCOUNT))).unwrap(), expected);
    let cause = parquet_row(&format, &record(&framed(1, br#"{"id":1}"#))).unwrap_err();
    assert!(cause.contains("has a field home that is null or missing"), "{cause}");
    let passed_through = line(&account_format(ACCOUNT, "Json"), &record(&framed(1, AN_ACCOUNT))).unwrap();
    assert!(passed_through.ends_with("\"undeclared\":1.10}\n"));
}

const CONNECT_RECORD: &str = r#"{"schema": {"type": "struct", "optional": true, "fields": [
    {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
    {"field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
    {"field": "day", "type": "int32", "name": "org.apache.kafka.connect.data.Date"},
    {"field": "note", "type": "string", "optional": true, "default": "n/a"},
    {"field": "count", "type": "int16", "default": 5},
    {"field": "ranks", "type": "map", "keys": {"type": "int32"}, "values": {"type": "double"}}]},
    "payload": {"price": "MDk=", "at": 1700000000000001, "day": 19797, "note": null, "ranks": [[1, "NaN"]]}}"#;

#[test]
fn connects_json_carries_its_own_schema() {
    let format = format(json!({"input": {"value": {"format": "ConnectJson"}}}));
    let expected = r#"{"price":123.45,"at":"2023-11-14T22:13:20.000001","day":"2024-03-15","note":null,"count":5,"ranks":[{"key":1,"value":"NaN"}]}"#;
    assert_eq!(line(&format, &record(CONNECT_RECORD)).unwrap().trim_end(), expected);
    assert_eq!(line(&format, &record(r#"{"payload":{"a":1.10},"schema":null}"#)).unwrap(), "{\"a\":1.10}\n");
    assert_eq!(line(&format, &record(r#"{"schema":null,"payload":null}"#)).unwrap_err(), "tombstone");
    assert!(line(&format, &record(r#"{"a":1}"#)).unwrap_err().contains("use format: Json"));
}

#[test]
fn fuzzed_json_that_fits_its_columns_is_valid_and_makes_a_valid_datum() {
    let columns =
        [("a", "array<struct<b:decimal(6,2),c:timestamp,d:json>>"), ("m", "map<string,double>"), ("s", "string")];
    let format = with_columns("Parquet", &columns);
    let schema = &format.columns.as_ref().unwrap().0.schema;
    let seed = r#"{"s":"x\n","a":[{"d":{"e":[]},"b":-1.5e1,"c":"2024-03-15T10:00:00Z"},null],"m":{"k":1.5,"k":2,"j":0},"z":[true]}"#;
    let mut accepted = 0;
    fuzz::run(&[seed], |bytes| {
        let Ok(stored) = store(&format, &record(bytes)) else { return };
        accepted += 1;
        crate::datum::check(schema, &stored.row, &mut Default::default()).unwrap();
        match serde_json::from_slice::<Value>(bytes) {
            Ok(value) => assert_eq!(parquet_rows(object(&[stored], 1))[0]["s"], value["s"]),
            Err(error) => assert!(error.to_string().contains("number out of range"), "{error}"),
        }
    });
    assert!(accepted > fuzz::rounds() / 100, "only {accepted} records fitted");
}

#[test]
fn fuzzed_json_has_the_same_folder_as_parquet_and_as_text() {
    let by = json!([{"field": {"path": "u.c"}}, {"field": {"path": "/z/1", "name": "z"}}, {"field": {"path": "s"}}]);
    let columns = json!([{"name": "u", "type": "struct<c:string>"}, {"name": "s", "type": "string"}]);
    let as_parquet = format(json!({"partitionBy": by, "output": {"format": "Parquet", "columns": columns}}));
    let as_text = format(json!({"partitionBy": by}));
    // One decoder for all, so that what it found in one record could leak into the next.
    let mut decoder = as_parquet.decoder("t", 3, CLOCK_MS);
    let seeds = [r#"{"u":{"c":"NO","s":"in"},"z":[1,2],"\u0073":"x"}"#, r#"{"u":{"c":"a"}, "s" : "y","u":{},"z":7}"#];
    let mut accepted = 0;
    fuzz::run(&seeds, |bytes| {
        let Ok(stored) = stored(decoder.decode(&record(bytes))) else { return };
        accepted += 1;
        assert_eq!(Ok(stored.folder), store(&as_text, &record(bytes)).map(|stored| stored.folder));
    });
    assert!(accepted > fuzz::rounds() / 100, "only {accepted} records fitted");
}

#[test]
fn fuzzed_schemas_are_refused_or_their_rows_can_be_written() {
    let write =
        |format: &Format, value: &[u8]| store(format, &record(value)).map(|stored| object(&[stored], 1)).is_ok();
    let connect = format(json!({"input": {"value": {"format": "ConnectJson"}}, "output": {"format": "Parquet"}}));
    let mut written = [0; 3];
    fuzz::run(&[CONNECT_RECORD], |bytes| written[0] += u64::from(write(&connect, bytes)));
    fuzz::run(&[ACCOUNT], |bytes| {
        let Ok(text) = str::from_utf8(bytes) else { return };
        written[1] += u64::from(write(&account_format(text, "Parquet"), &framed(1, AN_ACCOUNT)));
    });
    let mut layout = layout(json!({"output": {"format": "Parquet", "columns": [{"name": "a", "type": "int"}]}}));
    fuzz::run(&["array<struct<`b c`:decimal(10,2), d:map<string,timestamp(3)>>>"], |bytes| {
        layout.columns[0].r#type = String::from_utf8_lossy(bytes).into();
        if let Ok(format) = Format::new(&layout, &Schemas::default()) {
            assert!(write(&format, b"{}"));
            written[2] += 1;
        }
    });
    assert!(written.iter().all(|&count| count > fuzz::rounds() / 200), "{written:?}");
}
