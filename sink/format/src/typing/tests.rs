//! Each logical type, as each converter writes it, with the column and the value that it becomes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use num_bigint::BigInt;

use crate::datum::{push_bytes, push_long};
use crate::testing::objects::*;
use crate::testing::*;

const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";

/// A sink with one schema. `types` is a value of `output.types`, or `First` for a topic that began without that field.
pub fn sink(input: InputFormat, schema: &str, mut output: Value, types: &str) -> Format {
    output["types"] = json!((types != "First").then_some(types));
    let mut layout = layout(json!({"input": {"value": {"format": input}}, "output": output}));
    layout.types = layout.types.filter(|_| types != "First");
    Format::new(&layout, &registry(input, &[schema])).unwrap()
}

/// The Parquet type and the value of the column `x`, such as `DATE 19797`.
pub fn column(format: &Format, value: &[u8]) -> Result<String, String> {
    let row = parquet_row(format, &record(value))?;
    let schema = parquet_schema(format, &record(value));
    let (before, after) = schema.split_once(" x").unwrap();
    let logical = after.split_once(';').unwrap().0.strip_prefix(" (").and_then(|name| name.strip_suffix(')'));
    Ok(format!("{} {}", logical.unwrap_or(before.rsplit(' ').next().unwrap()), row["x"]))
}

/// One field `x` of a Connect type, as the JSON, the JSON Schema and the Avro converter write it.
fn converted(plain: &str, name: &str, parameters: &Value, value: &Value) -> [(InputFormat, String, Vec<u8>); 3] {
    let field = json!({"field": "x", "type": plain, "name": name, "parameters": parameters});
    let as_json = json!({"schema": {"type": "struct", "fields": [field]}, "payload": {"x": value}});

    let json_type = if plain.starts_with("int") { "integer" } else { "string" };
    let mut property = json!({"type": json_type, "title": name, "connect.parameters": parameters});
    property["connect.type"] = json!((plain != "string").then_some(plain));
    let json_schema = json!({"type": "object", "properties": {"x": {"oneOf": [{"type": "null"}, property]}}});

    let avro_name =
        [("int32", "int"), ("int64", "long")].into_iter().find(|pair| pair.0 == plain).map_or(plain, |pair| pair.1);
    let mut avro_type = json!({"type": avro_name, "connect.name": name, "connect.parameters": parameters});
    let number = |name: &str| parameters[name].as_str().map(|text| text.parse::<i32>().unwrap());
    if name == DECIMAL {
        let precision = number("connect.decimal.precision").unwrap_or(64);
        (avro_type["logicalType"], avro_type["precision"], avro_type["scale"]) =
            ("decimal".into(), precision.into(), json!(number("scale")));
    }
    let mut datum = Vec::new();
    match value {
        Value::String(text) if plain == "bytes" => push_bytes(&STANDARD.decode(text).unwrap(), &mut datum),
        Value::String(text) => push_bytes(text.as_bytes(), &mut datum),
        number => push_long(number.as_i64().unwrap(), &mut datum),
    }
    [
        (InputFormat::ConnectJson, String::new(), as_json.to_string().into()),
        (InputFormat::JsonSchema, json_schema.to_string(), framed(1, json!({"x": value}).to_string().as_bytes())),
        (InputFormat::Avro, avro_record(avro_type), framed(1, &datum)),
    ]
}

fn avro_record(field_type: Value) -> String {
    json!({"type": "record", "name": "Row", "fields": [{"name": "x", "type": field_type}]}).to_string()
}

fn parquet() -> Value {
    json!({"format": "Parquet"})
}

fn unscaled(digits: &str) -> Value {
    STANDARD.encode(digits.parse::<BigInt>().unwrap().to_signed_bytes_be()).into()
}

