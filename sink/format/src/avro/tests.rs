use crate::datum::{push_bytes, push_long};
use crate::registry::Reference;
use crate::testing::objects::*;
use crate::testing::*;

pub const EVERYTHING: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "doc": "An order", "fields": [
    {"name": "note", "type": ["string", "null"], "default": "n/a"},
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}},
    {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "day", "type": {"type": "int", "logicalType": "date"}},
    {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
    {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]}},
    {"name": "either", "type": ["null", "long", "State"]},
    {"name": "tags", "type": {"type": "map", "values": {"type": "array", "items": "boolean"}}},
    {"name": "next", "type": ["null", "Order"], "default": null}]}"#;

fn long(value: i64) -> Vec<u8> {
    let mut out = Vec::new();
    push_long(value, &mut out);
    out
}

fn text(value: &str) -> Vec<u8> {
    let mut out = Vec::new();
    push_bytes(value.as_bytes(), &mut out);
    out
}

fn order_fields() -> [Vec<u8>; 9] {
    [
        long(1),
        vec![4, 0x30, 0x39],
        long(1_700_000_000_123),
        long(19_797),
        text("00112233-4455-6677-8899-aabbccddeeff"),
        long(1),
        [long(1), long(i64::MAX)].concat(),
        // The array is one block with its size stated.
        [long(1), text("a"), vec![3, 4, 1, 0, 0], long(0)].concat(),
        long(0),
    ]
}

pub fn order() -> Vec<u8> {
    framed(1, &order_fields().concat())
}

fn order_with(index: usize, field: &[u8]) -> Vec<u8> {
    let mut fields = order_fields();
    fields[index] = field.into();
    framed(1, &fields.concat())
}

fn to(output: &str, schemas: &[&str]) -> Format {
    typed(InputFormat::Avro, schemas, json!({"output": {"format": output}}))
}

#[test]
fn values_survive_in_json() {
    let expected = concat!(
        r#"{"note":null,"price":123.45,"at":"2023-11-14T22:13:20.123Z","day":"2024-03-15","#,
        r#""id":"00112233-4455-6677-8899-aabbccddeeff","state":"PAID","either":9223372036854775807,"#,
        r#""tags":{"a":[true,false]},"next":null}"#,
    );
    assert_eq!(line(&to("Json", &[EVERYTHING]), &record(&order())).unwrap().trim_end(), expected);
}

#[test]
fn parquet_has_logical_types_and_three_level_lists() {
    let schema = parquet_schema(&to("Parquet", &[EVERYTHING]), &record(&order()));
    for expected in [
        "OPTIONAL BYTE_ARRAY note (STRING);",
        "REQUIRED FIXED_LEN_BYTE_ARRAY (3) price (DECIMAL(5,2));",
        "REQUIRED INT64 at (TIMESTAMP(MILLIS,true));",
        "REQUIRED INT32 day (DATE);",
        "REQUIRED BYTE_ARRAY id (STRING);",
        "OPTIONAL group either { OPTIONAL INT64 long; OPTIONAL BYTE_ARRAY State (STRING); }",
        "REQUIRED group value (LIST) { REPEATED group list { REQUIRED BOOLEAN element; } }",
        "OPTIONAL BYTE_ARRAY next (JSON);",
    ] {
        assert!(schema.contains(expected), "{expected} is not in {schema}");
    }
}

#[test]
fn a_type_that_contains_itself_is_json_from_there_on() {
    let nested = order_with(8, &[long(1), order_fields().concat()].concat());
    let row = parquet_row(&to("Parquet", &[EVERYTHING]), &record(&nested)).unwrap();
    assert_eq!((&row["note"], &row["price"]), (&Value::Null, &json!("123.45")));
    assert_eq!(row["either"], json!({"long": i64::MAX, "State": null}));
    assert_eq!(row["next"].as_str().unwrap(), line(&to("Json", &[EVERYTHING]), &record(&order())).unwrap().trim_end());
}

