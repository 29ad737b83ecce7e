//! JSON Schemas as other people write them: nothing that they declare is lost, and no value is reinterpreted.

use crate::testing::objects::*;
use crate::testing::*;
use crate::typing::tests::{column, sink};

fn to_parquet(schema: &Value, output: Value, value: &Value) -> Value {
    let format = typed(InputFormat::JsonSchema, &[&schema.to_string()], json!({"output": output}));
    let (mut decoder, value) = (format.decoder("t", 0, 0), framed(1, value.to_string().as_bytes()));
    let row = stored(decoder.decode(&record(&value))).unwrap_or_else(|cause| panic!("{schema}: {cause}"));
    assert!(!decoder.left_out_fields(), "{schema}");
    parquet_rows(object(&[row], 1)).remove(0)
}

fn with(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

#[test]
fn every_declared_field_is_stored() {
    let (a, b) = (with(json!({"a": {"type": "string"}})), with(json!({"b": {"type": "boolean"}})));
    let list = |items: &Value| json!({"type": "array", "items": items});
    let both = json!({"a": "keep-me", "b": true});
    let as_text = json!({"a": "keep-me", "b": "true"});
    let needs = |schema: &Value, name: &str| json!({"properties": schema["properties"], "required": [name]});
    for (schema, value, expected) in [
        (json!({"allOf": [with(json!({"x": b})), {"allOf": [with(json!({"x": a}))]}]}), json!({"x": both}), None),
        (json!({"allOf": [with(json!({"x": list(&a)})), with(json!({"x": list(&b)}))]}), json!({"x": [both]}), None),
        (json!({"allOf": [a], "oneOf": [b, {"required": ["a"]}]}), both.clone(), None),
        (json!({"allOf": [a, {}], "oneOf": [b]}), both.clone(), None),
        (json!({"properties": a["properties"], "if": {}, "then": b}), both.clone(), Some(as_text.clone())),
        (
            json!({"properties": a["properties"], "if": false, "then": b}),
            json!({"b": 1}),
            Some(json!({"a": null, "b": "1"})),
        ),
        (json!({"oneOf": [a, {"type": "null"}], "if": {}, "then": b}), both.clone(), Some(as_text.clone())),
        (json!({"properties": a["properties"], "dependentSchemas": {"a": b}}), both.clone(), Some(as_text.clone())),
        (
            json!({"properties": a["properties"], "additionalProperties": {"type": "string"}, "patternProperties": {"^x-": {}}}),
            json!({"x-n": 1}),
            Some(json!({"a": null, "additionalProperties": {"x-n": "1"}})),
        ),
        (
            with(json!({"x": {"type": ["integer", "string"]}})),
            json!({"x": u64::MAX}),
            Some(json!({"x": {"string": u64::MAX.to_string(), "string_2": null}})),
        ),
        (
            json!({"properties": {}, "oneOf": [with(json!({"x": needs(&a, "a")})), with(json!({"x": needs(&b, "b")}))]}),
            json!({"x": {"b": true}}),
            Some(json!({"x": {"a": null, "b": true}})),
        ),
        (
            json!({"properties": {}, "anyOf": [with(json!({"x": a})), with(json!({"x": {"$ref": "#/$defs/n"}}))], "$defs": {"n": {"type": "number"}}}),
            json!({"x": 1.5}),
            Some(json!({"x": "1.5"})),
        ),
        (json!({"properties": {"x": {"allOf": [a], "nullable": true}}, "required": ["x"]}), json!({"x": null}), None),
        (
            with(json!({"x": {"properties": a["properties"], "additionalProperties": {"type": "integer"}}})),
            json!({"x": {"side": 1, "a": "main", "additionalProperties": 2}}),
            Some(json!({"x": {"a": "main", "additionalProperties": {"side": 1, "additionalProperties": 2}}})),
        ),
        (
            json!({"properties": a["properties"], "patternProperties": {"^x-": {"type": "integer"}}}),
            json!({"x-n": 1, "other": "y"}),
            Some(json!({"a": null, "additionalProperties": {"x-n": "1", "other": "\"y\""}})),
        ),
    ] {
        assert_eq!(to_parquet(&schema, json!({"format": "Parquet"}), &value), expected.unwrap_or(value), "{schema}");
    }
}

#[test]
fn paths_reach_members_that_the_schema_does_not_name() {
    let open = |properties| json!({"properties": properties, "additionalProperties": {"type": "string"}});
    let schema = open(json!({"user": open(json!({"id": {"type": "integer"}}))}));
    let value = json!({"password": "x", "note": "y", "user": {"id": 1, "email": "z", "zip": "0150"}});
    let edited = |fields| to_parquet(&schema, json!({"format": "Parquet", "fields": fields}), &value);
    let fields = json!({"drop": ["password", "user.email"], "rename": [{"from": "user.zip", "to": "postal"}]});
    let user = json!({"id": 1, "additionalProperties": {"postal": "0150"}});
    assert_eq!(edited(fields), json!({"user": user, "additionalProperties": {"note": "y"}}));
    assert_eq!(edited(json!({"keep": ["note"]})), json!({"additionalProperties": {"note": "y"}}));
}

#[test]
fn a_value_keeps_its_json_type_and_its_size() {
    let convert = |property: Value, value: &str, types| {
        let format = sink(
            InputFormat::JsonSchema,
            &with(json!({"x": property})).to_string(),
            json!({"format": "Parquet"}),
            types,
        );
        column(&format, &framed(1, format!(r#"{{"x":{value}}}"#).as_bytes()))
    };
    let text = |format: &str| json!({"type": "string", "format": format});
    let nine_digits = r#""2026-03-15T10:37:42.123456789Z""#;
    let converters_decimal = json!({"type": "number", "title": "org.apache.kafka.connect.data.Decimal",
        "connect.type": "bytes", "connect.parameters": {"scale": "2"}});
    for (base64, number) in [(r#""1234""#, "-26588.24"), (r#""9E12""#, "-7666.02")] {
        let read = |value| convert(converters_decimal.clone(), value, "Portable").unwrap();
        assert_eq!(read(base64), read(number));
    }
    for (property, value, types, expected) in [
        (text("date-time"), nine_digits, "Portable", "TIMESTAMP(MICROS,true) 1773571062123456"),
        (text("date-time"), nine_digits, "First", "TIMESTAMP(MICROS,true) 1773571062123456"),
        (text("date-time"), nine_digits, "Exact", "TIMESTAMP(NANOS,true) 1773571062123456789"),
        (text("date-time"), r#""2016-12-31T23:59:60Z""#, "Portable", r#"STRING "2016-12-31T23:59:60Z""#),
        (json!({"type": "integer"}), "18446744073709551615", "Portable", r#"JSON "18446744073709551615""#),
        (json!({"type": "number"}), "-1e999", "Portable", r#"JSON "-1e999""#),
    ] {
        assert_eq!(convert(property, value, types).unwrap(), expected);
    }
    let connect = |name: &str| json!({"type": "integer", "connect.type": "int64", "title": name});
    for (property, value, expected) in [
        (text("date-time"), "1700000000", "a number where a string belongs"),
        (text("date"), "20240315", "a number where a string belongs"),
        (text("date"), r#""2024-19-39 junk""#, "not a date"),
        (
            json!({"type": "number", "title": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "2"}}),
            r#""1234""#,
            "a string where a number belongs",
        ),
        (text("date-time"), r#""soon""#, "not an ISO 8601 time"),
        (connect("org.apache.kafka.connect.data.Timestamp"), nine_digits, "a string where an integer belongs"),
        (json!({"type": "integer"}), "1.5", "not a whole number"),
    ] {
        assert!(convert(property, value, "Portable").unwrap_err().contains(expected), "{value}");
    }
}

#[test]
fn a_member_that_the_schema_does_not_name_can_name_a_folder() {
    let schema =
        json!({"properties": {"id": {"type": "integer"}}, "additionalProperties": {"type": "string"}}).to_string();
    let output = json!({"format": "Parquet", "fields": {"drop": ["other"], "add": [{"name": "n", "from": "Offset"}]}});
    let format = typed(
        InputFormat::JsonSchema,
        &[&schema],
        json!({"output": output, "partitionBy": [{"field": {"path": "side"}}]}),
    );
    assert_eq!(store(&format, &record(&framed(1, br#"{"side":"b","id":1}"#))).unwrap().folder, "side=b");
}

#[test]
fn a_map_is_widened_only_for_a_new_topic() {
    let map = json!({"type": "object", "additionalProperties": {"type": "string"}, "patternProperties": {"^n": {"type": "integer"}}});
    let row = |types| {
        let format =
            sink(InputFormat::JsonSchema, &with(json!({"x": map})).to_string(), json!({"format": "Parquet"}), types);
        parquet_row(&format, &record(&framed(1, br#"{"x":{"a":"b"}}"#))).unwrap()["x"]["a"].clone()
    };
    assert_eq!(["First", "Portable"].map(row), ["b", "\"b\""]);
}