#[test]
fn debeziums_types_are_the_same_through_each_converter() {
    const AT: i64 = 1_773_571_062_123_456;
    let (zoned, uuid) = ("2026-03-15T11:37:42.123456+01:00", "00112233-4455-6677-8899-aabbccddeeff");
    let micros = |utc: bool, value: i64| format!("TIMESTAMP(MICROS,{utc}) {value}");
    let text = |value: &str| format!("STRING {value:?}");
    // The name and the value, then the column with Portable and with the first release's types.
    for (plain, name, value, portable, first) in [
        ("int64", "time.MicroTimestamp", json!(AT), micros(false, AT), micros(false, AT)),
        (
            "int64",
            "time.Timestamp",
            json!(-1),
            "TIMESTAMP(MILLIS,false) -1".into(),
            "TIMESTAMP(MILLIS,false) -1".into(),
        ),
        ("int64", "time.NanoTimestamp", json!(-1), micros(false, -1), "TIMESTAMP(NANOS,false) -1".into()),
        ("string", "time.ZonedTimestamp", json!(zoned), micros(true, AT), text(zoned)),
        (
            "string",
            "time.IsoTimestamp",
            json!("2026-03-15T10:37:42.123456Z"),
            micros(false, AT),
            text("2026-03-15T10:37:42.123456Z"),
        ),
        ("int32", "time.Date", json!(19_797), "DATE 19797".into(), "DATE 19797".into()),
        ("string", "time.IsoDate", json!("2024-03-15Z"), "DATE 19797".into(), text("2024-03-15Z")),
        ("int32", "time.Time", json!(1), text("00:00:00.001"), "INT32 1".into()),
        ("int64", "time.MicroTime", json!(86_400_000_000_i64), text("24:00:00.000000"), "INT64 86400000000".into()),
        (
            "int64",
            "time.MicroTime",
            json!(-3_020_399_000_001_i64),
            text("-838:59:59.000001"),
            "INT64 -3020399000001".into(),
        ),
        ("int64", "time.NanoTime", json!(61_000_000_001_i64), text("00:01:01.000000001"), "INT64 61000000001".into()),
        ("string", "data.Uuid", json!(uuid), text(uuid), text(uuid)),
        (
            "string",
            "data.Json",
            json!("__debezium_unavailable_value"),
            text("__debezium_unavailable_value"),
            text("__debezium_unavailable_value"),
        ),
        ("string", "time.ZonedTimestamp", json!("infinity"), micros(true, 253_402_300_799_999_999), text("infinity")),
        (
            "string",
            "time.ZonedTimestamp",
            json!("+10000-01-01T00:00:00Z"),
            text("+10000-01-01T00:00:00Z"),
            text("+10000-01-01T00:00:00Z"),
        ),
        (
            "int64",
            "time.MicroTimestamp",
            json!(-9_223_372_036_832_400_000_i64),
            micros(false, -62_135_596_800_000_000),
            micros(false, -9_223_372_036_832_400_000),
        ),
        ("int32", "time.Date", json!(-2_147_472_692), "DATE 2932896".into(), "DATE -2147472692".into()),
    ] {
        for (input, schema, bytes) in converted(plain, &format!("io.debezium.{name}"), &Value::Null, &value) {
            for (types, expected) in [("Portable", &portable), ("First", &first)] {
                assert_eq!(
                    &column(&sink(input, &schema, parquet(), types), &bytes).unwrap(),
                    expected,
                    "{name} {input:?} {types}"
                );
            }
        }
    }
}

#[test]
fn postgresqls_infinite_dates_are_those_in_debeziums_source() {
    let text = |days| {
        let mut text = Vec::new();
        crate::scalar::time_text::push_date(days, &mut text);
        String::from_utf8(text).unwrap()
    };
    assert_eq!([-2_147_472_692, -2_147_472_691].map(text), ["-5877611-06-21", "-5877611-06-22"]);
}