#[test]
fn avro_output_keeps_the_datum_and_the_schemas_docs_and_defaults() {
    let format = to("Avro", &[EVERYTHING]);
    assert_eq!(store(&format, &record(&order())).unwrap().row, order_fields().concat());
    let written = avro_schema(&format, &record(&order()));
    assert_eq!((&written["doc"], &written["fields"][0]["default"]), (&json!("An order"), &json!("n/a")));
    assert_eq!(written["fields"][8]["type"], json!(["null", "shop.Order"]));
}

#[test]
fn a_value_that_does_not_fit_is_one_bad_record() {
    let twice = [long(2), text("a"), long(0), text("a"), long(0), long(0)].concat();
    let cases = [
        (order_with(0, &[0, 2, 0xFF]), "has a field note that is not UTF-8"),
        (order_with(1, &[6, 0x01, 0x86, 0xA0]), "price that has more than 5 digits"),
        (order_with(3, &long(1 << 31)), "day that does not fit in 32 bits"),
        (order_with(5, &long(2)), "a symbol that its schema lacks"),
        (order_with(7, &twice), "tags that has a key twice"),
        (order_with(7, &[long(1), text("a"), vec![3, 6, 1, 0, 0, 0]].concat()), "stated size is wrong"),
        (order_with(8, &[]), "ends too early"),
        (order_with(8, &[0, 0]), "bytes left over"),
        (b"{}".into(), "not in Confluent's wire format"),
    ];
    for output in ["Json", "Avro", "Parquet", "Bytes"] {
        let format = to(output, &[EVERYTHING]);
        for (value, expected) in &cases {
            let cause = store(&format, &record(value)).err().unwrap();
            assert!(cause.contains(expected), "{cause}");
        }
    }
}

#[test]
fn small_records_that_claim_to_be_huge_are_bad_records() {
    let nulls = r#"{"type": "array", "items": "null"}"#;
    let chain = r#"{"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]}"#;
    let field = json!({"name": "n".repeat(1000), "type": "boolean"});
    let wordy = json!({"type": "array", "items": {"type": "record", "name": "R", "fields": [field]}}).to_string();
    let format = to("Json", &[nulls, chain, &wordy]);
    for (value, expected) in [
        (framed(1, &[long(1 << 60), long(0)].concat()), "far more values than it has bytes"),
        (framed(2, &[2; 100_000]), "nested more than 256 deep"),
        (framed(3, &[long(100_000), vec![0; 100_001]].concat()), "a row of more than 32 MiB"),
    ] {
        let cause = line(&format, &record(&value)).unwrap_err();
        assert!(cause.contains(expected) && cause.len() < 400, "{cause}");
    }
}

