//! A column's `unit`, `pattern` and `path`, and a folder's `inputPattern`.

use crate::testing::objects::*;
use crate::testing::*;
use crate::typing::tests::{column, sink};

fn convert(mut declared: Value, value: &str, types: &str) -> Result<String, String> {
    declared["name"] = "x".into();
    let format = sink(InputFormat::Json, "", json!({"format": "Parquet", "columns": [declared]}), types);
    column(&format, format!(r#"{{"x":{value}}}"#).as_bytes())
}

#[test]
fn a_time_is_read_in_the_stated_unit_or_pattern() {
    let unit = |unit: &str| json!({"type": "timestamp", "unit": unit});
    let micros = |number: i64| format!("TIMESTAMP(MICROS,true) {number}");
    for (declared, value, expected) in [
        (unit("Microseconds"), "1731508712229224", micros(1_731_508_712_229_224)),
        (unit("Seconds"), "-1.5", micros(-1_500_000)),
        (unit("Seconds"), r#""253402300799""#, micros(253_402_300_799_000_000)),
        (unit("Seconds"), r#""1970-01-01T00:00:01Z""#, micros(1_000_000)),
        (unit("Nanoseconds"), "1731508712229224999", micros(1_731_508_712_229_224)),
        (
            json!({"type": "timestamp", "pattern": "MM/dd/yyyy HH:mm:ss.SSS"}),
            r#""12/31/1969 23:59:59.250""#,
            micros(-750_000),
        ),
        (json!({"type": "date", "pattern": "yyyyMMdd"}), "20240315", "DATE 19797".into()),
    ] {
        assert_eq!(convert(declared, value, "Portable").unwrap(), expected, "{value}");
    }
    for (declared, value, types, expected) in [
        (
            json!({"type": "timestamp(6)"}),
            "1731508712229224",
            "First",
            "outside the years 1 to 9999; set the column's unit",
        ),
        (unit("Seconds"), "1731508712229", "Portable", "set the column's unit"),
        (unit("Seconds"), "1e99", "Portable", "set the column's unit"),
        (unit("Nanoseconds"), "1", "Exact", "set output.types to Portable"),
        (json!({"type": "timestamp"}), r#""1700000000000""#, "Portable", "set the column's pattern or unit"),
        (
            json!({"type": "date", "pattern": "yyyyMMdd"}),
            r#""2024-03-15""#,
            "Portable",
            "does not match its column's pattern",
        ),
    ] {
        let cause = convert(declared, value, types).unwrap_err();
        assert!(cause.contains(expected), "{value}: {cause}");
    }
}

#[test]
fn a_path_fills_a_column_and_what_no_path_takes_is_counted() {
    let columns = json!([
        {"name": "id", "type": "int"},
        {"name": "user_id", "type": "bigint", "path": "user.id"},
        {"name": "dotted", "type": "string", "path": "/a.b"},
        {"name": "skus", "type": "array<string>", "path": "items[].sku"},
        {"name": "times", "type": "array<timestamp(3)>", "path": "items[].at", "unit": "Seconds"},
    ]);
    let format = format(
        json!({"output": {"format": "Parquet", "columns": columns}, "partitionBy": [{"field": {"path": "user.id"}}]}),
    );
    let mut decoder = format.decoder("t", 0, 0);
    let mut convert = |value: Value| {
        let row = stored(decoder.decode(&record(&value.to_string())))?;
        Ok::<_, String>((row.folder.clone(), parquet_rows(object(&[row], 1)).remove(0), decoder.left_out_fields()))
    };
    let value = json!({"items": [{"sku": "a", "at": 1}, {}, null], "user": {"id": 7}, "a.b": "c", "id": 1});
    let expected =
        json!({"id": 1, "user_id": 7, "dotted": "c", "skus": ["a", null, null], "times": [1000, null, null]});
    assert_eq!(convert(value).unwrap(), ("user.id=7".into(), expected, false));
    for value in
        [json!({"user": {"name": "x"}}), json!({"items": [{"n": 1}]}), json!({"user": 3}), json!({"user_id": 1})]
    {
        let (_, row, has_left_out) = convert(value).unwrap();
        assert!(has_left_out && row["user_id"].is_null());
    }
    assert!(convert(json!({"items": "a"})).unwrap_err().contains("skus that is not an array"));
    assert!(convert(json!([1])).unwrap_err().contains("is not an object"));
}

#[test]
fn a_time_folder_reads_its_input_pattern() {
    let time = json!({"source": "Field", "path": "at", "pattern": "yyyy-MM-dd/HH", "timeZone": "Asia/Tokyo"});
    let folder = |pattern: &str, value: &str| {
        let mut time = time.clone();
        time["inputPattern"] = pattern.into();
        store(&format(json!({"partitionBy": [{"time": time}]})), &record(&json!({"at": value}).to_string()))
            .map(|row| row.folder)
    };
    assert_eq!(folder("MM/dd/yyyy HH:mm:ss", "04/26/2017 14:59:50").unwrap(), "2017-04-26/14");
    assert_eq!(folder("MM/dd/yyyy HH:mm Z", "04/26/2017 16:59 +0000").unwrap(), "2017-04-27/01");
    assert_eq!(folder("MM/dd/yyyy", "2017-04-26").unwrap_err(), "the time field at does not match inputPattern");
}

#[test]
fn columns_that_cannot_work_are_refused_and_unportable_ones_are_warned_of() {
    let with = |column: Value| layout(json!({"output": {"format": "Parquet", "columns": [column]}}));
    for (column, expected) in [
        (json!({"name": "a", "type": "int", "unit": "Seconds"}), "[0].unit: needs a timestamp"),
        (
            json!({"name": "a", "type": "date", "pattern": "yyyy-mm-dd"}),
            "[0].pattern: \"yyyy-mm-dd\" has a day but no month",
        ),
        (json!({"name": "a", "type": "string", "path": "items[].sku"}), "needs an array<...>"),
        (json!({"name": "a", "type": "string", "path": "items[0].sku"}), "items.0.sku for the first"),
    ] {
        assert!(with(column).validate().unwrap_err().contains(expected), "{expected}");
    }
    let warning = |column_type: &str| with(json!({"name": "a", "type": column_type})).unportable_columns();
    assert!(warning("array<uuid>").unwrap().contains("Declare it as string") && warning("timestamp(9)").is_some());
    assert_eq!(warning("timestamp"), None);
}