#[test]
fn exact_types_are_the_sources_own() {
    for (plain, name, value, expected) in [
        ("int64", "time.NanoTimestamp", json!(1), "TIMESTAMP(NANOS,false)"),
        ("string", "time.ZonedTimestamp", json!("1970-01-01T00:00:00.0000001Z"), "TIMESTAMP(NANOS,true) 100"),
        ("string", "time.ZonedTimestamp", json!("9999-12-31T00:00:00Z"), "STRING \"9999-12-31T00:00:00Z\""),
        ("int64", "time.MicroTime", json!(1), "TIME(MICROS,false)"),
        ("int64", "time.MicroTime", json!(86_400_000_000_i64), "STRING \"24:00:00.000000\""),
        ("string", "data.Uuid", json!("00112233-4455-6677-8899-aabbccddeeff"), "UUID"),
    ] {
        for (input, schema, bytes) in converted(plain, &format!("io.debezium.{name}"), &Value::Null, &value) {
            let found = column(&sink(input, &schema, parquet(), "Exact"), &bytes).unwrap();
            assert!(found.starts_with(expected), "{name} {input:?}: {found}");
        }
    }
}

#[test]
fn decimals_of_any_scale_and_precision_keep_every_digit() {
    let (one_in_127, fifty) = (format!("1{}", "0".repeat(127)), "9".repeat(50));
    for (precision, scale, digits, column_type, expected) in [
        (Some(10), 2, "12345", "DECIMAL(10,2)", "123.45".to_owned()),
        (None, 2, "1234567890123456789", "DECIMAL(38,2)", "12345678901234567.89".into()),
        (None, 0, &fifty, "STRING", fifty.clone()),
        (Some(65), 30, "-1", "STRING", format!("-0.{}1", "0".repeat(29))),
        (Some(5), -2, "-123", "DECIMAL(7,0)", "-12300".into()),
        (Some(2), 5, "12", "DECIMAL(5,5)", "0.00012".into()),
        (None, 127, &one_in_127, "STRING", format!("1.{}", "0".repeat(127))),
    ] {
        let mut parameters = json!({"scale": scale.to_string()});
        precision.inspect(|digits| parameters["connect.decimal.precision"] = digits.to_string().into());
        for (input, schema, bytes) in converted("bytes", DECIMAL, &parameters, &unscaled(digits)) {
            let found = column(&sink(input, &schema, parquet(), "Portable"), &bytes).unwrap();
            assert_eq!(found.replace(".\"", "\""), format!("{column_type} {expected:?}"), "{input:?}");
            if input != InputFormat::JsonSchema {
                let as_json = |output| line(&sink(input, &schema, output, "Portable"), &record(&bytes)).unwrap();
                assert_eq!(as_json(json!({})), format!("{{\"x\":{expected}}}\n"));
                assert_eq!(as_json(json!({"dialect": "Connect"})), format!("{}\n", json!({"x": unscaled(digits)})));
            }
        }
    }
}

#[test]
fn a_topic_that_began_before_keeps_its_decimals_types() {
    let [(_, _, connect), (_, json_schema, by_json_schema), (_, avro, by_avro)] =
        converted("bytes", DECIMAL, &json!({"scale": "2"}), &unscaled("12345"));
    let first = |input, schema: &str, bytes: &[u8]| column(&sink(input, schema, parquet(), "First"), bytes).unwrap();
    assert_eq!(first(InputFormat::ConnectJson, "", &connect), "DECIMAL(38,2) \"123.45\"");
    assert_eq!(first(InputFormat::Avro, &avro, &by_avro), "DECIMAL(64,2) \"123.45\"");
    assert_eq!(first(InputFormat::JsonSchema, &json_schema, &by_json_schema), "BYTE_ARRAY \"09\"");
}