#[test]
fn alternating_versions_have_one_file_type_each() {
    let version =
        |more: &str| format!(r#"{{"type": "record", "name": "R", "fields": [{{"name": "a", "type": "int"}}{more}]}}"#);
    let format = to("Parquet", &[&version(""), &version(r#", {"name": "b", "type": ["null", "string"]}"#)]);
    let mut decoder = format.decoder("t", 0, 0);
    let values = [framed(2, &[long(7), long(1), text("new")].concat()), framed(1, &long(7))];
    let rows: Vec<_> =
        values.iter().cycle().take(6).map(|value| stored(decoder.decode(&record(value))).unwrap()).collect();
    assert_eq!(rows.iter().map(|row| row.file_type.id()).collect::<Vec<_>>(), ["2", "1", "2", "1", "2", "1"]);
    assert_eq!(parquet_rows(object(&rows[..1], 1)), [json!({"a": 7, "b": "new"})]);
}

#[test]
fn each_branch_of_a_union_at_the_top_is_a_kind_of_record() {
    let reference = |name: &str| Reference {
        name: name.into(),
        text: json!({"type": "record", "name": name, "fields": [{"name": name.to_lowercase(), "type": "int"}]})
            .to_string(),
    };
    let text = r#"["null", "Opened", "Closed", "string"]"#.into();
    let document =
        Document { format: InputFormat::Avro, text, references: vec![reference("Opened"), reference("Closed")] };
    let layout = layout(json!({"input": {"value": {"format": "Avro"}}, "output": {"format": "Parquet"}}));
    let format = Format::new(&layout, &Schemas::fixed([(1, document)])).unwrap();
    assert_eq!(parquet_row(&format, &record(&framed(1, &[4, 6]))).unwrap(), json!({"closed": 3}));
    assert_eq!(parquet_row(&format, &record(&framed(1, b"\x06\x02x"))).unwrap(), json!({"value": "x"}));
    assert_eq!(store(&format, &record(&framed(1, &[2, 6]))).unwrap().file_type.id(), "1.1");
    assert_eq!(line(&format, &record(&framed(1, &[0]))).unwrap_err(), "tombstone");
}

#[test]
fn folders_come_from_typed_fields() {
    let field = |path: &str| json!({"field": {"path": path}});
    let time =
        |path: &str| json!({"time": {"pattern": "MM-dd'T'HH", "source": "Field", "path": path, "timeZone": "+09:00"}});
    let segments = json!([
        field("state"),
        field("price"),
        field("tags.a.1"),
        field("next.id"),
        field("day"),
        time("at"),
        time("day")
    ]);
    for output in ["Json", "Parquet", "Bytes"] {
        let format =
            typed(InputFormat::Avro, &[EVERYTHING], json!({"output": {"format": output}, "partitionBy": segments}));
        let expected = "state=PAID/price=123.45/tags.a.1=false/next.id=__HIVE_DEFAULT_PARTITION__/day=2024-03-15/11-15T07/03-15T00";
        let stored = store(&format, &record(&order())).unwrap();
        assert_eq!((&*stored.folder, stored.time_ms), (expected, Some(1_700_000_000_123)));
    }
}

#[test]
fn a_schema_of_another_format_is_named_as_such() {
    let layout = layout(json!({"input": {"value": {"format": "Avro"}}}));
    let format = Format::new(&layout, &registry(InputFormat::JsonSchema, &["{}"])).unwrap();
    assert!(line(&format, &record(&order())).unwrap_err().contains("which is JsonSchema, not Avro"));
}

#[test]
fn fuzzed_datums_that_pass_can_be_written_in_every_format() {
    let (as_json, as_parquet) = (to("Json", &[EVERYTHING]), to("Parquet", &[EVERYTHING]));
    let mut accepted = 0;
    fuzz::run(&[order(), order_with(8, &[long(1), order_fields().concat()].concat())], |bytes| {
        let Ok(stored) = store(&as_parquet, &record(bytes)) else { return };
        accepted += 1;
        serde_json::from_str::<Value>(&line(&as_json, &record(bytes)).unwrap()).unwrap();
        assert_eq!(reader(object(&[stored], 1)).metadata().file_metadata().num_rows(), 1);
    });
    assert!(accepted > fuzz::rounds() / 50, "only {accepted} datums were valid");
}

#[test]
fn fuzzed_schemas_are_refused_or_can_be_written_and_read_again() {
    use super::{schema_reader, schema_writer};
    let translate = |text: &str| {
        schema_reader::translate(&Document { format: InputFormat::Avro, text: text.into(), references: Vec::new() })
    };
    let small = r#"["null",{"type":"fixed","name":"a.F","size":2,"logicalType":"decimal","precision":4},{"type":"array","items":"a.F"}]"#;
    fuzz::run(&[EVERYTHING, small], |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let Ok(schema) = translate(&text) else { return };
        let written = schema_writer::write(&schema).unwrap();
        assert_eq!(schema_writer::write(&translate(&written).unwrap()).unwrap(), written);
        if let Ok(stored) = store(&to("Parquet", &[&text]), &record(&order())) {
            object(&[stored], 1);
        }
    });
}