#[test]
fn a_decimal_that_is_a_json_number_may_have_any_number_of_digits() {
    let value = |scale: &str, number: &str| {
        let field = json!({"field": "x", "type": "bytes", "name": DECIMAL, "parameters": {"scale": scale}});
        let text = format!(r#"{{"schema":{{"type":"struct","fields":[{field}]}},"payload":{{"x":{number}}}}}"#);
        column(&sink(InputFormat::ConnectJson, "", parquet(), "Portable"), text.as_bytes())
    };
    assert_eq!(value("2", "-1.5E+1").unwrap(), "DECIMAL(38,2) \"-15.00\"");
    assert_eq!(value("1", "-1.5e60").unwrap(), format!("STRING \"-15{}.0\"", "0".repeat(59)));
    assert!(value("2", "1.234").unwrap_err().contains("of the scale 2"));
}

#[test]
fn a_decimal_with_a_scale_for_each_value_is_text_or_a_json_number() {
    let name = "io.debezium.data.VariableScaleDecimal";
    let parts = |int: &str, key: &str| json!([{key: "scale", "type": int}, {key: "value", "type": "bytes"}]);
    let field = json!({"field": "x", "type": "struct", "name": name, "fields": parts("int32", "field")});
    let payload = json!({"x": {"scale": 2, "value": "MDk="}});
    let properties = json!({"value": {"type": "string", "connect.type": "bytes"}, "scale": {"type": "integer", "connect.type": "int32"}});
    let proto = "syntax = 'proto3'; message Value { VariableScaleDecimal x = 1; message VariableScaleDecimal { int32 scale = 1; bytes value = 2; } }";
    for (input, schema, bytes) in [
        (
            InputFormat::ConnectJson,
            String::new(),
            json!({"schema": {"type": "struct", "fields": [field]}, "payload": payload}).to_string().into_bytes(),
        ),
        (
            InputFormat::Avro,
            avro_record(json!({"type": "record", "name": name, "fields": parts("int", "name")})),
            framed(1, b"\x04\x0409"),
        ),
        (InputFormat::Protobuf, proto.into(), framed(1, b"\0\x0A\x06\x08\x02\x12\x0209")),
        (
            InputFormat::JsonSchema,
            json!({"properties": {"x": {"title": name, "properties": properties}}}).to_string(),
            framed(1, payload.to_string().as_bytes()),
        ),
    ] {
        assert_eq!(column(&sink(input, &schema, parquet(), "Portable"), &bytes).unwrap(), "STRING \"123.45\"");
        let first = parquet_row(&sink(input, &schema, parquet(), "First"), &record(&bytes)).unwrap();
        assert_eq!(first, json!({"x": {"scale": 2, "value": "09"}}));
        if input != InputFormat::JsonSchema {
            assert_eq!(
                line(&sink(input, &schema, json!({}), "Portable"), &record(&bytes)).unwrap(),
                "{\"x\":123.45}\n"
            );
        }
    }
}

#[test]
fn a_misfit_has_an_object_of_its_own_and_the_change_is_noticed() {
    let schema = avro_record(json!({"type": "array", "items": {"type": "long", "logicalType": "timestamp-millis"}}));
    let format = sink(InputFormat::Avro, &schema, parquet(), "Portable");
    // A block with its size stated, which no longer holds once its items are text.
    let mut far = vec![3, 22, 2];
    push_long(i64::MAX, &mut far);
    let values = [framed(1, &[2, 2, 0]), framed(1, &[&far[..], &[0]].concat())];
    let mut decoder = format.decoder("t", 0, 0);
    let rows = [0, 1, 0, 1].map(|index| stored(decoder.decode(&record(&values[index]))).unwrap());
    let ids = rows.each_ref().map(|row| row.file_type.id());
    assert_eq!(ids, ["1", ids[1], "1", ids[1]]);
    assert_eq!(ids[1], "1~b806e8a1c430d31f", "the ledger names objects by this");
    assert_eq!(parquet_rows(object(&rows[..1], 1)), [json!({"x": [1]})]);
    assert_eq!(
        parquet_rows(object(&rows[1..2], 1)),
        [json!({"x": ["1970-01-01T00:00:00.001Z", "+292278994-08-17T07:12:55.807Z"]})]
    );

    format.note_object("t", "dt=1", &*rows[0].file_type, 0);
    format.note_object("t", "dt=2", &*rows[1].file_type, 0);
    format.note_object("other", "dt=1", &*rows[1].file_type, 0);
    assert_eq!(format.type_changes(), []);
    format.note_object("t", "dt=1", &*rows[1].file_type, 0);
    let advice = format.type_changes()[0].advice();
    assert!(advice.contains(r#""x[]" of topic t is timestamp(3) in some objects of the folder "dt=1" and string in others, because a value"#), "{advice}");
}

#[test]
fn text_that_is_no_uuid_is_stored_as_it_is() {
    let (schema, value) = (avro_record(json!({"type": "string", "logicalType": "uuid"})), framed(1, &[0]));
    for types in ["First", "Portable", "Exact"] {
        let to = |output| sink(InputFormat::Avro, &schema, output, types);
        assert_eq!(column(&to(parquet()), &value).unwrap(), "STRING \"\"");
        assert_eq!(avro_schema(&to(json!({"format": "Avro"})), &record(&value))["fields"][0]["type"], "string");
        assert_eq!(line(&to(json!({"dialect": "Connect"})), &record(&value)).unwrap(), "{\"x\":\"\"}\n");
    }
}

#[test]
fn avro_output_stays_valid_when_a_type_becomes_text() {
    let time = json!({"type": "int", "logicalType": "time-millis"});
    let fields = json!([{"name": "x", "type": [time, "string"], "default": 0}]);
    let schema = json!({"type": "record", "name": "Row", "fields": fields}).to_string();
    let format = sink(InputFormat::Avro, &schema, json!({"format": "Avro"}), "Portable");
    let branch = json!({"type": "record", "name": "Branch", "namespace": "s3sink", "fields": [{"name": "value", "type": "string"}]});
    let value = framed(1, &[0, 2]);
    assert_eq!(avro_schema(&format, &record(&value))["fields"], json!([{"name": "x", "type": ["string", branch]}]));
    assert_eq!(store(&format, &record(&value)).unwrap().row, b"\0\x1800:00:00.001");
}

#[test]
fn every_number_of_every_time_type_is_stored() {
    let mut rng = fastrand::Rng::with_seed(7);
    for name in ["Date", "Time", "MicroTime", "NanoTime", "Timestamp", "MicroTimestamp", "NanoTimestamp"] {
        let (plain, bits) = if matches!(name, "Date" | "Time") { ("int32", 32) } else { ("int64", 64) };
        for types in ["First", "Portable", "Exact"] {
            let mut numbers = vec![i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)];
            numbers.extend((0..20).map(|_| rng.i64(..) >> rng.u32(64 - bits..64)));
            for number in numbers {
                let [.., (input, schema, bytes)] =
                    converted(plain, &format!("io.debezium.time.{name}"), &Value::Null, &json!(number));
                for output in [parquet(), json!({"format": "Avro"}), json!({})] {
                    let row = store(&sink(input, &schema, output, types), &record(&bytes)).unwrap();
                    assert!(!object(&[row], 1).is_empty(), "{name} {number}");
                }
            }
        }
    }
}

#[test]
fn misfits_in_many_columns_make_few_kinds_of_object() {
    let field = |n| json!({"name": format!("c{n}"), "type": {"type": "long", "logicalType": "timestamp-millis"}});
    let schema = json!({"type": "record", "name": "Row", "fields": (0..8).map(field).collect::<Vec<_>>()}).to_string();
    let format = sink(InputFormat::Avro, &schema, parquet(), "Portable");
    let id = |never: u8| {
        let mut datum = Vec::new();
        (0..8).for_each(|column| push_long(if never >> column & 1 == 1 { i64::MAX } else { 5 }, &mut datum));
        store(&format, &record(&framed(1, &datum))).unwrap().file_type.id().to_owned()
    };
    assert_eq!((0..=255).map(id).collect::<std::collections::HashSet<_>>().len(), 1 + 8 + 1);
}

#[test]
fn numbers_that_are_too_large_leave_the_other_columns_as_they_are() {
    let integer = json!({"type": "integer"});
    let schema = json!({"type": "object", "properties": {"a": integer, "b": integer, "x": integer}}).to_string();
    let format = sink(InputFormat::JsonSchema, &schema, parquet(), "Portable");
    assert_eq!(column(&format, &framed(1, br#"{"a":1e30,"b":1e30,"x":7}"#)).unwrap(), "INT64 7");
}
